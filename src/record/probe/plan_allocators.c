// SPDX-License-Identifier: MIT
// The probes of --alloc and --leaks.
#include "base/text.h"
#include "record/probe/allocators.h"
#include "record/probe/sites.h"

struct found_allocator {
	struct binary_function function;
	const struct allocator *allocator;
};

struct file_allocators {
	struct found_allocator *items;
	size_t count;
	size_t capacity;
	bool has_malloc;
};

static bool is_operator(const struct allocator *allocator)
{
	return allocator->kind == ALLOCATOR_NEW || allocator->kind == ALLOCATOR_DELETE;
}

static bool holds_function(const struct file_allocators *found, uint64_t svma)
{
	vec_for_each(item, found)
		if (item->function.svma == svma)
			return true;
	return false;
}

// The usual new and delete only call malloc and free, and a second probe would double their cost.
static bool only_passes_on(const struct planning *planning, const struct file_allocators *found,
			   const struct function_code *code)
{
	const char *name = text_basename(planning->binary->path);
	return text_starts_with(name, "libstdc++.") || text_starts_with(name, "libc++") ||
	       holds_function(found, code_first_callee(code));
}

static bool may_jump_away(const struct function_code *code)
{
	AUTO_VEC struct code_sites exits = {};
	if (!code_find_exits(code, &exits))
		return true;
	vec_for_each(exit, &exits)
		if (exit->is_jump)
			return true;
	return false;
}

static uint32_t allocator_flags(const struct planning *planning,
				const struct file_allocators *found, enum allocator_kind kind)
{
	bool follows_frees = planning->planner->options->leaks;
	// These two fail for ordinary reasons, so their results are always looked at.
	if (kind == ALLOCATOR_RESULT_IN_MEMORY)
		return SITE_RESULT_IN_MEMORY | SITE_RETURN_PROBE;
	if (kind == ALLOCATOR_IN_PLACE)
		return SITE_IN_PLACE | SITE_RETURN_PROBE;
	// An exception cannot be unwound through a return probe. A program's own operator new may
	// reach malloc in any way at all, so its end must be seen to count the two as one.
	if (kind == ALLOCATOR_NEW)
		return follows_frees || !found->has_malloc ? SITE_RETURNS_SEEN : 0;
	return follows_frees ? SITE_RETURN_PROBE : 0;
}

static void plan_allocator(struct planning *planning, const struct file_allocators *found,
			   const struct allocator *allocator, const struct function_code *code)
{
	bool frees = allocator->kind == ALLOCATOR_FREE || allocator->kind == ALLOCATOR_DELETE;
	if (frees && !planning->planner->options->leaks)
		return;
	uint32_t flags = frees ? 0 : allocator_flags(planning, found, allocator->kind);
	struct entry_needs needs = {
		.intact_registers = argument_registers(code, allocator->size) |
				    argument_registers(code, allocator->factor) |
				    argument_registers(code, allocator->block),
		.intact_stack = flags & SITE_RETURN_PROBE,
	};
	struct code_site entry = code_choose_entry(code, needs);
	if (flags & SITE_RETURNS_SEEN)
		flags |= planning_add_exits(planning, code, &entry,
					    (struct probe_site){ .role = ROLE_ALLOCATED });
	struct probe_site site = {
		.role = frees ? ROLE_FREE : ROLE_ALLOCATE,
		.value = argument_operand(code, allocator->size, entry.return_offset),
		.factor = argument_operand(code, allocator->factor, entry.return_offset),
		.block = argument_operand(code, allocator->block, entry.return_offset),
		.function_size = MAX(code->end_svma, entry.svma) - entry.svma,
		.flags = flags | (may_jump_away(code) ? SITE_MAY_JUMP : 0),
		.level = allocator->level,
	};
	planning_add_site(planning, site,
			  (struct site_place){ entry, .with_return = flags & SITE_RETURN_PROBE });
	planning->plan->has_allocator |= !frees;
}

static void find_allocators(struct planning *planning, struct file_allocators *found)
{
	struct bulletin *bulletin = planning->planner->bulletin;
	struct binary *binary = planning->binary;
	struct binary_function function;
	for (struct function_cursor cursor = {};
	     binary_next_function(binary, &cursor, &function);) {
		const struct allocator *allocator = allocator_find(function.name);
		if (!allocator || holds_function(found, function.svma))
			continue;
		if (allocator->kind == ALLOCATOR_FOREIGN || function.is_ifunc) {
			bulletin_add_note(bulletin,
					  "%s has an allocator that cprof does not recognise, and "
					  "calls of its %s are not counted; try --probe %s:arg0",
					  binary->path, function.name, function.name);
			continue;
		}
		bulletin_add_allocator_code(bulletin, binary->module, function.svma, function.size);
		if (allocator->kind != ALLOCATOR_WRAPPER)
			vec_push(found, (struct found_allocator){ function, allocator });
		found->has_malloc |= allocator->kind == ALLOCATOR_C;
	}
}

void plan_allocators(struct planning *planning)
{
	// glibc's dynamic linker has a malloc of its own for its first moments, which never frees.
	const char *name = text_basename(planning->binary->path);
	if (text_starts_with(name, "ld-linux") || text_starts_with(name, "ld-2."))
		return;
	AUTO_VEC struct file_allocators found = {};
	find_allocators(planning, &found);
	vec_for_each(item, &found) {
		struct function_code code = binary_code(planning->binary, &item->function);
		if (!is_operator(item->allocator) || !only_passes_on(planning, &found, &code))
			plan_allocator(planning, &found, item->allocator, &code);
	}
}
