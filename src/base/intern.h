// SPDX-License-Identifier: MIT
// Gives equal records of a vector one index. The table holds only indexes; the vector holds the
// keys.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vec.h"

struct intern_slot {
	uint32_t hash;
	uint32_t index_plus_one; // 0 in an empty slot
};

// All zeros is empty.
struct intern_table {
	struct intern_slot *slots;
	size_t capacity;
	size_t count;
};

void intern_table_deinit(struct intern_table *table);

// Returns the index of the record that `matches` accepts. If there is none, notes and returns
// `new_index`, where the caller must then put the record.
uint32_t intern_table_lookup(struct intern_table *table, uint64_t hash,
			     bool (*matches)(const void *context, uint32_t index),
			     const void *context, uint32_t new_index);

uint32_t intern_record(struct intern_table *table, const void *items, size_t count,
		       size_t item_size, const void *key, size_t key_size);

// Returns the index in `vec` of the record whose first `key_size` bytes equal those of `*record`,
// appending it if need be. Those bytes must hold no padding.
#define vec_intern(vec, table, record, key_size)                                                   \
	({                                                                                         \
		uint32_t interned_ = intern_record(table, (vec)->items, (vec)->count,              \
						   sizeof(*(record)), record, key_size);           \
		if (interned_ == (vec)->count)                                                     \
			vec_push(vec, *(record));                                                  \
		interned_;                                                                         \
	})
