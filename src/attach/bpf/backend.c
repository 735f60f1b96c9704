// SPDX-License-Identifier: MIT
// The bpf backend. A program on each CPU's clock copies the stacks of marked tasks into the ring of
// its group of CPUs, which also tells of their births. Mappings, names and exits come through perf
// rings, and all are merged here by time.
#include "attach/bpf/backend.h"

#include <sched.h>

#include "attach/bpf/commands.h"
#include "attach/bpf/cpu_events.h"
#include "attach/bpf/membership.h"
#include "attach/bpf/sampler.h"
#include "attach/bpf/script_maps.h"
#include "attach/bpf/thread_filter.h"
#include "attach/bpf/wait_scanner.h"
#include "attach/bpf/waits.h"
#include "attach/excess.h"
#include "attach/kernel/kernel_version.h"
#include "attach/kernel/loader.h"
#include "attach/kernel/ring_shards.h"
#include "attach/kernel/steady_stride.h"
#include "attach/kernel/throttle.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "sampler.skel.h"

enum {
	USUAL_SAMPLE_BYTES = 32 << 10,
	// The rate to allow for on each CPU when every event is taken.
	EVERY_EVENT_HZ = 5000,
	// How long the end of the recording waits for a record that is being written.
	LAST_RECORD_PATIENCE_MS = 500,
};

struct bpf_capture {
	struct backend backend;
	struct capture_request request;
	struct sampler_bpf *programs;
	struct sampler_bpf *script_programs; // the same, unless they were loaded later; or NULL
	struct sampler_plan plan;
	struct ring_shards rings;
	struct ring_heap sideband_heap;
	struct steady_stride steady;
	struct cpu_events cpu_events;
	struct thread_filter thread_filter;
	struct script_maps scripts;
	struct waits waits;
	struct wait_scanner *wait_scanner;

	int64_t stream_ns; // of the latest event delivered
	uint64_t losses_reported;
	uint64_t lost_sideband_records;
	struct {
		struct excess sideband, changes, tasks, kept_stacks;
	} excesses;
	struct throttle throttle;
	uint64_t missed_births;
	bool lost_sideband;
	struct decoded_stack stack; // of the sample being delivered
};

static struct bpf_capture *capture_of(struct backend *backend)
{
	return (struct bpf_capture *)backend;
}

static bool takes_samples(const struct capture_request *request)
{
	return request->frequency_hz > 0;
}

static struct error *plan_rings(struct bpf_capture *capture)
{
	const struct capture_request *request = &capture->request;
	uint64_t cpus_per_ring = CPUS_PER_RING;
	const char *chosen = getenv("CPROF_RING_CPUS");
	if (chosen)
		TRY(error_prefix(parse_integer(chosen, 1, INT32_MAX, &cpus_per_ring),
				 "CPROF_RING_CPUS"));
	capture->plan = (struct sampler_plan){ request, cpus_per_ring };
	uint32_t cpu_count = MAX(capture->cpu_events.first_cpus.count, (size_t)1);
	uint64_t rate_hz = request->every_event ? EVERY_EVENT_HZ : request->frequency_hz;
	// A thread may stop for longer than a tick, and be copied, more often than it is sampled.
	if (request->wall)
		rate_hz = MAX((2 + request->wakers) * rate_hz,
			      EVERY_EVENT_HZ / 2 / MIN(cpu_count, capture->plan.cpus_per_ring));
	capture->plan.rings =
		takes_samples(request)
			? ring_shards_plan(cpu_count, capture->plan.cpus_per_ring,
					   rate_hz * USUAL_SAMPLE_BYTES, request->stack_bytes)
			: (struct ring_plan){ 1, bpf_ring_size_for(0, 0) };
	log_debug("rings for samples: %u of %s", capture->plan.rings.count,
		  format_size(capture->plan.rings.bytes).text);
	return NULL;
}

