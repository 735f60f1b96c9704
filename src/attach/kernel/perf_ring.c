// SPDX-License-Identifier: MIT
#include "attach/kernel/perf_ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cursor.h"

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
	attr->size = sizeof(*attr);
	int fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

void perf_attr_add_identity(struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID;
	attr->sample_id_all = 1;
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
}

void perf_attr_add_sideband(struct perf_event_attr *attr)
{
	perf_attr_add_identity(attr);
	attr->mmap = 1;
	attr->mmap2 = 1;
	attr->comm = 1;
	attr->comm_exec = 1;
	attr->task = 1;
}

int perf_ring_map(struct perf_ring *ring, int fd, size_t size)
{
	size_t page = sysconf(_SC_PAGESIZE);
	uint8_t *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	*ring = (struct perf_ring){ .control = (void *)memory,
				    .data = memory + page,
				    .size = size };
	return 0;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->control)
		munmap(ring->control, sysconf(_SC_PAGESIZE) + ring->size);
	buffer_deinit(&ring->joined);
	*ring = (struct perf_ring){};
}

// Records are multiples of 8 bytes long, so a header never wraps.
static const struct perf_event_header *oldest_header(const struct perf_ring *ring)
{
	return (const void *)(ring->data + (ring->tail & (ring->size - 1)));
}

// The head is acquired before a record is read, and the tail released after it, which pairs with
// the barriers in kernel/events/ring_buffer.c.
const struct perf_event_header *perf_ring_peek(struct perf_ring *ring)
{
	if (ring->tail == ring->head)
		ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	if (ring->tail == ring->head)
		return NULL;
	const struct perf_event_header *header = oldest_header(ring);
	size_t before_end = ring->size - (ring->tail & (ring->size - 1));
	if (header->size <= before_end)
		return header;
	if (ring->joined.size == 0) {
		buffer_add(&ring->joined, header, before_end);
		buffer_add(&ring->joined, ring->data, header->size - before_end);
	}
	return (const void *)ring->joined.data;
}

void perf_ring_pop(struct perf_ring *ring)
{
	ring->tail += oldest_header(ring)->size;
	ring->joined.size = 0;
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

uint64_t perf_ring_used_bytes(const struct perf_ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED) - ring->tail;
}

int64_t perf_ring_next_ns(struct perf_ring *ring)
{
	const struct perf_event_header *record = perf_ring_peek(ring);
	return record ? perf_record_time(record) : NO_EVENT;
}

void perf_rings_order(struct perf_ring *rings, size_t count, struct ring_heap *heap)
{
	// The caller's reading of the clock must come before these of the rings.
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	heap->count = 0;
	for (size_t i = 0; i < count; i++)
		ring_heap_add(heap, i, perf_ring_next_ns(&rings[i]));
}

const struct perf_identity *perf_record_identity(const struct perf_event_header *record)
{
	if (record->type == PERF_RECORD_SAMPLE)
		return (const void *)(record + 1);
	return (const void *)((const char *)record + record->size - sizeof(struct perf_identity));
}

int64_t perf_record_time(const struct perf_event_header *record)
{
	return perf_record_identity(record)->time_ns;
}

struct cursor perf_record_body(const struct perf_event_header *record)
{
	return cursor_make(record + 1, record->size - sizeof(*record));
}

static bool decode_mapping(struct cursor *body, uint16_t misc, struct mapping_info *mapping)
{
	*mapping = (struct mapping_info){ .start_avma = cursor_u64(body), .has_generation = true };
	mapping->end_avma = mapping->start_avma + cursor_u64(body);
	mapping->file_offset = cursor_u64(body);
	// The build-ID bit of `misc` is ignored: cprof never asks for them, and some kernels leak
	// the bit from another profiler's record.
	uint32_t device_major = cursor_u32(body);
	uint32_t device_minor = cursor_u32(body);
	mapping->device = makedev(device_major, device_minor);
	mapping->inode = cursor_u64(body);
	mapping->inode_generation = cursor_u64(body);
	cursor_bytes(body, 2 * sizeof(uint32_t)); // protection and flags
	mapping->path = cursor_string(body);
	return !(misc & PERF_RECORD_MISC_MMAP_DATA);
}

bool perf_decode_sideband(const struct perf_event_header *record, struct event *event)
{
	struct cursor body = perf_record_body(record);
	*event = (struct event){ .time_ns = perf_record_time(record), .pid = cursor_u32(&body) };
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		event->kind = EVENT_MAPPING;
		event->tid = cursor_u32(&body);
		return decode_mapping(&body, record->misc, &event->mapping) && !body.failed;
	case PERF_RECORD_COMM:
		event->kind = record->misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC : EVENT_RENAME;
		event->tid = cursor_u32(&body);
		event->name = cursor_string(&body);
		return !body.failed;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		event->kind = record->type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT;
		event->parent.pid = cursor_u32(&body);
		event->tid = cursor_u32(&body);
		event->parent.tid = cursor_u32(&body);
		return !body.failed;
	default:
		return false;
	}
}

uint64_t perf_record_lost(const struct perf_event_header *record)
{
	if (record->type != PERF_RECORD_LOST)
		return 0;
	struct cursor body = perf_record_body(record);
	cursor_u64(&body); // the event's id
	return cursor_u64(&body);
}
