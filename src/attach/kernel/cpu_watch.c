// SPDX-License-Identifier: MIT
#include "attach/kernel/cpu_watch.h"

#include <errno.h>
#include <sched.h>

#include "attach/kernel/perf_ring.h"
#include "base/clock.h"
#include "base/file.h"

#define LEAST_PAUSE_NS (90 * NS_PER_MS)
// Reading a sentinel interrupts its CPU.
#define PAUSE_PER_CPU_NS (20 * NS_PER_MS)

enum {
	MAX_CPUS = 8192, // the kernel's own limit
};

struct cpu_mask {
	cpu_set_t parts[MAX_CPUS / CPU_SETSIZE];
};

// Such as "0-3,8-11".
static void add_listed(struct cpu_mask *mask)
{
	SCOPED(buffer_deinit) struct buffer ranges = {};
	if (file_read_system(&ranges, "/sys/devices/system/cpu/online") < 0 || ranges.size == 0)
		return;
	char *rest = buffer_text(&ranges);
	for (char *range; (range = strsep(&rest, ","));) {
		long first = strtol(range, &range, 10);
		long last = *range == '-' ? strtol(range + 1, NULL, 10) : first;
		for (long cpu = MAX(first, 0L); cpu <= last && cpu < MAX_CPUS; cpu++)
			CPU_SET_S(cpu, sizeof(*mask), mask->parts);
	}
}

static void add_allowed(struct cpu_mask *mask, pid_t pid)
{
	struct cpu_mask allowed = {};
	if (sched_getaffinity(pid, sizeof(allowed), allowed.parts) == 0)
		CPU_OR_S(sizeof(*mask), mask->parts, mask->parts, allowed.parts);
}

// In a container the list may be made up, as LXCFS does, but an affinity is the kernel's own word.
static struct cpu_mask online_cpus(const struct target *target)
{
	struct cpu_mask mask = {};
	add_listed(&mask);
	add_allowed(&mask, 0);
	vec_for_each(process, &target->processes)
		add_allowed(&mask, process->pid);
	return mask;
}

static int open_sentinel(int cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	return perf_open(&attr, -1, cpu, 0);
}

// An event that has ended grows no older.
static bool has_ended(struct watched_cpu *cpu)
{
	struct {
		uint64_t count, enabled_ns;
	} totals = {};
	if (cpu->sentinel_fd < 0 || read(cpu->sentinel_fd, &totals, sizeof(totals)) < 0)
		return false;
	uint64_t before_ns = cpu->enabled_ns;
	cpu->enabled_ns = totals.enabled_ns;
	return cpu->enabled_ns == before_ns;
}

static void look(struct cpu_watch *watch, struct cpu_list *arrivals)
{
	struct cpu_mask wanted = online_cpus(watch->target);
	for (size_t i = watch->cpus.count; i-- > 0;) {
		struct watched_cpu *cpu = &watch->cpus.items[i];
		if (has_ended(cpu)) {
			close(cpu->sentinel_fd);
			*cpu = watch->cpus.items[--watch->cpus.count];
		} else {
			CPU_CLR_S(cpu->number, sizeof(wanted), wanted.parts);
		}
	}
	for (int number = 0, left = CPU_COUNT_S(sizeof(wanted), wanted.parts); left > 0; number++) {
		if (!CPU_ISSET_S(number, sizeof(wanted), wanted.parts))
			continue;
		left--;
		// Any other refusal will meet the caller's own events too, and be explained there.
		int fd = watch->is_cpu_wide ? open_sentinel(number) : -1;
		if (fd == -ENODEV)
			continue;
		vec_push(&watch->cpus, (struct watched_cpu){ number, MAX(fd, -1) });
		vec_push(arrivals, number);
	}
	watch->checked_ns = clock_now_ns();
}

void cpu_watch_init(struct cpu_watch *watch, const struct target *target, bool is_cpu_wide,
		    struct cpu_list *online)
{
	*watch = (struct cpu_watch){ .target = target, .is_cpu_wide = is_cpu_wide };
	look(watch, online);
}

void cpu_watch_deinit(struct cpu_watch *watch)
{
	vec_for_each(cpu, &watch->cpus)
		close_fd(&cpu->sentinel_fd);
	vec_free(&watch->cpus);
}

bool cpu_watch_poll(struct cpu_watch *watch, struct cpu_list *arrivals)
{
	int64_t pause_ns = MAX(LEAST_PAUSE_NS, (int64_t)watch->cpus.count * PAUSE_PER_CPU_NS);
	bool is_due = clock_now_ns() - watch->checked_ns >= pause_ns;
	if (is_due)
		look(watch, arrivals);
	return is_due;
}

void cpu_watch_report(struct error *failure, int64_t time_ns, const struct event_sink *sink)
{
	if (failure)
		event_note(sink, time_ns, "a CPU came online, and is not sampled: %s%s%s",
			   failure->message, failure->remedy ? "; " : "",
			   failure->remedy ? failure->remedy : "");
	else
		event_note(sink, time_ns,
			   "a CPU came online, and has no samples until cprof noticed, a moment "
			   "later");
	error_free(failure);
}
