// SPDX-License-Identifier: MIT
#include "cli/results.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/units.h"

enum {
	USUAL_COLUMNS = 80,
	SHELL_CANNOT_EXECUTE = 126,
	SHELL_NOT_FOUND = 127,
};

const struct option_spec results_options[] = {
	{ "output", 'o', "FILE", set_string, offsetof(struct results, path),
	  "write here instead of to standard output" },
	{ "no-pager", 0, NULL, set_bool, offsetof(struct results, no_pager),
	  "do not page long text on a terminal" },
	{},
};

static struct error *set_min_percent(void *field, const char *text)
{
	struct report *report = field;
	report->has_min_percent = true;
	TRY(parse_percent(text, &report->min_percent));
	return report->min_percent <= 100 ? NULL : error_usage("'%s' is more than 100", text);
}

const struct option_spec text_options[] = {
	{ "top", 0, "N", set_positive_u64, offsetof(struct report, top),
	  "in text, show at most this many rows, functions or stacks" },
	{ "min-percent", 0, "PERCENT", set_min_percent, 0,
	  "in text, show all that has at least this share; 0 shows everything" },
	{ "full-names", 0, NULL, set_bool, offsetof(struct report, full_names),
	  "in text, do not shorten long names" },
	{},
};

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value ? value : "";
}

static const char *pager_command(void)
{
	const char *command = getenv("CPROF_PAGER");
	if (!command)
		command = getenv("PAGER");
	return command ? command : "exec less 2>/dev/null";
}

static void fit_to_terminal(struct results *results, struct report *report)
{
	struct winsize size = {};
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	report->columns = size.ws_col ? size.ws_col : USUAL_COLUMNS;
	if (text_equal(variable("TERM"), "dumb"))
		return;
	report->colour = !*variable("NO_COLOR");
	// A pager in a background job would be stopped as soon as it touched the terminal.
	if (results->no_pager || !*pager_command() || tcgetpgrp(STDOUT_FILENO) != getpgrp() ||
	    !size.ws_row)
		return;
	results->page_rows = size.ws_row;
	results->stream = open_memstream(&results->held, &results->held_size);
	if (!results->stream)
		out_of_memory();
}

struct error *results_open(struct results *results, const struct format *format,
			   struct report *report)
{
	const char *path = results->path ? results->path : "-";
	bool on_terminal = text_equal(path, "-") && isatty(STDOUT_FILENO);
	if (on_terminal && format->is_binary)
		return error_remedy(
			error_usage("%s is binary, and would garble a terminal", format->name),
			"give -o FILE, or send standard output elsewhere");
	TRY(destination_open(path, &results->destination));
	results->stream = destination_stream(results->destination);
	if (on_terminal && format == &format_text)
		fit_to_terminal(results, report);
	signal(SIGPIPE, SIG_DFL);
	return NULL;
}

// Returns false if there is no pager to run.
static bool show_in_pager(const char *text, size_t size)
{
	setenv("LESS", "FRX", false);
	setenv("LESSCHARSET", "utf-8", false);
	FILE *pager = popen(pager_command(), "we"); // NOLINT(cert-env33-c): the user's own command
	if (!pager)
		return false;
	// The pager may quit early, and Ctrl-C is the pager's to handle.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	fwrite(text, 1, size, pager);
	fflush(pager);
	int status = pclose(pager);
	return !WIFEXITED(status) || (WEXITSTATUS(status) != SHELL_NOT_FOUND &&
				      WEXITSTATUS(status) != SHELL_CANNOT_EXECUTE);
}

static void release_held_text(struct results *results)
{
	if (fflush(results->stream) != 0)
		out_of_memory();
	size_t lines = 0;
	for (size_t i = 0; i < results->held_size; i++)
		lines += results->held[i] == '\n';
	if (lines < results->page_rows || !show_in_pager(results->held, results->held_size))
		fwrite(results->held, 1, results->held_size,
		       destination_stream(results->destination));
}

struct error *results_commit(struct results *results)
{
	if (results->page_rows)
		release_held_text(results);
	return destination_commit(results->destination);
}

void results_deinit(struct results *results)
{
	if (results->page_rows)
		fclose(results->stream);
	free(results->held);
	if (results->destination)
		destination_destroy(results->destination);
}
