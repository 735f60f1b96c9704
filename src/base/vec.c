// SPDX-License-Identifier: MIT
#include "base/vec.h"

#include "base/alloc.h"

void *vec_grow_items(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = MAX(*capacity + *capacity / 2, (size_t)8);
	*capacity = MAX(grown, wanted);
	return xreallocarray(items, *capacity, item_size);
}
