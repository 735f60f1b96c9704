// SPDX-License-Identifier: MIT
// A thread that runs the iterator of waits.bpf.h whenever there are untold waits. Reading another
// process's memory can block, so the loop must not do it.
#pragma once

#include "base/error.h"

struct sampler_bpf;
struct wait_scanner;

MUST_USE struct error *wait_scanner_start(struct sampler_bpf *programs,
					  struct wait_scanner **scanner);
// Scans once more and ends the thread, without waiting long for it. Takes NULL too.
void wait_scanner_finish(struct wait_scanner *scanner);
