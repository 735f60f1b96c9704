// SPDX-License-Identifier: MIT
// Refuses a PROBE that the target does not have, before anything is launched or probed.
#pragma once

#include "attach/target.h"
#include "record/probe/plan.h"

// A PROBE that names a module which is not there yet is let through, since that may be loaded
// later. So is any PROBE for a cgroup, whose processes come and go.
MUST_USE struct error *preflight_check(struct planner *planner, const struct target *target);
