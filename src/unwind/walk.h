// SPDX-License-Identifier: MIT
// One walk up a stack: what unwind.c shares with the files that handle frames without a
// description.
#pragma once

#include "unwind/module_rules.h"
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
	struct space *space;
	struct machine machine;
	struct area area;		    // of the present frame
	const struct module *callee_module; // of the frame before it
	unsigned searches_left;		    // each may read and follow a good deal of code
};

struct area walk_area(const struct walk *walk, uint64_t avma);

static inline uint64_t walk_register(const struct walk *walk, unsigned slot)
{
	return walk->machine.registers.values[slot];
}

static inline bool walk_knows(const struct walk *walk, unsigned slot)
{
	return walk->machine.registers.known & register_bit(slot);
}
