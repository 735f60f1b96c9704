// SPDX-License-Identifier: MIT
// Loads, runs and unloads each library in turn: `host SECONDS LIBRARY...`. Prints where each was.
#include <dlfcn.h>
#include <stdlib.h>

#include "common.h"

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		if (!library) {
			fprintf(stderr, "%s\n", dlerror());
			return 1;
		}
		void (*run)(double) = dlsym(library, "run");
		printf("%p\n", run);
		run(strtod(argv[1], NULL));
		dlclose(library);
	}
	return 0;
}