static struct error *open_script_maps(struct bpf_capture *capture, struct sampler_bpf *programs)
{
	capture->script_programs = programs;
	return script_maps_open(&capture->scripts, capture->request.scripts,
				bpf_map__fd(programs->maps.script_plans),
				bpf_map__fd(programs->maps.script_codes));
}

static struct error *load_script_programs(struct bpf_capture *capture)
{
	struct sampler_bpf *second;
	struct error *error = sampler_load_for_scripts(&capture->plan, capture->programs, &second);
	capture->script_programs = second;
	TRY(error);
	if (!capture->request.expects_scripts)
		TRY(open_script_maps(capture, second));
	return sampler_hand_over(capture->programs, second);
}

static struct error *set_up(struct bpf_capture *capture)
{
	const struct capture_request *request = &capture->request;
	TRY(plan_rings(capture));
	TRY(sampler_load(&capture->plan, &capture->programs));
	struct sampler_bpf *programs = capture->programs;
	programs->bss->least_stride = capture->backend.lowers_rate;
	TRY(ring_shards_open(&capture->rings, capture->plan.rings,
			     bpf_map__fd(programs->maps.records),
			     bpf_map__fd(programs->maps.group_records)));
	capture->backend.wake_fd = capture->rings.shards.items[0].ring.source.wake_fd;
	if (request->expects_scripts)
		TRY(open_script_maps(capture, programs));
	const struct bpf_program *sampler = request->expects_scripts
						    ? programs->progs.on_script_sample
						    : programs->progs.on_sample;
	TRY(cpu_events_open(&capture->cpu_events, capture->backend.wake_fd,
			    takes_samples(request) ? bpf_program__fd(sampler) : -1));
	return sampler_attach(programs, request->target);
}

static void destroy(struct backend *backend)
{
	struct bpf_capture *capture = capture_of(backend);
	wait_scanner_finish(capture->wait_scanner);
	cpu_events_deinit(&capture->cpu_events);
	script_maps_close(&capture->scripts);
	ring_shards_close(&capture->rings);
	vec_free(&capture->sideband_heap);
	if (capture->script_programs != capture->programs)
		sampler_bpf__destroy(capture->script_programs);
	sampler_bpf__destroy(capture->programs);
	thread_filter_deinit(&capture->thread_filter);
	waits_deinit(&capture->waits);
	throttle_deinit(&capture->throttle);
	free(capture);
}

static struct error *create(const struct capture_request *request, struct backend **backend)
{
	// Probes alone copy stacks only on entry from user space, where no lock is held.
	if (takes_samples(request))
		TRY(kernel_check_stack_copy());
	TRY(loader_prepare());
	struct bpf_capture *capture = xcalloc(1, sizeof(*capture));
	capture->backend = (struct backend){ .ops = &bpf_backend,
					     .sees_kernel = true,
					     .sees_commands = true,
					     .sees_wakers = request->wakers,
					     .lowers_rate = !request->every_event };
	capture->request = *request;
	cpu_events_init(&capture->cpu_events, &capture->request);
	thread_filter_init(&capture->thread_filter, request->target);
	struct error *error = set_up(capture);
	if (error)
		destroy(&capture->backend);
	else
		*backend = &capture->backend;
	return error;
}

// Two CPUs may finish their records in the other order than they read the clock.
static int64_t advance_stream(struct bpf_capture *capture, int64_t time_ns)
{
	capture->stream_ns = MAX(capture->stream_ns, time_ns);
	return capture->stream_ns;
}

