// SPDX-License-Identifier: MIT
// The two perf events that the backend keeps on each CPU: one that fires the sampling program, and
// one whose ring reports mappings, names and exits.
#pragma once

#include "attach/backend.h"
#include "attach/perf_ring.h"

struct cpu_events {
	struct cpu_list cpus;
	VEC(int) clock_fds;
	VEC(int) sideband_fds;
	VEC(struct perf_ring) sideband_rings;
	VEC(uint64_t) gaps; // for each ring, the position at which it last ran out of room
};

void cpu_events_init(struct cpu_events *events);
void cpu_events_deinit(struct cpu_events *events);

// Begins at once. The rings wake `epoll_fd` as they fill.
MUST_USE struct error *cpu_events_open_sideband(struct cpu_events *events, int epoll_fd);
// Pops a ring's oldest record, and returns whether some may have been lost right after it. The
// kernel itself says so only when it next has something to write, which may be never.
bool cpu_events_pop_sideband(struct cpu_events *events, struct perf_ring *ring);

// The clocks are left stopped.
MUST_USE struct error *cpu_events_open_clocks(struct cpu_events *events,
					      const struct capture_request *request,
					      int program_fd);
void cpu_events_run_clocks(struct cpu_events *events, bool run);
