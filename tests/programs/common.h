// SPDX-License-Identifier: MIT
// Shared by the small programs that the tests profile. Compiles as C and as C++.
#pragma once

#include <stdio.h>
#include <time.h>
#include <unistd.h>

// A function that keeps its own frame and name.
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

// After a call, stops it from becoming a jump.
#define NO_TAIL_CALL() __asm__ volatile("")

static inline double seconds_on(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Uses this much of the thread's CPU time in the calling function, however busy the machine is.
#define BURN(seconds)                                                                              \
	do {                                                                                       \
		double burn_until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (seconds);               \
		do {                                                                               \
			for (int turn = 0; turn < 200000; turn++)                                  \
				__asm__ volatile("");                                              \
		} while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < burn_until);                        \
	} while (0)

// Tells the test that it may attach.
static inline void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

// Blocks until the test writes a byte, which gives 1, or closes standard input.
static inline int wait_for_go(void)
{
	char byte;
	return read(STDIN_FILENO, &byte, 1) == 1;
}
