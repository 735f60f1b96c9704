// SPDX-License-Identifier: MIT
#include "attach/ptrace/sampler.h"

#include <errno.h>

#include "attach/ptrace/wait_times.h"
#include "attach/remote/access.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define LOST_AFTER_NS (250 * NS_PER_MS)

enum {
	WATCHING_HZ = 99,
	// A thread that takes longer to stop is not on a CPU, and the turn goes on without it.
	PATIENCE_NS = 500000,
	// Run time that found no stack is left to chance up to this many intervals, since threads
	// that were caught are ahead by as much. Beyond it, it is shown as not captured.
	TOLERATED_INTERVALS = 12,
	TOLERATED_INTERVALS_AT_END = 5,
	MOST_GUARDED = 32,
	MOST_WARNINGS = 3,
};

struct sampled_thread {
	struct run_time run_time;
	struct run_time_stop stop;
	int64_t freshened_ns; // its process's map, for that stop
	bool is_held;	  // in an exec that is yet to be told of, as a launched command is at first
	bool is_settling; // it may still be in the exec that gave it this name
	char program[THREAD_NAME_BYTES];
	bool is_awaited;  // asked to stop for a sample
	bool was_refused; // and that was explained
	// Whether its wait would fail if a signal woke it, as of `exposure_slices`.
	bool is_exposed;
	uint64_t exposure_slices;

	struct wait_times wait_times;
};

static bool send(struct sampler *sampler, const struct watched_thread *thread, struct event event)
{
	event.pid = thread->process->pid;
	event.tid = thread->tid;
	return event_queue_push(&sampler->queue, &event);
}

static bool send_mapping(void *context, pid_t pid, const struct mapping_info *mapping)
{
	struct sampler *sampler = context;
	struct event event = { .kind = EVENT_MAPPING, .pid = pid, .tid = pid, .mapping = *mapping };
	return event_queue_push(&sampler->queue, &event);
}

static void send_resume(struct sampler *sampler, struct watched_thread *thread)
{
	struct sampled_thread *own = thread->data;
	if (!own->wait_times.is_waiting)
		return;
	int64_t time_ns =
		wait_times_end_wait(&own->wait_times, clock_now_ns(), thread->clock.run_ns);
	send(sampler, thread, (struct event){ EVENT_RESUME, time_ns });
}

static void send_wait(struct sampler *sampler, struct watched_thread *thread,
		      struct sample_event sample)
{
	struct sampled_thread *own = thread->data;
	send_resume(sampler, thread);
	struct event event = {
		.kind = EVENT_WAIT,
		.time_ns = wait_times_begin_wait(&own->wait_times, clock_now_ns(),
						 thread->clock.run_ns),
		.sample = sample,
	};
	if (!thread->process->layout.has_untold && send(sampler, thread, event))
		return;
	event.sample = (struct sample_event){ .stack = SAMPLE_NOT_CAPTURED, .state = sample.state };
	send(sampler, thread, event);
	thread->copied_slices = 0;
	thread->needs_look = true;
}

static void send_samples(struct sampler *sampler, struct watched_thread *thread, uint64_t count,
			 struct sample_event sample)
{
	if (count == 0 || sampler->only_watches)
		return;
	sample.count = count;
	sample.weight = count * sampler->poll_timer.period_ns;
	send_resume(sampler, thread);
	// Without all its mappings, a stack could be given the names of code that has gone.
	if ((sample.stack == SAMPLE_HAS_SNAPSHOT && thread->process->layout.has_untold) ||
	    !send(sampler, thread, (struct event){ .kind = EVENT_SAMPLE, .sample = sample }))
		sampler->unreported += count;
}

static void write_off(struct sampler *sampler, struct watched_thread *thread, int intervals)
{
	struct sampled_thread *own = thread->data;
	int64_t tolerance_ns = own->was_refused ? 0 : intervals * sampler->poll_timer.interval_ns;
	send_samples(sampler, thread,
		     run_time_write_off(&own->run_time, thread->clock.run_ns, tolerance_ns),
		     (struct sample_event){ .stack = SAMPLE_NOT_CAPTURED });
}

