// SPDX-License-Identifier: MIT
// Copies a thread's registers and live stack into a ring record, as a struct captured_stack:
//
//	struct stack_capture copy = { .scripts = work };
//	__u32 bytes = sizeof(struct my_record) + stack_copy_plan(&copy, task, traced, OWN_SCRIPTS);
//	if (!ring_reserve_large(bytes, &copy.record))
//		return count_loss();
//	... fill in bpf_dynptr_data(&copy.record, 0, sizeof(struct my_record)) ...
//	stack_copy_write(&copy, sizeof(struct my_record), OWN_SCRIPTS);
//	bpf_ringbuf_submit_dynptr(&copy.record, ring_wake_flag(bytes));
//
// A struct stack_capture takes about 100 of the 512 bytes that a BPF call chain may use, and the
// functions here about 200 more.
#pragma once

#include "attach/kernel/scripts.bpf.h"
#include "attach/kernel/stack_plan.bpf.h"

enum {
	MIDDLE_PIECE_BYTES = 1024,
	MAX_RETURN_PROBES = 64, // the kernel's MAX_URETPROBE_DEPTH
};

struct stack_capture {
	struct bpf_dynptr record;
	struct stack_plan plan;
	struct script_work *scripts; // set by the caller, unless it asks for NO_SCRIPTS
};

struct range_copy {
	struct stack_capture *copy;
	__u64 offset;
	// What is left to copy. They move up as each is done, so that there is no index to verify.
	struct captured_range ranges[CAPTURED_RANGES];
};

// Returns how many bytes stack_copy_write() will need. The task must have a user stack.
static __always_inline __u32 stack_copy_plan(struct stack_capture *copy, struct task_struct *task,
					     const struct traced_task *traced,
					     enum script_capture scripts)
{
	struct stack_plan *plan = &copy->plan;
	plan->task = task;
	plan->traced = traced;
	plan->word_bytes = 8 >> registers_are_32_bit(task_registers(task));
	plan_stack(plan);
	// Copied onto itself, it looks the same to the verifier whichever way it was found. Else
	// Linux 6.1 would go through all that follows once for each way.
	bpf_probe_read_kernel(&plan->layout, sizeof(plan->layout), &plan->layout);
	__u32 bytes = sizeof(struct captured_stack);
	for (int i = 0; i < CAPTURED_RANGES; i++)
		bytes += captured_range_bytes(&plan->layout.ranges[i]);
	return bytes + scripts_plan(copy->scripts, plan->remote, scripts);
}

// `bytes` must be a constant: the verifier gives out only slices of a known size.
static __always_inline long copy_piece_of(struct range_copy *range, __u32 bytes)
{
	struct stack_capture *copy = range->copy;
	__u64 *piece = bpf_dynptr_data(&copy->record, range->offset, bytes);
	if (!piece)
		return 1;
	if (plan_read(&copy->plan, piece, bytes, range->ranges[0].start_avma) != 0) {
		*piece = MISSING_PIECE_MARK;
		copy->plan.layout.has_missing_pieces = true;
	}
	range->ranges[0].start_avma += bytes;
	range->offset += bytes;
	return 0;
}

// No piece crosses into another page, because one that was never touched cannot be read.
static long copy_piece(__u32 step, struct range_copy *range)
{
	struct captured_range *ranges = range->ranges;
	__u64 avma = ranges[0].start_avma;
	__u64 bytes =
		MIN(ranges[0].end_avma - avma, CAPTURE_PAGE_BYTES - avma % CAPTURE_PAGE_BYTES);
	if (bytes >= CAPTURE_PAGE_BYTES)
		return copy_piece_of(range, CAPTURE_PAGE_BYTES);
	if (bytes >= MIDDLE_PIECE_BYTES)
		return copy_piece_of(range, MIDDLE_PIECE_BYTES);
	if (bytes > 0)
		return copy_piece_of(range, CAPTURE_GRAIN_BYTES);
	ranges[0] = ranges[1];
	ranges[1] = ranges[2];
	ranges[2].start_avma = ranges[2].end_avma = avma;
	return ranges[0].start_avma == ranges[0].end_avma;
}

