// SPDX-License-Identifier: MIT
#include "record/probe/preflight.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "record/probe/command_files.h"
#include "record/probe/mapped.h"
#include "symbolize/demangle.h"

enum {
	MOST_SUGGESTIONS = 5,
	LONGEST_COMPARED_NAME = 256,
};

struct suggestion {
	size_t distance;
	char *name;
};

struct nearest {
	const struct probe_spec *spec;
	struct suggestion items[MOST_SUGGESTIONS + 1]; // nearest first
	size_t count;
	bool has_module; // one that the spec names was seen
};

struct survey {
	struct planner *planner;
	const struct target *target;
	struct path_list paths;	 // of a launched command
	struct nearest *nearest; // NULL on the first pass, which plans each file
	struct map compared;	 // the plans of files that the second pass has been through
};

static void offer(struct nearest *nearest, const char *name, size_t distance)
{
	for (size_t i = 0; i < nearest->count; i++)
		if (text_equal(nearest->items[i].name, name))
			return;
	size_t at = nearest->count++;
	for (; at > 0 && nearest->items[at - 1].distance > distance; at--)
		nearest->items[at] = nearest->items[at - 1];
	nearest->items[at] = (struct suggestion){ distance, xstrdup(name) };
	if (nearest->count > MOST_SUGGESTIONS)
		free(nearest->items[--nearest->count].name);
}

// A name that holds the wanted one, such as "server::handle" for "handle", counts as near.
static size_t name_distance(const char *wanted, const char *name)
{
	size_t length = strlen(name), wanted_length = strlen(wanted);
	if (length > LONGEST_COMPARED_NAME || wanted_length > LONGEST_COMPARED_NAME)
		return SIZE_MAX;
	size_t distance = text_distance(wanted, name);
	if (strcasestr(name, wanted))
		return MIN(distance, text_ends_with(name, wanted) ? 1u : 2u);
	return distance <= wanted_length / 2 + 1 ? distance : SIZE_MAX;
}

static void compare_functions(struct nearest *nearest, struct binary *binary)
{
	struct binary_function function;
	for (struct function_cursor cursor = {};
	     binary_next_function(binary, &cursor, &function);) {
		AUTO_FREE char *name = demangle(function.name);
		name[function_name_length(name)] = '\0';
		size_t distance = name_distance(nearest->spec->name, name);
		if (distance != SIZE_MAX)
			offer(nearest, name, distance);
	}
}

static void compare_usdt(struct nearest *nearest, const struct binary *binary)
{
	struct cursor notes = binary_usdt_notes(binary);
	for (struct usdt_note note; binary_next_usdt(binary, &notes, &note);) {
		AUTO_FREE char *name = xasprintf("usdt:%s:%s", note.provider, note.name);
		if (strlen(name) <= LONGEST_COMPARED_NAME)
			offer(nearest, name,
			      text_distance(nearest->spec->provider, note.provider) +
				      text_distance(nearest->spec->name, note.name));
	}
}

static void visit(struct survey *survey, const struct binary_source *source)
{
	struct plan *plan = planner_plan(survey->planner, source);
	struct nearest *nearest = survey->nearest;
	bool is_new = false;
	if (nearest && probe_spec_wants_module(nearest->spec, source->path))
		map_insert(&survey->compared, (uintptr_t)plan, &is_new);
	if (!is_new)
		return;
	nearest->has_module = true;
	SCOPED(binary_deinit) struct binary binary;
	AUTO_ERROR struct error *error = binary_init(&binary, source, survey->planner->finder);
	if (!error && nearest->spec->provider)
		compare_usdt(nearest, &binary);
	else if (!error)
		compare_functions(nearest, &binary);
}

static void visit_process(struct survey *survey, pid_t pid)
{
	SCOPED(mapped_files_deinit) struct mapped_files files;
	mapped_files_read(&files, pid);
	vec_for_each(mapping, &files) {
		SCOPED(binary_source_close) struct binary_source source;
		AUTO_ERROR struct error *error = mapped_files_open(&files, mapping, &source);
		if (!error)
			visit(survey, &source);
	}
}

static void visit_all(struct survey *survey)
{
	AUTO_VEC struct pid_list pids = {};
	if (!survey->target->launch)
		target_list_processes(survey->target, &pids);
	vec_for_each(pid, &pids)
		if (*pid != getpid())
			visit_process(survey, *pid);
	vec_for_each(path, &survey->paths) {
		SCOPED(binary_source_close)
		struct binary_source source = { file_open_untrusted(AT_FDCWD, *path,
								    UNTRUSTED_FOLLOW_LINKS, NULL),
						*path, -1 };
		if (source.fd >= 0)
			visit(survey, &source);
	}
}

static struct error *unknown_error(const struct nearest *nearest, const struct target *target)
{
	const struct probe_spec *spec = nearest->spec;
	SCOPED(buffer_deinit) struct buffer text = {};
	if (spec->provider)
		buffer_printf(&text, "no USDT probe '%s:%s'", spec->provider, spec->name);
	else
		buffer_printf(&text, "no function '%s'", spec->name);
	buffer_printf(&text, " in %s",
		      spec->module     ? spec->module
		      : target->launch ? "the command or its libraries"
				       : "the target or its libraries");
	for (size_t i = 0; i < nearest->count; i++)
		buffer_printf(&text, "%s%s", i ? ", " : "; the nearest: ", nearest->items[i].name);
	struct error *error = error_new("%s", buffer_text(&text));
	const char *why = spec->provider
				  ? ""
				  : "it may be inlined everywhere, or stripped (see --debug-dir); ";
	if (spec->module)
		return error_remedy(error, "%swithout the module, every file is searched", why);
	return error_remedy(error, "%sif its file is loaded later, write MODULE:%s or '*:%s'", why,
			    spec->text, spec->text);
}

static struct error *explain_missing(struct survey *survey, const struct probe_spec *spec)
{
	struct nearest nearest = { spec };
	survey->nearest = &nearest;
	map_clear(&survey->compared);
	bool matches_any_module = spec->module && text_equal(spec->module, "*");
	bool may_come = matches_any_module || target_is_open_ended(survey->target);
	if (!may_come)
		visit_all(survey);
	may_come |= spec->module && !nearest.has_module;
	struct error *error = may_come ? NULL : unknown_error(&nearest, survey->target);
	if (may_come)
		log_warning("'%s' is not there yet; it will be probed if it is loaded", spec->text);
	for (size_t i = 0; i < nearest.count; i++)
		free(nearest.items[i].name);
	survey->nearest = NULL;
	return error;
}

static bool all_found(const struct planner *planner)
{
	for (size_t i = 0; i < planner->specs->count; i++)
		if (!planner->is_found[i])
			return false;
	return true;
}

struct error *preflight_check(struct planner *planner, const struct target *target)
{
	if (planner->specs->count == 0)
		return NULL;
	struct survey survey = { planner, target };
	if (target->launch)
		command_files_certain(target, &survey.paths);
	visit_all(&survey);
	if (target->launch && !all_found(planner)) {
		command_files_likely(target, &survey.paths);
		visit_all(&survey);
	}
	struct error *error = NULL;
	for (size_t i = 0; i < planner->specs->count && !error; i++)
		if (!planner->is_found[i])
			error = TAKE(planner->problems[i])
					?: explain_missing(&survey, &planner->specs->items[i]);
	path_list_deinit(&survey.paths);
	map_deinit(&survey.compared);
	return error;
}
