// SPDX-License-Identifier: MIT
// Spins at the bottom of 30 frames that fill 8 KB of stack, and measures how it is held up.
// Usage: pause gaps SECONDS, which prints the median interruption in nanoseconds,
//        pause work MILLIONS, which prints the seconds that a fixed amount of work took.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "common.h"

enum {
	FRAMES = 30,
	FRAME_BYTES = 256,
	MAX_GAPS = 1 << 18,
	// Far longer than a turn of the loop, and shorter than any interrupt.
	LEAST_GAP_CYCLES = 1500,
};

static uint64_t gaps[MAX_GAPS];

static int compare_gaps(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
	return (first > second) - (first < second);
}

FRAME static void measure_gaps(double seconds)
{
	memset(gaps, 0, sizeof(gaps));
	size_t count = 0;
	double start = seconds_on(CLOCK_MONOTONIC), elapsed;
	uint64_t first = __rdtsc();
	do {
		uint64_t last = __rdtsc();
		for (int turn = 0; turn < 1000000; turn++) {
			uint64_t now = __rdtsc();
			if (now - last > LEAST_GAP_CYCLES && count < MAX_GAPS)
				gaps[count++] = now - last;
			last = now;
		}
	} while ((elapsed = seconds_on(CLOCK_MONOTONIC) - start) < seconds);
	double ns_per_cycle = elapsed * 1e9 / (double)(__rdtsc() - first);
	qsort(gaps, count, sizeof(gaps[0]), compare_gaps);
	uint64_t median = gaps[count / 2];
	printf("%.0f\n", (double)median * ns_per_cycle);
}

FRAME static void measure_work(double millions)
{
	double start = seconds_on(CLOCK_MONOTONIC);
	uint64_t value = 1;
	for (uint64_t turns = (uint64_t)(millions * 1e6); turns > 0; turns--) {
		value = value * 6364136223846793005u + 1;
		__asm__ volatile("" : "+r"(value));
	}
	printf("%f\n", seconds_on(CLOCK_MONOTONIC) - start);
}

FRAME static void descend(int depth, void (*measure)(double), double amount)
{
	volatile char padding[FRAME_BYTES];
	padding[0] = 0;
	if (depth > 1)
		descend(depth - 1, measure, amount);
	else
		measure(amount);
	(void)padding[0];
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	descend(FRAMES, strcmp(argv[1], "gaps") == 0 ? measure_gaps : measure_work,
		strtod(argv[2], NULL));
	return 0;
}
