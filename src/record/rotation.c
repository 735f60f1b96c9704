// SPDX-License-Identifier: MIT
// Begins, flushes and retires the recorder's profiles.
#include "base/clock.h"
#include "base/log.h"
#include "config.h"
#include "elf/worker.h"
#include "record/capture.h"
#include "record/recorder_state.h"

// A retiring profile waits for its names, unless this many others are waiting behind it.
enum {
	MOST_RETIRING = 8,
	// No file is begun while the disk has yet to take this many.
	MOST_UNWRITTEN = 16,
};
#define LONGEST_RETIREMENT_NS (30 * NS_PER_SECOND)
#define DISK_PATIENCE_NS (2 * NS_PER_SECOND)

static void describe_run(const struct recorder *recorder, struct profile *profile)
{
	struct utsname system = {};
	recorder->host->identify(recorder->host, &system);
	const struct capture_request *request = &recorder->request;
	profile->meta = (struct profile_meta){
		.backend = profile_string(profile, recorder->backend->ops->name),
		.target = profile_string(profile, recorder->description),
		.host = profile_string(profile, system.nodename),
		.kernel = profile_string(profile, system.release),
		.machine = profile_string(profile, system.machine),
		.producer = profile_string(profile, "cprof " CPROF_VERSION),
		.frequency_hz = request->every_event ? 0 : request->frequency_hz,
		.modes = capture_modes(recorder->options),
		.run_id = recorder->run_id,
		.has_times = true,
		.reads_runtimes = recorder->runtimes,
		.hang_threshold_ns = recorder->options->hang_threshold_ns,
		.kernel_unsampled = !recorder->backend->sees_kernel,
	};
	struct profile_meta *meta = &profile->meta;
	if (recorder->target.launch) {
		meta->bare_target = profile_string(profile, recorder->target.spec->command[0]);
		meta->target = request->arguments ? meta->target : meta->bare_target;
	} else if (host_is_live(recorder->host)) {
		meta->bare_target = meta->target;
	}
	// Every sample is of this event, which is number 0.
	if (request->frequency_hz)
		profile_add_event(
			profile,
			(struct profile_event){
				.name = profile_string(profile, request->event->name),
				.unit = request->event->is_timer ? UNIT_NANOSECONDS : UNIT_EVENTS,
			});
	vec_for_each(note, &recorder->notes)
		profile_add_note(profile, *note);
}

void recorder_begin_segment(struct recorder *recorder, int64_t start_ns)
{
	struct segment *segment = segment_create(recorder->symbolizer);
	if (!host_is_live(recorder->host))
		naming_leave_kernel(segment->naming);
	describe_run(recorder, segment->profile);
	segment_set_start(segment, recorder->host, start_ns);
	recorder->segment = segment;
	recorder->stack_is_incomplete.count = 0;
	recorder->counted_tallies = recorder->counted_markers = recorder->counted_hangs = 0;
	recorder->segment_own_cpu_ns = recorder->totals.own_cpu_ns;
}

void recorder_count_own_cpu(struct recorder *recorder)
{
	recorder->totals.own_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) + workers_cpu_ns() +
				      symbolizer_helper_cpu_ns(recorder->symbolizer);
	recorder->segment->profile->meta.own_cpu_ns =
		recorder->totals.own_cpu_ns - recorder->segment_own_cpu_ns;
}

static void count_what_modes_added(struct recorder *recorder)
{
	const struct profile *profile = recorder->segment->profile;
	struct recorder_totals *totals = &recorder->totals;
	for (size_t i = recorder->counted_tallies; i < profile->tallies.count; i++) {
		const struct profile_tally *tally = &profile->tallies.items[i];
		enum series_kind kind = profile->series.items[tally->series].kind;
		totals->allocations += kind == SERIES_ALLOCATED ? tally->count : 0;
		totals->calls += kind == SERIES_CALLS ? tally->count : 0;
	}
	if (profile->meta.modes & MODE_MEMORY && profile->heap_points.count)
		totals->resident_bytes = vec_last(&profile->heap_points)->live_bytes;
	totals->markers += profile->markers.count - recorder->counted_markers;
	// One that began before this profile was counted in the last.
	for (size_t i = recorder->counted_hangs; i < profile->hangs.count; i++)
		totals->hangs += profile->hangs.items[i].start_ns > 0 ||
				 recorder->segment->start_ns == recorder->start_ns;
	recorder->counted_hangs = profile->hangs.count;
}

void recorder_settle(struct recorder *recorder)
{
	vec_for_each(mode, &recorder->modes)
		if ((*mode)->ops->flush)
			(*mode)->ops->flush(*mode, recorder->whole_until_ns);
	struct profile *profile = recorder->segment->profile;
	profile->meta.duration_ns =
		MAX(recorder_profile_time(recorder, recorder->whole_until_ns), 0);
	if (recorder->backend->misses_system_time)
		profile->meta.unsampled_system_ns +=
			cpu_coverage_update(&recorder->cpu_coverage, &recorder->target);
	recorder_count_own_cpu(recorder);
	count_what_modes_added(recorder);
}

