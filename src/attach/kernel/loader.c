// SPDX-License-Identifier: MIT
#include "attach/kernel/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>

#include "attach/kernel/kernel_version.h"
#include "attach/sampled_event.h"
#include "attach/shortage.h"
#include "base/log.h"

static PRINTF_LIKE(2, 0) int log_libbpf(enum libbpf_print_level level, const char *format,
					va_list arguments)
{
	if (level == LIBBPF_DEBUG)
		return 0;
	AUTO_FREE char *text = xvasprintf(format, arguments);
	char *rest = NULL;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		log_debug("%s", line);
	return 0;
}

static struct error *add_privilege_remedy(struct error *error)
{
	// Debian and Ubuntu add levels above 2, at which CAP_PERFMON no longer counts.
	if (perf_setting("perf_event_paranoid") > 2)
		return error_remedy(
			error, "run as root, or with CAP_SYS_ADMIN; CAP_BPF and CAP_PERFMON are "
			       "enough only where kernel.perf_event_paranoid is 2 or less");
	return error_remedy(error, "run as root, or with CAP_BPF and CAP_PERFMON; a container "
				   "must also allow the bpf and perf_event_open calls");
}

struct error *loader_error(int os_errno, const char *what)
{
	if (os_errno == EPERM || os_errno == EACCES)
		return add_privilege_remedy(error_os(os_errno, "cannot %s", what));
	// Where a shortage fails one of its feature tests, libbpf gives an old kernel's errors.
	const char *remedy = os_errno == ENODEV ? NULL : shortage_remedy(os_errno);
	if (remedy)
		return error_remedy(error_new("cannot %s within this process's limits", what), "%s",
				    remedy);
	struct error *error = error_os(os_errno, "cannot %s", what);
	if (os_errno == ENOSYS)
		return error_remedy(error,
				    "use a kernel built with CONFIG_BPF_SYSCALL, and allow the "
				    "bpf call in any seccomp filter");
	return error_remedy(error, "%sCPROF_DEBUG=1 shows the details",
			    kernel_is_too_old() ? "the bpf backend needs Linux 5.19 or later; "
						: "");
}

struct error *loader_load_error(int os_errno, const char *what)
{
	// A lack of capabilities gives EPERM.
	if (os_errno != EACCES)
		return loader_error(os_errno, what);
	return error_remedy(
		error_new("cannot %s: the kernel's verifier, or a security module, refused", what),
		"try a newer cprof or another kernel; CPROF_DEBUG=1 shows the verifier's reasons");
}

struct error *loader_prepare(void)
{
	libbpf_set_print(getenv("CPROF_DEBUG") ? log_libbpf : NULL);

	// A queue is the smallest map that needs CAP_BPF even where anyone may call bpf().
	AUTO_CLOSE int trial = bpf_map_create(BPF_MAP_TYPE_QUEUE, NULL, 0, sizeof(int), 1, NULL);
	if (trial < 0)
		return loader_error(-trial, "use BPF");
	if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
		return error_remedy(
			error_os(errno, "cannot read /sys/kernel/btf/vmlinux"),
			"mount /sys, and use a kernel built with CONFIG_DEBUG_INFO_BTF");
	return NULL;
}

struct error *loader_attach(struct bpf_program *program, struct bpf_link **link)
{
	if (!bpf_program__autoload(program))
		return NULL;
	*link = bpf_program__attach(program);
	if (*link)
		return NULL;
	int attach_errno = errno;
	AUTO_FREE char *what = xasprintf("attach to %s", bpf_program__section_name(program));
	return loader_error(attach_errno, what);
}

int loader_iterate(int link_fd)
{
	AUTO_CLOSE int fd = bpf_iter_create(link_fd);
	if (fd < 0)
		return fd;
	// The programs write to their ring, so reading only drives them.
	char unused;
	while (read(fd, &unused, sizeof(unused)) < 0) {
		if (errno != EAGAIN && errno != EINTR)
			return -errno;
	}
	return 0;
}
