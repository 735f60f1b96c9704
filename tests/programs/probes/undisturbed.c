// SPDX-License-Identifier: MIT
// Blocks in epoll_wait until its input ends, while a thread allocates, forks and takes signals.
// Exits with 0 if no call failed and no signal went missing or was made up.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "common.h"

static atomic_int should_stop;
static volatile sig_atomic_t received;

static void count_signal(int signal)
{
	received++;
}

static void *keep_busy(void *unused)
{
	for (int sent = 1; !should_stop; sent++) {
		void *volatile block = malloc(100);
		free(block);
		raise(SIGUSR1);
		dlclose(dlopen("libm.so.6", RTLD_NOW));
		int status = 0;
		pid_t child = fork();
		if (child == 0)
			_exit(42);
		if (waitpid(child, &status, WUNTRACED) != child || WEXITSTATUS(status) != 42)
			exit(3);
		if (received != sent)
			exit(4);
		putchar('.');
		fflush(stdout);
		usleep(2000);
	}
	return NULL;
}

int main(void)
{
	signal(SIGUSR1, count_signal);
	int epoll = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
	say_ready();
	pthread_t thread;
	pthread_create(&thread, NULL, keep_busy, NULL);
	if (epoll_wait(epoll, &event, 1, -1) != 1)
		return 2;
	should_stop = 1;
	return pthread_join(thread, NULL);
}
