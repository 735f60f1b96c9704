// SPDX-License-Identifier: MIT
// A walk has two gears. The fast one handles a run of frames with compact rules, in one stretch of
// the copied stack, and tracks only ip, sp and bp. At anything else it hands one frame to the slow
// one, which applies a rule in full or guesses.
//
// A few rules need another register: the lazy binder keeps its CFA in bx. If the fast gear has
// skipped the frame that saved it, the walk is made again in the slow gear alone. So is one that
// ran into an unmapped address, since only the slow gear doubts a description.
#include "unwind/unwind.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/macros.h"
#include "unwind/frame/stack_memory.h"
#include "unwind/guess.h"
#include "unwind/guess_link.h"

enum {
	RECENT_AREAS = 8,
	LIMIT_EXPRESSION_OPERATIONS = 1 << 18,
	LIMIT_STACK_SWITCHES = 64,
	SEARCHES_PER_WALK = 8,
	CACHE_LINE_BYTES = 64,
	PREFETCHED_BYTES = 1536,
	PREFETCHED_FRAMES = 256,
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

// Only the first range counts: it is the one whose top a backend has to choose.
static void note_top(struct progress *progress, uint64_t avma)
{
	const struct snapshot *snapshot = progress->walk.machine.snapshot;
	if (snapshot->range_count > 0 && avma > progress->stack->top_avma &&
	    avma - snapshot->ranges[0].start_avma <= snapshot->ranges[0].size)
		progress->stack->top_avma = avma;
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

// Hand-made coroutines and some loaders mark the outermost frame with a return address of zero.
// A wrong description could also lead to a zero, so the code must not say otherwise.
static bool is_null_root(struct progress *progress, const struct caller *caller)
{
	struct walk *walk = &progress->walk;
	if (progress->has_guessed || !walk_is_aligned(walk, caller->registers.values[REGISTER_SP]))
		return false;
	struct code code = module_rules_code(walk->area.rules);
	struct frame_rule rule;
	struct caller followed;
	return !follow_to_return(&code, walk_register(walk, REGISTER_IP) - walk->area.bias,
				 walk->machine.is_call, &rule) ||
	       (rule_apply(&rule, &walk->machine, &followed) == STACK_COMPLETE &&
		followed.slot_avma == caller->slot_avma);
}

// A wrong description could lead to a pointer to a function too. The usual wrong one is that of
// assembly which says nothing of its pushes, so the code must agree that the frame below is empty.
static bool is_planted_root(const struct walk *walk)
{
	const struct unwinder *unwinder = walk->unwinder;
	const struct unwound_frame *callee = vec_last(&unwinder->frames) - 1;
	unsigned word = walk->machine.arch->call_bytes;
	uint64_t sp = walk_register(walk, REGISTER_SP);
	uint64_t callee_sp = callee->is_call ? callee->slot_avma + word
					     : walk->machine.snapshot->registers[REGISTER_SP];
	struct module_rules *rules = NULL;
	map_for_each(entry, &unwinder->modules)
		if (((struct module_rules *)entry->pointer)->tables.code.context == callee->module)
			rules = entry->pointer;
	if (!rules || !walk_is_aligned(walk, sp))
		return false;
	if (sp - callee_sp != word)
		return true;
	struct code code = module_rules_code(rules);
	struct frame_rule rule;
	return !follow_to_return(&code, callee->address + callee->is_call, callee->is_call,
				 &rule) ||
	       (rule.cfa.base == REGISTER_SP && rule.cfa.offset == word);
}

static bool lacks_link(const struct walk *walk, const struct site *site)
{
	const struct place *ip = &site->rule.registers[REGISTER_IP];
	return ip->kind == PLACE_VALUE && ip->base == walk->machine.arch->link_register &&
	       !walk->machine.is_call && !walk_knows(walk, ip->base);
}

static void step_without_link(struct progress *progress, const struct site *site,
			      struct frame_step *step)
{
	struct unwinder *unwinder = progress->walk.unwinder;
	unwinder->leaf_callers = unwinder->leaf_callers ?: leaf_callers_create();
	progress->stack->only_sp_based = false;
	progress->has_guessed = true;
	guess_without_link(&progress->walk, unwinder->leaf_callers, site, step);
}

static void step_described(struct progress *progress, struct site *site, bool may_guess,
			   struct frame_step *step)
{
	step->caller_is_call = !site->rule.is_signal_frame && !site->interrupts;
	step->end = rule_apply(&site->rule, &progress->walk.machine, &step->caller);
	progress->stack->only_sp_based &= site->rule.cfa.kind == PLACE_VALUE &&
					  site->rule.cfa.base == REGISTER_SP && !site->is_stub;
	if (step->end == STACK_END_NO_REGISTER && lacks_link(&progress->walk, site))
		step_without_link(progress, site, step);
	else if (step->end == STACK_END_NO_REGISTER && may_guess)
		step->end = guess_without_bp(&progress->walk, site, &step->caller);
	if (site->rule.is_signal_frame)
		note_top(progress, step->caller.slot_avma + 2 * sizeof(uint64_t));
	else if (step->end == STACK_COMPLETE && step->caller.registers.values[REGISTER_IP] == 0)
		step->is_root = is_null_root(progress, &step->caller);
	if (step->is_root) {
		note_top(progress, step->caller.registers.values[REGISTER_SP]);
	} else if (step->end == STACK_COMPLETE && !site->is_stub &&
		   find_area(&progress->walk, step->caller.registers.values[REGISTER_IP] - 1)
				   ->size == 0) {
		progress->has_guessed |=
			guess_despite_description(&progress->walk, site, &step->caller);
	}
}

// The stack of clone's child is empty. The call returns 0 to it.
static bool is_clone_child(const struct walk *walk, const struct site *site)
{
	unsigned result = walk->machine.arch->result_register;
	return site->follows_clone && !walk->machine.is_call && walk_knows(walk, result) &&
	       walk_register(walk, result) == 0;
}

static void step_in_module(struct progress *progress, struct unwound_frame *frame,
			   struct frame_step *step)
{
	struct walk *walk = &progress->walk;
	struct module_rules *rules = walk->area.rules;
	if (module_rules_compact(rules, frame->address, frame->is_call).kind == COMPACT_ROOT) {
		step->is_root = true;
		return;
	}
	struct site *site = module_rules_site(rules, frame->address, frame->is_call);
	if (site->is_stub && frame->is_call)
		*frame = (struct unwound_frame){ frame->module, frame->address + 1 };
	// Its link register is still its parent's.
	if (arch_has_link_register(walk->machine.arch) && is_clone_child(walk, site)) {
		step->is_root = true;
		return;
	}
	if (site->kind == SITE_DESCRIBED) {
		bool needs_bp = site->rule.cfa.base == REGISTER_FP;
		step_described(progress, site, needs_bp || !progress->skipped_saves, step);
		return;
	}
	if (site->kind == SITE_ROOT) {
		step->is_root = true;
		return;
	}
	if (site->kind == SITE_PLANTED || site->kind == SITE_HIJACKED) {
		step->is_root = site->kind == SITE_PLANTED && is_planted_root(walk);
		step->end = site->kind == SITE_PLANTED ? STACK_END_BAD_CFI : STACK_END_NO_CFI;
		// Then it was no frame at all.
		walk->unwinder->frames.count -= !step->is_root && site->kind == SITE_PLANTED;
		return;
	}
	progress->stack->only_sp_based = false;
	bool starts_coroutine = site->is_last_call && !progress->has_guessed &&
				walk_is_aligned(walk, walk_register(walk, REGISTER_SP));
	progress->has_guessed = true;
	if (site->kind == SITE_STACK_SWITCH) {
		step->end = rules->tables.stepper->cross(rules->tables.stepper, walk, site,
							 &step->caller);
		step->caller_is_call = step->end == STACK_COMPLETE && step->caller.slot_avma != 0;
	} else {
		step->end = guess_in_module(walk, site, &step->caller);
	}
	step->is_root = step->end != STACK_COMPLETE &&
			(is_clone_child(walk, site) || site->detaches ||
			 (starts_coroutine && step->end == STACK_END_NO_CFI));
}

static void step_without_rules(struct progress *progress, struct frame_step *step)
{
	struct walk *walk = &progress->walk;
	progress->stack->only_sp_based = false;
	progress->has_guessed = true;
	if (walk->area.size == 0)
		step->end = STACK_END_UNMAPPED;
	else if (walk->area.is_uprobes)
		step->end = guess_in_uprobes(walk, &step->caller);
	else if (walk->area.module)
		step->end = guess_without_code(walk, &step->caller);
	else
		step->end = guess_in_jit(walk, walk->unwinder->jit, &step->caller);
}

static bool is_worth_repeating(const struct progress *progress, enum stack_end end)
{
	return progress->skipped_saves &&
	       (end == STACK_END_NO_REGISTER || end == STACK_END_UNMAPPED);
}

static void reset_step(struct frame_step *step)
{
	step->end = STACK_COMPLETE;
	step->is_root = false;
	step->caller_is_call = true;
	step->note = 0;
}

static bool is_undescribed(const struct area *area, const struct unwound_frame *frame)
{
	if (!area->rules)
		return !area->is_uprobes;
	return module_rules_compact(area->rules, frame->address, frame->is_call).kind ==
		       COMPACT_OTHER &&
	       module_rules_site(area->rules, frame->address, frame->is_call)->kind !=
		       SITE_DESCRIBED;
}

static void take_runtimes_step(struct progress *progress, struct unwound_frame *frame,
			       const struct frame_step *step)
{
	frame->note = step->note;
	progress->stack->only_sp_based = false;
	progress->has_guessed = true;
}

static void step_anyhow(struct progress *progress, struct unwound_frame *frame,
			struct frame_step *step)
{
	struct walk *walk = &progress->walk;
	struct process_stepper *stepper = walk->process->stepper;
	reset_step(step);
	if (stepper && is_undescribed(&walk->area, frame)) {
		if (stepper->step(stepper, walk, step)) {
			take_runtimes_step(progress, frame, step);
			return;
		}
		reset_step(step);
	}
	if (walk->area.rules)
		step_in_module(progress, frame, step);
	else
		step_without_rules(progress, step);
	if (!stepper || step->is_root || step->end == STACK_COMPLETE ||
	    is_worth_repeating(progress, step->end))
		return;
	struct frame_step recovered;
	reset_step(&recovered);
	if (stepper->recover(stepper, walk, &recovered)) {
		*step = recovered;
		take_runtimes_step(progress, frame, step);
	}
}

// The slow gear: records the present frame and moves to its caller. Returns whether to go on.
static bool step_once(struct progress *progress)
{
	struct walk *walk = &progress->walk;
	struct unwinder *unwinder = walk->unwinder;
	bool is_call = walk->machine.is_call;
	uint64_t avma = walk_register(walk, REGISTER_IP) - is_call;
	walk->area = walk_area(walk, avma);
	if (walk->area.rules)
		module_rules_trim(walk->area.rules);
	walk->callee_module = unwinder->frames.count ? vec_last(&unwinder->frames)->module : NULL;
	// A return address that leads nowhere is more likely rubbish than a frame.
	if (walk->area.size == 0 && is_call) {
		progress->stack->end = STACK_END_UNMAPPED;
		return false;
	}
	uint64_t depth = arch_has_link_register(walk->machine.arch)
				 ? walk_register(walk, REGISTER_SP) - progress->slot_avma
				 : 0;
	vec_push(&unwinder->frames,
		 (struct unwound_frame){ walk->area.module, avma - walk->area.bias, is_call, depth,
					 .slot_avma = progress->slot_avma });
	struct frame_step step;
	step_anyhow(progress, vec_last(&unwinder->frames), &step);
	progress->stack->end = step.is_root ? STACK_COMPLETE : step.end;
	if (step.is_root || step.end != STACK_COMPLETE)
		return false;
	uint64_t sp = step.caller.registers.values[REGISTER_SP];
	if (sp <= walk_register(walk, REGISTER_SP) && ++progress->switches > LIMIT_STACK_SWITCHES) {
		progress->stack->end = STACK_END_BAD_CFI;
		return false;
	}
	walk->machine.registers = step.caller.registers;
	walk->machine.is_call = step.caller_is_call;
	progress->slot_avma = step.caller_is_call ? step.caller.slot_avma : 0;
	note_top(progress, sp);
	return true;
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
	} while (!progress->stack->repeated_count && step_once(progress));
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
