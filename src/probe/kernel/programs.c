// SPDX-License-Identifier: MIT
#include "probe/kernel/programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "arch/arch.h"
#include "attach/bpf/backend.h"
#include "attach/kernel/kernel_types.h"
#include "attach/kernel/loader.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "probe/kernel/return_trial.h"
#include "probes.skel.h"

enum {
	BATCH_ENTRIES = 4096,
	MAPPED_MAPS = 4,
	REQUESTS_AT_ONCE = 1024, // the rest wait in the kernel's ring
	RING_BYTES = 16 << 20,
	ALLOCATION_RING_BYTES = 32 << 20,
};

#define BRIEF_WAIT_NS (200 * NS_PER_US)
#define FINAL_WAIT_NS NS_PER_SECOND

struct mapped {
	void *address;
	size_t size;
};

struct programs_private {
	struct backend *backend;
	struct probe_settings settings;
	struct probes_bpf *main, *perf_copy;
	struct ring_buffer *requests;
	VEC(struct probe_request) waiting_requests;
	size_t next_request;
	struct mapped mapped[MAPPED_MAPS];
	size_t mapped_count;
	bool idle_half_is_empty;
	struct probe_total taken_lost[LIMIT_PROBE_SERIES][PROBE_BUCKETS];
};

// By default the kernel refuses a mapping that is larger than memory and swap together.
static uint64_t impossible_size(void)
{
	const uint64_t address_space_bytes = UINT64_C(1) << arch_native(false)->address_bits;
	SCOPED(buffer_deinit) struct buffer policy = {};
	struct sysinfo system;
	if (file_read_system(&policy, "/proc/sys/vm/overcommit_memory") < 0 ||
	    buffer_text(&policy)[0] == '1' || sysinfo(&system) < 0)
		return address_space_bytes;
	return ((uint64_t)system.totalram + system.totalswap) * system.mem_unit;
}

static void configure(struct probes_bpf *object, const struct programs_private *private,
		      enum uprobe_kind kind)
{
	const struct probe_settings *settings = &private->settings;
	object->rodata->stack_limit_bytes = backend_stack_limit_bytes(private->backend);
	object->rodata->kernel_page_bytes = getpagesize();
	object->rodata->reads_scripts = backend_reads_scripts(private->backend);
	object->rodata->follows_frees = settings->follows_frees;
	object->rodata->wants_every_thread = settings->wants_every_thread;
	object->rodata->min_size = settings->min_size;
	object->rodata->max_size = settings->max_size;
	object->rodata->impossible_size = impossible_size();
	object->rodata->link_register = arch_native(false)->link_register;
	object->rodata->address_mask = arch_native(false)->address_mask;
	bpf_program__set_expected_attach_type(object->progs.on_probe, uprobe_attach_type(kind));
}

static void size_maps(struct probes_bpf *object, const struct probe_settings *settings)
{
	uint32_t ring_bytes = settings->traces_allocations ? ALLOCATION_RING_BYTES : RING_BYTES;
	bpf_map__set_max_entries(object->maps.records,
				 bpf_ring_size_for(ring_bytes, object->rodata->stack_limit_bytes));
	if (!settings->follows_frees)
		bpf_map__set_max_entries(object->maps.spills, 1);
	if (!settings->counts_calls)
		bpf_map__set_max_entries(object->maps.open_calls, 1);
	if (!settings->counts_calls && !settings->traces_allocations) {
		bpf_map__set_max_entries(object->maps.even_tallies, 1);
		bpf_map__set_max_entries(object->maps.odd_tallies, 1);
	}
}

