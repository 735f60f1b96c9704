// SPDX-License-Identifier: MIT
// Spends 75% of its time in main;work;heavy and 25% in main;work;light.
// Usage: shares [SECONDS]. With 0 it says "ready" and runs until it is killed.
#include <stdlib.h>

#include "common.h"

FRAME static void heavy(void)
{
	BURN(0.03);
}

FRAME static void light(void)
{
	BURN(0.01);
}

FRAME static void work(void)
{
	heavy();
	light();
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 0.4;
	if (seconds == 0)
		say_ready();
	while (seconds == 0 || seconds_on(CLOCK_THREAD_CPUTIME_ID) < seconds)
		work();
	return 0;
}
