// SPDX-License-Identifier: MIT
#include "symbolize/lookup.h"

#include <fcntl.h>

struct error *lookup_binary(const struct debug_search *search, const struct build *build,
			    struct module **module)
{
	GUARD(finder_destroy) struct finder *finder = finder_create(search);
	AUTO_ERROR struct error *refusal = NULL;
	GUARD(object_close) struct object *binary = finder_find_binary(finder, build, &refusal);
	if (binary)
		return module_open(binary->path, module);
	return error_remedy(
		TAKE(refusal) ?: error_new("%s is gone, or is now another build", build->path),
		"give a folder that holds the recorded build with --debug-dir");
}

struct error *lookup_symbols(const struct debug_search *search, const struct module *module,
			     struct symbol_table **table)
{
	*table = NULL;
	if (module->fd < 0)
		return error_new("cannot read %s: %s", module->path, module->problem);
	GUARD(object_close) struct object *binary = NULL;
	TRY(object_open(fcntl(module->fd, F_DUPFD_CLOEXEC, 0), module->path, &binary));
	TRY(symbol_table_read(binary, SHT_SYMTAB, table));
	if (*table)
		return NULL;
	struct build build = { module->path, module->build_id, .root_fd = module->root_fd };
	GUARD(finder_destroy) struct finder *finder = finder_create(search);
	AUTO_ERROR struct error *refusal = NULL;
	GUARD(object_close)
	struct object *debug_file = finder_find_debug_file(finder, &build, binary, &refusal);
	if (debug_file)
		TRY(symbol_table_read(debug_file, SHT_SYMTAB, table));
	return *table ? NULL : symbol_table_read(binary, SHT_DYNSYM, table);
}
