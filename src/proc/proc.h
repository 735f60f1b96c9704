// SPDX-License-Identifier: MIT
// Reading /proc. A process may vanish at any moment, so failure is ordinary and has no message.
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "proc/mapping.h"
#include "proc/pid_list.h"

enum {
	THREAD_NAME_BYTES = 64
};

struct proc_stat {
	char name[THREAD_NAME_BYTES];
	char state; // R, S, D, T, t, Z, ...
	pid_t parent;
	uint64_t flags;
	int64_t user_ns, system_ns;
	int64_t children_user_ns, children_system_ns; // of those it has waited for
	uint64_t start_ticks;
	uint64_t start_stack_avma; // 0 without the right to trace it
	uint32_t pending_signals;  // the thread's own, the lowest bit being signal 1
};

static inline bool task_has_ended(const struct proc_stat *stat)
{
	return stat->state == 'Z' || stat->state == 'X';
}

// Of one thread, or of the whole process if `tid` is 0.
bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *stat);
// The same, but false too for a thread that has ended and has yet to be waited for.
bool proc_read_live_stat(pid_t pid, pid_t tid, struct proc_stat *stat);
bool proc_thread_is_alive(pid_t pid, pid_t tid);
// A numeric line of /proc/TID/status, such as "Tgid" or "TracerPid".
bool proc_status_number(pid_t tid, const char *key, long long *value);
// The process's cgroup in the unified hierarchy, or NULL. The caller frees it.
char *proc_read_cgroup(pid_t pid);

// How far the process's CLOCK_MONOTONIC is ahead of clock_now_ns(). A `pid` of 0 means cprof.
int64_t proc_monotonic_offset_ns(pid_t pid);

// These append to the list.
void proc_list_processes(struct pid_list *pids);
bool proc_list_threads(pid_t pid, struct pid_list *tids);

// Visits every mapping, through a live thread if the main one has exited. Returns 0 or -errno.
int proc_read_maps(pid_t pid,
		   void (*visit)(void *context, const struct mapping_info *mapping,
				 bool executable),
		   void *context);
