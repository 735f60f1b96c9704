// SPDX-License-Identifier: MIT
#include "profile/time_range.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/schema.h"

#define NS_PER_DAY (86400 * NS_PER_SECOND)

// These step over what they match, and leave `*text` anywhere if they fail.

static bool take_char(const char **text, const char *choices)
{
	if (!**text || !strchr(choices, **text))
		return false;
	++*text;
	return true;
}

static bool take_number(const char **text, int fewest_digits, int most_digits, int highest,
			int *number)
{
	int digits = 0;
	for (*number = 0; digits < most_digits && isdigit((unsigned char)**text); digits++)
		*number = *number * 10 + *(*text)++ - '0';
	return digits >= fewest_digits && *number <= highest;
}

// H:MM[:SS[.fraction]], or the same without colons after an ISO date.
static bool take_time_of_day(const char **text, bool needs_colons, int64_t *ns)
{
	int hour, minute, second = 0;
	if (!take_number(text, 1, 2, 23, &hour) || (!take_char(text, ":") && needs_colons) ||
	    !take_number(text, 2, 2, 59, &minute))
		return false;
	if ((take_char(text, ":") || (!needs_colons && isdigit((unsigned char)**text))) &&
	    !take_number(text, 2, 2, 60, &second))
		return false;
	*ns = (hour * 3600 + minute * 60 + second) * NS_PER_SECOND;
	if (take_char(text, ".,"))
		for (int64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)**text); unit /= 10)
			*ns += (*(*text)++ - '0') * unit;
	return true;
}

static bool take_date(const char **text, struct tm *date)
{
	int year, month, day;
	if (!take_number(text, 4, 4, 2100, &year))
		return false;
	bool has_dashes = take_char(text, "-");
	if (!take_number(text, 2, 2, 12, &month) || take_char(text, "-") != has_dashes ||
	    !take_number(text, 2, 2, 31, &day) || year < 1970)
		return false;
	*date = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	struct tm normal = *date;
	timegm(&normal);
	return normal.tm_mday == day && normal.tm_mon == month - 1;
}

// Z, +HH, +HHMM or +HH:MM.
static bool take_zone(const char **text, int64_t *offset_ns)
{
	int hours = 0, minutes = 0;
	take_char(text, " ");
	int sign = **text == '-' ? -1 : 1;
	if (!take_char(text, "Zz")) {
		if (!take_char(text, "+-") || !take_number(text, 2, 2, 23, &hours))
			return false;
		if ((take_char(text, ":") || **text) && !take_number(text, 2, 2, 59, &minutes))
			return false;
	}
	*offset_ns = sign * (hours * 3600 + minutes * 60) * NS_PER_SECOND;
	return true;
}

// mktime() knows when the clocks change. `summer` is its tm_isdst.
static int64_t local_to_unix(struct tm date, int64_t time_of_day_ns, int summer)
{
	int seconds = time_of_day_ns / NS_PER_SECOND;
	date.tm_hour = seconds / 3600;
	date.tm_min = seconds / 60 % 60;
	date.tm_sec = seconds % 60;
	date.tm_isdst = summer;
	return mktime(&date) * NS_PER_SECOND + time_of_day_ns % NS_PER_SECOND;
}

bool time_parse_iso(const char *text, int64_t *unix_ns)
{
	struct tm date;
	int64_t time_of_day_ns = 0, offset_ns;
	if (!take_date(&text, &date) ||
	    (take_char(&text, "Tt ") && !take_time_of_day(&text, false, &time_of_day_ns)))
		return false;
	if (!*text) {
		*unix_ns = local_to_unix(date, time_of_day_ns, -1);
		return true;
	}
	if (!take_zone(&text, &offset_ns) || *text)
		return false;
	*unix_ns = timegm(&date) * NS_PER_SECOND + time_of_day_ns - offset_ns;
	return true;
}

struct error *time_point_parse(const char *text, struct time_point *point)
{
	AUTO_ERROR struct error *not_a_duration = parse_duration(text, &point->ns);
	const char *rest = text;
	if (!not_a_duration)
		point->kind = TIME_OFFSET;
	else if (take_time_of_day(&rest, true, &point->ns) && !*rest)
		point->kind = TIME_OF_DAY;
	else if (time_parse_iso(text, &point->ns))
		point->kind = TIME_UNIX;
	else
		return error_usage(
			"'%s' is not a time, such as 1.5s, 03:10 or 2026-01-31T03:10:05Z", text);
	return NULL;
}

