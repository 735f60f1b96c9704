// SPDX-License-Identifier: MIT
#include "profile/profile.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "profile/schema.h"

struct profile *profile_create(void)
{
	struct profile *profile = xcalloc(1, sizeof(*profile));
	strtab_init(&profile->strings);
	// The blanks are in no index, so an all-zero record that is added later gets its own
	// number.
	vec_resize(&profile->modules, 1);
	vec_resize(&profile->functions, 1);
	vec_resize(&profile->locations, 1);
	vec_resize(&profile->stacks, 1);
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	strtab_deinit(&profile->strings);
	schema_free_tables(profile);
	for (size_t i = 0; i < CHANGEABLE_TABLES; i++)
		vec_free(&profile->changed[i]);
	intern_table_deinit(&profile->module_index);
	intern_table_deinit(&profile->function_index);
	intern_table_deinit(&profile->location_index);
	intern_table_deinit(&profile->stack_index);
	intern_table_deinit(&profile->event_index);
	intern_table_deinit(&profile->series_index);
	map_deinit(&profile->tail_call_index);
	free(profile);
}

uint32_t profile_string(struct profile *profile, const char *text)
{
	return strtab_intern(&profile->strings, text);
}

uint32_t profile_add_module(struct profile *profile, struct profile_module module)
{
	return vec_intern(&profile->modules, &profile->module_index, &module,
			  offsetof(struct profile_module, base_svma));
}

uint32_t profile_add_function(struct profile *profile, struct profile_function function)
{
	return vec_intern(&profile->functions, &profile->function_index, &function,
			  sizeof(function));
}

uint32_t profile_add_location(struct profile *profile, struct profile_location location)
{
	return vec_intern(&profile->locations, &profile->location_index, &location,
			  offsetof(struct profile_location, first_frame));
}

// New stacks come in chains. So most lie just after their parent, and are found there and not by
// the index, where each would be a miss in the cache.
uint32_t profile_add_stack(struct profile *profile, uint32_t parent, uint32_t location)
{
	struct profile_stack stack = { parent, location };
	if (parent + 1 == profile->stacks.count)
		vec_push(&profile->stacks, stack);
	if (memcmp(&profile->stacks.items[parent + 1], &stack, sizeof(stack)) == 0)
		return parent + 1;
	return vec_intern(&profile->stacks, &profile->stack_index, &stack, sizeof(stack));
}

uint32_t profile_add_event(struct profile *profile, struct profile_event event)
{
	return vec_intern(&profile->events, &profile->event_index, &event, EVENT_KEY_BYTES);
}

uint32_t profile_add_series(struct profile *profile, struct profile_series series)
{
	return vec_intern(&profile->series, &profile->series_index, &series, sizeof(series));
}

uint32_t profile_incomplete_root(struct profile *profile, enum stack_end why, uint32_t module)
{
	struct profile_location root = { .kind = LOCATION_INCOMPLETE,
					 .address = why,
					 .module = module };
	return profile_add_stack(profile, 0, profile_add_location(profile, root));
}

uint32_t profile_add_label(struct profile *profile, const char *name)
{
	uint32_t module = profile_add_module(
		profile, (struct profile_module){ .path = profile_string(profile, LABEL_MODULE) });
	uint32_t function = profile_add_function(
		profile, (struct profile_function){ .name = profile_string(profile, name),
						    .module = module });
	uint32_t location = profile_add_location(
		profile, (struct profile_location){ .module = module, .variant = function });
	if (!profile->locations.items[location].frame_count)
		profile_name_location(profile, location, &(struct profile_frame){ function }, 1);
	return location;
}

uint32_t profile_root(struct profile *profile, enum location_kind kind)
{
	struct profile_location root = { .kind = kind };
	return profile_add_stack(profile, 0, profile_add_location(profile, root));
}

void profile_name_location(struct profile *profile, uint32_t location,
			   const struct profile_frame *frames, size_t count)
{
	struct profile_location *named = &profile->locations.items[location];
	if (count == named->frame_count &&
	    (count == 0 || memcmp(&profile->frames.items[named->first_frame], frames,
				  count * sizeof(*frames)) == 0))
		return;
	if (count > named->frame_count) {
		named->first_frame = profile->frames.count;
		vec_resize(&profile->frames, profile->frames.count + count);
	}
	named->frame_count = count;
	for (size_t i = 0; i < count; i++)
		profile->frames.items[named->first_frame + i] = frames[i];
	profile_touch(profile, TABLE_LOCATIONS, location);
}

void profile_set_tail_call(struct profile *profile, struct profile_tail_call tail_call)
{
	if (profile_find_tail_call(profile, tail_call.caller, tail_call.callee) ==
	    tail_call.function)
		return;
	bool added;
	struct map_entry *entry = map_insert(&profile->tail_call_index,
					     key_pair(tail_call.caller, tail_call.callee), &added);
	if (added) {
		entry->value = profile->tail_calls.count;
		vec_push(&profile->tail_calls, tail_call);
	} else {
		profile->tail_calls.items[entry->value] = tail_call;
		profile_touch(profile, TABLE_TAIL_CALLS, entry->value);
	}
}

uint32_t profile_find_tail_call(const struct profile *profile, uint32_t caller, uint32_t callee)
{
	const struct map_entry *entry =
		map_find(&profile->tail_call_index, key_pair(caller, callee));
	return entry ? profile->tail_calls.items[entry->value].function : 0;
}

void profile_add_note(struct profile *profile, const char *text)
{
	uint32_t string = profile_string(profile, text);
	vec_for_each(note, &profile->notes)
		if (*note == string)
			return;
	vec_push(&profile->notes, string);
}

void profile_touch(struct profile *profile, enum profile_table table, uint32_t index)
{
	if (profile->tracks_changes)
		vec_push(&profile->changed[table], index);
}

void profile_drop_timeline(struct profile *profile)
{
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++)
		if (schemas[kind].is_timeline)
			schema_resize(profile, kind, 0);
}

bool profile_has_scripts(const struct profile *profile)
{
	vec_for_each(module, &profile->modules)
		if (module->kind == MODULE_KIND_SCRIPT)
			return true;
	return false;
}
