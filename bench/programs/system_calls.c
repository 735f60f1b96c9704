// SPDX-License-Identifier: MIT
// Prints the nanoseconds of one system call. Usage: system_calls getppid|epoll_wait.
#include <string.h>
#include <sys/epoll.h>

#include "common.h"

enum {
	CALLS = 2000000,
};

int main(int argc, char **argv)
{
	int loop_fd = argc > 1 && strcmp(argv[1], "epoll_wait") == 0 ? epoll_create1(0) : -1;
	double start = seconds_on(CLOCK_MONOTONIC);
	for (int i = 0; i < CALLS; i++) {
		struct epoll_event event;
		if (loop_fd >= 0)
			epoll_wait(loop_fd, &event, 1, 0);
		else
			getppid();
	}
	printf("%f\n", (seconds_on(CLOCK_MONOTONIC) - start) * 1e9 / CALLS);
	return 0;
}
