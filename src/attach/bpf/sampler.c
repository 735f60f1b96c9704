// SPDX-License-Identifier: MIT
#include "attach/bpf/sampler.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "attach/bpf/membership.h"
#include "attach/kernel/kernel_types.h"
#include "attach/kernel/loader.h"
#include "base/clock.h"
#include "sampler.skel.h"

enum {
	// Distinct return addresses in the kernel stacks of wake-ups.
	WAKER_FRAMES = 8192,
};

static void configure_copying(const struct sampler_plan *plan, struct sampler_bpf *programs)
{
	programs->rodata->stack_limit_bytes = plan->request->stack_bytes;
	programs->rodata->kernel_page_bytes = getpagesize();
	programs->rodata->reads_scripts = plan->request->walkers;
	programs->rodata->reads_arguments = plan->request->arguments;
	programs->rodata->ring_count = plan->rings.count;
	programs->rodata->cpus_per_ring = plan->cpus_per_ring;
	bpf_map__set_max_entries(programs->maps.records, plan->rings.bytes);
	bpf_map__set_max_entries(programs->maps.group_records, plan->rings.count);
	bpf_map__set_autocreate(programs->maps.group_records, plan->rings.count > 1);
}

struct error *sampler_load(const struct sampler_plan *plan, struct sampler_bpf **opened)
{
	const struct capture_request *request = plan->request;
	SCOPED(kernel_types_deinit) struct kernel_types types = {};
	struct sampler_bpf *programs = *opened = sampler_bpf__open_opts(kernel_types_init(&types));
	if (!programs)
		return loader_error(errno, "open the BPF programs");
	configure_copying(plan, programs);
	bool has_scripts = request->expects_scripts;
	bpf_program__set_autoload(programs->progs.on_sample,
				  request->frequency_hz > 0 && !has_scripts);
	bpf_program__set_autoload(programs->progs.on_script_sample,
				  request->frequency_hz > 0 && has_scripts);
	bpf_map__set_autocreate(programs->maps.script_codes, has_scripts);
	bpf_map__set_autocreate(programs->maps.described_codes, has_scripts);
	if (request->wall)
		programs->rodata->wall_period_ns = NS_PER_SECOND / request->frequency_hz;
	bpf_program__set_autoload(programs->progs.on_switch, request->wall);
	bpf_program__set_autoload(programs->progs.on_wakeup, request->wall);
	bpf_program__set_autoload(programs->progs.on_waking, request->wakers);
	if (request->wakers)
		bpf_map__set_max_entries(programs->maps.frame_roles, WAKER_FRAMES);
	bpf_program__set_autoload(programs->progs.tell_waits, request->wall);
	TRY(membership_configure(programs, request->target));
	kernel_types_narrow(&types, programs->obj);
	int result = sampler_bpf__load(programs);
	return result < 0 ? loader_load_error(-result, "load the BPF programs") : NULL;
}

struct error *sampler_load_for_scripts(const struct sampler_plan *plan,
				       const struct sampler_bpf *first, struct sampler_bpf **opened)
{
	SCOPED(kernel_types_deinit) struct kernel_types types = {};
	struct sampler_bpf *programs = *opened = sampler_bpf__open_opts(kernel_types_init(&types));
	if (!programs)
		return loader_error(errno, "open the BPF programs");
	kernel_types_narrow(&types, programs->obj);
	configure_copying(plan, programs);
	programs->rodata->reads_scripts = UINT32_MAX;
	struct bpf_program *program;
	bpf_object__for_each_program(program, programs->obj)
		bpf_program__set_autoload(program, program == programs->progs.on_script_sample);
	TRY(sampler_share_maps(first, programs->obj));
	int result = plan->rings.count > 1
			     ? bpf_map__reuse_fd(programs->maps.group_records,
						 bpf_map__fd(first->maps.group_records))
			     : 0;
	result = result ?: bpf_map__reuse_fd(programs->maps.records, bpf_map__fd(first->maps.records))
		?: bpf_map__reuse_fd(programs->maps.bss, bpf_map__fd(first->maps.bss))
		?: bpf_object__load(programs->obj);
	return result < 0 ? loader_load_error(-result, "load the BPF programs") : NULL;
}

struct error *sampler_hand_over(const struct sampler_bpf *first, const struct sampler_bpf *second)
{
	int slot = 0, fd = bpf_program__fd(second->progs.on_script_sample);
	int result =
		bpf_map_update_elem(bpf_map__fd(first->maps.later_sampler), &slot, &fd, BPF_ANY);
	return result < 0 ? loader_error(-result, "switch BPF programs") : NULL;
}

struct error *sampler_attach(struct sampler_bpf *programs, const struct target *target)
{
	TRY(loader_attach(programs->progs.on_switch, &programs->links.on_switch));
	TRY(loader_attach(programs->progs.on_wakeup, &programs->links.on_wakeup));
	TRY(loader_attach(programs->progs.on_waking, &programs->links.on_waking));
	TRY(loader_attach(programs->progs.tell_waits, &programs->links.tell_waits));
	TRY(loader_attach(programs->progs.on_exec, &programs->links.on_exec));
	TRY(loader_attach(programs->progs.on_task_exit, &programs->links.on_task_exit));
	return membership_attach(programs, target);
}

struct error *sampler_share_maps(const struct sampler_bpf *programs, struct bpf_object *object)
{
	const struct bpf_map *shared[] = { programs->maps.traced_tasks, programs->maps.stack_tops,
					   programs->maps.script_plans, programs->maps.script_codes,
					   programs->maps.described_codes };
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++) {
		struct bpf_map *map =
			bpf_object__find_map_by_name(object, bpf_map__name(shared[i]));
		int result = map && bpf_map__autocreate(shared[i])
				     ? bpf_map__reuse_fd(map, bpf_map__fd(shared[i]))
				     : 0;
		if (result < 0)
			return loader_error(-result, "share a BPF map");
	}
	return NULL;
}
