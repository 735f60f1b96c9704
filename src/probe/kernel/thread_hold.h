// SPDX-License-Identifier: MIT
// Keeps a thread waiting while probes are placed for it.
//
// A uprobe that is limited to a process does not follow its forks, and a library can be probed only
// once it is known. So the target is traced with ptrace, and a new process, an exec, a changed set
// of libraries and a thread's exit each wait for cprof's word.
//
// The tracer is a small process of its own. It passes signals on at once, whatever cprof is busy
// with; lets everything go while cprof is stopped or has been silent for 0.8 s, and any thread
// after 5 s; and ends with cprof. It never interrupts a thread and writes no breakpoint, so when it
// ends, even by SIGKILL, the kernel's detach is all the cleaning up there is.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum hold_reason {
	HOLD_FORK,
	HOLD_EXEC,
	HOLD_EXEC_BY_THREAD, // which has taken the place of the main thread
	HOLD_ASKED,	     // the probe program has sent a request
	HOLD_THREAD_EXIT,    // the process goes on
	// These two hold nothing.
	HOLD_GIVEN_UP,	    // `count` threads were let go without cprof's word
	HOLD_STILL_WORKING, // from cprof
};

struct hold {
	enum hold_reason reason;
	pid_t pid, tid;
	uint32_t ticket, count;
};

enum seized {
	SEIZED_BEFORE, // it was born traced, so none of its life was missed
	SEIZED_NOW,
};

struct thread_hold;

// The probe program holds a thread by sending it a signal that is ignored by default, and puts its
// tid in the map `asked_fd` to tell that signal from a real one.
MUST_USE struct error *thread_hold_create(int asked_fd, bool follow_forks,
					  struct thread_hold **thread_hold);
// Lets every thread go.
void thread_hold_destroy(struct thread_hold *thread_hold);

// Readable when thread_hold_next() has something.
int thread_hold_fd(const struct thread_hold *thread_hold);

// Traces all threads of a process, without stopping any. Returns an enum seized or -errno.
int thread_hold_seize(struct thread_hold *thread_hold, pid_t pid);
// Never blocks.
bool thread_hold_next(struct thread_hold *thread_hold, struct hold *hold);
void thread_hold_release(struct thread_hold *thread_hold, const struct hold *hold);
// Tells that the work on what is held has got further. `thread_hold` may be NULL.
void thread_hold_reassure(struct thread_hold *thread_hold);
