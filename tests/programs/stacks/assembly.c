// SPDX-License-Identifier: MIT
// Hand-written x86-64 functions, most without unwind information: `assembly NAME`.
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "common.h"

#define FUNCTION(name, body)                                                                       \
	void name(void (*callback)(void));                                                         \
	__asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" body           \
		"\n.size " #name ", . - " #name)

#define SPIN "mov $100000, %ecx\n1: dec %ecx\njnz 1b\n"

FUNCTION(bare_leaf, SPIN "ret");
FUNCTION(pushing_leaf, "push %rbx\npush %rbp\nxor %ebp, %ebp\nsub $40, %rsp\n" SPIN
		       "add $40, %rsp\npop %rbp\npop %rbx\nret");
FUNCTION(calling, "push %rbx\nsub $16, %rsp\ncall *%rdi\nadd $16, %rsp\npop %rbx\nret");
FUNCTION(framed, "push %rbp\nmov %rsp, %rbp\nand $-64, %rsp\ncall *%rdi\nleave\nret");
FUNCTION(endless, "push $0\npush $0\npush $0\nxor %ebp, %ebp\n1: jmp 1b");

// As OpenSSL does: the stack is realigned, and the way back is kept in another register.
FUNCTION(cfa_in_register, ".cfi_startproc\npush %rbx\n.cfi_adjust_cfa_offset 8\n"
			  ".cfi_offset %rbx, -16\nmov %rsp, %rbx\n.cfi_def_cfa_register %rbx\n"
			  "sub $512, %rsp\nand $-256, %rsp\ncall *%rdi\nmov %rbx, %rsp\n"
			  ".cfi_def_cfa_register %rsp\npop %rbx\n.cfi_adjust_cfa_offset -8\nret\n"
			  ".cfi_endproc");
FUNCTION(return_in_register, ".cfi_startproc\npop %r11\n.cfi_adjust_cfa_offset -8\n"
			     ".cfi_register %rip, %r11\n" SPIN "push %r11\n"
			     ".cfi_adjust_cfa_offset 8\n.cfi_offset %rip, -8\nret\n.cfi_endproc");

// Nothing can tell where these came from. Both have zeros where a return address would be.
FUNCTION(hidden,
	 "movq %rbp, %xmm1\nmovq %rsp, %xmm0\nsub $4096, %rsp\nand $-4096, %rsp\nxor %ebp, %ebp\n"
	 "push $0\npush $0\npush $0\npush $0\n" SPIN "movq %xmm1, %rbp\nmovq %xmm0, %rsp\nret");
FUNCTION(lying, ".cfi_startproc\npush $0\npush $0\n" SPIN "add $16, %rsp\nret\n.cfi_endproc");

FRAME static void clobbering_callback(void)
{
	for (int turn = 0; turn < 100000; turn++)
		__asm__ volatile("xor %%ebx, %%ebx" : : : "rbx");
}

FRAME static void callback(void)
{
	clobbering_callback();
	NO_TAIL_CALL();
}

#define CASE(name)                                                                                 \
	while (strcmp(which, #name) == 0)                                                          \
	name(callback)

FRAME static void drive(const char *which)
{
	CASE(bare_leaf);
	CASE(pushing_leaf);
	CASE(calling);
	CASE(framed);
	CASE(endless);
	CASE(cfa_in_register);
	CASE(return_in_register);
	CASE(hidden);
	CASE(lying);
}

static void leave(int number)
{
	_exit(0);
}

int main(int argc, char **argv)
{
	signal(SIGPROF, leave);
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 40000 }, NULL);
	drive(argv[1]);
	return 1;
}
