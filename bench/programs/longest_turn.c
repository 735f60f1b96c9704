// SPDX-License-Identifier: MIT
// Preloaded into cprof, prints the longest time in milliseconds that its loop spent between two
// waits, less what it spent waiting for a CPU.
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
	LOOP_DESCRIPTORS = 4, // at least; cprof's other polls have fewer
};

static pid_t loop_tid;
static double woke_ms, longest_ms;

__attribute__((constructor)) static void begin(void)
{
	unsetenv("LD_PRELOAD");
	loop_tid = getpid();
}

__attribute__((destructor)) static void end(void)
{
	if (gettid() == loop_tid)
		printf("%.1f\n", longest_ms);
}

static double unqueued_ms(void)
{
	char line[128] = "", *after_run_time;
	FILE *file = fopen("/proc/thread-self/schedstat", "re");
	if (!file || !fgets(line, sizeof(line), file))
		abort();
	fclose(file);
	strtod(line, &after_run_time);
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + (now.tv_nsec - strtod(after_run_time, NULL)) / 1e6;
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	int (*real_poll)(struct pollfd *, nfds_t, int) = dlsym(RTLD_NEXT, "poll");
	if (nfds < LOOP_DESCRIPTORS || gettid() != loop_tid)
		return real_poll(fds, nfds, timeout);
	double turn_ms = woke_ms ? unqueued_ms() - woke_ms : 0;
	longest_ms = turn_ms > longest_ms ? turn_ms : longest_ms;
	int result = real_poll(fds, nfds, timeout), saved_errno = errno;
	woke_ms = unqueued_ms();
	errno = saved_errno;
	return result;
}
