// SPDX-License-Identifier: MIT
// A function with a cold part, one split in two, a clone, and a static function whose name another
// file has too.
#include "common.h"

void other_file(void);

static volatile int is_rare = 1;

static __attribute__((cold, noinline)) void note_rare(void)
{
	is_rare++;
}

FRAME void split(void)
{
	BURN(0.04);
	if (is_rare) {
		note_rare();
		BURN(0.04);
		note_rare();
	}
	NO_TAIL_CALL();
}

static __attribute__((noinline)) void cloned(double seconds, int unused)
{
	BURN(seconds);
}

// The test is inlined into callers, and the rest becomes halved.part.0.
void halved(int is_wanted)
{
	if (__builtin_expect(!is_wanted, 1))
		return;
	BURN(0.02);
	BURN(0.02);
}

static FRAME void twin(void)
{
	BURN(0.04);
}

int main(void)
{
	split();
	cloned(0.04, 1);
	halved(is_rare);
	halved(is_rare);
	twin();
	other_file();
	return 0;
}
