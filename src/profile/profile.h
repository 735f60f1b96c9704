// SPDX-License-Identifier: MIT
// The model that every recording, import and output shares.
//
// A stack is a chain of locations, and a location is just an address in a module. Names are
// attached to locations separately and may be replaced at any time. That lets the recorder store
// samples before debug data has loaded, and lets a recording be named again on another machine.
//
// Records refer to each other by 32-bit index. Index 0 of strings, modules, functions, locations
// and stacks is a blank record that means "none". Processes, threads, events and series have no
// blank. Times are nanoseconds from the start of the recording. Enum numbers are stored: never
// reuse one.
//
// A profile belongs to one thread at a time.
#pragma once

#include "base/cleanup.h"
#include "base/map.h"
#include "base/strtab.h"
#include "profile/sample_kinds.h"
#include "profile/waits.h"

enum module_kind {
	MODULE_KIND_UNKNOWN = 0,
	MODULE_KIND_PROGRAM = 1,
	MODULE_KIND_LIBRARY = 2, // the vDSO too
	MODULE_KIND_KERNEL = 3,
	MODULE_KIND_JIT = 4,
	MODULE_KIND_SCRIPT = 5, // a runtime's own frames; a location's address is then its line
};

enum module_flags {
	MODULE_HAS_SYMBOLS = 1, // a full symbol table, not only exported names
	MODULE_HAS_LINES = 2,
};

struct profile_module {
	uint32_t path;	     // string
	uint32_t build_id;   // string: lower-case hexadecimal, or empty
	uint32_t kind;	     // enum module_kind
	uint32_t word_bytes; // 4 or 8, or 0 if unknown
	// Where there is no build ID, a number that tells builds with one path apart; else 0.
	uint64_t fingerprint;
	// The rest may change later; see profile_touch().
	uint64_t base_svma;  // the address of the first loaded segment
	uint32_t flags;	     // enum module_flags
	uint32_t debug_path; // string: the file that gave the lines
	uint32_t problem;    // string: why names or lines are missing, if there is more to say
	uint32_t runtime; // string, such as "python": the one that it holds, or whose frames it is
};

// Equal fields make one function. A nameless stretch of code is a function with an empty name and,
// where known, its bounds.
struct profile_function {
	uint32_t name; // string: demangled, with parameters where the language has overloads
	uint32_t linkage_name; // string: the symbol, if it differs
	uint32_t aliases;      // string: other functions folded into this code, one to a line
	uint32_t module;
	uint32_t file; // string: where it is declared
	uint32_t line;
	uint64_t start_svma; // 0 if unknown, or if this record stands for inlined copies
	uint64_t size;
};

struct profile_frame {
	uint32_t function;
	uint32_t file; // string
	uint32_t line; // being executed; for a frame with another inlined into it, that call's line
	uint32_t discriminator; // DWARF's, as the compiler encoded it: tells apart blocks on that
				// line
};

enum location_kind {
	LOCATION_EXACT = 0, // the instruction being executed
	LOCATION_CALL = 1,  // a return address less one
	// These stand only at the root of a stack.
	LOCATION_INCOMPLETE = 2, // address is an enum stack_end, and module is where the walk ended
	LOCATION_KERNEL_ONLY = 3, // the thread had no user stack
	LOCATION_LOST = 4,	  // counted, but the stack was lost
	// This stands in no stack.
	LOCATION_DATA = 5, // within a variable, which is named as if it were a function
};

struct profile_location {
	uint64_t address; // in the module's own ELF addresses; absolute in kernel and JIT code
	uint32_t module;
	uint32_t kind; // enum location_kind
	// Tells apart locations that are otherwise equal: JIT code that reused an address, or
	// imported frames, which have none.
	uint32_t variant;
	// In `frames`: the physical function, then each one inlined into the one before. None until
	// named.
	uint32_t first_frame;
	uint32_t frame_count;
};

struct profile_stack {
	uint32_t parent; // the caller's stack, always a lower index; 0 at the root
	uint32_t location;
};

// The call at `caller` went to `function`, which jumped on to the code at `callee`.
struct profile_tail_call {
	uint32_t caller;   // location
	uint32_t callee;   // location
	uint32_t function; // 0 withdraws an earlier inference
};

// An exec ends a process and its threads, and begins new ones with the same numbers.
struct profile_process {
	int32_t pid;	 // 0 if the input has none
	uint32_t name;	 // string; empty if the input has none, and then nothing is put above its
			 // stacks
	uint32_t cgroup; // string
	int64_t start_ns;
	int64_t end_ns; // STILL_RUNNING, if it outlived the recording
	// Each of the rest is 0 where it is unknown.
	int32_t parent_pid;
	uint32_t command;   // string: the arguments that it began with, joined by spaces
	uint32_t exit_kind; // enum exit_kind
	uint32_t exit_code;
	int64_t before_exec_ns; // of the first program that it executed: how long after its fork
	bool began_earlier; // it was found running, so start_ns is only where the profile begins
};

// From this time on, a process shows another command line, as PostgreSQL's do.
struct profile_title {
	int64_t time_ns;
	uint32_t process;
	uint32_t text; // string; empty if it is unknown
};

