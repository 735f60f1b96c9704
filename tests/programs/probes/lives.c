// SPDX-License-Identifier: MIT
// lives WHAT [ARGUMENT]: allocates around the things that can happen to a process.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "common.h"

static void *volatile block;
static char **arguments;

#define SITE(name)                                                                                 \
	FRAME static void name(int times, size_t size)                                             \
	{                                                                                          \
		for (int i = 0; i < times; i++)                                                    \
			block = malloc(size);                                                      \
		NO_TAIL_CALL();                                                                    \
	}

SITE(in_parent)
SITE(in_child)
SITE(before_exec)
SITE(after_exec)
SITE(in_heir)
SITE(early)
SITE(late)

static void fork_children(void)
{
	in_parent(1, 1000);
	for (int i = 0; i < 5; i++) {
		if (fork() == 0) {
			free(block);
			in_child(10, 100);
			_exit(0);
		}
		wait(NULL);
	}
}

static void *exec_again(void *unused)
{
	before_exec(3, 100);
	execl(arguments[2] ? arguments[2] : arguments[0], arguments[0], "after-exec", NULL);
	abort();
}

// Each thread outlives the one that started it.
static void *inherit(void *earlier)
{
	static int heirs;
	pthread_t next;
	pthread_join((pthread_t)earlier, NULL);
	if (heirs == 0 && arguments[2]) {
		say_ready();
		wait_for_go();
	}
	in_heir(100, 10);
	if (++heirs < 3)
		pthread_create(&next, NULL, inherit, (void *)pthread_self()); // NOLINT: an id
	return NULL;
}

static void load_plugin(void)
{
	void *plugin = dlopen(arguments[2], RTLD_NOW);
	void (*work)(int) = plugin ? (void (*)(int))dlsym(plugin, "plugin_work") : NULL;
	if (!work)
		abort();
	work(30);
	NO_TAIL_CALL();
}

static void grow_old(void)
{
	early(5, 1000);
	say_ready();
	wait_for_go();
	late(7, 1000);
}

static void peak(void)
{
	early(1, 300000);
	void *first = block;
	in_parent(1, 200000);
	free(first);
	late(1, 250000);
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	pthread_t thread;
	arguments = argv;
	if (strcmp(what, "fork") == 0)
		fork_children();
	if (strcmp(what, "exec") == 0)
		exec_again(NULL);
	if (strcmp(what, "exec-in-thread") == 0 && !pthread_create(&thread, NULL, exec_again, NULL))
		pause();
	if (strcmp(what, "after-exec") == 0)
		after_exec(4, 200);
	if (strcmp(what, "main-exits") == 0 &&
	    !pthread_create(&thread, NULL, inherit, (void *)pthread_self())) // NOLINT: an id
		pthread_exit(NULL);
	if (strcmp(what, "dlopen") == 0)
		load_plugin();
	if (strcmp(what, "ages") == 0)
		grow_old();
	if (strcmp(what, "peak") == 0)
		peak();
	return 0;
}
