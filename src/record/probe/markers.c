// SPDX-License-Identifier: MIT
#include "record/probe/markers.h"

#include "base/alloc.h"

struct open_spans {
	struct profile_marker *items;
	size_t count;
	size_t capacity;
};

static void destroy_spans(struct open_spans *spans)
{
	vec_free(spans);
	free(spans);
}

void markers_deinit(struct markers *markers)
{
	map_for_each(entry, &markers->open)
		destroy_spans(entry->pointer);
	map_deinit(&markers->open);
}

void markers_add_instant(struct markers *markers, struct profile_marker marker)
{
	marker.duration_ns = MARKER_INSTANT;
	vec_push(&markers->profile->markers, marker);
}

static void write_span(struct markers *markers, struct profile_marker span, int64_t end_ns)
{
	span.duration_ns = MAX(end_ns - span.time_ns, 0);
	vec_push(&markers->profile->markers, span);
}

static void end_span(struct markers *markers, struct open_spans *spans, size_t index,
		     int64_t time_ns)
{
	write_span(markers, spans->items[index], time_ns);
	spans->count--;
	memmove(spans->items + index, spans->items + index + 1,
		(spans->count - index) * sizeof(*spans->items));
}

void markers_begin(struct markers *markers, pid_t tid, struct profile_marker marker)
{
	struct map_entry *entry = map_insert(&markers->open, tid, NULL);
	if (!entry->pointer)
		entry->pointer = xcalloc(1, sizeof(struct open_spans));
	struct open_spans *spans = entry->pointer;
	if (spans->count == LIMIT_OPEN_SPANS) {
		end_span(markers, spans, 0, marker.time_ns);
		markers->unfinished++;
	}
	vec_push(spans, marker);
}

void markers_end(struct markers *markers, pid_t tid, uint32_t name, int64_t time_ns)
{
	struct open_spans *spans = map_get_pointer(&markers->open, tid);
	for (size_t i = spans ? spans->count : 0; i-- > 0;) {
		if (spans->items[i].name == name) {
			end_span(markers, spans, i, time_ns);
			return;
		}
	}
	markers->unmatched_ends++;
}

static void cut_short(struct markers *markers, struct open_spans *spans, int64_t time_ns)
{
	vec_for_each(span, spans)
		write_span(markers, *span, time_ns);
	markers->unfinished += spans->count;
	destroy_spans(spans);
}

void markers_end_thread(struct markers *markers, pid_t tid, int64_t time_ns)
{
	struct open_spans *spans = map_get_pointer(&markers->open, tid);
	if (spans)
		cut_short(markers, spans, time_ns);
	map_remove(&markers->open, tid);
}

void markers_end_all(struct markers *markers, int64_t time_ns)
{
	map_for_each(entry, &markers->open)
		cut_short(markers, entry->pointer, time_ns);
	map_clear(&markers->open);
}

void markers_rotate(struct markers *markers, int64_t end_ns, struct profile *next,
		    void (*carry)(void *context, pid_t tid, struct profile_marker *marker),
		    void *context)
{
	map_for_each(entry, &markers->open) {
		struct open_spans *spans = entry->pointer;
		vec_for_each(span, spans) {
			write_span(markers, *span, end_ns);
			span->time_ns = 0;
			span->name =
				profile_string(next, profile_text(markers->profile, span->name));
			carry(context, entry->key, span);
		}
	}
	markers->profile = next;
}
