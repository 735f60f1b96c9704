// SPDX-License-Identifier: MIT
// Gives each probe mode something exact to count: 100 calls, allocations and markers, of which ten
// blocks are never freed.
#include <stdlib.h>

#include "common.h"

FRAME static void *make_block(void)
{
	void *block = malloc(1000);
	NO_TAIL_CALL();
	return block;
}

int main(void)
{
	for (int i = 0; i < 100; i++) {
		void *block = make_block();
		if (i % 10 != 0)
			free(block);
	}
	return 0;
}
