// SPDX-License-Identifier: MIT
// Loads and attaches those programs of sampler.bpf.c that a request needs.
#pragma once

#include "attach/backend.h"
#include "attach/kernel/ring_shards.h"

struct bpf_object;
struct sampler_bpf;

struct sampler_plan {
	const struct capture_request *request;
	uint32_t cpus_per_ring;
	struct ring_plan rings;
};

// The caller destroys what these two have opened, even if they fail.
MUST_USE struct error *sampler_load(const struct sampler_plan *plan, struct sampler_bpf **opened);
// A second instance, which reads every runtime and shares each map that the first already has.
MUST_USE struct error *sampler_load_for_scripts(const struct sampler_plan *plan,
						const struct sampler_bpf *first,
						struct sampler_bpf **opened);
// From then on, the second takes the samples.
MUST_USE struct error *sampler_hand_over(const struct sampler_bpf *first,
					 const struct sampler_bpf *second);

// All but the sampling program, which belongs on each CPU's clock.
MUST_USE struct error *sampler_attach(struct sampler_bpf *programs, const struct target *target);

MUST_USE struct error *sampler_share_maps(const struct sampler_bpf *programs,
					  struct bpf_object *object);
