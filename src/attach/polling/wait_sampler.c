// SPDX-License-Identifier: MIT
// Context switches give each wait's exact times, and a polling thread gives its stack a little
// later. So a wait is announced late, stamped with the time at which it began.
//
// Two kinds of wait have no stack of their own. A preempted thread shows none in /proc, and is
// given that of its last CPU sample. A wait too short for the poller to catch is given that of the
// last short one which it did catch, which amounts to sampling such waits at a lower rate.
#include "attach/polling/wait_sampler.h"

#include "attach/polling/wait_poller.h"
#include "attach/remote/access.h"
#include "attach/remote/stack_copy.h"
#include "base/clock.h"
#include "base/map.h"

#define SHORT_WAIT_NS (20 * NS_PER_MS)
#define STAND_IN_LIFE_NS NS_PER_SECOND
// A wait that is still unannounced after this long is announced with what there is.
#define OVERDUE_NS (100 * NS_PER_MS)
#define OVERDUE_IF_BLOCKED_NS (5 * NS_PER_SECOND)

struct waiter {
	pid_t pid, tid;
	int64_t out_since_ns; // 0 while it is on a CPU
	bool is_preempted, is_announced;
	bool has_switched; // else it is only presumed to be off the CPU
	struct snapshot *last_sample;
	struct snapshot *this_wait;
	struct snapshot *last_short_wait;
	enum thread_state this_state, last_short_state;
	int64_t last_short_ns;
	int64_t look_asked_ns; // that look also serves any wait that began earlier
};

struct wait_sampler {
	struct event_queue queue;
	struct wait_poller *poller;
	struct map waiters; // by tid
	int64_t period_ns;
	int64_t present_ns; // how far the stream has come
	int64_t next_review_ns;
	const struct event_sink *sink; // during a drain
};

struct error *wait_sampler_create(const struct capture_request *request,
				  struct wait_sampler **sampler)
{
	TRY(error_prefix(access_check_target(request->target, ACCESS_BLOCKED),
			 "--wall must read blocked threads"));
	struct wait_sampler *created = xcalloc(1, sizeof(*created));
	created->period_ns = NS_PER_SECOND / request->frequency_hz;
	created->present_ns = clock_now_ns();
	struct error *error = event_queue_init(&created->queue);
	if (!error)
		error = wait_poller_create(request, &created->queue, &created->poller);
	if (error)
		wait_sampler_destroy(created);
	else
		*sampler = created;
	return error;
}

static void free_waiter(struct waiter *waiter)
{
	free(waiter->last_sample);
	free(waiter->this_wait);
	free(waiter->last_short_wait);
	free(waiter);
}

void wait_sampler_destroy(struct wait_sampler *sampler)
{
	if (sampler->poller)
		wait_poller_destroy(sampler->poller);
	event_queue_deinit(&sampler->queue);
	map_for_each(entry, &sampler->waiters)
		free_waiter(entry->pointer);
	map_deinit(&sampler->waiters);
	free(sampler);
}

void wait_sampler_add(struct wait_sampler *sampler, pid_t pid, pid_t tid)
{
	wait_sampler_remove(sampler, tid);
	struct waiter *waiter = xmalloc(sizeof(*waiter));
	*waiter = (struct waiter){ pid, tid, .out_since_ns = sampler->present_ns };
	map_insert(&sampler->waiters, tid, NULL)->pointer = waiter;
	wait_poller_add(sampler->poller, pid, tid);
}

void wait_sampler_remove(struct wait_sampler *sampler, pid_t tid)
{
	struct waiter *waiter = map_get_pointer(&sampler->waiters, tid);
	if (waiter)
		free_waiter(waiter);
	map_remove(&sampler->waiters, tid);
}

static void replace(struct snapshot **kept, struct snapshot *snapshot)
{
	free(*kept);
	*kept = snapshot;
}

void wait_sampler_observe(struct wait_sampler *sampler, const struct event *event)
{
	struct waiter *waiter = map_get_pointer(&sampler->waiters, event->tid);
	if (waiter && event->kind == EVENT_EXEC) {
		replace(&waiter->last_sample, NULL);
		replace(&waiter->last_short_wait, NULL);
	}
	if (waiter && event->kind == EVENT_SAMPLE && event->sample.stack == SAMPLE_HAS_SNAPSHOT)
		replace(&waiter->last_sample, snapshot_duplicate(event->sample.snapshot));
}

static void announce(struct waiter *waiter, struct sample_event sample, int64_t time_ns,
		     const struct event_sink *sink)
{
	event_send(sink, &(struct event){
				 .kind = EVENT_WAIT,
				 .time_ns = waiter->is_announced ? time_ns : waiter->out_since_ns,
				 .pid = waiter->pid,
				 .tid = waiter->tid,
				 .sample = sample,
			 });
	waiter->is_announced = true;
}