static void deliver_task(struct bpf_capture *capture, const struct task_record *record,
			 struct event *event, const struct event_sink *sink)
{
	char name[TASK_NAME_BYTES + 1] = "";
	switch (record->header.kind) {
	case RECORD_BORN:
		event->kind = EVENT_FORK;
		event->parent.pid = record->parent_pid;
		event->parent.tid = record->parent_tid;
		thread_filter_add_child(&capture->thread_filter, event, sink);
		break;
	case RECORD_ADOPTED:
		event->kind = EVENT_THREAD;
		event->name = memcpy(name, record->name, TASK_NAME_BYTES);
		thread_filter_adopt(&capture->thread_filter, event, sink);
		break;
	default:
		event->kind = EVENT_EXIT;
		thread_filter_pass(&capture->thread_filter, event, sink);
	}
}

static void deliver_record(struct bpf_capture *capture, const struct record_header *header,
			   int64_t time_ns, size_t size, const struct event_sink *sink)
{
	struct event event = {
		.time_ns = advance_stream(capture, time_ns),
		.pid = header->pid,
		.tid = header->tid,
	};
	if (header->kind == RECORD_BORN || header->kind == RECORD_ADOPTED ||
	    header->kind == RECORD_LEFT) {
		deliver_task(capture, (const struct task_record *)header, &event, sink);
		return;
	}
	if (event.pid == capture->thread_filter.held_pid || commands_deliver(header, &event, sink))
		return;
	if (header->kind != RECORD_SAMPLE && header->kind != RECORD_WAKING) {
		if (thread_filter_admit(&capture->thread_filter, &event, sink))
			waits_deliver(&capture->waits, header, size, &capture->stack, sink);
		return;
	}
	event.kind = header->kind == RECORD_SAMPLE ? EVENT_SAMPLE : EVENT_WAKING;
	sample_record_decode((const struct sample_record *)header, size, &capture->stack,
			     &event.sample);
	if (event.kind == EVENT_SAMPLE)
		steady_stride_count(&capture->steady, event.sample.count);
	// A thread's last moments in the kernel are sampled after its exit is reported.
	if (event.sample.stack == SAMPLE_HAS_SNAPSHOT)
		thread_filter_admit(&capture->thread_filter, &event, sink);
	event_send(sink, &event);
}

static void reread_target(struct bpf_capture *capture, const struct event_sink *sink)
{
	log_debug("mappings were lost, and are read again");
	thread_filter_refresh(&capture->thread_filter, capture->stream_ns, sink);
	capture->lost_sideband = true;
}

static void deliver_sideband(struct bpf_capture *capture, struct perf_ring *ring,
			     const struct event_sink *sink)
{
	const struct perf_event_header *record = perf_ring_peek(ring);
	bool follows_gap = perf_record_lost(record) > 0;
	capture->lost_sideband_records += perf_record_lost(record);
	struct event event = {};
	if (perf_record_is_throttling(record)) {
		bool is_target = thread_table_process(&capture->thread_filter.live,
						      perf_record_identity(record)->tid);
		throttle_count(&capture->throttle, ring - capture->cpu_events.sideband_rings.items,
			       record, is_target, capture->request.frequency_hz, sink);
	} else if (perf_decode_sideband(record, &event)) {
		event.time_ns = advance_stream(capture, event.time_ns);
		if (event.kind == EVENT_EXIT || event.kind == EVENT_EXEC)
			waits_forget(&capture->waits, event.tid);
		thread_filter_pass(&capture->thread_filter, &event, sink);
	}
	bool precedes_gap = cpu_events_pop_sideband(&capture->cpu_events, ring);
	// The kernel's own count may never come.
	if (precedes_gap && capture->lost_sideband_records == 0)
		capture->lost_sideband_records = 1;
	// A smaller record may have fitted long after the loss began, and brought the count along.
	const struct perf_event_header *next = perf_ring_peek(ring);
	if (precedes_gap || follows_gap || (next && perf_record_lost(next)))
		reread_target(capture, sink);
}

