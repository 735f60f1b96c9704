// SPDX-License-Identifier: MIT
// Turns hits into instants, and pairs of them into spans.
#pragma once

#include <sys/types.h>

#include "profile/profile.h"

enum {
	LIMIT_OPEN_SPANS = 4096 // on one thread; beyond that the oldest is ended
};

// All zeros, with a profile, is empty. Markers are given as the profile has them.
struct markers {
	struct profile *profile;
	struct map open; // for each thread, its spans that have not ended, oldest first
	uint64_t unfinished;
	uint64_t unmatched_ends;
};

void markers_deinit(struct markers *markers);

void markers_add_instant(struct markers *markers, struct profile_marker marker);
void markers_begin(struct markers *markers, pid_t tid, struct profile_marker marker);
// Ends the thread's latest span of that name.
void markers_end(struct markers *markers, pid_t tid, uint32_t name, int64_t time_ns);

// These end spans where their thread or the recording does.
void markers_end_thread(struct markers *markers, pid_t tid, int64_t time_ns);
void markers_end_all(struct markers *markers, int64_t time_ns);

// Splits each open span between the profile that ends at `end_ns` and the next. `carry` gives a
// marker its thread and stack in that one.
void markers_rotate(struct markers *markers, int64_t end_ns, struct profile *next,
		    void (*carry)(void *context, pid_t tid, struct profile_marker *marker),
		    void *context);
