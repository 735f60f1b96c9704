// SPDX-License-Identifier: MIT
// Finds the code that a process has already chosen for an ifunc, from the slots that its dynamic
// linker has filled in. Later choices are seen by probes on the resolver.
#pragma once

#include "record/probe/mapped.h"
#include "record/probe/plan.h"

// `home` maps the file that defines it. Returns an address in the process, or 0.
uint64_t ifunc_find_choice(const struct planned_ifunc *ifunc, const struct mapped_files *files,
			   const struct mapping_info *home);
