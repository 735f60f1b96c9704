// SPDX-License-Identifier: MIT
// libdw tells the rule at an address, but not where its FDE starts and ends. Compilers for x86 all
// write those as a 32-bit offset from the field and a 32-bit length; an FDE that does not is left
// out, and its function then has no known bounds.
#include "symbolize/fde.h"

#include <dwarf.h>

#include "base/cursor.h"
#include "symbolize/ranges.h"

enum {
	MOST_FDES = 1 << 24,
	MOST_EH_FRAME_BYTES = 256 << 20,
	HEADER_BYTES = 12,
	ROW_BYTES = 8,
	START_FIELD = 8, // after the length and the CIE pointer
};

struct fde {
	uint64_t start_svma;
	uint64_t svma; // of the record itself
};

struct fde_index {
	const struct object *binary;
	VEC(struct fde) fdes;
};

// The linker's sorted table, in .eh_frame_hdr.
static void read_search_table(struct fde_index *index, const Elf64_Phdr *segment)
{
	static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	size_t size = MIN(segment->p_filesz, HEADER_BYTES + MOST_FDES * ROW_BYTES);
	AUTO_FREE uint8_t *bytes = xmalloc(size + 1);
	struct cursor in =
		cursor_make(bytes, object_read(index->binary, segment->p_vaddr, bytes, size));
	const uint8_t *header = cursor_bytes(&in, HEADER_BYTES - sizeof(uint32_t));
	uint32_t count = cursor_u32(&in);
	if (in.failed || memcmp(header, usual, sizeof(usual)) != 0 ||
	    count > cursor_left(&in) / ROW_BYTES)
		return;
	vec_resize(&index->fdes, count);
	vec_for_each(fde, &index->fdes) {
		fde->start_svma = segment->p_vaddr + (int32_t)cursor_u32(&in);
		fde->svma = segment->p_vaddr + (int32_t)cursor_u32(&in);
	}
}

static int compare_fdes(const void *left, const void *right)
{
	const struct fde *a = left, *b = right;
	return COMPARE(a->start_svma, b->start_svma);
}

// `gcc -static` makes no such table.
static void read_records(struct fde_index *index, const struct elf_section *section)
{
	SCOPED(buffer_deinit)
	struct buffer contents = object_load(index->binary, section, MOST_EH_FRAME_BYTES);
	for (struct cursor in = cursor_make(contents.data, contents.size); cursor_left(&in);) {
		uint64_t svma = section->header.sh_addr + in.offset;
		struct cursor record = cursor_slice(&in, cursor_u32(&in));
		bool is_fde = cursor_u32(&record) != 0;
		uint64_t start_svma = svma + START_FIELD + (int32_t)cursor_u32(&record);
		if (is_fde && !record.failed && object_is_code(index->binary, start_svma))
			vec_push(&index->fdes, (struct fde){ start_svma, svma });
	}
	vec_sort(&index->fdes, compare_fdes);
}

struct fde_index *fde_index_create(const struct object *binary)
{
	struct fde_index *index = xcalloc(1, sizeof(*index));
	index->binary = binary;
	const Elf64_Phdr *table = elf_headers_segment(&binary->file.headers, PT_GNU_EH_FRAME);
	if (table)
		read_search_table(index, table);
	if (index->fdes.count == 0)
		read_records(index, object_section(binary, ".eh_frame"));
	return index;
}

void fde_index_destroy(struct fde_index *index)
{
	if (index)
		vec_free(&index->fdes);
	free(index);
}

bool fde_index_find_below(struct fde_index *index, uint64_t svma, uint64_t *start_svma,
			  uint64_t *size)
{
	size_t above = vec_count_up_to(&index->fdes, start_svma, svma);
	if (above == 0)
		return false;
	uint8_t bytes[2 * sizeof(uint32_t)];
	const struct fde *fde = &index->fdes.items[above - 1];
	uint64_t field_svma = fde->svma + START_FIELD;
	struct cursor in =
		cursor_make(bytes, object_read(index->binary, field_svma, bytes, sizeof(bytes)));
	*start_svma = field_svma + (int32_t)cursor_u32(&in);
	*size = cursor_u32(&in);
	return !in.failed && *start_svma == fde->start_svma && *start_svma <= svma;
}
