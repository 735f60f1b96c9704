// SPDX-License-Identifier: MIT
#pragma once

#include "cli/options.h"

// Weak, so that a build holds just the commands whose files it has.
#define OPTIONAL __attribute__((weak))
extern OPTIONAL const struct command record_command, report_command, diff_command, annotate_command,
	dump_command, top_command, daemon_command, doctor_command;

// cprof runs itself under this hidden name to read debug data.
#define DEBUG_HELPER_COMMAND "internal-debug-helper"
OPTIONAL int debug_helper_main(int argc, char **argv);
