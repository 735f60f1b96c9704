// SPDX-License-Identifier: MIT
// Steps over one frame that has no compact rule: by a runtime's stepper, a rule in full, or a
// guess.
#include "unwind/gears.h"

enum {
	LIMIT_STACK_SWITCHES = 64,
};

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
		   walk_area(&progress->walk, step->caller.registers.values[REGISTER_IP] - 1)
				   .size == 0) {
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

bool run_slow_gear(struct progress *progress)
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
