// SPDX-License-Identifier: MIT
// What the two gears of a walk share. See unwind.c.
#pragma once

#include "unwind/guess.h"
#include "unwind/guess_link.h"

enum {
	RECENT_AREAS = 8,
};

struct unwinder {
	struct map modules; // module id to struct module_rules
	struct jit_rules *jit;
	struct leaf_callers *leaf_callers; // or NULL
	VEC(struct unwound_frame) frames;
	struct arrival_list arrivals; // of the fast gear's latest run
	uint32_t sweeps;
	// Of the space last walked.
	struct area recent[RECENT_AREAS];
	unsigned next_recent;
	uint64_t generation;
	const struct arch_table *arch;
	uint64_t vector_words; // for a snapshot that does not say
};

struct progress {
	struct walk walk;
	struct unwound_stack *stack;
	uint64_t slot_avma; // of the present frame's return address
	bool skipped_saves; // the fast gear has run
	bool has_guessed;
	struct last_walk *last; // or NULL
	bool is_kept;		// it has this walk
	unsigned switches;	// steps on which sp did not rise
};

// Only the first range counts: it is the one whose top a backend has to choose.
static inline void note_top(struct progress *progress, uint64_t avma)
{
	const struct snapshot *snapshot = progress->walk.machine.snapshot;
	if (snapshot->range_count > 0 && avma > progress->stack->top_avma &&
	    avma - snapshot->ranges[0].start_avma <= snapshot->ranges[0].size)
		progress->stack->top_avma = avma;
}

static inline bool is_worth_repeating(const struct progress *progress, enum stack_end end)
{
	return progress->skipped_saves &&
	       (end == STACK_END_NO_REGISTER || end == STACK_END_UNMAPPED);
}

// Records the present frame and moves to its caller. Returns whether to go on.
bool run_slow_gear(struct progress *progress);
