// SPDX-License-Identifier: MIT
#include "profile/thread_dump.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#define NO_THREAD UINT32_MAX

void thread_dump_init(struct thread_dump *dump)
{
	*dump = (struct thread_dump){};
	strtab_init(&dump->strings);
}

void thread_dump_deinit(struct thread_dump *dump)
{
	vec_for_each(stack, &dump->stacks)
		vec_free(&stack->frames);
	vec_for_each(deadlock, &dump->deadlocks)
		vec_free(&deadlock->threads);
	vec_free(&dump->processes);
	vec_free(&dump->threads);
	vec_free(&dump->stacks);
	vec_free(&dump->deadlocks);
	strtab_deinit(&dump->strings);
}

const char *thread_dump_text(struct thread_dump *dump, const char *text)
{
	uint32_t id = strtab_intern(&dump->strings, text);
	return strtab_get(&dump->strings, id);
}

static int compare_tids(const void *a, const void *b)
{
	return COMPARE(((const struct dumped_thread *)a)->tid,
		       ((const struct dumped_thread *)b)->tid);
}

const struct dumped_thread *thread_dump_find(const struct thread_dump *dump, pid_t tid)
{
	if (dump->threads.count == 0)
		return NULL;
	return bsearch(&(struct dumped_thread){ .tid = tid }, dump->threads.items,
		       dump->threads.count, sizeof(*dump->threads.items), compare_tids);
}

static uint32_t awaited(const struct thread_dump *dump, uint32_t index)
{
	const struct lock_wait *wait = &dump->threads.items[index].wait;
	const struct dumped_thread *owner =
		wait->owner == OWNER_THREAD ? thread_dump_find(dump, wait->owner_tid) : NULL;
	return owner ? (uint32_t)(owner - dump->threads.items) : NO_THREAD;
}

static void add_deadlock(struct thread_dump *dump, uint32_t member)
{
	uint32_t first = member;
	for (uint32_t i = awaited(dump, member); i != member; i = awaited(dump, i))
		first = MIN(first, i);
	struct deadlock deadlock = {};
	uint32_t i = first;
	do {
		vec_push(&deadlock.threads, i);
		dump->threads.items[i].activity = ACTIVITY_DEADLOCKED;
		i = awaited(dump, i);
	} while (i != first);
	vec_push(&dump->deadlocks, deadlock);
}

// A thread waits for at most one other, so each is walked over once, from the first that leads to
// it.
void thread_dump_find_deadlocks(struct thread_dump *dump)
{
	vec_sort(&dump->threads, compare_tids);
	struct dumped_thread *threads = dump->threads.items;
	AUTO_FREE uint32_t *walk_of = xcalloc(dump->threads.count + 1, sizeof(*walk_of));
	for (uint32_t start = 0; start < dump->threads.count; start++) {
		uint32_t end = start;
		for (; end != NO_THREAD && !walk_of[end]; end = awaited(dump, end))
			walk_of[end] = start + 1;
		if (end != NO_THREAD && walk_of[end] == start + 1)
			add_deadlock(dump, end);
		if (end == NO_THREAD || threads[end].activity > ACTIVITY_BEHIND_DEADLOCK)
			continue;
		for (uint32_t i = start; i != end; i = awaited(dump, i))
			threads[i].activity = ACTIVITY_BEHIND_DEADLOCK;
	}
}

const char *activity_name(enum activity activity)
{
	static const char *const names[ACTIVITIES] = {
		[ACTIVITY_DEADLOCKED] = "deadlocked",
		[ACTIVITY_BEHIND_DEADLOCK] = "behind-deadlock",
		[ACTIVITY_SPINNING] = "spinning",
		[ACTIVITY_UNINTERRUPTIBLE] = "uninterruptible",
		[ACTIVITY_BLOCKED] = "blocked",
		[ACTIVITY_RUNNING] = "running",
		[ACTIVITY_STOPPED] = "stopped",
		[ACTIVITY_JOINING] = "joining",
		[ACTIVITY_IDLE] = "idle",
	};
	return names[activity];
}

const char *lock_kind_name(enum lock_kind kind)
{
	static const char *const names[] = {
		[LOCK_NONE] = "none", [LOCK_MUTEX] = "mutex",	    [LOCK_RWLOCK] = "rwlock",
		[LOCK_JOIN] = "join", [LOCK_INTERNAL] = "internal",
	};
	return names[kind];
}
