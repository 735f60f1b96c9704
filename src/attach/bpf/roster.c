// SPDX-License-Identifier: MIT
#include "attach/bpf/roster.h"

#include "attach/proc.h"

struct roster_thread {
	pid_t pid;
	int64_t exit_ns; // 0 while it lives
};

struct mapping_announcement {
	struct event event;
	const struct event_sink *sink;
};

static struct roster_thread *find_thread(const struct roster *roster, pid_t tid)
{
	return map_get_pointer(&roster->threads, tid);
}

static void add_thread(struct roster *roster, pid_t pid, pid_t tid)
{
	struct roster_thread thread = { .pid = pid };
	map_insert(&roster->threads, tid, NULL)->pointer = xmemdup(&thread, sizeof(thread));
	map_insert(&roster->processes, pid, NULL)->value++;
}

static void remove_thread(struct roster *roster, pid_t tid)
{
	AUTO_FREE struct roster_thread *thread = find_thread(roster, tid);
	map_remove(&roster->threads, tid);
	if (--map_find(&roster->processes, thread->pid)->value == 0)
		map_remove(&roster->processes, thread->pid);
}

static void end_thread(struct roster *roster, pid_t tid, int64_t time_ns,
		       const struct event_sink *sink)
{
	const struct roster_thread *thread = find_thread(roster, tid);
	struct event event = {
		.kind = EVENT_EXIT,
		.time_ns = thread->exit_ns ? thread->exit_ns : time_ns,
		.pid = thread->pid,
		.tid = tid,
	};
	remove_thread(roster, tid);
	event_send(sink, &event);
}

void roster_init(struct roster *roster, const struct target *target)
{
	*roster = (struct roster){ .target = target };
	if (target->launch)
		roster->held_pid = launch_pid(target->launch);
}

void roster_deinit(struct roster *roster)
{
	map_for_each(entry, &roster->threads)
		free(entry->pointer);
	map_deinit(&roster->threads);
	map_deinit(&roster->processes);
	vec_free(&roster->exiting);
}

// Adds the event's thread, unless it is there already. Its number may be that of one just ended.
static bool enrol(struct roster *roster, const struct event *event, const struct event_sink *sink)
{
	const struct roster_thread *thread = find_thread(roster, event->tid);
	if (thread && !thread->exit_ns && thread->pid == event->pid)
		return false;
	if (thread)
		end_thread(roster, event->tid, event->time_ns, sink);
	add_thread(roster, event->pid, event->tid);
	return true;
}

static void announce_mapping(void *context, const struct mapping_info *mapping, bool executable)
{
	struct mapping_announcement *announcement = context;
	announcement->event.mapping = *mapping;
	if (executable)
		event_send(announcement->sink, &announcement->event);
}

static void announce_mappings(const struct event *thread, const struct event_sink *sink)
{
	struct mapping_announcement announcement = { .event = *thread, .sink = sink };
	announcement.event.kind = EVENT_MAPPING;
	proc_read_maps(thread->pid, announce_mapping, &announcement);
}

void roster_adopt(struct roster *roster, const struct event *thread, const struct event_sink *sink)
{
	if (!enrol(roster, thread, sink))
		return;
	event_send(sink, thread);
	if (map_find(&roster->processes, thread->pid)->value == 1)
		announce_mappings(thread, sink);
}

void roster_add_child(struct roster *roster, const struct event *fork,
		      const struct event_sink *sink)
{
	// Without its parent's mappings to inherit, it is adopted when it is first sampled.
	if (map_find(&roster->processes, fork->parent.pid) && enrol(roster, fork, sink))
		event_send(sink, fork);
}

// The thread that called exec may have had another number, which no exit will ever name.
static void begin_image(struct roster *roster, const struct event *exec,
			const struct event_sink *sink)
{
	const struct roster_thread *leader = find_thread(roster, exec->pid);
	const struct map_entry *process = map_find(&roster->processes, exec->pid);
	if (!leader || leader->exit_ns || process->value > 1) {
		AUTO_VEC struct pid_list tids = {};
		map_for_each(entry, &roster->threads) {
			if (((struct roster_thread *)entry->pointer)->pid == exec->pid)
				vec_push(&tids, entry->key);
		}
		vec_for_each(tid, &tids) {
			if (find_thread(roster, *tid)->exit_ns)
				end_thread(roster, *tid, exec->time_ns, sink);
			else
				remove_thread(roster, *tid);
		}
		add_thread(roster, exec->pid, exec->pid);
	}
	event_send(sink, exec);
}

static void note_exit(struct roster *roster, pid_t tid, int64_t time_ns)
{
	struct roster_thread *thread = find_thread(roster, tid);
	if (thread && !thread->exit_ns) {
		thread->exit_ns = time_ns;
		vec_push(&roster->exiting, tid);
	}
}

void roster_filter(struct roster *roster, const struct event *event, const struct event_sink *sink)
{
	if (event->kind == EVENT_EXEC && roster->held_pid && event->pid == roster->held_pid) {
		roster->held_pid = 0;
		begin_image(roster, event, sink);
	} else if (!map_find(&roster->processes, event->pid)) {
		return;
	} else if (event->kind == EVENT_EXEC) {
		begin_image(roster, event, sink);
	} else if (event->kind == EVENT_EXIT) {
		note_exit(roster, event->tid, event->time_ns);
	} else if (event->kind == EVENT_MAPPING ||
		   (event->kind == EVENT_RENAME && find_thread(roster, event->tid))) {
		event_send(sink, event);
	}
}

bool roster_admit(struct roster *roster, const struct event *event, const struct event_sink *sink)
{
	struct roster_thread *thread = find_thread(roster, event->tid);
	if (thread && thread->pid == event->pid) {
		if (thread->exit_ns)
			thread->exit_ns = MAX(thread->exit_ns, event->time_ns);
		return true;
	}
	// The news of its birth did not fit in the ring, or its exit has been delivered.
	struct proc_stat stat;
	if (event->sample.stack != SAMPLE_HAS_SNAPSHOT ||
	    !proc_read_stat(event->pid, event->tid, &stat))
		return false;
	struct event found = *event;
	found.kind = EVENT_THREAD;
	found.name = stat.name;
	roster_adopt(roster, &found, sink);
	return true;
}

void roster_release_exits(struct roster *roster, int64_t before_ns, const struct event_sink *sink)
{
	size_t kept = 0;
	vec_for_each(tid, &roster->exiting) {
		const struct roster_thread *thread = find_thread(roster, *tid);
		if (!thread || !thread->exit_ns)
			continue;
		if (thread->exit_ns < before_ns)
			end_thread(roster, *tid, thread->exit_ns, sink);
		else
			roster->exiting.items[kept++] = *tid;
	}
	roster->exiting.count = kept;
}

void roster_refresh(struct roster *roster, int64_t time_ns, const struct event_sink *sink)
{
	if (roster->held_pid) {
		add_thread(roster, roster->held_pid, roster->held_pid);
		roster->held_pid = 0;
	}
	SCOPED(map_deinit) struct map announced = {};
	map_for_each(entry, &roster->threads) {
		const struct roster_thread *thread = entry->pointer;
		struct proc_stat stat;
		struct event event = { EVENT_THREAD, time_ns, thread->pid, entry->key };
		if (thread->exit_ns || !proc_read_stat(event.pid, event.tid, &stat) ||
		    stat.state == 'Z') {
			note_exit(roster, event.tid, time_ns);
			continue;
		}
		event.name = stat.name;
		event_send(sink, &event);
		bool is_first;
		map_insert(&announced, event.pid, &is_first);
		if (is_first)
			announce_mappings(&event, sink);
	}
}
