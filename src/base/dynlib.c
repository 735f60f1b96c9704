// SPDX-License-Identifier: MIT
#include "base/dynlib.h"

#include <dlfcn.h>
#include <string.h>

static struct error *load_error(const struct dynlib *library)
{
	return error_remedy(
		error_new("%s needs %s: %s", library->purpose, library->soname, dlerror()),
		"install it; on Debian and Ubuntu the package is %s", library->package);
}

struct error *dynlib_load(const struct dynlib *library, const struct dynlib_symbol *symbols)
{
	void *handle = dlopen(library->soname, RTLD_LAZY | RTLD_LOCAL);
	if (!handle)
		return load_error(library);
	for (; symbols->name; symbols++) {
		void *address = dlsym(handle, symbols->name);
		if (!address)
			return load_error(library);
		memcpy(symbols->pointer, &address, sizeof(address));
	}
	return NULL;
}
