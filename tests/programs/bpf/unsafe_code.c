// SPDX-License-Identifier: MIT
// Preloaded into cprof, makes the BPF program that REFUSED_PROGRAM names begin by reading a
// register that holds nothing, which the verifier refuses.
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
	const union bpf_attr *attr = (void *)b;
	if (number == SYS_bpf && (int)a == BPF_PROG_LOAD &&
	    strcmp(attr->prog_name, getenv("REFUSED_PROGRAM") ?: "-") == 0)
		*(struct bpf_insn *)attr->insns =
			(struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_0, BPF_REG_9 };
	return ((__typeof__(&syscall))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
