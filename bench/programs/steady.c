// SPDX-License-Identifier: MIT
// A steady workload: each thread works at the bottom of 30 frames and 8 KB of stack, by turns in
// its own code and in libc. Usage: steady THREADS [spin], where the latter only spins there. Says
// "ready" and runs until it is killed.
#include <pthread.h>
#include <stdlib.h>

#include "common.h"

enum {
	DEPTH = 30,
	FRAME_BYTES = 240,
	NUMBERS = 2000
};

static volatile int only_spins;

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

FRAME static void sort_numbers(int *numbers, unsigned *seed)
{
	while (only_spins)
		continue;
	for (size_t i = 0; i < NUMBERS; i++)
		numbers[i] = rand_r(seed) % 100000;
	qsort(numbers, NUMBERS, sizeof(*numbers), compare);
	NO_TAIL_CALL();
}

FRAME static void descend(int depth, int *numbers, unsigned *seed)
{
	char padding[FRAME_BYTES];
	if (depth > 1)
		descend(depth - 1, numbers, seed);
	else
		sort_numbers(numbers, seed);
	__asm__ volatile("" : : "r"(padding) : "memory");
}

static void *work(void *unused)
{
	int *numbers = calloc(NUMBERS, sizeof(*numbers));
	for (unsigned seed = 1; numbers;)
		descend(DEPTH, numbers, &seed);
	return unused;
}

int main(int argc, char **argv)
{
	only_spins = argc > 2;
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1; left > 1; left--) {
		pthread_t thread;
		pthread_create(&thread, NULL, work, NULL);
	}
	say_ready();
	work(NULL);
}
