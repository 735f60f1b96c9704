// SPDX-License-Identifier: MIT
// Seeded profiles that use every table and field, and what it takes to compare and reload them.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

// Adds about `size` rows to each table and changes some earlier ones, as a second of recording
// does.
void random_profile_grow(struct profile *profile, uint64_t *seed, unsigned size);

// Every row as a line of text, with strings spelled out; the caller frees it. Samples and markers
// are listed thread by thread.
char *profile_describe(const struct profile *profile);
void assert_same_profile(const struct profile *expected, const struct profile *actual);

// Reads bytes as if they were a file.
MUST_USE struct error *profile_from_bytes(const void *data, size_t size, struct profile **profile);
