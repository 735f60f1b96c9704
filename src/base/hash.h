// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_u64(uint64_t value)
{
	value = (value ^ value >> 32) * 0x9e3779b97f4a7c15u;
	value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9u;
	return value ^ value >> 32;
}

// Recordings hold fingerprints made by this, so its values must never change.
static inline uint64_t hash_bytes(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	uint64_t hash = size, word;
	for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		hash = hash_u64(hash ^ word);
	}
	for (word = 0; size > 0; size--)
		word = word << 8 | bytes[size - 1];
	return hash_u64(hash ^ word);
}

// Quicker and weaker, for tables that also compare the keys.
static inline uint32_t hash_for_table(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	uint64_t hash = size, word = 0;
	if (size < sizeof(word))
		return hash_bytes(data, size);
	for (size_t at = 0; at + sizeof(word) < size; at += sizeof(word)) {
		memcpy(&word, bytes + at, sizeof(word));
		hash = ((hash << 26 | hash >> 38) ^ word) * 0x9e3779b97f4a7c15u;
	}
	memcpy(&word, bytes + size - sizeof(word), sizeof(word));
	return hash_u64(hash ^ word);
}

// One map key from two indexes.
static inline uint64_t key_pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}
