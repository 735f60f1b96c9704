// SPDX-License-Identifier: MIT
#include "base/error.h"

#include <string.h>

// Formats the variable arguments of the calling function.
#define FORMAT_ARGUMENTS(format)                                                                   \
	({                                                                                         \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		char *text_ = xvasprintf(format, args);                                            \
		va_end(args);                                                                      \
		text_;                                                                             \
	})

static struct error *error_create(struct error fields)
{
	return xmemdup(&fields, sizeof(fields));
}

struct error *error_new(const char *format, ...)
{
	return error_create((struct error){ .message = FORMAT_ARGUMENTS(format) });
}

struct error *error_usage(const char *format, ...)
{
	return error_create(
		(struct error){ .message = FORMAT_ARGUMENTS(format), .is_usage = true });
}

struct error *error_os(int os_errno, const char *format, ...)
{
	AUTO_FREE char *what = FORMAT_ARGUMENTS(format);
	char reason[128];
	return error_create((struct error){
		.message = xasprintf("%s: %s", what, strerror_r(os_errno, reason, sizeof(reason))),
		.os_errno = os_errno,
	});
}

struct error *error_remedy(struct error *error, const char *format, ...)
{
	if (error) {
		char *old = error->remedy;
		error->remedy = FORMAT_ARGUMENTS(format);
		free(old);
	}
	return error;
}

struct error *error_prefix(struct error *error, const char *format, ...)
{
	if (error) {
		AUTO_FREE char *prefix = FORMAT_ARGUMENTS(format);
		AUTO_FREE char *old = error->message;
		error->message = xasprintf("%s: %s", prefix, old);
	}
	return error;
}

struct error *error_first(struct error *first, struct error *second)
{
	if (!first)
		return second;
	error_free(second);
	return first;
}

void error_free(struct error *error)
{
	if (!error)
		return;
	free(error->message);
	free(error->remedy);
	free(error);
}
