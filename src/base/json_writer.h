// SPDX-License-Identifier: MIT
// Streams one JSON document. Commas are automatic, and invalid UTF-8 is repaired. Write errors are
// left in the stream for its owner to find.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// Start with `struct json_writer json = { .out = stream };`.
struct json_writer {
	FILE *out;
	bool in_html; // also escape '<', '>' and '&', so that the text can stand in a script
		      // element
	bool needs_comma;
	bool needs_newline;
};

// In each of these, `key` is the member's name within an object, and NULL elsewhere.
void json_begin_object(struct json_writer *json, const char *key);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json, const char *key);
void json_end_array(struct json_writer *json);
// NULL text is written as null.
void json_string(struct json_writer *json, const char *key, const char *text);
void json_int(struct json_writer *json, const char *key, int64_t value);
// Whole numbers have no fraction; what is not finite is written as null.
void json_double(struct json_writer *json, const char *key, double value);
void json_bool(struct json_writer *json, const char *key, bool value);
void json_null(struct json_writer *json, const char *key);

// Puts the next value on a new line.
void json_break_line(struct json_writer *json);
