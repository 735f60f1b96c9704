// SPDX-License-Identifier: MIT
// Writing to the ring that ring.h reads. Each object that includes this has a ring of its own,
// or one for each group of CPUs, whose size user space sets. A record starts with its time, which
// must be read after the record is reserved: the reader then knows that whatever it cannot see yet
// is later than now.
#pragma once

#include "attach/kernel/traced.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} records SEC(".maps");

#ifdef RING_FOR_EACH_GROUP_OF_CPUS
// With one ring, the verifier drops the look-up, and the array is not even made.
const volatile __u32 ring_count = 1, cpus_per_ring = 1;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, 1 << 16);
		});
} group_records SEC(".maps");

// No program moves to another CPU while it runs, so each of its calls gives the same.
static __always_inline void *own_ring(void)
{
	if (ring_count == 1)
		return &records;
	__u32 group = bpf_get_smp_processor_id() / cpus_per_ring % ring_count;
	return bpf_map_lookup_elem(&group_records, &group) ?: &records;
}
#else
#define own_ring() (&records)
#endif

enum {
	RING_WAKE_PARTS = 4,
	RING_SPARE_PARTS = 16,
	RING_WAKE_INTERVAL_NS = 10 * 1000 * 1000,
};

static __u64 last_wake_ns;

// An object's rings are all of one size.
static __always_inline __u64 ring_size(void)
{
	return bpf_ringbuf_query(&records, BPF_RB_RING_SIZE);
}

static __always_inline __u64 ring_used_bytes(void)
{
	return bpf_ringbuf_query(own_ring(), BPF_RB_AVAIL_DATA);
}

// Waking the reader costs the target an interrupt, so it is done only as each part fills.
static __always_inline __u64 ring_wake_flag(__u32 record_bytes)
{
	__u64 part_bytes = ring_size() / RING_WAKE_PARTS, used_bytes = ring_used_bytes();
	bool filled_part = (used_bytes & (part_bytes - 1)) < record_bytes + BPF_RINGBUF_HDR_SZ;
	return filled_part && used_bytes >= part_bytes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline bool ring_would_leave(__u32 bytes, __u32 spare_parts)
{
	__u64 ring_bytes = ring_size();
	return ring_used_bytes() + bytes <= ring_bytes - ring_bytes / spare_parts;
}

// Leaves room for the records that end a wait, without which it would go on being charged.
#define ring_fits_small(bytes) ring_would_leave(bytes, 2 * RING_SPARE_PARTS)
#define ring_reserve_small(bytes)                                                                  \
	(ring_fits_small(bytes) ? bpf_ringbuf_reserve(own_ring(), bytes, 0) : NULL)

// Reserves a record that holds a stack. These leave room for the small ones, whose loss would cost
// more. Unless this fails, the record must be submitted or discarded.
static __always_inline bool ring_reserve_large(__u32 bytes, struct bpf_dynptr *record)
{
	if (!ring_would_leave(bytes, RING_SPARE_PARTS))
		return false;
	if (bpf_ringbuf_reserve_dynptr(own_ring(), bytes, 0, record) == 0)
		return true;
	bpf_ringbuf_discard_dynptr(record, BPF_RB_NO_WAKEUP);
	return false;
}

// Whether it is time for another wake-up, of those that are wanted soon but not for each record.
static __always_inline bool ring_may_wake(void)
{
	__u64 now_ns = bpf_ktime_get_ns();
	if (now_ns - last_wake_ns < RING_WAKE_INTERVAL_NS)
		return false;
	last_wake_ns = now_ns;
	return true;
}

// Wakes the reader for something that is not in this ring.
static __always_inline void ring_wake(void)
{
	void *record = bpf_ringbuf_reserve(own_ring(), sizeof(__u64), 0);
	if (record)
		bpf_ringbuf_discard(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void record_header_fill(struct record_header *header, __u32 kind,
					       const struct traced_task *traced,
					       struct task_struct *task)
{
	header->time_ns = bpf_ktime_get_ns();
	header->pid = traced->pid;
	header->tid = traced_tid(traced, task);
	header->kind = kind;
}
