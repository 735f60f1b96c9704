// SPDX-License-Identifier: MIT
// Names addresses in the background, so that sampling never waits for a symbol table or debug file.
#pragma once

#include "base/error.h"

struct debug_search {
	const char *const *dirs; // --debug-dir
	size_t dir_count;
	bool debuginfod;
};

struct symbolizer;

// Starts nothing until the first address arrives. Fails if an option cannot be honoured.
MUST_USE struct error *symbolizer_create(const struct debug_search *search,
					 struct symbolizer **symbolizer);
// Returns at once, whatever is being loaded.
void symbolizer_destroy(struct symbolizer *symbolizer);
DEFINE_GUARD(struct symbolizer, symbolizer_destroy)

// Lets go of what is held for modules that have not been asked about since the last call.
void symbolizer_sweep(struct symbolizer *symbolizer);

// CPU time used so far by helper processes, living and dead.
int64_t symbolizer_helper_cpu_ns(struct symbolizer *symbolizer);
