// SPDX-License-Identifier: MIT
#include "profile/schema.h"

#include "base/macros.h"

#define DEFINE_NAMES(function, ...)                                                                \
	static const char *function(unsigned value)                                                \
	{                                                                                          \
		static const char *const names[] = { __VA_ARGS__ };                                \
		return value < ARRAY_SIZE(names) ? names[value] : NULL;                            \
	}

DEFINE_NAMES(mode_name, "wall", "hangs", "alloc", "leaks", "probe", "markers", "memory")
DEFINE_NAMES(module_kind_name, "unknown", "program", "library", "kernel", "jit", "script")
DEFINE_NAMES(module_flag_name, "symbols", "lines")
DEFINE_NAMES(location_kind_name, "exact", "call", "incomplete", "kernel-only", "lost", "data")
DEFINE_NAMES(exit_kind_name, "unknown", "exited", "signalled", "unfinished")
DEFINE_NAMES(unit_name, "nanoseconds", "events", "bytes")
DEFINE_NAMES(series_kind_name, "allocated", "live", "peak", "calls", "resident", "touched")
DEFINE_NAMES(series_value_name, "none", "bytes", "number", "nanoseconds")
DEFINE_NAMES(waker_name, "unrecorded", "thread", "outside", "timer", "disk", "network", "interrupt",
	     "lost", "none", "creator")

static const char *state_name(unsigned value)
{
	return value < THREAD_STATES ? thread_state_name(value) : NULL;
}

// Each list of fields first defines ROW as its struct.
#define NAMED(key, member, ...)                                                                    \
	{                                                                                          \
		key, offsetof(ROW, member), sizeof(((ROW *)0)->member), __VA_ARGS__                \
	}
#define FIELD(member, ...) NAMED(#member, member, __VA_ARGS__)
#define STRING(member) FIELD(member, FIELD_STRING, CODING_FRESH)
#define INDEX(member, coding, kind) FIELD(member, FIELD_INDEX, coding, kind)
#define ENUM(member, names, unknown)                                                               \
	FIELD(member, FIELD_ENUM, .value_name = names, .fallback = unknown)
#define TIME(member) FIELD(member, FIELD_TIME, CODING_DELTA)
#define OPTIONAL(member, ...) FIELD(member, __VA_ARGS__, .is_optional = true)

#define ROW struct profile_meta
static const struct field meta_fields[] = {
	STRING(backend),
	STRING(target),
	STRING(host),
	STRING(kernel),
	STRING(producer),
	FIELD(frequency_hz, FIELD_UNSIGNED),
	FIELD(modes, FIELD_FLAGS, .value_name = mode_name),
	FIELD(run_id, FIELD_ADDRESS),
	FIELD(start_unix_ns, FIELD_UNIX_TIME),
	FIELD(duration_ns, FIELD_DURATION),
	FIELD(has_times, FIELD_BOOL),
	FIELD(hang_threshold_ns, FIELD_DURATION),
	NAMED("lost", lost_samples, FIELD_UNSIGNED),
	FIELD(kernel_unsampled, FIELD_BOOL),
	TIME(unsampled_system_ns),
	TIME(own_cpu_ns),
	TIME(peak_ns),
	FIELD(cut_short, FIELD_BOOL),
	FIELD(damaged_parts, FIELD_UNSIGNED),
	OPTIONAL(exit_kind, FIELD_ENUM, .value_name = exit_kind_name),
	OPTIONAL(exit_code, FIELD_UNSIGNED),
	OPTIONAL(reads_runtimes, FIELD_BOOL),
	OPTIONAL(machine, FIELD_STRING, CODING_FRESH),
	OPTIONAL(has_futexes, FIELD_BOOL),
	OPTIONAL(has_wakers, FIELD_BOOL),
	OPTIONAL(sample_bytes, FIELD_UNSIGNED),
	OPTIONAL(has_call_chains, FIELD_BOOL),
	OPTIONAL(default_metric, FIELD_STRING, CODING_FRESH),
	OPTIONAL(skipped_samples, FIELD_UNSIGNED),
	OPTIONAL(bare_target, FIELD_STRING, CODING_FRESH),
	{},
};
#undef ROW

