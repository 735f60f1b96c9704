// SPDX-License-Identifier: MIT
// Captures a thread's script frames: see runtime/capture.h. A record's size must be known before it
// is written, so the frames are first counted, which takes one read each.
//
// Code is described on first sight, in a ring of its own that user space reads when it needs to.
// Nothing is kept from one hit to the next but which code that was, where a race costs only a
// second description.
#pragma once

#include "attach/kernel/ring.bpf.h"

// A bit for each walker that is wanted. User space sets it in each object.
const volatile __u32 reads_scripts;

#define SCRIPT_WALKERS reads_scripts
#define SCRIPT_REPEAT(count, step, context) bpf_loop(count, step, context, 0)
#include "runtime/all/walk.h"

// By pid, for each process that has a runtime.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, LIMIT_SCRIPT_PROCESSES);
	__type(key, __u32);
	__type(value, struct script_plan);
} script_plans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SCRIPT_RING_BYTES);
} script_codes SEC(".maps");

enum {
	DESCRIBED_PAIRS = 8192,
	SHORT_LINES_BYTES = 512,
	MIDDLE_LINES_BYTES = 8 << 10,
	CODE_LIFE_SHIFT = 36,
};

_Static_assert((1ull << CODE_LIFE_SHIFT) / 1000000000 < 2 * SCRIPT_CODE_LIFE_SECONDS, "too long");

struct described_pair {
	__u64 newer, older;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, DESCRIBED_PAIRS);
	__type(key, __u32);
	__type(value, struct described_pair);
} described_codes SEC(".maps");

// The reader is the task, unless that is the running one.
WALKER bool script_read(const struct script_walk *walk, void *bytes, __u32 size, __u64 avma)
{
	if (walk->reader)
		return bpf_copy_from_user_task(bytes, size, (const void *)avma, walk->reader, 0) ==
		       0;
	return bpf_probe_read_user(bytes, size, (const void *)avma) == 0;
}

// Which frames a program captures. It is a constant, so that a program holds only the code for it.
enum script_capture {
	NO_SCRIPTS,
	OWN_SCRIPTS,	// of the running task
	REMOTE_SCRIPTS, // of another, which only a sleepable program can read
};

// All that a walk keeps. On the stack it would not fit, and the verifier would track each value.
// Whoever starts a walk gives it one that nothing else can use meanwhile.
struct script_work {
	struct script_plan plan; // its runtime is 0 for a process that has none
	struct script_position at;
	struct script_frame frame; // the last that was read
	__u64 code_avma;	   // that frame's
	struct script_code_places places;
	__u64 hash;
	__u32 pid, era;
	__u32 count;  // of the frames that there are
	__u32 offset; // in the record, of the next frame
	// That they need there. Returned through memory, it is the same to the verifier on all
	// paths.
	volatile __u32 bytes;
};

#define WALK_OF(work, remote) (&(struct script_walk){ &(work)->plan, remote, &(work)->at })

static __always_inline const struct script_plan *script_plan_of(const struct traced_task *traced)
{
	__u32 pid = traced->pid;
	return reads_scripts ? bpf_map_lookup_elem(&script_plans, &pid) : NULL;
}

// Returns whether the task has a runtime.
static __always_inline bool begin_scripts(struct script_work *work, struct task_struct *task,
					  struct task_struct *remote)
{
	struct traced_task *traced = traced_task_of(task);
	const struct script_plan *plan = traced ? script_plan_of(traced) : NULL;
	work->plan.runtime = 0;
	if (!traced || !plan || !(reads_scripts >> plan->runtime % 32 & 1))
		return false;
	work->plan = *plan;
	work->pid = traced->pid;
	__builtin_memset(&work->at, 0, offsetof(struct script_position, room));
	__u64 pointer = task_thread_pointer(task, sizeof(__u64));
	struct script_thread thread = { pointer, pointer, traced->script_hint };
	script_begin(WALK_OF(work, remote), &thread);
	traced->script_hint = thread.hint;
	return true;
}

static __always_inline bool read_frame(struct script_work *work, struct task_struct *remote)
{
	return work->at.frame_avma &&
	       script_next(WALK_OF(work, remote), &work->frame, &work->code_avma);
}