static __always_inline void copy_ranges(struct stack_capture *copy, __u64 offset)
{
	struct range_copy range = { .copy = copy, .offset = offset };
	__u64 max_steps = CAPTURED_RANGES;
	for (int i = 0; i < CAPTURED_RANGES; i++) {
		const struct captured_range *captured = &copy->plan.layout.ranges[i];
		range.ranges[i].start_avma = captured_range_base(captured);
		range.ranges[i].end_avma = captured->end_avma;
		max_steps += captured_range_bytes(captured) / CAPTURE_GRAIN_BYTES;
	}
	bpf_loop(max_steps, copy_piece, &range, 0);
}

// A return probe, whoever set it, replaces a return address with that of the kernel's trampoline.
struct return_repair {
	struct stack_capture *copy;
	const struct return_instance *instance;
	__u64 trampoline_avma;
	__u64 bytes_offset;
#ifdef registers_link
	// An address, since the verifier would follow each value of a count.
	__u64 inner_sp, searched_avma;
#endif
};

static __always_inline void patch_copy(const struct return_repair *repair,
				       const struct return_instance *instance, __u64 slot_avma)
{
	struct stack_capture *copy = repair->copy;
	__u64 offset = repair->bytes_offset;
	const struct captured_range *range = copy->plan.layout.ranges;
	if (!is_within(slot_avma, range->start_avma, range->end_avma)) {
		offset += captured_range_bytes(range);
		range++;
	}
	if (!is_within(slot_avma, range->start_avma, range->end_avma))
		return;
	__u64 return_avma = BPF_CORE_READ(instance, orig_ret_vaddr);
	bpf_dynptr_write(&copy->record, offset + slot_avma - captured_range_base(range),
			 &return_avma, plan_word_bytes(&copy->plan), 0);
}

#ifdef registers_link
enum {
	SEARCHED_FRAME_WORDS = 512
};

// The function may have saved its link register anywhere in its frame. Each step looks at one word.
static long repair_return_address(__u32 step, struct return_repair *repair)
{
	const struct return_instance *instance = repair->instance;
	if (!instance)
		return 1;
	__u64 entry_sp = BPF_CORE_READ(instance, stack);
	__u64 slot_avma = (repair->searched_avma ?: entry_sp) - sizeof(__u64);
	repair->searched_avma = slot_avma;
	if (slot_avma < repair->inner_sp ||
	    entry_sp - slot_avma > SEARCHED_FRAME_WORDS * sizeof(__u64)) {
		repair->instance = BPF_CORE_READ(instance, next);
		repair->inner_sp = MAX(repair->inner_sp, entry_sp);
		repair->searched_avma = 0;
	} else if (unsigned_address(plan_word(&repair->copy->plan, slot_avma, 0)) ==
		   repair->trampoline_avma) {
		patch_copy(repair, instance, slot_avma);
	}
	return 0;
}

static __always_inline void repair_returns(struct return_repair *repair,
					   struct user_registers *registers)
{
	const struct return_instance *innermost = repair->instance;
	if (innermost && unsigned_address(registers_link(registers)) == repair->trampoline_avma)
		registers_link(registers) = BPF_CORE_READ(innermost, stack) >= registers->sp
						    ? BPF_CORE_READ(innermost, orig_ret_vaddr)
						    : 0;
	repair->inner_sp = registers->sp;
	bpf_loop(MAX_RETURN_PROBES * (SEARCHED_FRAME_WORDS + 1), repair_return_address, repair, 0);
}
#else
static long repair_return_address(__u32 step, struct return_repair *repair)
{
	const struct return_instance *instance = repair->instance;
	if (!instance)
		return 1;
	repair->instance = BPF_CORE_READ(instance, next);
	__u64 slot_avma = BPF_CORE_READ(instance, stack);
	// A longjmp leaves records behind, whose slots now hold other things.
	if (plan_word(&repair->copy->plan, slot_avma, 0) == repair->trampoline_avma)
		patch_copy(repair, instance, slot_avma);
	return 0;
}

