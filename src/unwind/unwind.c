// SPDX-License-Identifier: MIT
// A walk has two gears. The fast one handles a run of frames with compact rules, in one stretch of
// the copied stack, and tracks only ip, sp and bp. At anything else it hands one frame to the slow
// one, in slow_gear.c.
//
// A few rules need another register: the lazy binder keeps its CFA in bx. If the fast gear has
// skipped the frame that saved it, the walk is made again in the slow gear alone. So is one that
// ran into an unmapped address, since only the slow gear doubts a description.
#include "unwind/unwind.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/macros.h"
#include "unwind/frame/stack_memory.h"
#include "unwind/gears.h"

enum {
	LIMIT_EXPRESSION_OPERATIONS = 1 << 18,
	SEARCHES_PER_WALK = 8,
	CACHE_LINE_BYTES = 64,
	PREFETCHED_BYTES = 1536,
	PREFETCHED_FRAMES = 256,
};

struct unwinder *unwinder_create(void)
{
	struct unwinder *unwinder = xcalloc(1, sizeof(*unwinder));
	unwinder->jit = jit_rules_create();
	vec_reserve(&unwinder->frames, 256);
	return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	map_for_each(entry, &unwinder->modules)
		module_rules_destroy(entry->pointer);
	map_deinit(&unwinder->modules);
	jit_rules_destroy(unwinder->jit);
	free(unwinder->leaf_callers);
	vec_free(&unwinder->frames);
	vec_free(&unwinder->arrivals);
	free(unwinder);
}

static void forget_areas(struct unwinder *unwinder)
{
	for (unsigned i = 0; i < RECENT_AREAS; i++)
		unwinder->recent[i].size = 0;
}

void unwinder_sweep(struct unwinder *unwinder)
{
	struct map kept = {};
	map_for_each(entry, &unwinder->modules) {
		struct module_rules *rules = entry->pointer;
		if (rules->recently_used) {
			rules->recently_used = false;
			map_insert(&kept, entry->key, NULL)->pointer = rules;
		} else {
			module_rules_destroy(rules);
		}
	}
	map_deinit(&unwinder->modules);
	unwinder->modules = kept;
	unwinder->sweeps++;
	forget_areas(unwinder);
}

static struct module_rules *rules_for(const struct walk *walk, const struct code_region *region)
{
	if (!region->tables_id)
		return NULL;
	struct map_entry *entry = map_insert(&walk->unwinder->modules, region->tables_id, NULL);
	if (!entry->pointer)
		entry->pointer = module_rules_create(walk->process->load_tables(region->module));
	struct module_rules *rules = entry->pointer;
	rules->recently_used = true;
	return rules;
}

static const struct area *find_area(const struct walk *walk, uint64_t avma)
{
	static const struct area nowhere;
	struct unwinder *unwinder = walk->unwinder;
	for (unsigned i = 0; i < RECENT_AREAS; i++)
		if (avma - unwinder->recent[i].start_avma < unwinder->recent[i].size)
			return &unwinder->recent[i];
	struct code_region region;
	if (!walk->process->find_region(walk->process->code.context, unwinder->arch, avma, &region))
		return &nowhere;
	struct area *area = &unwinder->recent[unwinder->next_recent++ % RECENT_AREAS];
	*area = (struct area){
		.start_avma = region.start_avma,
		.size = region.size,
		.bias = region.bias,
		.module = region.module,
		.rules = rules_for(walk, &region),
		.is_uprobes = region.is_uprobes,
	};
	return area;
}

struct area walk_area(const struct walk *walk, uint64_t avma)
{
	return *find_area(walk, avma);
}

static inline uint64_t load_word(const struct stack_window *window, uint64_t offset, size_t word)
{
	uint64_t value = 0;
	memcpy(&value, window->bytes + offset, word);
	return value;
}

static void keep_walk(struct progress *progress, const struct stack_window *window, bool is_met)
{
	struct last_walk *last = progress->last;
	if (is_met) {
		progress->stack->repeated_count = last->count;
		progress->stack->only_sp_based = false;
		note_top(progress, last->root_sp);
	}
	last_walk_keep(last, &progress->walk.unwinder->arrivals, is_met, window,
		       progress->walk.machine.arch->word_bytes);
	progress->is_kept = true;
}

