// SPDX-License-Identifier: MIT
#include "daemon/counters.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "config.h"

static const struct {
	const char *name, *help;
} descriptions[COUNTERS] = {
	[COUNTER_SAMPLES] = { "samples_total", "Samples taken." },
	[COUNTER_COMPLETE] = { "complete_samples_total", "Samples whose stack reached its root." },
	[COUNTER_LOST] = { "lost_samples_total", "Samples that could not be taken or stored." },
	[COUNTER_HANGS] = { "hangs_total", "Stalls longer than --hangs." },
	[COUNTER_OWN_CPU_NS] = { "cpu_seconds_total", "CPU time of cprof and its helpers." },
	[COUNTER_ROTATIONS] = { "rotations_total", "Files begun after the first." },
	[COUNTER_FILES] = { "files", "The daemon's own files in its folder." },
	[COUNTER_DISK_BYTES] = { "disk_bytes", "The size of those files." },
	[COUNTER_WRITING] = { "writing", "1 while samples reach the disk, else 0." },
	[COUNTER_WRITE_FAILURES] = { "write_failures_total", "Times that writing began to fail." },
	[COUNTER_PUSHED] = { "pushed_files_total", "Files that the --push server accepted." },
	[COUNTER_PUSH_FAILURES] = { "push_failures_total", "Push requests that failed." },
	[COUNTER_PUSH_DROPPED] = { "push_dropped_files_total", "Files whose push was given up." },
	[COUNTER_PUSH_QUEUED] = { "push_queued_files", "Files waiting to be pushed." },
};

static void write_metric(struct buffer *out, const char *name, const char *help, const char *labels,
			 double value)
{
	buffer_printf(out, "# HELP cprof_%s %s\n# TYPE cprof_%s %s\ncprof_%s%s %.15g\n", name, help,
		      name, text_ends_with(name, "_total") ? "counter" : "gauge", name, labels,
		      value);
}

static double resident_bytes(void)
{
	SCOPED(buffer_deinit) struct buffer sizes = {};
	if (file_read_system(&sizes, "/proc/self/statm") < 0)
		return 0;
	const char *pages = strchrnul(buffer_text(&sizes), ' ');
	return strtod(pages, NULL) * (double)sysconf(_SC_PAGESIZE);
}

void counters_write(const struct counters *counters, struct buffer *out)
{
	double values[COUNTERS];
	for (size_t i = 0; i < COUNTERS; i++)
		values[i] = (double)counters->values[i];
	values[COUNTER_OWN_CPU_NS] /= NS_PER_SECOND;
	// The loop may have changed one of these two and not yet the other.
	values[COUNTER_COMPLETE] = MIN(values[COUNTER_COMPLETE], values[COUNTER_SAMPLES]);
	for (size_t i = 0; i < COUNTERS; i++)
		write_metric(out, descriptions[i].name, descriptions[i].help, "", values[i]);
	write_metric(out, "complete_ratio", "The share of all samples that are complete.", "",
		     values[COUNTER_SAMPLES] > 0
			     ? values[COUNTER_COMPLETE] / values[COUNTER_SAMPLES]
			     : 1);
	write_metric(out, "resident_memory_bytes", "The daemon's resident memory.", "",
		     resident_bytes());
	write_metric(out, "build_info", "The version of cprof.", "{version=\"" CPROF_VERSION "\"}",
		     1);
}
