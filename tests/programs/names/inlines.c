// SPDX-License-Identifier: MIT
// main -> host -> middle (inlined) -> inner (inlined) -> leaf. Tests find lines by their comments.
#include <stdlib.h>

#include "common.h"

#define INLINED static inline __attribute__((always_inline))

static volatile int rounds = 1;

static FRAME void leaf(double seconds)
{
	BURN(seconds);
}

INLINED void inner(double seconds)
{
	for (int i = 0; i < rounds; i++)
		leaf(seconds); // calls leaf
}

INLINED void middle(double seconds)
{
	if (rounds > 1)
		puts("more");
	inner(seconds); // calls inner
}

FRAME void host(double seconds)
{
	middle(seconds); // calls middle
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	if (argc > 2) {
		say_ready();
		wait_for_go();
	}
	host(argc > 1 ? strtod(argv[1], NULL) : 0.1); // calls host
	return 0;
}
