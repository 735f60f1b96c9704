// SPDX-License-Identifier: MIT
// A fallible function returns NULL or an error, which the command prints once.
#pragma once

#include <stdbool.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct error {
	char *message; // what failed, and on what; lower case, no full stop
	char *remedy;  // what the user can do about it, or NULL
	int os_errno;  // 0 if no system call failed
	bool is_usage; // the command line was wrong
	bool is_exec;  // the command to be profiled could not be run
};

NEVER_NULL MUST_USE struct error *error_new(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL MUST_USE struct error *error_usage(const char *format, ...) PRINTF_LIKE(1, 2);
// Appends ": " and the text for os_errno.
NEVER_NULL MUST_USE struct error *error_os(int os_errno, const char *format, ...) PRINTF_LIKE(2, 3);

// These change and return the same error, and pass NULL through.
MUST_USE struct error *error_remedy(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
MUST_USE struct error *error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

// Returns the first that is not NULL and frees the other.
MUST_USE struct error *error_first(struct error *first, struct error *second);

void error_free(struct error *error);
DEFINE_GUARD(struct error, error_free)
#define AUTO_ERROR GUARD(error_free)

#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct error *tried_ = (call);                                                     \
		if (tried_)                                                                        \
			return tried_;                                                             \
	} while (0)
