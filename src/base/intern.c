// SPDX-License-Identifier: MIT
#include "base/intern.h"

#include "base/alloc.h"

void intern_table_deinit(struct intern_table *table)
{
	free(table->slots);
	*table = (struct intern_table){};
}

void intern_table_reserve(struct intern_table *table, size_t count)
{
	size_t capacity = table->capacity ?: 64;
	while (capacity / 2 < count)
		capacity *= 2;
	if (capacity == table->capacity)
		return;
	struct intern_slot *slots = xcalloc_touched(capacity, sizeof(*slots));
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
