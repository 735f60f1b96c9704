// SPDX-License-Identifier: MIT
// jemalloc's own interface.
#include <jemalloc/jemalloc.h>
#include <stdlib.h>

#include "common.h"

static void *volatile block;

FRAME static void by_mallocx(void)
{
	block = mallocx(100, 0);
	dallocx(mallocx(200, 0), 0);
	sdallocx(mallocx(300, MALLOCX_ALIGN(64)), 300, MALLOCX_ALIGN(64));
	NO_TAIL_CALL();
}

FRAME static void by_rallocx(void)
{
	block = rallocx(mallocx(1000, 0), 5000, 0);
}

// The first fits in the block's size class, and the second cannot.
FRAME static void by_xallocx(void)
{
	block = mallocx(100, 0);
	if (xallocx(block, 110, 0, 0) < 110 || xallocx(block, 1000, 0, 0) >= 1000)
		abort();
}

int main(void)
{
	by_mallocx();
	by_rallocx();
	by_xallocx();
	return 0;
}
