// SPDX-License-Identifier: MIT
#include "profile/check.h"

#include "base/hash.h"
#include "base/limits.h"
#include "base/units.h"
#include "profile/quantize.h"
#include "profile/schema.h"

enum {
	// What a recorder adds to the deepest user stack: a root, and the kernel's frames.
	STACK_FRAMES_SLACK = 1024,
};

struct error *check_name_length(size_t bytes)
{
	if (bytes <= LIMIT_NAME_BYTES)
		return NULL;
	return error_new("has a name longer than %s, which is the limit",
			 format_size(LIMIT_NAME_BYTES).text);
}

struct error *check_stack_depth(size_t frames)
{
	if (frames <= LIMIT_STACK_FRAMES + STACK_FRAMES_SLACK)
		return NULL;
	return error_new("has a stack deeper than %s frames, which is the limit",
			 format_count(LIMIT_STACK_FRAMES).text);
}

// The values from `least` up to `least + spread`, counted modulo 2^64.
struct value_range {
	uint64_t least, spread;
	bool is_empty;
};

static struct value_range range_below(uint64_t count)
{
	return (struct value_range){ .spread = count - 1, .is_empty = count == 0 };
}

static struct value_range range_of(const struct profile *profile, const struct field *field)
{
	switch (field->type) {
	case FIELD_INDEX:
		return range_below(schema_count(profile, field->target));
	case FIELD_LINK:
		return range_below(schema_count(profile, field->target) + 1);
	case FIELD_ENUM:
		return range_below(field_count_names(field));
	case FIELD_TIME:
	case FIELD_END_TIME:
		return (struct value_range){ -LIMIT_TIME_NS, 2 * LIMIT_TIME_NS };
	case FIELD_DURATION:
		return range_below(LIMIT_TIME_NS);
	case FIELD_SPAN:
		return (struct value_range){ MARKER_INSTANT, LIMIT_TIME_NS };
	case FIELD_UNIX_TIME:
		return range_below(2 * LIMIT_TIME_NS);
	default:
		return (struct value_range){ .spread = UINT64_MAX };
	}
}

// These name the field that breaks a rule of its own record, or return NULL.

static const char *fault_in_location(const struct profile_location *location)
{
	if (location->kind == LOCATION_INCOMPLETE && location->address >= STACK_ENDS)
		return "address";
	return location->frame_count > LIMIT_INLINE_FRAMES ? "frames" : NULL;
}

static const char *fault_in_sample(const struct profile *profile,
				   const struct profile_sample *sample)
{
	if (sample->count == 0)
		return "count";
	bool is_time = profile->events.items[sample->event].unit == UNIT_NANOSECONDS;
	return is_time && sample->weight > LIMIT_TIME_NS ? "weight" : NULL;
}

static const char *fault_in_record(const struct profile *profile, enum record_kind kind,
				   const void *row)
{
	const struct profile_module *module = row;
	const struct profile_event *event = row;
	const struct profile_tally *tally = row;
	switch (kind) {
	case RECORD_MODULE:
		return module->word_bytes % 4 || module->word_bytes > 8 ? "word_bytes" : NULL;
	case RECORD_LOCATION:
		return fault_in_location(row);
	case RECORD_EVENT:
		return event->decimals > LIMIT_DECIMALS ? "decimals" : NULL;
	case RECORD_SAMPLE:
		return fault_in_sample(profile, row);
	case RECORD_TALLY:
		return tally->bucket >= QUANTIZE_BUCKETS ? "bucket" : NULL;
	default:
		return NULL;
	}
}

static const char *fault_in_row(const struct profile *profile, enum record_kind kind,
				const struct value_range *range, size_t index)
{
	const void *row = schema_row(profile, kind, index);
	for (const struct field *field = schemas[kind].fields; field->name; field++) {
		uint64_t value = field_get(field, row);
		if ((range->is_empty || value - range->least > range->spread) &&
		    !(field->type == FIELD_END_TIME && value == STILL_RUNNING))
			return field->name;
		// Within a table a row refers only to earlier ones, so that every chain ends.
		if (field->target == kind && value && value - (field->type == FIELD_LINK) >= index)
			return field->name;
		range++;
	}
	return fault_in_record(profile, kind, row);
}

