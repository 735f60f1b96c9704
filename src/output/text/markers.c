// SPDX-License-Identifier: MIT
// The markers by label: how many, and how long their spans were.
#include "output/text/page.h"
#include "profile/selection.h"

enum {
	USUAL_LABELS = 50
};

// The markers of one label; instants and spans are apart.
struct marker_group {
	const struct profile_marker *first; // the shortest; the rest follow in order
	size_t count;
	double total_ns;
};

static bool is_span(const struct profile_marker *marker)
{
	return marker->duration_ns != MARKER_INSTANT;
}

static int compare_markers(const void *left, const void *right)
{
	const struct profile_marker *a = left, *b = right;
	return a->name != b->name ? COMPARE(a->name, b->name)
				  : COMPARE(a->duration_ns, b->duration_ns);
}

static int compare_groups(const void *left, const void *right)
{
	const struct marker_group *a = left, *b = right;
	if (a->total_ns != b->total_ns)
		return COMPARE(b->total_ns, a->total_ns);
	return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->first, b->first);
}

// By nearest rank, so it is the length of a span that really happened.
static int64_t percentile_ns(const struct marker_group *group, unsigned percent)
{
	return group->first[((uint64_t)group->count * percent + 99) / 100 - 1].duration_ns;
}

static const unsigned percentiles[] = { 50, 90, 99, 100 };

static void print_group(struct text_report *text, const struct marker_group *group)
{
	struct page *page = &text->page;
	bool spans = is_span(group->first);
	page_print(page, INK_PLAIN, "%9zu %9s", group->count,
		   spans ? format_weight(METRIC_NANOSECONDS, group->total_ns).text : "-");
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		page_print(page, INK_PLAIN, " %8s",
			   spans ? format_duration(percentile_ns(group, percentiles[i])).text
				 : "-");
	page_print(page, INK_PLAIN, "  ");
	const char *label = profile_text(text->view->profile, group->first->name);
	page_name(page, (struct named_line){ *label ? label : "(no label)",
					     .notes = spans ? NULL : "instant" });
}

void text_print_markers(struct text_report *text)
{
	const struct profile *profile = text->view->profile;
	AUTO_VEC VEC(struct profile_marker) markers = {};
	vec_for_each(marker, &profile->markers)
		if (selection_keeps_marker(view_selection(text->view), marker))
			vec_push(&markers, *marker);
	if (!markers.count) {
		page_paragraph(&text->page, INK_PLAIN, "No markers%s.",
			       profile->markers.count ? " match the filters"
			       : profile->meta.modes & MODE_MARKERS
				       ? " were hit"
				       : "; 'cprof record --mark' records them");
		return;
	}
	vec_sort(&markers, compare_markers);
	AUTO_VEC VEC(struct marker_group) groups = {};
	vec_for_each(marker, &markers) {
		if (!groups.count || marker[-1].name != marker->name ||
		    is_span(marker - 1) != is_span(marker))
			vec_push(&groups, (struct marker_group){ marker });
		vec_last(&groups)->count++;
		vec_last(&groups)->total_ns += (double)MAX(marker->duration_ns, 0);
	}
	vec_sort(&groups, compare_groups);
	page_print(&text->page, INK_BOLD, "%9s %9s %8s %8s %8s %8s  marker", "count", "total",
		   "p50", "p90", "p99", "max");
	page_end_line(&text->page);
	size_t shown = MIN(groups.count, text_row_limit(text, USUAL_LABELS));
	vec_for_each(group, &groups)
		if (group < groups.items + shown)
			print_group(text, group);
	text_print_cut(text, groups.count - shown, "label");
}