// The fast gear. It leaves the machine at the first frame that it did not record.
static inline __attribute__((always_inline)) void run_compact(struct progress *progress,
							      size_t word, bool has_link)
{
	struct walk *walk = &progress->walk;
	struct unwinder *unwinder = walk->unwinder;
	uint64_t *values = walk->machine.registers.values;
	uint64_t ip = values[REGISTER_IP], sp = values[REGISTER_SP], bp = values[REGISTER_FP];
	uint64_t slot = progress->slot_avma;
	const struct stack_window window = stack_window_at(walk->machine.snapshot, sp);
	bool is_call = walk->machine.is_call, knows_bp = walk_knows(walk, REGISTER_FP),
	     used_bp = false;
	struct unwound_frame *const first = unwinder->frames.items + unwinder->frames.count;
	struct unwound_frame *const last = unwinder->frames.items + unwinder->frames.capacity - 1;
	struct unwound_frame *frame = first;
	struct area area = {};
	bool is_root = false, is_met = false;
	unwinder->arrivals.count = 0;
	for (; frame < last && !is_met; frame++) {
		uint64_t avma = ip - is_call;
		if (avma - area.start_avma >= area.size) {
			area = *find_area(walk, avma);
			if (!area.rules)
				break;
		}
		struct compact_rule rule =
			module_rules_compact(area.rules, avma - area.bias, is_call);
		bool by_bp = rule.kind == COMPACT_BP;
		is_root = rule.kind == COMPACT_ROOT;
		if (rule.kind > COMPACT_BP || (by_bp & !knows_bp))
			break;
		uint64_t cfa = (by_bp ? bp : sp) + rule.cfa_offset;
		// Where bp is untouched, reading the return address twice is cheaper than a branch.
		uint64_t bp_slot = cfa + (rule.bp_offset ? rule.bp_offset : -(int64_t)word);
		uint64_t ip_slot = has_link ? bp_slot + word : cfa - word;
		bool saves_bp = has_link ? rule.saves_bp : rule.bp_offset != 0;
		if (has_link && !saves_bp)
			bp_slot = ip_slot;
		if (bp_slot < sp || bp_slot > cfa || cfa - window.start_avma > window.size)
			break;
		uint64_t return_avma = load_word(&window, ip_slot - window.start_avma, word);
		if (has_link)
			return_avma &= walk->machine.address_mask;
		if (return_avma == 0)
			break;
		*frame = (struct unwound_frame){ area.module, avma - area.bias, is_call,
						 has_link ? sp - slot : 0, .slot_avma = slot };
		uint64_t saved_bp = load_word(&window, bp_slot - window.start_avma, word);
		bp = saves_bp ? saved_bp : bp;
		knows_bp |= saves_bp;
		used_bp |= by_bp;
		ip = return_avma;
		sp = cfa;
		slot = ip_slot;
		is_call = true;
		if (progress->last) {
			struct frame_arrival arrival = { sp, bp, slot, bp_slot };
			vec_push(&unwinder->arrivals, arrival);
			is_met = knows_bp && last_walk_is_met(progress->last, &arrival);
		}
	}
	if (frame == first)
		return;
	if (progress->last && (is_met || is_root))
		keep_walk(progress, &window, is_met);
	unwinder->frames.count += frame - first;
	values[REGISTER_IP] = ip;
	values[REGISTER_SP] = sp;
	values[REGISTER_FP] = bp;
	walk->machine.registers.known = register_bit(REGISTER_IP) | register_bit(REGISTER_SP) |
					(knows_bp ? register_bit(REGISTER_FP) : 0);
	walk->machine.is_call = true;
	progress->slot_avma = slot;
	progress->skipped_saves = true;
	progress->stack->only_sp_based &= !used_bp;
	note_top(progress, sp);
}

// The fast gear's way over an innermost frame that has left its return address in a register.
static void run_leaf(struct progress *progress)
{
	struct walk *walk = &progress->walk;
	struct registers *registers = &walk->machine.registers;
	unsigned link = walk->machine.arch->link_register;
	const struct area *area = find_area(walk, registers->values[REGISTER_IP]);
	uint64_t svma = registers->values[REGISTER_IP] - area->bias;
	uint64_t return_avma = registers->values[link] & walk->machine.address_mask;
	if (walk->machine.is_call || !area->rules || !walk_knows(walk, link) || !return_avma)
		return;
	struct compact_rule rule = module_rules_compact(area->rules, svma, false);
	if (rule.kind != COMPACT_LEAF)
		return;
	vec_push(&walk->unwinder->frames, (struct unwound_frame){ area->module, svma });
	registers->values[REGISTER_IP] = return_avma;
	registers->values[REGISTER_SP] += rule.cfa_offset;
	registers->known &=
		register_bit(REGISTER_IP) | register_bit(REGISTER_SP) | register_bit(REGISTER_FP);
	walk->machine.is_call = true;
	progress->skipped_saves = true;
	note_top(progress, registers->values[REGISTER_SP]);
}

static void run_fast_gear(struct progress *progress)
{
	const struct arch_table *arch = progress->walk.machine.arch;
	if (arch_has_link_register(arch)) {
		run_leaf(progress);
		run_compact(progress, 8, true);
	} else if (arch->word_bytes == 8) {
		run_compact(progress, 8, false);
	} else {
		run_compact(progress, 4, false);
	}
}