struct error *time_range_parse(const char *text, struct time_range *range)
{
	const char *dots = strstr(text, "..");
	if (!dots)
		return error_usage("'%s' is not a range, such as 5s..10s or 03:10..03:15", text);
	AUTO_FREE char *from = xstrndup(text, dots - text);
	*range = (struct time_range){};
	if (*from)
		TRY(time_point_parse(from, &range->from));
	return dots[2] ? time_point_parse(dots + 2, &range->to) : NULL;
}

bool time_range_is_whole(const struct time_range *range)
{
	return range->from.kind == TIME_UNSET && range->to.kind == TIME_UNSET && !range->last_ns;
}

struct occurrences {
	int64_t before_ns; // the latest at or before the moment
	int64_t after_ns;  // the first after it
};

// When the local clock shows this time, on either side of a moment.
static struct occurrences occurrences_around(int64_t unix_ns, int64_t time_of_day_ns)
{
	struct occurrences found = { unix_ns - 2 * NS_PER_DAY, unix_ns + 2 * NS_PER_DAY };
	time_t moment = unix_ns / NS_PER_SECOND;
	struct tm date;
	localtime_r(&moment, &date);
	date.tm_mday--;
	for (int day = 0; day < 3; day++, date.tm_mday++) {
		// The clock shows some times twice on the night that it goes back, and some never
		// when it goes forward.
		for (int summer = -1; summer <= 1; summer++) {
			int64_t at_ns = local_to_unix(date, time_of_day_ns, summer);
			struct tm shown;
			localtime_r(&(time_t){ at_ns / NS_PER_SECOND }, &shown);
			if (summer >= 0 && shown.tm_isdst != summer)
				continue;
			if (at_ns <= unix_ns)
				found.before_ns = MAX(found.before_ns, at_ns);
			else
				found.after_ns = MIN(found.after_ns, at_ns);
		}
	}
	return found;
}

// Gives the time from the start. A time of day is the latest in the input; if the input never
// shows it, the nearest outside.
static int64_t resolve_point(struct time_point point, int64_t start_unix_ns, int64_t duration_ns)
{
	if (point.kind == TIME_OFFSET)
		return MIN(point.ns, LIMIT_TIME_NS);
	if (point.kind == TIME_UNIX)
		return point.ns - start_unix_ns;
	struct occurrences found = occurrences_around(start_unix_ns + duration_ns, point.ns);
	int64_t before_ns = found.before_ns - start_unix_ns;
	int64_t after_ns = found.after_ns - start_unix_ns;
	return -before_ns <= after_ns - duration_ns ? before_ns : after_ns;
}

struct error *time_range_resolve(const struct time_range *range, int64_t start_unix_ns,
				 int64_t duration_ns, struct time_window *window)
{
	struct time_point from = range->from, to = range->to;
	if (range->last_ns && from.kind != TIME_UNSET)
		return error_usage("--last and --from cannot be used together");
	if (!start_unix_ns && (from.kind >= TIME_OF_DAY || to.kind >= TIME_OF_DAY))
		return error_remedy(error_new("the input does not say when it was recorded"),
				    "give times from its start, such as 1.5s");
	*window = WHOLE_TIME;
	if (to.kind != TIME_UNSET)
		window->to_ns = resolve_point(to, start_unix_ns, duration_ns);
	if (from.kind != TIME_UNSET) {
		bool has_fixed_end = to.kind == TIME_OFFSET || to.kind == TIME_UNIX;
		window->from_ns = resolve_point(
			from, start_unix_ns,
			has_fixed_end ? MAX(MIN(window->to_ns, duration_ns), 0) : duration_ns);
	}
	// Two clock times make one stretch, perhaps across midnight.
	if (to.kind == TIME_OF_DAY && from.kind >= TIME_OF_DAY)
		window->to_ns =
			occurrences_around(start_unix_ns + window->from_ns - 1, to.ns).after_ns -
			start_unix_ns;
	if (range->last_ns)
		window->from_ns = MIN(window->to_ns, duration_ns) - range->last_ns;
	if (window->from_ns >= window->to_ns)
		return error_usage("the time range is empty: its start is not before its end");
	return NULL;
}
