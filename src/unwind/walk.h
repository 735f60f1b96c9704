// SPDX-License-Identifier: MIT
// One walk up a stack: what its gears share with those who handle frames without a
// description, runtimes among them.
#pragma once

#include "unwind/frame/stack_memory.h"
#include "unwind/unwind.h"

// A mapping, with what is needed to unwind through it.
struct area {
	uint64_t start_avma;
	uint64_t size; // 0 outside every mapping
	uint64_t bias;
	struct module *module;
	struct module_rules *rules; // NULL without a readable module of the thread's architecture
	bool is_uprobes;
};

struct walk {
	struct unwinder *unwinder;
	const struct walked_process *process;
	struct machine machine;
	struct area area;		    // of the present frame
	const struct module *callee_module; // of the frame before it
	unsigned searches_left;		    // each may read and follow a good deal of code
};

struct area walk_area(const struct walk *walk, uint64_t avma);
// Whether a call in a module ends there, or it is anywhere in JIT code.
bool walk_is_return_address(const struct walk *walk, uint64_t avma);
// The call in a module that a return address follows, with its target as an avma.
bool walk_find_call(const struct walk *walk, uint64_t return_avma, struct instruction *call);

// For a caller that was found by a frame record, with sp just above that. Where such a record may
// lie anywhere in its frame, raises sp to where the caller's own record says. False if the caller
// needs its sp, and does not say.
bool walk_place_caller(const struct walk *walk, struct caller *caller);

// The live process's, by avma.
static inline struct code walk_code(const struct walk *walk)
{
	return (struct code){ walk->process->code };
}

// A word of the copied stack.
static inline bool walk_read(const struct walk *walk, uint64_t avma, uint64_t *word)
{
	return stack_read(walk->machine.snapshot, avma, walk->machine.arch->word_bytes, word);
}

// The same, as a return address: without a signature.
static inline bool walk_read_address(const struct walk *walk, uint64_t avma, uint64_t *address)
{
	if (!walk_read(walk, avma, address))
		return false;
	*address &= walk->machine.address_mask;
	return true;
}

// Whether a call could be made with this sp.
static inline bool walk_is_aligned(const struct walk *walk, uint64_t sp)
{
	return sp % walk->machine.arch->stack_alignment == 0;
}

static inline uint64_t walk_register(const struct walk *walk, unsigned slot)
{
	return walk->machine.registers.values[slot];
}

static inline bool walk_knows(const struct walk *walk, unsigned slot)
{
	return walk->machine.registers.known & register_bit(slot);
}
