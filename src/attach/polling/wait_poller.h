// SPDX-License-Identifier: MIT
// The wait sampler's thread: notices threads that have blocked, and queues their stacks.
#pragma once

#include "attach/backend.h"
#include "attach/polling/event_queue.h"

struct wait_poller;

// Queues an EVENT_WAIT for each wait that it sees, and for each thread that is woken but not yet
// run.
MUST_USE struct error *wait_poller_create(const struct capture_request *request,
					  struct event_queue *queue, struct wait_poller **poller);
void wait_poller_destroy(struct wait_poller *poller);

// It finds most threads by itself, and sooner. This is for the rest.
void wait_poller_add(struct wait_poller *poller, pid_t pid, pid_t tid);
// Likewise for the waits of a thread that it knows. In a crowd it would miss many.
void wait_poller_look_at(struct wait_poller *poller, pid_t tid);
