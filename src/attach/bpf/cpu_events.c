// SPDX-License-Identifier: MIT
#include "attach/bpf/cpu_events.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "attach/bpf/loader.h"
#include "base/clock.h"
#include "base/file.h"

enum {
	SIDEBAND_TOTAL_BYTES = 4 << 20,
	SIDEBAND_MAX_BYTES = 256 << 10,
	SIDEBAND_MIN_BYTES = 64 << 10,
	SIDEBAND_LAST_RESORT_BYTES = 16 << 10,
	LARGEST_RECORD_BYTES = PATH_MAX + 256,
	WALL_DRIFT_TICKS = 256,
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
	vec_free(&events->gaps);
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
	vec_push(&events->gaps, 0);
	vec_push(&events->sideband_fds, take_fd(&fd));
	return 0;
}

// Debian and Ubuntu add levels above 2, at which CAP_PERFMON no longer counts.
static struct error *open_error(int os_errno)
{
	SCOPED(buffer_deinit) struct buffer level = {};
	if (os_errno == EACCES &&
	    file_read_system(&level, "/proc/sys/kernel/perf_event_paranoid") == 0 &&
	    strtol(buffer_text(&level), NULL, 10) > 2)
		return error_remedy(
			error_os(os_errno, "cannot open a perf event for each CPU"),
			"run as root, or with CAP_SYS_ADMIN; CAP_PERFMON is enough only "
			"where kernel.perf_event_paranoid is 2 or less");
	return loader_error(os_errno, "open a perf event for each CPU");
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
			return open_error(-result);
		struct epoll_event interest = { .events = EPOLLIN | EPOLLET };
		int fd = *vec_last(&events->sideband_fds);
		if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &interest) != 0)
			return loader_error(errno, "watch a perf ring");
	}
	return NULL;
}

bool cpu_events_pop_sideband(struct cpu_events *events, struct perf_ring *ring)
{
	uint64_t *gap = &events->gaps.items[ring - events->sideband_rings.items];
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	if (head - ring->tail > ring->size - LARGEST_RECORD_BYTES)
		*gap = head;
	perf_ring_pop(ring);
	return ring->tail == *gap;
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
		// Sleepers' timers expire along with this one, within their slack. At a fixed
		// distance from the ticks of wall time, that would tilt the shares of short waits
		// by several points, so the two are made to drift.
		if (request->wall)
			attr.sample_period += attr.sample_period / WALL_DRIFT_TICKS;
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
	return open_error(os_errno);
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
