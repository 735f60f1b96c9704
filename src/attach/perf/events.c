// SPDX-License-Identifier: MIT
#include "attach/perf/events.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "attach/perf/sample.h"
#include "attach/proc.h"
#include "attach/sampled_event.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"

enum {
	SMALLEST_RING_BYTES = 128 << 10,
	LARGEST_RING_BYTES = 16 << 20,
	ALL_RINGS_BYTES = 256 << 20,
	// A thread born during one pass over the threads, to one not yet reached, needs another
	// pass.
	ATTACH_PASSES = 4,
	FORMAT_LOST = 1 << 4, // PERF_FORMAT_LOST, which older headers lack
};

// Where an event is opened, apart from the CPU.
struct subject {
	pid_t pid; // a thread, -1 for all, or a cgroup's descriptor
	unsigned long flags;
};

static struct subject open_ended_subject(const struct target *target)
{
	return target->cgroup_fd >= 0 ? (struct subject){ target->cgroup_fd, PERF_FLAG_PID_CGROUP }
				      : (struct subject){ -1, 0 };
}

static void describe_events(struct perf_events *events)
{
	const struct capture_request *request = events->request;
	const struct target *target = request->target;
	bool inherited = !target_is_open_ended(target);
	struct perf_event_attr common = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = target->launch != NULL,
		.enable_on_exec = target->launch != NULL,
		.inherit = inherited,
		.inherit_thread = inherited && !target_follows_children(target),
		.exclude_idle = !inherited,
		.exclude_hv = 1,
		.read_format = FORMAT_LOST,
	};
	events->sideband = events->sampling = common;
	perf_attr_add_sideband(&events->sideband);
	if (target->spec->tids.count) {
		events->sampling.inherit = events->sampling.inherit_thread = 0;
		perf_attr_add_identity(&events->sampling);
	} else {
		perf_attr_add_sideband(&events->sampling);
	}
	events->sampling.context_switch = request->wall;
	if (request->frequency_hz) {
		sampled_event_configure(request, &events->sampling);
		perf_attr_add_stacks(&events->sampling, request->stack_bytes);
	}
}

// Gives up one thing that an older kernel or an ordinary user cannot have. False if none is left.
static bool ask_for_less(struct perf_events *events, int os_errno)
{
	struct perf_event_attr *attr = &events->sampling;
	if ((os_errno == EACCES || os_errno == EPERM) && !attr->exclude_kernel) {
		attr->exclude_kernel = events->sideband.exclude_kernel = 1;
		attr->sample_type &= ~(uint64_t)PERF_SAMPLE_CALLCHAIN;
	} else if (os_errno == EINVAL && attr->read_format) {
		attr->read_format = events->sideband.read_format = 0;
	} else if (os_errno == EINVAL && events->sideband.inherit_thread) {
		attr->inherit_thread = events->sideband.inherit_thread = 0;
	} else if (os_errno == EOPNOTSUPP && attr->exclude_idle) {
		attr->exclude_idle = 0;
	} else {
		return false;
	}
	return true;
}

// Returns 0 or an errno.
static int try_subject(struct perf_events *events, struct subject subject)
{
	for (;;) {
		struct perf_event_attr attr = events->sampling;
		attr.disabled = 1;
		AUTO_CLOSE int fd =
			perf_open(&attr, subject.pid, events->cpus.items[0], subject.flags);
		if (fd >= 0 || !ask_for_less(events, -fd))
			return fd >= 0 ? 0 : -fd;
	}
}

static int try_process(struct perf_events *events, pid_t pid)
{
	AUTO_VEC struct pid_list tids = {};
	proc_list_threads(pid, &tids);
	vec_for_each(tid, &tids) {
		int failure = try_subject(events, (struct subject){ *tid });
		if (failure != ESRCH)
			return failure;
	}
	return 0;
}

