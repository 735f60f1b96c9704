// SPDX-License-Identifier: MIT
#include "elf/locate.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum {
	PROC_PATH_BYTES = 96,
	DESCRIPTORS_SEARCHED = 4096,
};

DEFINE_GUARD(DIR, closedir)

static int open_root(pid_t task)
{
	char path[PROC_PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/root", task);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int locate_root(pid_t pid, pid_t *task)
{
	*task = pid;
	int fd = open_root(pid);
	if (fd >= 0)
		return fd;
	char path[PROC_PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	GUARD(closedir) DIR *tasks = errno == ENOENT ? opendir(path) : NULL;
	for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
		*task = (pid_t)strtol(entry->d_name, NULL, 10);
		if (*task > 0 && (fd = open_root(*task)) >= 0)
			return fd;
	}
	*task = 0;
	return -1;
}

// On these, stat() gives a device of the layer or subvolume, and a mapping that of the superblock.
// overlayfs may also keep the layer's number in the top bits of the inode.
static bool same_inode_on_layered_device(int fd, uint64_t inode, const struct mapping_info *mapping)
{
	struct statfs system;
	if (fstatfs(fd, &system) < 0)
		return false;
	switch ((uint32_t)system.f_type) {
	case OVERLAYFS_SUPER_MAGIC:
		return (inode ^ mapping->inode) << 16 == 0;
	case BTRFS_SUPER_MAGIC:
	case 0xca451a4e: // bcachefs
	case 0x65735546: // FUSE
		return inode == mapping->inode;
	default:
		return false;
	}
}

static bool is_same_file(int fd, const struct stat *status, const struct mapping_info *mapping)
{
	if ((status->st_dev != mapping->device || status->st_ino != mapping->inode) &&
	    !same_inode_on_layered_device(fd, status->st_ino, mapping))
		return false;
	// ext4 gives a deleted file's number to the next one made.
	long generation = 0;
	return !mapping->has_generation || mapping->inode_generation == 0 ||
	       ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)mapping->inode_generation;
}

bool locate_changed_since(const struct stat *status, int64_t time_ns)
{
	int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
	int64_t then_ns = now_ns - (clock_now_ns() - time_ns);
	if (status->st_ctim.tv_sec < 0 || status->st_ctim.tv_sec > now_ns / NS_PER_SECOND)
		return false; // stamped by a clock that is not this one
	int64_t changed_ns = status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec;
	return changed_ns > then_ns && changed_ns <= now_ns;
}

struct search {
	const struct locate_request *request;
	struct stat *status;
	int fd;
	bool met_other_file;
	int os_errno; // why the path itself could not be opened
};

// `in_use` tells that the process holds the file at the other end, so it is what is running.
static bool try_file(struct search *search, int root_fd, const char *path, bool in_use)
{
	AUTO_CLOSE int fd =
		file_open_untrusted(root_fd, path, UNTRUSTED_FOLLOW_LINKS, search->status);
	if (fd < 0) {
		if (!in_use && fd != -ENOENT)
			search->os_errno = -fd;
		return false;
	}
	if (!is_same_file(fd, search->status, search->request->mapping) ||
	    (!in_use && locate_changed_since(search->status, search->request->time_ns))) {
		search->met_other_file |= !in_use;
		return false;
	}
	search->fd = take_fd(&fd);
	return true;
}

// The first link needs privilege; the second does not, but leads only to the program.
static bool try_process_links(struct search *search)
{
	const struct locate_request *request = search->request;
	char link[PROC_PATH_BYTES];
	snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, request->task,
		 request->mapping->start_avma, request->mapping->end_avma);
	if (try_file(search, AT_FDCWD, link, true))
		return true;
	snprintf(link, sizeof(link), "/proc/%d/exe", request->task);
	return try_file(search, AT_FDCWD, link, true);
}

// The kernel writes a path from the target's root in perf records, but from the reader's in /proc.
static bool try_paths(struct search *search)
{
	const struct locate_request *request = search->request;
	return (request->root_fd >= 0 &&
		try_file(search, request->root_fd, request->path, false)) ||
	       try_file(search, AT_FDCWD, request->path, false);
}

static bool try_descriptors(struct search *search)
{
	char link[PROC_PATH_BYTES];
	snprintf(link, sizeof(link), "/proc/%d/fd", search->request->task);
	GUARD(closedir) DIR *folder = opendir(link);
	const struct dirent *entry;
	for (int i = 0; folder && i < DESCRIPTORS_SEARCHED && (entry = readdir(folder)); i++) {
		// Opening an unrelated file could break a lease that the target holds on it.
		struct stat status;
		if (fstatat(dirfd(folder), entry->d_name, &status, 0) < 0 ||
		    status.st_ino != search->request->mapping->inode)
			continue;
		snprintf(link, sizeof(link), "/proc/%d/fd/%.16s", search->request->task,
			 entry->d_name);
		if (try_file(search, AT_FDCWD, link, true))
			return true;
	}
	return false;
}

int locate_mapped_file(const struct locate_request *request, struct stat *status, char **problem)
{
	struct search search = { .request = request, .status = status };
	if ((request->task && try_process_links(&search)) || try_paths(&search) ||
	    (request->task && try_descriptors(&search)))
		return search.fd;
	if (search.os_errno && search.os_errno != EINVAL && !search.met_other_file)
		*problem = xasprintf("it could not be opened: %s", strerror(search.os_errno));
	else if (search.met_other_file || search.os_errno)
		*problem = xstrdup("it was replaced after it was loaded");
	else
		*problem = xstrdup("it was deleted, or is out of reach");
	return -1;
}
