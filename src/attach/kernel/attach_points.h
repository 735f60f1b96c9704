// SPDX-License-Identifier: MIT
// The kernel knows a tracepoint or an iterator by the number of a type. To learn that, libbpf would
// read and index all the kernel's types, which is a fifth of cprof's start. So it is told.
#pragma once

#include <bpf/btf.h>
#include <bpf/libbpf.h>

// Call before opening an object.
void attach_points_take_over(void);

// `types` are the kernel's, by number. A program that this passes over still loads, more slowly.
void attach_points_find(const struct bpf_object *object, const struct btf_type *const *types,
			size_t count, const char *names);
