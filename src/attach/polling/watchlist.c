// SPDX-License-Identifier: MIT
// Looking at a thread costs a few microseconds, too much to spend on each of thousands of idle ones
// at every turn. So only threads that ran lately are looked at. The rest are watched all at once,
// through the process's CPU clock: while the looks explain all of its advance, none of them has
// run. When they do not, a sweep looks at the idle threads too, the latest to have run first, until
// the advance is explained. Sweeps are rationed, so an owner that knows who ran should say so.
#include "attach/polling/watchlist.h"

#include <errno.h>

#include "base/clock.h"

// A thread counts as active for this long, divided by the number of threads in its process.
#define SHARED_ACTIVE_NS (64 * NS_PER_SECOND)
#define LONGEST_ACTIVE_NS (10 * NS_PER_SECOND)
#define SHORTEST_ACTIVE_NS (100 * NS_PER_MS)
#define UNKNOWN_SURPLUS INT64_MIN

enum {
	// For each idle thread: the rest after a sweep, and after reading the process's clock,
	// which visits every thread inside the kernel.
	REST_AFTER_SWEEP_NS = 500000,
	REST_AFTER_CLOCK_NS = 100000,
	// Counting a process's page faults visits every thread too.
	REST_AFTER_FAULTS_NS = 128000,
	SCHEDULER_TICK_NS = 4000000, // the clock seldom moves sooner
	COPY_ATTEMPTS = 3,
};

static void free_process(struct watched_process *process)
{
	vec_for_each(thread, &process->threads) {
		free((*thread)->data);
		free(*thread);
	}
	vec_free(&process->threads);
	layout_clear(&process->layout);
	free(process);
}

void watchlist_deinit(struct watchlist *watchlist)
{
	vec_for_each(process, &watchlist->processes)
		free_process(*process);
	vec_free(&watchlist->processes);
	map_deinit(&watchlist->threads);
	map_deinit(&watchlist->process_by_pid);
}

static struct watched_process *add_process(struct watchlist *watchlist, pid_t pid)
{
	struct map_entry *entry = map_insert(&watchlist->process_by_pid, pid, NULL);
	if (entry->pointer)
		return entry->pointer;
	struct watched_process *process = entry->pointer = xmalloc(sizeof(*process));
	struct proc_stat stat = {};
	proc_read_stat(pid, pid, &stat);
	*process = (struct watched_process){
		.pid = pid,
		.layout.pid = pid,
		.start_ticks = stat.start_ticks,
		.start_stack_avma = stat.start_stack_avma,
	};
	// A clock that always advances makes every sweep happen.
	if (clock_getcpuclockid(pid, &process->cpu_clock) != 0)
		process->cpu_clock = CLOCK_MONOTONIC;
	vec_push(&watchlist->processes, process);
	return process;
}

static void swap_threads(struct watched_process *process, size_t a, size_t b)
{
	struct watched_thread *first = process->threads.items[a];
	struct watched_thread *second = process->threads.items[b];
	process->threads.items[first->place = b] = first;
	process->threads.items[second->place = a] = second;
}

void watchlist_look_soon(struct watched_thread *thread)
{
	struct watched_process *process = thread->process;
	if (thread->place >= process->active_count)
		swap_threads(process, thread->place, process->active_count++);
}

struct watched_thread *watchlist_add_thread(struct watchlist *watchlist, pid_t pid, pid_t tid)
{
	struct map_entry *entry = map_insert(&watchlist->threads, tid, NULL);
	if (entry->pointer)
		return entry->pointer;
	struct watched_process *process = add_process(watchlist, pid);
	struct watched_thread *thread = entry->pointer = xmalloc(sizeof(*thread));
	*thread = (struct watched_thread){ .process = process, .tid = tid, .needs_look = true };
	vec_push(&process->threads, thread);
	swap_threads(process, process->active_count++, process->threads.count - 1);
	process->surplus_ns = UNKNOWN_SURPLUS;
	process->had_several_threads |= tid != pid;
	return thread;
}

