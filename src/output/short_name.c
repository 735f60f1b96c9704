// SPDX-License-Identifier: MIT
#include "output/short_name.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/text.h"

#define ELLIPSIS "…"

enum {
	NARROWEST = 8,
	DEEPEST_KEPT = 2,
	// Each scope dropped costs a pass over the name, which a target can make a megabyte long.
	MOST_SCOPES_DROPPED = 32,
};

static bool starts_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

size_t text_width(const char *text)
{
	size_t width = 0;
	for (; *text; text++)
		width += starts_character(*text);
	return width;
}

// Spellings that say nothing to a reader.
static char *drop_noise(const char *name)
{
	static const char *const rules[][2] = {
		{ "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
		  "std::string" },
		{ "std::__cxx11::", "std::" },
		{ "std::__1::", "std::" },
		{ "(anonymous namespace)::", "" },
		{ "[abi:cxx11]", "" },
		{ " >", ">" },
	};
	struct buffer out = {};
	while (*name) {
		size_t i = 0;
		while (i < ARRAY_SIZE(rules) && !text_starts_with(name, rules[i][0]))
			i++;
		if (i < ARRAY_SIZE(rules)) {
			buffer_add_text(&out, rules[i][1]);
			name += strlen(rules[i][0]);
		} else {
			buffer_add_u8(&out, *name++);
		}
	}
	return buffer_take_text(&out);
}

// A bracket, or a piece of a name that holds none which nests.
struct token {
	size_t length;
	int nesting; // 1 if it opens, -1 if it closes
};

static struct token next_token(const char *text)
{
	if (text_starts_with(text, "operator")) {
		const char *sign = text + strlen("operator");
		size_t length = text_starts_with(sign, "()") ? 2 : strspn(sign, "<>=- ");
		return (struct token){ sign - text + length };
	}
	if (text_starts_with(text, "->") || text_starts_with(text, "::") ||
	    text_starts_with(text, "()"))
		return (struct token){ 2 };
	return (struct token){ 1, strchr("<(", *text) ? 1 : strchr(">)", *text) ? -1 : 0 };
}

// Replaces the contents of the brackets that open with one of `openers` inside `kept` others.
static char *empty_brackets(const char *name, int kept, const char *openers)
{
	// Rust's <Type as Trait>::method and Go's pkg.(*Type).Method name the scope in brackets.
	struct buffer out = {};
	int depth = 0, emptied_at = -1;
	bool in_scope = false;
	for (const char *text = name; *text;) {
		struct token token = next_token(text);
		if (token.nesting > 0 && depth == 0)
			in_scope = text == name || text[-1] == '.';
		if (token.nesting < 0 && depth > 0 && --depth == emptied_at)
			emptied_at = -1;
		if (emptied_at < 0)
			buffer_add(&out, text, token.length);
		if (token.nesting > 0) {
			if (emptied_at < 0 && depth == kept + in_scope && strchr(openers, *text)) {
				buffer_add_text(&out, ELLIPSIS);
				emptied_at = depth;
			}
			depth++;
		}
		text += token.length;
	}
	return buffer_take_text(&out);
}

// A C++ template's name starts with what it returns.
static char *drop_return_type(const char *name)
{
	const char *start = name;
	int depth = 0;
	for (const char *text = name; *text;) {
		if (depth == 0 && (*text == '(' || text_starts_with(text, "operator")))
			return xstrdup(text > start && strstr(start, "::") ? start : name);
		struct token token = next_token(text);
		depth += token.nesting;
		if (depth == 0 && *text == ' ')
			start = text + 1;
		text += token.length;
	}
	return xstrdup(name);
}

static bool is_word_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_';
}

// Drops the first word that `separator` follows, at any depth.
static char *drop_first_scope(const char *name, const char *separator, bool spare_last)
{
	size_t length = strlen(separator);
	const char *end = strstr(name, separator);
	while (end && (end == name || !is_word_byte(end[-1])))
		end = strstr(end + length, separator);
	if (!end || (spare_last && !strstr(end + length, separator)))
		return xstrdup(name);
	const char *start = end;
	while (start > name && (is_word_byte(start[-1]) || start[-1] == '.' || start[-1] == '-'))
		start--;
	return xasprintf("%.*s%s", (int)(start - name), name, end + length);
}

static const char *skip_characters(const char *text, size_t count)
{
	for (; count; count--)
		for (text++; !starts_character(*text);)
			text++;
	return text;
}

static char *cut_middle(const char *name, size_t width)
{
	size_t head = (width - 1) / 3, tail = width - 1 - head;
	return xasprintf("%.*s" ELLIPSIS "%s", (int)(skip_characters(name, head) - name), name,
			 skip_characters(name, text_width(name) - tail));
}

char *text_cut_end(const char *text, size_t width)
{
	width = MAX(width, NARROWEST);
	AUTO_FREE char *printable = text_printable(text);
	if (text_width(printable) <= width)
		return TAKE(printable);
	return xasprintf("%.*s" ELLIPSIS, (int)(skip_characters(printable, width - 1) - printable),
			 printable);
}

// Puts `shorter` in place of `*name`, and returns whether it fits.
static bool fits_as(char **name, char *shorter, size_t width)
{
	free(*name);
	*name = shorter;
	return text_width(shorter) <= width;
}

char *name_shorten(const char *name, size_t width)
{
	width = MAX(width, NARROWEST);
	char *text = NULL;
	if (fits_as(&text, text_printable(name), width) || fits_as(&text, drop_noise(text), width))
		return text;
	for (int kept = DEEPEST_KEPT; kept > 0; kept--)
		if (fits_as(&text, empty_brackets(text, kept, "<("), width))
			return text;
	if (fits_as(&text, drop_return_type(text), width) ||
	    fits_as(&text, empty_brackets(text, 0, "("), width) ||
	    fits_as(&text, empty_brackets(text, 0, "<"), width))
		return text;
	for (int i = 0; i < MOST_SCOPES_DROPPED; i++)
		if (fits_as(&text, drop_first_scope(text, "/", false), width))
			return text;
	for (int i = 0; i < MOST_SCOPES_DROPPED; i++)
		if (fits_as(&text, drop_first_scope(text, "::", true), width))
			return text;
	fits_as(&text, cut_middle(text, width), width);
	return text;
}
