// SPDX-License-Identifier: MIT
// Allocates in known ways, each from a function of its own. With "wait", waits for the test first.
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

enum {
	TIMES = 10
};

static void *volatile block;
static void *volatile older[TIMES];
static volatile size_t too_much = SIZE_MAX / 2 + 4096;

// Each function makes TIMES blocks, and keeps one.
#define SITE(name, expression)                                                                     \
	FRAME static void name(void)                                                               \
	{                                                                                          \
		for (int i = 0; i < TIMES; i++) {                                                  \
			block = (expression);                                                      \
			if (i > 0)                                                                 \
				free(block);                                                       \
		}                                                                                  \
		NO_TAIL_CALL();                                                                    \
	}

static inline __attribute__((always_inline)) void *posix_aligned(size_t alignment, size_t size)
{
	void *result;
	return posix_memalign(&result, alignment, size) == 0 ? result : NULL;
}

SITE(by_malloc, malloc(100))
SITE(by_calloc, calloc(10, 20))
SITE(by_realloc_of_null, realloc(NULL, 300))
SITE(by_reallocarray, reallocarray(NULL, 4, 100))
SITE(by_strdup, strdup("nineteen characters"))
SITE(by_aligned_alloc, aligned_alloc(64, 512))
SITE(by_small_alignment, aligned_alloc(8, 640))
SITE(by_memalign, memalign(128, 700))
SITE(by_posix_memalign, posix_aligned(8, 800))
SITE(by_valloc, valloc(900))
SITE(by_large_malloc, malloc(1 << 20))

FRAME static void by_growing(void)
{
	block = malloc(1000);
	block = realloc(block, 2000);
	block = realloc(block, 300000);
}

FRAME static void by_failing(void)
{
	void *kept = malloc(50);
	if (malloc(too_much) || calloc(too_much, 4) || realloc(kept, too_much) ||
	    reallocarray(kept, too_much, 4) || posix_aligned(64, too_much))
		abort();
	block = kept;
}

FRAME static void *free_elsewhere(void *argument)
{
	free(argument);
	return NULL;
}

FRAME static void *for_another_thread(void)
{
	block = malloc(4000);
	return block;
}

int main(int argc, char **argv)
{
	for (int i = 0; argc > 1 && i < TIMES; i++)
		older[i] = malloc(5000);
	if (argc > 1) {
		say_ready();
		wait_for_go();
	}
	for (int i = 0; i < TIMES; i++)
		free(older[i]);
	by_malloc();
	by_calloc();
	by_realloc_of_null();
	by_reallocarray();
	by_strdup();
	by_aligned_alloc();
	by_small_alignment();
	by_memalign();
	by_posix_memalign();
	by_valloc();
	by_large_malloc();
	by_growing();
	by_failing();
	pthread_t thread;
	pthread_create(&thread, NULL, free_elsewhere, for_another_thread());
	return pthread_join(thread, NULL);
}
