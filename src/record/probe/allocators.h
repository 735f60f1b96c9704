// SPDX-License-Identifier: MIT
// The functions that allocate and free, by name, and what their arguments mean.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum allocator_kind {
	ALLOCATOR_C,
	ALLOCATOR_RESULT_IN_MEMORY, // posix_memalign
	ALLOCATOR_IN_PLACE,	    // xallocx
	ALLOCATOR_NEW,		    // may throw
	ALLOCATOR_FREE,
	ALLOCATOR_DELETE,
	ALLOCATOR_WRAPPER, // strdup: not probed, but its caller is the one that is charged
	ALLOCATOR_FOREIGN, // the sign of an allocator whose own functions are not traced
};

enum {
	NO_ARGUMENT = -1
};

struct allocator {
	const char *name;
	enum allocator_kind kind;
	int8_t size, factor, block; // numbers of arguments
	uint8_t level;		    // it may be built on those of its own level or below
};

// `symbol` is as the linker knows it. Returns NULL for any other function.
const struct allocator *allocator_find(const char *symbol);
