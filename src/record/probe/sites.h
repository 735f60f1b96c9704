// SPDX-License-Identifier: MIT
// What the parts of the planner share.
#pragma once

#include "record/probe/plan.h"

// One file being planned.
struct planning {
	struct planner *planner;
	struct plan *plan;
	struct binary *binary;
};

struct site_place {
	struct code_site code;
	uint64_t semaphore_svma;
	// Sites with one role at one address are the same probe unless this differs.
	uint32_t owner;
	bool with_return;
};

// Returns whether it is new, and could be added.
bool planning_add_site(struct planning *planning, struct probe_site site, struct site_place place);

// A function's argument, at a probe `return_offset` bytes below its return address.
struct probe_operand argument_operand(const struct function_code *code, int number,
				      int32_t return_offset);
struct probe_operand result_operand(const struct function_code *code);
// For struct entry_needs.
uint32_t argument_registers(const struct function_code *code, int number);

// Adds `exit` at each way out of the function. Returns flags for the site at `entry`.
uint32_t planning_add_exits(struct planning *planning, const struct function_code *code,
			    const struct code_site *entry, struct probe_site exit);

void plan_allocators(struct planning *planning);
void plan_specs(struct planning *planning);
void plan_function(struct planning *planning, const struct probe_spec *spec,
		   const struct binary_function *function);
