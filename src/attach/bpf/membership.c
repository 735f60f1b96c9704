// SPDX-License-Identifier: MIT
#include "attach/bpf/membership.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/stat.h>

#include "attach/kernel/kernel_types.h"
#include "attach/kernel/loader.h"
#include "attach/kernel/records.h"
#include "attach/shortage.h"
#include "base/log.h"
#include "base/text.h"
#include "sampler.skel.h"

enum {
	// A pass is needed for each generation whose pid is lower than its parent's.
	MAX_PASSES = 32,
};

static enum target_scope scope_of(const struct target *target)
{
	if (target->spec->all)
		return SCOPE_ALL;
	if (target->cgroup)
		return SCOPE_CGROUP;
	return target->spec->tids.count > 0 ? SCOPE_THREADS : SCOPE_PROCESSES;
}

// A cgroup's inode number is its id. Returns whether its parent is a new one.
static bool identify_cgroup(struct sampler_bpf *programs, const char *path)
{
	AUTO_FREE char *parent_path = xasprintf("%s/..", path);
	struct stat cgroup, parent;
	if (stat(path, &cgroup) != 0 || stat(parent_path, &parent) != 0)
		return false;
	uint64_t parent_id = parent.st_dev == cgroup.st_dev ? parent.st_ino : 0;
	bool has_moved = programs->bss->cgroup_parent_id != parent_id;
	programs->bss->cgroup_id = cgroup.st_ino;
	programs->bss->cgroup_parent_id = parent_id;
	return has_moved;
}

struct error *membership_configure(struct sampler_bpf *programs, const struct target *target)
{
	struct stat namespace;
	if (stat("/proc/self/ns/pid", &namespace) != 0)
		return error_remedy(error_os(errno, "cannot read /proc/self/ns/pid"),
				    "mount /proc");
	enum target_scope scope = scope_of(target);
	programs->rodata->own_namespace_inode = namespace.st_ino;
	programs->rodata->own_pid = getpid();
	programs->rodata->scope = scope;
	programs->rodata->follows_children = target_follows_children(target);
	bpf_map__set_max_entries(programs->maps.wanted_threads, MAX(target->spec->tids.count, 1));

	bpf_program__set_autoload(programs->progs.review_tasks,
				  !target->launch || scope != SCOPE_PROCESSES);
	bpf_program__set_autoload(programs->progs.on_new_task, scope != SCOPE_THREADS);
	bpf_program__set_autoload(programs->progs.on_cgroup_move, scope == SCOPE_CGROUP);
	if (scope == SCOPE_CGROUP) {
		AUTO_FREE char *path = realpath(target->cgroup, NULL);
		if (!path)
			return error_os(errno, "cannot find the cgroup %s", target->cgroup);
		text_copy((char *)programs->rodata->cgroup_name, CGROUP_NAME_BYTES,
			  text_basename(path));
		identify_cgroup(programs, path);
	}
	return NULL;
}

struct error *membership_attach(struct sampler_bpf *programs, const struct target *target)
{
	vec_for_each(tid, &target->spec->tids) {
		int map_fd = bpf_map__fd(programs->maps.wanted_threads);
		if (bpf_map_update_elem(map_fd, tid, tid, BPF_ANY) != 0)
			return loader_error(errno, "list the threads for BPF");
	}
	vec_for_each(process, &target->processes) {
		if (process->pidfd >= 0)
			continue;
		const char *remedy = shortage_remedy(0);
		return error_remedy(error_new("cannot open a pidfd for pid %d", process->pid), "%s",
				    remedy ? remedy : "allow the pidfd_open call");
	}
	TRY(loader_attach(programs->progs.on_new_task, &programs->links.on_new_task));
	TRY(loader_attach(programs->progs.on_cgroup_move, &programs->links.on_cgroup_move));
	return loader_attach(programs->progs.review_tasks, &programs->links.review_tasks);
}

// A command seldom needs a scan, so its recording starts without the iterator. This takes one from
// a second instance that has all the first one's maps, and so its settings too.
static struct error *load_iterator(struct sampler_bpf *programs)
{
	SCOPED(kernel_types_deinit) struct kernel_types types = {};
	struct sampler_bpf *twin = sampler_bpf__open_opts(kernel_types_init(&types));
	if (!twin)
		return loader_error(errno, "open the BPF programs");
	kernel_types_narrow(&types, twin->obj);
	struct bpf_program *program;
	bpf_object__for_each_program(program, twin->obj)
		bpf_program__set_autoload(program, program == twin->progs.review_tasks);
	int result = 0;
	for (int i = 0; i < twin->skeleton->map_cnt && result == 0; i++) {
		struct bpf_map *map = *twin->skeleton->maps[i].map;
		int fd = bpf_map__fd(*programs->skeleton->maps[i].map);
		result = bpf_map__autocreate(*programs->skeleton->maps[i].map)
				 ? bpf_map__reuse_fd(map, fd)
				 : bpf_map__set_autocreate(map, false);
	}
	result = result ?: bpf_object__load(twin->obj);
	struct error *error =
		result < 0 ? loader_load_error(-result, "load the BPF programs")
			   : loader_attach(twin->progs.review_tasks, &programs->links.review_tasks);
	sampler_bpf__destroy(twin);
	return error;
}

static int scan(struct sampler_bpf *programs)
{
	for (int pass = 0; pass < MAX_PASSES; pass++) {
		programs->bss->tasks_changed = 0;
		int result = loader_iterate(bpf_link__fd(programs->links.review_tasks));
		if (result < 0 || programs->bss->tasks_changed == 0)
			return result;
	}
	return 0;
}

struct error *membership_mark_existing(struct sampler_bpf *programs, const struct target *target)
{
	vec_for_each(process, &target->processes) {
		struct traced_task mark = {
			.pid = process->pid,
			.tid = process->pid,
			.is_member = target->launch != NULL,
		};
		// ENOENT means that it has just ended, and EEXIST that it was named twice.
		int result = bpf_map_update_elem(bpf_map__fd(programs->maps.traced_tasks),
						 &process->pidfd, &mark, BPF_NOEXIST);
		if (result < 0 && result != -ENOENT && result != -EEXIST)
			return loader_error(-result, "mark the target for BPF");
	}
	int result = target->launch ? 0 : scan(programs);
	return result < 0 ? loader_error(-result, "list the target's threads") : NULL;
}

void membership_check_births(struct sampler_bpf *programs, uint64_t *missed)
{
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	if (!programs->links.on_new_task ||
	    bpf_obj_get_info_by_fd(bpf_program__fd(programs->progs.on_new_task), &info, &size) != 0)
		return;
	if (info.recursion_misses > *missed)
		programs->bss->needs_scan = true;
	*missed = info.recursion_misses;
}

void membership_update(struct sampler_bpf *programs, const struct target *target)
{
	bool has_moved =
		scope_of(target) == SCOPE_CGROUP && identify_cgroup(programs, target->cgroup);
	if (!__atomic_exchange_n(&programs->bss->needs_scan, false, __ATOMIC_ACQ_REL) && !has_moved)
		return;
	if (!programs->links.review_tasks)
		log_as_warning(error_prefix(load_iterator(programs), "new threads may be missing"));
	if (programs->links.review_tasks)
		scan(programs);
}