// Returns how far it got: short of `until_ns` if a record is still being written.
static int64_t deliver_until(struct bpf_capture *capture, int64_t until_ns,
			     const struct event_sink *sink)
{
	struct cpu_events *events = &capture->cpu_events;
	ring_shards_begin(&capture->rings);
	perf_rings_order(events->sideband_rings.items, events->sideband_rings.count,
			 &capture->sideband_heap);
	for (;;) {
		const struct ring_turn *turn = ring_heap_first(&capture->sideband_heap, until_ns);
		int64_t next_ns = turn ? turn->time_ns : until_ns, time_ns;
		const struct record_header *header;
		size_t size;
		while ((header = ring_shards_peek(&capture->rings, next_ns, &time_ns, &size))) {
			deliver_record(capture, header, time_ns, size, sink);
			ring_shards_pop(&capture->rings);
		}
		if (capture->rings.is_blocked)
			return capture->stream_ns;
		if (!turn)
			return advance_stream(capture, until_ns);
		struct perf_ring *sideband = &events->sideband_rings.items[turn->ring];
		deliver_sideband(capture, sideband, sink);
		ring_heap_advance(&capture->sideband_heap, perf_ring_next_ns(sideband));
	}
}

static void report_losses(struct bpf_capture *capture, const struct event_sink *sink)
{
	uint64_t losses = __atomic_load_n(&capture->programs->bss->lost_samples, __ATOMIC_RELAXED);
	if (losses > capture->losses_reported) {
		struct event event = { .kind = EVENT_LOST, .time_ns = capture->stream_ns };
		event.lost_samples = losses - capture->losses_reported;
		capture->losses_reported = losses;
		event_send(sink, &event);
	}
	if (capture->lost_sideband)
		thread_filter_prune(&capture->thread_filter, capture->stream_ns, sink);
	capture->lost_sideband = false;
}

