// SPDX-License-Identifier: MIT
// A dump of threads, for people and for programs.
#pragma once

#include <stdio.h>

#include "profile/thread_dump.h"

// `columns` is 0 if not a terminal.
void dump_write_text(const struct thread_dump *dump, FILE *out, bool colour, unsigned columns);
void dump_write_json(const struct thread_dump *dump, FILE *out);
