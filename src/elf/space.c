// SPDX-License-Identifier: MIT
#include "elf/space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/vec.h"
#include "elf/module_create.h"
#include "elf/registry.h"

struct region {
	struct mapping mapping; // its module and bias are set once `is_resolved`
	struct pinned_file *file;
	uint64_t file_offset;
	bool is_resolved;
};

struct space {
	struct module_registry *registry;
	struct origin origin;
	VEC(struct region) regions; // in order, without overlaps
	uint64_t generation;
};

static void note_change(struct space *space)
{
	space->generation = registry_next_generation(space->registry);
}

struct space *space_create(struct module_registry *registry, pid_t pid)
{
	struct space *space = xmalloc(sizeof(*space));
	*space = (struct space){ .registry = registry, .origin = { .pid = pid, .task = pid } };
	note_change(space);
	return space;
}

struct space *space_fork(const struct space *parent, pid_t pid)
{
	struct space *space = space_create(parent->registry, pid);
	space->origin.root = root_ref(parent->origin.root);
	vec_for_each(region, &parent->regions) {
		pinned_file_ref(region->file);
		vec_push(&space->regions, *region);
	}
	return space;
}

void space_exec(struct space *space)
{
	vec_for_each(region, &space->regions)
		pinned_file_unref(region->file);
	space->regions.count = 0;
	note_change(space);
}

void space_destroy(struct space *space)
{
	if (!space)
		return;
	vec_for_each(region, &space->regions)
		pinned_file_unref(region->file);
	vec_free(&space->regions);
	root_unref(space->origin.root);
	free(space);
}

static size_t first_ending_after(const struct space *space, uint64_t avma)
{
	size_t low = 0, high = space->regions.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (space->regions.items[middle].mapping.end_avma <= avma)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool is_uprobes(const struct mapping_info *info)
{
	return text_equal(info->path, "[uprobes]");
}

static bool repeats(const struct region *region, const struct mapping_info *info)
{
	const struct mapping *old = &region->mapping;
	return old->start_avma <= info->start_avma && info->end_avma <= old->end_avma &&
	       old->is_uprobes == is_uprobes(info) && pinned_file_matches(region->file, info) &&
	       (!region->file ||
		info->start_avma - info->file_offset == old->start_avma - region->file_offset);
}

static struct region part_of(const struct region *region, uint64_t start_avma, uint64_t end_avma)
{
	struct region part = *region;
	part.file_offset += start_avma - region->mapping.start_avma;
	part.mapping.start_avma = start_avma;
	part.mapping.end_avma = end_avma;
	pinned_file_ref(part.file);
	return part;
}

// Puts `added` in place of what it overlaps, which begins at `first`.
static void insert(struct space *space, size_t first, struct region added)
{
	uint64_t start = added.mapping.start_avma, end = added.mapping.end_avma;
	size_t count = space->regions.count, after = first, parts = 0;
	struct region *regions = space->regions.items, replacement[3];
	while (after < count && regions[after].mapping.start_avma < end)
		after++;
	if (after > first && regions[first].mapping.start_avma < start)
		replacement[parts++] =
			part_of(&regions[first], regions[first].mapping.start_avma, start);
	replacement[parts++] = added;
	if (after > first && regions[after - 1].mapping.end_avma > end)
		replacement[parts++] =
			part_of(&regions[after - 1], end, regions[after - 1].mapping.end_avma);
	for (size_t i = first; i < after; i++)
		pinned_file_unref(regions[i].file);
	if (after > first)
		note_change(space);
	vec_reserve(&space->regions, count + parts);
	regions = space->regions.items;
	memmove(regions + first + parts, regions + after, (count - after) * sizeof(*regions));
	memcpy(regions + first, replacement, parts * sizeof(*regions));
	space->regions.count = count - (after - first) + parts;
}

void space_map_at(struct space *space, const struct mapping_info *info, int64_t time_ns)
{
	if (info->start_avma >= info->end_avma)
		return;
	// Learn the root while the process lives: its children may not live long enough to ask.
	if (space->regions.count == 0)
		origin_refresh(&space->origin, space->registry);
	size_t first = first_ending_after(space, info->start_avma);
	const struct region *old =
		first < space->regions.count ? &space->regions.items[first] : NULL;
	bool is_repeat = old && repeats(old, info);
	if (is_repeat && !(old->file && pinned_file_was_rewritten(old->file)))
		return;
	struct region added = {
		.mapping = { .start_avma = info->start_avma,
			     .end_avma = info->end_avma,
			     .is_uprobes = is_uprobes(info) },
		.file = registry_pin(space->registry, &space->origin, info, time_ns),
		.file_offset = info->file_offset,
	};
	insert(space, first, added);
}

void space_map(struct space *space, const struct mapping_info *info)
{
	space_map_at(space, info, clock_now_ns());
}

static const struct mapping *resolve(struct space *space, struct region *region)
{
	struct mapping *mapping = &region->mapping;
	if (region->is_resolved || !region->file)
		return mapping;
	region->is_resolved = true;
	mapping->module = registry_module(space->registry, region->file);
	if (mapping->module)
		mapping->bias =
			module_bias(mapping->module, mapping->start_avma,
				    mapping->end_avma - mapping->start_avma, region->file_offset);
	return mapping;
}

const struct mapping *space_find(struct space *space, uint64_t avma)
{
	size_t index = first_ending_after(space, avma);
	if (index == space->regions.count || space->regions.items[index].mapping.start_avma > avma)
		return NULL;
	return resolve(space, &space->regions.items[index]);
}

bool space_next(struct space *space, uint64_t *avma, struct mapping *mapping)
{
	size_t index = first_ending_after(space, *avma);
	if (index == space->regions.count)
		return false;
	*mapping = *resolve(space, &space->regions.items[index]);
	*avma = mapping->end_avma;
	return true;
}

pid_t space_pid(const struct space *space)
{
	return space->origin.pid;
}

uint64_t space_generation(const struct space *space)
{
	return space->generation;
}

int space_root_fd(struct space *space)
{
	origin_refresh(&space->origin, space->registry);
	return space->origin.root ? space->origin.root->fd : -1;
}

static ssize_t read_task_memory(pid_t task, uint64_t avma, void *bytes, size_t size)
{
	if (avma <= UINTPTR_MAX) {
		struct iovec local = { bytes, size };
		// NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
		struct iovec remote = { (void *)(uintptr_t)avma, size };
		ssize_t count = process_vm_readv(task, &local, 1, &remote, 1, 0);
		if (count >= 0 || errno == ESRCH || errno == EFAULT)
			return count;
	}
	// Seccomp may refuse that call, and a 32-bit cprof cannot name every address with it.
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", task);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -1 : pread(fd, bytes, size, (off_t)avma);
}

size_t space_read_memory(struct space *space, uint64_t avma, void *bytes, size_t size)
{
	if (!space->origin.task)
		return 0;
	ssize_t count = read_task_memory(space->origin.task, avma, bytes, size);
	if (count < 0 && (errno == ESRCH || errno == ENOENT)) {
		origin_refresh(&space->origin, space->registry);
		if (space->origin.task)
			count = read_task_memory(space->origin.task, avma, bytes, size);
	}
	return count < 0 ? 0 : count;
}
