// SPDX-License-Identifier: MIT
// The library that --preload puts into a target. It takes no lock, allocates nothing from the
// target's heap, holds no descriptor, and leaves errno and the floating-point state alone.
#pragma once

#include <sys/syscall.h>

#include "arch/all/inside.h"
#include "base/macros.h"
#include "memory/preload/shared/pool.h"

#pragma GCC visibility push(hidden)

#define SYSCALL(name, ...) inside_syscall(SYS_##name, (const long[6]){ __VA_ARGS__ })
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

struct thread_sampler {
	// A block of at least this size is sampled. Each that is not takes its size and one off, so
	// that empty blocks count too.
	size_t countdown;
	size_t draws;	 // how often it has been set anew
	uint64_t random; // 0 until the first draw
	int32_t pid, tid;
	// From `stack_low_avma` up is known to be its own stack, and below `foreign_avma` not to
	// be.
	uint64_t stack_low_avma, foreign_avma;
	// Where its searches for room begin, until cprof looks again.
	int64_t looked_ns;
	uint32_t cell_word, page_word;
};

extern _Thread_local struct thread_sampler this_thread __attribute__((tls_model("initial-exec")));

// symbols.c

// The first definition in a module after this library, or else in one before it.
void *symbols_find(const char *name, bool after);
// Whether a module refers to a definition in another.
bool symbols_is_imported(const char *name);
// Makes the loader pass over this library's definition from now on.
void symbols_withdraw(const char *name);

// sampler.c

extern struct pool *shared_pool; // NULL in a process that is not sampled
extern struct pool_settings settings;

// Does nothing after the first call that finds an environment.
void sampler_start(void);
// For a block that has reached the countdown.
void sampler_take(void *block, size_t size);
// Returns whether the block was a sampled one.
bool sampler_forget(void *block, enum pool_cell_kind why);
void sampler_keep(void *block);
// After this the library makes no system call, here or in a fork, and has no part in the pool.
void sampler_retire(void);

enum {
	BLOCK_HOMES = 1 << 16
};

// For each home, a bit for each of its slots that holds a sampled block.
extern _Atomic uint16_t home_slots[BLOCK_HOMES];

// Neighbours share a cache line of `home_slots`.
static inline size_t block_home(const void *block)
{
	return ((uintptr_t)block >> 4 ^ (uintptr_t)block >> 20) % BLOCK_HOMES;
}

static inline bool may_be_sampled(const void *block)
{
	return !LIKELY(!atomic_load_explicit(&home_slots[block_home(block)], memory_order_relaxed));
}

// writer.c

struct page_chain {
	uint32_t first, last, pages, bytes;
	bool is_short; // the pages ran out
};

void writer_start(void);
int64_t writer_now_ns(void);
// Brings the pid and tid in `this_thread` up to date.
void writer_identify(void);
// Room for up to *size more bytes, which the caller then adds to `bytes`; or NULL.
void *chain_room(struct page_chain *chain, size_t *size);
void chain_add(struct page_chain *chain, const void *bytes, size_t size);
// Takes the chain, which may be NULL, and leaves it out if it is short. False if there is no room.
bool writer_send(enum pool_cell_kind kind, uint64_t address, uint64_t size,
		 struct page_chain *chain);

// stack.c

void stack_start(void);
// Some threads may have no guard page, so where their stacks end can no longer be found.
void stack_distrust_threads(void);
// Adds a struct pool_stack and what follows it.
void stack_add(struct page_chain *chain);
// Reads this process's memory without the risk of a fault, and returns how many bytes it could.
size_t read_safely(void *bytes, uint64_t avma, size_t size);

// scripts.c

// Stands for this program from its exec on, in its forks too.
extern uint64_t image_number;

// Adds the thread's struct script_stack, if cprof has found a runtime here.
void scripts_add(struct page_chain *chain);

#pragma GCC visibility pop
