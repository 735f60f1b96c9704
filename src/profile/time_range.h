// SPDX-License-Identifier: MIT
// --from, --to and --last: as typed, and as resolved against an input.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum time_point_kind {
	TIME_UNSET,
	TIME_OFFSET, // ns from the start of the input
	TIME_OF_DAY, // ns from local midnight; the latest such time in the input
	TIME_UNIX,
};

struct time_point {
	enum time_point_kind kind;
	int64_t ns;
};

// All zeros is everything.
struct time_range {
	struct time_point from, to;
	int64_t last_ns;
};

// Nanoseconds from the start of a profile; `to_ns` is outside.
struct time_window {
	int64_t from_ns, to_ns;
};

#define WHOLE_TIME ((struct time_window){ INT64_MIN, INT64_MAX })

MUST_USE struct error *time_point_parse(const char *text, struct time_point *point);
// "T..T", where either side may be empty.
MUST_USE struct error *time_range_parse(const char *text, struct time_range *range);
MUST_USE struct error *time_range_resolve(const struct time_range *range, int64_t start_unix_ns,
					  int64_t duration_ns, struct time_window *window);
bool time_range_is_whole(const struct time_range *range);

// An ISO 8601 date and time; local, unless it has an offset.
bool time_parse_iso(const char *text, int64_t *unix_ns);
