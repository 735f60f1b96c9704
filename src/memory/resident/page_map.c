// SPDX-License-Identifier: MIT
#include "memory/resident/page_map.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"
#include "proc/proc.h"

// The bits of an entry in /proc/PID/pagemap.
enum {
	FRAME_BITS = 55,
	BIT_EXCLUSIVE = 56,
	BIT_FILE_OR_SHARED = 61,
	BIT_PRESENT = 63,
};

enum {
	// Mappings of files that can have no private pages but relocated ones are read up to this.
	READ_ONLY_FILE_PAGES = 16 << 10,
	// Without PAGEMAP_SCAN, this many empty blocks of one process are read in search of pages.
	LIMIT_EMPTY_BLOCKS = 16 << 10,
};

// PAGEMAP_SCAN came with Linux 6.7, after the headers that cprof builds with.
struct scan_request {
	uint64_t size, flags, start, end, walk_end, ranges, range_count, most_pages;
	uint64_t inverted, all_of, any_of, returned;
};

struct scanned_range {
	uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)

enum {
	CATEGORY_PRESENT = 1 << 3,
	CATEGORY_ZERO = 1 << 5,
};

struct map_reading {
	struct page_map_reader *reader;
	struct page_map *map;
	const struct block_list *likely_blocks;
	size_t next_likely;
	pid_t tid;
	int fd;
	bool can_scan, has_read_mounts, is_partial;
	uint64_t empty_blocks;
};

static uint64_t status_number(const char *status, const char *key, int base)
{
	const char *line = strstr(status, key);
	return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

static bool read_thread_size(pid_t pid, pid_t tid, struct resident_size *size)
{
	SCOPED(buffer_deinit) struct buffer contents = {};
	if (file_read_system(&contents, "/proc/%d/task/%d/status", pid, tid) < 0)
		return false;
	const char *status = buffer_text(&contents);
	uint64_t page_kb = page_bytes() / 1024;
	*size = (struct resident_size){ tid, status_number(status, "\nRssAnon:", 10) / page_kb,
					status_number(status, "\nRssShmem:", 10) / page_kb,
					status_number(status, "\nHugetlbPages:", 10) / page_kb };
	// The OOM killer takes a process's pages away before it has exited.
	return strstr(status, "\nRssAnon:") &&
	       !(status_number(status, "\nShdPnd:", 16) >> (SIGKILL - 1) & 1);
}

bool resident_size_read(pid_t pid, struct resident_size *size)
{
	if (read_thread_size(pid, pid, size))
		return true;
	AUTO_VEC struct pid_list tids = {};
	proc_list_threads(pid, &tids);
	vec_for_each(tid, &tids)
		if (*tid != pid && read_thread_size(pid, *tid, size))
			return true;
	return false;
}

void page_map_reader_init(struct page_map_reader *reader)
{
	*reader = (struct page_map_reader){};
	strtab_init(&reader->names);
	// Shared anonymous memory, System V's and memfds are on a mount that is listed nowhere.
	AUTO_CLOSE int fd = memfd_create("cprof", MFD_CLOEXEC);
	struct stat status;
	if (fd >= 0 && fstat(fd, &status) == 0)
		map_insert(&reader->devices, status.st_dev, NULL)->value = true;
}

void page_map_reader_deinit(struct page_map_reader *reader)
{
	strtab_deinit(&reader->names);
	map_deinit(&reader->devices);
}

// "id parent major:minor root point options ... - type source options"
static void read_mounts(struct map_reading *reading)
{
	reading->has_read_mounts = true;
	SCOPED(buffer_deinit) struct buffer contents = {};
	if (file_read_system(&contents, "/proc/%d/mountinfo", reading->tid) < 0)
		return;
	char *rest = buffer_text(&contents);
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *colon = strchr(line, ':');
		const char *before = colon ? memrchr(line, ' ', colon - line) : NULL;
		if (before)
			map_insert(&reading->reader->devices,
				   makedev(strtoul(before, NULL, 10), strtoul(colon + 1, NULL, 10)),
				   NULL)
				->value =
				strstr(line, " - tmpfs ") || strstr(line, " - hugetlbfs ");
	}
}

static bool is_shared_memory(struct map_reading *reading, const struct mapping_info *mapping)
{
	if (!mapping->device || major(mapping->device) != 0)
		return false;
	if (text_starts_with(mapping->path, "/anon_hugepage") ||
	    text_starts_with(mapping->path, "/memfd:") || text_starts_with(mapping->path, "/SYSV"))
		return true;
	// A device's number is used again after an unmount, so a writable one is looked up afresh.
	if (!reading->has_read_mounts &&
	    (mapping->is_shared || !map_find(&reading->reader->devices, mapping->device)))
		read_mounts(reading);
	return map_insert(&reading->reader->devices, mapping->device, NULL)->value;
}

