// SPDX-License-Identifier: MIT
// A process's executable mappings. Events arrive in time order, so the present state is always the
// one that the next sample needs. Spaces and their registry belong to one thread.
#pragma once

#include <sys/types.h>

#include "base/mapping.h"
#include "elf/module.h"

// Shares modules between spaces.
struct module_registry;
struct module_registry *module_registry_create(void);
void module_registry_destroy(struct module_registry *registry);
// Lets go of modules that no space has mapped since the last call, and returns how many.
size_t module_registry_sweep(struct module_registry *registry);

struct mapping {
	uint64_t start_avma;
	uint64_t end_avma;
	struct module *module; // NULL for memory that no ELF file backs, such as JIT code
	uint64_t bias;	       // avma - svma
	bool is_uprobes;       // the kernel's page of trampolines and displaced instructions
};

struct space;

struct space *space_create(struct module_registry *registry, pid_t pid);
struct space *space_fork(const struct space *parent, pid_t pid);
// Forgets every mapping.
void space_exec(struct space *space);
void space_destroy(struct space *space);
DEFINE_GUARD(struct space, space_destroy)

// Replaces whatever the mapping overlaps. Pins the file, which may soon be deleted, but reads
// nothing.
// `time_ns`, on the monotonic clock, is when the mapping was made or seen: a file written since
// then is another build.
void space_map_at(struct space *space, const struct mapping_info *info, int64_t time_ns);
// The same, for a mapping that was seen just now.
void space_map(struct space *space, const struct mapping_info *info);

// Reads the module's headers on first use. The result is valid until the space next changes.
const struct mapping *space_find(struct space *space, uint64_t avma);

// Fills `mapping` with the next one at or above *avma, and moves *avma past it.
bool space_next(struct space *space, uint64_t *avma, struct mapping *mapping);

pid_t space_pid(const struct space *space);
// Unique among all spaces, and changes whenever a mapping is replaced or dropped.
uint64_t space_generation(const struct space *space);
// The process's root folder as an O_PATH descriptor that the space owns, or -1.
int space_root_fd(struct space *space);
// Reads the live process's memory, and returns how many bytes it could.
size_t space_read_memory(struct space *space, uint64_t avma, void *bytes, size_t size);