static void report_losses(struct sampler *sampler)
{
	struct event event = { .kind = EVENT_LOST, .lost_samples = sampler->unreported };
	if (sampler->unreported > 0 && event_queue_push(&sampler->queue, &event))
		sampler->unreported = 0;
}

static void open_accounts(struct sampler *sampler, struct watched_thread *thread, int64_t since_ns,
			  int64_t run_ns)
{
	struct sampled_thread *own = thread->data;
	run_time_init(&own->run_time, sampler->poll_timer.period_ns, run_ns, thread->tid);
	wait_times_init(&own->wait_times, sampler->poll_timer.period_ns, since_ns, run_ns);
}

// Returns false if this is a later step of an exec that has been told of.
static bool take_exec(struct sampler *sampler, struct watched_thread *thread)
{
	struct sampled_thread *own = thread->data;
	struct watched_process *process = thread->process;
	process->start_stack_avma = thread->stat.start_stack_avma;
	layout_clear(&process->layout);
	if (!own->is_held && own->is_settling && text_equal(own->program, thread->stat.name))
		return false;
	send_resume(sampler, thread);
	// If another thread made the call, this id now has that thread's clock.
	if (process->had_several_threads &&
	    task_read_clock(process->pid, thread->tid, &thread->clock))
		open_accounts(sampler, thread, clock_now_ns(), thread->clock.run_ns);
	process->had_several_threads = own->is_held = own->was_refused = false;
	own->is_settling = true;
	text_copy(own->program, sizeof(own->program), thread->stat.name);
	thread->copied_slices = 0;
	watchlist_sweep_soon(process);
	send(sampler, thread, (struct event){ .kind = EVENT_EXEC, .name = thread->stat.name });
	return true;
}

// Each exec places the stack anew, in several steps. Returns whether there has been one.
static bool notice_exec(struct sampler *sampler, struct watched_thread *thread)
{
	const struct sampled_thread *own = thread->data;
	uint64_t start_stack_avma = thread->stat.start_stack_avma;
	bool has_executed = own->is_held
				    ? !task_is_forked(&thread->stat)
				    : thread->tid == thread->process->pid && start_stack_avma &&
					      start_stack_avma != thread->process->start_stack_avma;
	return has_executed && take_exec(sampler, thread);
}

// An exec gives the name before it places the stack. Taken for a renaming, it would put the time of
// the earlier program under the later one's name. One reading of /proc can even hold the old stack
// and the new name, but the old stack has gone before the name comes, so a second reading cannot.
static bool is_named_by_exec(struct watched_thread *thread, const struct proc_stat *before)
{
	struct proc_stat again;
	if (thread->tid != thread->process->pid)
		return false;
	if (proc_read_stat(thread->tid, thread->tid, &again) && !task_is_kernel(&again))
		thread->stat = again;
	return (task_is_forked(before) && !task_is_forked(&thread->stat)) ||
	       (thread->stat.start_stack_avma != thread->process->start_stack_avma &&
		(thread->stat.start_stack_avma || !task_is_kernel(&thread->stat)));
}

static void look_for_exec(struct sampler *sampler, pid_t pid)
{
	struct watched_thread *leader = watchlist_find_thread(&sampler->watchlist, pid);
	struct proc_stat stat;
	if (!leader || !proc_read_stat(pid, pid, &stat) ||
	    stat.start_stack_avma == leader->process->start_stack_avma)
		return;
	leader->stat = stat;
	leader->needs_look = true;
	notice_exec(sampler, leader);
}

