// SPDX-License-Identifier: MIT
#include "attach/ptrace/syscalls.h"

#include "base/macros.h"
#include "base/text.h"

// From the kernel's arch/x86/entry/syscalls. A call's number never changes.
static const struct {
	const char *name;
	int16_t x86_64, i386_;
} calls[] = {
	{ "_newselect", NO_CALL, 142 },
	{ "accept", 43, NO_CALL },
	{ "accept4", 288, 364 },
	{ "access", 21, 33 },
	{ "bind", 49, 361 },
	{ "brk", 12, 45 },
	{ "chdir", 80, 12 },
	{ "clock_nanosleep", 230, 267 },
	{ "clock_nanosleep_time64", NO_CALL, 407 },
	{ "clone", 56, 120 },
	{ "clone3", 435, 435 },
	{ "close", 3, 6 },
	{ "connect", 42, 362 },
	{ "copy_file_range", 326, 377 },
	{ "epoll_pwait", 281, 319 },
	{ "epoll_pwait2", 441, 441 },
	{ "epoll_wait", 232, 256 },
	{ "execve", 59, 11 },
	{ "execveat", 322, 358 },
	{ "exit", 60, 1 },
	{ "exit_group", 231, 252 },
	{ "fallocate", 285, 324 },
	{ "fcntl", 72, 55 },
	{ "fcntl64", NO_CALL, 221 },
	{ "fdatasync", 75, 148 },
	{ "flock", 73, 143 },
	{ "fork", 57, 2 },
	{ "fstat", 5, 108 },
	{ "fstat64", NO_CALL, 197 },
	{ "fstatat64", NO_CALL, 300 },
	{ "fstatfs", 138, 100 },
	{ "fsync", 74, 118 },
	{ "ftruncate", 77, 93 },
	{ "futex", 202, 240 },
	{ "futex_time64", NO_CALL, 422 },
	{ "futex_waitv", 449, 449 },
	{ "getdents64", 217, 220 },
	{ "getrandom", 318, 355 },
	{ "io_getevents", 208, 247 },
	{ "io_pgetevents", 333, 385 },
	{ "io_submit", 209, 248 },
	{ "io_uring_enter", 426, 426 },
	{ "ioctl", 16, 54 },
	{ "ipc", NO_CALL, 117 },
	{ "kill", 62, 37 },
	{ "lseek", 8, 19 },
	{ "lstat", 6, 107 },
	{ "lstat64", NO_CALL, 196 },
	{ "madvise", 28, 219 },
	{ "mkdir", 83, 39 },
	{ "mkdirat", 258, 296 },
	{ "mlock", 149, 150 },
	{ "mlockall", 151, 152 },
	{ "mmap", 9, 90 },
	{ "mmap2", NO_CALL, 192 },
	{ "mount", 165, 21 },
	{ "mprotect", 10, 125 },
	{ "mq_timedreceive", 243, 280 },
	{ "mq_timedsend", 242, 279 },
	{ "mremap", 25, 163 },
	{ "msgrcv", 70, 401 },
	{ "msgsnd", 69, 400 },
	{ "msync", 26, 144 },
	{ "munmap", 11, 91 },
	{ "nanosleep", 35, 162 },
	{ "newfstatat", 262, NO_CALL },
	{ "open", 2, 5 },
	{ "openat", 257, 295 },
	{ "openat2", 437, 437 },
	{ "pause", 34, 29 },
	{ "poll", 7, 168 },
	{ "ppoll", 271, 309 },
	{ "ppoll_time64", NO_CALL, 414 },
	{ "pread64", 17, 180 },
	{ "preadv", 295, 333 },
	{ "preadv2", 327, 378 },
	{ "pselect6", 270, 308 },
	{ "pselect6_time64", NO_CALL, 413 },
	{ "ptrace", 101, 26 },
	{ "pwrite64", 18, 181 },
	{ "pwritev", 296, 334 },
	{ "pwritev2", 328, 379 },
	{ "read", 0, 3 },
	{ "readahead", 187, 225 },
	{ "readlink", 89, 85 },
	{ "readlinkat", 267, 305 },
	{ "readv", 19, 145 },
	{ "recvfrom", 45, 371 },
	{ "recvmmsg", 299, 337 },
	{ "recvmsg", 47, 372 },
	{ "rename", 82, 38 },
	{ "renameat", 264, 302 },
	{ "renameat2", 316, 353 },
	{ "restart_syscall", 219, 0 },
	{ "rmdir", 84, 40 },
	{ "rt_sigsuspend", 130, 179 },
	{ "rt_sigtimedwait", 128, 177 },
	{ "rt_sigtimedwait_time64", NO_CALL, 421 },
	{ "sched_yield", 24, 158 },
	{ "select", 23, 82 },
	{ "semop", 65, NO_CALL },
	{ "semtimedop", 220, NO_CALL },
	{ "sendfile", 40, 187 },
	{ "sendfile64", NO_CALL, 239 },
	{ "sendmmsg", 307, 345 },
	{ "sendmsg", 46, 370 },
	{ "sendto", 44, 369 },
	{ "socketcall", NO_CALL, 102 },
	{ "splice", 275, 313 },
	{ "stat", 4, 106 },
	{ "stat64", NO_CALL, 195 },
	{ "statfs", 137, 99 },
	{ "statx", 332, 383 },
	{ "sync", 162, 36 },
	{ "sync_file_range", 277, 314 },
	{ "syncfs", 306, 344 },
	{ "tee", 276, 315 },
	{ "tgkill", 234, 270 },
	{ "truncate", 76, 92 },
	{ "umount2", 166, 52 },
	{ "unlink", 87, 10 },
	{ "unlinkat", 263, 301 },
	{ "vfork", 58, 190 },
	{ "vmsplice", 278, 316 },
	{ "wait4", 61, 114 },
	{ "waitid", 247, 284 },
	{ "waitpid", NO_CALL, 7 },
	{ "write", 1, 4 },
	{ "writev", 20, 146 },
};