static const struct field note_fields[] = {
	{ "text", 0, sizeof(uint32_t), FIELD_STRING, CODING_FRESH },
	{},
};

#define ROW struct profile_module
static const struct field module_fields[] = {
	STRING(path),
	STRING(build_id),
	ENUM(kind, module_kind_name, MODULE_KIND_UNKNOWN),
	FIELD(word_bytes, FIELD_UNSIGNED),
	FIELD(fingerprint, FIELD_ADDRESS),
	NAMED("base_address", base_svma, FIELD_ADDRESS),
	NAMED("has", flags, FIELD_FLAGS, .value_name = module_flag_name),
	STRING(debug_path),
	STRING(problem),
	OPTIONAL(runtime, FIELD_STRING, CODING_FRESH),
	{},
};
#undef ROW

#define ROW struct profile_function
static const struct field function_fields[] = {
	STRING(name),
	STRING(linkage_name),
	STRING(aliases),
	INDEX(module, CODING_PLAIN, RECORD_MODULE),
	STRING(file),
	FIELD(line, FIELD_UNSIGNED),
	NAMED("address", start_svma, FIELD_ADDRESS, CODING_DELTA),
	FIELD(size, FIELD_UNSIGNED),
	{},
};
#undef ROW

#define ROW struct profile_location
static const struct field location_fields[] = {
	FIELD(address, FIELD_ADDRESS, CODING_DELTA),
	INDEX(module, CODING_PLAIN, RECORD_MODULE),
	ENUM(kind, location_kind_name, LOCATION_EXACT),
	FIELD(variant, FIELD_UNSIGNED, CODING_DELTA),
	{},
};
#undef ROW

#define ROW struct profile_frame
static const struct field frame_fields[] = {
	INDEX(function, CODING_FRESH, RECORD_FUNCTION), STRING(file), FIELD(line, FIELD_UNSIGNED),
	OPTIONAL(discriminator, FIELD_UNSIGNED),	{},
};
#undef ROW

#define ROW struct profile_stack
static const struct field stack_fields[] = {
	INDEX(parent, CODING_BACK, RECORD_STACK),
	INDEX(location, CODING_FRESH, RECORD_LOCATION),
	{},
};
#undef ROW

#define ROW struct profile_tail_call
static const struct field tail_call_fields[] = {
	INDEX(caller, CODING_DELTA, RECORD_LOCATION),
	INDEX(callee, CODING_DELTA, RECORD_LOCATION),
	INDEX(function, CODING_FRESH, RECORD_FUNCTION),
	{},
};
#undef ROW

#define ROW struct profile_process
static const struct field process_fields[] = {
	FIELD(pid, FIELD_SIGNED, CODING_DELTA),
	STRING(name),
	STRING(cgroup),
	TIME(start_ns),
	FIELD(end_ns, FIELD_END_TIME, CODING_DELTA),
	OPTIONAL(parent_pid, FIELD_SIGNED, CODING_DELTA),
	OPTIONAL(command, FIELD_STRING, CODING_FRESH),
	OPTIONAL(exit_kind, FIELD_ENUM, .value_name = exit_kind_name),
	OPTIONAL(exit_code, FIELD_UNSIGNED),
	OPTIONAL(before_exec_ns, FIELD_DURATION),
	OPTIONAL(began_earlier, FIELD_BOOL),
	{},
};
#undef ROW

#define ROW struct profile_title
static const struct field title_fields[] = {
	TIME(time_ns),
	INDEX(process, CODING_DELTA, RECORD_PROCESS),
	STRING(text),
	{},
};
#undef ROW

#define ROW struct profile_thread
static const struct field thread_fields[] = {
	INDEX(process, CODING_DELTA, RECORD_PROCESS),
	FIELD(tid, FIELD_SIGNED, CODING_DELTA),
	STRING(name),
	TIME(start_ns),
	FIELD(end_ns, FIELD_END_TIME, CODING_DELTA),
	{},
};
#undef ROW

