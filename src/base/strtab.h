// SPDX-License-Identifier: MIT
// Interned strings, numbered in order of arrival. String 0 is empty. A string never moves.
#pragma once

#include "base/intern.h"

struct strtab {
	VEC(const char *) strings;
	struct intern_table index;
	VEC(char *) blocks;
	char *spare; // the unused end of the newest block
	size_t spare_bytes;
};

void strtab_init(struct strtab *strtab);
void strtab_deinit(struct strtab *strtab);

// NULL counts as empty.
uint32_t strtab_intern(struct strtab *strtab, const char *text);
// Takes at most `length` bytes, and none past a NUL.
uint32_t strtab_intern_bytes(struct strtab *strtab, const char *text, size_t length);

static inline const char *strtab_get(const struct strtab *strtab, uint32_t id)
{
	return strtab->strings.items[id];
}
