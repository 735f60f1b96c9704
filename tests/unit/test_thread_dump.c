// SPDX-License-Identifier: MIT
#include "profile/thread_dump.h"
#include "unit.h"

enum {
	THREADS = 40
};

// Thread i has tid i + 1, and waits for owners[i]; 0 is nobody.
static void build(struct thread_dump *dump, const pid_t *owners, size_t count)
{
	thread_dump_init(dump);
	for (size_t i = count; i-- > 0;)
		vec_push(&dump->threads,
			 (struct dumped_thread){
				 .tid = (pid_t)i + 1,
				 .activity = ACTIVITY_BLOCKED,
				 .wait = { LOCK_MUTEX, owners[i] ? OWNER_THREAD : OWNER_UNKNOWN,
					   owners[i] },
			 });
	thread_dump_find_deadlocks(dump);
}

static enum activity follow_by_hand(const pid_t *owners, pid_t start)
{
	pid_t tid = start;
	for (int step = 0; step < THREADS; step++) {
		tid = owners[tid - 1];
		if (tid == 0 || tid > THREADS)
			return ACTIVITY_BLOCKED;
		if (tid == start)
			return ACTIVITY_DEADLOCKED;
	}
	return ACTIVITY_BEHIND_DEADLOCK;
}

static void random_waits_are_judged_as_by_hand(void **state)
{
	uint64_t seed = 1;
	for (int round = 0; round < 500; round++) {
		pid_t owners[THREADS];
		for (size_t i = 0; i < THREADS; i++)
			owners[i] = (pid_t)(random_next(&seed) % (THREADS + 3));
		SCOPED(thread_dump_deinit) struct thread_dump dump;
		build(&dump, owners, THREADS);
		size_t unlisted = 0;
		vec_for_each(thread, &dump.threads) {
			assert_int_equal(thread->activity, follow_by_hand(owners, thread->tid));
			unlisted += thread->activity == ACTIVITY_DEADLOCKED;
		}
		vec_for_each(deadlock, &dump.deadlocks) {
			const uint32_t *members = deadlock->threads.items;
			size_t count = deadlock->threads.count;
			for (size_t i = 0; i < count; i++) {
				assert_int_equal(owners[members[i]], members[(i + 1) % count] + 1);
				assert_true(members[0] <= members[i]);
			}
			unlisted -= count;
		}
		assert_int_equal(unlisted, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_waits_are_judged_as_by_hand),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
