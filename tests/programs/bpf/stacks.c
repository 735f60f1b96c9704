// SPDX-License-Identifier: MIT
// Runs spin() on stacks that are hard to copy. Usage: stacks KIND [NUMBER].
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "common.h"

enum {
	OTHER_STACK_BYTES = 1 << 20,
};

static long number;

FRAME static void spin(void)
{
	BURN(0.3);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is the point
FRAME static void descend(long depth)
{
	volatile char padding[240];
	padding[0] = 0;
	if (depth > 1)
		descend(depth - 1);
	else
		spin();
	(void)padding[0];
}

FRAME static void run_deep(void)
{
	descend(number);
	NO_TAIL_CALL();
}

FRAME static void run_holes(void)
{
	char untouched[256 << 10];
	__asm__ volatile("" : : "r"(untouched));
	spin();
	NO_TAIL_CALL();
}

FRAME static void on_signal(int signal)
{
	spin();
	NO_TAIL_CALL();
}

// The number is for sa_flags: i386 has another kind of frame with SA_SIGINFO.
FRAME static void run_signal(void)
{
	static char memory[OTHER_STACK_BYTES];
	stack_t stack = { .ss_sp = memory, .ss_size = sizeof(memory) - 24 };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK | (int)number };
	if (sigaltstack(&stack, NULL) != 0 || sigaction(SIGUSR1, &action, NULL) != 0)
		exit(1);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

FRAME static void run_coroutine(void)
{
	static char memory[OTHER_STACK_BYTES];
	ucontext_t caller, coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = memory, .ss_size = sizeof(memory) };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, run_deep, 0);
	swapcontext(&caller, &coroutine);
}

extern const char __executable_start[];

// Puts a return probe on descend(), as another tool might.
FRAME static void run_return_probe(void)
{
	char type[16] = "";
	int type_fd = open("/sys/bus/event_source/devices/uprobe/type", O_RDONLY);
	if (read(type_fd, type, sizeof(type) - 1) <= 0)
		exit(1);
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = strtoul(type, NULL, 10),
		.config = 1,
		.config1 = (uintptr_t) "/proc/self/exe",
		.config2 = (uintptr_t)descend - (uintptr_t)__executable_start,
	};
	int probe_fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	run_deep();
	uint64_t hits = 0;
	if (read(probe_fd, &hits, sizeof(hits)) != sizeof(hits) || hits != (uint64_t)number)
		exit(1);
}

FRAME static void *brief_work(void *unused)
{
	double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.0003;
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < until)
		continue;
	return NULL;
}

FRAME static void lasting_work(void)
{
	brief_work(NULL);
	NO_TAIL_CALL();
}

// Half of the work is done in threads that live for a third of a period.
FRAME static void run_brief_threads(void)
{
	for (long i = 0; i < number; i++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, brief_work, NULL) != 0)
			exit(1);
		pthread_join(thread, NULL);
		lasting_work();
	}
}

FRAME static void *exec_again(void *unused)
{
	execl("/proc/self/exe", "stacks", "deep", "1", NULL);
	exit(1);
}

FRAME static void run_thread_exec(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, exec_again, NULL);
	pthread_join(thread, NULL);
}

FRAME static void run_faults(void)
{
	volatile char *memory = malloc(number * 4096);
	for (long page = 0; page < number; page++)
		memory[page * 4096] = 1;
	free((char *)memory);
}

FRAME static void call_late_library(void)
{
	double (*function)(double) =
		(double (*)(double))dlsym(dlopen("libm.so.6", RTLD_NOW), "tgamma");
	double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.2;
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < until) {
		for (int i = 0; i < 1000; i++)
			function(10.5);
	}
}

// Fills one CPU's ring with mappings, so that the one that matters is lost.
FRAME static void run_flood(void)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	say_ready();
	wait_for_go();
	for (long i = 0; i < number; i++)
		munmap(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
	call_late_library();
	puts("done");
	fflush(stdout);
	wait_for_go();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} kinds[] = {
		{ "deep", run_deep },
		{ "holes", run_holes },
		{ "signal", run_signal },
		{ "coroutine", run_coroutine },
		{ "return-probe", run_return_probe },
		{ "brief-threads", run_brief_threads },
		{ "thread-exec", run_thread_exec },
		{ "faults", run_faults },
		{ "flood", run_flood },
	};
	number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	for (size_t i = 0; argc > 1 && i < sizeof(kinds) / sizeof(kinds[0]); i++) {
		if (strcmp(argv[1], kinds[i].name) == 0) {
			kinds[i].run();
			return 0;
		}
	}
	return 2;
}
