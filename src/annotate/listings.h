// SPDX-License-Identifier: MIT
// The instructions around a function's samples, with their source lines and the names they call.
#pragma once

#include "annotate/disassembler.h"
#include "annotate/sources.h"
#include "symbolize/symbolizer.h"

struct listing_request {
	const struct annotation *annotation;
	struct module *binary;
	struct disassembler *disassembler;
	struct symbolizer *symbolizer;
	struct sources *sources;
};

// One listing for each stretch of code that has samples: the function itself, its cold part, and
// each function that it was inlined into.
struct listings {
	VEC(struct listing) all;
	struct strtab strings;
};

void listings_init(struct listings *listings, const struct listing_request *request);
void listings_deinit(struct listings *listings);
