// SPDX-License-Identifier: MIT
// The threads being polled, and which of them are worth a look at each turn.
#pragma once

#include "attach/event.h"
#include "attach/remote/stack_copy.h"
#include "attach/target.h"
#include "base/map.h"

enum {
	CROWD_THREADS = 256, // past this, whatever visits each of a process's threads is dear
};

struct watched_thread {
	struct watched_process *process;
	size_t place; // among its process's threads
	pid_t tid;
	struct proc_stat stat;	 // at the last look that found a change
	struct task_clock clock; // at the last look
	int64_t ran_ns;		 // when it was last found to have run
	int64_t active_ns;	 // when it last seemed likely to run soon
	uint64_t looked_turn;
	bool looked_at;
	bool needs_look;	// set it to be told of the thread next turn, changed or not
	uint64_t copied_slices; // watchlist_copy_blocked() has seen this wait
	void *data;		// the owner's; freed with the thread
};

struct watched_process {
	pid_t pid;
	VEC(struct watched_thread *) threads;
	size_t active_count; // the first so many are looked at in each turn
	struct layout layout;
	uint64_t freshened_turn;
	bool had_several_threads;
	uint64_t start_ticks;
	uint64_t start_stack_avma; // the owner keeps this up to date across exec
	bool has_script_plan;	   // the owner's

	clockid_t cpu_clock;
	int64_t explained_ns; // CPU time that looks have found
	int64_t surplus_ns;   // the process's clock less that, at the last sweep
	int64_t next_sweep_ns;
};

struct watchlist {
	// The thread is new, is running, or has run or changed state since the last look.
	void (*changed)(void *context, struct watched_thread *thread,
			const struct proc_stat *before);
	// Optional. The thread has ended, and is about to be freed.
	void (*ended)(void *context, struct watched_thread *thread);
	void *context;
	bool sees_wakeups;     // also notice threads that are woken but have not yet run
	bool is_told_of_waits; // by watchlist_look_soon()

	struct map threads; // by tid
	struct map process_by_pid;
	VEC(struct watched_process *) processes;
	uint64_t turn;
	size_t looks; // threads that the last turn took for active
};

void watchlist_deinit(struct watchlist *watchlist);

// Finds the record or adds it. Not to be called during a turn.
struct watched_thread *watchlist_add_thread(struct watchlist *watchlist, pid_t pid, pid_t tid);
// Ends its threads too.
void watchlist_remove_process(struct watchlist *watchlist, struct watched_process *process);

static inline struct watched_thread *watchlist_find_thread(const struct watchlist *watchlist,
							   pid_t tid)
{
	return map_get_pointer(&watchlist->threads, tid);
}

static inline struct watched_process *watchlist_find_process(const struct watchlist *watchlist,
							     pid_t pid)
{
	return map_get_pointer(&watchlist->process_by_pid, pid);
}

// Processes left without threads stay, for the owner to remove.
void watchlist_turn(struct watchlist *watchlist);
// Makes the next turn look at the thread. Not to be called during a turn.
void watchlist_look_soon(struct watched_thread *thread);
// Makes the next turn look at all of the process's threads.
void watchlist_sweep_soon(struct watched_process *process);
// Takes a newer reading of the thread's clock.
void watchlist_note_clock(struct watched_thread *thread, const struct task_clock *clock);
// layout_freshen(), at most once a turn.
void watchlist_freshen_layout(struct watchlist *watchlist, struct watched_thread *thread);

// Fills in `sample` for a thread that the last look found blocked. Returns false if it has moved
// on.
bool watchlist_copy_blocked(struct watchlist *watchlist, struct watched_thread *thread,
			    struct stack_copy *copy, struct sample_event *sample);
