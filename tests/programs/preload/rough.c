// SPDX-License-Identifier: MIT
// rough ACT...: does what a preloaded library could trip over. A function named leak_* leaves 16
// MiB each time that it runs.
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "common.h"

enum {
	LEAK = 16 << 20,
	THREADS = 4,
	FORKS = 10,
	SMALL_STACK = 32 << 10,
};

static void *volatile kept;
static _Atomic(void *) passed;
static atomic_bool stops;

static void check(int is_well)
{
	if (!is_well)
		abort();
}

#define LEAKER(name)                                                                               \
	FRAME static void name(void)                                                               \
	{                                                                                          \
		errno = 77;                                                                        \
		kept = malloc(LEAK);                                                               \
		check(errno == 77);                                                                \
	}

LEAKER(leak_in_thread)
LEAKER(leak_in_child)
LEAKER(leak_in_handler)
LEAKER(leak_in_coroutine)
LEAKER(leak_without_descriptors)
LEAKER(leak_before_exec)
LEAKER(leak_early)
LEAKER(leak_late)

// Each block is freed by whichever thread comes next.
FRAME static void *pass_blocks(void *unused)
{
	leak_in_thread();
	for (int i = 0; i < 1000 || (!stops && i < 2000); i++)
		free(atomic_exchange(&passed, malloc(100000)));
	return NULL;
}

static void fork_among_threads(void)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, pass_blocks, NULL);
	for (int i = 0; i < FORKS; i++) {
		if (fork() == 0) {
			free(kept);
			leak_in_child();
			_exit(0);
		}
		int status;
		check(wait(&status) > 0 && status == 0);
	}
	stops = 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	free(passed);
}

static void *stack_before_a_hole(void)
{
	char *stack = mmap(NULL, 2 * SMALL_STACK, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(mprotect(stack + SMALL_STACK, SMALL_STACK, PROT_NONE) == 0);
	return stack;
}

static void on_signal(int number)
{
	if (number == SIGUSR1)
		leak_in_handler();
	NO_TAIL_CALL();
}

static void leak_on(char *stack)
{
	ucontext_t back, coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = SMALL_STACK };
	coroutine.uc_link = &back;
	makecontext(&coroutine, leak_in_coroutine, 0);
	swapcontext(&back, &coroutine);
}

static void use_other_stacks(void)
{
	sigaltstack(&(stack_t){ .ss_sp = stack_before_a_hole(), .ss_size = SMALL_STACK }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	leak_on(stack_before_a_hole());
}

// Two coroutines' stacks lie right under the thread's, and then the one in the middle goes.
static void *outlive_neighbour(void *lower_stack)
{
	char *lower = lower_stack;
	leak_on(lower);
	munmap(lower + SMALL_STACK, SMALL_STACK);
	leak_on(lower);
	leak_in_thread();
	return NULL;
}

static void use_unguarded_stack(void)
{
	char *stacks = mmap(NULL, 10 * SMALL_STACK, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	check(pthread_attr_setstack(&attributes, stacks + 2 * SMALL_STACK, 8 * SMALL_STACK) == 0);
	pthread_t thread;
	check(pthread_create(&thread, &attributes, outlive_neighbour, stacks) == 0);
	pthread_join(thread, NULL);
}

FRAME static void churn(long count)
{
	for (long i = 0; i < count; i++)
		free(kept = malloc(100000));
}

static void churn_among_signals(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
	churn(3000);
	setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
}

#define KILL_FOR(number)                                                                           \
	BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)

static void set_filter(int by_prctl)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		KILL_FOR(SYS_shmat),
		KILL_FOR(SYS_process_vm_readv),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(code) / sizeof(*code), code };
	check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	check((by_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
			: syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)) == 0);
}

static void act(char **words)
{
	if (strcmp(*words, "threads") == 0) {
		fork_among_threads();
	} else if (strcmp(*words, "stacks") == 0) {
		use_other_stacks();
	} else if (strcmp(*words, "unguarded") == 0) {
		use_unguarded_stack();
	} else if (strcmp(*words, "signals") == 0) {
		churn_among_signals();
	} else if (strcmp(*words, "prctl") == 0 || strcmp(*words, "seccomp") == 0) {
		set_filter(**words == 'p');
	} else if (strcmp(*words, "close") == 0) {
		closefrom(0);
		leak_without_descriptors();
	} else if (strcmp(*words, "exec") == 0) {
		leak_before_exec();
		execv("/proc/self/exe", words);
		abort();
	} else if (strcmp(*words, "early") == 0) {
		leak_early();
	} else if (strcmp(*words, "late") == 0) {
		leak_late();
	} else if (strcmp(*words, "flood") == 0) {
		churn(300000);
	} else if (strcmp(*words, "wait") == 0) {
		say_ready();
		wait_for_go();
	} else {
		check(!dlerror());
		int (*run)(int) = dlsym(dlopen(*words, RTLD_NOW | RTLD_LOCAL), "run");
		check(run(1) == 0);
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		act(argv + i);
	return 0;
}
