// SPDX-License-Identifier: MIT
#include "common.h"

static FRAME void twin(void)
{
	BURN(0.05);
}

FRAME void other_file(void)
{
	twin();
	NO_TAIL_CALL();
}
