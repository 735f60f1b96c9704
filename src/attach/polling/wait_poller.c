// SPDX-License-Identifier: MIT
#include "attach/polling/wait_poller.h"

#include "attach/polling/family.h"
#include "attach/polling/poll_timer.h"
#include "base/thread.h"

enum {
	MOST_ARRIVALS = 1 << 16, // between two turns; the poller's own search finds the rest
};

struct arrival {
	pid_t pid, tid; // without a pid, it only asks for a look
};

struct wait_poller {
	struct event_queue *queue;
	struct poll_timer poll_timer;
	struct watchlist watchlist;
	struct family family;
	struct stack_copy copy;
	pthread_t thread;
	bool is_running;

	pthread_mutex_t lock;
	VEC(struct arrival) arrivals;
};

static void on_found(void *context, pid_t pid, pid_t tid, pid_t parent)
{
	struct wait_poller *poller = context;
	watchlist_add_thread(&poller->watchlist, pid, tid);
}

static void on_changed(void *context, struct watched_thread *thread, const struct proc_stat *before)
{
	struct wait_poller *poller = context;
	struct event event = {
		.kind = EVENT_WAIT,
		.pid = thread->process->pid,
		.tid = thread->tid,
		.sample = { .stack = SAMPLE_SAME_AS_LAST_WAIT, .state = THREAD_RUNNABLE },
	};
	if (thread->stat.state == 'R') {
		if (before->state != 'R' && thread->copied_slices == thread->clock.slices)
			event_queue_push(poller->queue, &event);
		return;
	}
	if (!watchlist_copy_blocked(&poller->watchlist, thread, &poller->copy, &event.sample) ||
	    !event_queue_push(poller->queue, &event)) {
		thread->copied_slices = 0;
		thread->needs_look = true;
	}
}

static void admit_arrivals(struct wait_poller *poller)
{
	pthread_mutex_lock(&poller->lock);
	vec_for_each(arrival, &poller->arrivals) {
		struct watched_thread *known =
			watchlist_find_thread(&poller->watchlist, arrival->tid);
		if (arrival->pid)
			watchlist_add_thread(&poller->watchlist, arrival->pid, arrival->tid);
		else if (known)
			watchlist_look_soon(known);
	}
	poller->arrivals.count = 0;
	pthread_mutex_unlock(&poller->lock);
}

// A wait that was copied before its runtime was recognised has no script frames.
static void copy_new_scripts(struct wait_poller *poller)
{
	vec_for_each(each, &poller->watchlist.processes) {
		struct watched_process *process = *each;
		bool had_plan = process->has_script_plan;
		process->has_script_plan = script_store_plan(poller->copy.scripts.store,
							     process->pid, &(struct script_plan){});
		if (had_plan || !process->has_script_plan)
			continue;
		vec_for_each(thread, &process->threads) {
			(*thread)->copied_slices = 0;
			(*thread)->needs_look = true;
		}
		watchlist_sweep_soon(process);
	}
}

static void *poll_threads(void *argument)
{
	struct wait_poller *poller = argument;
	poll_timer_prefer_latency();
	family_start(&poller->family);
	while (poll_timer_wait(&poller->poll_timer)) {
		admit_arrivals(poller);
		family_update(&poller->family);
		if (poller->copy.scripts.store)
			copy_new_scripts(poller);
		watchlist_turn(&poller->watchlist);
		poll_timer_plan(&poller->poll_timer, poller->watchlist.looks);
	}
	return NULL;
}

void wait_poller_add(struct wait_poller *poller, pid_t pid, pid_t tid)
{
	pthread_mutex_lock(&poller->lock);
	if (poller->arrivals.count < MOST_ARRIVALS)
		vec_push(&poller->arrivals, (struct arrival){ pid, tid });
	pthread_mutex_unlock(&poller->lock);
}

void wait_poller_look_at(struct wait_poller *poller, pid_t tid)
{
	wait_poller_add(poller, 0, tid);
}

struct error *wait_poller_create(const struct capture_request *request, struct event_queue *queue,
				 struct wait_poller **poller)
{
	struct wait_poller *created = xmalloc(sizeof(*created));
	*created = (struct wait_poller){
		.queue = queue,
		.watchlist = { .changed = on_changed,
			       .context = created,
			       .sees_wakeups = true,
			       .is_told_of_waits = true },
		.family = { request->target, &created->watchlist, on_found, created,
			    .loadavg_fd = -1 },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	poll_timer_init(&created->poll_timer, request->frequency_hz);
	stack_copy_init(&created->copy, request->stack_bytes, request->scripts);
	struct error *error = thread_start("cprof-waits", poll_threads, created, &created->thread);
	created->is_running = !error;
	if (error)
		wait_poller_destroy(created);
	else
		*poller = created;
	return error;
}

void wait_poller_destroy(struct wait_poller *poller)
{
	poll_timer_end(&poller->poll_timer);
	if (poller->is_running)
		pthread_join(poller->thread, NULL);
	family_deinit(&poller->family);
	watchlist_deinit(&poller->watchlist);
	stack_copy_deinit(&poller->copy);
	vec_free(&poller->arrivals);
	free(poller);
}
