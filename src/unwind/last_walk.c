// SPDX-License-Identifier: MIT
#include "unwind/last_walk.h"

#include "base/macros.h"

enum {
	MOST_KEPT_FRAMES = 1024,
};

static inline uint64_t word_at(const struct stack_window *window, uint64_t avma,
			       unsigned word_bytes)
{
	const uint8_t *bytes = window->bytes + (avma - window->start_avma);
	uint64_t wide;
	uint32_t narrow;
	if (word_bytes == sizeof(wide))
		return *(uint64_t *)memcpy(&wide, bytes, sizeof(wide));
	return *(uint32_t *)memcpy(&narrow, bytes, sizeof(narrow));
}

// Another CPU wrote the copy. It is all fetched first, so that the waits for memory overlap.
void last_walk_compare(struct last_walk *last, const struct snapshot *snapshot, unsigned word_bytes)
{
	uint64_t lowest_avma = snapshot->registers[REGISTER_SP];
	const struct stack_window window = stack_window_at(snapshot, lowest_avma);
	if (last->root_sp - window.start_avma > window.size || window.size == 0)
		last->count = 0;
	vec_for_each(kept, last) {
		uint64_t offset = last->root_sp - kept->depth_bytes - window.start_avma;
		if (offset + kept->ip_offset < window.size)
			__builtin_prefetch(window.bytes + (offset + kept->ip_offset));
	}
	size_t same = 0;
	for (; same < last->count; same++) {
		const struct kept_arrival *kept = &last->items[same];
		uint64_t sp = last->root_sp - kept->depth_bytes;
		uint64_t ip_slot = sp + kept->ip_offset, bp_slot = sp + kept->bp_offset;
		uint64_t saved_bp = ip_slot == bp_slot ? kept->return_word : kept->bp;
		if (MIN(ip_slot, bp_slot) < lowest_avma ||
		    word_at(&window, ip_slot, word_bytes) != kept->return_word ||
		    word_at(&window, bp_slot, word_bytes) != saved_bp)
			break;
	}
	last->count = same;
}

static bool is_near_below(uint64_t slot_avma, uint64_t sp, unsigned word_bytes)
{
	return sp - slot_avma >= word_bytes && sp - slot_avma <= INT16_MAX;
}

void last_walk_keep(struct last_walk *last, const struct arrival_list *run, bool was_met,
		    const struct stack_window *window, unsigned word_bytes)
{
	last->count = was_met ? last->count - 1 : 0;
	if (!was_met && run->count)
		last->root_sp = vec_last(run)->sp;
	for (size_t i = run->count; i-- > 0 && last->count < MOST_KEPT_FRAMES;) {
		const struct frame_arrival *arrival = &run->items[i];
		if (!is_near_below(arrival->ip_slot_avma, arrival->sp, word_bytes) ||
		    !is_near_below(arrival->bp_slot_avma, arrival->sp, word_bytes))
			break;
		vec_push(last, (struct kept_arrival){
				       word_at(window, arrival->ip_slot_avma, word_bytes),
				       arrival->bp,
				       last->root_sp - arrival->sp,
				       (int16_t)(arrival->ip_slot_avma - arrival->sp),
				       (int16_t)(arrival->bp_slot_avma - arrival->sp),
			       });
	}
}
