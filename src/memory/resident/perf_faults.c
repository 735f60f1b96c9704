// SPDX-License-Identifier: MIT
#include "attach/perf/events.h"
#include "attach/perf/sample.h"
#include "attach/sampled_event.h"
#include "base/clock.h"
#include "memory/resident/faults.h"
#include "memory/resident/pages.h"

enum {
	// A prime, to keep out of step with the target, and so low that 50 MB of huge pages get
	// one.
	FAULTS_PER_SAMPLE = 23,
	// Each sample takes this much of a ring, however little of it is used.
	DEFAULT_STACK_BYTES = 16 << 10,
};

struct perf_faults {
	struct fault_source source;
	struct event_source stream;
	struct recorder *recorder;
	struct capture_request request;
	struct perf_events events;
	struct ring_heap heap;
	bool is_ordered; // in this drain
	uint64_t lost;
};

static struct perf_faults *faults_of(struct fault_source *source)
{
	return (struct perf_faults *)source;
}

static struct perf_faults *owner_of(struct event_source *stream)
{
	return (void *)((char *)stream - offsetof(struct perf_faults, stream));
}

// A perf ring's wake-up is cleared by the poll that sees it. The rings are put in order only when
// the stream first asks, since by then the backend has chosen how far to drain.
static void refresh(struct event_source *stream)
{
	owner_of(stream)->is_ordered = false;
}

static int64_t next_ns(struct event_source *stream)
{
	struct perf_faults *faults = owner_of(stream);
	if (!faults->is_ordered)
		perf_rings_order(faults->events.rings.items, faults->events.rings.count,
				 &faults->heap);
	faults->is_ordered = true;
	const struct ring_turn *turn = ring_heap_first(&faults->heap, NO_EVENT);
	return turn ? turn->time_ns : NO_EVENT;
}

static void deliver(struct event_source *stream, const struct event_sink *sink)
{
	struct perf_faults *faults = owner_of(stream);
	size_t oldest = ring_heap_first(&faults->heap, NO_EVENT)->ring;
	struct perf_ring *ring = &faults->events.rings.items[oldest];
	const struct perf_event_header *record = perf_ring_peek(ring);
	const struct perf_identity *identity = perf_record_identity(record);
	event_send(sink,
		   &(struct event){ EVENT_RECORD, identity->time_ns, identity->pid, identity->tid,
				    .record = { stream, record, record->size } });
	perf_ring_pop(ring);
	ring_heap_advance(&faults->heap, perf_ring_next_ns(ring));
}

// The address comes before the event's ID, and there is no period. So the address stands where
// other samples have their ID, and the rest is in its usual place.
static bool decode(struct fault_source *source, const struct event *event, struct fault *fault)
{
	struct perf_faults *faults = faults_of(source);
	const struct perf_event_header *record = event->record.data;
	faults->lost += perf_record_lost(record);
	struct event sample;
	struct snapshot snapshot;
	if (record->type != PERF_RECORD_SAMPLE || !recorder_space(faults->recorder, event->pid) ||
	    !perf_decode_sample(&faults->events.sampling, record, &snapshot, &sample) ||
	    sample.sample.stack != SAMPLE_HAS_SNAPSHOT)
		return false;
	uint64_t size = 0;
	if (faults->events.sampling.sample_type & PERF_SAMPLE_DATA_PAGE_SIZE)
		memcpy(&size, (const char *)record + record->size - sizeof(size), sizeof(size));
	*fault = (struct fault){
		.avma = perf_record_identity(record)->event_id,
		.bytes = FAULTS_PER_SAMPLE * MAX(size, page_bytes()),
		.stack = recorder_stack(faults->recorder, &sample),
		.huge_page_bytes = size > page_bytes() ? size : 0,
	};
	return true;
}

static struct error *start(struct fault_source *source)
{
	struct perf_faults *faults = faults_of(source);
	AUTO_VEC struct pid_list pids = {};
	return perf_events_attach(&faults->events, &pids);
}

static uint64_t lost(struct fault_source *source)
{
	return faults_of(source)->lost;
}

static void stop(struct fault_source *source)
{
	perf_events_detach(&faults_of(source)->events);
}

static void destroy(struct fault_source *source)
{
	perf_events_deinit(&faults_of(source)->events);
	vec_free(&faults_of(source)->heap);
	free(source);
}

// The backend tells of mappings and tasks.
static void drop_sideband(struct perf_event_attr *attr)
{
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 0;
}

static void describe_samples(struct perf_event_attr *attr)
{
	// With PERF_SAMPLE_PERIOD the kernel would take every software event.
	attr->sample_type &= ~(uint64_t)(PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN);
	attr->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE;
	attr->sample_period = FAULTS_PER_SAMPLE;
	struct perf_event_attr trial = *attr;
	trial.disabled = 1;
	AUTO_CLOSE int fd = perf_open(&trial, 0, -1, 0);
	if (fd < 0) // before Linux 5.11
		attr->sample_type &= ~(uint64_t)PERF_SAMPLE_DATA_PAGE_SIZE;
}

static struct error *set_up(struct perf_faults *faults)
{
	faults->request = (struct capture_request){
		.target = recorder_target(faults->recorder),
		.frequency_hz = 1,
		.every_event = true,
		.stack_bytes =
			recorder_options(faults->recorder)->stack_bytes ?: DEFAULT_STACK_BYTES,
	};
	// This one comes after the fault, when the size of the page is known.
	TRY(sampled_event_find("minor-faults", &faults->request.event));
	TRY(perf_events_init(&faults->events, &faults->request));
	drop_sideband(&faults->events.sampling);
	drop_sideband(&faults->events.sideband);
	describe_samples(&faults->events.sampling);
	faults->stream =
		(struct event_source){ faults->events.epoll_fd, refresh, next_ns, deliver };
	return NULL;
}

struct error *perf_faults_create(struct recorder *recorder, struct fault_source **source)
{
	struct perf_faults *faults = xcalloc(1, sizeof(*faults));
	faults->recorder = recorder;
	faults->events.epoll_fd = -1;
	faults->source =
		(struct fault_source){ &faults->stream, false, start, decode, lost, stop, destroy };
	struct error *error = set_up(faults);
	if (error)
		destroy(&faults->source);
	else
		*source = &faults->source;
	return error;
}
