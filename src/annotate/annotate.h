// SPDX-License-Identifier: MIT
// Joins a function's costs to its sources and its binary, and writes the result.
#pragma once

#include "annotate/sources.h"
#include "symbolize/symbolizer.h"

struct annotate_options {
	bool instructions;
	bool intel_syntax;
	uint64_t context;
	struct source_search sources;
	struct debug_search debug;
};

// What cannot be shown is said, in the text and in a warning. `function` is one of the view's.
MUST_USE struct error *annotate_function(const struct annotate_options *options,
					 const struct view *view, uint32_t function,
					 struct page page);