static void note_excesses(struct bpf_capture *capture, bool is_last, const struct event_sink *sink)
{
	const struct sampler_bpf__bss *counts = capture->programs->bss;
	const struct {
		struct excess *excess;
		uint64_t count;
		const char *what;
	} bounds[] = {
		{ &capture->excesses.sideband, capture->lost_sideband_records,
		  "mappings, names or exits on this machine did not fit the buffer, so "
		  "short-lived processes may lack names" },
		{ &capture->excesses.changes,
		  __atomic_load_n(&counts->lost_changes, __ATOMIC_RELAXED),
		  "records of threads starting or waking did not fit the buffer, so some threads "
		  "may be missing and some waits too long" },
		{ &capture->excesses.tasks,
		  __atomic_load_n(&counts->unmarked_tasks, __ATOMIC_RELAXED),
		  "attempts to follow a new thread failed, so some were sampled late or never" },
		{ &capture->excesses.kept_stacks, capture->waits.unkept,
		  "stacks of waits did not fit the memory kept for them, so more waits are "
		  "incomplete" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
		if (excess_is_news(bounds[i].excess, bounds[i].count, is_last))
			event_note(sink, capture->stream_ns, "%s or more %s",
				   format_count(bounds[i].count).text, bounds[i].what);
}

static void follow_machine(struct bpf_capture *capture, const struct event_sink *sink)
{
	AUTO_VEC struct cpu_list arrivals = {};
	if (!cpu_watch_poll(&capture->cpu_events.watch, &arrivals))
		return;
	membership_check_births(capture->programs, &capture->missed_births);
	if (arrivals.count == 0)
		return;
	cpu_watch_report(cpu_events_add(&capture->cpu_events, &arrivals), capture->stream_ns, sink);
	reread_target(capture, sink);
}

// Every CPU reads it, so it is written only to change it.
static void set_least_stride(struct bpf_capture *capture, uint32_t stride)
{
	uint32_t *shared = &capture->programs->bss->least_stride;
	if (*shared != stride)
		__atomic_store_n(shared, stride, __ATOMIC_RELAXED);
}

static int64_t drain(struct backend *backend, const struct event_sink *sink)
{
	struct bpf_capture *capture = capture_of(backend);
	bpf_ring_clear_wake(&capture->rings.shards.items[0].ring);
	script_maps_drain(&capture->scripts);
	membership_update(capture->programs, capture->request.target);
	int64_t now_ns = clock_now_ns(), whole_ns = deliver_until(capture, now_ns, sink);
	if (backend->lowers_rate)
		set_least_stride(capture, steady_stride_update(&capture->steady, now_ns,
							       capture->rings.was_pressed));
	report_losses(capture, sink);
	note_excesses(capture, false, sink);
	follow_machine(capture, sink);
	return whole_ns;
}

static struct error *start(struct backend *backend, const struct event_sink *sink)
{
	struct bpf_capture *capture = capture_of(backend);
	struct sampler_bpf *programs = capture->programs;
	cpu_events_run_clocks(&capture->cpu_events, true);
	programs->bss->attach_ns = clock_now_ns();
	TRY(membership_mark_existing(programs, capture->request.target));
	programs->bss->attach_ns = 0;
	// Blocked threads are copied only once, so their runtimes must be known by then.
	drain(backend, sink);
	if (capture->request.wall)
		TRY(wait_scanner_start(programs, &capture->wait_scanner));
	drain(backend, sink);
	return NULL;
}

static void stop(struct backend *backend, const struct event_sink *sink)
{
	struct bpf_capture *capture = capture_of(backend);
	wait_scanner_finish(TAKE(capture->wait_scanner));
	cpu_events_run_clocks(&capture->cpu_events, false);
	int64_t end_ns = clock_now_ns();
	while (deliver_until(capture, end_ns, sink) < end_ns &&
	       clock_now_ns() < end_ns + LAST_RECORD_PATIENCE_MS * NS_PER_MS)
		sched_yield();
	report_losses(capture, sink);
	note_excesses(capture, true, sink);
	// Naming may take a while yet, and these see every context switch on the machine.
	bpf_link__destroy(TAKE(capture->programs->links.on_switch));
	bpf_link__destroy(TAKE(capture->programs->links.on_waking));
	bpf_link__destroy(TAKE(capture->programs->links.on_wakeup));
}

static void learn_stack(struct backend *backend, const struct event *sample, enum stack_end end,
			uint64_t top_avma)
{
	const struct decoded_stack *stack = &capture_of(backend)->stack;
	// Modes walk stacks of their own through the same loop.
	if (sample->sample.snapshot == &stack->snapshot)
		captured_stack_learn(backend_stack_tops_fd(backend), sample->pid, stack, end,
				     top_avma);
}

static void plan_scripts(struct backend *backend, pid_t pid, const struct script_plan *plan)
{
	struct bpf_capture *capture = capture_of(backend);
	bool lacks_walker = plan && capture->script_programs == capture->programs &&
			    !(capture->request.walkers >> plan->runtime & 1);
	if (!capture->script_programs || lacks_walker)
		log_as_warning(error_prefix(load_script_programs(capture),
					    "script frames will be missing"));
	script_maps_set_plan(&capture->scripts, pid, plan);
	capture->programs->bss->has_met_runtime = true;
}

const struct backend_ops bpf_backend = {
	.name = "bpf",
	.create = create,
	.start = start,
	.drain = drain,
	.stop = stop,
	.destroy = destroy,
	.learn_stack = learn_stack,
	.plan_scripts = plan_scripts,
};

struct error *backend_share_maps(struct backend *backend, struct bpf_object *object)
{
	return sampler_share_maps(capture_of(backend)->programs, object);
}

int backend_stack_tops_fd(struct backend *backend)
{
	return bpf_map__fd(capture_of(backend)->programs->maps.stack_tops);
}

uint32_t backend_stack_limit_bytes(struct backend *backend)
{
	return capture_of(backend)->request.stack_bytes;
}

uint32_t backend_reads_scripts(struct backend *backend)
{
	return capture_of(backend)->request.walkers;
}
