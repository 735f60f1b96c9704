// SPDX-License-Identifier: MIT
// An open-addressed map from any 64-bit key to a number or a pointer. All zeros is empty.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t key;
	union {
		uint64_t value;
		void *pointer;
	};
};

struct map {
	struct map_entry *entries;
	bool *used;
	size_t capacity;
	size_t count;
};

void map_deinit(struct map *map);
void map_clear(struct map *map);

// An entry stays where it is until the next insertion or removal.
struct map_entry *map_find(const struct map *map, uint64_t key);
// Finds the entry or adds a zeroed one. `added` may be NULL.
struct map_entry *map_insert(struct map *map, uint64_t key, bool *added);
bool map_remove(struct map *map, uint64_t key);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	return entry ? entry->pointer : NULL;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *previous);

// The loop's body must not insert or remove.
#define map_for_each(entry, map)                                                                   \
	for (struct map_entry *entry = map_next(map, NULL); entry; entry = map_next(map, entry))
