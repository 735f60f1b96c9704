// SPDX-License-Identifier: MIT
#include "profile/readers.h"

struct error *read_any(struct input *input, struct profile *profile)
{
	if (input_starts_with(input, "\x1f\x8b", 2))
		input_gunzip(input);
	struct error *error = input_is_recording(input) ? read_recording(input, profile)
							: error_new("is not a profile");
	return error_first(input_take_error(input), error);
}
