// SPDX-License-Identifier: MIT
#include "base/intern.h"

#include "base/alloc.h"
#include "base/hash.h"

void intern_table_deinit(struct intern_table *table)
{
	free(table->slots);
	*table = (struct intern_table){};
}

static void grow(struct intern_table *table)
{
	size_t capacity = table->capacity ? table->capacity * 2 : 64;
	struct intern_slot *slots = xcalloc(capacity, sizeof(*slots));
	for (size_t i = 0; i < table->capacity; i++) {
		if (!table->slots[i].index_plus_one)
			continue;
		size_t slot = table->slots[i].hash & (capacity - 1);
		while (slots[slot].index_plus_one)
			slot = (slot + 1) & (capacity - 1);
		slots[slot] = table->slots[i];
	}
	free(table->slots);
	table->slots = slots;
	table->capacity = capacity;
}

uint32_t intern_table_lookup(struct intern_table *table, uint64_t hash,
			     bool (*matches)(const void *context, uint32_t index),
			     const void *context, uint32_t new_index)
{
	if (table->count >= table->capacity / 4 * 3)
		grow(table);
	size_t mask = table->capacity - 1;
	for (size_t i = (uint32_t)hash & mask;; i = (i + 1) & mask) {
		struct intern_slot *slot = &table->slots[i];
		if (!slot->index_plus_one) {
			*slot = (struct intern_slot){ (uint32_t)hash, new_index + 1 };
			table->count++;
			return new_index;
		}
		if (slot->hash == (uint32_t)hash && matches(context, slot->index_plus_one - 1))
			return slot->index_plus_one - 1;
	}
}

struct record_search {
	const char *items;
	size_t item_size;
	const void *key;
	size_t key_size;
};

static bool record_matches(const void *context, uint32_t index)
{
	const struct record_search *search = context;
	return memcmp(search->items + index * search->item_size, search->key, search->key_size) ==
	       0;
}

uint32_t intern_record(struct intern_table *table, const void *items, size_t count,
		       size_t item_size, const void *key, size_t key_size)
{
	struct record_search search = { items, item_size, key, key_size };
	return intern_table_lookup(table, hash_bytes(key, key_size), record_matches, &search,
				   count);
}
