// SPDX-License-Identifier: MIT
#include "attach/bpf/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>

#include "base/log.h"

#define KERNEL_REMEDY "the bpf backend needs Linux 5.19 or later, built with CONFIG_DEBUG_INFO_BTF"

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

struct error *loader_error(int os_errno, const char *what)
{
	struct error *error = error_os(os_errno, "cannot %s", what);
	switch (os_errno) {
	case EPERM:
	case EACCES:
		return error_remedy(error,
				    "run as root, or with CAP_BPF and CAP_PERFMON; a container "
				    "must also allow the bpf and perf_event_open calls");
	case EMFILE:
		return error_remedy(error, "raise the limit on open files (ulimit -n)");
	case ENOMEM:
		return error_remedy(error, "lower --stack-size or -F, which size the buffers");
	default:
		return error_remedy(error, KERNEL_REMEDY "; CPROF_DEBUG=1 shows the details");
	}
}

struct error *loader_prepare(void)
{
	libbpf_set_print(getenv("CPROF_DEBUG") ? log_libbpf : NULL);

	// A queue is the smallest map that needs CAP_BPF even where anyone may call bpf().
	AUTO_CLOSE int trial = bpf_map_create(BPF_MAP_TYPE_QUEUE, NULL, 0, sizeof(int), 1, NULL);
	if (trial < 0)
		return loader_error(-trial, "use BPF");
	if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
		return error_remedy(error_os(errno, "cannot read /sys/kernel/btf/vmlinux"),
				    KERNEL_REMEDY ", and /sys mounted");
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
