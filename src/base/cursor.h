// SPDX-License-Identifier: MIT
// Reads foreign bytes, little-endian, with every access checked. A read past the end gives zeros
// and sets `failed` for good, so a parser checks once, after a record.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *data;
	size_t size;
	size_t offset;
	bool failed;
};

static inline struct cursor cursor_make(const void *data, size_t size)
{
	return (struct cursor){ .data = data, .size = size };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->failed ? 0 : cursor->size - cursor->offset;
}

// Steps over `size` bytes and returns them, or NULL.
static inline const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size)
{
	if (cursor->failed || size > cursor->size - cursor->offset)
		cursor->failed = true;
	if (cursor->failed || !cursor->data)
		return NULL;
	cursor->offset += size;
	return cursor->data + cursor->offset - size;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t offset)
{
	if (offset > cursor->size)
		cursor->failed = true;
	else
		cursor->offset = offset;
}

// A cursor over the next `size` bytes, which this one steps over.
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor_bytes(cursor, size);
	return (struct cursor){ .data = bytes, .size = bytes ? size : 0, .failed = cursor->failed };
}

// An unsigned number of at most 8 bytes.
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "swap bytes here");
	uint64_t value = 0;
	const uint8_t *bytes = cursor_bytes(cursor, size);
	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return cursor_uint(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
	return cursor_uint(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return cursor_uint(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_uint(cursor, 8);
}

// Unsigned LEB128.
static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return cursor->failed ? 0 : value;
	}
	cursor->failed = true;
	return 0;
}

static inline int64_t cursor_zigzag(struct cursor *cursor)
{
	uint64_t value = cursor_varint(cursor);
	return (int64_t)(value >> 1 ^ (0 - (value & 1)));
}

// A string that ends in NUL within the data, or "".
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t left = cursor_left(cursor);
	size_t length = left ? strnlen((const char *)cursor->data + cursor->offset, left) : 0;
	const uint8_t *bytes = cursor_bytes(cursor, (uint64_t)length + 1);
	return bytes ? (const char *)bytes : "";
}
