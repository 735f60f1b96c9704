// SPDX-License-Identifier: MIT
#include "annotate/sources.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "elf/sections.h"

// libiberty has always had this, but does not install its header.
void *md5_buffer(const char *bytes, size_t size, void *digest);

enum {
	LIMIT_SOURCE_BYTES = 64 << 20,
	LIMIT_LINE_TABLE_BYTES = 512 << 20,
};

struct source_file {
	struct source_text text;
	char *recorded_path, *found_path;
	struct buffer contents;
	bool has_changed;
};

struct sources {
	const struct source_search *search;
	const char *debug_path;
	// A file written after this is not the one that was compiled.
	int64_t latest_unix_ns;
	const char *too_new;
	struct buffer line_table;
	bool has_read_line_table;
	VEC(struct source_file *) files;
};

static int64_t modified_unix_ns(const struct stat *status)
{
	int64_t seconds = MIN(MAX(status->st_mtim.tv_sec, 0), INT64_MAX / NS_PER_SECOND - 1);
	return seconds * NS_PER_SECOND + status->st_mtim.tv_nsec;
}

struct sources *sources_create(const struct source_search *search, const struct profile *profile,
			       uint32_t module, const struct module *binary)
{
	struct sources *sources = xmalloc(sizeof(*sources));
	uint32_t debug_path = profile->modules.items[module].debug_path;
	*sources = (struct sources){
		.search = search,
		.debug_path =
			debug_path || !binary ? profile_text(profile, debug_path) : binary->path,
		.latest_unix_ns = profile->meta.start_unix_ns ?: INT64_MAX,
		.too_new = "it has changed since the recording",
	};
	struct stat status;
	if (binary && fstat(binary->fd, &status) == 0 &&
	    modified_unix_ns(&status) < sources->latest_unix_ns) {
		sources->latest_unix_ns = modified_unix_ns(&status);
		sources->too_new = "it has changed since the binary was built";
	}
	// A rebuilt file's checksums would vouch for the new sources.
	GUARD(module_unref) struct module *debug_file = NULL;
	error_free(module_open(sources->debug_path, &debug_file));
	sources->has_read_line_table =
		!debug_file || !debug_file->build_id ||
		!text_equal(debug_file->build_id,
			    profile_text(profile, profile->modules.items[module].build_id));
	return sources;
}

void sources_destroy(struct sources *sources)
{
	vec_for_each(entry, &sources->files) {
		struct source_file *file = *entry;
		vec_free(&file->text.lines);
		buffer_deinit(&file->contents);
		free(file->recorded_path);
		free(file->found_path);
		free(file);
	}
	vec_free(&sources->files);
	buffer_deinit(&sources->line_table);
	free(sources);
}

static void read_line_table(struct sources *sources)
{
	sources->has_read_line_table = true;
	AUTO_CLOSE int fd =
		file_open_untrusted(AT_FDCWD, sources->debug_path, UNTRUSTED_FOLLOW_LINKS, NULL);
	SCOPED(elf_file_deinit) struct elf_file file;
	error_free(elf_file_init(&file, fd));
	const struct elf_section *section = elf_file_section(&file, ".debug_line");
	if (section)
		error_free(elf_file_read(&file, section, LIMIT_LINE_TABLE_BYTES,
					 &sources->line_table));
}

// clang and rustc put each file's MD5 in DWARF 5 line tables, which libdw does not pass on. Sixteen
// bytes cannot match by chance, so finding them anywhere there shows that the file was compiled.
static bool has_recorded_checksum(struct sources *sources, const struct buffer *contents)
{
	if (!sources->has_read_line_table)
		read_line_table(sources);
	uint32_t digest[4];
	md5_buffer((const char *)contents->data, contents->size, digest);
	return sources->line_table.size &&
	       memmem(sources->line_table.data, sources->line_table.size, digest, sizeof(digest));
}

static int try_path(struct source_file *file, const char *folder, const char *tail,
		    struct stat *status)
{
	AUTO_FREE char *path = xasprintf("%s%s%s", folder, *folder ? "/" : "", tail);
	int fd = file_open_untrusted(AT_FDCWD, path, UNTRUSTED_FOLLOW_LINKS, status);
	if (fd >= 0)
		file->text.path = file->found_path = TAKE(path);
	return fd;
}

// Under each folder, the longest tail of the recorded path that exists is taken.
static int open_source(const struct sources *sources, struct source_file *file, struct stat *status)
{
	for (const char *tail = file->recorded_path; tail; tail = strchr(tail, '/')) {
		tail += strspn(tail, "/");
		vec_for_each(folder, &sources->search->dirs) {
			int fd = try_path(file, *folder, tail, status);
			if (fd >= 0)
				return fd;
		}
	}
	return try_path(file, "", file->recorded_path, status);
}

static void split_lines(struct source_file *file)
{
	char *at = buffer_text(&file->contents), *end = at + file->contents.size;
	while (at < end) {
		char *line_end = memchr(at, '\n', end - at) ?: end;
		*line_end = '\0';
		if (line_end > at && line_end[-1] == '\r')
			line_end[-1] = '\0';
		vec_push(&file->text.lines, at);
		at = line_end + 1;
	}
}

static void mark_changed(struct source_file *file, const char *why)
{
	file->has_changed = true;
	file->text.problem = why;
	file->text.lines.count = 0;
}

static void load(struct sources *sources, struct source_file *file)
{
	struct stat status;
	AUTO_CLOSE int fd = open_source(sources, file, &status);
	if (fd < 0 || file_read_rest(fd, LIMIT_SOURCE_BYTES, &file->contents) < 0)
		file->text.problem =
			fd == -ENOENT ? "the file is missing" : "the file cannot be read";
	else if (!sources->search->trusting &&
		 modified_unix_ns(&status) > sources->latest_unix_ns &&
		 !has_recorded_checksum(sources, &file->contents))
		mark_changed(file, sources->too_new);
	else
		split_lines(file);
}

static struct source_file *find_file(struct sources *sources, const char *path)
{
	vec_for_each(known, &sources->files)
		if (text_equal((*known)->recorded_path, path))
			return *known;
	struct source_file *file = xcalloc(1, sizeof(*file));
	file->text.path = file->recorded_path = xstrdup(path);
	vec_push(&sources->files, file);
	if (*path)
		load(sources, file);
	return file;
}

const struct source_text *sources_get(struct sources *sources, const char *path,
				      uint32_t highest_line)
{
	struct source_file *file = find_file(sources, path);
	if (*path && !file->text.problem && !sources->search->trusting &&
	    highest_line > file->text.lines.count)
		mark_changed(file, "it has changed, and is now too short");
	return &file->text;
}

static void warn_of_kind(const struct sources *sources, bool has_changed, const char *remedy)
{
	const struct source_file *first = NULL;
	size_t count = 0;
	vec_for_each(file, &sources->files)
		if ((*file)->text.problem && (*file)->has_changed == has_changed && count++ == 0)
			first = *file;
	if (!first)
		return;
	AUTO_FREE char *others =
		count > 1 ? xasprintf(" (nor %zu more like it)", count - 1) : xstrdup("");
	log_as_warning(error_remedy(error_new("source file %s is not shown%s: %s", first->text.path,
					      others, first->text.problem),
				    "%s", remedy));
}

void sources_warn(const struct sources *sources)
{
	warn_of_kind(sources, false, "give the folder that holds it with --source-dir");
	warn_of_kind(sources, true,
		     "record again; or, if only its time has changed, use --trust-sources");
}
