// SPDX-License-Identifier: MIT
#pragma once

#include "cli/options.h"
#include "symbolize/serve.h"

// Weak, so that a build holds just the commands whose files it has.
#define OPTIONAL __attribute__((weak))
extern OPTIONAL const struct command record_command, report_command, diff_command, annotate_command,
	dump_command, top_command, daemon_command, doctor_command;

// Runs under DEBUG_HELPER_COMMAND.
OPTIONAL int debug_helper_main(int argc, char **argv);
