// SPDX-License-Identifier: MIT
// Numbers as people type and read them.
#pragma once

#include <stdint.h>

#include "base/error.h"

// These return usage errors that quote the text.
MUST_USE struct error *parse_integer(const char *text, uint64_t min, uint64_t max, uint64_t *value);
// Not negative, with an optional '%'.
MUST_USE struct error *parse_percent(const char *text, double *percent);
// 250us, 250ms, 1.5s, 5m, 2h, 7d, or bare seconds.
MUST_USE struct error *parse_duration(const char *text, int64_t *ns);
// Bytes, or K, M or G in powers of 1024.
MUST_USE struct error *parse_size(const char *text, uint64_t *bytes);

// Returned by value, for use within one expression: printf("%s", format_size(n).text).
struct short_text {
	char text[40];
};

struct short_text format_duration(int64_t ns);	    // 1.52 s
struct short_text format_size(double bytes);	    // 3.4 MiB
struct short_text format_count(uint64_t count);	    // 1,234,567
struct short_text format_utc_time(int64_t unix_ns); // 2026-01-31T03:10:05.000Z
