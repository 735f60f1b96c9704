// SPDX-License-Identifier: MIT
#include "base/json_writer.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

static bool needs_escape(const struct json_writer *json, uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x2028 || c == 0x2029 ||
	       (json->in_html && (c == '<' || c == '>' || c == '&'));
}

static void write_quoted(struct json_writer *json, const char *text)
{
	putc_unlocked('"', json->out);
	for (size_t left = strlen(text); left > 0;) {
		uint32_t c;
		size_t size = utf8_decode(text, left, &c);
		if (size == 0) {
			fputs_unlocked("\\ufffd", json->out);
			size = 1;
		} else if (needs_escape(json, c)) {
			fprintf(json->out, "\\u%04x", c);
		} else {
			if (c == '"' || c == '\\')
				putc_unlocked('\\', json->out);
			for (size_t i = 0; i < size; i++)
				putc_unlocked(text[i], json->out);
		}
		text += size;
		left -= size;
	}
	putc_unlocked('"', json->out);
}

static void begin_value(struct json_writer *json, const char *key)
{
	if (json->needs_comma)
		putc_unlocked(',', json->out);
	if (json->needs_newline)
		putc_unlocked('\n', json->out);
	json->needs_comma = true;
	json->needs_newline = false;
	if (key) {
		write_quoted(json, key);
		putc_unlocked(':', json->out);
	}
}

static void write_literal(struct json_writer *json, const char *key, const char *literal)
{
	begin_value(json, key);
	fputs_unlocked(literal, json->out);
}

void json_begin_object(struct json_writer *json, const char *key)
{
	write_literal(json, key, "{");
	json->needs_comma = false;
}

void json_end_object(struct json_writer *json)
{
	putc_unlocked('}', json->out);
	json->needs_comma = true;
}

void json_begin_array(struct json_writer *json, const char *key)
{
	write_literal(json, key, "[");
	json->needs_comma = false;
}

void json_end_array(struct json_writer *json)
{
	putc_unlocked(']', json->out);
	json->needs_comma = true;
}

void json_string(struct json_writer *json, const char *key, const char *text)
{
	if (!text) {
		json_null(json, key);
		return;
	}
	begin_value(json, key);
	write_quoted(json, text);
}

void json_int(struct json_writer *json, const char *key, int64_t value)
{
	// By hand, because printf would take most of the time on a large profile.
	char digits[24], *first = digits + sizeof(digits);
	uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
	*--first = '\0';
	do
		*--first = (char)('0' + magnitude % 10);
	while (magnitude /= 10);
	if (value < 0)
		*--first = '-';
	write_literal(json, key, first);
}

void json_double(struct json_writer *json, const char *key, double value)
{
	if (!isfinite(value)) {
		json_null(json, key);
	} else if (fabs(value) < 0x1p53 && value == (double)(int64_t)value) {
		json_int(json, key, (int64_t)value);
	} else {
		char text[32];
		snprintf(text, sizeof(text), "%.15g", value);
		write_literal(json, key, text);
	}
}

void json_bool(struct json_writer *json, const char *key, bool value)
{
	write_literal(json, key, value ? "true" : "false");
}

void json_null(struct json_writer *json, const char *key)
{
	write_literal(json, key, "null");
}

void json_break_line(struct json_writer *json)
{
	json->needs_newline = true;
}
