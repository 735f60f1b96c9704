// SPDX-License-Identifier: MIT
// The call tree. Unless told how much to show, it shows the most that fits two screens.
#include "output/text/outline.h"

enum {
	ONE_SCREEN = 40,
	TWO_SCREENS = 75,
};

// If less than this is spent in the functions shown, the tree alone does not say where it goes.
#define EXPLAINED_PERCENT 50.0

struct detail {
	double least_percent;
	size_t longest_chain;
};

// From most to least. The first that fits is taken.
static const struct detail details[] = {
	{ 0.5 },  { 1 },    { 0.5, 24 }, { 1, 16 }, { 2, 16 }, { 1, 8 },  { 2, 8 },  { 2, 5 },
	{ 3, 5 }, { 4, 5 }, { 5, 5 },	 { 7, 4 },  { 10, 4 }, { 15, 4 }, { 25, 4 },
};

static bool try_detail(struct outline *outline, bool *shown, struct detail detail, size_t most)
{
	const struct call_tree *tree = outline->tree;
	// A share of exactly the limit is shown, whichever way the product rounds.
	double least = tree->nodes.items[0].total.weight * detail.least_percent / 100 * (1 - 1e-12);
	for (size_t i = 0; i < tree->nodes.count; i++)
		shown[i] = tree->nodes.items[i].total.count > 0 &&
			   tree->nodes.items[i].total.weight >= least;
	outline->longest_chain = detail.longest_chain;
	outline->notable = least;
	return outline_build(outline, 0, most);
}

// Returns whether the rows hold all that `*detail` asks for.
static bool choose_detail(struct outline *outline, bool *shown, const struct report *report,
			  struct detail *detail)
{
	*detail = (struct detail){ report->min_percent };
	if (report->has_min_percent)
		return try_detail(outline, shown, *detail, report->top ? report->top : SIZE_MAX);
	if (try_detail(outline, shown, *detail, report->top ? report->top : ONE_SCREEN))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		*detail = details[i];
		if (try_detail(outline, shown, *detail, report->top ? report->top : TWO_SCREENS))
			return true;
	}
	return false;
}

static void print_costs(struct text_report *text, const struct view_node *node)
{
	struct cost none = {};
	text_print_share(text, node ? node->total : none);
	text_print_weight(text, node ? node->total : none);
	text_print_share(text, node ? node->self : none);
	page_print(&text->page, INK_PLAIN, "  ");
}

static void print_what_was_cut(struct text_report *text, const struct outline *outline,
			       struct detail detail, bool all_rows)
{
	const struct call_tree *tree = outline->tree;
	bool cut_branches = false, cut_frames = false;
	for (size_t i = 1; i < tree->nodes.count; i++)
		cut_branches |= !outline->shown[i] && tree->nodes.items[i].total.count > 0;
	struct cost explained = {};
	vec_for_each(row, &outline->rows) {
		cut_frames |= row->elided;
		if (!row->elided)
			cost_add(&explained, tree->nodes.items[row->node].self);
	}
	if (!cut_branches && !cut_frames && all_rows)
		return;
	SCOPED(buffer_deinit) struct buffer cut = {};
	if (cut_branches)
		buffer_printf(&cut, ", branches under %g%%", detail.least_percent);
	if (cut_frames)
		buffer_add_text(&cut, ", the middle of long chains");
	if (!all_rows)
		buffer_printf(&cut, ", all after the first %zu rows", outline->rows.count);
	page_end_line(&text->page);
	page_paragraph(&text->page, INK_FAINT,
		       "Not shown:%s. See --min-percent, --focus and --invert.",
		       buffer_text(&cut) + 1);
	if (text->report->has_min_percent || text->report->top ||
	    text_share(text, explained) >= EXPLAINED_PERCENT)
		return;
	page_end_line(&text->page);
	text_print_hottest(text);
}

void text_print_tree(struct text_report *text)
{
	SCOPED(call_tree_deinit) struct call_tree tree;
	AUTO_FREE struct recursion *recursions = fold_recursion(text->view, &tree);
	SCOPED(tree_links_deinit) struct tree_links links;
	tree_links_init(&links, &tree, text->view, CHILDREN_HEAVIEST_FIRST);
	AUTO_FREE bool *shown = xcalloc(tree.nodes.count, sizeof(*shown));
	SCOPED(outline_deinit)
	struct outline outline = { text->view, &tree, &links, shown, recursions };
	struct detail detail;
	bool all_rows = choose_detail(&outline, shown, text->report, &detail);

	page_print(&text->page, INK_BOLD, "%7s%11s%7s  call tree", "total", "", "self");
	page_end_line(&text->page);
	outline_print(&outline, text, print_costs);
	print_what_was_cut(text, &outline, detail, all_rows);
}
