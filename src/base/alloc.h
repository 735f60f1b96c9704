// SPDX-License-Identifier: MIT
// Allocation that ends the program when memory runs out. Bound any size that comes from input
// first.
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/macros.h"

#define NEVER_NULL __attribute__((returns_nonnull))

_Noreturn void out_of_memory(void);
// The exit status is otherwise 1.
void set_out_of_memory_status(int status);

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
// For memory that will all be used, such as a hash table's.
NEVER_NULL void *xcalloc_touched(size_t count, size_t size);
// Has the kernel back these bytes in one call, which costs far less than a fault for each page.
void touch_pages(void *memory, size_t size);
NEVER_NULL void *xreallocarray(void *memory, size_t count, size_t size);
NEVER_NULL void *xmemdup(const void *memory, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL char *xvasprintf(const char *format, va_list args) PRINTF_LIKE(1, 0);
