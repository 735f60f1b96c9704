// SPDX-License-Identifier: MIT
// Works out, once for each file, which probes it is to have. Belongs to one thread at a time.
#pragma once

#include "attach/probe/programs.h"
#include "record/options.h"
#include "record/probe/binary.h"
#include "record/probe/bulletin.h"
#include "record/probe/spec.h"

// A function whose real code each process chooses by running a resolver.
struct planned_ifunc {
	struct plan *plan;
	const struct probe_spec *spec;
	char *name;
	uint64_t resolver_svma;
	bool is_resolved;
};

struct plan {
	char *path;
	// Their cookies hold only the site. More are added as ifuncs and return sites are found.
	VEC(struct uprobe) probes;
	struct map placed; // keeps a probe from being planned twice
	bool has_allocator, has_loader, has_ifuncs;
};

struct planner {
	const struct record_options *options;
	const struct probe_specs *specs;
	struct probe_programs *programs;
	struct bulletin *bulletin;
	struct debug_search search;
	struct finder *finder;

	struct map plans;
	VEC(struct probe_site) sites;
	VEC(struct planned_ifunc) ifuncs;
	// For each spec: whether some file has it, and why one that has it cannot be probed.
	bool *is_found;
	struct error **problems;
};

void planner_init(struct planner *planner, const struct record_options *options,
		  const struct probe_specs *specs, struct probe_programs *programs,
		  struct bulletin *bulletin);
void planner_deinit(struct planner *planner);

// The plan lasts as long as the planner. It is empty for what is not an ELF file.
struct plan *planner_plan(struct planner *planner, const struct binary_source *source);

// These add to the plan of the file, and fail if the offset is not in its code.
bool planner_add_implementation(struct planner *planner, const struct binary_source *source,
				struct planned_ifunc *ifunc, uint64_t file_offset);
bool planner_add_return_site(struct planner *planner, const struct binary_source *source,
			     uint32_t asking_site, uint64_t file_offset);
