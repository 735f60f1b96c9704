// SPDX-License-Identifier: MIT
#include <errno.h>
#include <sys/ioctl.h>

#include "attach/bpf/backend.h"
#include "attach/kernel/captured_stack.h"
#include "attach/kernel/cpu_watch.h"
#include "attach/kernel/kernel_types.h"
#include "attach/kernel/loader.h"
#include "attach/kernel/perf_ring.h"
#include "attach/kernel/ring.h"
#include "faults.skel.h"
#include "memory/resident/fault_records.h"
#include "memory/resident/faults.h"
#include "memory/resident/pages.h"

enum {
	// With stacks of 8 KB, this holds the samples of 250 MB.
	RING_BYTES = 16 << 20,
};

struct bpf_faults {
	struct fault_source source;
	struct recorder *recorder;
	struct faults_bpf *programs;
	struct bpf_ring ring;
	struct decoded_stack stack;
	VEC(int) event_fds; // where faults have no tracepoint
};

static struct bpf_faults *faults_of(struct fault_source *source)
{
	return (struct bpf_faults *)source;
}

static uint32_t walk_stack(struct bpf_faults *faults, const struct event *event)
{
	const struct fault_record *record = event->record.data;
	bool has_stack = captured_stack_decode(record + 1, event->record.size - sizeof(*record),
					       &faults->stack);
	struct event sample = { EVENT_SAMPLE, event->time_ns, event->pid, event->tid };
	sample.sample = (struct sample_event){ SAMPLE_NOT_CAPTURED };
	if (has_stack)
		sample.sample =
			(struct sample_event){ SAMPLE_HAS_SNAPSHOT, &faults->stack.snapshot };
	struct unwound_stack unwound;
	recorder_unwind(faults->recorder, &sample, &unwound);
	if (has_stack)
		captured_stack_learn(backend_stack_tops_fd(recorder_backend(faults->recorder)),
				     event->pid, &faults->stack, unwound.end, unwound.top_avma);
	return recorder_intern_stack(faults->recorder, &sample, &unwound);
}

static bool decode(struct fault_source *source, const struct event *event, struct fault *fault)
{
	const struct fault_record *record = event->record.data;
	*fault = (struct fault){ SAMPLED_FAULT, record->avma, record->from_avma, record->amount };
	switch (record->header.kind) {
	case FAULT_OF_PAGE:
		fault->bytes *= page_bytes();
		break;
	case FAULT_OF_HUGE_PAGE:
		fault->bytes *= fault->huge_page_bytes = huge_page_bytes();
		break;
	case FAULT_MOVE:
		fault->kind = MOVED_RANGE;
		return true;
	default:
		fault->kind = record->header.kind == FAULT_NEW_RANGE ? NEW_RANGE : FILLED_RANGE;
	}
	fault->stack = walk_stack(faults_of(source), event);
	return true;
}

static uint64_t lost(struct fault_source *source)
{
	return __atomic_load_n(&faults_of(source)->programs->bss->lost_faults, __ATOMIC_RELAXED);
}

static void close_events(struct bpf_faults *faults)
{
	vec_for_each(fd, &faults->event_fds)
		close(*fd);
	vec_free(&faults->event_fds);
}

static void stop(struct fault_source *source)
{
	close_events(faults_of(source));
	faults_bpf__detach(faults_of(source)->programs);
}

static void destroy(struct fault_source *source)
{
	close_events(faults_of(source));
	bpf_ring_close(&faults_of(source)->ring);
	faults_bpf__destroy(faults_of(source)->programs);
	free(source);
}

static int attach_to_events(struct bpf_faults *faults, const struct bpf_program *program)
{
	SCOPED(cpu_watch_deinit) struct cpu_watch watch;
	AUTO_VEC struct cpu_list cpus = {};
	cpu_watch_init(&watch, recorder_target(faults->recorder), false, &cpus);
	vec_for_each(cpu, &cpus) {
		struct perf_event_attr attr = {
			.type = PERF_TYPE_SOFTWARE,
			.config = PERF_COUNT_SW_PAGE_FAULTS,
			.sample_period = 1,
			.sample_type = PERF_SAMPLE_ADDR,
		};
		int fd = perf_open(&attr, -1, *cpu, 0);
		if (fd == -ENODEV)
			continue;
		if (fd < 0)
			return fd;
		vec_push(&faults->event_fds, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) != 0)
			return -errno;
	}
	return 0;
}

static struct error *set_up(struct bpf_faults *faults)
{
	struct backend *backend = recorder_backend(faults->recorder);
	SCOPED(kernel_types_deinit) struct kernel_types types = {};
	struct faults_bpf *programs = faults->programs =
		faults_bpf__open_opts(kernel_types_init(&types));
	if (!programs)
		return loader_error(errno, "open the BPF programs for --memory");
	kernel_types_narrow(&types, programs->obj);
	programs->rodata->page_bytes = page_bytes();
	programs->rodata->huge_page_bytes = huge_page_bytes();
	programs->rodata->stack_limit_bytes = backend_stack_limit_bytes(backend);
	programs->rodata->kernel_page_bytes = getpagesize();
	programs->rodata->reads_scripts = backend_reads_scripts(backend);
	uint32_t ring_bytes = bpf_ring_size_for(RING_BYTES, backend_stack_limit_bytes(backend));
	bpf_map__set_max_entries(programs->maps.records, ring_bytes);
	TRY(backend_share_maps(backend, programs->obj));
	int result = faults_bpf__load(programs);
	if (result < 0)
		return loader_load_error(-result, "load the BPF programs for --memory");
	TRY(bpf_ring_open(&faults->ring, bpf_map__fd(programs->maps.records), ring_bytes));
	const struct bpf_program *for_events =
		bpf_object__find_program_by_name(programs->obj, "on_fault_event");
	result = faults_bpf__attach(programs);
	if (result == 0 && for_events)
		result = attach_to_events(faults, for_events);
	return result < 0 ? loader_error(-result, "attach the BPF programs for --memory") : NULL;
}

struct error *bpf_faults_create(struct recorder *recorder, struct fault_source **source)
{
	struct bpf_faults *faults = xcalloc(1, sizeof(*faults));
	faults->recorder = recorder;
	faults->source =
		(struct fault_source){ &faults->ring.source, true,	   .decode = decode,
				       .lost = lost,	     .stop = stop, .destroy = destroy };
	struct error *error = set_up(faults);
	if (error)
		destroy(&faults->source);
	else
		*source = &faults->source;
	return error;
}