static void end_thread(struct watchlist *watchlist, struct watched_process *process, size_t index)
{
	struct watched_thread *thread = process->threads.items[index];
	if (watchlist->ended)
		watchlist->ended(watchlist->context, thread);
	map_remove(&watchlist->threads, thread->tid);
	if (index < process->active_count) {
		swap_threads(process, index, --process->active_count);
		index = process->active_count;
	}
	swap_threads(process, index, --process->threads.count);
	free(thread->data);
	free(thread);
}

void watchlist_remove_process(struct watchlist *watchlist, struct watched_process *process)
{
	while (process->threads.count > 0)
		end_thread(watchlist, process, process->threads.count - 1);
	map_remove(&watchlist->process_by_pid, process->pid);
	size_t index = 0;
	while (watchlist->processes.items[index] != process)
		index++;
	watchlist->processes.items[index] =
		watchlist->processes.items[--watchlist->processes.count];
	free_process(process);
}

void watchlist_sweep_soon(struct watched_process *process)
{
	process->surplus_ns = UNKNOWN_SURPLUS;
	process->next_sweep_ns = 0;
}

void watchlist_note_clock(struct watched_thread *thread, const struct task_clock *clock)
{
	thread->process->explained_ns += MAX(clock->run_ns - thread->clock.run_ns, 0);
	thread->clock = *clock;
}

static bool is_crowded(const struct watched_process *process)
{
	return process->threads.count > CROWD_THREADS;
}

// Where each wait is told, watching a crowd's thread pays only if its waits end before that.
static bool is_worth_watching(const struct watchlist *watchlist,
			      const struct watched_thread *thread, uint64_t new_slices,
			      int64_t now_ns)
{
	return !watchlist->is_told_of_waits || !is_crowded(thread->process) ||
	       (uint64_t)(now_ns - thread->ran_ns) / SHORTEST_ACTIVE_NS < MAX(new_slices, 1u);
}

// Returns false if the thread has ended.
static bool look(struct watchlist *watchlist, struct watched_thread *thread, bool for_wakeup)
{
	pid_t pid = thread->process->pid;
	struct task_clock clock;
	thread->looked_turn = watchlist->turn;
	if (!task_read_clock(pid, thread->tid, &clock))
		return false;
	bool has_run = thread->looked_at && task_has_run(&thread->clock, &clock);
	bool is_news = has_run || thread->needs_look || thread->stat.state == 'R';
	if (!is_news && !for_wakeup)
		return true;
	struct proc_stat stat, before = thread->stat;
	if (!proc_read_stat(pid, thread->tid, &stat) ||
	    (thread->looked_at && stat.start_ticks != before.start_ticks))
		return false;
	uint64_t new_slices = clock.slices - thread->clock.slices;
	watchlist_note_clock(thread, &clock);
	thread->stat = stat;
	if (task_has_ended(&stat))
		return false;
	// A newborn thread is likely to run soon, but not one of a crowd that was there all along.
	bool is_promising =
		!thread->looked_at && (watchlist->turn > 1 || !is_crowded(thread->process));
	int64_t now_ns = clock_now_ns();
	if (stat.state == 'R' || is_promising ||
	    (has_run && is_worth_watching(watchlist, thread, new_slices, now_ns)))
		thread->active_ns = now_ns;
	if (has_run)
		thread->ran_ns = now_ns;
	thread->needs_look = false;
	if (is_news || stat.state != before.state)
		watchlist->changed(watchlist->context, thread, &before);
	thread->looked_at = true;
	return true;
}

static bool is_active(const struct watched_thread *thread, int64_t since_ns)
{
	return thread->needs_look || thread->stat.state == 'R' ||
	       thread->active_ns > MAX(since_ns, 0);
}

static void look_at_active(struct watchlist *watchlist, struct watched_process *process,
			   int64_t since_ns)
{
	for (size_t i = process->active_count; i-- > 0;) {
		struct watched_thread *thread = process->threads.items[i];
		watchlist->looks++;
		if (!look(watchlist, thread, watchlist->sees_wakeups))
			end_thread(watchlist, process, i);
		else if (!is_active(thread, since_ns))
			swap_threads(process, i, --process->active_count);
	}
}