static uint32_t name_mapping(struct strtab *names, const char *path)
{
	if (names->strings.count >= LIMIT_MAPPING_NAMES)
		return 0;
	if (!*path || text_starts_with(path, "/anon_hugepage"))
		return strtab_intern(names, "[anonymous]");
	if (text_equal(path, "/dev/zero (deleted)"))
		return strtab_intern(names, "[shared anonymous]");
	size_t length = strlen(path);
	if (text_ends_with(path, " (deleted)"))
		length -= strlen(" (deleted)");
	return strtab_intern_bytes(names, path, length);
}

static void add_mapping(void *context, const struct mapping_info *mapping, bool executable)
{
	struct map_reading *reading = context;
	struct seen_mapping seen = { mapping->start_avma / page_bytes(),
				     mapping->end_avma / page_bytes() };
	if (is_shared_memory(reading, mapping)) {
		seen.object = hash_u64(hash_u64(mapping->device) ^ mapping->inode) | 1;
		seen.object_page = mapping->file_offset / page_bytes();
	} else if (mapping->is_shared || text_starts_with(mapping->path, "[v") ||
		   (mapping->inode && !mapping->is_writable &&
		    seen.end_page - seen.first_page > READ_ONLY_FILE_PAGES)) {
		return;
	}
	// Mappings that change while they are listed may be listed twice.
	if (reading->map->mappings.count)
		seen.first_page = MAX(seen.first_page, vec_last(&reading->map->mappings)->end_page);
	seen.name = name_mapping(&reading->reader->names, mapping->path);
	if (seen.first_page < seen.end_page)
		vec_push(&reading->map->mappings, seen);
}

// Returns how many ranges of such pages it found, or -1.
static int scan(const struct map_reading *reading, uint64_t page, uint64_t end_page,
		uint64_t category, struct scanned_range *ranges, size_t count)
{
	struct scan_request request = {
		.size = sizeof(request),
		.start = page * page_bytes(),
		.end = end_page * page_bytes(),
		.ranges = (uintptr_t)ranges,
		.range_count = count,
		.most_pages = count == 1,
		.all_of = category,
		.returned = category,
	};
	return ioctl(reading->fd, SCAN_PAGES, &request);
}

// An entry does not tell the zero page from one that a fork has shared.
static void drop_zero_pages(const struct map_reading *reading, uint64_t page, uint64_t end_page,
			    struct seen_block *block)
{
	struct scanned_range ranges[BLOCK_PAGES / 2] = {};
	int count = scan(reading, page, end_page, CATEGORY_ZERO, ranges, ARRAY_SIZE(ranges));
	for (int i = 0; i < count; i++) {
		for (uint64_t zero = ranges[i].start / page_bytes(),
			      end = ranges[i].end / page_bytes();
		     zero < end; zero++) {
			page_set_put(&block->resident, zero, false);
			page_set_put(&block->shared, zero, false);
		}
	}
}

// Returns whether any page is present, even one that does not count.
static bool read_block(struct map_reading *reading, uint32_t mapping, uint64_t page,
		       uint64_t end_page)
{
	uint64_t entries[BLOCK_PAGES] = {};
	if (file_read_at(reading->fd, entries + page % BLOCK_PAGES,
			 (end_page - page) * sizeof(*entries), page * sizeof(*entries)) < 0)
		return false;
	struct seen_block block = { page / BLOCK_PAGES, mapping };
	bool has_object = reading->map->mappings.items[mapping].object;
	uint64_t any_present = 0, any_doubtful = 0;
	for (size_t word = 0; word < BLOCK_WORDS; word++) {
		uint64_t present = 0, exclusive = 0, of_file = 0;
		const uint64_t *first = &entries[word * 64];
		if (memcmp(first, first + 1, 63 * sizeof(*first)) == 0) {
			// Root sees frame numbers, and only the zero page has one so many times
			// over.
			present = *first << (64 - FRAME_BITS) ? 0 : -(*first >> BIT_PRESENT);
			exclusive = -(*first >> BIT_EXCLUSIVE & 1);
			of_file = -(*first >> BIT_FILE_OR_SHARED & 1);
		} else {
			for (int bit = 0; bit < 64; bit++) {
				present |= first[bit] >> BIT_PRESENT << bit;
				exclusive |= (first[bit] >> BIT_EXCLUSIVE & 1) << bit;
				of_file |= (first[bit] >> BIT_FILE_OR_SHARED & 1) << bit;
			}
		}
		block.resident.words[word] = has_object ? present : present & ~of_file;
		block.shared.words[word] = block.resident.words[word] & ~exclusive;
		block.of_object.words[word] = block.resident.words[word] & of_file;
		any_present |= present | *first >> BIT_PRESENT;
		any_doubtful |= block.shared.words[word] & ~of_file;
	}
	if (any_doubtful && reading->can_scan)
		drop_zero_pages(reading, page, end_page, &block);
	if (page_set_count(&block.resident))
		vec_push(&reading->map->blocks, block);
	return any_present;
}

