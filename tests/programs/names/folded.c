// SPDX-License-Identifier: MIT
// Two functions with the same code, for the linker to fold.
#include "common.h"

FRAME void second(void)
{
	for (int turn = 0; turn < 100000; turn++)
		__asm__ volatile("");
}

FRAME void first(void)
{
	for (int turn = 0; turn < 100000; turn++)
		__asm__ volatile("");
}

int main(void)
{
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < 0.1) {
		first();
		second();
	}
	return 0;
}