static void on_found(void *context, pid_t pid, pid_t tid, pid_t parent)
{
	struct sampler *sampler = context;
	struct proc_stat stat;
	struct task_clock before = {};
	bool is_first = !watchlist_find_process(&sampler->watchlist, pid);
	// A main thread comes back only when another takes its id by exec.
	bool is_in_exec = (sampler->target->launch && !parent) || (tid == pid && !is_first);
	if (!proc_read_stat(pid, tid, &stat) ||
	    ((!parent || is_in_exec) && !task_read_clock(pid, tid, &before)))
		return;
	// An exec that was told of afterwards would disown the newcomer.
	if (parent)
		look_for_exec(sampler, is_first ? parent : pid);
	struct watched_thread *thread = watchlist_add_thread(&sampler->watchlist, pid, tid);
	struct sampled_thread *own = thread->data = xcalloc(1, sizeof(*own));
	open_accounts(sampler, thread, sampler->poll_timer.woke_ns, before.run_ns);
	own->is_held = is_in_exec;
	thread->stat = stat;
	if (is_first) {
		thread->process->start_stack_avma = stat.start_stack_avma;
		thread->process->layout.mapped = send_mapping;
		thread->process->layout.context = sampler;
	}
	if (own->is_held) {
		notice_exec(sampler, thread);
		return;
	}
	// A program that was executed since is a stranger to its parent's mappings.
	if (parent && (!is_first || task_is_forked(&stat))) {
		parent = is_first ? parent : pid;
		send(sampler, thread,
		     (struct event){ .kind = EVENT_FORK, .parent = { parent, parent } });
	} else if (parent) {
		// The rest of that exec must not pass for another.
		own->is_settling = true;
		text_copy(own->program, sizeof(own->program), stat.name);
		send(sampler, thread, (struct event){ .kind = EVENT_SPAWN, .parent = { parent } });
	}
	send(sampler, thread, (struct event){ .kind = EVENT_THREAD, .name = stat.name });
}

// A brief command can exec and exit between two turns. Its zombie still has its name.
static bool notice_brief_command(struct sampler *sampler, struct watched_thread *thread)
{
	struct proc_stat stat;
	if (proc_read_stat(thread->process->pid, thread->tid, &stat))
		thread->stat = stat;
	return notice_exec(sampler, thread);
}

static void on_ended(void *context, struct watched_thread *thread)
{
	struct sampler *sampler = context;
	struct sampled_thread *own = thread->data;
	if (own->is_held && !notice_brief_command(sampler, thread))
		return;
	write_off(sampler, thread, TOLERATED_INTERVALS_AT_END);
	send(sampler, thread, (struct event){ .kind = EVENT_EXIT });
}

// Waits on a futex always restart, and most idle threads are in one.
static bool is_exposed(struct watched_thread *thread)
{
	struct sampled_thread *own = thread->data;
	if (own->exposure_slices != thread->clock.slices) {
		struct task_registers registers;
		const struct layout *layout = &thread->process->layout;
		if (task_read_blocked(layout->pid, thread->tid, layout->arch, &registers) == 0)
			own->is_exposed |= !syscall_is(layout->arch, registers.call, "futex");
		own->exposure_slices = thread->clock.slices;
	}
	return own->is_exposed;
}

static void guard_siblings(struct sampler *sampler, const struct watched_thread *leader)
{
	vec_for_each(sibling, &leader->process->threads)
		if (*sibling != leader && sampler->stopper.guarded.count < MOST_GUARDED &&
		    is_exposed(*sibling))
			stopper_guard(&sampler->stopper, (*sibling)->tid);
}

static void explain_refusal(struct sampler *sampler, struct watched_thread *thread)
{
	struct sampled_thread *own = thread->data;
	struct error *error =
		own->was_refused ? NULL : access_explain_refusal(thread->process->pid, thread->tid);
	if (!error)
		return;
	bool is_news = true;
	vec_for_each(sibling, &thread->process->threads)
		is_news &= !((struct sampled_thread *)(*sibling)->data)->was_refused;
	own->was_refused = true;
	if (is_news && sampler->warnings++ < MOST_WARNINGS)
		log_as_warning(error_prefix(error, "some CPU time will have no stacks"));
	else
		error_free(error);
}

