// SPDX-License-Identifier: MIT
// A library in which one function jumps into another's code, as memset and bzero once did.
#include <stdlib.h>

#include "common.h"

static FRAME void spin(void)
{
	BURN(0.05);
}

__attribute__((visibility("protected"))) FRAME void zero_bytes(void)
{
	BURN(0.05);
}

FRAME void set_bytes(void)
{
	zero_bytes();
}

static void (*choose_copy(void))(void)
{
	return spin;
}

void copy_bytes(void) __attribute__((ifunc("choose_copy")));

// Leaves this library, as operator delete does for free.
FRAME void call_back(void (*function)(void))
{
	function();
}
