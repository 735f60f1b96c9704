// SPDX-License-Identifier: MIT
// The programs and libraries that a command is likely to run, found without running it.
#pragma once

#include "attach/target.h"

struct path_list {
	char **items;
	size_t count;
	size_t capacity;
};

void path_list_deinit(struct path_list *paths);

// The launched command and the libraries that it needs.
void command_files_certain(const struct target *target, struct path_list *paths);
// Adds the programs and libraries that its arguments, its script or its own strings name, since it
// may be a wrapper or load them later.
void command_files_likely(const struct target *target, struct path_list *paths);
