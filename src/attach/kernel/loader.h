// SPDX-License-Identifier: MIT
// What every user of libbpf needs: quiet logging, and errors that say what to do.
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"

// Call before opening an object. Fails at once, without reading the kernel's types, where BPF is
// plainly out of reach. libbpf's own messages are shown only under CPROF_DEBUG.
MUST_USE struct error *loader_prepare(void);

// "cannot WHAT: reason", with the remedy that fits the number.
NEVER_NULL MUST_USE struct error *loader_error(int os_errno, const char *what);

// The same for a failed load, where EACCES is the verifier's answer.
NEVER_NULL MUST_USE struct error *loader_load_error(int os_errno, const char *what);

// Attaches the program, if it was loaded, where its section says, and stores the link, which a
// skeleton then owns.
MUST_USE struct error *loader_attach(struct bpf_program *program, struct bpf_link **link);

// Runs an attached iterator over every task. Returns 0 or -errno.
int loader_iterate(int link_fd);
