// SPDX-License-Identifier: MIT
// Uses cprof/marks.h, as C and as C++. "marks COUNT" times that many marks instead.
#include <cprof/marks.h>
#include <pthread.h>
#include <stdlib.h>

#include "common.h"

// The kernel maps the pages around one that is read, so this one is kept far from the others.
static const struct {
	char before[1 << 17], text[16], after[1 << 17];
} untouched = { "", "untouched", "" };

FRAME static void tick(void)
{
	NO_TAIL_CALL();
}

FRAME static void inside(void)
{
	BURN(0.1);
}

FRAME static void outside(void)
{
	BURN(0.1);
}

FRAME static void *nest(void *unused)
{
	for (int i = 0; i < 3; i++) {
		CPROF_BEGIN("same");
		CPROF_BEGIN("same");
		usleep(1000);
		CPROF_END("same");
		usleep(1000);
		CPROF_END("same");
	}
	return unused;
}

FRAME static void label_at_run_time(void)
{
	for (int i = 0; i < 4; i++) {
		char label[32];
		snprintf(label, sizeof(label), "request %d", i % 2);
		CPROF_MARK(label);
		tick();
	}
}

static int time_marks(long count)
{
	double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
	for (long i = 0; i < count; i++)
		CPROF_MARK("timed");
	printf("%.2f\n", (seconds_on(CLOCK_THREAD_CPUTIME_ID) - start) * 1e9 / (double)count);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc > 2) {
		CPROF_BEGIN("waiting");
		say_ready();
		wait_for_go();
		CPROF_END("waiting");
	}
	if (argc > 1)
		return time_marks(strtol(argv[1], NULL, 10));
	CPROF_MARK(untouched.text);
	CPROF_END("never begun");
	label_at_run_time();
	pthread_t thread;
	pthread_create(&thread, NULL, nest, NULL);
	nest(NULL);
	pthread_join(thread, NULL);
	outside();
	CPROF_BEGIN("work");
	inside();
	CPROF_END("work");
	CPROF_BEGIN("never ended");
	return 0;
}
