// SPDX-License-Identifier: MIT
// Growable bytes, for building text and encoding records. All zeros is empty.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

struct buffer {
	uint8_t *data;
	size_t size;
	size_t capacity;
};

void buffer_deinit(struct buffer *buffer);

// Makes room for `extra` bytes and returns where they would go, without changing the size.
uint8_t *buffer_reserve(struct buffer *buffer, size_t extra);

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_add_u8(struct buffer *buffer, uint8_t value);
// Little-endian.
void buffer_add_u32(struct buffer *buffer, uint32_t value);
void buffer_add_u64(struct buffer *buffer, uint64_t value);
// Unsigned LEB128, which is also protobuf's varint.
void buffer_add_varint(struct buffer *buffer, uint64_t value);
void buffer_add_zigzag(struct buffer *buffer, int64_t value);

// The contents with a NUL after them; valid until the buffer next changes.
char *buffer_text(struct buffer *buffer);
// The same, but the caller frees it and the buffer is left empty.
char *buffer_take_text(struct buffer *buffer);
