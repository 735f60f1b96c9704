// SPDX-License-Identifier: MIT
#include "cli/options.h"

#include <errno.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

enum {
	HELP_COLUMN = 30,
	HELP_WIDTH = 100
};

struct error *set_bool(void *field, const char *text)
{
	*(bool *)field = true;
	return NULL;
}

struct error *set_string(void *field, const char *text)
{
	if (!*text)
		return error_usage("the value is empty");
	*(const char **)field = text;
	return NULL;
}

struct error *set_string_list(void *field, const char *text)
{
	struct string_list *list = field;
	TRY(set_string(&text, text));
	vec_push(list, text);
	return NULL;
}

struct error *set_positive_u64(void *field, const char *text)
{
	return parse_integer(text, 1, UINT32_MAX, field);
}

struct error *set_size_u64(void *field, const char *text)
{
	return parse_size(text, field);
}

struct error *set_duration_i64(void *field, const char *text)
{
	TRY(parse_duration(text, field));
	return *(int64_t *)field > 0 ? NULL : error_usage("the duration must be more than zero");
}

struct error *set_percent_double(void *field, const char *text)
{
	return parse_percent(text, field);
}

struct error *set_nothing(void *field, const char *text)
{
	return NULL;
}

struct parser {
	const struct command *command;
	VEC(struct option_group) groups;
	char **next; // the arguments still to be read
};

static void print_wrapped(const char *text, int column)
{
	if (column >= HELP_COLUMN - 1) {
		putchar('\n');
		column = 0;
	}
	while (*text) {
		int length = strlen(text);
		if (length > HELP_WIDTH - HELP_COLUMN)
			for (length = HELP_WIDTH - HELP_COLUMN; length > 1 && text[length] != ' ';)
				length--;
		printf("%*s%.*s\n", HELP_COLUMN - column, "", length, text);
		text += length + (text[length] == ' ');
		column = 0;
	}
}

static void print_option(const struct option_spec *spec)
{
	int column = spec->letter ? printf("  -%c%s", spec->letter, spec->name ? ", " : "")
				  : printf("      ");
	if (spec->name)
		column += printf("--%s", spec->name);
	if (spec->value_name)
		column += printf(" %s", spec->value_name);
	print_wrapped(spec->help, column);
}

static struct error *show_help(void *field, const char *text)
{
	const struct parser *parser = field;
	const struct command *command = parser->command;
	printf("Usage: cprof %s %s\n\n%s.\n", command->name, command->usage, command->summary);
	vec_for_each(group, &parser->groups) {
		if (group->title)
			printf("\n%s:\n", group->title);
		for (const struct option_spec *spec = group->specs; spec->set; spec++)
			print_option(spec);
	}
	if (command->examples)
		printf("\nExamples:\n%s", command->examples);
	printf("\nMore in 'man cprof-%s'.\n", command->name);
	exit(command_finish(command, NULL));
}

static struct error *set_quiet(void *field, const char *text)
{
	log_set_quiet(true);
	return NULL;
}

static const struct option_spec general_options[] = {
	{ "quiet", 'q', NULL, set_quiet, 0, "print only warnings and errors on standard error" },
	{ "help", 'h', NULL, show_help, 0, "show this help" },
	{},
};

// Finds an option by `name`, or by `letter` if that is NULL. Names are never abbreviated, because a
// new option would then break a script.
static const struct option_spec *find_option(const struct parser *parser, const char *name,
					     char letter, void **field)
{
	vec_for_each(group, &parser->groups) {
		for (const struct option_spec *spec = group->specs; spec->set; spec++) {
			if (name ? spec->name && text_equal(spec->name, name)
				 : spec->letter == letter) {
				*field = (char *)group->fields + spec->offset;
				return spec;
			}
		}
	}
	return NULL;
}

