// SPDX-License-Identifier: MIT
// A profile as a query sees it: one metric, filtered, with inlined and inferred frames spelled out
// and merged into a call tree. Every output but the lossless ones is written from a view.
#pragma once

#include "profile/profile.h"
#include "profile/query.h"

enum metric_unit {
	METRIC_NANOSECONDS,
	METRIC_BYTES,
	METRIC_COUNT,
};

struct metric {
	const char *name;      // as --metric takes it
	enum metric_unit unit; // of weights
	bool is_sampled;       // counts are samples; otherwise they are blocks or calls
};

enum frame_kind {
	FRAME_PROCESS,
	FRAME_THREAD,
	FRAME_PLACEHOLDER, // [incomplete], [kernel], [lost]
	FRAME_PROGRAM,	   // also frames of unknown origin
	FRAME_LIBRARY,
	FRAME_KERNEL,
	FRAME_JIT,
};

// A function as a reader counts it: one row of a flat table, wherever it was inlined or inferred.
struct view_function {
	const char *name; // whole, never empty, without "_[k]"; may hold any bytes
	enum frame_kind kind;
	uint32_t function; // one of the profile's records for it, or 0
	uint32_t module;   // in the profile, or 0
};

struct view_frame {
	uint32_t function; // in the view
	bool inlined;
	bool inferred;
	uint32_t file; // a string of the profile; with `line`, set only if the query splits frames
	uint32_t line;
	uint32_t location; // in the profile; set only with VIEW_BY_ADDRESS
};

struct cost {
	double count;
	double weight; // shares are always shares of this
};

// Node 0 is the root and has no frame. A parent's index is lower than its children's.
struct view_node {
	uint32_t parent;
	uint32_t frame;
	struct cost self, total;
};

struct call_tree {
	VEC(struct view_node) nodes;
};

struct view {
	const struct profile *profile;
	struct metric metric;
	VEC(struct view_function) functions;
	VEC(struct view_frame) frames;
	struct call_tree tree;
	struct view_state *state;
};

enum view_detail {
	VIEW_BY_FUNCTION, // or by line, if the query says so
	VIEW_BY_ADDRESS,  // frames keep their location, file and line
};

// The profile and the query must outlive the view. Fails on a bad pattern or an absent metric.
MUST_USE struct error *view_create(const struct profile *profile, const struct query *query,
				   enum view_detail detail, struct view **view);
void view_destroy(struct view *view);
DEFINE_GUARD(struct view, view_destroy)

// A sample, run or tally that passed the filters, cut to the time asked for.
struct view_entry {
	int64_t time_ns;
	uint32_t thread;
	uint32_t node;
	uint32_t stack; // in the profile
	struct cost cost;
	enum thread_state state;
	unsigned bucket; // of a tally
};

// In the profile's order.
void view_for_each_entry(const struct view *view,
			 void (*visit)(void *context, const struct view_entry *entry),
			 void *context);

// The node for any stack, such as a marker's, added with no cost if need be.
uint32_t view_node_of_stack(struct view *view, uint32_t thread, uint32_t stack);

// Fills `metrics` with those that the profile can answer, the default first, and returns how many.
enum {
	MOST_METRICS = 32
};
size_t profile_metrics(const struct profile *profile, struct metric metrics[MOST_METRICS]);