static struct error *negotiate(struct perf_events *events)
{
	const struct capture_request *request = events->request;
	const struct target *target = request->target;
	int failure = 0;
	if (target_is_open_ended(target))
		failure = try_subject(events, open_ended_subject(target));
	vec_for_each(process, &target->processes)
		failure = failure ? failure : try_process(events, process->pid);
	if (failure)
		return sampled_event_error(request, failure);
	const struct sampled_event *event = request->event;
	if (events->sampling.exclude_kernel && event->type == PERF_TYPE_SOFTWARE &&
	    (event->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	     event->config == PERF_COUNT_SW_CPU_MIGRATIONS))
		return error_remedy(
			error_new("%s happen in the kernel, which this user may not sample",
				  event->name),
			"run as root, or use --wall to see where threads wait");
	return NULL;
}

static void unmap_rings(struct perf_events *events)
{
	for (size_t i = 0; i < events->ring_fds.count; i++) {
		perf_ring_unmap(&events->rings[i]);
		close(events->ring_fds.items[i]);
	}
	events->ring_fds.count = 0;
}

// Each ring belongs to an idle event on cprof itself, which outlives any thread of the target.
static int map_rings(struct perf_events *events, size_t size)
{
	struct perf_event_attr owner = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.watermark = 1,
		.wakeup_watermark = size / 8,
	};
	perf_attr_add_identity(&owner);
	for (size_t i = 0; i < events->cpus.count; i++) {
		int fd = perf_open(&owner, 0, events->cpus.items[i], 0);
		if (fd < 0)
			return fd;
		vec_push(&events->ring_fds, fd);
		int result = perf_ring_map(&events->rings[i], fd, size);
		if (result < 0)
			return result;
		epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ .events = EPOLLIN });
	}
	return 0;
}

// The kernel reserves the whole stack size for each sample, however little of it is used.
static struct error *map_largest_rings(struct perf_events *events)
{
	const struct capture_request *request = events->request;
	uint64_t sample_bytes = events->sampling.sample_stack_user + 512;
	uint64_t bytes_per_second =
		sample_bytes * (request->every_event ? 20000 : request->frequency_hz);
	size_t wanted = LARGEST_RING_BYTES;
	while (wanted > 1 << 20 && (wanted / 2 > bytes_per_second / 5 ||
				    wanted * (uint64_t)events->cpus.count > ALL_RINGS_BYTES))
		wanted /= 2;
	size_t size = wanted;
	int result;
	while ((result = map_rings(events, size)) < 0) {
		unmap_rings(events);
		if ((result != -EPERM && result != -ENOMEM) || size == SMALLEST_RING_BYTES)
			return error_remedy(error_os(-result, "cannot map the perf buffers"),
					    "raise the limit on locked memory (ulimit -l), or end "
					    "other profilers");
		size /= 2;
	}
	if (size < wanted && size < bytes_per_second / 50)
		log_warning("the limit on locked memory (ulimit -l) shrank each buffer to %s; if "
			    "samples are lost, raise it, or lower -F or --stack-size",
			    format_size((double)size).text);
	return NULL;
}

struct error *perf_events_init(struct perf_events *events, const struct capture_request *request)
{
	*events = (struct perf_events){ .request = request,
					.epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	if (events->epoll_fd < 0)
		return error_os(errno, "epoll_create1");
	perf_online_cpus(&events->cpus);
	events->rings = xcalloc(events->cpus.count, sizeof(*events->rings));
	describe_events(events);
	TRY(negotiate(events));
	return map_largest_rings(events);
}

void perf_events_deinit(struct perf_events *events)
{
	perf_events_detach(events);
	unmap_rings(events);
	close_fd(&events->epoll_fd);
	free(events->rings);
	vec_free(&events->ring_fds);
	vec_free(&events->fds);
	vec_free(&events->cpus);
}

// Returns 0 or an errno.
static int open_on_each_cpu(struct perf_events *events, struct perf_event_attr *attr,
			    struct subject subject)
{
	for (size_t i = 0; i < events->cpus.count; i++) {
		int fd = perf_open(attr, subject.pid, events->cpus.items[i], subject.flags);
		if (fd < 0)
			return -fd;
		vec_push(&events->fds, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, events->ring_fds.items[i]) < 0)
			return errno;
	}
	return 0;
}

static int open_thread(struct perf_events *events, pid_t tid)
{
	const struct target *target = events->request->target;
	struct subject thread = { tid };
	int failure = 0;
	if (target_wants_thread(target, tid))
		failure = open_on_each_cpu(events, &events->sampling, thread);
	// Any thread may load a library that a wanted one then runs.
	if (!failure && target->spec->tids.count)
		failure = open_on_each_cpu(events, &events->sideband, thread);
	return failure;
}

