// SPDX-License-Identifier: MIT
// Says "ready". At each line of input, moves to the CPU of that number, works there for a second
// and says "done".
#include <sched.h>
#include <stdlib.h>

#include "common.h"

// While an emulator is held up, its guest's clocks run on but its timers do not fire. So steps of
// the clock count only if they are short. The naps let it give the other CPU a turn.
FRAME static void run_for_a_second(void)
{
	double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
	for (double total = 0, next_nap = 0; total < 1;) {
		if (total >= next_nap) {
			next_nap += 0.02;
			usleep(100);
		}
		for (int turn = 0; turn < 20000; turn++)
			__asm__ volatile("");
		double now = seconds_on(CLOCK_THREAD_CPUTIME_ID);
		total += now - before < 0.001 ? now - before : 0;
		before = now;
	}
}

FRAME static void first_work(void)
{
	run_for_a_second();
	NO_TAIL_CALL();
}

FRAME static void later_work(void)
{
	run_for_a_second();
	NO_TAIL_CALL();
}

int main(void)
{
	say_ready();
	char line[16];
	for (int turn = 0; fgets(line, sizeof(line), stdin); turn++) {
		cpu_set_t cpus = {};
		CPU_SET(strtol(line, NULL, 10), &cpus);
		if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0)
			return 1;
		if (turn == 0)
			first_work();
		else
			later_work();
		puts("done");
		fflush(stdout);
	}
	return 0;
}
