// SPDX-License-Identifier: MIT
// Finds a target's threads and processes, those that exist and those that appear, without tracing.
#pragma once

#include "attach/polling/watchlist.h"

struct unborn_id {
	pid_t id;
	int64_t since_ns;
	int64_t next_age_ns; // at which to look again
};

struct family {
	const struct target *target;
	struct watchlist *watchlist;
	// Adds the thread to the watchlist. `parent` is 0 for one that is older than the recording,
	// and otherwise the parent of its process.
	void (*found)(void *context, pid_t pid, pid_t tid, pid_t parent);
	void *context;
	bool adopts;	// make orphans of the launched command cprof's children
	int loadavg_fd; // -1 until the start

	pid_t newest_id;	      // 0 if the kernel does not tell
	VEC(struct unborn_id) unborn; // ids that were handed out, but did not show yet
	int64_t next_census_ns;	      // the slower search, which needs no newest id
	struct pid_list helpers;      // cprof's own children
};

// Finds those that exist. Call before a launched command is released.
void family_start(struct family *family);
void family_deinit(struct family *family);

// Call before each turn of the watchlist. Also removes processes that have ended.
void family_update(struct family *family);
