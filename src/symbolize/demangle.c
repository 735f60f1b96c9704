// SPDX-License-Identifier: MIT
#include "symbolize/demangle.h"

// Keeps out libiberty.h, whose xmemdup and ARRAY_SIZE clash with ours.
#define LIBIBERTY_H
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/limits.h"
#include "base/text.h"

enum {
	// libiberty puts some 70 bytes on the stack for each byte of a C++ symbol, and so by itself
	// refuses those over 1,024 bytes, which real templates exceed.
	LONGEST_CPP_SYMBOL = 8192,
};

static const char *const part_words[] = {
	"cold",	    "part",	  "isra",    "constprop", "llvm",
	"lto_priv", "localalias", "clone",   "__uniq",	  "specialized",
	"__part",   "__eh",	  "argprom", "argelim",	  "warm",
};

bool is_mangled(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

static bool is_part_word(const char *word, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(part_words); i++)
		if (strlen(part_words[i]) == length && memcmp(part_words[i], word, length) == 0)
			return true;
	return false;
}

size_t symbol_stem_length(const char *symbol)
{
	size_t stem = strlen(symbol);
	for (const char *end = symbol + stem, *dot; (dot = memrchr(symbol, '.', end - symbol));
	     end = dot) {
		size_t length = end - dot - 1;
		if (dot == symbol || length == 0)
			break;
		// A number goes only with the word before it: "main._omp_fn.0" is its own function.
		if (is_part_word(dot + 1, length))
			stem = dot - symbol;
		else if (strspn(dot + 1, "0123456789ABCDEF") < length)
			break;
	}
	return stem;
}

struct output {
	struct buffer text;
	jmp_buf too_long;
};

// Back-references let a short symbol stand for terabytes, so the demangler is left by a jump.
static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;
	if (output->text.size + length > LIMIT_NAME_BYTES)
		longjmp(output->too_long, 1);
	buffer_add(&output->text, text, length);
}

static bool run_demanglers(const char *symbol, struct output *output)
{
	if (setjmp(output->too_long))
		return false;
	// Rust's legacy symbols are valid C++ too, so it is asked first.
	if (rust_demangle_callback(symbol, 0, append, output))
		return true;
	output->text.size = 0;
	int options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;
	return strlen(symbol) <= LONGEST_CPP_SYMBOL &&
	       cplus_demangle_v3_callback(symbol, options, append, output);
}

char *demangle(const char *symbol)
{
	AUTO_FREE char *stem = xstrndup(symbol, MIN(symbol_stem_length(symbol), LIMIT_NAME_BYTES));
	if (!is_mangled(stem))
		return TAKE(stem);
	struct output output = {};
	if (run_demanglers(stem, &output) && output.text.size > 0)
		return buffer_take_text(&output.text);
	buffer_deinit(&output.text);
	return TAKE(stem);
}
