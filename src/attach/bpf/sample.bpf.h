// SPDX-License-Identifier: MIT
// Writes the kernel frames and the user stack of a struct sample_record.
#pragma once

#include "attach/kernel/stack_copy.bpf.h"
#include "attach/kernel/stride.h"

__u64 lost_samples;

struct kernel_frames {
	long bytes;    // negative if they could not be had
	__u32 skipped; // how many of the innermost are the tracer's own
	__u32 uses;
	__u64 avmas[KERNEL_FRAMES];
	struct script_work scripts;
	// Only in SCRATCH_SAMPLE.
	struct passed_samples passed, kept;
	__u64 was_lost;
};

// One for each program that may interrupt another. None can meet itself on a CPU: the kernel bars
// that for perf events and tracepoints, and a single thread runs the scan, which cannot migrate.
// The same bar makes per-CPU BPF stacks (Linux 6.13) safe here, and iterators are not given one.
enum scratch_slot {
	SCRATCH_SAMPLE,
	SCRATCH_SWITCH, // for wake-ups too: both have interrupts off
	SCRATCH_SCAN,
	SCRATCH_SLOTS,
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SCRATCH_SLOTS);
	__type(key, __u32);
	__type(value, struct kernel_frames);
} scratch SEC(".maps");

static __always_inline struct kernel_frames *kernel_frames_scratch(__u32 slot)
{
	return bpf_map_lookup_elem(&scratch, &slot);
}

// With no branch, and read afresh, so that the verifier has one case to follow.
static __always_inline __u64 kernel_frames_bytes(const struct kernel_frames *frames)
{
	long bytes = *(const volatile long *)&frames->bytes;
	__u64 is_valid = ~bytes >> 63;
	barrier_var(is_valid);
	return bytes & is_valid;
}

// Returns the size of the whole record.
static __always_inline __u32 sample_plan(struct stack_capture *copy, struct task_struct *task,
					 const struct traced_task *traced,
					 struct kernel_frames *frames, enum script_capture scripts)
{
	copy->scripts = &frames->scripts;
	__u32 stack_bytes =
		task_has_user_stack(task) ? stack_copy_plan(copy, task, traced, scripts) : 0;
	return sizeof(struct sample_record) + kernel_frames_bytes(frames) + stack_bytes;
}

static __always_inline void sample_write(struct stack_capture *copy, struct sample_record *record,
					 struct kernel_frames *frames, enum script_capture scripts)
{
	__u64 frame_bytes = kernel_frames_bytes(frames);
	record->kernel_frame_count = frame_bytes / sizeof(frames->avmas[0]);
	record->kernel_frames_skipped = frames->skipped;
	if (frame_bytes <= sizeof(frames->avmas))
		bpf_dynptr_write(&copy->record, sizeof(*record), frames->avmas, frame_bytes, 0);
	if (copy->plan.task)
		stack_copy_write(copy, sizeof(*record) + kernel_frames_bytes(frames), scripts);
}

// Until user space has seen a sample with a guessed top, each one may be too large or too small.
static __always_inline __u64 sample_wake_flag(const struct stack_capture *copy, __u32 bytes)
{
	__u8 source = copy->plan.layout.top_source;
	if ((source == TOP_GUESSED || source == TOP_ON_TRIAL) && ring_may_wake())
		return BPF_RB_FORCE_WAKEUP;
	return ring_wake_flag(bytes);
}
