// SPDX-License-Identifier: MIT
// Reads the clock in a loop at the bottom of a stack, and measures the gaps that samples leave.
// Usage: stop_gaps SECONDS FRAMES RATE. Prints the median, in microseconds, of the longest gap in
// each of a sampler's periods.
#include <stdlib.h>

#include "common.h"

enum {
	MOST_PERIODS = 100000
};

static double longest[MOST_PERIODS];

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

FRAME static void descend(long frames, size_t periods, double rate)
{
	volatile char locals[256];
	locals[0] = 0;
	if (frames > 0) {
		descend(frames - 1, periods, rate);
		locals[0]++;
		return;
	}
	double start = seconds_on(CLOCK_MONOTONIC), before = start;
	for (size_t period = 0; period < periods; period = (size_t)((before - start) * rate)) {
		double now = seconds_on(CLOCK_MONOTONIC);
		if (now - before > longest[period])
			longest[period] = now - before;
		before = now;
	}
}

int main(int argc, char **argv)
{
	double rate = argc == 4 ? strtod(argv[3], NULL) : 0;
	size_t periods = rate > 0 ? (size_t)(strtod(argv[1], NULL) * rate) : 0;
	if (periods == 0 || periods > MOST_PERIODS)
		return 2;
	descend(strtol(argv[2], NULL, 10), periods, rate);
	qsort(longest, periods, sizeof(*longest), compare);
	printf("%.1f\n", longest[periods / 2] * 1e6);
	return 0;
}