static void *map_array(struct programs_private *private, const struct bpf_map *map)
{
	size_t size = (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
	void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
	if (address == MAP_FAILED)
		return NULL;
	private->mapped[private->mapped_count++] = (struct mapped){ address, size };
	return address;
}

static int queue_request(void *context, void *data, size_t size)
{
	struct programs_private *private = context;
	vec_push(&private->waiting_requests, *(const struct probe_request *)data);
	return private->waiting_requests.count < REQUESTS_AT_ONCE ? 0 : -EAGAIN;
}

static struct error *load(struct probe_programs *programs)
{
	struct programs_private *private = programs->private;
	SCOPED(kernel_types_deinit) struct kernel_types types = {};
	struct probes_bpf *object = private->main =
		probes_bpf__open_opts(kernel_types_init(&types));
	if (!object)
		return loader_error(errno, "open the probe program");
	kernel_types_narrow(&types, object->obj);
	configure(object, private, programs->kind);
	size_maps(object, &private->settings);
	TRY(backend_share_maps(private->backend, object->obj));
	int result = probes_bpf__load(object);
	if (result < 0)
		return loader_load_error(-result, "load the probe program");

	programs->asked_fd = bpf_map__fd(object->maps.asked);
	struct recogniser *recogniser = &programs->recogniser;
	if (!(programs->state = map_array(private, object->maps.state)) ||
	    !(recogniser->steps = map_array(private, object->maps.steps)) ||
	    !(recogniser->edges = map_array(private, object->maps.edges)) ||
	    !(recogniser->code_granules = map_array(private, object->maps.code_granules)) ||
	    !(private->requests = ring_buffer__new(bpf_map__fd(object->maps.requests),
						   queue_request, private, NULL)))
		return loader_error(errno, "map the probe program's tables");
	return bpf_ring_open(&programs->records, bpf_map__fd(object->maps.records),
			     bpf_map__max_entries(object->maps.records));
}

struct error *probe_programs_create(struct backend *backend, const struct probe_settings *settings,
				    struct probe_programs **programs)
{
	TRY(loader_prepare());
	enum uprobe_kind kind = uprobe_best_kind();
	if (kind == UPROBE_PERF && !uprobe_is_supported())
		return error_remedy(error_new("this kernel has no uprobes, or /sys is not mounted"),
				    "use a kernel built with CONFIG_UPROBE_EVENTS");
	struct probe_programs *created = xcalloc(1, sizeof(*created));
	created->kind = kind;
	created->probe_removal = probe_removal_create(kind);
	struct uprobe_links trial_links = {};
	created->may_probe_returns =
		settings->traces_allocations && return_probes_are_safe(kind, &trial_links);
	probe_removal_take(created->probe_removal, &trial_links);
	log_debug("return probes are %s", created->may_probe_returns ? "safe" : "not used");
	created->private = xcalloc(1, sizeof(*created->private));
	created->private->backend = backend;
	created->private->settings = *settings;
	created->private->idle_half_is_empty = true;
	struct error *error = load(created);
	if (error)
		probe_programs_destroy(created);
	else
		*programs = created;
	return error;
}

void probe_programs_destroy(struct probe_programs *programs)
{
	if (!programs)
		return;
	struct programs_private *private = programs->private;
	bpf_ring_close(&programs->records);
	recogniser_deinit(&programs->recogniser);
	ring_buffer__free(private->requests);
	for (size_t i = 0; i < private->mapped_count; i++)
		munmap(private->mapped[i].address, private->mapped[i].size);
	probes_bpf__destroy(private->perf_copy);
	probes_bpf__destroy(private->main);
	probe_removal_destroy(programs->probe_removal);
	vec_free(&private->waiting_requests);
	free(private);
	free(programs);
}

static int load_perf_copy(struct programs_private *private)
{
	SCOPED(kernel_types_deinit) struct kernel_types types = {};
	struct probes_bpf *copy = probes_bpf__open_opts(kernel_types_init(&types));
	if (!copy)
		return -errno;
	kernel_types_narrow(&types, copy->obj);
	configure(copy, private, UPROBE_PERF);
	int result = 0;
	struct bpf_map *map;
	bpf_object__for_each_map(map, copy->obj)
	{
		// A table of programs belongs to programs of one attach type.
		if (result == 0 && !bpf_map__is_internal(map) && map != copy->maps.no_programs)
			result = bpf_map__reuse_fd(
				map, bpf_object__find_map_fd_by_name(private->main->obj,
								     bpf_map__name(map)));
	}
	if (result == 0 && (result = probes_bpf__load(copy)) == 0)
	private->perf_copy = copy;
	else probes_bpf__destroy(copy);
	return result;
}

int probe_programs_fd(struct probe_programs *programs, enum uprobe_kind kind)
{
	struct programs_private *private = programs->private;
	if (kind == programs->kind)
		return bpf_program__fd(private->main->progs.on_probe);
	int result = private->perf_copy ? 0 : load_perf_copy(private);
	return result < 0 ? result : bpf_program__fd(private->perf_copy->progs.on_probe);
}

bool probe_programs_set_site(struct probe_programs *programs, uint32_t index,
			     const struct probe_site *site)
{
	int fd = bpf_map__fd(programs->private->main->maps.sites);
	return bpf_map_update_elem(fd, &index, site, BPF_ANY) == 0;
}

int probe_programs_request_fd(const struct probe_programs *programs)
{
	return ring_buffer__epoll_fd(programs->private->requests);
}

bool probe_programs_next_request(struct probe_programs *programs, struct probe_request *request)
{
	struct programs_private *private = programs->private;
	if (private->next_request == private->waiting_requests.count) {
		private->next_request = private->waiting_requests.count = 0;
		ring_buffer__consume(private->requests);
		if (private->waiting_requests.count == 0)
			return false;
	}
	*request = private->waiting_requests.items[private->next_request++];
	return true;
}

void probe_programs_answered(struct probe_programs *programs, const struct probe_request *request)
{
	uint32_t unused = 0;
	bpf_map_update_elem(bpf_map__fd(programs->private->main->maps.answered), &request->key,
			    &unused, BPF_ANY);
}

// Empties a hash map, a batch at a time. Start with `struct batches batches = { map };`.
struct batches {
	const struct bpf_map *map;
	uint32_t position;
	bool has_begun, has_ended;
};

static bool take_batch(struct batches *batches, void *keys, void *values, uint32_t *count)
{
	if (batches->has_ended)
		return false;
	*count = BATCH_ENTRIES;
	int result = bpf_map_lookup_and_delete_batch(bpf_map__fd(batches->map),
						     batches->has_begun ? &batches->position : NULL,
						     &batches->position, keys, values, count, NULL);
	batches->has_begun = true;
	batches->has_ended = result < 0;
	return result == 0 || result == -ENOENT;
}

static bool wait_for_tallying(struct probe_state *state, int64_t patience_ns)
{
	int64_t deadline_ns = clock_now_ns() + patience_ns;
	for (size_t i = 0; i < PROBE_CPUS; i++)
		while (SHARED_READ(state->cpus[i].tallying) != 0) {
			if (clock_now_ns() > deadline_ns)
				return false;
			sched_yield();
		}
	return true;
}

struct tally_visitor {
	void (*visit)(void *context, const struct tally_key *key, const struct probe_total *total);
	void *context;
};

static void empty_idle_half(struct probe_programs *programs, int64_t patience_ns,
			    const struct tally_visitor *visitor)
{
	struct programs_private *private = programs->private;
	if (private->idle_half_is_empty || !wait_for_tallying(programs->state, patience_ns))
		return;
	AUTO_FREE struct tally_key *keys = xcalloc(BATCH_ENTRIES, sizeof(*keys));
	AUTO_FREE struct probe_total *totals = xcalloc(BATCH_ENTRIES, sizeof(*totals));
	struct batches batches = { programs->state->tally_half ? private->main->maps.even_tallies
							       : private->main->maps.odd_tallies };
	for (uint32_t count; take_batch(&batches, keys, totals, &count);)
		for (uint32_t i = 0; i < count; i++)
			visitor->visit(visitor->context, &keys[i], &totals[i]);
	private->idle_half_is_empty = true;
}

static void take_lost(struct probe_programs *programs, const struct tally_visitor *visitor)
{
	for (unsigned series = 0; series < LIMIT_PROBE_SERIES; series++) {
		for (unsigned bucket = 0; bucket < PROBE_BUCKETS; bucket++) {
			struct probe_total *lost = &programs->state->lost[series][bucket];
			struct probe_total *taken = &programs->private->taken_lost[series][bucket];
			struct probe_total now = { SHARED_READ(lost->count),
						   SHARED_READ(lost->sum) };
			struct probe_total added = { now.count - taken->count,
						     (uint64_t)now.sum - taken->sum };
			struct tally_key key = { .series = series, .bucket = bucket };
			if (added.count || added.sum)
				visitor->visit(visitor->context, &key, &added);
			*taken = now;
		}
	}
}

void probe_programs_take_tallies(struct probe_programs *programs, bool to_the_end,
				 void (*visit)(void *context, const struct tally_key *key,
					       const struct probe_total *total),
				 void *context)
{
	const struct tally_visitor visitor = { visit, context };
	int64_t patience_ns = to_the_end ? FINAL_WAIT_NS : BRIEF_WAIT_NS;
	empty_idle_half(programs, patience_ns, &visitor);
	if (programs->private->idle_half_is_empty) {
		SHARED_WRITE(programs->state->tally_half, !programs->state->tally_half);
		programs->private->idle_half_is_empty = false;
		empty_idle_half(programs, patience_ns, &visitor);
	}
	take_lost(programs, &visitor);
}

void probe_programs_take_spills(struct probe_programs *programs,
				void (*visit)(void *context, const struct spill_key *key,
					      const struct spilled_block *spilled),
				void *context)
{
	AUTO_FREE struct spill_key *keys = xcalloc(BATCH_ENTRIES, sizeof(*keys));
	AUTO_FREE struct spilled_block *spills = xcalloc(BATCH_ENTRIES, sizeof(*spills));
	struct batches batches = { programs->private->main->maps.spills };
	for (uint32_t count; take_batch(&batches, keys, spills, &count);)
		for (uint32_t i = 0; i < count; i++)
			visit(context, &keys[i], &spills[i]);
}