// Ends early only if the clock's reading is explained to the nanosecond, since a thread that is
// still running explains too much, and could hide another.
static void sweep(struct watchlist *watchlist, struct watched_process *process, int64_t since_ns,
		  int64_t cpu_ns)
{
	for (size_t i = process->active_count; i < process->threads.count;) {
		struct watched_thread *thread = process->threads.items[i];
		if (thread->looked_turn == watchlist->turn) {
			i++;
			continue;
		}
		process->next_sweep_ns += REST_AFTER_SWEEP_NS;
		if (!look(watchlist, thread, false)) {
			end_thread(watchlist, process, i);
			continue;
		}
		if (is_active(thread, since_ns)) {
			swap_threads(process, i, process->active_count++);
			watchlist->looks++;
		}
		if (cpu_ns > 0 && cpu_ns - process->explained_ns == process->surplus_ns)
			return;
		i++;
	}
}

static void turn_process(struct watchlist *watchlist, struct watched_process *process)
{
	int64_t now_ns = clock_now_ns();
	int64_t count = (int64_t)process->threads.count;
	int64_t active_ns = SHARED_ACTIVE_NS / MAX(count, 1);
	int64_t since_ns = now_ns - MIN(MAX(active_ns, SHORTEST_ACTIVE_NS), LONGEST_ACTIVE_NS);

	// Read first, so that whatever a thread adds to it is in the looks that follow.
	bool may_sweep = now_ns >= process->next_sweep_ns;
	int64_t cpu_ns = may_sweep ? clock_read_ns(process->cpu_clock) : 0;
	look_at_active(watchlist, process, since_ns);
	if (!may_sweep)
		return;
	process->next_sweep_ns = now_ns + MAX(count * REST_AFTER_CLOCK_NS, SCHEDULER_TICK_NS);
	if (cpu_ns > 0 && cpu_ns - process->explained_ns <= process->surplus_ns)
		return;
	sweep(watchlist, process, since_ns, cpu_ns);
	process->surplus_ns = cpu_ns - process->explained_ns;
	// Nothing is known yet of how a crowd's threads behave.
	if (watchlist->turn == 1 && is_crowded(process))
		process->next_sweep_ns = 0;
}

void watchlist_turn(struct watchlist *watchlist)
{
	watchlist->turn++;
	watchlist->looks = 0;
	vec_for_each(process, &watchlist->processes)
		turn_process(watchlist, *process);
}

void watchlist_freshen_layout(struct watchlist *watchlist, struct watched_thread *thread)
{
	struct watched_process *process = thread->process;
	if (process->freshened_turn == watchlist->turn && process->layout.code.count > 0)
		return;
	process->freshened_turn = watchlist->turn;
	process->layout.counting_rest_ns =
		is_crowded(process) ? (int64_t)process->threads.count * REST_AFTER_FAULTS_NS : 0;
	layout_freshen(&process->layout, thread->tid);
}

bool watchlist_copy_blocked(struct watchlist *watchlist, struct watched_thread *thread,
			    struct stack_copy *copy, struct sample_event *sample)
{
	*sample = (struct sample_event){
		.stack = SAMPLE_SAME_AS_LAST_WAIT,
		.state = task_state(thread->stat.state),
	};
	if (thread->copied_slices == thread->clock.slices)
		return true;
	if (task_is_kernel(&thread->stat)) {
		sample->stack = SAMPLE_KERNEL_ONLY;
		return true;
	}
	watchlist_freshen_layout(watchlist, thread);
	struct watched_process *process = thread->process;
	struct task_clock clock = thread->clock;
	struct task_registers registers;
	int result = -EAGAIN;
	for (int i = 0; i < COPY_ATTEMPTS && result == -EAGAIN; i++)
		if (i == 0 || task_read_clock(process->pid, thread->tid, &clock))
			result = stack_copy_blocked(copy, &process->layout, thread->tid, &clock,
						    &registers);
	if (result == -EAGAIN)
		return false;
	thread->copied_slices = clock.slices;
	sample->stack = result == 0 ? SAMPLE_HAS_SNAPSHOT : SAMPLE_NOT_CAPTURED;
	sample->snapshot = result == 0 ? &copy->snapshot : NULL;
	return true;
}
