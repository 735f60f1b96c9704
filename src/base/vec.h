// SPDX-License-Identifier: MIT
// A growable array. All zeros is empty. Growing moves the items, so hold indexes, not pointers.
#pragma once

#include <stdlib.h>
#include <string.h>

#define VEC(type)                                                                                  \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
	}

__attribute__((returns_nonnull)) void *vec_grow_items(void *items, size_t *capacity, size_t wanted,
						      size_t item_size);

#define vec_reserve(vec, wanted)                                                                   \
	do {                                                                                       \
		if ((wanted) > (vec)->capacity || !(vec)->items)                                   \
			(vec)->items = vec_grow_items((vec)->items, &(vec)->capacity, (wanted),    \
						      sizeof(*(vec)->items));                      \
	} while (0)

// Takes a value, which may be a compound literal or an item of the same vector.
#define vec_push(vec, ...)                                                                         \
	do {                                                                                       \
		__typeof__(*(vec)->items) pushed_ = (__VA_ARGS__);                                 \
		vec_reserve(vec, (vec)->count + 1);                                                \
		(vec)->items[(vec)->count++] = pushed_;                                            \
	} while (0)

// New items are zeroed.
#define vec_resize(vec, new_count)                                                                 \
	do {                                                                                       \
		size_t resized_ = (new_count);                                                     \
		vec_reserve(vec, resized_);                                                        \
		if (resized_ > (vec)->count)                                                       \
			memset((vec)->items + (vec)->count, 0,                                     \
			       (resized_ - (vec)->count) * sizeof(*(vec)->items));                 \
		(vec)->count = resized_;                                                           \
	} while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

#define vec_sort(vec, compare)                                                                     \
	do {                                                                                       \
		if ((vec)->count > 1)                                                              \
			qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare);         \
	} while (0)

#define vec_free(vec)                                                                              \
	do {                                                                                       \
		free((vec)->items);                                                                \
		memset((vec), 0, sizeof(*(vec)));                                                  \
	} while (0)

// `item` is declared as a pointer to each item in turn.
#define vec_for_each(item, vec)                                                                    \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

// For a local: `AUTO_VEC VEC(int) numbers = {};`. The items pointer is the first member.
static inline void vec_guard(void *vec)
{
	void *items;
	memcpy(&items, vec, sizeof(items));
	free(items);
}
#define AUTO_VEC __attribute__((cleanup(vec_guard)))