static void walk_stack(struct progress *progress, bool use_fast_gear)
{
	struct unwinder *unwinder = progress->walk.unwinder;
	unwinder->frames.count = 0;
	*progress->stack = (struct unwound_stack){
		.top_avma = walk_register(&progress->walk, REGISTER_SP),
		.only_sp_based = true,
	};
	do {
		if (use_fast_gear)
			run_fast_gear(progress);
		if (unwinder->frames.count >= LIMIT_STACK_FRAMES) {
			unwinder->frames.count = LIMIT_STACK_FRAMES;
			progress->stack->end = STACK_END_TOO_DEEP;
			break;
		}
	} while (!progress->stack->repeated_count && run_slow_gear(progress));
	progress->stack->frames = unwinder->frames.items;
	progress->stack->count = unwinder->frames.count;
}

// A signature takes the bits above the kernel's addresses, of which there may be from 36 to 52. A
// return address has no more than the highest code has, which is the loader or the vDSO.
static uint64_t address_mask_of(const struct walked_process *process)
{
	const uint64_t least_mask = (UINT64_C(1) << 36) - 1, most_mask = (UINT64_C(1) << 52) - 1;
	if (!arch_has_link_register(process->code.arch) || !process->code_end_avma)
		return process->code.arch->address_mask;
	return most_mask & UINT64_MAX >> __builtin_clzll((process->code_end_avma - 1) | least_mask);
}

static void start(struct progress *progress, struct unwinder *unwinder,
		  const struct walked_process *process, const struct snapshot *snapshot,
		  struct unwound_stack *stack)
{
	*progress = (struct progress){
		.walk = { .unwinder = unwinder,
			  .process = process,
			  .machine = { .arch = unwinder->arch,
				       .snapshot = snapshot,
				       .registers.known = snapshot->known_registers,
				       .address_mask = address_mask_of(process),
				       .vector_words =
					       snapshot->known_registers &
							       register_bit(REGISTER_VECTOR_WORDS)
						       ? snapshot->registers[REGISTER_VECTOR_WORDS]
						       : unwinder->vector_words,
				       .operations_left = LIMIT_EXPRESSION_OPERATIONS },
			  .searches_left = SEARCHES_PER_WALK },
		.stack = stack,
	};
	if (process->stepper)
		process->stepper->begin(process->stepper);
	for (unsigned slot = 0; slot < unwinder->arch->register_count; slot++)
		progress->walk.machine.registers.values[slot] =
			snapshot->registers[slot] & unwinder->arch->word_mask;
}

// Another CPU wrote the copy, and each return address leads to the next, so a walk would wait for
// memory once a frame. But the outer frames are mostly where they were in the last sample, and the
// inner ones close to sp, so all of those are fetched at once.
static void prefetch_stack(const struct unwinder *unwinder, const struct snapshot *snapshot)
{
	const struct stack_range *range = &snapshot->ranges[0];
	if (snapshot->range_count == 0)
		return;
	for (size_t offset = 0; offset < MIN(range->size, (size_t)PREFETCHED_BYTES);
	     offset += CACHE_LINE_BYTES)
		__builtin_prefetch(range->bytes + offset);
	for (size_t i = 0; i < MIN(unwinder->frames.count, (size_t)PREFETCHED_FRAMES); i++) {
		uint64_t offset = unwinder->frames.items[i].slot_avma - range->start_avma;
		if (offset < range->size)
			__builtin_prefetch(range->bytes + offset);
	}
}

// After a sweep all is walked once, so that the outer frames' modules count as being in use.
static struct last_walk *prepare_last_walk(const struct unwinder *unwinder,
					   const struct walked_process *process,
					   const struct snapshot *snapshot)
{
	struct last_walk *last = process->last_walk;
	if (!last)
		return NULL;
	if (last->generation != process->generation || last->sweeps != unwinder->sweeps)
		last->count = 0;
	last->generation = process->generation;
	last->sweeps = unwinder->sweeps;
	last_walk_compare(last, snapshot, unwinder->arch->word_bytes);
	return last;
}

void unwind(struct unwinder *unwinder, const struct walked_process *process,
	    const struct snapshot *snapshot, struct unwound_stack *stack)
{
	if (!process->last_walk || process->last_walk->count == 0)
		prefetch_stack(unwinder, snapshot);
	const struct arch_table *arch = process->code.arch;
	if (unwinder->generation != process->generation || unwinder->arch != arch)
		forget_areas(unwinder);
	unwinder->generation = process->generation;
	if (unwinder->arch != arch)
		unwinder->vector_words = arch->usual_vector_words ? arch->usual_vector_words() : 0;
	unwinder->arch = arch;
	struct progress progress;
	start(&progress, unwinder, process, snapshot, stack);
	progress.last = prepare_last_walk(unwinder, process, snapshot);
	walk_stack(&progress, true);
	bool is_too_deep =
		stack->repeated_count && stack->count + stack->repeated_count >= LIMIT_STACK_FRAMES;
	if (progress.last && (!progress.is_kept || is_too_deep))
		progress.last->count = 0;
	if (is_too_deep || is_worth_repeating(&progress, stack->end)) {
		start(&progress, unwinder, process, snapshot, stack);
		walk_stack(&progress, false);
	}
}
