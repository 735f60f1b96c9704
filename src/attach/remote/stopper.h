// SPDX-License-Identifier: MIT
// Stops running threads for a moment each. A thread is traced only from the request until the copy.
#pragma once

#include "attach/launch.h"
#include "attach/remote/stopped_thread.h"

struct stopper {
	// Called while the thread is stopped, so it must be quick; and once it is running again.
	void (*copy)(void *context, const struct stopped_thread *thread);
	void (*copied)(void *context, const struct stopped_thread *thread);
	void *context;
	struct launch *launch; // or NULL

	struct pid_list awaited; // asked to stop
	struct pid_list guarded; // traced for the sake of another; some may be awaited too
};

// Runs `body` on a new thread, the only one that may call the rest, and waits for it. When it
// returns, the kernel lets go of every thread that is still traced, without waking it.
MUST_USE struct error *stopper_run(struct stopper *stopper, void (*body)(void *context));

// If Ctrl-Z suspended cprof during a stop, the target would hang. So the main thread holds SIGTSTP
// back while any thread may be traced; it acts as soon as this is called with false.
void stopper_defer_suspension(bool defer);

// Asks a thread to stop. Returns 0 or -errno.
int stopper_request(struct stopper *stopper, pid_t tid);
// While a process's main thread is traced, a signal that the process ignores wakes one of its other
// threads. Guarding those first hides that from them.
void stopper_guard(struct stopper *stopper, pid_t tid);

// Serves threads as they stop, until `tid` has been served (0: until all have) or the deadline.
void stopper_serve(struct stopper *stopper, pid_t tid, int64_t deadline_ns);
// Serves all that are awaited. Returns false if the deadline came while one was still on its way to
// stopping; true if all were served, or those that are left are stuck in the kernel or dead.
bool stopper_finish(struct stopper *stopper, int64_t deadline_ns);
