// SPDX-License-Identifier: MIT
// Calls that end in jumps. Link with shared_code.c.
#include <signal.h>

#include "common.h"

void set_bytes(void);
void copy_bytes(void);
void call_back(void (*function)(void));

static FRAME void landing(void)
{
	BURN(0.05);
}

static FRAME void hop(void)
{
	landing();
}

static void (*volatile pointer)(void) = hop;

#define CALLER(name, call)                                                                         \
	static FRAME void name(void)                                                               \
	{                                                                                          \
		call;                                                                              \
		NO_TAIL_CALL();                                                                    \
	}

CALLER(direct, hop())
CALLER(by_pointer, pointer())
CALLER(release, set_bytes())
CALLER(duplicate, copy_bytes())
CALLER(round_trip, call_back(landing))

static void on_signal(int number)
{
	BURN(0.05);
}

int main(void)
{
	direct();
	by_pointer();
	release();
	duplicate();
	round_trip();
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	return 0;
}