static void request_stop(struct sampler *sampler, struct watched_thread *thread)
{
	struct sampled_thread *own = thread->data;
	if (task_is_kernel(&thread->stat)) {
		send_samples(sampler, thread,
			     run_time_write_off(&own->run_time, thread->clock.run_ns, 0),
			     (struct sample_event){ .stack = SAMPLE_KERNEL_ONLY });
		return;
	}
	own->freshened_ns = clock_now_ns();
	watchlist_freshen_layout(&sampler->watchlist, thread);
	if (thread->tid == thread->process->pid && !own->was_refused)
		guard_siblings(sampler, thread);
	// That took a while, and a thread that has blocked meanwhile must not be woken.
	struct task_registers registers;
	if (task_read_blocked(thread->process->pid, thread->tid, ARCH_UNKNOWN, &registers) == 0)
		return;
	own->stop = (struct run_time_stop){
		.asked = thread->clock,
		.turn_ns = sampler->poll_timer.woke_ns,
		.interval_ns = sampler->poll_timer.interval_ns,
	};
	int result = stopper_request(&sampler->stopper, thread->tid);
	own->is_awaited = result == 0;
	if (result == 0) {
		own->was_refused = false;
		stopper_serve(&sampler->stopper, thread->tid, clock_now_ns() + PATIENCE_NS);
	} else if (result != -ESRCH) {
		explain_refusal(sampler, thread);
		write_off(sampler, thread, TOLERATED_INTERVALS);
	}
}

static void on_stopped(void *context, const struct stopped_thread *stopped)
{
	struct sampler *sampler = context;
	struct watched_thread *thread = watchlist_find_thread(&sampler->watchlist, stopped->tid);
	struct sampled_thread *own = thread ? thread->data : NULL;
	if (!own || !own->is_awaited)
		return;
	own->stop.stopped_ns = clock_now_ns();
	own->is_awaited = task_read_clock(thread->process->pid, thread->tid, &own->stop.stopped);
	stack_copy_take(&sampler->copy, &thread->process->layout, thread->tid, &stopped->registers);
}

static void on_copied(void *context, const struct stopped_thread *stopped)
{
	struct sampler *sampler = context;
	struct watched_thread *thread = watchlist_find_thread(&sampler->watchlist, stopped->tid);
	struct sampled_thread *own = thread ? thread->data : NULL;
	if (!own || !own->is_awaited)
		return;
	own->is_awaited = false;
	watchlist_note_clock(thread, &own->stop.stopped);
	struct layout *layout = &thread->process->layout;
	if (!layout_explains(layout, thread->tid, &stopped->registers)) {
		look_for_exec(sampler, layout->pid);
		layout_read(layout, thread->tid);
	} else if (own->stop.stopped_ns - own->freshened_ns > PATIENCE_NS) {
		// It has had time to load a library, and to be called back from there.
		layout_freshen(layout, thread->tid);
	}
	// The stop came after the exec's last step, which must not pass for another exec later.
	if (own->is_settling)
		look_for_exec(sampler, thread->process->pid);
	own->is_settling = false;
	own->stop.in_call = stopped->registers.call != NO_CALL;
	own->stop.in_waiting_call = syscall_waits(stopped->registers.arch, stopped->registers.call);
	own->stop.was_waiting = stopped->was_waiting;
	struct sample_event sample = { SAMPLE_HAS_SNAPSHOT, &sampler->copy.snapshot };
	if (!stopped->registers.known)
		sample = (struct sample_event){ SAMPLE_NOT_CAPTURED };
	// Time spent waiting for a CPU is known only afterwards.
	if (sampler->wall &&
	    wait_times_missing(&own->wait_times, clock_now_ns(), thread->clock.run_ns) > 0) {
		send_wait(sampler, thread,
			  (struct sample_event){ sample.stack, sample.snapshot,
						 .state = THREAD_RUNNABLE });
		send_resume(sampler, thread);
	}
	send_samples(sampler, thread, run_time_charge(&own->run_time, &own->stop), sample);
}

static void sample_running(struct sampler *sampler, struct watched_thread *thread,
			   const struct proc_stat *before)
{
	struct sampled_thread *own = thread->data;
	if (own->wait_times.is_waiting && thread->copied_slices == thread->clock.slices) {
		// It has been woken, but has not left the place where it slept.
		if (before->state != 'R')
			send_wait(sampler, thread,
				  (struct sample_event){ .stack = SAMPLE_SAME_AS_LAST_WAIT,
							 .state = THREAD_RUNNABLE });
		return;
	}
	send_resume(sampler, thread);
	if (task_has_run(&own->run_time.at_stop, &thread->clock) &&
	    !pid_list_contains(&sampler->stopper.awaited, thread->tid))
		request_stop(sampler, thread);
}

