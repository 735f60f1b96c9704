// SPDX-License-Identifier: MIT
#include "probe/place/process.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "probe/place/ifunc.h"
#include "proc/proc.h"

enum {
	PF_EXITING = 0x4,
	PF_SIGNALED = 0x400,
};

// When a process exits, its other threads get SIGKILL, and may wait long for a CPU to die on.
static bool thread_is_alive(pid_t pid, pid_t tid)
{
	struct proc_stat stat;
	return proc_read_stat(pid, tid, &stat) && !(stat.flags & (PF_EXITING | PF_SIGNALED)) &&
	       !(stat.pending_signals & 1U << (SIGKILL - 1));
}

// The main thread if possible, else the oldest, or 0.
static pid_t choose_anchor(pid_t pid, pid_t leaving_tid)
{
	AUTO_VEC struct pid_list tids = {};
	proc_list_threads(pid, &tids);
	vec_for_each(tid, &tids)
		if (*tid != leaving_tid && thread_is_alive(pid, *tid))
			return *tid;
	return 0;
}

static struct probe_removal *probe_removal_of(const struct placing *placing)
{
	return placing->catalog->programs->probe_removal;
}

// The kernel gives out the lowest number that is free.
static bool has_spare_descriptors(void)
{
	AUTO_CLOSE int lowest = eventfd(0, EFD_CLOEXEC);
	int limit = getdtablesize();
	return lowest >= 0 && lowest < limit - MIN(limit / 4, SPARE_DESCRIPTORS);
}

// Processes can end faster than the kernel removes their probes, and each hit runs through those.
static bool make_room(struct placing *placing)
{
	struct probe_removal *probe_removal = probe_removal_of(placing);
	size_t most = placing->catalog->programs->kind == UPROBE_PERF ? LIMIT_CLOSING_PERF_LINKS
								      : LIMIT_CLOSING_LINKS;
	while ((probe_removal_backlog(probe_removal) > most || !has_spare_descriptors()) &&
	       !placing->catalog->link.should_stop &&
	       probe_removal_wait_for_one(probe_removal, clock_now_ns() + NS_PER_SECOND))
		thread_hold_reassure(placing->catalog->link.thread_hold);
	struct shared_notes *shared_notes = placing->catalog->shared_notes;
	if (!placing->free_slots.count && placing->slots_used == LIMIT_PROBED_PROCESSES)
		shared_notes_add(
			shared_notes,
			"there were more than %d processes at once, and the rest were not probed",
			LIMIT_PROBED_PROCESSES);
	else if (!has_spare_descriptors())
		shared_notes_add(shared_notes,
				 "%d descriptors are too few for so many processes at once, and "
				 "the rest were not probed; raise 'ulimit -n'",
				 getdtablesize());
	else
		return true;
	shared_notes_add_excess(shared_notes, EXCESS_PROCESSES, 1);
	return false;
}

struct process_probes *process_probes_create(struct placing *placing, pid_t pid)
{
	struct target_process pinned;
	if (!make_room(placing) || !target_process_pin(pid, &pinned))
		return NULL;
	struct process_probes *process = xmalloc(sizeof(*process));
	*process = (struct process_probes){
		.placing = placing,
		.pinned = pinned,
		.slot = placing->free_slots.count
				? placing->free_slots.items[--placing->free_slots.count]
				: placing->slots_used++,
		.generation = ++placing->last_generation,
		.anchor = choose_anchor(pid, 0),
	};
	*process_probes_shared(process) = (struct probed_process){ .pid = pid };
	return process;
}

void process_probes_destroy(struct process_probes *process)
{
	struct placing *placing = process->placing;
	SHARED_WRITE(process_probes_shared(process)->generation, 0);
	probe_removal_take(probe_removal_of(placing), &process->links);
	probe_removal_take(probe_removal_of(placing), &process->replaced_links);
	vec_push(&placing->free_slots, process->slot);
	close_fd(&process->pinned.pidfd);
	map_deinit(&process->attached);
	map_deinit(&process->plans);
	free(process);
}

static size_t count_attached(const struct process_probes *process, const struct file_probes *plan)
{
	const struct map_entry *entry = map_find(&process->attached, (uintptr_t)plan);
	return entry ? entry->value : 0;
}

