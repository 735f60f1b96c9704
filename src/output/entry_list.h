// SPDX-License-Identifier: MIT
// A view's entries, gathered thread by thread for the formats that keep threads apart.
#pragma once

#include "profile/view.h"

struct entry_list {
	struct view_entry *items;
	size_t count;
	size_t capacity;
};

void entry_list_deinit(struct entry_list *list);

// Every entry, ordered by thread and then by time.
void entry_list_in_time_order(const struct view *view, struct entry_list *list);

// One entry for each thread, node and state that has any cost, ordered by thread and then by node.
// Without `keep_threads`, all are put in thread 0. Times and buckets mean nothing.
void entry_list_merged(const struct view *view, bool keep_threads, struct entry_list *list);

// The index after the last entry of the thread that has entry `first`.
size_t entry_list_thread_end(const struct entry_list *list, size_t first);

// The time that an entry is spread over: that of a timer's run, else 0.
static inline double entry_span_ns(const struct view *view, const struct view_entry *entry)
{
	bool is_timer = view->metric.is_sampled && view->metric.unit == METRIC_NANOSECONDS;
	return is_timer ? entry->cost.weight : 0;
}
