// SPDX-License-Identifier: MIT
// Power-of-two distributions in the layout of DTrace's quantize(), overall and for each stack.
#include <inttypes.h>

#include "base/hash.h"
#include "output/captions.h"
#include "output/text/page.h"
#include "profile/quantize.h"

enum {
	BAR_COLUMNS = 40,
	USUAL_FRAMES = 24,
};

// Node 0 stands for all the stacks of the series.
struct distribution {
	uint32_t series;
	uint32_t node;
	double count, sum;
	double rank;
	int64_t *buckets; // only for those that are shown
};

struct distributions {
	const struct view *view;
	VEC(struct distribution) all;
	struct intern_table index;
};

static struct distribution *distribution_of(struct distributions *set, uint32_t series,
					    uint32_t node)
{
	struct distribution key = { series, node };
	uint32_t index =
		vec_intern(&set->all, &set->index, &key, offsetof(struct distribution, count));
	return &set->all.items[index];
}

static void total_entry(void *context, const struct view_entry *entry)
{
	struct distributions *set = context;
	const struct view *view = set->view;
	bool ranks_by_sum = view->metric.unit == METRIC_BYTES ||
			    (view->metric.series == SERIES_CALLS &&
			     view->profile->series.items[entry->series].value != VALUE_NONE);
	const uint32_t nodes[] = { 0, entry->node };
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		struct distribution *distribution = distribution_of(set, entry->series, nodes[i]);
		distribution->count += entry->cost.count;
		distribution->sum += (double)entry->sum;
		distribution->rank = ranks_by_sum ? distribution->sum : distribution->count;
	}
}

static void fill_buckets(void *context, const struct view_entry *entry)
{
	const uint32_t nodes[] = { 0, entry->node };
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		int64_t *buckets = distribution_of(context, entry->series, nodes[i])->buckets;
		if (buckets && entry->bucket < QUANTIZE_BUCKETS)
			__builtin_add_overflow(buckets[entry->bucket], entry->count,
					       &buckets[entry->bucket]);
	}
}

// Each series in turn: its whole, then its stacks, largest first.
static int compare_distributions(const void *left, const void *right)
{
	const struct distribution *a = left, *b = right;
	if (a->series != b->series)
		return COMPARE(a->series, b->series);
	if (a->node && b->node && a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	return COMPARE(a->node, b->node);
}

static void print_buckets(struct page *page, const int64_t *buckets)
{
	static const char bar[BAR_COLUMNS + 1] = "@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@";
	int first = QUANTIZE_BUCKETS, last = -1;
	double total = 0;
	for (int i = 0; i < QUANTIZE_BUCKETS; i++) {
		if (buckets[i] <= 0)
			continue;
		first = MIN(first, i);
		last = i;
		total += (double)buckets[i];
	}
	if (last < 0)
		first = last = QUANTIZE_ZERO;
	page_end_line(page);
	page_print(page, INK_FAINT, "%16s  ------------- Distribution ------------- count",
		   "value");
	page_end_line(page);
	for (int i = MAX(first - 1, 0); i <= MIN(last + 1, QUANTIZE_BUCKETS - 1); i++) {
		int length =
			buckets[i] > 0 ? (int)(BAR_COLUMNS * (double)buckets[i] / total + 0.5) : 0;
		page_print(page, INK_PLAIN, "%16" PRId64 " |", quantize_label(i));
		page_print(page, INK_COOL, "%-*.*s", BAR_COLUMNS, length, bar);
		page_print(page, INK_PLAIN, " %" PRId64, buckets[i]);
		page_end_line(page);
	}
}

static void print_totals(struct text_report *text, const struct distribution *distribution)
{
	const struct profile_series *series =
		&text->view->profile->series.items[distribution->series];
	struct page *page = &text->page;
	double sum = distribution->sum, count = distribution->count;
	const char *noun = metric_count_noun(&text->view->metric);
	if (series->value == VALUE_BYTES)
		page_print(page, INK_BOLD, "total %.0f bytes (%s) in ", sum, format_size(sum).text);
	else if (series->value == VALUE_NANOSECONDS)
		page_print(page, INK_BOLD, "total %.0f ns (%s) in ", sum,
			   format_weight(METRIC_NANOSECONDS, sum).text);
	else if (series->value == VALUE_NUMBER)
		page_print(page, INK_BOLD, "total %.0f in ", sum);
	page_print(page, INK_BOLD, "%.0f %s%s", count, noun, plural(count));
	page_end_line(page);
}

static void print_distribution(struct text_report *text, const struct distribution *distribution,
			       size_t position)
{
	const struct profile *profile = text->view->profile;
	const struct profile_series *series = &profile->series.items[distribution->series];
	if (distribution->node)
		page_print(&text->page, INK_BOLD, "#%zu: ", position);
	else
		page_print(&text->page, INK_BOLD, "All stacks%s%s: ", series->name ? " of " : "",
			   profile_text(profile, series->name));
	print_totals(text, distribution);
	text_print_stack(text, distribution->node, 4,
			 text->report->has_min_percent ? SIZE_MAX : USUAL_FRAMES);
	if (series->value != VALUE_NONE)
		print_buckets(&text->page, distribution->buckets);
}

// Gives buckets to those that will be shown, and returns how many will not.
static size_t choose_shown(const struct text_report *text, struct distributions *set,
			   const struct distribution *sorted)
{
	const struct report *report = text->report;
	size_t limit = text_row_limit(text, SIZE_MAX);
	size_t position = 0, cut = 0;
	double least = 0;
	for (const struct distribution *next = sorted; next < sorted + set->all.count; next++) {
		position = next->node ? position + 1 : 0;
		if (!next->node)
			least = next->rank * report->min_percent / 100;
		if (position <= limit && (least <= 0 || next->rank >= least))
			distribution_of(set, next->series, next->node)->buckets =
				xcalloc(QUANTIZE_BUCKETS, sizeof(int64_t));
		else
			cut++;
	}
	return cut;
}

void text_print_histograms(struct text_report *text)
{
	struct distributions set = { text->view };
	view_for_each_entry(text->view, total_entry, &set);
	if (!set.all.count) {
		page_paragraph(&text->page, INK_PLAIN, "There is nothing to count.");
		return;
	}
	AUTO_FREE struct distribution *sorted =
		xmemdup(set.all.items, set.all.count * sizeof(*sorted));
	qsort(sorted, set.all.count, sizeof(*sorted), compare_distributions);
	size_t cut = choose_shown(text, &set, sorted);
	view_for_each_entry(text->view, fill_buckets, &set);
	for (size_t i = 0, position = 0; i < set.all.count; i++) {
		struct distribution *next = distribution_of(&set, sorted[i].series, sorted[i].node);
		position = next->node ? position + 1 : 0;
		if (!next->buckets)
			continue;
		if (i > 0)
			page_end_line(&text->page);
		print_distribution(text, next, position);
		free(next->buckets);
	}
	text_print_cut(text, cut, "stack");
	vec_free(&set.all);
	intern_table_deinit(&set.index);
}
