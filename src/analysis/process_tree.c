// SPDX-License-Identifier: MIT
// The profile links processes only by their numbers, which the kernel reuses, so the times decide.
#include "analysis/process_tree.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "analysis/commands.h"
#include "analysis/selection.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

// A fork that runs for longer before its exec has done something of its own.
#define BRIEF_FORK_NS (100 * NS_PER_MS)

struct draft {
	struct process_node node; // its parent is a draft
	int32_t pid, parent_pid;
	uint32_t next_sibling, first_child; // or NO_PROCESS_NODE
	uint32_t place;			    // in the tree
	uint32_t walk;			    // the one that reached it first, from 1
	bool is_kept;
};

struct builder {
	const struct view *view;
	const struct profile *profile;
	enum process_order order;
	VEC(struct draft) drafts; // by pid, and then by start
	uint32_t *draft_of_process;
	uint32_t first_root;
};

static uint32_t *sorted_indexes(size_t count, int (*compare)(const void *, const void *, void *),
				struct builder *builder)
{
	uint32_t *indexes = xcalloc(count + 1, sizeof(*indexes));
	for (size_t i = 0; i < count; i++)
		indexes[i] = i;
	qsort_r(indexes, count, sizeof(*indexes), compare, builder);
	return indexes;
}

static int compare_processes(const void *left, const void *right, void *context)
{
	const struct profile_process *all = ((struct builder *)context)->profile->processes.items;
	const struct profile_process *a = all + *(const uint32_t *)left,
				     *b = all + *(const uint32_t *)right;
	return COMPARE(a->pid, b->pid) ?: COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a, b);
}

static bool is_exec(const struct profile_process *earlier, const struct profile_process *later)
{
	return later->pid && earlier->pid == later->pid && earlier->end_ns == later->start_ns &&
	       earlier->parent_pid == later->parent_pid && earlier->exit_kind == EXIT_UNKNOWN;
}

static int64_t birth_ns(const struct profile_process *process)
{
	return process->start_ns - process->before_exec_ns;
}

// For each process, how long it ran; as good as forever if it forked another or took a title.
static double *measure_work(const struct profile *profile, const uint32_t *order)
{
	const struct profile_process *all = profile->processes.items;
	double *work_ns = xcalloc(profile->processes.count + 1, sizeof(*work_ns));
	vec_for_each(sample, &profile->samples)
		if (sample->state == THREAD_RUNNING &&
		    profile->events.items[sample->event].unit == UNIT_NANOSECONDS)
			work_ns[profile->threads.items[sample->thread].process] +=
				(double)sample->weight;
	vec_for_each(title, &profile->titles)
		work_ns[title->process] = INFINITY;
	vec_for_each(child, &profile->processes) {
		size_t low = 0;
		for (size_t high = profile->processes.count; low < high;) {
			size_t middle = low + (high - low) / 2;
			const struct profile_process *other = &all[order[middle]];
			if ((COMPARE(other->pid, child->parent_pid)
				     ?: COMPARE(other->start_ns, birth_ns(child))) <= 0)
				low = middle + 1;
			else
				high = middle;
		}
		if (low && all[order[low - 1]].pid == child->parent_pid)
			work_ns[order[low - 1]] = INFINITY;
	}
	return work_ns;
}

// perf starts a command from a fork of this name, which it reports as if it had found it running.
static bool is_perfs_fork(const struct profile *profile, const struct profile_process *process)
{
	return text_equal(profile_text(profile, process->name), "perf-exec");
}

static bool share_a_node(const struct profile *profile, const struct profile_process *earlier,
			 double earlier_work_ns, const struct profile_process *later)
{
	// Merging parts a process that has another name in each of a daemon's files.
	if (later->began_earlier)
		return profile->meta.run_id && earlier->pid == later->pid &&
		       earlier->end_ns == STILL_RUNNING;
	return is_exec(earlier, later) && earlier_work_ns < BRIEF_FORK_NS &&
	       (later->before_exec_ns || is_perfs_fork(profile, earlier));
}

static void add_draft(struct builder *builder, uint32_t index, bool follows_exec)
{
	const struct profile_process *process = &builder->profile->processes.items[index];
	if (follows_exec)
		vec_last(&builder->drafts)->node.ended_by_exec = true;
	struct draft draft = {
		.node = { .parent = follows_exec ? builder->drafts.count - 1 : NO_PROCESS_NODE,
			  .start_ns = follows_exec ? process->start_ns : birth_ns(process),
			  .began_earlier = process->began_earlier ||
					   (process->start_ns <= 0 && !follows_exec) },
		.pid = process->pid,
		.parent_pid = follows_exec ? 0 : process->parent_pid,
	};
	vec_push(&builder->drafts, draft);
}