struct candidate {
	pid_t pid, tid;
	int64_t priority;
};

struct candidate_list {
	struct candidate *items;
	size_t count, capacity;
};

static int compare_priority(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)b)->priority,
		       ((const struct candidate *)a)->priority);
}

static void put_busiest_first(const struct target *target, struct candidate_list *threads)
{
	const int64_t bonus_ns = 3600 * NS_PER_SECOND;
	vec_for_each(thread, threads) {
		struct proc_stat stat = {};
		proc_read_stat(thread->pid, thread->tid, &stat);
		bool favoured = stat.state == 'R' || thread->tid == thread->pid;
		if (target_wants_thread(target, thread->tid))
			thread->priority = 1 + stat.user_ns + stat.system_ns + favoured * bonus_ns;
	}
	vec_sort(threads, compare_priority);
}

static void list_new_threads(const struct pid_list *pids, struct map *seen,
			     struct candidate_list *threads)
{
	vec_for_each(pid, pids) {
		AUTO_VEC struct pid_list tids = {};
		proc_list_threads(*pid, &tids);
		vec_for_each(tid, &tids) {
			bool added;
			map_insert(seen, *tid, &added);
			if (added)
				vec_push(threads, (struct candidate){ *pid, *tid });
		}
	}
}

// Some are kept back for the target's files.
static uint64_t descriptor_budget(const struct perf_events *events)
{
	struct rlimit limit = {};
	getrlimit(RLIMIT_NOFILE, &limit);
	uint64_t reserve = MIN(40 + limit.rlim_cur / 8, (rlim_t)1024) + events->cpus.count;
	return MAX(limit.rlim_cur - MIN(reserve, limit.rlim_cur), 2 * events->cpus.count);
}

static struct error *attach_threads(struct perf_events *events, struct pid_list *pids)
{
	const struct target *target = events->request->target;
	uint64_t budget = descriptor_budget(events);
	size_t beyond_budget = 0, refused = 0;
	SCOPED(map_deinit) struct map seen = {};
	for (int pass = 0; pass < ATTACH_PASSES; pass++) {
		pids->count = 0;
		target_list_processes(target, pids);
		AUTO_VEC struct candidate_list threads = {};
		list_new_threads(pids, &seen, &threads);
		if (events->fds.count + threads.count * events->cpus.count > budget)
			put_busiest_first(target, &threads);
		vec_for_each(thread, &threads) {
			bool fits = events->fds.count + events->cpus.count <= budget;
			int failure = fits ? open_thread(events, thread->tid) : EMFILE;
			if (failure == EMFILE)
				beyond_budget++;
			else if (failure == EACCES || failure == EPERM)
				refused++;
			else if (failure && failure != ESRCH)
				return sampled_event_error(events->request, failure);
		}
		if (threads.count == 0)
			break;
	}
	if (beyond_budget)
		log_warning("the limit on open files (ulimit -n) leaves the %zu least busy of %zu "
			    "threads unwatched; raise it, or use the bpf backend",
			    beyond_budget, seen.count);
	if (refused)
		log_warning(
			"%zu of the target's threads belong to another user and are not sampled",
			refused);
	return NULL;
}

struct error *perf_events_attach(struct perf_events *events, struct pid_list *pids)
{
	const struct target *target = events->request->target;
	int failure;
	if (target->launch) {
		failure = open_thread(events, launch_pid(target->launch));
	} else if (target_is_open_ended(target)) {
		failure = open_on_each_cpu(events, &events->sampling, open_ended_subject(target));
		target_list_processes(target, pids);
	} else {
		return attach_threads(events, pids);
	}
	return failure ? sampled_event_error(events->request, failure) : NULL;
}

uint64_t perf_events_detach(struct perf_events *events)
{
	uint64_t lost = 0;
	vec_for_each(fd, &events->fds) {
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
		struct {
			uint64_t count, lost;
		} totals;
		if (read(*fd, &totals, sizeof(totals)) == sizeof(totals))
			lost += totals.lost;
		close(*fd);
	}
	events->fds.count = 0;
	return lost;
}
