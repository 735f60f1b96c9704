// SPDX-License-Identifier: MIT
#include "base/buffer.h"
#include "base/text.h"
#include "output/short_name.h"
#include "unit.h"

static void assert_shortens(const char *name, size_t width, const char *expected)
{
	AUTO_FREE char *shortened = name_shorten(name, width);
	assert_string_equal(shortened, expected);
}

static void arguments_go_before_scopes(void **state)
{
	const char *name =
		"void ns::inner::Map<ns::Pair<int, long> >::put<int>(ns::Key const&) const";
	assert_shortens(name, 80, name);
	assert_shortens(name, 66,
			"void ns::inner::Map<ns::Pair<…>>::put<int>(ns::Key const&) const");
	assert_shortens(name, 60, "ns::inner::Map<ns::Pair<…>>::put<int>(ns::Key const&) const");
	assert_shortens(name, 50, "ns::inner::Map<ns::Pair<…>>::put<int>(…) const");
	assert_shortens(name, 36, "ns::inner::Map<…>::put<…>(…) const");
	assert_shortens(name, 24, "Map<…>::put<…>(…) const");
}

static void operators_are_not_brackets(void **state)
{
	assert_shortens("Stream<wchar_t>::operator<<(long long)", 26, "Stream<…>::operator<<(…)");
	assert_shortens("Less<long long>::operator()(int, int)", 24, "Less<…>::operator()(…)");
	assert_shortens("Pointer<long long>::operator->()", 26, "Pointer<…>::operator->()");
}

static void other_languages_keep_their_types(void **state)
{
	assert_shortens("<alloc::vec::Vec<T, A> as core::ops::drop::Drop>::drop", 26,
			"<Vec<…> as Drop>::drop");
	assert_shortens("example.org/team/store.(*Table).Get", 20, "store.(*Table).Get");
	assert_shortens("one_very_long_name_of_plain_c", 16, "one_v…of_plain_c");
}

static void any_name_fits(void **state)
{
	static const char *const pieces[] = { "<", ">", "(",	")", "::",   "operator",
					      "é", " ", "\xc3", "/", "name", "\033" };
	uint64_t seed = 1;
	for (unsigned turn = 0; turn < 3000; turn++) {
		SCOPED(buffer_deinit) struct buffer name = {};
		for (unsigned count = turn % 60; count > 0; count--)
			buffer_add_text(&name, pieces[random_next(&seed) % ARRAY_SIZE(pieces)]);
		size_t width = 8 + turn % 37;
		AUTO_FREE char *shortened = name_shorten(buffer_text(&name), width);
		AUTO_FREE char *printable = text_printable(shortened);
		assert_true(text_width(shortened) <= width);
		assert_string_equal(shortened, printable);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arguments_go_before_scopes),
		cmocka_unit_test(operators_are_not_brackets),
		cmocka_unit_test(other_languages_keep_their_types),
		cmocka_unit_test(any_name_fits),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
