// SPDX-License-Identifier: MIT
#include "attach/bpf/cpu_events.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "attach/bpf/loader.h"
#include "base/clock.h"

enum {
	SIDEBAND_TOTAL_BYTES = 4 << 20,
	SIDEBAND_MAX_BYTES = 256 << 10,
	SIDEBAND_MIN_BYTES = 64 << 10,
	SIDEBAND_LAST_RESORT_BYTES = 8 << 10,
};

void cpu_events_init(struct cpu_events *events)
{
	*events = (struct cpu_events){};
	perf_online_cpus(&events->cpus);
}

void cpu_events_deinit(struct cpu_events *events)
{
	vec_for_each(ring, &events->sideband_rings)
		perf_ring_unmap(ring);
	vec_for_each(fd, &events->sideband_fds)
		close(*fd);
	vec_for_each(fd, &events->clock_fds)
		close(*fd);
	vec_free(&events->sideband_rings);
	vec_free(&events->sideband_fds);
	vec_free(&events->clock_fds);
	vec_free(&events->cpus);
}

// Returns 0 or -errno.
static int open_sideband(struct cpu_events *events, int cpu, size_t ring_bytes)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.watermark = 1,
		.wakeup_watermark = ring_bytes / 4,
	};
	perf_attr_add_sideband(&attr);
	AUTO_CLOSE int fd = perf_open(&attr, -1, cpu, 0);
	if (fd < 0)
		return fd;
	struct perf_ring ring = {};
	int result = perf_ring_map(&ring, fd, ring_bytes);
	if (result < 0)
		return result == -EPERM ? -ENOMEM : result;
	vec_push(&events->sideband_rings, ring);
	vec_push(&events->sideband_fds, take_fd(&fd));
	return 0;
}

struct error *cpu_events_open_sideband(struct cpu_events *events, int epoll_fd)
{
	size_t ring_bytes = SIDEBAND_MAX_BYTES;
	while (ring_bytes > SIDEBAND_MIN_BYTES &&
	       ring_bytes * events->cpus.count > SIDEBAND_TOTAL_BYTES)
		ring_bytes /= 2;

	vec_for_each(cpu, &events->cpus) {
		// Without CAP_IPC_LOCK, all of a user's rings share one allowance.
		int result;
		while ((result = open_sideband(events, *cpu, ring_bytes)) == -ENOMEM &&
		       ring_bytes > SIDEBAND_LAST_RESORT_BYTES)
			ring_bytes /= 2;
		if (result == -ENOMEM)
			return error_remedy(error_new("cannot lock memory for the buffers"),
					    "raise the limit on locked memory (ulimit -l)");
		if (result < 0)
			return loader_error(-result, "open a perf event for each CPU");
		struct epoll_event interest = { .events = EPOLLIN | EPOLLET };
		int fd = *vec_last(&events->sideband_fds);
		if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &interest) != 0)
			return loader_error(errno, "watch a perf ring");
	}
	return NULL;
}

static struct perf_event_attr clock_attributes(const struct capture_request *request)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = request->event->type,
		.config = request->event->config,
		.disabled = 1,
	};
	if (request->event->is_timer) {
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
		attr.sample_period = NS_PER_SECOND / request->frequency_hz;
		attr.exclude_idle = 1;
	} else if (request->every_event) {
		attr.sample_period = 1;
	} else {
		attr.freq = 1;
		attr.sample_freq = request->frequency_hz;
	}
	return attr;
}

static struct error *clock_error(int os_errno, const struct capture_request *request)
{
	const char *name = request->event->name;
	if (os_errno == ENOENT || os_errno == EOPNOTSUPP || os_errno == ENODEV)
		return error_remedy(error_new("this machine cannot sample %s", name),
				    "virtual machines often have no hardware counters; "
				    "cpu-clock, the default, works everywhere");
	if (os_errno == EINVAL && !request->event->is_timer)
		return error_remedy(error_os(os_errno, "cannot sample %s", name),
				    "keep -F under kernel.perf_event_max_sample_rate");
	return loader_error(os_errno, "open a perf event for each CPU");
}

struct error *cpu_events_open_clocks(struct cpu_events *events,
				     const struct capture_request *request, int program_fd)
{
	vec_for_each(cpu, &events->cpus) {
		struct perf_event_attr attr = clock_attributes(request);
		int fd = perf_open(&attr, -1, *cpu, 0);
		if (fd < 0)
			return clock_error(-fd, request);
		vec_push(&events->clock_fds, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) != 0)
			return loader_error(errno, "attach BPF to a perf event");
	}
	return NULL;
}

void cpu_events_run_clocks(struct cpu_events *events, bool run)
{
	vec_for_each(fd, &events->clock_fds)
		ioctl(*fd, run ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}
