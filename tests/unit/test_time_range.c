// SPDX-License-Identifier: MIT
#include "unit.h"

#include "base/clock.h"
#include "profile/time_range.h"

#define MINUTES(count) ((count)*60 * NS_PER_SECOND)

static int64_t unix_ns(const char *text)
{
	int64_t ns;
	assert_true(time_parse_iso(text, &ns));
	return ns;
}

// Central European time, spelled out so that no time zone files are needed.
static int set_zone(void **state)
{
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
	return 0;
}

static void iso_times_have_many_spellings(void **state)
{
	static const char *const spellings[] = {
		"2026-01-31T03:10:05.5Z",     "2026-01-31t03:10:05,500z",
		"2026-01-31 04:10:05.5",      "2026-01-31T08:40:05.5+05:30",
		"2026-01-30T22:10:05.5-0500", "20260131T031005.5Z",
		"2026-01-31 04:10:05.5 +01",
	};
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		assert_int_equal(unix_ns(spellings[i]), INT64_C(1769829005500000000));
	assert_int_equal(unix_ns("2026-07-01"), unix_ns("2026-06-30T22:00Z"));
}

static void what_is_not_a_time_is_refused(void **state)
{
	static const char *const texts[] = { "",	   "soon",	 "-5s",
					     "24:00",	   "3:5",	 "03:10pm",
					     "2026-02-30", "2026-00-10", "2026-01-31T03:10+1",
					     "9999-01-01" };
	struct time_point point;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_error(time_point_parse(texts[i], &point), "is not a time");
}

static struct error *resolve(const char *text, const char *start, int minutes,
			     struct time_window *window)
{
	struct time_range range;
	TRY(time_range_parse(text, &range));
	return time_range_resolve(&range, start ? unix_ns(start) : 0, MINUTES(minutes), window);
}

static void clock_times_mean_the_latest_in_the_input(void **state)
{
	static const struct {
		const char *range, *start;
		int minutes, from, to;
	} cases[] = {
		{ "03:10..03:15", "2026-01-31T03:00", 60, 10, 15 },
		{ "03:10..03:15", "2026-01-29T03:00", 2880 + 60, 2890, 2895 },
		{ "03:10..03:15", "2026-01-30T03:00", 1440 + 12, 1450, 1455 },
		{ "03:10..03:15", "2026-01-31T03:12", 60, -2, 3 },
		{ "10:10..10:20", "2026-01-31T10:00", 5, 10, 20 },
		{ "23:50..00:10", "2026-01-31T23:00", 120, 50, 70 },
		{ "1m..03:15", "2026-01-31T03:00", 60, 1, 15 },
		{ "03:10..2026-01-30T04:00", "2026-01-29T03:00", 2880 + 60, 1450, 1500 },
		// The clocks go back at 03:00, and forward at 02:00.
		{ "02:30..02:40", "2026-10-25T00:00", 360, 210, 220 },
		{ "01:30..03:30", "2026-03-29T00:00", 360, 90, 150 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct time_window window = {};
		assert_ok(resolve(cases[i].range, cases[i].start, cases[i].minutes, &window));
		assert_int_equal(window.from_ns, MINUTES(cases[i].from));
		assert_int_equal(window.to_ns, MINUTES(cases[i].to));
	}
}

static void impossible_ranges_are_refused(void **state)
{
	struct time_window window;
	assert_error(resolve("5s", NULL, 1, &window), "is not a range");
	assert_error(resolve("5s..1.5s", NULL, 1, &window), "is empty");
	assert_error(resolve("03:10..", NULL, 1, &window), "does not say when");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(iso_times_have_many_spellings),
		cmocka_unit_test(what_is_not_a_time_is_refused),
		cmocka_unit_test(clock_times_mean_the_latest_in_the_input),
		cmocka_unit_test(impossible_ranges_are_refused),
	};
	return cmocka_run_group_tests(tests, set_zone, NULL);
}
