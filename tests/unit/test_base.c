// SPDX-License-Identifier: MIT
#include "unit.h"

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/strtab.h"
#include "base/text.h"
#include "base/units.h"

static void map_agrees_with_an_array(void **state)
{
	enum {
		KEYS = 500
	};
	uint64_t expected[KEYS] = {}, seed = 1;
	SCOPED(map_deinit) struct map map = {};
	for (uint64_t step = 1; step < 50000; step++) {
		uint64_t key = random_next(&seed) % KEYS;
		const struct map_entry *entry = map_find(&map, key);
		assert_int_equal(entry ? entry->value : 0, expected[key]);
		if (random_next(&seed) % 2) {
			map_insert(&map, key, NULL)->value = expected[key] = step;
		} else {
			assert_int_equal(map_remove(&map, key), expected[key] != 0);
			expected[key] = 0;
		}
	}
}

static void equal_strings_share_a_number(void **state)
{
	SCOPED(strtab_deinit) struct strtab strtab;
	strtab_init(&strtab);
	for (int pass = 0; pass < 2; pass++)
		for (uint32_t i = 1; i < 20000; i++)
			assert_int_equal(strtab_intern(&strtab, format_count(i).text), i);
	assert_int_equal(strtab_intern(&strtab, ""), 0);
	assert_int_equal(strtab_intern_bytes(&strtab, "123", 2), 12);
	assert_string_equal(strtab_get(&strtab, 12345), "12,345");
}

static void cursor_reads_what_buffer_wrote(void **state)
{
	SCOPED(buffer_deinit) struct buffer buffer = {};
	buffer_add_varint(&buffer, UINT64_MAX);
	buffer_add_zigzag(&buffer, INT64_MIN);
	buffer_add_u32(&buffer, 7);
	buffer_add_text(&buffer, "no end");
	struct cursor cursor = cursor_make(buffer.data, buffer.size);
	assert_true(cursor_varint(&cursor) == UINT64_MAX);
	assert_true(cursor_zigzag(&cursor) == INT64_MIN);
	assert_int_equal(cursor_u32(&cursor), 7);
	assert_false(cursor.failed);
	assert_string_equal(cursor_string(&cursor), "");
	assert_true(cursor.failed);
	assert_int_equal(cursor_u8(&cursor), 0);
}

static void names_are_made_printable(void **state)
{
	AUTO_FREE char *text = text_printable("a\033[2J\xc2\x9b\xff\xc0\x80\xc3\xa9");
	assert_string_equal(text, "a?[2J?\ufffd\ufffd\ufffd\u00e9");
}

static void units_are_parsed_strictly(void **state)
{
	int64_t ns;
	uint64_t bytes;
	assert_ok(parse_duration("1.5s", &ns));
	assert_int_equal(ns, 1500000000);
	assert_ok(parse_duration("250us", &ns));
	assert_int_equal(ns, 250000);
	assert_ok(parse_size("1.5M", &bytes));
	assert_int_equal(bytes, 1572864);
	const char *bad[] = { "", "-1", "1e3", "nan", "0x10", "1.2.3", "5 s", "999999999d" };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_error(parse_duration(bad[i], &ns), "not a duration");
	assert_error(parse_integer("18446744073709551616", 0, UINT64_MAX, &bytes), "whole number");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(equal_strings_share_a_number),
		cmocka_unit_test(cursor_reads_what_buffer_wrote),
		cmocka_unit_test(names_are_made_printable),
		cmocka_unit_test(units_are_parsed_strictly),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
