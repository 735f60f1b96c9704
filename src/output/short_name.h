// SPDX-License-Identifier: MIT
// Fits a name into a column, keeping what tells most: a C++ or Rust name loses its nested
// arguments first, then its outer scopes, and its own last part only at the very end.
#pragma once

#include <stddef.h>

// A printable copy of at most `width` characters. Widths below 8 count as 8.
char *name_shorten(const char *name, size_t width);

// A printable copy of at most `width` characters, for text that is not a name, such as a command.
char *text_cut_end(const char *text, size_t width);

// How many characters valid UTF-8 has.
size_t text_width(const char *text);
