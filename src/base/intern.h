// SPDX-License-Identifier: MIT
// Gives equal records of a vector one index. The table holds only indexes; the vector holds the
// keys.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"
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

// Makes room for this many records in all.
void intern_table_reserve(struct intern_table *table, size_t count);

// Returns the index of the record that `matches` accepts. If there is none, notes and returns
// `new_index`, where the caller must then put the record. Every frame of every sample comes this
// way, so it is inlined, and `matches` with it.
static inline __attribute__((always_inline)) uint32_t
intern_table_lookup(struct intern_table *table, uint32_t hash,
		    bool (*matches)(const void *context, uint32_t index), const void *context,
		    uint32_t new_index)
{
	if (table->count >= table->capacity / 2)
		intern_table_reserve(table, table->count + 1);
	size_t mask = table->capacity - 1;
	for (size_t i = hash & mask;; i = (i + 1) & mask) {
		struct intern_slot *slot = &table->slots[i];
		if (!slot->index_plus_one) {
			*slot = (struct intern_slot){ hash, new_index + 1 };
			table->count++;
			return new_index;
		}
		if (slot->hash == hash && matches(context, slot->index_plus_one - 1))
			return slot->index_plus_one - 1;
	}
}

struct record_search {
	const char *items;
	size_t item_size;
	const void *key;
	size_t key_size;
};

static inline bool record_matches(const void *context, uint32_t index)
{
	const struct record_search *search = context;
	// NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): an empty vector has no index.
	return !memcmp(search->items + index * search->item_size, search->key, search->key_size);
}

static inline __attribute__((always_inline)) uint32_t
intern_record(struct intern_table *table, const void *items, size_t count, size_t item_size,
	      const void *key, size_t key_size)
{
	struct record_search search = { items, item_size, key, key_size };
	return intern_table_lookup(table, hash_for_table(key, key_size), record_matches, &search,
				   count);
}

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
