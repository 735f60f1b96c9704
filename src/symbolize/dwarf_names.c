// SPDX-License-Identifier: MIT
// An inlined copy must get the same name as the function's own body, which is named by its symbol.
// A mangled name in the DWARF gives that at once. Otherwise the body's symbol is used if this unit
// has a body, which also turns glibc's __GI___libc_free into free. Failing both, as for a static
// C++ function that was always inlined, the name is put together the way the demangler would.
#include "symbolize/dwarf_unit.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/text.h"
#include "symbolize/demangle.h"

enum {
	MOST_NAME_STEPS = 256
};

struct name_writer {
	struct dwarf_reader *reader;
	struct buffer text;
	int steps_left; // the data may hold a cycle
};

static const char *die_text(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *mangled_name(Dwarf_Die *die)
{
	const char *name =
		die_text(die, DW_AT_linkage_name) ?: die_text(die, DW_AT_MIPS_linkage_name);
	return name && is_mangled(name) ? name : NULL;
}

static bool follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
	Dwarf_Attribute attribute;
	return dwarf_formref_die(dwarf_attr(die, name, &attribute), target);
}

static bool is_cpp(int language)
{
	enum {
		LANG_CPP_17 = 0x2a,
		LANG_CPP_20 = 0x2b
	};
	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
	       language == LANG_CPP_17 || language == LANG_CPP_20;
}

static void write_function(struct name_writer *writer, Dwarf_Die die, bool has_parameters);
static void write_qualified(struct name_writer *writer, Dwarf_Die die);

// The DIE that stands inside the namespace or class.
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Die declaration;
	die = die_origin(die);
	return follow(&die, DW_AT_specification, &declaration) ? declaration : die;
}

static void write_scopes(struct name_writer *writer, Dwarf_Die die)
{
	struct unit *unit = unit_of(writer->reader, &die);
	if (!unit || --writer->steps_left < 0)
		return;
	unit_index(writer->reader, unit);
	uint32_t scope = unit_scope_around(unit, &die);
	if (scope == 0)
		return;
	Dwarf_Die outer = unit_scope_die(unit, scope);
	int tag = dwarf_tag(&outer);
	if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
		write_function(writer, outer, true);
	else
		write_qualified(writer, outer);
	buffer_add_text(&writer->text, "::");
}

static bool is_lambda(Dwarf_Die *type)
{
	Dwarf_Die member;
	for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member))
		if (text_starts_with(dwarf_diename(&member) ?: "", "operator()"))
			return true;
	return false;
}

static void write_qualified(struct name_writer *writer, Dwarf_Die die)
{
	die = declaration_of(die);
	write_scopes(writer, die);
	const char *name = dwarf_diename(&die);
	if (name)
		buffer_add(&writer->text, name, strnlen(name, LIMIT_NAME_BYTES / MOST_NAME_STEPS));
	else if (dwarf_tag(&die) == DW_TAG_namespace)
		buffer_add_text(&writer->text, "(anonymous namespace)");
	else // The demangler numbers these, in an order that the DWARF does not keep.
		buffer_printf(&writer->text, "{%s at line %" PRIu64 "}",
			      is_lambda(&die) ? "lambda" : "type",
			      die_number(&die, DW_AT_decl_line));
}

