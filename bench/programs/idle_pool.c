// SPDX-License-Identifier: MIT
// Threads that sleep for ever, or for about so many milliseconds at a time, beside one that wakes
// every 20 ms. Usage: idle_pool THREADS [MILLISECONDS]
#include <pthread.h>
#include <stdlib.h>

#include "common.h"

static long sleep_ms;

FRAME static void *idle(void *unused)
{
	for (;;) {
		if (sleep_ms) // unevenly, so that they drift apart
			usleep(sleep_ms * (750 + random() % 500));
		else
			pause();
	}
}

int main(int argc, char **argv)
{
	alarm(600);
	sleep_ms = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 10);
	pthread_t thread;
	for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--)
		if (pthread_create(&thread, &attributes, idle, NULL) != 0)
			return 1;
	say_ready();
	for (;;)
		usleep(20000);
}
