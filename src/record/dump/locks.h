// SPDX-License-Identifier: MIT
// Reads what a thread blocked on a futex is waiting for out of glibc's own structures.
#pragma once

#include "attach/ptrace/task.h"
#include "profile/thread_dump.h"

struct lock_reading {
	enum lock_kind kind; // LOCK_NONE unless the memory is just as glibc would have it
	uint64_t avma;
	pid_t owner; // in the process's own PID namespace; 0 if the lock names none
	bool has_readers;
	bool is_shared; // between processes
	bool has_timeout;
};

// `tid` must be blocked, with these registers.
struct lock_reading lock_read(pid_t tid, const struct task_registers *registers);

// When the kernel finds that waiting for a priority-inheriting mutex would deadlock, glibc sleeps
// for ever on a word of its stack instead. This gives the contended mutex of that kind to which the
// innermost frames point, if there is just one that `self` could be waiting for.
struct lock_reading lock_read_refused(pid_t tid, pid_t self, const struct task_registers *registers,
				      const struct snapshot *snapshot);

// What the innermost frames say the thread is waiting for. `is_foreign` is set if they have names,
// and those are not glibc's.
enum lock_kind lock_kind_of_stack(const struct dumped_stack *stack, bool *is_foreign);