static void make_drafts(struct builder *builder)
{
	const struct profile *profile = builder->profile;
	AUTO_FREE uint32_t *order =
		sorted_indexes(profile->processes.count, compare_processes, builder);
	AUTO_FREE double *work_ns = measure_work(profile, order);
	const struct profile_process *earlier = NULL;
	for (size_t i = 0; i < profile->processes.count; i++) {
		const struct profile_process *process = &profile->processes.items[order[i]];
		if (!earlier || !share_a_node(profile, earlier, work_ns[order[i - 1]], process))
			add_draft(builder, order[i], earlier && is_exec(earlier, process));
		else if (is_perfs_fork(profile, earlier))
			vec_last(&builder->drafts)->node.began_earlier = false;
		vec_last(&builder->drafts)->node.process = order[i];
		vec_last(&builder->drafts)->node.end_ns = process->end_ns;
		builder->draft_of_process[order[i]] = builder->drafts.count - 1;
		earlier = process;
	}
}

static uint32_t find_parent(const struct builder *builder, const struct draft *child)
{
	const struct draft *drafts = builder->drafts.items;
	size_t low = 0;
	for (size_t high = builder->drafts.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if ((COMPARE(drafts[middle].pid, child->parent_pid)
			     ?: COMPARE(drafts[middle].node.start_ns, child->node.start_ns)) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	bool was_alive = low && drafts[low - 1].pid == child->parent_pid &&
			 drafts[low - 1].node.end_ns >= child->node.start_ns;
	return was_alive ? low - 1 : NO_PROCESS_NODE;
}

static void link_parents(struct builder *builder)
{
	struct draft *drafts = builder->drafts.items;
	vec_for_each(draft, &builder->drafts)
		if (draft->parent_pid)
			draft->node.parent = find_parent(builder, draft);
	// A damaged file, or a merge of several machines' files, can make a process its own
	// ancestor.
	for (uint32_t walk = 1; walk <= builder->drafts.count; walk++) {
		for (uint32_t at = walk - 1; at != NO_PROCESS_NODE && !drafts[at].walk;
		     at = drafts[at].node.parent) {
			drafts[at].walk = walk;
			uint32_t parent = drafts[at].node.parent;
			if (parent != NO_PROCESS_NODE && drafts[parent].walk == walk)
				drafts[at].node.parent = NO_PROCESS_NODE;
		}
	}
}

static struct draft *draft_of_thread(const struct builder *builder, uint32_t thread)
{
	uint32_t process = builder->profile->threads.items[thread].process;
	return &builder->drafts.items[builder->draft_of_process[process]];
}

static void keep(struct builder *builder, struct draft *draft)
{
	while (!draft->is_kept) {
		draft->is_kept = true;
		if (draft->node.parent != NO_PROCESS_NODE)
			draft = &builder->drafts.items[draft->node.parent];
	}
}

static void charge_entry(void *context, const struct view_entry *entry)
{
	struct draft *draft = draft_of_thread(context, entry->thread);
	cost_add(&draft->node.self, entry->cost);
	keep(context, draft);
}

static void choose_drafts(struct builder *builder)
{
	const struct selection *selection = view_selection(builder->view);
	const struct query *query = selection->query;
	struct time_window window = query->has_window ? query->window : WHOLE_TIME;
	for (uint32_t i = 0; i < builder->profile->threads.count; i++) {
		const struct profile_thread *thread = &builder->profile->threads.items[i];
		if (selection->thread_kept[i] && thread->start_ns < window.to_ns &&
		    thread->end_ns >= window.from_ns)
			keep(builder, draft_of_thread(builder, i));
	}
	view_for_each_entry(builder->view, charge_entry, builder);
}

static int compare_siblings(const void *left, const void *right, void *context)
{
	const struct builder *builder = context;
	const struct draft *a = &builder->drafts.items[*(const uint32_t *)left],
			   *b = &builder->drafts.items[*(const uint32_t *)right];
	if (builder->order == PROCESSES_BY_COST && a->node.total.weight != b->node.total.weight)
		return COMPARE(b->node.total.weight, a->node.total.weight);
	return COMPARE(a->node.start_ns, b->node.start_ns) ?: COMPARE(a, b);
}

static void link_children(struct builder *builder)
{
	AUTO_FREE uint32_t *order =
		sorted_indexes(builder->drafts.count, compare_siblings, builder);
	builder->first_root = NO_PROCESS_NODE;
	vec_for_each(draft, &builder->drafts)
		draft->first_child = NO_PROCESS_NODE;
	for (size_t i = builder->drafts.count; i-- > 0;) {
		struct draft *draft = &builder->drafts.items[order[i]];
		if (!draft->is_kept)
			continue;
		uint32_t *first = draft->node.parent == NO_PROCESS_NODE
					  ? &builder->first_root
					  : &builder->drafts.items[draft->node.parent].first_child;
		draft->next_sibling = *first;
		*first = order[i];
	}
}

// Also gives each draft its total.
static void list_in_preorder(struct builder *builder, struct process_tree *tree)
{
	link_children(builder);
	struct draft *drafts = builder->drafts.items;
	tree->nodes.count = 0;
	for (uint32_t at = builder->first_root; at != NO_PROCESS_NODE;) {
		struct process_node node = drafts[at].node;
		if (node.parent != NO_PROCESS_NODE) {
			node.parent = drafts[node.parent].place;
			node.depth = tree->nodes.items[node.parent].depth + 1;
		}
		drafts[at].node.total = node.self;
		drafts[at].place = tree->nodes.count;
		vec_push(&tree->nodes, node);
		uint32_t next = drafts[at].first_child;
		for (; next == NO_PROCESS_NODE && at != NO_PROCESS_NODE;
		     at = drafts[at].node.parent) {
			tree->nodes.items[drafts[at].place].total = drafts[at].node.total;
			if (drafts[at].node.parent != NO_PROCESS_NODE)
				cost_add(&drafts[drafts[at].node.parent].node.total,
					 drafts[at].node.total);
			next = drafts[at].next_sibling;
		}
		at = next;
	}
}

struct title_sums {
	const struct view *view;
	struct process_tree *tree;
	struct command_index commands;
	struct map places; // by node and text
};

static struct process_title *find_title(struct title_sums *sums, uint32_t node, uint32_t text)
{
	bool is_new;
	struct map_entry *place = map_insert(&sums->places, key_pair(node, text), &is_new);
	if (is_new) {
		place->value = sums->tree->titles.count;
		vec_push(&sums->tree->titles, (struct process_title){ node, text });
	}
	return &sums->tree->titles.items[place->value];
}

static void charge_title(void *context, const struct view_entry *entry)
{
	struct title_sums *sums = context;
	uint32_t process = sums->view->profile->threads.items[entry->thread].process;
	uint32_t node = sums->tree->node_of_process[process];
	uint32_t text = command_at(&sums->commands, sums->tree->nodes.items[node].process,
				   sums->view->metric.is_sampled ? entry->time_ns : STILL_RUNNING);
	find_title(sums, node, text)->weight += entry->cost.weight;
}

static int compare_titles(const void *left, const void *right)
{
	const struct process_title *a = left, *b = right;
	return COMPARE(a->node, b->node) ?: COMPARE(b->weight, a->weight) ?: COMPARE(b->text, a->text);
}

static void list_titles(struct process_tree *tree, const struct view *view)
{
	struct title_sums sums = { view, tree };
	command_index_init(&sums.commands, view->profile);
	for (size_t i = 0; i < tree->nodes.count; i++)
		find_title(&sums, i,
			   command_at(&sums.commands, tree->nodes.items[i].process, STILL_RUNNING));
	if (view->profile->titles.count)
		view_for_each_entry(view, charge_title, &sums);
	vec_sort(&tree->titles, compare_titles);
	for (size_t i = tree->titles.count; i-- > 0;) {
		struct process_node *node = &tree->nodes.items[tree->titles.items[i].node];
		node->first_title = i;
		node->title_count++;
	}
	command_index_deinit(&sums.commands);
	map_deinit(&sums.places);
}

void process_tree_init(struct process_tree *tree, const struct view *view, enum process_order order)
{
	size_t count = view->profile->processes.count;
	*tree = (struct process_tree){ .node_of_process = xcalloc(count + 1, sizeof(uint32_t)) };
	struct builder builder = { view, view->profile, order,
				   .draft_of_process = tree->node_of_process };
	make_drafts(&builder);
	link_parents(&builder);
	choose_drafts(&builder);
	list_in_preorder(&builder, tree);
	if (order == PROCESSES_BY_COST)
		list_in_preorder(&builder, tree);
	for (size_t i = 0; i < count; i++) {
		const struct draft *draft = &builder.drafts.items[builder.draft_of_process[i]];
		tree->node_of_process[i] = draft->is_kept ? draft->place : NO_PROCESS_NODE;
	}
	vec_free(&builder.drafts);
	list_titles(tree, view);
}

void process_tree_deinit(struct process_tree *tree)
{
	vec_free(&tree->nodes);
	vec_free(&tree->titles);
	free(tree->node_of_process);
}

struct short_text process_node_ending(const struct profile *profile,
				      const struct process_node *node)
{
	const struct profile_process *process = &profile->processes.items[node->process];
	const char *signal = sigabbrev_np((int)MIN(process->exit_code, INT32_MAX));
	struct short_text ending; // other tools' files seldom say when a process ended
	if (process->exit_kind == EXIT_EXITED)
		snprintf(ending.text, sizeof(ending.text), "%u", process->exit_code);
	else if (process->exit_kind == EXIT_SIGNALLED && signal)
		snprintf(ending.text, sizeof(ending.text), "SIG%s", signal);
	else if (process->exit_kind == EXIT_SIGNALLED)
		snprintf(ending.text, sizeof(ending.text), "SIG%u", process->exit_code);
	else
		snprintf(ending.text, sizeof(ending.text), "%s",
			 node->ended_by_exec					  ? "exec"
			 : node->end_ns == STILL_RUNNING && profile->meta.backend ? "running"
										  : "?");
	return ending;
}
