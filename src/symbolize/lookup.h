// SPDX-License-Identifier: MIT
// Finds a module's files here and now, for commands that may wait.
#pragma once

#include "elf/module.h"
#include "symbolize/finder.h"
#include "symbolize/symbols.h"

// Opens the binary of a recorded module, wherever it now is, and never another build.
MUST_USE struct error *lookup_binary(const struct debug_search *search, const struct build *build,
				     struct module **module);

// The fullest symbol table there is for a module: its own .symtab, its debug file's, or .dynsym.
// Gives NULL, and no error, if it has none.
MUST_USE struct error *lookup_symbols(const struct debug_search *search,
				      const struct module *module, struct symbol_table **table);
