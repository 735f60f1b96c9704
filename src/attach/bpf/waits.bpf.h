// SPDX-License-Identifier: MIT
// Wall time: where each thread waits, and in what state.
//
// Only a wait that spans a tick is charged, but that is not known until it ends, and the one cheap
// moment to read a stack is when its thread leaves the CPU. So the stack is copied then if the wait
// is at all likely to reach the next tick: always, for a thread that waits a few times a tick or
// less, and only for the last few waits before each tick in one that switches furiously. Waits that
// were passed over cost two clock readings and no record.
//
// One of those may last after all. It is "untold" until either of two programs claims it, with an
// atomic exchange. An iterator, run by wait_scanner.c, reads its stack from outside, as it does for
// threads that were blocked before the attach. Or the thread resumes first, and the wait is given
// the stack that was copied a moment before at the same site (instruction, stack pointer and first
// argument), which user space has kept in a numbered slot.
#pragma once

#include "attach/bpf/frame_roles.bpf.h"

// 0 unless wall time is wanted.
const volatile __u64 wall_period_ns;

// Set while the threads that exist are being marked, so that they all count from the start.
__u64 attach_ns;
__u32 has_untold_waits;
__u64 lost_changes; // small records that did not fit, and that stand for no samples

enum {
	CALM_WAITS_PER_TICK = 8,
	// Past that rate, a wait is copied if the next tick is within this many of the thread's
	// usual intervals.
	COPY_WINDOW_INTERVALS = 2,
	INTERVAL_SMOOTHING = 8,
	// Beyond that window, for sites that have no slot.
	SPARE_COPIES_PER_TICK = 4,
	SLOT_LIFE_TICKS = 16,
};

// include/linux/sched.h
enum {
	TASK_UNINTERRUPTIBLE = 0x2,
	TASK_STOPPED_OR_TRACED = 0xc,
	TASK_NOLOAD = 0x400,
	TASK_FROZEN = 0x8000,
};

static __always_inline enum thread_state thread_state_of(__u32 kernel_state)
{
	if (kernel_state == 0)
		return THREAD_RUNNABLE;
	if (kernel_state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN))
		return THREAD_STOPPED;
	bool counts_as_load =
		(kernel_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	return counts_as_load ? THREAD_UNINTERRUPTIBLE : THREAD_SLEEPING;
}

static __always_inline void begin_wait(struct wait_tracker *tracker, __u64 since_ns,
				       enum thread_state state)
{
	tracker->wait =
		(struct wait_note){ .since_ns = since_ns, .state = state, .slot = SLOT_NONE };
	if (since_ns > tracker->tick_ns) {
		tracker->tick_ns = since_ns - since_ns % wall_period_ns + wall_period_ns;
		tracker->spare_copies = SPARE_COPIES_PER_TICK;
	}
}

static __always_inline void leave_untold(struct wait_tracker *tracker)
{
	// The scan reads the wait, and the thread's registers, once it has seen this.
	order_memory();
	tracker->untold_ns = tracker->wait.since_ns;
	order_memory();
	// Writing every time would bounce the cache line between CPUs.
	if (!has_untold_waits)
		has_untold_waits = true;
}

// A thread that is in fact running has this wait replaced when it next leaves the CPU.
static __always_inline void waits_begin_watching(struct traced_task *traced,
						 enum thread_state state, __u32 slot)
{
	if (!wall_period_ns)
		return;
	bool was_found = attach_ns && slot == SLOT_NONE;
	begin_wait(&traced->waits, was_found ? attach_ns : bpf_ktime_get_ns(), state);
	traced->waits.wait.was_found = was_found;
	traced->waits.wait.slot = slot;
	leave_untold(&traced->waits);
}

static __always_inline __u64 update_usual_interval(struct wait_tracker *tracker)
{
	__u64 now_ns = tracker->wait.since_ns;
	__u64 interval_ns = MIN(now_ns - tracker->left_cpu_ns, wall_period_ns);
	__u64 usual_ns = tracker->left_cpu_ns ? tracker->usual_interval_ns : interval_ns;
	usual_ns += interval_ns / INTERVAL_SMOOTHING - usual_ns / INTERVAL_SMOOTHING;
	tracker->usual_interval_ns = usual_ns;
	tracker->left_cpu_ns = now_ns;
	return usual_ns;
}

static __always_inline __u64 site_of(struct task_struct *task)
{
	const struct user_registers *registers = task_registers(task);
	__u64 argument = registers_call_argument(registers, registers_are_32_bit(registers), 0);
	struct kernel_frames *frames = reads_scripts ? kernel_frames_scratch(SCRATCH_SWITCH) : NULL;
	__u64 scripts = frames ? scripts_fingerprint(&frames->scripts) : 0;
	return hash_step(hash_step(hash_step(scripts, registers->ip), registers->sp), argument);
}

