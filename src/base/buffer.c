// SPDX-License-Identifier: MIT
#include "base/buffer.h"

#include <endian.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/vec.h"

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){};
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (extra > SIZE_MAX / 2 - buffer->size)
		out_of_memory();
	if (!buffer->data || extra > buffer->capacity - buffer->size)
		buffer->data = vec_grow_items(buffer->data, &buffer->capacity,
					      MAX(buffer->size + extra, (size_t)64), 1);
	return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	if (size)
		memcpy(buffer_reserve(buffer, size), data, size);
	buffer->size += size;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);
	buffer_add_text(buffer, text);
}

void buffer_add_u8(struct buffer *buffer, uint8_t value)
{
	buffer_add(buffer, &value, sizeof(value));
}

void buffer_add_u32(struct buffer *buffer, uint32_t value)
{
	value = htole32(value);
	buffer_add(buffer, &value, sizeof(value));
}

void buffer_add_u64(struct buffer *buffer, uint64_t value)
{
	value = htole64(value);
	buffer_add(buffer, &value, sizeof(value));
}

void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
	uint8_t *next = buffer_reserve(buffer, 10);
	for (; value >= 0x80; value >>= 7)
		*next++ = (uint8_t)(value | 0x80);
	*next++ = (uint8_t)value;
	buffer->size = next - buffer->data;
}

void buffer_add_zigzag(struct buffer *buffer, int64_t value)
{
	buffer_add_varint(buffer, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 1) = '\0';
	return (char *)buffer->data;
}

char *buffer_take_text(struct buffer *buffer)
{
	char *text = buffer_text(buffer);
	*buffer = (struct buffer){};
	return text;
}
