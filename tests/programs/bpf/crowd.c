// SPDX-License-Identifier: MIT
// Starts idle threads, says "ready", and at each byte of input has one thread work for a moment and
// says "done". Usage: crowd THREADS [leaderless]. With the last, the main thread exits first.
#include <pthread.h>
#include <stdlib.h>

#include "common.h"

FRAME static void *idle(void *unused)
{
	for (;;)
		pause();
}

FRAME static void *serve(void *unused)
{
	say_ready();
	while (wait_for_go()) {
		BURN(0.2);
		puts("done");
		fflush(stdout);
	}
	exit(0);
}

int main(int argc, char **argv)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 10);
	pthread_t thread;
	for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--) {
		if (pthread_create(&thread, &attributes, idle, NULL) != 0)
			return 1;
	}
	if (pthread_create(&thread, NULL, serve, NULL) != 0)
		return 1;
	if (argc > 2)
		pthread_exit(NULL);
	pthread_join(thread, NULL);
}
