// SPDX-License-Identifier: MIT
// The files and root folders that address spaces share. Only space.c uses this.
#pragma once

#include "elf/space.h"

// A process's root folder, remembered in case the process is gone when it is needed.
struct root {
	unsigned references;
	int fd;
	bool is_own; // cprof has the same one
	uint64_t device, inode, mount;
};

// Where a process's files can be looked for.
struct origin {
	pid_t pid;
	pid_t task;	   // a live thread, or 0, as of the last origin_refresh()
	struct root *root; // or NULL
};

void origin_refresh(struct origin *origin, struct module_registry *registry);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);

// A mapped file, held open. It becomes a module when it is first needed.
struct pinned_file;

// Returns a reference, or NULL if no file is behind the mapping.
struct pinned_file *registry_pin(struct module_registry *registry, struct origin *origin,
				 const struct mapping_info *mapping, int64_t time_ns);
struct pinned_file *pinned_file_ref(struct pinned_file *file);
void pinned_file_unref(struct pinned_file *file);
bool pinned_file_matches(const struct pinned_file *file, const struct mapping_info *mapping);
// Whether the file has been written in place since it was pinned.
bool pinned_file_was_rewritten(const struct pinned_file *file);

// NULL if it is not an ELF file. Warns, once, if it cannot be read.
struct module *registry_module(struct module_registry *registry, struct pinned_file *file);

uint64_t registry_next_generation(struct module_registry *registry);