struct profile_thread {
	uint32_t process;
	int32_t tid;
	uint32_t name; // string: the latest
	int64_t start_ns;
	int64_t end_ns; // or STILL_RUNNING
};

#define STILL_RUNNING INT64_MAX

enum event_unit {
	UNIT_NANOSECONDS = 0,
	UNIT_EVENTS = 1,
	UNIT_BYTES = 2,
};

// What was sampled. The timer is "cpu-clock", in every thread state; folded input is "samples".
struct profile_event {
	uint32_t name;	   // string
	uint32_t unit;	   // enum event_unit, of the weights
	uint32_t decimals; // counts and weights are stored times 10^decimals, for fractional input
	// The input has sums, but not how many samples are behind them. Counts equal weights.
	bool is_amount;
};

#define EVENT_KEY_BYTES (offsetof(struct profile_event, is_amount) + sizeof(bool)) // no padding

// One sample, or a run of `count` equal ones. A timer's run is spread evenly over `weight`
// nanoseconds from time_ns. Each thread's samples are in time order; threads may interleave freely.
struct profile_sample {
	int64_t time_ns;
	uint64_t weight; // of the whole run
	uint64_t count;
	uint32_t thread;
	uint32_t stack;
	uint16_t event;
	uint8_t state; // enum thread_state
	bool holds_gil;
};

enum series_kind {
	SERIES_ALLOCATED = 0, // time_ns is when they were made
	// Rows of these two are signed changes, which add up to the state at the end and at the
	// peak.
	SERIES_LIVE =
		1, // time_ns is when the first of the blocks was made, within 100 ms of the rest
	SERIES_PEAK = 2,
	SERIES_CALLS = 3,
	// These count pages. Rows of the first are signed changes, at the times when they were
	// seen.
	SERIES_RESIDENT = 4,
	SERIES_TOUCHED = 5,
};

enum series_value {
	VALUE_NONE = 0,
	VALUE_BYTES = 1,
	VALUE_NUMBER = 2, // an argument or a return value
	VALUE_NANOSECONDS = 3,
};

struct profile_series {
	uint32_t kind;	// enum series_kind
	uint32_t value; // enum series_value
	uint32_t name;	// string: the probe as typed, or empty for allocations
};

// Allocations or calls, summed by stack, slice of time and power-of-two bucket (see quantize.h).
struct profile_tally {
	int64_t time_ns;
	int64_t count;
	int64_t sum;
	uint32_t thread;
	uint32_t stack;
	uint16_t series;
	uint8_t bucket;
	int64_t duration_ns; // to just past the last of them; 0 if unknown. See tally_extent().
};

struct profile_heap_point {
	int64_t time_ns;
	uint64_t live_bytes; // with MODE_MEMORY, resident ones
};

struct profile_marker {
	int64_t time_ns;
	int64_t duration_ns; // MARKER_INSTANT, or the span's length
	uint32_t thread;
	uint32_t stack;
	uint32_t name;	 // string
	bool unfinished; // it lasted at least this long; see marker_is_unfinished()
	// A span belongs to the thread that ended it. If another began it, and so gave it its
	// stack: that one's index plus one.
	uint32_t begin_thread;
};

#define MARKER_INSTANT INT64_C(-1)

struct profile_hang {
	int64_t start_ns;
	int64_t duration_ns;
	uint32_t thread;
	bool ongoing; // it had not ended when the recording did
};

enum profile_modes {
	MODE_WALL = 1,
	MODE_HANGS = 2,
	MODE_ALLOC = 4,
	MODE_LEAKS = 8,
	MODE_PROBE = 16,
	MODE_MARKERS = 32,
	MODE_MEMORY = 64,
};

// How a launched command, or any process, ended.
enum exit_kind {
	EXIT_UNKNOWN = 0,	 // attached, imported, cut short, or recorded by 1.0
	EXIT_EXITED = 1,	 // the code is its exit status
	EXIT_SIGNALLED = 2,	 // the code is the signal that it died of
	EXIT_ENDED_BY_CPROF = 3, // the recording ended first, as by -d
};

struct profile_meta {
	uint32_t backend;	 // string; empty if imported
	uint32_t target;	 // string: the command, or such as "pid 12"
	uint32_t bare_target;	 // string: the same without arguments; empty if unknown
	uint32_t host;		 // string
	uint32_t kernel;	 // string
	uint32_t producer;	 // string: cprof and its version
	uint32_t default_metric; // string: the one that an import prefers
	uint32_t frequency_hz;	 // 0 if no timer ran
	uint32_t modes;		 // enum profile_modes
	uint64_t run_id;	 // shared by the files of one daemon run
	int64_t start_unix_ns;	 // 0 if unknown
	int64_t duration_ns;
	bool has_times; // false for folded input
	int64_t hang_threshold_ns;
	uint64_t lost_samples;
	uint64_t skipped_samples;    // at a lowered rate; those that were taken count for them
	bool kernel_unsampled;	     // the backend could not see into the kernel
	int64_t unsampled_system_ns; // the targets' system time, where it has no samples
	int64_t own_cpu_ns;	     // what recording cost cprof and its helpers
	int64_t peak_ns;	     // when live bytes were highest
	bool cut_short;		     // the recording was never finished
	uint32_t damaged_parts;	     // chunks or lines that could not be read
	uint32_t exit_kind;	     // enum exit_kind
	uint32_t exit_code;
	bool reads_runtimes;   // script frames were looked for
	uint32_t machine;      // string: the architecture, as uname has it; empty if unknown
	uint64_t sample_bytes; // if not 0, allocations are estimates: see sampled_blocks.h
	bool has_call_chains;  // stacks that another tool walked, which may or may not be whole
	bool has_futexes, has_wakers; // `waits` was recorded, and with its wakers
};

