// SPDX-License-Identifier: MIT
// churn THREADS COUNT [wait]: each thread makes and frees COUNT blocks at 20 frames, of 16 to 79
// bytes in turn. Prints the CPU time that one pair took, in nanoseconds.
#include <pthread.h>
#include <stdlib.h>

#include "common.h"

enum {
	DEPTH = 16, // with the frames of the thread's start, 20
	MOST_THREADS = 64,
};

static long count;

FRAME static void allocate(long index)
{
	void *volatile block = malloc(16 + index % 64);
	free(block);
	NO_TAIL_CALL();
}

FRAME static void descend(int depth)
{
	if (depth > 1)
		descend(depth - 1);
	for (long i = 0; depth == 1 && i < count; i++)
		allocate(i);
	NO_TAIL_CALL();
}

FRAME static void *work(void *seconds)
{
	double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
	descend(DEPTH);
	*(double *)seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
	return NULL;
}

int main(int argc, char **argv)
{
	long thread_count = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
	if (thread_count < 1 || thread_count > MOST_THREADS)
		return 2;
	count = strtol(argv[2], NULL, 10);
	if (argc > 3) {
		say_ready();
		wait_for_go();
	}
	pthread_t threads[MOST_THREADS];
	double seconds[MOST_THREADS], total = 0;
	for (long i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, work, &seconds[i]);
	for (long i = 0; i < thread_count; i++) {
		pthread_join(threads[i], NULL);
		total += seconds[i];
	}
	printf("%.1f\n", total * 1e9 / (double)(count * thread_count));
	return 0;
}
