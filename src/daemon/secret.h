// SPDX-License-Identifier: MIT
// Secrets come from files, and no message ever quotes one.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Reads a small file, and warns if other users can too.
MUST_USE struct error *secret_read_file(const char *path, struct buffer *contents);
// The file holds one line. The caller frees the token.
MUST_USE struct error *secret_read_token(const char *path, char **token);

// Takes a time that says nothing of how near the guess was.
bool secret_matches(const char *secret, const char *guess);
