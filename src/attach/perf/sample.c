// SPDX-License-Identifier: MIT
#include "attach/perf/sample.h"

#include <asm/perf_regs.h>
#include <errno.h>

// In the kernel's order, which is that of the bits in sample_regs_user.
static const struct {
	uint8_t bit, slot;
} registers[] = {
	{ PERF_REG_X86_AX, X86_AX },   { PERF_REG_X86_BX, X86_BX },   { PERF_REG_X86_CX, X86_CX },
	{ PERF_REG_X86_DX, X86_DX },   { PERF_REG_X86_SI, X86_SI },   { PERF_REG_X86_DI, X86_DI },
	{ PERF_REG_X86_BP, X86_BP },   { PERF_REG_X86_SP, X86_SP },   { PERF_REG_X86_IP, X86_IP },
	{ PERF_REG_X86_R8, X86_R8 },   { PERF_REG_X86_R9, X86_R9 },   { PERF_REG_X86_R10, X86_R10 },
	{ PERF_REG_X86_R11, X86_R11 }, { PERF_REG_X86_R12, X86_R12 }, { PERF_REG_X86_R13, X86_R13 },
	{ PERF_REG_X86_R14, X86_R14 }, { PERF_REG_X86_R15, X86_R15 },
};

void perf_attr_add_stacks(struct perf_event_attr *attr, uint32_t stack_bytes)
{
	attr->sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			     PERF_SAMPLE_STACK_USER;
	attr->exclude_callchain_user = 1;
	attr->sample_stack_user = MIN(stack_bytes, (uint32_t)PERF_MOST_STACK_BYTES) & ~7u;
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		attr->sample_regs_user |= UINT64_C(1) << registers[i].bit;
}

static void decode_kernel_frames(struct cursor *body, struct sample_event *sample)
{
	uint64_t count = cursor_u64(body);
	const uint64_t *frames = (const void *)cursor_bytes(body, count * sizeof(*frames));
	if (frames && count > 0 && frames[0] == (uint64_t)PERF_CONTEXT_KERNEL) {
		sample->kernel_frames = frames + 1;
		sample->kernel_frame_count = count - 1;
	}
}

static void decode_snapshot(struct cursor *body, struct snapshot *snapshot)
{
	*snapshot = (struct snapshot){};
	uint64_t abi = cursor_u64(body);
	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	snapshot->arch = abi == PERF_SAMPLE_REGS_ABI_32 ? ARCH_I386 : ARCH_X86_64;
	snapshot->known_registers = SNAPSHOT_ALL_REGISTERS;
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		snapshot->registers[registers[i].slot] = cursor_u64(body);
	uint64_t room = cursor_u64(body);
	const uint8_t *bytes = cursor_bytes(body, room);
	uint64_t copied = room ? cursor_u64(body) : 0;
	snapshot->ranges[0] =
		(struct stack_range){ snapshot->registers[X86_SP], MIN(copied, room), bytes };
	snapshot->range_count = 1;
	snapshot->hit_size_limit = copied == room;
}

// In exec and exit, the registers are those of a system call, but their stack has gone.
static bool has_user_stack(const struct snapshot *snapshot)
{
	return snapshot->range_count > 0 &&
	       (snapshot->ranges[0].size > 0 || (int64_t)snapshot->registers[X86_AX] != -ENOSYS);
}

bool perf_decode_sample(const struct perf_event_attr *attr, const struct perf_event_header *record,
			struct snapshot *snapshot, struct event *event)
{
	const struct perf_identity *identity = perf_record_identity(record);
	struct cursor body = perf_record_body(record);
	cursor_bytes(&body, sizeof(*identity));
	*event = (struct event){
		.kind = EVENT_SAMPLE,
		.time_ns = identity->time_ns,
		.pid = identity->pid,
		.tid = identity->tid,
		.sample = { .snapshot = snapshot, .count = 1, .weight = cursor_u64(&body) },
	};
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		decode_kernel_frames(&body, &event->sample);
	decode_snapshot(&body, snapshot);
	event->sample.stack = has_user_stack(snapshot) ? SAMPLE_HAS_SNAPSHOT : SAMPLE_KERNEL_ONLY;
	return !body.failed;
}
