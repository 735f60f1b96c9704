// SPDX-License-Identifier: MIT
// stacks WHAT: allocates from stacks that are easy to mistake for one another.
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

static void *volatile block;

FRAME static void leaf(void)
{
	// NOLINTBEGIN(bugprone-signal-handler): the signal is raised outside the allocator.
	block = malloc(24);
	free(block);
	// NOLINTEND(bugprone-signal-handler)
	NO_TAIL_CALL();
}

static void turn(unsigned path, int depth);

#define WAY(name)                                                                                  \
	FRAME static void name(unsigned path, int depth)                                           \
	{                                                                                          \
		turn(path, depth);                                                                 \
		NO_TAIL_CALL();                                                                    \
	}

WAY(left)
WAY(right)

// There are 2^depth stacks, all of one size.
FRAME static void turn(unsigned path, int depth)
{
	if (depth == 0)
		leaf();
	else
		(path & 1 ? left : right)(path >> 1, depth - 1);
	NO_TAIL_CALL();
}

FRAME static void padded(size_t size)
{
	void *volatile room = alloca(size);
	leaf();
	(void)room;
	NO_TAIL_CALL();
}

FRAME static void shallow(size_t size)
{
	padded(size);
	NO_TAIL_CALL();
}

FRAME static void deep(size_t size)
{
	shallow(size);
	NO_TAIL_CALL();
}

// For some size, the padding of the shallow stack covers what the deep one left behind, so that
// every return address of the deep one is still in its place.
FRAME static void vary_padding(void)
{
	for (size_t i = 0; i < 40000; i++) {
		deep(16);
		shallow(16 + i % 16 * 16);
	}
}

FRAME static void handler(int signal)
{
	leaf(); // NOLINT(bugprone-signal-handler): only raise() sends the signal
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	if (strcmp(what, "paths") == 0 && argc > 3) {
		int depth = (int)strtol(argv[2], NULL, 10);
		if (argc > 4) {
			say_ready();
			wait_for_go();
		}
		for (long i = strtol(argv[3], NULL, 10) << depth; i > 0; i--)
			turn(i, depth);
	}
	if (strcmp(what, "padding") == 0)
		vary_padding();
	signal(SIGUSR1, handler);
	for (int i = 0; strcmp(what, "signals") == 0 && i < 1000; i++)
		raise(SIGUSR1);
	return 0;
}
