// SPDX-License-Identifier: MIT
// Reads which of a process's anonymous and shared-memory pages are resident. That may wait for the
// process's own lock, so it is not for the loop.
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "base/strtab.h"
#include "memory/resident/pages.h"

enum {
	LIMIT_RESIDENT_BLOCKS = 1 << 17, // of one process: 256 GiB in pages of 4 KiB
	LIMIT_MAPPING_NAMES = 4096,
};

struct seen_mapping {
	uint64_t first_page, end_page;
	uint32_t name;
	uint64_t object;      // tells pieces of shared memory apart; 0 for any other
	uint64_t object_page; // where in it `first_page` lies
};

// A block that lies in several mappings has a record for each.
struct seen_block {
	uint64_t number;
	uint32_t mapping;
	struct page_set resident;
	struct page_set shared;	   // of those, the ones that are mapped somewhere else too
	struct page_set of_object; // and the ones that are not private copies
};

struct page_map {
	VEC(struct seen_mapping) mappings; // both are in order of address
	VEC(struct seen_block) blocks;
	uint64_t unseen_pages; // that the kernel counts, in what could not be read
	uint64_t family;       // equal in processes that were forked from one program
};

// What the kernel counts. Cheap.
struct resident_size {
	pid_t tid; // a thread that still has the memory
	uint64_t anonymous_pages, shared_pages, hugetlb_pages;
};

// False if the process has ended or has been killed, and its memory is gone or going.
bool resident_size_read(pid_t pid, struct resident_size *size);

static inline uint64_t resident_size_pages(const struct resident_size *size)
{
	return size->anonymous_pages + size->shared_pages + size->hugetlb_pages;
}

struct page_map_reader {
	struct strtab names; // of mappings
	struct map devices;  // whether each holds shared memory
};

void page_map_reader_init(struct page_map_reader *reader);
void page_map_reader_deinit(struct page_map_reader *reader);

struct block_list {
	uint64_t *items;
	size_t count, capacity;
};

// Of a vast and nearly empty mapping, an old kernel lets only `likely_blocks` be read in good time.
// They may be reordered. False if the process ended meanwhile.
bool page_map_read(struct page_map_reader *reader, pid_t pid, struct block_list *likely_blocks,
		   struct page_map *map);
void page_map_deinit(struct page_map *map);

// The mapping that holds the page, or NULL.
const struct seen_mapping *page_map_find(const struct page_map *map, uint64_t page);
