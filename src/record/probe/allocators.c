// SPDX-License-Identifier: MIT
#include "record/probe/allocators.h"

#include "base/macros.h"
#include "base/text.h"

#define NONE NO_ARGUMENT

static const struct allocator c_functions[] = {
	{ "malloc", ALLOCATOR_C, 0, NONE, NONE, 0 },
	{ "calloc", ALLOCATOR_C, 0, 1, NONE, 1 },
	{ "aligned_alloc", ALLOCATOR_C, 1, NONE, NONE, 1 },
	{ "memalign", ALLOCATOR_C, 1, NONE, NONE, 1 },
	{ "posix_memalign", ALLOCATOR_RESULT_IN_MEMORY, 2, NONE, 0, 1 },
	{ "valloc", ALLOCATOR_C, 0, NONE, NONE, 1 },
	{ "pvalloc", ALLOCATOR_C, 0, NONE, NONE, 1 },
	{ "mallocx", ALLOCATOR_C, 0, NONE, NONE, 1 },
	{ "realloc", ALLOCATOR_C, 1, NONE, 0, 2 },
	{ "rallocx", ALLOCATOR_C, 1, NONE, 0, 2 },
	{ "xallocx", ALLOCATOR_IN_PLACE, 1, NONE, 0, 2 },
	{ "reallocarray", ALLOCATOR_C, 1, 2, 0, 3 },
	{ "free", ALLOCATOR_FREE, NONE, NONE, 0 },
	{ "cfree", ALLOCATOR_FREE, NONE, NONE, 0 },
	{ "free_sized", ALLOCATOR_FREE, NONE, NONE, 0 },
	{ "free_aligned_sized", ALLOCATOR_FREE, NONE, NONE, 0 },
	{ "dallocx", ALLOCATOR_FREE, NONE, NONE, 0 },
	{ "sdallocx", ALLOCATOR_FREE, NONE, NONE, 0 },
	{ "strdup", ALLOCATOR_WRAPPER },
	{ "strndup", ALLOCATOR_WRAPPER },
	{ "wcsdup", ALLOCATOR_WRAPPER },
	{ "GC_malloc", ALLOCATOR_FOREIGN },
	{ "mi_malloc", ALLOCATOR_FOREIGN },
	{ "rpmalloc", ALLOCATOR_FOREIGN },
	{ "scalable_malloc", ALLOCATOR_FOREIGN },
	{ "runtime.mallocgc", ALLOCATOR_FOREIGN },
};

static const struct allocator operator_new = { "new", ALLOCATOR_NEW, 0, NONE, NONE, 4 };
static const struct allocator operator_delete = { "delete", ALLOCATOR_DELETE, NONE, NONE, 0 };

// Builds of jemalloc and tcmalloc that stand beside the C library's allocator, as in Redis and in
// Rust programs.
static const char *const prefixes[] = { "je_", "_rjem_", "tc_" };

// What may follow the size or the pointer. Placement forms, which allocate nothing, have others.
static bool is_standard_form(const char *parameters)
{
	static const char *const forms[] = { "", "RKSt9nothrow_t", "St11align_val_t",
					     "St11align_val_tRKSt9nothrow_t" };
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (text_equal(parameters, forms[i]))
			return true;
	return false;
}

// size_t is mangled as "m" in 64-bit code and as "j" in 32-bit code.
static bool starts_with_size(const char *parameters)
{
	return *parameters == 'm' || *parameters == 'j';
}

static const struct allocator *find_operator(const char *symbol)
{
	if (text_starts_with(symbol, "_Znw") || text_starts_with(symbol, "_Zna"))
		return starts_with_size(symbol + 4) && is_standard_form(symbol + 5) ? &operator_new
										    : NULL;
	if (text_starts_with(symbol, "_ZdlPv") || text_starts_with(symbol, "_ZdaPv"))
		return is_standard_form(symbol + 6 + starts_with_size(symbol + 6))
			       ? &operator_delete
			       : NULL;
	return NULL;
}

const struct allocator *allocator_find(const char *symbol)
{
	if (text_starts_with(symbol, "_Z"))
		return find_operator(symbol);
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_starts_with(symbol, prefixes[i]))
			symbol += strlen(prefixes[i]);
	for (size_t i = 0; i < ARRAY_SIZE(c_functions); i++)
		if (text_equal(symbol, c_functions[i].name))
			return &c_functions[i];
	return NULL;
}
