// SPDX-License-Identifier: MIT
// Two threads pass a byte back and forth through pipes. Prints the nanoseconds of a round trip.
// Usage: ping_pong SECONDS [REST_SECONDS]. With the second, they then both rest, and one of them
// does so in the very read that it has been spinning through, but for another caller.
#include <pthread.h>
#include <stdlib.h>

#include "common.h"

static int there[2], back[2];

FRAME static int receive(int fd)
{
	char byte = 0;
	return read(fd, &byte, 1) == 1 && byte;
}

FRAME static void send(int fd, char byte)
{
	if (write(fd, &byte, 1) != 1)
		exit(1);
}

FRAME static void answer(void)
{
	while (receive(there[0]))
		send(back[1], 1);
}

FRAME static void await_end(void)
{
	receive(there[0]);
	NO_TAIL_CALL();
}

FRAME static void *partner(void *unused)
{
	answer();
	await_end();
	return NULL;
}

FRAME static double ask(double seconds)
{
	double start = seconds_on(CLOCK_MONOTONIC), elapsed;
	long trips = 0;
	do {
		for (int i = 0; i < 100; i++, trips++) {
			send(there[1], 1);
			receive(back[0]);
		}
	} while ((elapsed = seconds_on(CLOCK_MONOTONIC) - start) < seconds);
	return elapsed / (double)trips;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	if (argc < 2 || pipe(there) != 0 || pipe(back) != 0 ||
	    pthread_create(&thread, NULL, partner, NULL) != 0)
		return 1;
	printf("%.0f\n", ask(strtod(argv[1], NULL)) * 1e9);
	send(there[1], 0);
	usleep(argc > 2 ? (useconds_t)(strtod(argv[2], NULL) * 1e6) : 0);
	send(there[1], 0);
	pthread_join(thread, NULL);
	return 0;
}
