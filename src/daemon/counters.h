// SPDX-License-Identifier: MIT
// What the daemon tells Prometheus. Any thread may read or change any of them.
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum counter {
	COUNTER_SAMPLES,
	COUNTER_COMPLETE,
	COUNTER_LOST,
	COUNTER_HANGS,
	COUNTER_OWN_CPU_NS,
	COUNTER_ROTATIONS,
	COUNTER_FILES,
	COUNTER_DISK_BYTES,
	COUNTER_WRITING,
	COUNTER_WRITE_FAILURES,
	COUNTER_PUSHED,
	COUNTER_PUSH_FAILURES,
	COUNTER_PUSH_DROPPED,
	COUNTER_PUSH_QUEUED,
	COUNTERS,
};

struct counters {
	_Atomic uint64_t values[COUNTERS];
};

// In Prometheus's text format.
void counters_write(const struct counters *counters, struct buffer *out);