static __always_inline struct kernel_frames *own_kernel_frames(struct task_struct *task)
{
	struct kernel_frames *frames = kernel_frames_scratch(SCRATCH_SWITCH);
	if (frames) {
		frames->uses++;
		frames->bytes = bpf_get_task_stack(task, frames->avmas, sizeof(frames->avmas), 0);
		skip_tracer_frames(frames);
	}
	return frames;
}

static __noinline bool copy_own_stack(struct task_struct *task, struct traced_task *traced,
				      struct kernel_frames *frames, enum ring_record_kind kind)
{
	struct stack_capture copy = {};
	__u32 bytes = sample_plan(&copy, task, traced, frames, OWN_SCRIPTS);
	if (!ring_reserve_large(bytes, &copy.record))
		return false;
	struct sample_record *record = bpf_dynptr_data(&copy.record, 0, sizeof(*record));
	if (record) {
		record_header_fill(&record->header, kind, traced, task);
		record->wait = traced->waits.wait;
		sample_write(&copy, record, frames, OWN_SCRIPTS);
	}
	bpf_ringbuf_submit_dynptr(&copy.record, sample_wake_flag(&copy, bytes));
	return true;
}

// The site's own slot, or else the one that was filled longest ago.
static __always_inline __u64 slot_for(const struct wait_tracker *tracker, __u64 site)
{
	__u64 oldest = 0, oldest_ns = -1;
	for (__u64 slot = 0; slot < WAIT_SLOTS; slot++) {
		if (tracker->slots[slot].site == site)
			return slot;
		if (tracker->slots[slot].stale_ns < oldest_ns) {
			oldest = slot;
			oldest_ns = tracker->slots[slot].stale_ns;
		}
	}
	return oldest;
}

// Returns whether to copy the stack, and sets the slot: to keep it in if so, or else to borrow
// from. It is not static, so that the verifier follows its branches apart from those of the copy.
__noinline int choose_copy(struct wait_tracker *tracker, __u64 site)
{
	if (!tracker)
		return false;
	__u64 interval_ns = update_usual_interval(tracker);
	if (interval_ns * CALM_WAITS_PER_TICK >= wall_period_ns)
		return true;
	__u64 now_ns = tracker->wait.since_ns;
	__u64 slot = slot_for(tracker, site);
	if (tracker->tick_ns - now_ns > interval_ns * COPY_WINDOW_INTERVALS) {
		if (tracker->slots[slot].site == site && now_ns < tracker->slots[slot].stale_ns) {
			tracker->wait.slot = slot;
			return false;
		}
		if (tracker->spare_copies == 0)
			return false;
		tracker->spare_copies--;
	}
	tracker->wait.slot = slot;
	tracker->slots[slot].site = site;
	tracker->slots[slot].stale_ns = now_ns + SLOT_LIFE_TICKS * wall_period_ns;
	return true;
}

static __always_inline void switch_out(struct task_struct *task, struct traced_task *traced,
				       enum thread_state state, __u64 now_ns)
{
	struct wait_tracker *tracker = &traced->waits;
	tracker->untold_ns = 0;
	begin_wait(tracker, now_ns, state);
	if (choose_copy(tracker, site_of(task))) {
		// Walking the frames is most of the cost, which must end when cprof falls behind.
		bool may_fit = ring_would_leave(sizeof(struct sample_record), RING_SPARE_PARTS);
		struct kernel_frames *frames = may_fit ? own_kernel_frames(task) : NULL;
		if (frames && copy_own_stack(task, traced, frames, RECORD_WAIT))
			return;
		// What user space has in that slot is of another site.
		tracker->slots[tracker->wait.slot % WAIT_SLOTS].stale_ns = 0;
		tracker->wait.slot = SLOT_NONE;
	}
	leave_untold(tracker);
}

static __always_inline void report_change(enum ring_record_kind kind,
					  const struct traced_task *traced,
					  struct task_struct *task)
{
	struct wait_record *record = bpf_ringbuf_reserve(own_ring(), sizeof(*record), 0);
	if (record) {
		record_header_fill(&record->header, kind, traced, task);
		record->wait = traced->waits.wait;
		bpf_ringbuf_submit(record, ring_wake_flag(sizeof(*record)));
	} else {
		__sync_fetch_and_add(&lost_changes, 1);
	}
}

