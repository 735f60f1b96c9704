// SPDX-License-Identifier: MIT
// A library with one busy function, named by -DWORK=NAME.
#include "common.h"

#ifndef WORK
#define WORK work
#endif

FRAME void WORK(void);

FRAME void WORK(void)
{
	BURN(0.04);
}