#define ROW struct profile_event
static const struct field event_fields[] = {
	STRING(name),
	ENUM(unit, unit_name, UNIT_EVENTS),
	FIELD(decimals, FIELD_UNSIGNED),
	OPTIONAL(is_amount, FIELD_BOOL),
	{},
};
#undef ROW

#define ROW struct profile_series
static const struct field series_fields[] = {
	FIELD(kind, FIELD_ENUM, .value_name = series_kind_name), // one unknown is left out
	ENUM(value, series_value_name, VALUE_NUMBER),
	STRING(name),
	{},
};
#undef ROW

#define ROW struct profile_hang
static const struct field hang_fields[] = {
	TIME(start_ns),
	FIELD(duration_ns, FIELD_DURATION),
	INDEX(thread, CODING_PLAIN, RECORD_THREAD),
	FIELD(ongoing, FIELD_BOOL),
	{},
};
#undef ROW

#define ROW struct profile_sample
static const struct field sample_fields[] = {
	TIME(time_ns),
	FIELD(weight, FIELD_UNSIGNED, CODING_DELTA),
	FIELD(count, FIELD_UNSIGNED),
	INDEX(thread, CODING_DELTA, RECORD_THREAD),
	INDEX(stack, CODING_FRESH, RECORD_STACK),
	INDEX(event, CODING_PLAIN, RECORD_EVENT),
	ENUM(state, state_name, THREAD_SLEEPING),
	OPTIONAL(holds_gil, FIELD_BOOL),
	{},
};
#undef ROW

#define ROW struct profile_tally
static const struct field tally_fields[] = {
	TIME(time_ns),
	FIELD(count, FIELD_SIGNED, CODING_DELTA),
	FIELD(sum, FIELD_SIGNED, CODING_DELTA),
	INDEX(thread, CODING_DELTA, RECORD_THREAD),
	INDEX(stack, CODING_FRESH, RECORD_STACK),
	INDEX(series, CODING_PLAIN, RECORD_SERIES),
	FIELD(bucket, FIELD_UNSIGNED),
	OPTIONAL(duration_ns, FIELD_DURATION),
	{},
};
#undef ROW

#define ROW struct profile_marker
static const struct field marker_fields[] = {
	TIME(time_ns),
	FIELD(duration_ns, FIELD_SPAN, CODING_DELTA),
	INDEX(thread, CODING_DELTA, RECORD_THREAD),
	INDEX(stack, CODING_FRESH, RECORD_STACK),
	STRING(name),
	OPTIONAL(unfinished, FIELD_BOOL),
	OPTIONAL(begin_thread, FIELD_LINK, CODING_PLAIN, RECORD_THREAD),
	{},
};
#undef ROW

#define ROW struct profile_heap_point
static const struct field heap_point_fields[] = {
	TIME(time_ns),
	FIELD(live_bytes, FIELD_UNSIGNED, CODING_DELTA),
	{},
};
#undef ROW

#define ROW struct profile_wait
static const struct field wait_fields[] = {
	TIME(start_ns),
	TIME(end_ns),
	INDEX(thread, CODING_DELTA, RECORD_THREAD),
	INDEX(stack, CODING_FRESH, RECORD_STACK),
	ENUM(waker, waker_name, WAKER_UNRECORDED),
	OPTIONAL(waker_thread, FIELD_LINK, CODING_PLAIN, RECORD_THREAD),
	OPTIONAL(waker_stack, FIELD_INDEX, CODING_FRESH, RECORD_STACK),
	OPTIONAL(waker_name, FIELD_STRING, CODING_FRESH),
	OPTIONAL(futex_address, FIELD_ADDRESS),
	OPTIONAL(futex_location, FIELD_INDEX, CODING_FRESH, RECORD_LOCATION),
	OPTIONAL(futex_operation, FIELD_UNSIGNED),
	OPTIONAL(futex_value, FIELD_UNSIGNED),
	OPTIONAL(began_earlier, FIELD_BOOL),
	{},
};
#undef ROW