static struct error *unknown_option(const struct parser *parser, const char *name)
{
	const char *nearest = NULL;
	size_t least = 3;
	vec_for_each(group, &parser->groups) {
		for (const struct option_spec *spec = group->specs; spec->set; spec++) {
			if (!spec->name)
				continue;
			size_t distance = text_starts_with(spec->name, name)
						  ? 1
						  : text_distance(spec->name, name);
			if (distance < least) {
				least = distance;
				nearest = spec->name;
			}
		}
	}
	struct error *error = error_usage("unknown option --%s", name);
	return nearest ? error_remedy(error, "did you mean --%s?", nearest) : error;
}

static struct error *apply(struct parser *parser, const struct option_spec *spec, void *field,
			   const char *as_typed, const char *value)
{
	if (value && !spec->value_name)
		return error_usage("%s takes no value", as_typed);
	if (!value && spec->value_name) {
		if (!*parser->next || text_equal(*parser->next, "--"))
			return error_usage("%s needs a value: %s", as_typed, spec->value_name);
		value = *parser->next++;
	}
	return error_prefix(spec->set(field, value), "%s", as_typed);
}

static struct error *parse_long(struct parser *parser, const char *argument)
{
	const char *equals = strchrnul(argument, '=');
	AUTO_FREE char *as_typed = xstrndup(argument, equals - argument);
	void *field;
	const struct option_spec *spec = find_option(parser, as_typed + 2, 0, &field);
	if (!spec)
		return unknown_option(parser, as_typed + 2);
	return apply(parser, spec, field, as_typed, *equals ? equals + 1 : NULL);
}

static struct error *parse_letters(struct parser *parser, const char *letters)
{
	for (; *letters; letters++) {
		const char as_typed[] = { '-', *letters, '\0' };
		void *field;
		const struct option_spec *spec = find_option(parser, NULL, *letters, &field);
		if (!spec)
			return error_usage("unknown option %s", as_typed);
		if (spec->value_name)
			return apply(parser, spec, field, as_typed,
				     letters[1] ? letters + 1 : NULL);
		TRY(apply(parser, spec, field, as_typed, NULL));
	}
	return NULL;
}

static struct error *parse_arguments(struct parser *parser, struct string_list *operands)
{
	bool options_ended = false;
	while (*parser->next) {
		const char *argument = *parser->next++;
		if (options_ended || argument[0] != '-' || !argument[1]) {
			vec_push(operands, argument);
			options_ended |= parser->command->takes_command;
		} else if (text_equal(argument, "--")) {
			options_ended = true;
		} else if (argument[1] == '-') {
			TRY(parse_long(parser, argument));
		} else {
			TRY(parse_letters(parser, argument + 1));
		}
	}
	return NULL;
}

// The exit status for a wrong option depends on whether there was a command to run.
static void skip_to_command(struct parser *parser, struct string_list *operands)
{
	while (*parser->next && !text_equal(*parser->next, "--"))
		parser->next++;
	while (*parser->next && *++parser->next)
		vec_push(operands, *parser->next);
}

struct error *options_parse(const struct command *command, const struct option_group *groups,
			    int argc, char **argv, struct string_list *operands)
{
	struct parser parser = { .command = command, .next = argv + MIN(argc, 1) };
	for (; groups->specs; groups++)
		vec_push(&parser.groups, *groups);
	vec_push(&parser.groups, (struct option_group){ "General", general_options, &parser });
	struct error *error = parse_arguments(&parser, operands);
	if (error && command->takes_command)
		skip_to_command(&parser, operands);
	vec_push(operands, NULL);
	operands->count--;
	vec_free(&parser.groups);
	return error;
}

int command_finish(const struct command *command, struct error *error)
{
	if (!error && (fflush(stdout) != 0 || ferror(stdout)))
		error = error_os(errno ? errno : EIO, "cannot write to standard output");
	if (!error)
		return EXIT_SUCCESS;
	int status = error->is_usage ? EXIT_USAGE : EXIT_FAILURE;
	if (error->is_usage && !error->remedy)
		error = error_remedy(error, "see 'cprof %s%s--help'", command ? command->name : "",
				     command ? " " : "");
	log_error(error);
	return status;
}