static struct error *check_table(struct profile *profile, enum record_kind kind,
				 enum check_policy policy)
{
	struct value_range ranges[MOST_FIELDS] = {};
	for (size_t i = 0; i < schemas[kind].field_count; i++)
		ranges[i] = range_of(profile, &schemas[kind].fields[i]);
	bool may_drop = policy == DROP_BAD_TIMELINE_ROWS &&
			(schemas[kind].is_timeline || kind == RECORD_HANG);
	size_t count = schema_count(profile, kind), kept = 0;
	for (size_t i = 0; i < count; i++) {
		const void *row = schema_row(profile, kind, i);
		const char *fault = fault_in_row(profile, kind, ranges, i);
		if (fault && !may_drop)
			return error_new("is not valid: '%s' is out of range in row %zu of '%s'",
					 fault, i, schemas[kind].name);
		if (!fault && kept++ < i)
			memcpy(schema_row(profile, kind, kept - 1), row, schemas[kind].row_size);
	}
	if (kept < count) {
		schema_resize(profile, kind, kept);
		profile->meta.damaged_parts++;
	}
	return NULL;
}

static struct error *check_depths(const struct profile *profile)
{
	AUTO_FREE uint32_t *depths = xcalloc(profile->stacks.count, sizeof(*depths));
	for (size_t i = 1; i < profile->stacks.count; i++) {
		depths[i] = depths[profile->stacks.items[i].parent] + 1;
		TRY(check_stack_depth(depths[i]));
	}
	return NULL;
}

// Of equal rows, which only damage or a foreign writer leaves, the index knows the first.
static void index_table(struct profile *profile, enum record_kind kind, struct intern_table *index,
			size_t key_size)
{
	size_t count = schema_count(profile, kind), row_size = schemas[kind].row_size;
	if (count == 0)
		return;
	const char *rows = schema_row(profile, kind, 0);
	intern_table_reserve(index, count);
	for (size_t i = schemas[kind].has_blank; i < count; i++)
		intern_record(index, rows, i, row_size, rows + i * row_size, key_size);
}

// Leaves out those that profile_add_stack() finds without it.
static void index_stacks(struct profile *profile)
{
	const struct profile_stack *stacks = profile->stacks.items;
	for (size_t i = 1; i < profile->stacks.count; i++)
		if (stacks[i].parent + 1 != i)
			intern_record(&profile->stack_index, stacks, i, sizeof(*stacks), &stacks[i],
				      sizeof(*stacks));
}

static void build_indexes(struct profile *profile)
{
	index_table(profile, RECORD_MODULE, &profile->module_index,
		    offsetof(struct profile_module, base_svma));
	index_table(profile, RECORD_FUNCTION, &profile->function_index,
		    sizeof(struct profile_function));
	index_table(profile, RECORD_LOCATION, &profile->location_index,
		    offsetof(struct profile_location, first_frame));
	index_stacks(profile);
	index_table(profile, RECORD_EVENT, &profile->event_index, EVENT_KEY_BYTES);
	index_table(profile, RECORD_SERIES, &profile->series_index, sizeof(struct profile_series));
	vec_for_each(call, &profile->tail_calls)
		map_insert(&profile->tail_call_index, key_pair(call->caller, call->callee), NULL)
			->value = call - profile->tail_calls.items;
}

// Samples and heap points both begin with their time.
static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static bool samples_are_in_order(const struct profile *profile)
{
	AUTO_FREE const int64_t **latest = xcalloc(profile->threads.count, sizeof(*latest));
	vec_for_each(sample, &profile->samples) {
		if (latest[sample->thread] && *latest[sample->thread] > sample->time_ns)
			return false;
		latest[sample->thread] = &sample->time_ns;
	}
	return true;
}

void profile_order_timeline(struct profile *profile)
{
	if (!samples_are_in_order(profile))
		vec_sort(&profile->samples, compare_times);
	vec_sort(&profile->heap_points, compare_times);
}

struct error *profile_check(struct profile *profile, enum check_policy policy)
{
	for (enum record_kind kind = RECORD_META; kind < RECORD_KINDS; kind++)
		TRY(check_table(profile, kind, policy));
	TRY(check_depths(profile));
	build_indexes(profile);
	profile_order_timeline(profile);
	return NULL;
}
