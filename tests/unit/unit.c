// SPDX-License-Identifier: MIT
#include "unit.h"

#include "base/hash.h"

void assert_ok(struct error *error)
{
	if (error)
		fail_msg("unexpected error: %s", error->message);
}

void assert_error(struct error *error, const char *expected)
{
	if (!error || !strstr(error->message, expected))
		fail_msg("expected '%s', got '%s'", expected, error ? error->message : "no error");
	error_free(error);
}

uint64_t random_next(uint64_t *state)
{
	return hash_u64(++*state);
}
