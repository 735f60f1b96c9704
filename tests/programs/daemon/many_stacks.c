// SPDX-License-Identifier: MIT
// Hardly ever shows the same stack twice. Usage: many_stacks SECONDS
#include <stdlib.h>

#include "common.h"

enum {
	DEPTH = 20
};

static void descend(unsigned path, int depth);

FRAME static void left(unsigned path, int depth)
{
	descend(path, depth);
	NO_TAIL_CALL();
}

FRAME static void right(unsigned path, int depth)
{
	descend(path, depth);
	NO_TAIL_CALL();
}

static void descend(unsigned path, int depth)
{
	if (depth > 0)
		(path & 1 ? left : right)(path >> 1, depth - 1);
	else
		for (int turn = 0; turn < 20000; turn++)
			__asm__ volatile("");
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
	for (unsigned path = 0; seconds_on(CLOCK_THREAD_CPUTIME_ID) < seconds; path++)
		descend(path, DEPTH);
	return 0;
}