_Static_assert(ARRAY_SIZE(meta_fields) <= MOST_FIELDS, "the widest record must fit");
_Static_assert(RECORD_KINDS <= 64, "the JSON reader has a bit for each table");

#define TABLE(table, fields, ...)                                                                  \
	{                                                                                          \
		.name = #table, sizeof(*((struct profile *)0)->table.items),                       \
		offsetof(struct profile, table), fields, ARRAY_SIZE(fields) - 1, __VA_ARGS__       \
	}

const struct schema schemas[RECORD_KINDS] = {
	[RECORD_STRING] = { .name = "strings", .has_blank = true },
	[RECORD_META] = { "meta", sizeof(struct profile_meta), offsetof(struct profile, meta),
			  meta_fields, ARRAY_SIZE(meta_fields) - 1 },
	[RECORD_NOTE] = TABLE(notes, note_fields),
	[RECORD_MODULE] = TABLE(modules, module_fields, .has_blank = true),
	[RECORD_FUNCTION] = TABLE(functions, function_fields, .has_blank = true),
	[RECORD_LOCATION] = TABLE(locations, location_fields, .has_blank = true),
	[RECORD_FRAME] = TABLE(frames, frame_fields),
	[RECORD_STACK] = TABLE(stacks, stack_fields, .has_blank = true),
	[RECORD_TAIL_CALL] = TABLE(tail_calls, tail_call_fields),
	[RECORD_PROCESS] = TABLE(processes, process_fields),
	[RECORD_THREAD] = TABLE(threads, thread_fields),
	[RECORD_EVENT] = TABLE(events, event_fields),
	[RECORD_SERIES] = TABLE(series, series_fields),
	[RECORD_HANG] = TABLE(hangs, hang_fields),
	[RECORD_SAMPLE] = TABLE(samples, sample_fields, .is_timeline = true),
	[RECORD_TALLY] = TABLE(tallies, tally_fields, .is_timeline = true),
	[RECORD_MARKER] = TABLE(markers, marker_fields, .is_timeline = true),
	[RECORD_HEAP_POINT] = TABLE(heap_points, heap_point_fields, .is_timeline = true),
	[RECORD_SAMPLED_WAIT] = TABLE(waits, wait_fields, .is_timeline = true, .is_optional = true),
	[RECORD_TITLE] = TABLE(titles, title_fields, .is_timeline = true, .is_optional = true),
};

// The layout of every VEC().
struct __attribute__((may_alias)) any_table {
	char *items;
	size_t count;
	size_t capacity;
};

static struct any_table *table_of(const struct profile *profile, enum record_kind kind)
{
	return (struct any_table *)((const char *)profile + schemas[kind].table_offset);
}

size_t schema_count(const struct profile *profile, enum record_kind kind)
{
	if (kind == RECORD_STRING)
		return profile->strings.strings.count;
	return kind == RECORD_META ? 1 : table_of(profile, kind)->count;
}

void *schema_row(const struct profile *profile, enum record_kind kind, size_t index)
{
	if (kind == RECORD_META)
		return (void *)&profile->meta;
	return table_of(profile, kind)->items + index * schemas[kind].row_size;
}

void schema_resize(struct profile *profile, enum record_kind kind, size_t count)
{
	struct any_table *table = table_of(profile, kind);
	size_t row_size = schemas[kind].row_size;
	if (count > table->capacity)
		table->items = vec_grow_items(table->items, &table->capacity, count, row_size);
	if (count > table->count)
		memset(table->items + table->count * row_size, 0,
		       (count - table->count) * row_size);
	table->count = count;
}

void schema_free_tables(struct profile *profile)
{
	for (enum record_kind kind = RECORD_NOTE; kind < RECORD_KINDS; kind++)
		free(table_of(profile, kind)->items);
}

unsigned field_count_names(const struct field *field)
{
	unsigned names = 0;
	while (field->value_name && field->value_name(names))
		names++;
	return names;
}