// `lines_room` must be a constant.
static __always_inline bool send_code(struct script_work *work, struct task_struct *remote,
				      __u32 lines_room)
{
	struct script_code *code =
		bpf_ringbuf_reserve(&script_codes, SCRIPT_CODE_BYTES(lines_room), 0);
	if (!code)
		return false;
	code->id = work->frame.code_id;
	code->pid = work->pid;
	bool is_whole = script_copy_code(WALK_OF(work, remote), &work->places, code, lines_room);
	if (is_whole)
		bpf_ringbuf_submit(code, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_discard(code, BPF_RB_NO_WAKEUP);
	return is_whole;
}

static __always_inline bool describe_code(struct script_work *work, struct task_struct *remote)
{
	if (!script_locate_code(WALK_OF(work, remote), work->code_avma, &work->places))
		return false;
	if (work->places.facts.lines_bytes <= SHORT_LINES_BYTES)
		return send_code(work, remote, SHORT_LINES_BYTES);
	if (work->places.facts.lines_bytes <= MIDDLE_LINES_BYTES)
		return send_code(work, remote, MIDDLE_LINES_BYTES);
	return send_code(work, remote, LIMIT_SCRIPT_LINES_BYTES);
}

// Each step is not static, so that the verifier goes through it only once. Such a function cannot
// be given a task, so it has a twin for remote ones.
#define DEFINE_STEP(own_name, remote_name, step)                                                   \
	__noinline int own_name(struct script_work *work)                                          \
	{                                                                                          \
		return work && step(work, NULL);                                                   \
	}                                                                                          \
	static __noinline int remote_name(struct script_work *work, struct task_struct *remote)    \
	{                                                                                          \
		return step(work, remote);                                                         \
	}

DEFINE_STEP(read_own_frame, read_remote_frame, read_frame)
DEFINE_STEP(describe_own_code, describe_remote_code, describe_code)

// Its loop holds both kinds of read, so on its own it would count as sleepable.
static __noinline int begin_own_scripts(struct script_work *work)
{
	return begin_scripts(work, bpf_get_current_task_btf(), NULL);
}

static __noinline int begin_remote_scripts(struct script_work *work, struct task_struct *remote)
{
	return begin_scripts(work, remote, remote);
}

struct script_loop {
	struct script_work *work;
	struct task_struct *remote;
	struct bpf_dynptr *record;
};

static long count_script_frame(__u32 step, const struct script_loop *loop)
{
	struct script_work *work = loop->work;
	return !script_skip(WALK_OF(work, loop->remote)) || !work->at.frame_avma;
}

static __noinline int count_scripts(struct script_work *work, struct task_struct *remote)
{
	struct script_loop loop = { work, remote };
	__u64 first_avma = work->at.frame_avma;
	__u32 count = first_avma ? bpf_loop(LIMIT_SCRIPT_FRAMES, count_script_frame, &loop, 0) : 0;
	work->at.frame_avma = first_avma;
	work->count = count;
	work->bytes = sizeof(struct script_stack) + count * sizeof(struct script_frame);
	return 0;
}

// Returns how many bytes scripts_write() will need.
static __always_inline __u32 scripts_plan(struct script_work *work, struct task_struct *remote,
					  enum script_capture capture)
{
	if (capture == NO_SCRIPTS || !reads_scripts)
		return 0;
	work->bytes = 0;
	if (capture == OWN_SCRIPTS ? begin_own_scripts(work) : begin_remote_scripts(work, remote))
		count_scripts(work, remote);
	return work->bytes;
}

static __always_inline long write_frame(const struct script_loop *loop, enum script_capture capture)
{
	struct script_work *work = loop->work;
	if (!(capture == OWN_SCRIPTS ? read_own_frame(work)
				     : read_remote_frame(work, loop->remote)))
		return 1;
	bpf_dynptr_write(loop->record, work->offset, &work->frame, sizeof(work->frame), 0);
	work->offset += sizeof(work->frame);
	__u64 id = work->frame.code_id, mark = id ^ work->era;
	__u32 index = id >> 8 & (DESCRIBED_PAIRS - 1);
	struct described_pair *pair = bpf_map_lookup_elem(&described_codes, &index);
	if (!id || !pair || pair->newer == mark || pair->older == mark)
		return 0;
	if (capture == OWN_SCRIPTS ? describe_own_code(work)
				   : describe_remote_code(work, loop->remote))
		*pair = (struct described_pair){ mark, pair->newer };
	return 0;
}

static long write_own_frame(__u32 step, const struct script_loop *loop)
{
	return write_frame(loop, OWN_SCRIPTS);
}

static long write_remote_frame(__u32 step, const struct script_loop *loop)
{
	return write_frame(loop, REMOTE_SCRIPTS);
}

static __always_inline int write_scripts(struct script_loop *loop, __u32 offset, void *write_one)
{
	struct script_work *work = loop->work;
	struct script_stack *stack = bpf_dynptr_data(loop->record, offset, sizeof(*stack));
	if (!stack || !work->plan.runtime)
		return 0;
	work->offset = offset += sizeof(*stack);
	work->era = bpf_ktime_get_ns() >> CODE_LIFE_SHIFT;
	bpf_loop(work->count, write_one, loop, 0);
	stack->count = (work->offset - offset) / sizeof(struct script_frame);
	stack->flags = work->at.flags | (work->at.frame_avma ? 0 : SCRIPT_WHOLE);
	if (bpf_ringbuf_query(&script_codes, BPF_RB_AVAIL_DATA) > SCRIPT_RING_BYTES / 4 &&
	    ring_may_wake())
		ring_wake();
	return 0;
}

// Each writes a struct script_stack at `offset`.
static __noinline int scripts_write_own(struct script_work *work, struct bpf_dynptr *record,
					__u32 offset)
{
	return write_scripts(&(struct script_loop){ work, NULL, record }, offset, write_own_frame);
}

static __noinline int scripts_write_remote(struct script_work *work, struct bpf_dynptr *record,
					   __u32 offset, struct task_struct *remote)
{
	return write_scripts(&(struct script_loop){ work, remote, record }, offset,
			     write_remote_frame);
}

static long digest_script_frame(__u32 step, const struct script_loop *loop)
{
	struct script_work *work = loop->work;
	if (!read_own_frame(work))
		return 1;
	work->hash = hash_step(work->hash + work->frame.position, work->frame.code_id);
	return 0;
}

// Tells apart the running thread's script stacks, which may share one native stack. 0 without a
// runtime.
static __noinline __attribute__((unused)) __u64 scripts_fingerprint(struct script_work *work)
{
	if (!reads_scripts || !begin_own_scripts(work))
		return 0;
	work->hash = 1;
	bpf_loop(LIMIT_SCRIPT_FRAMES, digest_script_frame, &(struct script_loop){ work }, 0);
	return work->hash;
}

// A child runs the same code at the same addresses, until it compiles its own.
static __always_inline void scripts_inherit(const struct traced_task *parent,
					    const struct traced_task *child)
{
	const struct script_plan *plan = script_plan_of(parent);
	__u32 pid = child->pid;
	if (!plan || pid == parent->pid)
		return;
	struct script_plan copy = *plan;
	copy.salt = bpf_get_prandom_u32();
	bpf_map_update_elem(&script_plans, &pid, &copy, BPF_ANY);
}