static void sample_blocked(struct sampler *sampler, struct watched_thread *thread)
{
	struct sampled_thread *own = thread->data;
	own->is_settling &= thread->stat.state == 'D';
	run_time_note_blocked(&own->run_time);
	write_off(sampler, thread, TOLERATED_INTERVALS);
	if (!sampler->wall)
		return;
	struct sample_event sample;
	if (watchlist_copy_blocked(&sampler->watchlist, thread, &sampler->copy, &sample)) {
		send_wait(sampler, thread, sample);
	} else {
		send_resume(sampler, thread);
		thread->needs_look = true;
	}
}

static void on_changed(void *context, struct watched_thread *thread, const struct proc_stat *before)
{
	struct sampler *sampler = context;
	struct sampled_thread *own = thread->data;
	// Every other thread counts as forked, so this is one that is taking the id by exec.
	own->is_held |= task_is_forked(&thread->stat) && !task_is_forked(before);
	bool executed = notice_exec(sampler, thread);
	if (own->is_held) {
		thread->needs_look = true;
		return;
	}
	bool renamed = !executed && !text_equal(before->name, thread->stat.name);
	if (renamed && is_named_by_exec(thread, before))
		take_exec(sampler, thread);
	else if (renamed)
		send(sampler, thread,
		     (struct event){ .kind = EVENT_RENAME, .name = thread->stat.name });
	if (sampler->only_watches) {
		own->is_settling = executed;
		return;
	}
	if (sampler->fell_behind)
		sampler->unreported += run_time_write_off(&own->run_time, thread->clock.run_ns, 0);
	bool is_ours = pid_list_contains(&sampler->stopper.awaited, thread->tid);
	if (thread->stat.state == 'R')
		sample_running(sampler, thread, before);
	else if (thread->stat.state == 't' && is_ours)
		thread->needs_look = true;
	else
		sample_blocked(sampler, thread);
	// Threads that were slow to stop must not wait for the end of a long turn.
	stopper_serve(&sampler->stopper, 0, 0);
}

void sampler_start(struct sampler *sampler)
{
	sampler->poll_timer.woke_ns = clock_now_ns();
	family_start(&sampler->family);
}

void sampler_turn(struct sampler *sampler)
{
	sampler->fell_behind =
		sampler->poll_timer.next_ns &&
		sampler->poll_timer.woke_ns - sampler->poll_timer.next_ns > LOST_AFTER_NS;
	family_update(&sampler->family);
	watchlist_turn(&sampler->watchlist);
	report_losses(sampler);
	poll_timer_plan(&sampler->poll_timer, sampler->watchlist.looks);
}

void sampler_settle(struct sampler *sampler)
{
	map_for_each(entry, &sampler->watchlist.threads) {
		struct watched_thread *thread = entry->pointer;
		const struct sampled_thread *own = thread->data;
		if (own->is_held)
			notice_brief_command(sampler, thread);
		else
			write_off(sampler, thread, TOLERATED_INTERVALS_AT_END);
	}
	report_losses(sampler);
}

struct error *sampler_init(struct sampler *sampler, const struct capture_request *request)
{
	*sampler = (struct sampler){
		.target = request->target,
		.wall = request->wall,
		.only_watches = request->frequency_hz == 0,
		.watchlist = { on_changed, on_ended, sampler, .sees_wakeups = request->wall },
		.family = { request->target, &sampler->watchlist, on_found, sampler, .adopts = true,
			    .loadavg_fd = -1 },
		.stopper = { on_stopped, on_copied, sampler, request->target->launch },
	};
	poll_timer_init(&sampler->poll_timer, request->frequency_hz ?: WATCHING_HZ);
	stack_copy_init(&sampler->copy, request->stack_bytes, request->scripts);
	return event_queue_init(&sampler->queue);
}

void sampler_deinit(struct sampler *sampler)
{
	family_deinit(&sampler->family);
	watchlist_deinit(&sampler->watchlist);
	stack_copy_deinit(&sampler->copy);
	event_queue_deinit(&sampler->queue);
}
