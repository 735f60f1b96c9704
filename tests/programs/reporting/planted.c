// SPDX-License-Identifier: MIT
// Spends a fixed CPU time in three functions. Built with -DPLANTED, one of them is much slower.
#include "common.h"

#ifdef PLANTED
#define PLANTED_SECONDS 0.25
#else
#define PLANTED_SECONDS 0.05
#endif

FRAME static void steady(void)
{
	BURN(0.12);
}

FRAME static void planted(void)
{
	BURN(PLANTED_SECONDS);
}

FRAME static void minor(void)
{
	BURN(0.08);
}

int main(void)
{
	steady();
	planted();
	minor();
	return 0;
}
