// SPDX-License-Identifier: MIT
// DTrace's power-of-two buckets: 63 holds zero, 64 + k holds 2^k up to 2^(k+1) - 1, and 62 - k
// holds the negatives of those.
#pragma once

#include <stdint.h>

enum {
	QUANTIZE_ZERO = 63,
	QUANTIZE_BUCKETS = 127,
};

static inline unsigned quantize_bucket(int64_t value)
{
	if (value == 0)
		return QUANTIZE_ZERO;
	uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
	unsigned k = magnitude >> 63 ? 62 : 63 - __builtin_clzll(magnitude);
	return value > 0 ? QUANTIZE_ZERO + 1 + k : QUANTIZE_ZERO - 1 - k;
}

// The bucket's value nearest to zero.
static inline int64_t quantize_label(unsigned bucket)
{
	if (bucket == QUANTIZE_ZERO)
		return 0;
	return bucket > QUANTIZE_ZERO ? INT64_C(1) << (bucket - QUANTIZE_ZERO - 1)
				      : -(INT64_C(1) << (QUANTIZE_ZERO - 1 - bucket));
}