const char *syscall_name(enum arch arch, int number)
{
	for (size_t i = 0; number != NO_CALL && i < ARRAY_SIZE(calls); i++)
		if (number == (arch == ARCH_I386 ? calls[i].i386_ : calls[i].x86_64))
			return calls[i].name;
	return NULL;
}

bool syscall_is(enum arch arch, int number, const char *name)
{
	const char *found = syscall_name(arch, number);
	size_t length = strlen(name);
	return found && text_starts_with(found, name) &&
	       (!found[length] || text_equal(found + length, "_time64"));
}

static bool name_has_any(enum arch arch, int number, const char *const *parts)
{
	const char *name = syscall_name(arch, number);
	for (; name && *parts; parts++)
		if (strstr(name, *parts))
			return true;
	return false;
}

bool syscall_waits(enum arch arch, int number)
{
	static const char *const parts[] = { "futex",  "getevents", "pause",   "poll", "restart",
					     "select", "sleep",	    "suspend", "wait", NULL };
	return name_has_any(arch, number, parts);
}

bool syscall_sends(enum arch arch, int number)
{
	static const char *const parts[] = { "send", "socketcall", "splice", "write", NULL };
	return name_has_any(arch, number, parts);
}

const enum snapshot_register *syscall_argument_registers(enum arch arch)
{
	static const enum snapshot_register wide[SYSCALL_ARGUMENTS] = { X86_DI,	 X86_SI, X86_DX,
									X86_R10, X86_R8, X86_R9 };
	static const enum snapshot_register narrow[SYSCALL_ARGUMENTS] = { X86_BX, X86_CX, X86_DX,
									  X86_SI, X86_DI, X86_BP };
	return arch == ARCH_I386 ? narrow : wide;
}