// The kernel reads each probe's page, and nothing could end its wait for a server.
static bool fetch_pages(const struct probed_file *file, const struct uprobe *probes, size_t count)
{
	uint64_t page = UINT64_MAX;
	for (size_t i = 0; i < count && !target_file_is_local(file->file); i++) {
		uint8_t byte;
		if (page != probes[i].file_offset / getpagesize())
			target_file_read(file->file, &byte, 1, probes[i].file_offset);
		page = probes[i].file_offset / getpagesize();
	}
	return !target_file_is_lost(file->file);
}

static bool attach_rest(struct process_probes *process, const struct file_probes *plan,
			const struct probed_file *file)
{
	struct catalog *catalog = process->placing->catalog;
	size_t first = count_attached(process, plan), count = plan->probes.count - first;
	if (count == 0)
		return false;
	map_insert(&process->attached, (uintptr_t)plan, NULL)->value = plan->probes.count;
	AUTO_FREE struct uprobe *probes =
		xmemdup(plan->probes.items + first, count * sizeof(*probes));
	for (size_t i = 0; i < count; i++)
		probes[i].cookie = COOKIE(process->slot, process->generation, probes[i].cookie);
	if (!fetch_pages(file, probes, count)) {
		shared_notes_add(catalog->shared_notes,
				 "nothing in %s is probed: " FILE_SYSTEM_HANGS, plan->path);
		return false;
	}
	enum uprobe_kind kind =
		process->anchor == process->pinned.pid ? catalog->programs->kind : UPROBE_PERF;
	struct uprobe_request request = { kind, probe_programs_fd(catalog->programs, kind),
					  target_file_fd(file->file), process->anchor,
					  process->placing->catalog->link.thread_hold };
	int result = request.program_fd < 0
			     ? request.program_fd
			     : uprobe_attach(&request, probes, count, &process->links);
	if (result < 0 && result != -ESRCH)
		shared_notes_add(catalog->shared_notes,
				 "a probe could not be placed in %s, so counts are too low: %s",
				 plan->path, strerror(-result));
	return true;
}

static void note_unprobed(struct process_probes *process, const struct probe_spec *spec)
{
	shared_notes_add(process->placing->catalog->shared_notes,
			 "'%s' leads to code that is in no file, such as the vDSO, so it is not "
			 "counted",
			 spec->text);
}

static void add_requested(struct process_probes *process, const struct mapped_files *files,
			  const struct probe_request *request)
{
	struct catalog *catalog = process->placing->catalog;
	const struct mapping_info *mapping = mapped_files_find(files, request->address);
	SCOPED(probed_file_close) struct probed_file file = {};
	if (mapping)
		error_free(mapped_files_open(files, mapping, &file));
	uint64_t file_offset = mapping ? mapped_file_offset(mapping, request->address) : 0;
	uint32_t ifunc = catalog->sites.items[request->site].name;
	if (request->kind == REQUEST_RETURN_SITE && file.file)
		catalog_add_return_site(catalog, &file, request->site, file_offset);
	else if (request->kind == REQUEST_IMPLEMENTATION && file.file)
		catalog_add_implementation(catalog, &file, ifunc, file_offset, false);
	else if (request->kind == REQUEST_IMPLEMENTATION && !mapping)
		note_unprobed(process, catalog->ifuncs.items[ifunc].spec);
}

static void find_ifunc_choices(struct catalog *catalog, const struct mapped_files *files,
			       const struct mapping_info *home, const struct probed_file *file)
{
	const struct file_probes *plan = catalog_probes(catalog, file);
	for (size_t i = 0; plan->has_ifuncs && i < catalog->ifuncs.count; i++)
		if (catalog->ifuncs.items[i].home == plan && !catalog->ifuncs.items[i].is_resolved)
			ifunc_add_choice(catalog, i, files, home, file);
}

static uint64_t mapping_key(const struct mapping_info *mapping)
{
	const uint64_t facts[] = { mapping->start_avma, mapping->end_avma, mapping->device,
				   mapping->inode };
	return hash_bytes(facts, sizeof(facts));
}

