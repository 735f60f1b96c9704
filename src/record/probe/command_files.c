// SPDX-License-Identifier: MIT
#include "record/probe/command_files.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "symbolize/object.h"

enum {
	MOST_FILES = 1024,
	MOST_WORDS = 4096,
	MOST_SCRIPT_BYTES = 64 << 10,
	MOST_STRINGS_BYTES = 16 << 20,
	MOST_LISTING_BYTES = 1 << 20,
	MOST_SCRIPT_LEVELS = 2,
};

struct walk {
	struct path_list *paths;
	const char *program; // the launched one
	unsigned words_left;
};

void path_list_deinit(struct path_list *paths)
{
	vec_for_each(path, paths)
		free(*path);
	vec_free(paths);
}

// Returns the path as /proc will show it, or NULL if it is not new.
static const char *add_path(struct path_list *paths, const char *path)
{
	AUTO_FREE char *real = paths->count < MOST_FILES ? realpath(path, NULL) : NULL;
	if (!real)
		return NULL;
	vec_for_each(known, paths)
		if (text_equal(*known, real))
			return NULL;
	vec_push(paths, TAKE(real));
	return *vec_last(paths);
}

// Only the system's dynamic linkers are run, since the file may never be.
static char *find_dynamic_linker(int fd)
{
	SCOPED(elf_headers_deinit) struct elf_headers headers = {};
	AUTO_ERROR struct error *error = elf_headers_read(fd, &headers);
	const Elf64_Phdr *segment = error ? NULL : elf_headers_segment(&headers, PT_INTERP);
	char path[256] = "";
	struct stat status;
	if (!segment || segment->p_filesz >= sizeof(path) ||
	    file_read_at(fd, path, segment->p_filesz, segment->p_offset) < 0 ||
	    !text_starts_with(text_basename(path), "ld-") || stat(path, &status) < 0 ||
	    status.st_uid != 0)
		return NULL;
	return xstrdup(path);
}

// glibc's and musl's both list what they would load, and run none of it.
static void ask_dynamic_linker(char *linker, const char *program, struct buffer *listing)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	AUTO_CLOSE int ours = ends[0];
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	char *arguments[] = { linker, (char *)"--list", (char *)program, NULL };
	pid_t pid;
	int failure = posix_spawn(&pid, linker, &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (failure)
		return;
	if (file_read_rest(ours, MOST_LISTING_BYTES, listing) < 0)
		listing->size = 0;
	close_fd(&ours);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

// A line is "NAME => PATH (ADDRESS)" or "PATH (ADDRESS)".
static void add_libraries(struct path_list *paths, int fd, const char *program)
{
	AUTO_FREE char *linker = find_dynamic_linker(fd);
	if (!linker)
		return;
	add_path(paths, linker);
	SCOPED(buffer_deinit) struct buffer listing = {};
	ask_dynamic_linker(linker, program, &listing);
	char *rest = buffer_text(&listing);
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *arrow = strstr(line, " => "), *address = strstr(line, " (0x");
		if (!address)
			continue;
		*address = '\0';
		add_path(paths, arrow && arrow < address ? arrow + 4 : line + strspn(line, "\t "));
	}
}

static bool add_elf_file(struct path_list *paths, int fd, const char *path)
{
	if (fd < 0 || !elf_has_magic(fd))
		return false;
	const char *real = add_path(paths, path);
	if (real)
		add_libraries(paths, fd, real);
	return true;
}

static void add_words(struct walk *walk, const char *text, int level);

static void add_file(struct walk *walk, const char *path, int level)
{
	AUTO_CLOSE int fd = file_open_untrusted(AT_FDCWD, path, UNTRUSTED_FOLLOW_LINKS, NULL);
	if (fd < 0 || add_elf_file(walk->paths, fd, path) || level >= MOST_SCRIPT_LEVELS)
		return;
	SCOPED(buffer_deinit) struct buffer script = {};
	if (file_read_rest(fd, MOST_SCRIPT_BYTES, &script) == 0)
		add_words(walk, buffer_text(&script), level + 1);
}

static bool add_from_folders(struct walk *walk, const char *folders, const char *name, int level)
{
	AUTO_FREE char *copy = xstrdup(folders ?: "");
	char *rest = copy;
	for (const char *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = xasprintf("%s/%s", *folder ? folder : ".", name);
		if (access(path, R_OK) == 0) {
			add_file(walk, path, level);
			return true;
		}
	}
	return false;
}

static void add_word(struct walk *walk, const char *word, int level)
{
	if (!*word || !walk->words_left)
		return;
	walk->words_left--;
	const char *name = text_basename(word);
	AUTO_FREE char *beside =
		xstrndup(walk->program, text_basename(walk->program) - walk->program);
	const char *search = strstr(name, ".so") ? getenv("LD_LIBRARY_PATH") : getenv("PATH");
	if (access(word, R_OK) == 0)
		add_file(walk, word, level);
	else if (*name && (name != word || !add_from_folders(walk, search, name, level)))
		add_from_folders(walk, beside, name, level);
}

static void add_words(struct walk *walk, const char *text, int level)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = copy;
	for (const char *word; (word = strsep(&rest, " \t\r\n;|&()<>=:\"'`!#"));)
		add_word(walk, word, level);
}

static void add_named_libraries(struct walk *walk)
{
	int fd = file_open_untrusted(AT_FDCWD, walk->program, UNTRUSTED_FOLLOW_LINKS, NULL);
	GUARD(object_close) struct object *object = NULL;
	if (fd >= 0)
		error_free(object_open(fd, walk->program, &object));
	if (!object)
		return;
	SCOPED(buffer_deinit)
	struct buffer strings =
		object_load(object, object_section(object, ".rodata"), MOST_STRINGS_BYTES);
	const char *start = buffer_text(&strings);
	for (const char *text = start; text < start + strings.size; text += strlen(text) + 1)
		if (strstr(text, ".so"))
			add_word(walk, text, MOST_SCRIPT_LEVELS);
}

void command_files_certain(const struct target *target, struct path_list *paths)
{
	const char *program = launch_path(target->launch);
	AUTO_CLOSE int fd = file_open_untrusted(AT_FDCWD, program, UNTRUSTED_FOLLOW_LINKS, NULL);
	add_elf_file(paths, fd, program);
}

void command_files_likely(const struct target *target, struct path_list *paths)
{
	struct walk walk = { paths, launch_path(target->launch), MOST_WORDS };
	for (char **argument = target->spec->command + 1; *argument; argument++) {
		add_word(&walk, *argument, 0);
		add_words(&walk, *argument, 0);
	}
	add_file(&walk, walk.program, 0);
	add_named_libraries(&walk);
}
