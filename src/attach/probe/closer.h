// SPDX-License-Identifier: MIT
// Takes probes out in the background. Closing a link waits for the kernel's grace periods, tens of
// milliseconds each, and links that are closed side by side share them.
#pragma once

#include "attach/probe/uprobe.h"

struct closer;

struct closer *closer_create(void);
// Waits until all are closed.
void closer_destroy(struct closer *closer);

// Takes the links, and leaves the list empty.
void closer_take(struct closer *closer, struct uprobe_links *links);
