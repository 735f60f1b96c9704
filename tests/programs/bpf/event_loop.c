// SPDX-License-Identifier: MIT
// An event loop that does as its script says, a letter for each turn, and then ends.
// Usage: event_loop poll|ppoll|select|epoll|io_uring|beat SCRIPT. A capital P first polls before
// it.
//
//	.  wait for 10 ms	i  stay idle for a long time	b  turn at full speed for as long
//	c  compute for as long	s  sleep for as long		p  poll for as long, in a handler
//	r  the same, in many short polls
//	g  say "ready", and block in a handler until a byte comes
//	w  say "ready", and stay idle until a byte comes
//	G  as g, but before the loop begins
#include <linux/io_uring.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "common.h"

enum {
	LONG_MS = 400,
	SHORT_MS = 10,
};

static const char *family;
static int quiet_fd, loop_fd;

FRAME static void beat(void)
{
	NO_TAIL_CALL();
}

// The next two have frames of one size and call the same wrapper with the same arguments, so only a
// return address tells them apart.
FRAME static void poll_in_loop(int fd, int timeout_ms)
{
	struct pollfd interest = { .fd = fd, .events = POLLIN };
	poll(&interest, 1, timeout_ms);
}

FRAME static void poll_in_handler(int fd, int timeout_ms)
{
	struct pollfd interest = { .fd = fd, .events = POLLIN };
	poll(&interest, 1, timeout_ms);
}

FRAME static void retry_in_handler(void)
{
	for (int i = 0; i < LONG_MS / SHORT_MS; i++)
		poll_in_handler(quiet_fd, SHORT_MS);
}

static inline __attribute__((always_inline)) void wait_for_events(int fd, int timeout_ms)
{
	if (strcmp(family, "poll") == 0) {
		poll_in_loop(fd, timeout_ms);
	} else if (strcmp(family, "ppoll") == 0) {
		struct pollfd interest = { .fd = fd, .events = POLLIN };
		ppoll(&interest, 1, &(struct timespec){ 0, timeout_ms * 1000000L }, NULL);
	} else if (strcmp(family, "select") == 0) {
		select(0, NULL, NULL, NULL, &(struct timeval){ 0, timeout_ms * 1000L });
	} else if (strcmp(family, "epoll") == 0) {
		struct epoll_event event = { .events = EPOLLIN };
		epoll_ctl(loop_fd, EPOLL_CTL_ADD, fd, &event);
		epoll_wait(loop_fd, &event, 1, timeout_ms);
	} else if (strcmp(family, "io_uring") == 0) {
		struct __kernel_timespec timeout = { 0, timeout_ms * 1000000L };
		struct io_uring_getevents_arg argument = { .ts = (unsigned long)&timeout };
		syscall(SYS_io_uring_enter, loop_fd, 0, 1,
			IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &argument, sizeof(argument));
	} else {
		beat();
		usleep(timeout_ms * 1000);
	}
}

FRAME static void compute_in_handler(void)
{
	double until = seconds_on(CLOCK_MONOTONIC) + LONG_MS / 1e3;
	while (seconds_on(CLOCK_MONOTONIC) < until)
		continue;
}

FRAME static void sleep_in_handler(void)
{
	usleep(LONG_MS * 1000);
	NO_TAIL_CALL();
}

FRAME static void read_in_handler(void)
{
	say_ready();
	wait_for_go();
	NO_TAIL_CALL();
}

FRAME static void run_loop(const char *script)
{
	for (; *script; script++) {
		double until = seconds_on(CLOCK_MONOTONIC) + (*script == 'b' ? LONG_MS / 1e3 : 0);
		int timeout_ms = *script == 'b' ? 0 : *script == 'i' ? LONG_MS : SHORT_MS;
		if (*script == 'w')
			say_ready();
		do
			wait_for_events(*script == 'w' ? STDIN_FILENO : quiet_fd,
					*script == 'w' ? -1 : timeout_ms);
		while (seconds_on(CLOCK_MONOTONIC) < until);

		if (*script == 'c')
			compute_in_handler();
		else if (*script == 's')
			sleep_in_handler();
		else if (*script == 'p')
			poll_in_handler(quiet_fd, LONG_MS);
		else if (*script == 'r')
			retry_in_handler();
		else if (*script == 'g')
			read_in_handler();
	}
}

int main(int argc, char **argv)
{
	int quiet[2];
	if (argc != 3 || pipe(quiet) != 0)
		return 2;
	family = argv[1];
	quiet_fd = quiet[0];
	struct io_uring_params parameters = {};
	loop_fd = strcmp(family, "io_uring") == 0 ? (int)syscall(SYS_io_uring_setup, 1, &parameters)
						  : epoll_create1(0);
	if (loop_fd < 0)
		return 77;
	const char *script = argv[2];
	if (*script == 'P') {
		poll_in_handler(quiet_fd, SHORT_MS);
		sleep_in_handler();
	}
	if (*script == 'G')
		read_in_handler();
	run_loop(script);
	return 0;
}
