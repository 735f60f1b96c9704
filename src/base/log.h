// SPDX-License-Identifier: MIT
// Messages on standard error. Any thread may call these; control characters never get through.
#pragma once

#include "base/error.h"

void log_set_quiet(bool quiet);

// Sends lines to `receive` instead of standard error, while a full-screen view owns the terminal.
void log_divert(void (*receive)(void *context, const char *line), void *context);

// Shown only when CPROF_DEBUG is set.
void log_debug(const char *format, ...) PRINTF_LIKE(1, 2);
void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);

// These print the message and its remedy, and free the error. NULL prints nothing.
void log_error(struct error *error);
void log_as_warning(struct error *error);

// A line that overwrites itself, shown only to a foreground job on a terminal.
void log_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void log_progress_clear(void);
