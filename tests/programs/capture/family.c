// SPDX-License-Identifier: MIT
// Uses CPU time in a named thread, a forked child and an executed program, a known amount in each.
// Usage: family PROGRAM [ARG...]
#include <pthread.h>
#include <sys/wait.h>

#include "common.h"

FRAME static void *in_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "first name");
	pthread_setname_np(pthread_self(), "worker");
	BURN(0.2);
	return unused;
}

FRAME static void in_child(void)
{
	BURN(0.2);
}

FRAME static void in_parent(void)
{
	BURN(0.2);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	if (argc < 2 || pthread_create(&thread, NULL, in_thread, NULL) != 0)
		return 2;
	pthread_join(thread, NULL);
	if (fork() == 0) {
		in_child();
		execv(argv[1], argv + 1);
		_exit(1);
	}
	int status;
	wait(&status);
	in_parent();
	return status != 0;
}