static void write_settled(struct recorder *recorder)
{
	struct profile *profile = recorder->segment->profile;
	segment_flush(recorder->segment);
	if (recorder->discarding) {
		vec_for_each(sample, &profile->samples)
			profile->meta.lost_samples += sample->count;
		profile_drop_timeline(profile);
	}
	recorder->counted_tallies = profile->tallies.count;
	recorder->counted_markers = profile->markers.count;
}

void recorder_flush(struct recorder *recorder)
{
	if (recorder->sampling)
		recorder_drain(recorder);
	recorder_settle(recorder);
	write_settled(recorder);
}

struct error *recorder_stream_to(struct recorder *recorder, int fd, const char *path)
{
	TRY(segment_stream_to(recorder->segment, fd, path));
	recorder_flush(recorder);
	spool_wait(recorder->segment->spool, clock_now_ns() + DISK_PATIENCE_NS);
	return NULL;
}

struct error *recorder_write_error(struct recorder *recorder)
{
	return segment_write_error(recorder->segment);
}

void recorder_on_file_done(struct recorder *recorder, recorder_file_done *done, void *context)
{
	recorder->file_done = done;
	recorder->file_done_context = context;
}

// Takes the descriptor, even on failure.
static struct error *begin_file(struct recorder *recorder, int fd, const char *path)
{
	if (recorder->retiring.count <= MOST_UNWRITTEN)
		return segment_stream_to(recorder->segment, fd, path);
	close(fd);
	return error_new("cannot write %s: the disk has yet to take the %d files before it", path,
			 MOST_UNWRITTEN);
}

struct error *recorder_rotate(struct recorder *recorder, int fd, const char *path)
{
	recorder_note_excess(recorder);
	recorder_flush(recorder);
	recorder->earlier = recorder->segment;
	recorder->totals.lost += recorder->earlier->profile->meta.lost_samples;
	recorder_begin_segment(recorder, recorder->whole_until_ns);
	tasks_move_to(&recorder->tasks, recorder->segment);
	vec_for_each(mode, &recorder->modes)
		if ((*mode)->ops->rotate)
			(*mode)->ops->rotate(*mode);
	naming_close(recorder->earlier->naming);
	vec_push(&recorder->retiring, TAKE(recorder->earlier));

	struct error *error = fd >= 0 ? begin_file(recorder, fd, path) : NULL;
	recorder->discarding = fd < 0 || error;
	segment_flush(recorder->segment);
	recorder_retire(recorder, false);
	return error;
}

bool recorder_gives_up_on_disk(struct recorder *recorder, int64_t progress_ns)
{
	struct ending *ending = &recorder->ending;
	ending_read_signals(ending);
	return ending->signal &&
	       clock_now_ns() - MAX(progress_ns, ending->signal_ns) > DISK_PATIENCE_NS;
}

void recorder_wait_for_file(struct recorder *recorder, struct segment *segment)
{
	while (segment->spool && !segment->abandoned &&
	       !spool_wait(segment->spool, clock_now_ns() + DISK_LOOK_NS)) {
		log_progress("waiting for the disk to take %s; Ctrl-C gives up", segment->path);
		segment->abandoned = recorder_gives_up_on_disk(
			recorder, spool_status(segment->spool).progress_ns);
	}
	log_progress_clear();
}

static bool should_seal(const struct recorder *recorder, size_t place)
{
	struct segment *segment = recorder->retiring.items[place];
	int64_t ended_ns = segment->start_ns + segment->profile->meta.duration_ns;
	return naming_wait(segment->naming, NAMING_LINES, 0, -1) ||
	       recorder->retiring.count - place > MOST_RETIRING ||
	       host_now_ns(recorder->host) - ended_ns > LONGEST_RETIREMENT_NS;
}

void recorder_retire(struct recorder *recorder, bool wait)
{
	size_t kept = 0;
	for (size_t i = 0; i < recorder->retiring.count; i++) {
		struct segment *segment = recorder->retiring.items[i];
		if (!segment->sealed && (wait || should_seal(recorder, i)))
			segment_seal(segment);
		if (wait)
			recorder_wait_for_file(recorder, segment);
		// Files are handed on in order.
		if ((kept > 0 && segment->path) || !segment_is_done(segment)) {
			recorder->retiring.items[kept++] = segment;
			continue;
		}
		if (segment->path && recorder->file_done)
			recorder->file_done(recorder->file_done_context, segment->path,
					    segment_write_error(segment));
		segment_destroy(segment);
	}
	recorder->retiring.count = kept;
}