// The tables whose records may change after they are added.
enum profile_table {
	TABLE_MODULES,
	TABLE_LOCATIONS,
	TABLE_TAIL_CALLS,
	TABLE_PROCESSES,
	TABLE_THREADS,
	TABLE_HANGS,
	CHANGEABLE_TABLES,
};

struct profile {
	struct profile_meta meta;
	VEC(uint32_t) notes; // strings: gaps and caveats that the summary shows

	struct strtab strings;
	VEC(struct profile_module) modules;
	VEC(struct profile_function) functions;
	VEC(struct profile_frame) frames;
	VEC(struct profile_location) locations;
	VEC(struct profile_stack) stacks;
	VEC(struct profile_tail_call) tail_calls;
	VEC(struct profile_process) processes;
	VEC(struct profile_thread) threads;
	VEC(struct profile_event) events;
	VEC(struct profile_series) series;
	VEC(struct profile_hang) hangs;

	// These grow with time, so a recorder drops them once they are on disk.
	VEC(struct profile_sample) samples;
	VEC(struct profile_tally) tallies;
	VEC(struct profile_marker) markers;
	VEC(struct profile_heap_point) heap_points;
	VEC(struct profile_wait) waits;
	VEC(struct profile_title) titles;

	// Each sample stands for many from all over the recording: see analysis/timeline_sums.h.
	bool has_summed_samples;

	// Indexes changed since a writer last emptied the list. Kept only while `tracks_changes`.
	bool tracks_changes;
	VEC(uint32_t) changed[CHANGEABLE_TABLES];

	struct intern_table module_index, function_index, location_index, stack_index;
	struct intern_table event_index, series_index;
	struct map tail_call_index;
};

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);
DEFINE_GUARD(struct profile, profile_destroy)

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
	return strtab_get(&profile->strings, string);
}

// Each of these returns the index of the equal record, adding one if need be.
uint32_t profile_string(struct profile *profile, const char *text);
uint32_t profile_add_module(struct profile *profile, struct profile_module module);
uint32_t profile_add_function(struct profile *profile, struct profile_function function);
uint32_t profile_add_location(struct profile *profile, struct profile_location location);
uint32_t profile_add_stack(struct profile *profile, uint32_t parent, uint32_t location);
uint32_t profile_add_event(struct profile *profile, struct profile_event event);
uint32_t profile_add_series(struct profile *profile, struct profile_series series);

// The stack that holds only "[incomplete]", "[kernel]" or "[lost]".
uint32_t profile_incomplete_root(struct profile *profile, enum stack_end why, uint32_t module);
uint32_t profile_root(struct profile *profile, enum location_kind kind);

// The path of a module whose functions are no code but placeholders, such as "[timer]".
#define LABEL_MODULE "[labels]"
// The location of such a frame.
uint32_t profile_add_label(struct profile *profile, const char *name);

static inline bool profile_is_script(const struct profile *profile, uint32_t location)
{
	uint32_t module = profile->locations.items[location].module;
	return profile->modules.items[module].kind == MODULE_KIND_SCRIPT;
}

bool profile_has_scripts(const struct profile *profile);

// The stack without the script frames at its inner end.
static inline uint32_t profile_native_stack(const struct profile *profile, uint32_t stack)
{
	while (profile_is_script(profile, profile->stacks.items[stack].location))
		stack = profile->stacks.items[stack].parent;
	return stack;
}

// The location that inferred calls to this step are stored under: that of its native caller. It is
// 0 for a script's step.
static inline uint32_t profile_native_caller(const struct profile *profile,
					     struct profile_stack step)
{
	return profile_is_script(profile, step.location)
		       ? 0
		       : profile->stacks.items[profile_native_stack(profile, step.parent)].location;
}

// Replaces a location's frames, physical function first. `frames` must not point into the profile.
void profile_name_location(struct profile *profile, uint32_t location,
			   const struct profile_frame *frames, size_t count);

void profile_set_tail_call(struct profile *profile, struct profile_tail_call tail_call);
// The inferred function between two locations, or 0.
uint32_t profile_find_tail_call(const struct profile *profile, uint32_t caller, uint32_t callee);

// Adds the sentence unless it is already there.
void profile_add_note(struct profile *profile, const char *text);

// Call after changing a module, process, thread or hang in place.
void profile_touch(struct profile *profile, enum profile_table table, uint32_t index);

// Empties the tables that grow with time.
void profile_drop_timeline(struct profile *profile);
