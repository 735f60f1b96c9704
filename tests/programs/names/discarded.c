// SPDX-License-Identifier: MIT
// A large function that --gc-sections drops. Its debug data stays, at address 0, and so reaches
// over the real code of a position-independent program.
static volatile int sink;

#define TEN(step) step step step step step step step step step step
#define STEP sink = sink * 3 + 1;

void never_called(void)
{
	TEN(TEN(TEN(STEP STEP)))
}