static __always_inline void repair_returns(struct return_repair *repair,
					   struct user_registers *registers)
{
	bpf_loop(MAX_RETURN_PROBES, repair_return_address, repair, 0);
}
#endif

// From when the trampoline's system call drops its record until it has stored the return address,
// only the kernel's own registers hold that. All the while, the words that were pushed are at sp.
static __always_inline bool is_leaving_trampoline(const struct stack_plan *plan,
						  const struct user_registers *registers)
{
	__u64 any_bits = 0;
	for (int i = 0; i < TRAMPOLINE_PUSHED_WORDS; i++) {
		if (plan_word(plan, registers->sp, i) != trampoline_pushed(registers, i))
			return false;
		any_bits |= trampoline_pushed(registers, i);
	}
	return any_bits;
}

// Makes the copy look as it would with no uprobes in the process.
static __always_inline void undo_uprobes(struct stack_capture *copy,
					 struct user_registers *registers, __u64 bytes_offset)
{
	struct task_struct *task = copy->plan.task;
	// A kernel without CONFIG_UPROBES has none of these fields.
	if (!bpf_core_field_exists(task->utask))
		return;
	struct uprobe_task *utask = task->utask;
	if (!utask)
		return;
	struct return_repair repair = {
		.copy = copy,
		.instance = BPF_CORE_READ(task, utask, return_instances),
		.trampoline_avma = task->mm->uprobes_state.xol_area->vaddr,
		.bytes_offset = bytes_offset,
	};
	__u64 trampoline_offset = registers->ip - repair.trampoline_avma;
	__u64 slot_avma = trampoline_return_slot(trampoline_offset, registers->sp);
	__u64 returned_sp = BPF_CORE_READ(task, utask, return_instances, stack) +
			    call_pushed_bytes(copy->plan.word_bytes);
	// While the probes' handlers run, the kernel shows them sp as the function left it.
	bool has_record = !slot_avma || returned_sp == slot_avma + copy->plan.word_bytes ||
			  returned_sp == registers->sp;
	if (repair.instance && trampoline_offset < TRAMPOLINE_BYTES && has_record) {
		// The probed function has returned to the trampoline, on the way to its caller.
		registers->ip = utask->return_instances->orig_ret_vaddr;
		registers->sp = returned_sp;
	} else if (is_leaving_trampoline(&copy->plan, registers)) {
		registers->ip = 0;
	} else if (slot_avma) {
		// The kernel has dropped its record, and put the return address back.
		registers->ip = plan_word(&copy->plan, slot_avma, 0);
		registers->sp = slot_avma + copy->plan.word_bytes;
	} else if (registers->ip == utask->xol_vaddr) {
		// It is about to step through a copy of the probed instruction.
		registers->ip = utask->vaddr;
	}
	repair_returns(&repair, registers);
}

static __noinline int write_native_stack(struct stack_capture *copy, __u32 offset)
{
	struct captured_stack *stack = bpf_dynptr_data(&copy->record, offset, sizeof(*stack));
	if (!stack)
		return 0;
	bpf_probe_read_kernel(&stack->registers, sizeof(stack->registers),
			      task_registers(copy->plan.task));
	copy_ranges(copy, offset + sizeof(*stack));
	undo_uprobes(copy, &stack->registers, offset + sizeof(*stack));
	stack->layout = copy->plan.layout;
	return 0;
}

static __always_inline void stack_copy_write(struct stack_capture *copy, __u32 offset,
					     enum script_capture scripts)
{
	write_native_stack(copy, offset);
	offset += sizeof(struct captured_stack);
	for (int i = 0; i < CAPTURED_RANGES; i++)
		offset += captured_range_bytes(&copy->plan.layout.ranges[i]);
	if (scripts == OWN_SCRIPTS && reads_scripts)
		scripts_write_own(copy->scripts, &copy->record, offset);
	if (scripts == REMOTE_SCRIPTS && reads_scripts)
		scripts_write_remote(copy->scripts, &copy->record, offset, copy->plan.remote);
}
