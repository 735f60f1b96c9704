// SPDX-License-Identifier: MIT
// A pprof profile: sums for each stack and set of labels, with no times.
#include "base/text.h"
#include "profile/import/pprof_code.h"
#include "profile/import/pprof_labels.h"
#include "profile/import/pprof_values.h"
#include "profile/readers.h"
#include "profile/schema.h"

// Begins the comment in which perf_to_profile keeps perf's command line, arguments and all.
#define PERF_COMMAND "perf-command:"

struct pprof_reader {
	struct pprof_file file;
	struct pprof_code code;
	struct pprof_labels labels;
	struct pprof_values values;
};

static void reader_deinit(struct pprof_reader *reader)
{
	pprof_labels_deinit(&reader->labels);
	pprof_code_deinit(&reader->code);
	pprof_file_deinit(&reader->file);
}

static struct error *add_sample(void *context, const struct pprof_sample *sample)
{
	struct pprof_reader *reader = context;
	uint32_t thread, stack;
	TRY(pprof_labels_add_thread(&reader->labels, sample, &thread));
	TRY(pprof_code_add_stack(&reader->code, sample, thread, &stack));
	pprof_values_add(&reader->values, sample, thread, stack);
	return NULL;
}

static void describe(const struct pprof_file *file, struct profile *profile)
{
	if (file->time_ns > 0 && file->time_ns < 2 * LIMIT_TIME_NS)
		profile->meta.start_unix_ns = file->time_ns;
	if (file->duration_ns > 0 && file->duration_ns < LIMIT_TIME_NS)
		profile->meta.duration_ns = file->duration_ns;
	// Reports put the duration beside the target, and a snapshot has none.
	if (file->mappings.count > 1 && profile->meta.duration_ns)
		profile->meta.target = profile->meta.bare_target = file->mappings.items[1].path;
	vec_for_each(comment, &file->comments) {
		const char *text = profile_text(profile, *comment);
		if (text_starts_with(text, PERF_COMMAND)) {
			AUTO_FREE char *command = xstrdup(text + strlen(PERF_COMMAND));
			profile->meta.target = profile_string(profile, command);
		} else if (*text) {
			profile_add_note(profile, text);
		}
	}
}

struct error *read_pprof(struct input *input, struct profile *profile)
{
	SCOPED(reader_deinit) struct pprof_reader reader = { .labels.profile = profile };
	TRY(pprof_file_init(&reader.file, input, profile));
	describe(&reader.file, profile);
	TRY(pprof_values_init(&reader.values, &reader.file, input_name(input)));
	pprof_code_init(&reader.code, &reader.file);
	return pprof_for_each_sample(&reader.file, false, add_sample, &reader);
}
