// SPDX-License-Identifier: MIT
// Two threads that never rest. Says "ready", then the id of the second.
#include <pthread.h>

#include "common.h"

FRAME static void *second(void *unused)
{
	printf("ready\n%d\n", gettid());
	fflush(stdout);
	for (;;)
		BURN(1);
	return unused;
}

FRAME static void first(void)
{
	for (;;)
		BURN(1);
}

int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, second, NULL);
	first();
}