// The first page from `page` on that is worth reading.
static uint64_t skip_hole(struct map_reading *reading, uint64_t page, uint64_t end_page)
{
	struct scanned_range range = {};
	if (reading->can_scan)
		return scan(reading, page, end_page, CATEGORY_PRESENT, &range, 1) == 1
			       ? range.start / page_bytes()
			       : end_page;
	if (reading->empty_blocks++ < LIMIT_EMPTY_BLOCKS)
		return page;
	reading->is_partial = true;
	const struct block_list *likely = reading->likely_blocks;
	for (; reading->next_likely < likely->count; reading->next_likely++)
		if (likely->items[reading->next_likely] * BLOCK_PAGES >= page)
			return MIN(end_page, likely->items[reading->next_likely] * BLOCK_PAGES);
	return end_page;
}

static void read_mapping(struct map_reading *reading, uint32_t index)
{
	const struct seen_mapping *mapping = &reading->map->mappings.items[index];
	for (uint64_t page = mapping->first_page; page < mapping->end_page;) {
		if (reading->map->blocks.count >= LIMIT_RESIDENT_BLOCKS) {
			reading->is_partial = true;
			return;
		}
		uint64_t end = MIN((page / BLOCK_PAGES + 1) * BLOCK_PAGES, mapping->end_page);
		bool goes_on = read_block(reading, index, page, end) || end == mapping->end_page;
		page = goes_on ? end : skip_hole(reading, end, mapping->end_page);
	}
}

// With no way to ask, the kernel's total tells whether most of the doubtful pages are real.
static void guess_zero_pages(struct page_map *map, uint64_t anonymous_pages)
{
	uint64_t certain = 0, doubtful = 0;
	vec_for_each(block, &map->blocks) {
		struct page_set private = page_set_without(block->resident, &block->of_object);
		struct page_set own = page_set_without(private, &block->shared);
		certain += page_set_count(&own);
		doubtful += page_set_count(&private) - page_set_count(&own);
	}
	if (certain + doubtful / 2 <= anonymous_pages)
		return;
	vec_for_each(block, &map->blocks) {
		struct page_set zero = page_set_without(block->shared, &block->of_object);
		block->resident = page_set_without(block->resident, &zero);
		block->shared = page_set_without(block->shared, &zero);
	}
}

static int compare_blocks(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool page_map_read(struct page_map_reader *reader, pid_t pid, struct block_list *likely_blocks,
		   struct page_map *map)
{
	struct resident_size size;
	struct proc_stat stat;
	if (!resident_size_read(pid, &size) || !proc_read_stat(pid, size.tid, &stat))
		return false;
	map->family = stat.start_stack_avma;
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/pagemap", pid, size.tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct map_reading reading = { reader, map, likely_blocks, .tid = size.tid, .fd = fd };
	struct scanned_range range;
	reading.can_scan = scan(&reading, 0, 1, CATEGORY_PRESENT, &range, 1) >= 0;
	if (!reading.can_scan)
		vec_sort(likely_blocks, compare_blocks);
	reading.is_partial = fd < 0 || proc_read_maps(pid, add_mapping, &reading) < 0;
	for (uint32_t i = 0; i < map->mappings.count; i++)
		read_mapping(&reading, i);

	// The descriptor reads nothing once the address space has gone, as after an exec.
	uint64_t entry;
	if (!resident_size_read(pid, &size) ||
	    (fd >= 0 && file_read_at(fd, &entry, sizeof(entry), 0) < 0))
		return false;
	if (!reading.can_scan)
		guess_zero_pages(map, size.anonymous_pages + size.hugetlb_pages);
	map->unseen_pages = reading.is_partial ? resident_size_pages(&size) : 0;
	vec_for_each(block, &map->blocks)
		map->unseen_pages -= MIN(map->unseen_pages, page_set_count(&block->resident));
	return true;
}

void page_map_deinit(struct page_map *map)
{
	vec_free(&map->mappings);
	vec_free(&map->blocks);
}

static int compare_to_mapping(const void *key, const void *item)
{
	const struct seen_mapping *mapping = item;
	uint64_t page = *(const uint64_t *)key;
	return (page >= mapping->end_page) - (page < mapping->first_page);
}

const struct seen_mapping *page_map_find(const struct page_map *map, uint64_t page)
{
	return map->mappings.count ? bsearch(&page, map->mappings.items, map->mappings.count,
					     sizeof(*map->mappings.items), compare_to_mapping)
				   : NULL;
}
