// SPDX-License-Identifier: MIT
// Who ends each wait. sched_waking runs in the waker, or in an interrupt that has borrowed its CPU.
//
// Only a wait that has spanned a tick is ever shown, so no other is reported, which bounds the
// copies by the sampling rate. A waker outside the target gives only its name.
#pragma once

#include "attach/bpf/waits.bpf.h"
#include "profile/waits.h"

enum {
	// A call that wakes many threads is copied once, if they follow each other this closely.
	SAME_CALL_NS = 20 * 1000,
};

// The interrupt's cause is the innermost that any frame names.
struct cause_search {
	const struct kernel_frames *frames;
	__u32 cause; // enum waker_kind; WAKER_THREAD while no frame says otherwise
	__u32 is_looped_back;
};

static long try_cause(__u32 index, struct cause_search *search)
{
	__u64 place = index;
	if (place >= KERNEL_FRAMES)
		return 1;
	enum frame_role role = frame_role_of(search->frames->avmas[place]);
	if (role == FRAME_UNKNOWN) {
		search->cause = WAKER_LOST;
	} else if (role == FRAME_BACKLOG) {
		search->is_looped_back = true;
	} else if (role == FRAME_TRANSMIT) {
		// What is sent to this machine is received within the sender's own call.
		if (search->cause == WAKER_NETWORK && search->is_looped_back)
			search->cause = WAKER_THREAD;
	} else if (search->cause == WAKER_THREAD) {
		search->cause = role == FRAME_TIMER				   ? WAKER_TIMER
				: role == FRAME_DISK				   ? WAKER_DISK
				: role == FRAME_NETWORK				   ? WAKER_NETWORK
				: role == FRAME_SOFTIRQ || role == FRAME_INTERRUPT ? WAKER_INTERRUPT
										   : WAKER_THREAD;
	}
	return role == FRAME_UNKNOWN || role == FRAME_INTERRUPT || role == FRAME_RETURN;
}

// It is not static, so that the verifier follows its branches apart from those of the copy.
__noinline int find_cause(const struct kernel_frames *frames)
{
	// The tracer's own frames are always there, unless the kernel can unwind or name none.
	if (!frames || !frames->skipped)
		return WAKER_LOST;
	struct cause_search search = { frames, WAKER_THREAD };
	bpf_loop(kernel_frames_bytes(frames) / sizeof(frames->avmas[0]), try_cause, &search, 0);
	return search.cause;
}

static __noinline __u64 call_of(struct task_struct *task, struct kernel_frames *frames)
{
	// In thirds: all of AArch64's would leave the scripts' walkers too little of the stack.
	__u64 words[sizeof(struct user_registers) / sizeof(__u64) / 3];
	_Static_assert(3 * sizeof(words) == sizeof(struct user_registers), "no word is left out");
	__u64 hash = scripts_fingerprint(&frames->scripts);
	const __u64 *registers = (const void *)task_registers(task);
	for (int third = 0; third < 3; third++) {
		bpf_probe_read_kernel(words, sizeof(words), registers + third * ARRAY_SIZE(words));
		for (int i = 0; i < ARRAY_SIZE(words); i++)
			hash = hash_step(hash, words[i]);
	}
	return hash_step(hash, frames->bytes);
}

// Returns whether the latest stack that user space has of this waker is its present one.
static __always_inline bool tell_stack(struct task_struct *task, struct traced_task *traced,
				       struct kernel_frames *frames, __u64 now_ns)
{
	struct wait_tracker *tracker = &traced->waits;
	__u64 call = call_of(task, frames);
	bool is_told =
		(call == tracker->waking_call && now_ns - tracker->waking_call_ns < SAME_CALL_NS) ||
		copy_own_stack(task, traced, frames, RECORD_WAKING);
	tracker->waking_call = call;
	tracker->waking_call_ns = is_told ? bpf_ktime_get_ns() : 0;
	return is_told;
}

static __always_inline void report_waker(struct task_struct *sleeper,
					 const struct traced_task *traced, __u64 now_ns)
{
	if (!ring_fits_small(sizeof(struct waker_record)))
		return;
	struct task_struct *task = bpf_get_current_task_btf();
	struct kernel_frames *frames = own_kernel_frames(task);
	if (!frames)
		return;
	enum waker_kind kind = find_cause(frames);
	struct traced_task *waker = kind == WAKER_THREAD ? traced_task_of(task) : NULL;
	bool has_stack = waker && tell_stack(task, waker, frames, now_ns);
	// The idle task wakes others only on behalf of another CPU.
	if (kind == WAKER_THREAD && !waker)
		kind = !task->pid ? WAKER_INTERRUPT : WAKER_OUTSIDE;

	struct waker_record *record = ring_reserve_small(sizeof(*record));
	if (!record)
		return;
	*record = (struct waker_record){ .since_ns = traced->waits.wait.since_ns,
					 .kind = kind,
					 .has_stack = has_stack };
	record_header_fill(&record->header, RECORD_WAKER, traced, sleeper);
	if (waker) {
		record->pid = waker->pid;
		record->tid = traced_tid(waker, task);
	}
	if (kind == WAKER_OUTSIDE)
		bpf_core_read(record->name, sizeof(record->name), &task->group_leader->comm);
	bpf_ringbuf_submit(record, ring_wake_flag(sizeof(*record)));
}

// The sleeper may not have left its CPU yet, so all but the time is left to on_wakeup().
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
	struct task_struct *sleeper = (struct task_struct *)arguments[0];
	struct traced_task *traced = traced_task_of(sleeper);
	if (!traced)
		return 0;
	struct wait_tracker *tracker = &traced->waits;
	__u64 now_ns = tracker->waking_ns = bpf_ktime_get_ns();
	// A task that wakes itself has interrupts on, and could be interrupted in the scratch
	// space.
	if (tracker->wait.since_ns && tracker->wait.state != THREAD_RUNNABLE &&
	    (now_ns > tracker->tick_ns || tracker->wait.was_found) &&
	    sleeper != bpf_get_current_task_btf())
		report_waker(sleeper, traced, now_ns);
	return 0;
}
