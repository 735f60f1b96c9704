// SPDX-License-Identifier: MIT
// Finds the very file that a process mapped. The process may have gone since, and its path may lead
// to another build, to a FIFO, or out of a container.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "base/mapping.h"

// Opens the process's root folder with O_PATH. `*task` becomes the thread through which /proc
// still shows the process, since the main one may have exited. Returns -1 if there is none.
int locate_root(pid_t pid, pid_t *task);

struct locate_request {
	const struct mapping_info *mapping;
	const char *path; // without " (deleted)"
	int64_t time_ns;  // when the mapping was made or seen
	pid_t task;	  // 0 if the process has gone
	int root_fd;	  // its root folder as last known, or -1
};

// Returns a descriptor, or -1 and a sentence in `*problem` that the caller frees.
int locate_mapped_file(const struct locate_request *request, struct stat *status, char **problem);

// Whether the file's contents or metadata have changed since a time on the monotonic clock.
bool locate_changed_since(const struct stat *status, int64_t time_ns);
