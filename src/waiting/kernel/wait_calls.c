// SPDX-License-Identifier: MIT
#include "waiting/kernel/wait_calls.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "attach/bpf/backend.h"
#include "attach/kernel/kernel_types.h"
#include "attach/kernel/loader.h"
#include "attach/kernel/ring.h"
#include "attach/shortage.h"
#include "wait_calls.skel.h"

struct wait_calls {
	struct wait_calls_bpf *programs;
	struct bpf_ring ring;
};

static struct error *set_up(struct wait_calls *calls, struct backend *backend, int64_t threshold_ns)
{
	SCOPED(kernel_types_deinit) struct kernel_types types = {};
	struct wait_calls_bpf *programs = calls->programs =
		wait_calls_bpf__open_opts(kernel_types_init(&types));
	if (!programs)
		return loader_error(errno, "open the BPF programs for --hangs");
	kernel_types_narrow(&types, programs->obj);
	programs->rodata->threshold_ns = threshold_ns;
	programs->rodata->stack_limit_bytes = backend_stack_limit_bytes(backend);
	programs->rodata->kernel_page_bytes = getpagesize();
	programs->rodata->reads_scripts = backend_reads_scripts(backend);
	uint32_t ring_bytes = bpf_ring_size_for(0, backend_stack_limit_bytes(backend));
	bpf_map__set_max_entries(programs->maps.records, ring_bytes);
	TRY(backend_share_maps(backend, programs->obj));
	int result = wait_calls_bpf__load(programs);
	if (result == -ESRCH && !shortage_remedy(ESRCH))
		return error_remedy(error_new("this kernel has no system call tracepoints"),
				    "name the loop's beat with --heartbeat");
	if (result < 0)
		return loader_load_error(-result, "load the BPF programs for --hangs");
	TRY(bpf_ring_open(&calls->ring, bpf_map__fd(programs->maps.records), ring_bytes));
	// No call may be seen to begin whose return is not seen.
	TRY(loader_attach(programs->progs.on_return, &programs->links.on_return));
	return loader_attach(programs->progs.on_call, &programs->links.on_call);
}

struct error *wait_calls_create(struct backend *backend, int64_t threshold_ns,
				struct wait_calls **calls)
{
	struct wait_calls *created = xcalloc(1, sizeof(*created));
	struct error *error = set_up(created, backend, threshold_ns);
	if (error)
		wait_calls_destroy(created);
	else
		*calls = created;
	return error;
}

void wait_calls_destroy(struct wait_calls *calls)
{
	bpf_ring_close(&calls->ring);
	wait_calls_bpf__destroy(calls->programs);
	free(calls);
}

void wait_calls_stop(struct wait_calls *calls)
{
	wait_calls_bpf__detach(calls->programs);
}

struct event_source *wait_calls_source(struct wait_calls *calls)
{
	return &calls->ring.source;
}

struct wait_visit wait_visit_decode(const struct event *event, struct decoded_stack *stack)
{
	const struct visit_record *record = event->record.data;
	bool has_stack =
		captured_stack_decode(record + 1, event->record.size - sizeof(*record), stack);
	return (struct wait_visit){ record, has_stack ? &stack->snapshot : NULL };
}

uint64_t wait_calls_lost(const struct wait_calls *calls)
{
	return __atomic_load_n(&calls->programs->bss->lost_visits, __ATOMIC_RELAXED);
}

bool wait_calls_state(const struct wait_calls *calls, pid_t tid, struct caller_state *state)
{
	return bpf_map_lookup_elem(bpf_map__fd(calls->programs->maps.callers), &tid, state) == 0;
}

void wait_calls_forget_thread(struct wait_calls *calls, pid_t tid)
{
	bpf_map_delete_elem(bpf_map__fd(calls->programs->maps.callers), &tid);
}

void wait_calls_set_slots(struct wait_calls *calls, const struct call_place *place,
			  const struct return_slots *slots)
{
	bpf_map_update_elem(bpf_map__fd(calls->programs->maps.places), place, slots, BPF_NOEXIST);
}

void wait_calls_set_known(struct wait_calls *calls, uint64_t site, bool is_known)
{
	int map_fd = bpf_map__fd(calls->programs->maps.known_sites);
	uint32_t present = 1;
	if (is_known)
		bpf_map_update_elem(map_fd, &site, &present, BPF_ANY);
	else
		bpf_map_delete_elem(map_fd, &site);
}