static void announce_with_stand_in(struct waiter *waiter, const struct event_sink *sink)
{
	struct sample_event sample = { .snapshot = waiter->last_sample, .state = THREAD_RUNNABLE };
	if (!waiter->is_preempted) {
		bool is_recent = waiter->last_short_wait &&
				 waiter->out_since_ns - waiter->last_short_ns < STAND_IN_LIFE_NS;
		sample.snapshot = is_recent ? waiter->last_short_wait : NULL;
		sample.state = is_recent ? waiter->last_short_state : THREAD_SLEEPING;
	}
	sample.stack = sample.snapshot ? SAMPLE_HAS_SNAPSHOT : SAMPLE_NOT_CAPTURED;
	announce(waiter, sample, waiter->out_since_ns, sink);
}

static void end_wait(const struct wait_sampler *sampler, struct waiter *waiter, int64_t time_ns,
		     const struct event_sink *sink)
{
	int64_t since_ns = waiter->out_since_ns;
	bool spans_tick = (since_ns - 1) / sampler->period_ns != (time_ns - 1) / sampler->period_ns;
	if (!waiter->is_announced && waiter->has_switched && spans_tick)
		announce_with_stand_in(waiter, sink);
	if (waiter->is_announced)
		event_send(sink,
			   &(struct event){ EVENT_RESUME, time_ns, waiter->pid, waiter->tid });
	if (waiter->this_wait && time_ns - since_ns < SHORT_WAIT_NS) {
		replace(&waiter->last_short_wait, TAKE(waiter->this_wait));
		waiter->last_short_state = waiter->this_state;
		waiter->last_short_ns = time_ns;
	}
	replace(&waiter->this_wait, NULL);
}

void wait_sampler_switch(struct wait_sampler *sampler, pid_t pid, pid_t tid, enum thread_switch how,
			 int64_t time_ns, const struct event_sink *sink)
{
	struct waiter *waiter = map_get_pointer(&sampler->waiters, tid);
	if (!waiter)
		return;
	if (waiter->out_since_ns)
		end_wait(sampler, waiter, time_ns, sink);
	waiter->out_since_ns = how == SWITCHED_IN ? 0 : time_ns;
	waiter->is_preempted = how == SWITCHED_OUT_PREEMPTED;
	waiter->is_announced = false;
	waiter->has_switched = true;
	if (how == SWITCHED_OUT_BLOCKED && time_ns > waiter->look_asked_ns) {
		waiter->look_asked_ns = clock_now_ns();
		wait_poller_look_at(sampler->poller, tid);
	}
}

static void receive_sighting(void *context, const struct event *event)
{
	struct wait_sampler *sampler = context;
	struct waiter *waiter = map_get_pointer(&sampler->waiters, event->tid);
	const struct sample_event *sample = &event->sample;
	bool has_stack = sample->stack == SAMPLE_HAS_SNAPSHOT;
	if (!waiter)
		return;
	if (!waiter->out_since_ns || waiter->is_preempted) {
		// The wait ended between the copy and its stamp.
		if (has_stack) {
			replace(&waiter->last_short_wait, snapshot_duplicate(sample->snapshot));
			waiter->last_short_state = sample->state;
			waiter->last_short_ns = event->time_ns;
		}
		return;
	}
	if (sample->stack == SAMPLE_SAME_AS_LAST_WAIT && !waiter->is_announced)
		return;
	if (has_stack && event->time_ns - waiter->out_since_ns < SHORT_WAIT_NS) {
		replace(&waiter->this_wait, snapshot_duplicate(sample->snapshot));
		waiter->this_state = sample->state;
	}
	announce(waiter, *sample, event->time_ns, sampler->sink);
}

static void announce_overdue(struct wait_sampler *sampler)
{
	map_for_each(entry, &sampler->waiters) {
		struct waiter *waiter = entry->pointer;
		int64_t limit_ns = waiter->is_preempted ? OVERDUE_NS : OVERDUE_IF_BLOCKED_NS;
		if (waiter->has_switched && waiter->out_since_ns && !waiter->is_announced &&
		    sampler->present_ns - waiter->out_since_ns > limit_ns)
			announce_with_stand_in(waiter, sampler->sink);
	}
}

void wait_sampler_drain(struct wait_sampler *sampler, int64_t until_ns,
			const struct event_sink *sink)
{
	sampler->sink = sink;
	event_queue_drain(&sampler->queue, until_ns,
			  &(struct event_sink){ receive_sighting, sampler });
	sampler->present_ns = MAX(sampler->present_ns, until_ns);
	if (until_ns >= sampler->next_review_ns) {
		sampler->next_review_ns = until_ns + OVERDUE_NS;
		announce_overdue(sampler);
	}
}
