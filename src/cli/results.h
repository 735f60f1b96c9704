// SPDX-License-Identifier: MIT
// Where a command's results go: a file, a pipe, or a terminal with colour and a pager.
#pragma once

#include "cli/options.h"
#include "output/destination.h"
#include "output/format.h"

struct results {
	// Set by results_options.
	const char *path;
	bool no_pager;
	// Set by results_open().
	FILE *stream;

	struct destination *destination;
	unsigned page_rows; // 0 unless the text is held back, to see whether it needs a pager
	char *held;
	size_t held_size;
};

extern const struct option_spec results_options[]; // -o, --no-pager
extern const struct option_spec text_options[];	   // --top and the like, for a struct report

// Sets the colour and columns of `report`.
// Fails now if the results could not be written. A reader that goes away ends cprof quietly.
MUST_USE struct error *results_open(struct results *results, const struct format *format,
				    struct report *report);
MUST_USE struct error *results_commit(struct results *results);
// Without a commit, a file is left as it was.
void results_deinit(struct results *results);
