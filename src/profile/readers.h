// SPDX-License-Identifier: MIT
// One reader for each kind of input. Each fills an empty profile, which is then safe to use. Errors
// do not name the input.
#pragma once

#include "profile/input.h"
#include "profile/profile.h"

// Tells the kind from the content, and reads it. Of .cprof files joined end to end, reads one.
MUST_USE struct error *read_any(struct input *input, struct profile *profile);

bool input_is_recording(struct input *input);
MUST_USE struct error *read_recording(struct input *input, struct profile *profile);