static const char *base_type_name(const char *name)
{
	static const char *const spellings[][2] = {
		{ "long int", "long" },
		{ "long unsigned int", "unsigned long" },
		{ "long long int", "long long" },
		{ "long long unsigned int", "unsigned long long" },
		{ "short int", "short" },
		{ "short unsigned int", "unsigned short" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (text_equal(name, spellings[i][0]))
			return spellings[i][1];
	return name;
}

// Writes the type that `user` has. A parameter's own const is no part of a function's type.
static void write_type(struct name_writer *writer, Dwarf_Die user, bool is_outermost)
{
	Dwarf_Die type;
	if (--writer->steps_left < 0 || !follow(&user, DW_AT_type, &type)) {
		buffer_add_text(&writer->text, writer->steps_left < 0 ? "..." : "void");
		return;
	}
	int tag = dwarf_tag(&type);
	const char *suffix = tag == DW_TAG_pointer_type		   ? "*"
			     : tag == DW_TAG_reference_type	   ? "&"
			     : tag == DW_TAG_rvalue_reference_type ? "&&"
			     : tag == DW_TAG_array_type		   ? " []"
			     : tag == DW_TAG_subroutine_type	   ? " (...)"
			     : tag == DW_TAG_ptr_to_member_type	   ? " ::*"
								   : NULL;
	if (suffix) {
		write_type(writer, type, false);
		buffer_add_text(&writer->text, suffix);
	} else if (tag == DW_TAG_const_type || tag == DW_TAG_volatile_type) {
		write_type(writer, type, is_outermost);
		if (!is_outermost)
			buffer_add_text(&writer->text,
					tag == DW_TAG_const_type ? " const" : " volatile");
	} else if (tag == DW_TAG_typedef || tag == DW_TAG_restrict_type) {
		write_type(writer, type, is_outermost);
	} else if (tag == DW_TAG_base_type) {
		buffer_add_text(&writer->text, base_type_name(dwarf_diename(&type) ?: "?"));
	} else {
		write_qualified(writer, type);
	}
}

static bool is_pointer_to_const(Dwarf_Die parameter)
{
	Dwarf_Die type;
	return follow(&parameter, DW_AT_type, &type) && dwarf_peel_type(&type, &type) == 0 &&
	       follow(&type, DW_AT_type, &type) && dwarf_tag(&type) == DW_TAG_const_type;
}

static void write_parameters(struct name_writer *writer, Dwarf_Die function)
{
	const char *separator = "";
	bool is_const = false, is_first = true;
	Dwarf_Die child;
	buffer_add_text(&writer->text, "(");
	for (int end = dwarf_child(&function, &child); !end;
	     end = dwarf_siblingof(&child, &child)) {
		if (dwarf_tag(&child) != DW_TAG_formal_parameter)
			continue;
		if (dwarf_hasattr(&child, DW_AT_artificial)) {
			is_const |= is_first && is_pointer_to_const(child);
		} else {
			buffer_add_text(&writer->text, separator);
			write_type(writer, child, true);
			separator = ", ";
		}
		is_first = false;
	}
	buffer_add_text(&writer->text, is_const ? ") const" : ")");
}

static void write_function(struct name_writer *writer, Dwarf_Die die, bool has_parameters)
{
	const char *mangled = mangled_name(&die);
	if (mangled) {
		AUTO_FREE char *name = demangle(mangled);
		buffer_add_text(&writer->text, name);
		return;
	}
	die = declaration_of(die);
	size_t start = writer->text.size;
	write_qualified(writer, die);
	// What is external and not mangled is extern "C", or main. Without a line, the unit has
	// only line tables, and no parameters at all.
	bool is_plain = text_equal(buffer_text(&writer->text) + start, dwarf_diename(&die) ?: "");
	if (has_parameters && !(is_plain && (dwarf_hasattr(&die, DW_AT_external) ||
					     !dwarf_hasattr(&die, DW_AT_decl_line))))
		write_parameters(writer, die);
}

static char *compose_name(struct dwarf_reader *reader, const struct unit *unit, Dwarf_Die origin)
{
	const char *name = dwarf_diename(&origin);
	const struct unit *home = unit_of(reader, &origin);
	// A unit that dwz made has no language of its own.
	int language = home && home->language ? home->language : unit->language;
	if (!mangled_name(&origin) && (!name || (!is_cpp(language) && language != DW_LANG_Rust)))
		return xstrdup(!name				 ? ""
			       : text_starts_with(name, "__GI_") ? name + strlen("__GI_")
								 : name);
	struct name_writer writer = { reader, .steps_left = MOST_NAME_STEPS };
	write_function(&writer, origin, is_cpp(language));
	return buffer_take_text(&writer.text);
}

// A body into which the linker folded other functions may go by one of their names.
static struct named_function body_of(struct dwarf_reader *reader, const struct unit *unit,
				     Dwarf_Die origin)
{
	const struct map_entry *entry = map_find(&unit->entry_by_origin, (uintptr_t)origin.addr);
	if (!entry || mangled_name(&origin))
		return NAMELESS_FUNCTION;
	enum code_role role;
	struct named_function body = functions_find(reader->inputs.functions, entry->value, &role);
	return *body.aliases ? NAMELESS_FUNCTION : body;
}

void locate_declaration(struct dwarf_reader *reader, Dwarf_Die die, struct named_function *function)
{
	// From the origin, since that is all that inlined copies have in common with the body.
	die = die_origin(die);
	Dwarf_Attribute attribute;
	const char *file =
		attribute_file(reader, dwarf_attr_integrate(&die, DW_AT_decl_file, &attribute));
	function->file = *file ? file : function->file;
	Dwarf_Word line;
	if (dwarf_formudata(dwarf_attr_integrate(&die, DW_AT_decl_line, &attribute), &line) == 0)
		function->line = line;
}

struct named_function describe_die(struct dwarf_reader *reader, struct unit *unit, Dwarf_Die die)
{
	Dwarf_Die origin = die_origin(die);
	const struct map_entry *known = map_find(&reader->described_by_die, (uintptr_t)origin.addr);
	if (known)
		return reader->described.items[known->value];
	struct named_function function = NAMELESS_FUNCTION, body = body_of(reader, unit, origin);
	function.name = body.name;
	function.linkage_name = mangled_name(&origin) ?: body.linkage_name;
	if (!*function.name) {
		AUTO_FREE char *name = compose_name(reader, unit, origin);
		function.name = strtab_get(&reader->strings, strtab_intern(&reader->strings, name));
	}
	function.file = body.file;
	locate_declaration(reader, origin, &function);
	map_insert(&reader->described_by_die, (uintptr_t)origin.addr, NULL)->value =
		reader->described.count;
	vec_push(&reader->described, function);
	return function;
}
