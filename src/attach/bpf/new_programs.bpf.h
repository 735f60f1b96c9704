// SPDX-License-Identifier: MIT
// Wakes the reader when the target runs a file that it has not run lately. Builds and test runners
// delete such files within milliseconds, and one that cprof has not opened by then has no names.
#pragma once

#include "attach/bpf/ring.bpf.h"

enum {
	RECENT_PROGRAMS = 256
};

static __u64 recent_programs[RECENT_PROGRAMS];

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!traced_task_of(task))
		return 0;
	const struct inode *inode = BPF_CORE_READ(task, mm, exe_file, f_inode);
	__u64 hash = hash_step(hash_step(0, BPF_CORE_READ(inode, i_ino)),
			       BPF_CORE_READ(inode, i_generation));
	__u64 *recent = &recent_programs[hash & (RECENT_PROGRAMS - 1)];
	if (*recent == hash)
		return 0;
	*recent = hash;
	// The mappings come through the perf rings, so there is nothing to say here.
	void *record = bpf_ringbuf_reserve(&records, sizeof(__u64), 0);
	if (record)
		bpf_ringbuf_discard(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}
