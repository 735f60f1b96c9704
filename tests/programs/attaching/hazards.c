// SPDX-License-Identifier: MIT
// Targets that are easy to harm or to miscount. Each says "ready", and most then wait for a byte.
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "attaching/scenes.h"

static atomic_bool finished;
static atomic_long interruptions, turns, signals;

FRAME static void *busy(void *argument)
{
	BURN(0.3);
	return argument;
}

FRAME static void *busy_until_finished(void *argument)
{
	while (!finished) {
		BURN(0.001);
		turns++;
	}
	return argument;
}

static void *do_nothing(void *argument)
{
	return argument;
}

static void *churn(void *argument)
{
	while (!finished) {
		pthread_join(start_thread(NULL, do_nothing, NULL), NULL);
		usleep(500);
	}
	return argument;
}

static void *busy_on_signal(void *barrier)
{
	pthread_barrier_wait(barrier);
	busy(NULL);
	NO_TAIL_CALL();
	return NULL;
}

// Many idle threads, others that come and go, and two that each use 0.3 s once told to.
static void crowd(char **arguments)
{
	pthread_barrier_t barrier;
	pthread_barrier_init(&barrier, NULL, 3);
	pthread_t early = start_thread("early", busy_on_signal, &barrier);
	start_idle_threads(strtol(arguments[0], NULL, 10));
	pthread_t late = start_thread("late", busy_on_signal, &barrier);
	start_thread("churn", churn, NULL);
	say_ready();
	wait_for_go();
	pthread_barrier_wait(&barrier);
	pthread_join(early, NULL);
	pthread_join(late, NULL);
}

static void *outlive(void *main_thread)
{
	pthread_join(*(pthread_t *)main_thread, NULL);
	say_ready();
	wait_for_go();
	busy(NULL);
	exit(0);
}

static void main_exits(char **arguments)
{
	static pthread_t self;
	self = pthread_self();
	start_thread("survivor", outlive, &self);
	pthread_exit(NULL);
}

// Each of these waits fails with EINTR after a stop. A timeout of 0 stands for a long one.
static void *wait_in_epoll(void *milliseconds)
{
	int fd = epoll_create1(0);
	struct epoll_event event;
	for (;;) {
		int result =
			epoll_wait(fd, &event, 1, milliseconds ? (intptr_t)milliseconds : 99999);
		interruptions += result < 0;
		BURN(0.0002);
	}
}

static void *wait_for_signal(void *milliseconds)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	struct timespec timeout = { milliseconds ? 0 : 99, (intptr_t)milliseconds * 1000000 };
	for (;;) {
		interruptions += sigtimedwait(&set, NULL, &timeout) < 0 && errno == EINTR;
		BURN(0.0002);
	}
}

static void *wait_on_socket(void *milliseconds)
{
	int ends[2];
	struct timeval timeout = { milliseconds ? 0 : 99, (intptr_t)milliseconds * 1000 };
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0);
	for (char byte;;) {
		interruptions += read(ends[0], &byte, 1) < 0 && errno == EINTR;
		BURN(0.0002);
	}
}

// Answers each byte with the counts so far.
static void *answer(void *argument)
{
	say_ready();
	while (wait_for_go()) {
		printf("%ld %ld %ld\n", (long)turns, (long)interruptions, (long)signals);
		fflush(stdout);
	}
	exit(0);
}

static void count_signal(int number)
{
	signals++;
}

// The main thread is busy and takes SIGRTMIN, while others are in long waits and short ones.
static void fragile(char **arguments)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	signal(SIGRTMIN, count_signal);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	for (intptr_t milliseconds = 0; milliseconds <= (arguments[0] ? 0 : 2); milliseconds += 2) {
		start_thread("epoll", wait_in_epoll, (void *)milliseconds);
		start_thread("signal", wait_for_signal, (void *)milliseconds);
		start_thread("socket", wait_on_socket, (void *)milliseconds);
	}
	start_thread("answer", answer, NULL);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	busy_until_finished(NULL);
}

// The parent is in uninterruptible sleep until its child is told to go.
FRAME static void in_vfork(char **arguments)
{
	// NOLINTBEGIN(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork)
	if (vfork() == 0) {
		char byte;
		_exit(write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 1);
	}
	// NOLINTEND(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork)
	wait(NULL);
}

// Traces a busy child, whose pid it prints.
static void tracer(char **arguments)
{
	pid_t child = fork();
	if (child == 0)
		busy_until_finished(NULL);
	CHECK(ptrace(PTRACE_SEIZE, child, NULL, PTRACE_O_EXITKILL) == 0);
	say_ready();
	printf("%d\n", child);
	fflush(stdout);
	wait_for_go();
}

static void *busy_under_name(void *name)
{
	prctl(PR_SET_NAME, name);
	BURN(0.08);
	return NULL;
}

static void names(char **arguments)
{
	for (; *arguments; arguments++)
		pthread_join(start_thread(NULL, busy_under_name, *arguments), NULL);
}

// Uses CPU time until it has been interrupted this many times.
static void stubborn(char **arguments)
{
	signal(SIGINT, count_signal);
	BURN(0.1);
	for (long seen = 0; seen < strtol(arguments[0], NULL, 10); seen++) {
		say_ready();
		while (signals <= seen)
			BURN(0.005);
	}
	exit(7);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "crowd", crowd },	  { "main-exits", main_exits },
		{ "fragile", fragile },	  { "vfork", in_vfork },
		{ "tracer", tracer },	  { "names", names },
		{ "stubborn", stubborn }, {},
	};
	return play_scene(scenes, argv);
}
