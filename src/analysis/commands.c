// SPDX-License-Identifier: MIT
#include "analysis/commands.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/macros.h"
#include "base/text.h"

static int compare_titles(const void *left, const void *right)
{
	const struct profile_title *a = left, *b = right;
	return COMPARE(a->process, b->process) ?: COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->text, b->text);
}

void command_index_init(struct command_index *index, const struct profile *profile)
{
	*index = (struct command_index){ profile };
	// Of titles with one time the last counts, so each is sorted with its place for its text.
	vec_for_each(title, &profile->titles)
		vec_push(&index->titles, (struct profile_title){ title->time_ns, title->process,
								 title - profile->titles.items });
	vec_sort(&index->titles, compare_titles);
	vec_for_each(title, &index->titles)
		title->text = profile->titles.items[title->text].text;
}

void command_index_deinit(struct command_index *index)
{
	vec_free(&index->titles);
}

uint32_t command_at(const struct command_index *index, uint32_t process, int64_t time_ns)
{
	const struct profile_title *titles = index->titles.items;
	struct profile_title wanted = { time_ns, process, UINT32_MAX };
	size_t low = 0;
	for (size_t high = index->titles.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (compare_titles(&titles[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && titles[low - 1].process == process
		       ? titles[low - 1].text
		       : index->profile->processes.items[process].command;
}

char *command_label(const struct profile *profile, uint32_t process, uint32_t command)
{
	const char *name = profile_text(profile, profile->processes.items[process].name);
	if (!command)
		return xasprintf("%s%s[arguments unknown]", name, *name ? " " : "");
	char *label = xstrdup(profile_text(profile, command));
	for (char *at = label; (at = strpbrk(at, "\n\t"));)
		*at = ' ';
	return label;
}

char *command_label_at_end(const struct command_index *index, uint32_t process)
{
	return command_label(index->profile, process, command_at(index, process, STILL_RUNNING));
}

bool profile_has_commands(const struct profile *profile)
{
	vec_for_each(process, &profile->processes)
		if (process->command)
			return true;
	return false;
}

// For a file that does not say where its target's arguments begin. It errs towards hiding.
static uint32_t guess_bare_target(struct profile *profile)
{
	// A daemon's older files keep the title that its pages had.
	static const char *const attached_in_1_0[] = { "pid [1-9]*", "thread [1-9]*", "cgroup /*",
						       "all processes" };
	const char *target = profile_text(profile, profile->meta.target);
	for (size_t i = 0; i < ARRAY_SIZE(attached_in_1_0); i++)
		if (fnmatch(attached_in_1_0[i], target, 0) == 0)
			return profile->meta.target;
	AUTO_FREE char *program = xstrndup(target, strcspn(target, " "));
	return profile_string(profile, program);
}

void profile_drop_arguments(struct profile *profile)
{
	vec_for_each(process, &profile->processes)
		process->command = 0;
	profile->titles.count = 0;
	profile->meta.target = profile->meta.bare_target ?: guess_bare_target(profile);
}
