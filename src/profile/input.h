// SPDX-License-Identifier: MIT
// A file or pipe read once from start to end, with look-ahead. After a failure it seems to end, and
// input_take_error() says why.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum {
	LIMIT_LINE_BYTES = 32 << 20,
	// Past the first LIMIT_GZIP_FREE_BYTES, gzip may expand by this much.
	LIMIT_GZIP_EXPANSION = 250,
	LIMIT_GZIP_FREE_BYTES = 128 << 20,
};

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct input;

// Borrows the descriptor. `name` is for messages.
struct input *input_create(int fd, const char *name);
void input_destroy(struct input *input);
DEFINE_GUARD(struct input, input_destroy)

const char *input_name(const struct input *input);

// From here on, the input is what these make of the rest.
void input_gunzip(struct input *input);
void input_decode_utf16(struct input *input, bool big_endian);

// Returns how many bytes are at `*data`: at least `wanted`, unless the input ends first. They stay
// there until the next peek.
size_t input_peek(struct input *input, size_t wanted, const uint8_t **data);
// Steps over bytes that were peeked at.
void input_skip(struct input *input, size_t count);
bool input_starts_with(struct input *input, const void *prefix, size_t size);

// The next line without its LF, CRLF or CR, or NULL. The caller may change it, until the next call.
// A NUL within the line becomes '?'.
char *input_line(struct input *input);
uint64_t input_line_number(const struct input *input);

// True if the input was a gzip stream that broke off.
bool input_was_cut_short(const struct input *input);
MUST_USE struct error *input_take_error(struct input *input);
