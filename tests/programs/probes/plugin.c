// SPDX-License-Identifier: MIT
// A library that allocates as it is loaded. With -DOWN_ALLOCATOR, it has an allocator too.
#include <cprof/marks.h>
#include <stdlib.h>

#include "common.h"

static void *volatile block;

#ifdef OWN_ALLOCATOR
FRAME static void *je_malloc(size_t size)
{
	static char arena[1 << 16];
	static size_t used;
	return arena + (used += size);
}
#define malloc je_malloc
#endif

FRAME void plugin_work(int size)
{
	CPROF_MARK("in the plugin");
	block = malloc(size);
}

__attribute__((constructor)) FRAME static void plugin_start(void)
{
	plugin_work(70);
	NO_TAIL_CALL();
}
