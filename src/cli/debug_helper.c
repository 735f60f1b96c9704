// SPDX-License-Identifier: MIT
#include "cli/commands.h"

int debug_helper_main(int argc, char **argv)
{
	return serve_as_helper(argc, argv);
}
