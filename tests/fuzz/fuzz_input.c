// SPDX-License-Identifier: MIT
// Any input at all: telling its kind, gzip, UTF-16, and the chunks of a .cprof file.
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_and_use(read_any, data, size);
	return 0;
}