// Returns the mapping's plan, or NULL.
static struct file_probes *update_mapping(struct process_probes *process,
					  const struct mapped_files *files,
					  const struct mapping_info *mapping, bool *has_added)
{
	struct catalog *catalog = process->placing->catalog;
	struct file_probes *plan = map_get_pointer(&process->plans, mapping_key(mapping));
	if (plan && count_attached(process, plan) == plan->probes.count)
		return plan;
	SCOPED(probed_file_close) struct probed_file file;
	AUTO_ERROR struct error *error = mapped_files_open(files, mapping, &file);
	if (error) {
		if (thread_is_alive(process->pinned.pid, files->task))
			shared_notes_add(catalog->shared_notes, "%s", error->message);
		return NULL;
	}
	if (!plan) {
		recogniser_add_code(&catalog->programs->recogniser, mapping->start_avma,
				    mapping->end_avma);
		plan = catalog_probes(catalog, &file);
		// The resolvers are probed first, so that no choice falls between the two.
		*has_added |= attach_rest(process, plan, &file);
		find_ifunc_choices(catalog, files, mapping, &file);
	}
	*has_added |= attach_rest(process, plan, &file);
	return plan;
}

static void check_for_allocator(const struct process_probes *process,
				const struct mapped_files *files)
{
	struct catalog *catalog = process->placing->catalog;
	if (!files->count || catalog->has_failed || !options_trace_allocations(catalog->options))
		return;
	map_for_each(entry, &process->plans) {
		const struct file_probes *plan = entry->pointer;
		if (plan->has_allocator || plan->has_loader)
			return;
	}
	shared_notes_add(catalog->shared_notes,
			 "no allocator is recognised in %s, so its allocations are not counted; "
			 "a static program needs its symbols",
			 files->items[0].path);
}

static bool update_from(struct process_probes *process, const struct mapped_files *files)
{
	// An inode's number is used again once its file is gone, so what was unmapped is forgotten.
	struct map plans = {};
	bool has_added = false, has_all = true;
	vec_for_each(mapping, files) {
		struct file_probes *plan = update_mapping(process, files, mapping, &has_added);
		if (plan)
			map_insert(&plans, mapping_key(mapping), NULL)->pointer = plan;
		has_all &= plan != NULL;
	}
	map_deinit(&process->plans);
	process->plans = plans;
	if (has_all)
		check_for_allocator(process, files);
	SHARED_WRITE(process_probes_shared(process)->generation, process->generation);
	return has_added;
}

bool process_probes_update(struct process_probes *process)
{
	SCOPED(mapped_files_deinit) struct mapped_files files;
	mapped_files_read(&files, process->pinned.pid);
	return update_from(process, &files);
}

bool process_probes_answer(struct process_probes *process, const struct probe_request *request)
{
	struct catalog *catalog = process->placing->catalog;
	SCOPED(mapped_files_deinit) struct mapped_files files;
	mapped_files_read(&files, process->pinned.pid);
	if (request->kind != REQUEST_LOOK && files.count)
		add_requested(process, &files, request);
	bool has_added = update_from(process, &files);
	probe_programs_answered(catalog->programs, request);
	return has_added;
}

void process_probes_exec(struct process_probes *process)
{
	SHARED_WRITE(process_probes_shared(process)->awaits_exec, false);
	map_clear(&process->plans);
}

void process_probes_add_file(struct process_probes *process, const char *path)
{
	SCOPED(probed_file_close) struct probed_file file;
	if (probed_file_open(path, &file))
		attach_rest(process, catalog_probes(process->placing->catalog, &file), &file);
	SHARED_WRITE(process_probes_shared(process)->generation, process->generation);
}

bool process_probes_anchor_is_alive(const struct process_probes *process)
{
	return thread_is_alive(process->pinned.pid, process->anchor);
}

void process_probes_move(struct process_probes *process, pid_t leaving_tid)
{
	process->anchor = choose_anchor(process->pinned.pid, leaving_tid);
	if (!process->anchor)
		return;
	// The old probes go on counting until the new generation is whole.
	vec_for_each(link, &process->links)
		vec_push(&process->replaced_links, *link);
	process->links.count = 0;
	process->generation = ++process->placing->last_generation;
	map_clear(&process->attached);
	process_probes_update(process);
}