static __always_inline void switch_in(struct task_struct *task, struct traced_task *traced,
				      __u64 now_ns)
{
	struct wait_tracker *tracker = &traced->waits;
	if (!tracker->wait.since_ns)
		return;
	if (!__sync_lock_test_and_set(&tracker->untold_ns, 0)) {
		report_change(RECORD_RESUME, traced, task);
	} else if (now_ns > tracker->tick_ns) {
		struct wait_record *record = ring_reserve_small(sizeof(*record));
		if (record) {
			record_header_fill(&record->header, RECORD_PAST_WAIT, traced, task);
			record->wait = tracker->wait;
			bpf_ringbuf_submit(record, ring_wake_flag(sizeof(*record)));
		} else {
			__u64 ticks = (now_ns - tracker->tick_ns) / wall_period_ns + 1;
			__sync_fetch_and_add(&lost_samples, ticks);
		}
	}
	tracker->wait.since_ns = 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	struct task_struct *previous = (struct task_struct *)arguments[1];
	struct task_struct *next = (struct task_struct *)arguments[2];
	struct traced_task *leaving = traced_task_of(previous);
	struct traced_task *arriving = traced_task_of(next);
	if (!leaving && !arriving)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns();
	if (arriving)
		switch_in(next, arriving, now_ns);
	// Nothing would end a wait that began after the thread's exit was reported.
	if (leaving && !(previous->flags & PF_EXITING)) {
		bool was_preempted = arguments[0];
		switch_out(previous, leaving, thread_state_of(was_preempted ? 0 : arguments[3]),
			   now_ns);
	}
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct traced_task *traced = traced_task_of(task);
	if (!traced)
		return 0;
	struct wait_tracker *tracker = &traced->waits;
	__u64 waking_ns = tracker->waking_ns, since_ns = tracker->wait.since_ns;
	tracker->waking_ns = 0;
	if (!since_ns || tracker->wait.state == THREAD_RUNNABLE)
		return 0;
	// A wake-up may take a while to reach an idle CPU, or come before the thread has left its
	// own.
	tracker->wait.woken_ns = waking_ns ? MAX(waking_ns, since_ns) : bpf_ktime_get_ns();
	if (!tracker->untold_ns)
		report_change(RECORD_WOKEN, traced, task);
	return 0;
}

SEC("iter.s/task")
int tell_waits(struct task_iteration *iteration)
{
	struct task_struct *task = iteration->task;
	struct traced_task *traced = task ? traced_task_of(task) : NULL;
	if (!traced)
		return 0;
	struct wait_tracker *tracker = &traced->waits;
	__u64 untold_ns = tracker->untold_ns;
	if (!untold_ns || task_is_on_cpu(task) || task->flags & PF_EXITING)
		return 0;
	order_memory();
	struct kernel_frames *frames = kernel_frames_scratch(SCRATCH_SCAN);
	const volatile struct kernel_frames *rival = kernel_frames_scratch(SCRATCH_SWITCH);
	if (!frames || !rival)
		return 0;
	// The kernel gathers frames in a per-CPU buffer, and not every version keeps this program
	// from being preempted meanwhile, in favour of on_switch.
	__u32 rival_uses = rival->uses;
	frames->bytes = bpf_get_task_stack(task, frames->avmas, sizeof(frames->avmas), 0);
	if (rival->uses != rival_uses) {
		has_untold_waits = true;
		return 0;
	}

	struct stack_capture copy = { .plan.remote = task };
	__u32 bytes = sample_plan(&copy, task, traced, frames, REMOTE_SCRIPTS);
	// If the address space is locked, wait for it now, while no record holds up the ring.
	plan_word(&copy.plan, task_registers(task)->sp, 0);
	if (!ring_reserve_large(bytes, &copy.record)) {
		has_untold_waits = true;
		return 0;
	}
	struct sample_record *record = bpf_dynptr_data(&copy.record, 0, sizeof(*record));
	if (record) {
		record_header_fill(&record->header, RECORD_WAIT, traced, task);
		sample_write(&copy, record, frames, REMOTE_SCRIPTS);
		record->wait = tracker->wait;
		record->wait.slot = SLOT_NONE;
		// It may have gone to sleep just as it was being marked.
		__u32 kernel_state = task->__state;
		if (kernel_state && record->wait.state == THREAD_RUNNABLE)
			record->wait.state = thread_state_of(kernel_state);
	}
	// If the thread has run since, the copy may be of anything.
	if (__sync_val_compare_and_swap(&tracker->untold_ns, untold_ns, 0) == untold_ns)
		bpf_ringbuf_submit_dynptr(&copy.record, ring_wake_flag(bytes));
	else
		bpf_ringbuf_discard_dynptr(&copy.record, BPF_RB_NO_WAKEUP);
	return 0;
}
