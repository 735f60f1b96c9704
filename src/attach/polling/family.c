// SPDX-License-Identifier: MIT
// The kernel hands out ids in order, and /proc/loadavg shows the newest. So each turn needs to ask
// only about the few ids that are new, however many threads the target has. A census of /proc now
// and then catches what that misses, and does the whole job where /proc/loadavg is an imitation.
//
// A process may be orphaned before it is first seen. For a launched command, cprof adopts such
// orphans, which also keeps them within what Yama allows. On attaching, an orphan is recognised by
// the stack address that it inherited, or by its process group.
#include "attach/polling/family.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

#define CENSUS_INTERVAL_NS NS_PER_SECOND
#define LONGEST_BIRTH_NS (50 * NS_PER_MS)

enum {
	MOST_NEW_IDS = 4096, // in a turn, and waiting to show; the census finds the rest
	MOST_HELPERS = 256,  // remembered, which only saves looking again
	// Times what a census cost.
	REST_AFTER_CENSUS = 400,
	REST_AFTER_CENSUS_WITHOUT_IDS = 20,
};

// The file is kept open, since to open it at each turn would cost more than the looks do.
static pid_t read_newest_id(const struct family *family)
{
	char line[128] = "";
	if (pread(family->loadavg_fd, line, sizeof(line) - 1, 0) < 0)
		return 0;
	const char *last = strrchr(line, ' ');
	return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

static void add_thread(struct family *family, pid_t pid, pid_t tid, bool is_new)
{
	struct proc_stat stat;
	if (watchlist_find_thread(family->watchlist, tid) ||
	    !target_wants_thread(family->target, tid))
		return;
	// Only a main thread stays listed long after its end, and the first look drops any other.
	if ((!is_new && tid != pid) || proc_read_live_stat(pid, tid, &stat))
		family->found(family->context, pid, tid, is_new ? MAX(stat.parent, 1) : 0);
}

static void add_threads(struct family *family, pid_t pid, bool is_new)
{
	AUTO_VEC struct pid_list tids = {};
	proc_list_threads(pid, &tids);
	vec_for_each(tid, &tids)
		add_thread(family, pid, *tid, is_new);
}

static bool runs_cprof(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/exe", pid);
	struct stat theirs, ours;
	struct proc_stat helper;
	// A confined helper hides its file from an ordinary user, but has taken its name by then.
	if (stat(path, &theirs) != 0)
		return proc_read_stat(pid, pid, &helper) && text_starts_with(helper.name, "cprof-");
	return stat("/proc/self/exe", &ours) == 0 && theirs.st_dev == ours.st_dev &&
	       theirs.st_ino == ours.st_ino;
}

static bool is_adopted(struct family *family, pid_t pid, const struct proc_stat *stat)
{
	const struct target_process *launched = family->target->processes.items;
	if (!family->adopts || stat->parent != getpid() || pid == launched->pid ||
	    stat->start_ticks < launched->start_ticks || pid_list_contains(&family->helpers, pid))
		return false;
	if (!runs_cprof(pid))
		return true;
	if (family->helpers.count == MOST_HELPERS)
		family->helpers.count = 0;
	vec_push(&family->helpers, pid);
	return false;
}

static bool is_stray(const struct family *family, pid_t pid, const struct proc_stat *stat)
{
	// A shell puts later members of a pipeline in the first one's group, but stays their
	// parent.
	if (watchlist_find_process(family->watchlist, getpgid(pid)) &&
	    getsid(stat->parent) != getsid(pid))
		return true;
	// A sibling of the target has that address too, but so has its parent.
	struct proc_stat parent;
	if (!task_is_forked(stat) || !stat->start_stack_avma ||
	    (proc_read_stat(stat->parent, stat->parent, &parent) &&
	     parent.start_stack_avma == stat->start_stack_avma))
		return false;
	vec_for_each(process, &family->watchlist->processes)
		if ((*process)->start_stack_avma == stat->start_stack_avma)
			return true;
	return false;
}

static void consider_process(struct family *family, pid_t pid, bool just_born)
{
	struct proc_stat stat;
	if (pid == getpid() || !proc_read_stat(pid, pid, &stat))
		return;
	bool adopted = is_adopted(family, pid, &stat);
	if (adopted && task_has_ended(&stat))
		waitpid(pid, NULL, WNOHANG);
	if (adopted || watchlist_find_process(family->watchlist, stat.parent) ||
	    (just_born && !family->adopts && is_stray(family, pid, &stat)))
		add_threads(family, pid, true);
}

static bool follows_forks(const struct family *family)
{
	return target_follows_children(family->target) || family->target->cgroup_fd >= 0;
}

// Returns false if nothing has this id.
static bool consider_id(struct family *family, pid_t id)
{
	long long pid;
	if (!proc_status_number(id, "Tgid", &pid))
		return false;
	if (watchlist_find_process(family->watchlist, (pid_t)pid)) {
		// An exec by another thread brings back a main thread that was seen to end.
		add_thread(family, (pid_t)pid, (pid_t)pid, true);
		add_thread(family, (pid_t)pid, id, true);
	} else if (pid == id && follows_forks(family)) {
		consider_process(family, id, true);
	}
	return true;
}

// An id is handed out before its task shows in /proc, and a busy machine can put much time between
// the two. Most ids that do not show have ended already, so each is tried only a few times.
static void consider_unborn(struct family *family, int64_t now_ns)
{
	size_t kept = 0;
	vec_for_each(unborn, &family->unborn) {
		int64_t age_ns = now_ns - unborn->since_ns;
		if (age_ns >= unborn->next_age_ns) {
			if (consider_id(family, unborn->id) || age_ns > LONGEST_BIRTH_NS)
				continue;
			unborn->next_age_ns = 3 * age_ns;
		}
		family->unborn.items[kept++] = *unborn;
	}
	family->unborn.count = kept;
}

static void consider_new_ids(struct family *family)
{
	int64_t now_ns = clock_now_ns();
	consider_unborn(family, now_ns);
	pid_t id = family->newest_id;
	family->newest_id = read_newest_id(family);
	if (family->newest_id < id || family->newest_id - id > MOST_NEW_IDS) {
		family->next_census_ns = 0;
		return;
	}
	while (id++ < family->newest_id)
		if (!consider_id(family, id) && family->unborn.count < MOST_NEW_IDS)
			vec_push(&family->unborn, (struct unborn_id){ id, now_ns });
}

// Processes also join and leave a cgroup without being born or ending.
static void take_cgroup_census(struct family *family)
{
	AUTO_VEC struct pid_list members = {};
	target_list_processes(family->target, &members);
	for (size_t i = family->watchlist->processes.count; i-- > 0;)
		if (!pid_list_contains(&members, family->watchlist->processes.items[i]->pid))
			watchlist_remove_process(family->watchlist,
						 family->watchlist->processes.items[i]);
	vec_for_each(pid, &members)
		if (*pid != getpid() && !watchlist_find_process(family->watchlist, *pid))
			add_threads(family, *pid, false);
}

static void take_census(struct family *family)
{
	int64_t cpu_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	for (size_t i = 0; i < family->watchlist->processes.count; i++)
		add_threads(family, family->watchlist->processes.items[i]->pid, true);
	AUTO_VEC struct pid_list everyone = {};
	if (family->target->cgroup_fd >= 0)
		take_cgroup_census(family);
	else if (follows_forks(family))
		proc_list_processes(&everyone);
	vec_for_each(pid, &everyone)
		if (!watchlist_find_process(family->watchlist, *pid))
			consider_process(family, *pid, false);
	int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
	family->next_census_ns =
		clock_now_ns() + (family->newest_id
					  ? MAX(CENSUS_INTERVAL_NS, REST_AFTER_CENSUS * cost_ns)
					  : REST_AFTER_CENSUS_WITHOUT_IDS * cost_ns);
}

static void remove_ended(struct family *family)
{
	for (size_t i = family->watchlist->processes.count; i-- > 0;) {
		struct watched_process *process = family->watchlist->processes.items[i];
		pid_t pid = process->pid;
		if (process->threads.count > 0)
			continue;
		// A thread may have outlived all those known, or be changing its id during the
		// search.
		struct proc_stat stat;
		if (proc_read_stat(pid, pid, &stat) && stat.start_ticks == process->start_ticks) {
			add_threads(family, pid, true);
			add_thread(family, pid, pid, true);
		}
		if (process->threads.count > 0)
			continue;
		watchlist_remove_process(family->watchlist, process);
		if (proc_read_stat(pid, pid, &stat) && is_adopted(family, pid, &stat))
			waitpid(pid, NULL, WNOHANG);
	}
}

void family_update(struct family *family)
{
	if (family->target->spec->tids.count == 0) {
		if (family->newest_id)
			consider_new_ids(family);
		if (clock_now_ns() >= family->next_census_ns)
			take_census(family);
	}
	remove_ended(family);
}

static void *do_nothing(void *argument)
{
	return NULL;
}

// Container runtimes may show a copy of /proc/loadavg that stands still.
static pid_t read_newest_id_if_live(const struct family *family)
{
	pid_t before = read_newest_id(family);
	pthread_t thread;
	AUTO_ERROR struct error *error = thread_start("cprof-test", do_nothing, NULL, &thread);
	if (!error)
		pthread_join(thread, NULL);
	pid_t after = read_newest_id(family);
	return after != before ? after : 0;
}

void family_start(struct family *family)
{
	family->adopts = family->adopts && family->target->launch &&
			 target_follows_children(family->target) &&
			 prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
	family->loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	family->newest_id = read_newest_id_if_live(family);
	family->next_census_ns = family->newest_id ? clock_now_ns() + CENSUS_INTERVAL_NS : 0;
	AUTO_VEC struct pid_list pids = {};
	target_list_processes(family->target, &pids);
	vec_for_each(pid, &pids)
		if (*pid != getpid())
			add_threads(family, *pid, false);
}

void family_deinit(struct family *family)
{
	if (family->adopts)
		prctl(PR_SET_CHILD_SUBREAPER, 0);
	close_fd(&family->loadavg_fd);
	vec_free(&family->unborn);
	vec_free(&family->helpers);
}
