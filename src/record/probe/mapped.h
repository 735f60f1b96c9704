// SPDX-License-Identifier: MIT
// The files whose code a process has mapped now, as /proc tells.
#pragma once

#include "base/mapping.h"
#include "record/probe/binary.h"

struct mapped_files {
	struct mapping_info *items; // their paths are owned, and have no " (deleted)"
	size_t count;
	size_t capacity;
	pid_t task; // a live thread
	int root_fd;
};

// Empty if the process has gone.
void mapped_files_read(struct mapped_files *files, pid_t pid);
void mapped_files_deinit(struct mapped_files *files);

const struct mapping_info *mapped_files_find(const struct mapped_files *files, uint64_t avma);
// The caller closes `source->fd`.
MUST_USE struct error *mapped_files_open(const struct mapped_files *files,
					 const struct mapping_info *mapping,
					 struct binary_source *source);

static inline void binary_source_close(struct binary_source *source)
{
	close_fd(&source->fd);
}

static inline uint64_t mapped_file_offset(const struct mapping_info *mapping, uint64_t avma)
{
	return avma - mapping->start_avma + mapping->file_offset;
}
