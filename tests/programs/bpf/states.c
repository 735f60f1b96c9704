// SPDX-License-Identifier: MIT
// Spends time in each state that a thread can wait in, and in waits far shorter than a tick. Prints
// the seconds that its own clock gave each function.
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "common.h"

#define TIMED(total, call)                                                                         \
	do {                                                                                       \
		double start = seconds_on(CLOCK_MONOTONIC);                                        \
		call;                                                                              \
		(total) += seconds_on(CLOCK_MONOTONIC) - start;                                    \
	} while (0)

// These two have frames of one size, so only their return addresses differ.
FRAME static void short_nap(void)
{
	usleep(30);
	NO_TAIL_CALL();
}

FRAME static void long_nap(void)
{
	usleep(250);
	NO_TAIL_CALL();
}

FRAME static void await_vfork(void)
{
	// NOLINTBEGIN(clang-analyzer-*fork): the parent is meant to be held
	if (vfork() == 0) {
		usleep(200000);
		_exit(0);
	}
	// NOLINTEND(clang-analyzer-*fork)
	wait(NULL);
	NO_TAIL_CALL();
}

FRAME static void be_stopped(void)
{
	pid_t parent = getpid();
	if (fork() == 0) {
		for (;;) {
			usleep(200000);
			kill(parent, SIGCONT);
			if (getppid() != parent)
				_exit(0);
		}
	}
	raise(SIGSTOP);
	NO_TAIL_CALL();
}

int main(void)
{
	double short_naps = 0, long_naps = 0, vforked = 0, stopped = 0;
	while (short_naps + long_naps < 1.5) {
		TIMED(short_naps, short_nap());
		TIMED(long_naps, long_nap());
	}
	TIMED(vforked, await_vfork());
	TIMED(stopped, be_stopped());
	printf("short_nap %f\nlong_nap %f\nawait_vfork %f\nbe_stopped %f\n", short_naps, long_naps,
	       vforked, stopped);
	return 0;
}
