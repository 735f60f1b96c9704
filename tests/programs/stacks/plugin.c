// SPDX-License-Identifier: MIT
// A library whose one function is named at build time.
#include "common.h"

FRAME static void NAME(double seconds)
{
	BURN(seconds);
}

void run(double seconds)
{
	NAME(seconds);
	NO_TAIL_CALL();
}
