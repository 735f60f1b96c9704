// SPDX-License-Identifier: MIT
#include "base/log.h"

#include <pthread.h>
#include <stdio.h>

#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_quiet;
static bool progress_shown;
static void (*diverted)(void *context, const char *line);
static void *diverted_context;

void log_set_quiet(bool quiet)
{
	is_quiet = quiet;
}

void log_divert(void (*receive)(void *context, const char *line), void *context)
{
	pthread_mutex_lock(&lock);
	diverted = receive;
	diverted_context = context;
	pthread_mutex_unlock(&lock);
}

static void erase_progress(void)
{
	if (progress_shown)
		fputs("\r\033[K", stderr);
	progress_shown = false;
}

static void print_line(const char *label, const char *text)
{
	AUTO_FREE char *safe = text_printable(text);
	pthread_mutex_lock(&lock);
	if (diverted) {
		diverted(diverted_context, safe);
	} else {
		erase_progress();
		fprintf(stderr, "%s%s\n", label, safe);
	}
	pthread_mutex_unlock(&lock);
}

#define PRINT_ARGUMENTS(label, format)                                                             \
	do {                                                                                       \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		AUTO_FREE char *text = xvasprintf(format, args);                                   \
		va_end(args);                                                                      \
		print_line(label, text);                                                           \
	} while (0)

void log_debug(const char *format, ...)
{
	if (getenv("CPROF_DEBUG"))
		PRINT_ARGUMENTS("cprof: debug: ", format);
}

void log_info(const char *format, ...)
{
	if (!is_quiet)
		PRINT_ARGUMENTS("cprof: ", format);
}

void log_warning(const char *format, ...)
{
	PRINT_ARGUMENTS("cprof: warning: ", format);
}

static void print_error(const char *label, struct error *error)
{
	if (!error)
		return;
	print_line(label, error->message);
	if (error->remedy)
		print_line("cprof: ", error->remedy);
	error_free(error);
}

void log_error(struct error *error)
{
	print_error("cprof: error: ", error);
}

void log_as_warning(struct error *error)
{
	print_error("cprof: warning: ", error);
}

void log_progress(const char *format, ...)
{
	// tcgetpgrp fails on anything but a terminal.
	if (is_quiet || tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	va_list args;
	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);
	pthread_mutex_lock(&lock);
	if (!diverted) {
		// The cursor returns to the margin, so a target's own output overwrites the line.
		fprintf(stderr, "\r\033[Kcprof: %s\r", text);
		progress_shown = true;
	}
	pthread_mutex_unlock(&lock);
}

void log_progress_clear(void)
{
	pthread_mutex_lock(&lock);
	erase_progress();
	pthread_mutex_unlock(&lock);
}
