// SPDX-License-Identifier: MIT
// Spends its time in libc, the vDSO and the kernel.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

static char from[1 << 20], to[1 << 20];
static volatile size_t size = sizeof(to);
static void *volatile block;

#define REPEAT(name, turns, step)                                                                  \
	static FRAME void name(void)                                                               \
	{                                                                                          \
		double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.08;                         \
		while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < until)                                \
			for (int turn = 0; turn < (turns); turn++) {                               \
				step;                                                              \
				__asm__ volatile("" : : "r"(to), "r"(from) : "memory");            \
			}                                                                          \
	}

static int zeros;

REPEAT(allocating, 10000, free(block = malloc(4000)))
REPEAT(copying, 10, memcpy(to, from, size))
REPEAT(timing, 10000, seconds_on(CLOCK_MONOTONIC))
REPEAT(reading, 10, if (read(zeros, to, size) < 0) abort())

int main(void)
{
	zeros = open("/dev/zero", O_RDONLY);
	allocating();
	copying();
	timing();
	reading();
	return 0;
}
