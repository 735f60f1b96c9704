// SPDX-License-Identifier: MIT
// Stands between input and everything that uses a profile: what passes has no index, enum or time
// out of range.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum check_policy {
	REFUSE_BAD_ROWS,
	DROP_BAD_TIMELINE_ROWS, // and count that as damage
};

// For a profile whose tables were filled directly. Also builds the indexes that profile_add_*()
// use.
MUST_USE struct error *profile_check(struct profile *profile, enum check_policy policy);

// Puts each thread's samples, and the heap points, in time order if they are not.
void profile_order_timeline(struct profile *profile);

MUST_USE struct error *check_name_length(size_t bytes);
MUST_USE struct error *check_stack_depth(size_t frames);
