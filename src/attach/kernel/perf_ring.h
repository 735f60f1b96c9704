// SPDX-License-Identifier: MIT
// perf_event descriptors and their ring buffers, for the bpf and perf backends.
#pragma once

#include <linux/perf_event.h>

#include "attach/event.h"
#include "attach/kernel/ring_heap.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/vec.h"

// Returns a close-on-exec descriptor or -errno.
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags);

// What starts each sample and ends each other record.
struct perf_identity {
	uint32_t pid, tid;
	int64_t time_ns;
	uint64_t event_id; // of the event that was opened, also in records from inherited copies
};

// Asks for that layout, on the monotonic clock. Samples may add only their period, call chain,
// registers and stack, which come after it.
void perf_attr_add_identity(struct perf_event_attr *attr);
// The same, and for mappings, forks, exits and names.
void perf_attr_add_sideband(struct perf_event_attr *attr);

struct perf_ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	uint64_t head, tail;
	struct buffer joined; // a record that wraps around is put together here
};

// `size` is a power of two. Returns 0 or -errno. The ring does not own the descriptor.
int perf_ring_map(struct perf_ring *ring, int fd, size_t size);
void perf_ring_unmap(struct perf_ring *ring);

// The oldest record, valid until it is popped, or NULL.
const struct perf_event_header *perf_ring_peek(struct perf_ring *ring);
void perf_ring_pop(struct perf_ring *ring);

// How much is waiting now.
uint64_t perf_ring_used_bytes(const struct perf_ring *ring);
// The time of the oldest record, or NO_EVENT.
int64_t perf_ring_next_ns(struct perf_ring *ring);
// Begins a drain, up to a time that was read before. After each pop, the caller advances the heap.
void perf_rings_order(struct perf_ring *rings, size_t count, struct ring_heap *heap);

const struct perf_identity *perf_record_identity(const struct perf_event_header *record);
struct cursor perf_record_body(const struct perf_event_header *record);
int64_t perf_record_time(const struct perf_event_header *record);

// Turns MMAP2, FORK, EXIT and COMM records into events; false for any other. For LOST, see
// perf_record_lost().
bool perf_decode_sideband(const struct perf_event_header *record, struct event *event);
// How many records a LOST record stands for; 0 for any other.
uint64_t perf_record_lost(const struct perf_event_header *record);
