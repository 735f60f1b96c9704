// SPDX-License-Identifier: MIT
#include "record/probe/ifunc.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"

// One mapped file, opened.
struct loaded {
	struct binary binary;
	uint64_t bias; // avma - svma
};

struct search {
	const struct planned_ifunc *ifunc;
	const struct mapping_info *home_mapping;
	struct loaded home;
	int memory_fd;
};

static bool load(struct loaded *loaded, const struct mapped_files *files,
		 const struct mapping_info *mapping)
{
	SCOPED(binary_source_close) struct binary_source source;
	AUTO_ERROR struct error *error = mapped_files_open(files, mapping, &source);
	if (error || (error = binary_init(&loaded->binary, &source, NULL)))
		return false;
	const struct module *module = loaded->binary.module;
	for (size_t i = 0; i < module->segment_count; i++) {
		const struct module_segment *segment = &module->segments[i];
		uint64_t avma = segment->file_offset - mapping->file_offset + mapping->start_avma;
		loaded->bias = avma - segment->svma;
		if (segment->executable && avma >= mapping->start_avma && avma < mapping->end_avma)
			return true;
	}
	return false;
}

static bool read_relocation(const struct binary *binary, const GElf_Shdr *section, Elf_Data *data,
			    int index, GElf_Rela *relocation)
{
	if (section->sh_type == SHT_RELA)
		return gelf_getrela(data, index, relocation);
	GElf_Rel plain;
	if (!gelf_getrel(data, index, &plain))
		return false;
	*relocation = (GElf_Rela){ plain.r_offset, plain.r_info };
	// Only this kind needs its addend, which is in the slot itself.
	if (GELF_R_TYPE(plain.r_info) == R_386_IRELATIVE)
		module_read(binary->module, plain.r_offset, &relocation->r_addend,
			    sizeof(uint32_t));
	return true;
}

static bool names_symbol(const struct object *object, const GElf_Shdr *section,
			 const GElf_Rela *relocation, const char *wanted)
{
	Elf *elf = object->file.elf;
	GElf_Sym symbol;
	if (section->sh_link >= object->file.section_count ||
	    !gelf_getsym(elf_getdata(elf_getscn(elf, section->sh_link), NULL),
			 GELF_R_SYM(relocation->r_info), &symbol))
		return false;
	const char *name = elf_strptr(elf, object->file.sections[section->sh_link].header.sh_link,
				      symbol.st_name);
	return name && text_equal(name, wanted);
}

// A slot that is still to be bound points into the PLT, and one for an older version of the symbol
// at a function that has the name itself.
static bool is_implementation(struct search *search, uint64_t avma)
{
	struct binary *home = &search->home.binary;
	uint64_t svma = avma - search->home.bias;
	if (avma < search->home_mapping->start_avma || avma >= search->home_mapping->end_avma ||
	    section_holds(object_section(home->object, ".plt"), svma))
		return false;
	const struct symbol *exported =
		home->tables[0] ? symbol_table_find(home->tables[0], svma) : NULL;
	return !exported ||
	       !text_equal(symbol_name(home->tables[0], exported), search->ifunc->name);
}

static uint64_t search_section(struct search *search, const struct loaded *loaded,
			       const struct elf_section *section)
{
	const struct object *object = loaded->binary.object;
	unsigned irelative = object->word_bytes == 4 ? R_386_IRELATIVE : R_X86_64_IRELATIVE;
	Elf_Data *data = elf_getdata(elf_getscn(object->file.elf, section->index), NULL);
	GElf_Rela relocation;
	for (int i = 0;
	     data && read_relocation(&loaded->binary, &section->header, data, i, &relocation);
	     i++) {
		// GLOB_DAT and JUMP_SLOT have the same numbers on i386.
		unsigned type = GELF_R_TYPE(relocation.r_info);
		bool by_resolver = type == irelative && loaded == &search->home &&
				   (uint64_t)relocation.r_addend == search->ifunc->resolver_svma;
		bool by_name =
			(type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT) &&
			names_symbol(object, &section->header, &relocation, search->ifunc->name);
		uint64_t avma = 0;
		if ((by_resolver || by_name) &&
		    file_read_at(search->memory_fd, &avma, object->word_bytes,
				 loaded->bias + relocation.r_offset) == 0 &&
		    is_implementation(search, avma))
			return avma;
	}
	return 0;
}

static uint64_t search_file(struct search *search, const struct loaded *loaded)
{
	const struct elf_file *file = &loaded->binary.object->file;
	uint64_t avma = 0;
	for (size_t i = 0; i < file->section_count && !avma; i++) {
		const GElf_Shdr *header = &file->sections[i].header;
		if ((header->sh_type == SHT_RELA || header->sh_type == SHT_REL) &&
		    header->sh_flags & SHF_ALLOC)
			avma = search_section(search, loaded, &file->sections[i]);
	}
	return avma;
}

static uint64_t search_files(struct search *search, const struct mapped_files *files)
{
	uint64_t avma = search_file(search, &search->home);
	for (size_t i = 0; i < files->count && !avma; i++) {
		struct loaded other = {};
		if (&files->items[i] != search->home_mapping &&
		    load(&other, files, &files->items[i]))
			avma = search_file(search, &other);
		binary_deinit(&other.binary);
	}
	return avma;
}

uint64_t ifunc_find_choice(const struct planned_ifunc *ifunc, const struct mapped_files *files,
			   const struct mapping_info *home)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/mem", files->task);
	AUTO_CLOSE int memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	struct search search = { ifunc, home, .memory_fd = memory_fd };
	uint64_t avma = load(&search.home, files, home) ? search_files(&search, files) : 0;
	binary_deinit(&search.home.binary);
	return avma;
}
