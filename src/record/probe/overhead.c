// SPDX-License-Identifier: MIT
#include "record/probe/overhead.h"

#include <fcntl.h>

#include "base/clock.h"
#include "record/probe/mapped.h"

enum {
	TRIAL_HITS = 100,
	TRIAL_ROUNDS = 3,
	// Fewer cost under 1% of a CPU on any machine.
	LEAST_HITS_PER_SECOND = 500,
	// A target that is nearly idle is not held up, whatever share of its CPU time probes take.
	LEAST_BUSY_PARTS = 4,
};

// What the program does for a real hit, beyond what the trial's hits cost.
#define HANDLING_FACTOR 1.25
#define MOST_PERCENT 10000.0

__asm__(".pushsection .text\n"
	"trial_emulated: nop\n"
	"ret\n"
	"trial_stepped: ret\n"
	".popsection\n");
__attribute__((visibility("hidden"))) void trial_emulated(void);
__attribute__((visibility("hidden"))) void trial_stepped(void);

static double time_hit_ns(void (*function)(void))
{
	int64_t least_ns = INT64_MAX;
	for (int round = 0; round < TRIAL_ROUNDS; round++) {
		int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		for (int i = 0; i < TRIAL_HITS; i++)
			function();
		int64_t used_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
		least_ns = MIN(least_ns, used_ns);
	}
	return (double)least_ns / TRIAL_HITS * HANDLING_FACTOR;
}

// Probes two functions of cprof's own, with a generation that no process has.
static void measure_hits(struct overhead *overhead)
{
	SCOPED(mapped_files_deinit) struct mapped_files own;
	mapped_files_read(&own, getpid());
	const struct mapping_info *text = mapped_files_find(&own, (uintptr_t)trial_emulated);
	AUTO_CLOSE int file_fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct uprobe_links links = {};
	if (text) {
		const uint64_t cookie = COOKIE(0, UINT32_MAX, 0);
		const struct uprobe probes[] = {
			{ mapped_file_offset(text, (uintptr_t)trial_emulated), 0, cookie },
			{ mapped_file_offset(text, (uintptr_t)trial_stepped), 0, cookie },
		};
		enum uprobe_kind kind = overhead->programs->kind;
		struct uprobe_request request = { kind, probe_programs_fd(overhead->programs, kind),
						  file_fd, getpid() };
		uprobe_attach(&request, probes, ARRAY_SIZE(probes), &links);
	}
	overhead->emulated_ns = time_hit_ns(trial_emulated);
	overhead->stepped_ns = time_hit_ns(trial_stepped);
	closer_take(overhead->closer, &links);
}

struct overhead_estimate overhead_estimate(struct overhead *overhead, int64_t target_cpu_ns)
{
	const struct overhead before = *overhead;
	overhead->since_ns = clock_now_ns();
	overhead->emulated_hits = overhead->stepped_hits = 0;
	for (size_t i = 0; i < PROBE_CPUS; i++) {
		struct probe_cpu *cpu = &overhead->programs->state->cpus[i];
		overhead->emulated_hits += SHARED_READ(cpu->emulated_hits);
		overhead->stepped_hits += SHARED_READ(cpu->stepped_hits);
	}
	double emulated = overhead->emulated_hits - before.emulated_hits;
	double stepped = overhead->stepped_hits - before.stepped_hits;
	double elapsed_ns = overhead->since_ns - before.since_ns;
	struct overhead_estimate estimate = { 0,
					      (emulated + stepped) * NS_PER_SECOND / elapsed_ns };
	if (estimate.hits_per_second < LEAST_HITS_PER_SECOND)
		return estimate;
	if (overhead->emulated_ns == 0)
		measure_hits(overhead);
	double probes_ns = emulated * overhead->emulated_ns + stepped * overhead->stepped_ns;
	double own_ns = MAX((double)target_cpu_ns, elapsed_ns / LEAST_BUSY_PARTS) - probes_ns;
	estimate.percent = own_ns > 0 ? MIN(100 * probes_ns / own_ns, MOST_PERCENT) : MOST_PERCENT;
	return estimate;
}
