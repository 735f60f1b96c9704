// SPDX-License-Identifier: MIT
// From a symbol to the name that people know.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Whether the symbol is in C++'s or Rust's encoding.
bool is_mangled(const char *symbol);

// The length of the symbol without what compilers append to the parts and clones of a function:
// ".cold", ".part.0", ".isra.0", ".constprop.0", ".llvm.123" and the like.
size_t symbol_stem_length(const char *symbol);

// The function that the symbol is, or is a part of: C++ with parameters and without a return
// type, Rust without hashes, anything else as it is. The caller frees it.
char *demangle(const char *symbol);
