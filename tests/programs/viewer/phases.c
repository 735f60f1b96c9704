// SPDX-License-Identifier: MIT
// Two phases on the main thread, one of them in inlined code, and a named thread beside them.
#include <pthread.h>

#include "common.h"

static inline __attribute__((always_inline)) void inlined_step(void)
{
	BURN(0.1);
}

FRAME static void first_phase(void)
{
	inlined_step();
	NO_TAIL_CALL();
}

FRAME static void second_phase(void)
{
	BURN(0.2);
}

FRAME static void *helper_work(void *unused)
{
	pthread_setname_np(pthread_self(), "side-thread");
	BURN(0.1);
	return unused;
}

int main(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, helper_work, NULL) != 0)
		return 1;
	first_phase();
	second_phase();
	return pthread_join(thread, NULL);
}
