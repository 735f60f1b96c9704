// SPDX-License-Identifier: MIT
// The target's threads as the stream of events has them. The kernel reports every process's
// mappings, names and exits; the roster passes on those of the target.
#pragma once

#include "attach/event.h"
#include "attach/target.h"
#include "base/map.h"

struct roster {
	const struct target *target;
	struct map threads;   // tid: struct roster_thread
	struct map processes; // pid: how many of `threads` it has
	struct pid_list exiting;
	pid_t held_pid; // a launched command that has not yet called exec
};

void roster_init(struct roster *roster, const struct target *target);
void roster_deinit(struct roster *roster);

// Takes an EVENT_THREAD for a thread that was already running, and announces its process's
// mappings too if they are news.
void roster_adopt(struct roster *roster, const struct event *thread, const struct event_sink *sink);
// Takes an EVENT_FORK.
void roster_add_child(struct roster *roster, const struct event *fork,
		      const struct event_sink *sink);
// Takes an EVENT_MAPPING, EVENT_EXEC, EVENT_RENAME or EVENT_EXIT of any process.
void roster_filter(struct roster *roster, const struct event *event, const struct event_sink *sink);

// Call before delivering a sample or a wait. False if its thread is not known and cannot be found.
bool roster_admit(struct roster *roster, const struct event *event, const struct event_sink *sink);

// The kernel reports an exit while the thread still has work to do, which may be sampled. So exits
// are held back, and this delivers those of threads last seen before the given time.
void roster_release_exits(struct roster *roster, int64_t before_ns, const struct event_sink *sink);

// After events were lost, reads the threads and mappings from /proc again.
void roster_refresh(struct roster *roster, int64_t time_ns, const struct event_sink *sink);
