// SPDX-License-Identifier: MIT
#pragma once

#include "cli/options.h"

extern const struct command record_command, report_command, diff_command, annotate_command,
	dump_command, top_command, daemon_command, doctor_command;
