// SPDX-License-Identifier: MIT
#include "record/probe/plan.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "record/probe/sites.h"

void planner_init(struct planner *planner, const struct record_options *options,
		  const struct probe_specs *specs, struct probe_programs *programs,
		  struct bulletin *bulletin)
{
	*planner = (struct planner){
		.options = options,
		.specs = specs,
		.programs = programs,
		.bulletin = bulletin,
		// The target waits while a file is planned, so nothing is fetched from a server.
		.search = { options->debug_dirs.items, options->debug_dirs.count },
		.is_found = xcalloc(specs->count + 1, sizeof(bool)),
		.problems = xcalloc(specs->count + 1, sizeof(struct error *)),
	};
	bool names_functions = options->debug_dirs.count > 0;
	vec_for_each(spec, specs)
		names_functions |= !spec->provider;
	planner->finder = names_functions ? finder_create(&planner->search) : NULL;
}

void planner_deinit(struct planner *planner)
{
	map_for_each(entry, &planner->plans) {
		struct plan *plan = entry->pointer;
		free(plan->path);
		vec_free(&plan->probes);
		map_deinit(&plan->placed);
		free(plan);
	}
	vec_for_each(ifunc, &planner->ifuncs)
		free(ifunc->name);
	for (size_t i = 0; planner->problems && i < planner->specs->count; i++)
		error_free(planner->problems[i]);
	finder_destroy_guard(&planner->finder);
	map_deinit(&planner->plans);
	vec_free(&planner->sites);
	vec_free(&planner->ifuncs);
	free(planner->is_found);
	free(planner->problems);
}

// Dynamic linkers call this empty function, for debuggers, before and after they load libraries.
static void plan_loader(struct planning *planning)
{
	struct binary_function function;
	for (struct function_cursor cursor = {};
	     binary_next_function(planning->binary, &cursor, &function);) {
		if (!text_equal(function.name, "_dl_debug_state"))
			continue;
		planning->plan->has_loader = true;
		planning_add_site(planning, (struct probe_site){ .role = ROLE_LOADER },
				  (struct site_place){ .code.svma = function.svma });
	}
}

// Probes go on an inode, so two copies of one build have a plan each.
static uint64_t file_key(const struct binary_source *source)
{
	struct stat status = {};
	fstat(source->fd, &status);
	const uint64_t facts[] = {
		status.st_dev,		status.st_ino,
		status.st_size,		status.st_mtim.tv_sec,
		status.st_mtim.tv_nsec, hash_bytes(source->path, strlen(source->path))
	};
	return hash_bytes(facts, sizeof(facts));
}

struct plan *planner_plan(struct planner *planner, const struct binary_source *source)
{
	struct map_entry *entry = map_insert(&planner->plans, file_key(source), NULL);
	if (entry->pointer)
		return entry->pointer;
	struct plan *plan = entry->pointer = xcalloc(1, sizeof(*plan));
	plan->path = xstrdup(source->path);
	if (!elf_has_magic(source->fd))
		return plan;
	SCOPED(binary_deinit) struct binary binary;
	AUTO_ERROR struct error *error = binary_init(&binary, source, planner->finder);
	if (error) {
		bulletin_add_note(planner->bulletin, "nothing in %s is probed: %s", source->path,
				  error->message);
		return plan;
	}
	struct planning planning = { planner, plan, &binary };
	plan_loader(&planning);
	if (planner->options->alloc || planner->options->leaks)
		plan_allocators(&planning);
	plan_specs(&planning);
	log_debug("%s: %zu probes", plan->path, plan->probes.count);
	return plan;
}

bool planner_add_implementation(struct planner *planner, const struct binary_source *source,
				struct planned_ifunc *ifunc, uint64_t file_offset)
{
	SCOPED(binary_deinit) struct binary binary;
	AUTO_ERROR struct error *error = binary_init(&binary, source, NULL);
	uint64_t svma;
	if (error || !binary_svma(&binary, file_offset, &svma))
		return false;
	ifunc->is_resolved = true;
	const struct probe_spec *spec = ifunc->spec;
	struct binary_function function = binary_function_at(&binary, svma);
	struct planning planning = { planner, planner_plan(planner, source), &binary };
	plan_function(&planning, spec, &function);
	return true;
}

bool planner_add_return_site(struct planner *planner, const struct binary_source *source,
			     uint32_t asking_site, uint64_t file_offset)
{
	SCOPED(binary_deinit) struct binary binary;
	AUTO_ERROR struct error *error = binary_init(&binary, source, NULL);
	struct site_place place = {};
	if (error || !binary_svma(&binary, file_offset, &place.code.svma))
		return false;
	// The address came from the target's stack, and a probe anywhere else could corrupt code.
	uint8_t before[X86_LONGEST_INSTRUCTION];
	struct x86_instruction call;
	size_t size = module_read(binary.module, place.code.svma - sizeof(before), before,
				  sizeof(before));
	if (!x86_call_before(binary.module->arch, before, size, place.code.svma, &call))
		return false;

	struct probe_site site = planner->sites.items[asking_site];
	site.role = site.series ? ROLE_RETURNED : ROLE_ALLOCATED;
	site.flags = (site.flags & (SITE_GO | SITE_LATENCY)) | SITE_IN_CALLER;
	place.code.return_offset = -(int32_t)binary.object->word_bytes;
	place.owner = site.series;
	struct planning planning = { planner, planner_plan(planner, source), &binary };
	planning_add_site(&planning, site, place);
	return true;
}
