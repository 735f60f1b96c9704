// SPDX-License-Identifier: MIT
// For programs that play one of several scenes, named by their first argument.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "common.h"

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			perror(#condition);                                                        \
			exit(99);                                                                  \
		}                                                                                  \
	} while (0)

struct scene {
	const char *name;
	void (*play)(char **arguments);
};

// `scenes` ends with a zeroed entry.
static inline __attribute__((always_inline)) int play_scene(const struct scene *scenes, char **argv)
{
	// Lets a cprof that is not an ancestor attach, where Yama is on.
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	for (; argv[1] && scenes->name; scenes++) {
		if (strcmp(scenes->name, argv[1]) == 0) {
			scenes->play(argv + 2);
			return 0;
		}
	}
	fputs("no such scene\n", stderr);
	return 2;
}

static inline pthread_t start_thread(const char *name, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 << 10);
	CHECK(pthread_create(&thread, &attributes, run, argument) == 0);
	if (name)
		pthread_setname_np(thread, name);
	return thread;
}

FRAME __attribute__((unused)) static void *idle_for_ever(void *argument)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	pthread_mutex_lock(&mutex);
	for (;;)
		pthread_cond_wait(&never, &mutex);
	return argument;
}

static inline void start_idle_threads(long count)
{
	while (count-- > 0)
		start_thread("idle", idle_for_ever, NULL);
}
