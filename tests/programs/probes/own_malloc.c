// SPDX-License-Identifier: MIT
// Replaces the C library's allocator. With -DUNKNOWN_NAMES, has one that nothing could recognise.
#include <stddef.h>
#include <string.h>

#include "common.h"

#ifdef UNKNOWN_NAMES
#define malloc take
#define free give_back
#define calloc take_zeroed
#define realloc take_again
#endif

static _Alignas(16) char arena[1 << 20];
static size_t used;
static void *volatile block;

FRAME void *malloc(size_t size)
{
	size_t start = used;
	used += (size + 15) & ~(size_t)15;
	return used <= sizeof(arena) ? arena + start : NULL;
}

FRAME void free(void *old)
{
	NO_TAIL_CALL();
}

FRAME void *calloc(size_t count, size_t size)
{
	return malloc(count * size);
}

FRAME void *realloc(void *old, size_t size)
{
	void *moved = malloc(size);
	if (moved && old)
		memmove(moved, old, size);
	free(old);
	return moved;
}

FRAME static void by_each(void)
{
	free(malloc(100));
	block = calloc(10, 20);
	block = realloc(malloc(300), 400);
}

int main(void)
{
	by_each();
	return 0;
}
