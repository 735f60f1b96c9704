// SPDX-License-Identifier: MIT
#include "base/map.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/hash.h"

void map_deinit(struct map *map)
{
	free(map->entries);
	free(map->used);
	*map = (struct map){};
}

void map_clear(struct map *map)
{
	if (map->count)
		memset(map->used, 0, map->capacity);
	map->count = 0;
}

static size_t find_slot(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1, slot = hash_u64(key) & mask;
	while (map->used[slot] && map->entries[slot].key != key)
		slot = (slot + 1) & mask;
	return slot;
}

struct map_entry *map_find(const struct map *map, uint64_t key)
{
	if (map->count == 0)
		return NULL;
	size_t slot = find_slot(map, key);
	return map->used[slot] ? &map->entries[slot] : NULL;
}

static void grow(struct map *map)
{
	struct map old = *map;
	map->capacity = old.capacity ? old.capacity * 2 : 16;
	map->entries = xcalloc_touched(map->capacity, sizeof(*map->entries));
	map->used = xcalloc_touched(map->capacity, sizeof(*map->used));
	map_for_each(entry, &old) {
		size_t slot = find_slot(map, entry->key);
		map->entries[slot] = *entry;
		map->used[slot] = true;
	}
	map_deinit(&old);
}

struct map_entry *map_insert(struct map *map, uint64_t key, bool *added)
{
	if (map->count >= map->capacity / 4 * 3)
		grow(map);
	size_t slot = find_slot(map, key);
	if (added)
		*added = !map->used[slot];
	if (!map->used[slot]) {
		map->used[slot] = true;
		map->entries[slot] = (struct map_entry){ .key = key };
		map->count++;
	}
	return &map->entries[slot];
}

bool map_remove(struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	if (!entry)
		return false;
	// Close the gap by moving back each later entry whose home slot is not after it.
	size_t mask = map->capacity - 1, gap = entry - map->entries;
	for (size_t slot = (gap + 1) & mask; map->used[slot]; slot = (slot + 1) & mask) {
		size_t home = hash_u64(map->entries[slot].key) & mask;
		if (((slot - home) & mask) >= ((slot - gap) & mask)) {
			map->entries[gap] = map->entries[slot];
			gap = slot;
		}
	}
	map->used[gap] = false;
	map->count--;
	return true;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *previous)
{
	for (size_t slot = previous ? previous - map->entries + 1 : 0; slot < map->capacity; slot++)
		if (map->used[slot])
			return &map->entries[slot];
	return NULL;
}
