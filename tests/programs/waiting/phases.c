// SPDX-License-Identifier: MIT
// Programs whose wall time is known from their own clock.
#include <poll.h>
#include <sched.h>

#include "attaching/scenes.h"

FRAME static void computing(void)
{
	BURN(0.04);
}

FRAME static void sleeping(void)
{
	usleep(100000);
	NO_TAIL_CALL();
}

FRAME static void polling(void)
{
	for (int i = 0; i < 20; i++)
		poll(NULL, 0, 3);
}

// Goes through the three in turn for so many rounds, and prints the seconds spent in each.
static void shares(char **arguments)
{
	void (*const phases[])(void) = { computing, sleeping, polling };
	double seconds[3] = {};
	for (long round = strtol(arguments[0], NULL, 10); round > 0; round--) {
		for (int i = 0; i < 3; i++) {
			double before = seconds_on(CLOCK_MONOTONIC);
			phases[i]();
			seconds[i] += seconds_on(CLOCK_MONOTONIC) - before;
		}
	}
	printf("%f %f %f\n", seconds[0], seconds[1], seconds[2]);
}

FRAME static void idle(char **arguments)
{
	start_idle_threads(strtol(arguments[0], NULL, 10));
	say_ready();
	wait_for_go();
	NO_TAIL_CALL();
}

FRAME static void *dozing(void *unused)
{
	for (;;)
		usleep(300000 + random() % 200000);
}

FRAME static void doze(char **arguments)
{
	for (long count = strtol(arguments[0], NULL, 10); count > 0; count--)
		start_thread(NULL, dozing, NULL);
	say_ready();
	wait_for_go();
}

FRAME static void *contending(void *seconds)
{
	double before = seconds_on(CLOCK_MONOTONIC);
	BURN(0.2);
	*(double *)seconds = seconds_on(CLOCK_MONOTONIC) - before;
	return NULL;
}

// Three threads share one CPU. Prints their wall time together.
static void contended(char **arguments)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	double seconds[3];
	pthread_t threads[3];
	for (int i = 0; i < 3; i++)
		threads[i] = start_thread(NULL, contending, &seconds[i]);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	printf("%f\n", seconds[0] + seconds[1] + seconds[2]);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "shares", shares },
		{ "idle", idle },
		{ "doze", doze },
		{ "contended", contended },
		{},
	};
	return play_scene(scenes, argv);
}
