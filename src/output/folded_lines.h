// SPDX-License-Identifier: MIT
// Writes collapsed stacks, sorted and unique, without ever holding their text: the lines of a deep
// tree are far larger than the tree.
#pragma once

#include <stdio.h>

#include "base/map.h"
#include "base/strtab.h"

enum {
	MOST_FOLDED_COLUMNS = 2
};

struct folded_node {
	uint32_t parent;
	uint32_t label;
	double amounts[MOST_FOLDED_COLUMNS];
};

// Node 0 is the root.
struct folded_lines {
	unsigned columns;
	unsigned decimals;
	bool reversed;
	struct strtab labels;
	VEC(struct folded_node) nodes;
	struct map children;
};

void folded_lines_init(struct folded_lines *lines, unsigned columns, unsigned decimals,
		       bool reversed);
void folded_lines_deinit(struct folded_lines *lines);

// The label for a name of any bytes.
uint32_t folded_lines_label(struct folded_lines *lines, const char *name, bool in_kernel);
// Finds or adds a frame below `parent`, adds an amount for each column to its line, and returns it.
uint32_t folded_lines_add(struct folded_lines *lines, uint32_t parent, uint32_t label,
			  const double *amounts);

void folded_lines_write(const struct folded_lines *lines, FILE *out);
