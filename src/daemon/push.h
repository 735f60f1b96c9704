// SPDX-License-Identifier: MIT
// --push: sends finished files to Pyroscope, on a thread of its own.
#pragma once

#include "base/clock.h"
#include "daemon/counters.h"
#include "daemon/push_target.h"

// Pyroscope refuses a profile that began over an hour ago.
#define LIMIT_PUSH_AGE_NS (3540 * NS_PER_SECOND)

struct pusher;

// The target and the counters must outlive the pusher. Destroy it even after a failure.
MUST_USE struct error *pusher_create(const struct push_target *target, struct counters *counters,
				     struct pusher **pusher);
// Gives what is still queued a few seconds.
void pusher_destroy(struct pusher *pusher);

// Never waits. If the queue is full, its oldest file is dropped.
void pusher_add(struct pusher *pusher, const char *path);
