// SPDX-License-Identifier: MIT
#include "output/place.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/text.h"
#include "base/units.h"

enum {
	MOST_LINKS = 40
};

void place_deinit(struct place *place)
{
	close_fd(&place->folder_fd);
	free(TAKE(place->name));
}

// Gives -1, which to chown means "unchanged", unless cprof is root through sudo.
static uid_t invoking_id(const char *variable)
{
	const char *text = getenv(variable);
	uint64_t id = (uid_t)-1;
	if (text && geteuid() == 0)
		error_free(parse_integer(text, 0, (uid_t)-2, &id));
	return id;
}

void give_to_invoking_user(int fd)
{
	uid_t user = invoking_id("SUDO_UID");
	// Where ownership cannot be changed, as on some network mounts, the file is still good.
	if (user != (uid_t)-1 && fchown(fd, user, invoking_id("SUDO_GID")) < 0)
		return;
}

// Moves the place to `path`, which is relative to its folder so far. Returns 0 or an errno.
static int move_to(struct place *place, const char *path)
{
	const char *name = text_basename(path);
	AUTO_FREE char *folder = name > path ? xstrndup(path, name - path) : xstrdup(".");
	int fd = openat(place->folder_fd < 0 ? AT_FDCWD : place->folder_fd, folder,
			O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return errno;
	place_deinit(place);
	*place = (struct place){ .folder_fd = fd, .name = xstrdup(name) };
	return *name ? 0 : *path ? EISDIR : ENOENT;
}

static bool is_ours(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == geteuid();
}

// Another user's link may lead only to what that user owns.
static bool may_follow(const struct place *place, const struct stat *link)
{
	struct stat target;
	return is_ours(link) || (fstatat(place->folder_fd, place->name, &target, 0) == 0 &&
				 target.st_uid == link->st_uid);
}

static bool is_in_proc(const struct place *place)
{
	struct statfs filesystem;
	return fstatfs(place->folder_fd, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

static int check_access(const struct place *place)
{
	if (place->kind != PLACE_ABSENT &&
	    faccessat(place->folder_fd, place->name, W_OK, AT_EACCESS) < 0)
		return errno;
	if (place->kind != PLACE_STREAM && faccessat(place->folder_fd, ".", W_OK, AT_EACCESS) < 0)
		return errno;
	return 0;
}

static struct error *refuse(const char *path, const char *what)
{
	return error_remedy(error_new("will not write to %s: it is another user's %s", path, what),
			    "remove it, or choose another file with -o");
}

static int follow_link(struct place *place)
{
	char target[PATH_MAX + 1] = {};
	if (readlinkat(place->folder_fd, place->name, target, PATH_MAX) < 0)
		return errno;
	return move_to(place, target);
}

struct error *place_find(const char *path, struct place *place)
{
	int failure = move_to(place, path);
	for (int links = 0; !failure; links++) {
		struct stat status;
		if (fstatat(place->folder_fd, place->name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
			failure = errno == ENOENT ? 0 : errno;
			break;
		}
		place->is_descriptor = S_ISLNK(status.st_mode) && is_in_proc(place);
		if (S_ISLNK(status.st_mode) && !place->is_descriptor) {
			if (!may_follow(place, &status))
				return refuse(path, "symbolic link");
			failure = links < MOST_LINKS ? follow_link(place) : ELOOP;
			continue;
		}
		if (S_ISFIFO(status.st_mode) && !is_ours(&status) &&
		    status.st_uid != invoking_id("SUDO_UID"))
			return refuse(path, "pipe");
		place->kind = S_ISREG(status.st_mode) ? PLACE_FILE : PLACE_STREAM;
		failure = S_ISDIR(status.st_mode) ? EISDIR : 0;
		break;
	}
	failure = failure ?: check_access(place);
	return failure ? error_remedy(error_os(failure, "cannot write %s", path),
				      "choose another place for the output")
		       : NULL;
}

int place_open_stream(const struct place *place)
{
	// Appending leaves alone what a shell's >> has already put behind a descriptor.
	int flags = place->is_descriptor ? O_APPEND : O_NOFOLLOW;
	return openat(place->folder_fd, place->name, O_WRONLY | O_NOCTTY | O_CLOEXEC | flags);
}

int create_private_file(int folder_fd, const char *name)
{
	int flags = name ? O_CREAT | O_EXCL : O_TMPFILE;
	int fd = openat(folder_fd, name ?: ".", O_WRONLY | O_CLOEXEC | flags, 0600);
	if (fd >= 0)
		give_to_invoking_user(fd);
	return fd;
}

int create_recording_file(int folder_fd, const char *name)
{
	int fd = create_private_file(folder_fd, name);
	if (fd >= 0)
		fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
	return fd;
}
