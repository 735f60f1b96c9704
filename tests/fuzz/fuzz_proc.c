// SPDX-License-Identifier: MIT
// The input is a process's files in /proc, parted by form feeds, and then its page map. The readers
// are included here, so that they get those in place of the kernel's.
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/file.h"

static int read_text(struct buffer *contents, const char *format, ...);
static ssize_t read_stat(void *line, size_t size);
static int read_entries(int fd, void *data, size_t size, uint64_t offset);
static int find_present(void *request);

#define file_read_system read_text
#define file_read_at read_entries
#define open(path, flags) file_open_placeholder()
#define read(fd, line, size) read_stat(line, size)
#define ioctl(fd, command, request) find_present(request)
// NOLINTBEGIN(bugprone-suspicious-include)
#include "memory/resident/page_map.c"
#include "proc/proc.c"
// NOLINTEND(bugprone-suspicious-include)

#include "memory/resident/sharing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
	NO_SUCH_PID = INT32_MAX,
	// Each byte of the page map stands for a block. They are this far apart, and begin so high
	// that a mapping can use up the allowance of empty blocks before them.
	BLOCK_STRIDE = 3,
	FIRST_BLOCK = 2 * LIMIT_EMPTY_BLOCKS,
	MOST_BLOCKS = 32,
};

static const char *const file_names[] = { "/status", "/stat", "/cgroup", "/mountinfo", "/maps" };

static struct {
	struct {
		const uint8_t *bytes;
		size_t size;
	} files[ARRAY_SIZE(file_names)];
	const uint8_t *blocks;
	size_t block_count;
	bool can_scan;
} kernel;

static int read_text(struct buffer *contents, const char *format, ...)
{
	contents->size = 0;
	for (size_t i = 0; i < ARRAY_SIZE(file_names); i++)
		if (text_ends_with(format, file_names[i]))
			buffer_add(contents, kernel.files[i].bytes, kernel.files[i].size);
	return 0;
}

static ssize_t read_stat(void *line, size_t size)
{
	SCOPED(buffer_deinit) struct buffer contents = {};
	read_text(&contents, "/stat");
	size = MIN(size, contents.size);
	memcpy(line, buffer_text(&contents), size);
	return (ssize_t)size;
}

static uint64_t block_number(size_t index)
{
	return FIRST_BLOCK + BLOCK_STRIDE * (uint64_t)index;
}

// A block's byte says whether its pages are exclusive, whether of a file, and how far apart.
static uint64_t entry_of(size_t index, uint64_t page)
{
	uint64_t byte = kernel.blocks[index];
	if (page % BLOCK_PAGES % (byte / 4 + 1))
		return 0;
	return UINT64_C(1) << BIT_PRESENT | (byte & 1) << BIT_EXCLUSIVE |
	       (byte >> 1 & 1) << BIT_FILE_OR_SHARED;
}

// The caller's entries are zeros, and lie in one block.
static int read_entries(int fd, void *data, size_t size, uint64_t offset)
{
	uint64_t *entries = data, page = offset / sizeof(*entries);
	uint64_t index = (page / BLOCK_PAGES - FIRST_BLOCK) / BLOCK_STRIDE;
	if (index >= kernel.block_count || block_number(index) != page / BLOCK_PAGES)
		return offset ? -ENODATA : 0;
	for (size_t i = 0; i < size / sizeof(*entries); i++)
		entries[i] = entry_of(index, page + i);
	return 0;
}

// It is only asked about holes, which end where a block begins.
static int find_present(void *request)
{
	const struct scan_request *asked = request;
	if (!kernel.can_scan)
		return -1;
	for (size_t i = 0; i < kernel.block_count && asked->all_of == CATEGORY_PRESENT; i++) {
		uint64_t avma = block_number(i) * BLOCK_PAGES * page_bytes();
		if (avma >= asked->start && avma < asked->end) {
			// NOLINTNEXTLINE(performance-no-int-to-ptr)
			((struct scanned_range *)(uintptr_t)asked->ranges)->start = avma;
			return 1;
		}
	}
	return 0;
}

static void take_input(const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < ARRAY_SIZE(file_names); i++) {
		const uint8_t *end = memchr(data, '\f', size) ?: data + size;
		kernel.files[i].bytes = data;
		kernel.files[i].size = end - data;
		size_t used = MIN(size, kernel.files[i].size + 1);
		data += used;
		size -= used;
	}
	kernel.blocks = data;
	kernel.block_count = MIN(size, (size_t)MOST_BLOCKS);
}

// The owners must be charged with every page once.
static void check_owners(struct page_map *map)
{
	SCOPED(page_owners_deinit) struct page_owners owners = {};
	SCOPED(sharing_deinit) struct sharing sharing = {};
	sharing_count(&sharing, map, &owners, false);
	page_owners_match(&owners, map);
	uint64_t pages = map->unseen_pages;
	vec_for_each(block, &map->blocks)
		pages += page_set_count(&block->resident);
	map_for_each(change, &owners.changes)
		pages -= change->value;
	if (pages)
		abort();
}

static void read_page_map(bool can_scan, struct page_map *map)
{
	kernel.can_scan = can_scan;
	AUTO_VEC struct block_list likely = {};
	for (size_t i = kernel.block_count; i-- > 0;)
		vec_push(&likely, block_number(i));
	SCOPED(page_map_reader_deinit) struct page_map_reader reader;
	page_map_reader_init(&reader);
	if (page_map_read(&reader, NO_SUCH_PID, &likely, map))
		check_owners(map);
	vec_for_each(mapping, &map->mappings)
		if (page_map_find(map, mapping->first_page) != mapping)
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	take_input(data, size);
	long long number;
	proc_status_number(NO_SUCH_PID, "Tgid", &number);
	free(proc_read_cgroup(NO_SUCH_PID));
	SCOPED(page_map_deinit) struct page_map scanned = {};
	SCOPED(page_map_deinit) struct page_map searched = {};
	read_page_map(true, &scanned);
	read_page_map(false, &searched);
	// An old kernel must give the same blocks, since all of them are likely.
	if (scanned.blocks.count != searched.blocks.count)
		abort();
	return 0;
}
