// SPDX-License-Identifier: MIT
// Work whose stacks take about a millisecond each to unwind, so that no profiler can keep up.
// Says "ready". At each byte of input, works in the way that it names, and prints its CPU time:
//   c  1.2 s below the costly frame, three parts in `heavy` to one in `light`
//   p  the same, with plain stacks
//   e  a moment in `easy`
#include "common.h"

// 60,000, or a tenth of that for a cprof that sanitizers make ten times as slow.
#ifdef FOR_SANITIZED
#define COUNT_BYTES "0x70, 0x17"
#else
#define COUNT_BYTES "0x60, 0xea"
#endif

// The frame's address is described by a count down from there, and then as `offset` from sp.
#define COSTLY_FRAME(sp_register, offset)                                                          \
	".cfi_escape 0x0f, 12, 0x0a, " COUNT_BYTES ", 0x31, 0x1c, 0x12, 0x28, 0xfa, 0xff, 0x13, "  \
	"0x70 + " #sp_register ", " #offset "\n"

void call_costly(void (*function)(void));
__asm__(".text\n.type call_costly, %function\ncall_costly:\n.cfi_startproc\n"
#ifdef __aarch64__
	"str x30, [sp, -16]!\n.cfi_offset 30, -16\n" COSTLY_FRAME(
		31, 16) "blr x0\nldr x30, [sp], 16\n.cfi_restore 30\n.cfi_def_cfa 31, 0\n"
#else
	"push %rax\n" COSTLY_FRAME(7,
				   16) "call *%rdi\npop %rax\n.cfi_def_cfa 7, 8\n"
#endif
			"ret\n.cfi_endproc\n.size call_costly, . - call_costly\n");

FRAME static void heavy(void)
{
	BURN(0.09);
}

FRAME static void light(void)
{
	BURN(0.03);
}

FRAME static void easy(void)
{
	BURN(0.005);
}

FRAME static void work(void)
{
	// Enough that a ring of samples fills within the work's time.
	char padding[48 << 10];
	for (size_t i = 0; i < sizeof(padding); i += 1024)
		((volatile char *)padding)[i] = 0;
	for (int round = 0; round < 10; round++) {
		heavy();
		light();
	}
	NO_TAIL_CALL();
}

int main(void)
{
	say_ready();
	for (int way; (way = getchar()) != EOF;) {
		double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
		if (way == 'c')
			call_costly(work);
		else if (way == 'p')
			work();
		else
			easy();
		printf("%f\n", seconds_on(CLOCK_THREAD_CPUTIME_ID) - before);
		fflush(stdout);
	}
	return 0;
}
