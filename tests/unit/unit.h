// SPDX-License-Identifier: MIT
// cmocka, with the headers that it expects first, and what several unit tests share.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

// Fails the test with the error's message.
void assert_ok(struct error *error);
// Fails the test unless there is an error whose message holds `expected`. Frees the error.
void assert_error(struct error *error, const char *expected);

// The next number of a sequence that depends only on the seed first put in `state`.
uint64_t random_next(uint64_t *state);
