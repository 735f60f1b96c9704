// SPDX-License-Identifier: MIT
// What scripts/quickstart profiles: it makes up words, sorts them, and counts the distinct ones.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	WORDS = 200000,
	WORD_BYTES = 12,
	ROUNDS = 10
};

static char words[WORDS][WORD_BYTES];

__attribute__((noinline)) static void make_words(uint32_t seed)
{
	for (size_t i = 0; i < WORDS; i++) {
		seed = seed * 1664525 + 1013904223;
		snprintf(words[i], WORD_BYTES, "w%u", seed >> 14);
	}
}

static int compare_words(const void *a, const void *b)
{
	return strcmp(a, b);
}

__attribute__((noinline)) static size_t count_distinct(void)
{
	qsort(words, WORDS, WORD_BYTES, compare_words);
	size_t distinct = 1;
	for (size_t i = 1; i < WORDS; i++)
		distinct += compare_words(words[i - 1], words[i]) != 0;
	return distinct;
}

int main(void)
{
	size_t distinct = 0;
	for (uint32_t round = 0; round < ROUNDS; round++) {
		make_words(round);
		distinct += count_distinct();
	}
	printf("%zu distinct words a round\n", distinct / ROUNDS);
	return 0;
}
