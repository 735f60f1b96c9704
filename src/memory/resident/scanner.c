// SPDX-License-Identifier: MIT
#include "memory/resident/scanner.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/thread.h"
#include "memory/resident/sharing.h"

#define SHORTEST_PAUSE_NS (100 * NS_PER_MS)
// Pages may change places while the kernel's totals stay as they are.
#define LONGEST_TRUST_NS (5 * NS_PER_SECOND)
// A process that ends this shortly before the recording stays in it.
#define LAST_MOMENT_NS NS_PER_SECOND

enum {
	// The pause after a scan is this many times what it cost.
	PAUSE_PER_COST = 40,
};

struct scanned_process {
	pid_t pid, parent; // `parent` only until an exec
	uint64_t birth;	   // counts up
	bool is_from_before;
	int64_t exit_ns; // or 0
	uint64_t kernel_pages;
	bool has_map;
	struct page_map map; // during a scan
	struct claims claims;
	struct page_owners owners;
};

struct news_list {
	struct memory_news *items;
	size_t count, capacity;
};

struct scanner {
	pthread_t thread;
	struct news_list told; // the loop's own

	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool is_busy, should_end;
	int64_t due_ns;
	struct resident_changes finished;

	// The thread's own while it is busy.
	struct news_list news;
	int64_t time_ns;
	bool guesses_moves, must_read;
	struct page_map_reader reader;
	struct map processes;
	uint64_t births;
	int64_t read_ns;
	struct resident_changes changes;
};

static void collect_changes(struct scanner *scanner, struct scanned_process *process,
			    int64_t time_ns)
{
	map_for_each(entry, &process->owners.changes) {
		struct resident_change change = { time_ns, (int64_t)entry->value, process->pid,
						  entry->key };
		if (change.owner & OWNER_MARKS)
			change.mapping =
				strtab_get(&scanner->reader.names, change.owner & ~OWNER_MARKS);
		if (change.pages)
			vec_push(&scanner->changes, change);
	}
	map_deinit(&process->owners.changes);
}

static void free_process(struct scanned_process *process)
{
	claims_deinit(&process->claims);
	page_owners_deinit(&process->owners);
	free(process);
}

static void drop_process(struct scanner *scanner, pid_t pid, int64_t time_ns)
{
	struct scanned_process *process = map_get_pointer(&scanner->processes, pid);
	if (!process)
		return;
	page_owners_release_all(&process->owners);
	collect_changes(scanner, process, time_ns);
	map_remove(&scanner->processes, pid);
	free_process(process);
}

static void add_process(struct scanner *scanner, const struct memory_news *news)
{
	drop_process(scanner, news->pid, news->time_ns);
	struct scanned_process *process = xcalloc(1, sizeof(*process));
	*process = (struct scanned_process){
		.pid = news->pid,
		.parent = news->kind == NEWS_FORK ? news->parent : 0,
		.birth = scanner->births++,
		.is_from_before = news->kind == NEWS_FOUND,
	};
	map_insert(&scanner->processes, news->pid, NULL)->pointer = process;
}

static void apply_news(struct scanner *scanner, const struct memory_news *news)
{
	struct scanned_process *process = map_get_pointer(&scanner->processes, news->pid);
	if (news->kind <= NEWS_EXEC) {
		add_process(scanner, news);
	} else if (!process || process->exit_ns) {
		return;
	} else if (news->kind == NEWS_FAULT) {
		claims_add(&process->claims, news->claim);
	} else if (news->kind == NEWS_MOVE) {
		claims_move(&process->claims, news->range.from_page, news->range.page,
			    news->range.count);
		page_owners_move(&process->owners, news->range.from_page, news->range.page,
				 news->range.count);
	} else if (news->kind != NEWS_EXIT) {
		claims_fill(&process->claims, &process->owners, news->range.page, news->range.count,
			    news->range.owner, news->kind == NEWS_NEW_RANGE);
	} else {
		process->exit_ns = news->time_ns;
		claims_presume(&process->claims, &process->owners);
		collect_changes(scanner, process, news->time_ns);
	}
}

static int compare_births(const void *a, const void *b)
{
	return COMPARE((*(struct scanned_process *const *)a)->birth,
		       (*(struct scanned_process *const *)b)->birth);
}

static bool has_expired(const struct scanner *scanner, const struct scanned_process *process)
{
	return process->exit_ns && scanner->time_ns - process->exit_ns > LAST_MOMENT_NS;
}

static bool has_changed(const struct scanner *scanner, struct scanned_process *process)
{
	struct resident_size size = {};
	if (process->exit_ns || !resident_size_read(process->pid, &size))
		return has_expired(scanner, process);
	bool differs = process->kernel_pages != resident_size_pages(&size);
	process->kernel_pages = resident_size_pages(&size);
	return differs || process->claims.list.count || process->claims.unmatched.count;
}

static void read_map(struct scanner *scanner, struct scanned_process *process)
{
	// What it has from a parent that has just ended still counts there.
	const struct scanned_process *parent =
		map_get_pointer(&scanner->processes, process->parent);
	if (process->exit_ns || (parent && parent->exit_ns && !has_expired(scanner, parent)))
		return;
	AUTO_VEC struct block_list likely_blocks = {};
	map_for_each(block, &process->owners.blocks)
		vec_push(&likely_blocks, block->key);
	vec_for_each(claim, &process->claims.list)
		vec_push(&likely_blocks, claim->page / BLOCK_PAGES);
	process->has_map =
		page_map_read(&scanner->reader, process->pid, &likely_blocks, &process->map);
}

static void update_owners(struct scanner *scanner, struct scanned_process *process)
{
	page_owners_match(&process->owners, &process->map);
	claims_settle(&process->claims, &process->owners, &process->map, scanner->guesses_moves);
	const struct scanned_process *parent =
		map_get_pointer(&scanner->processes, process->parent);
	if (parent && parent->birth < process->birth)
		page_owners_inherit(&process->owners, &parent->owners);
	if (process->is_from_before)
		page_owners_mark_before(&process->owners);
	process->is_from_before = false;
	collect_changes(scanner, process, scanner->time_ns);
}

static void scan(struct scanner *scanner)
{
	bool is_stale = scanner->news.count || scanner->must_read ||
			scanner->time_ns - scanner->read_ns > LONGEST_TRUST_NS;
	vec_for_each(news, &scanner->news)
		apply_news(scanner, news);
	vec_free(&scanner->news);
	AUTO_VEC VEC(struct scanned_process *) processes = {};
	map_for_each(entry, &scanner->processes) {
		vec_push(&processes, entry->pointer);
		is_stale |= has_changed(scanner, entry->pointer);
	}
	if (!is_stale)
		return;
	// A change in one process may change which of its pages another shares, so all are read.
	scanner->read_ns = scanner->time_ns;
	scanner->must_read = false;
	vec_sort(&processes, compare_births);
	SCOPED(sharing_deinit) struct sharing sharing = {};
	vec_for_each(process, &processes) {
		read_map(scanner, *process);
		sharing_count(&sharing, &(*process)->map, &(*process)->owners, true);
	}
	vec_for_each(process, &processes) {
		sharing_count(&sharing, &(*process)->map, &(*process)->owners, false);
		if ((*process)->has_map)
			update_owners(scanner, *process);
		(*process)->has_map = false;
		page_map_deinit(&(*process)->map);
	}
	vec_for_each(process, &processes)
		if (has_expired(scanner, *process))
			drop_process(scanner, (*process)->pid, scanner->time_ns);
}

static void free_scanner(struct scanner *scanner)
{
	map_for_each(entry, &scanner->processes)
		free_process(entry->pointer);
	map_deinit(&scanner->processes);
	page_map_reader_deinit(&scanner->reader);
	vec_free(&scanner->told);
	vec_free(&scanner->news);
	vec_free(&scanner->changes);
	vec_free(&scanner->finished);
	free(scanner);
}

static void *run(void *argument)
{
	struct scanner *scanner = argument;
	pthread_mutex_lock(&scanner->lock);
	while (!scanner->should_end) {
		if (!scanner->is_busy) {
			pthread_cond_wait(&scanner->changed, &scanner->lock);
			continue;
		}
		pthread_mutex_unlock(&scanner->lock);
		int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		scan(scanner);
		cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		pthread_mutex_lock(&scanner->lock);
		vec_for_each(change, &scanner->changes)
			vec_push(&scanner->finished, *change);
		scanner->changes.count = 0;
		scanner->due_ns =
			scanner->time_ns + MAX(SHORTEST_PAUSE_NS, PAUSE_PER_COST * cpu_ns);
		scanner->is_busy = false;
		pthread_cond_broadcast(&scanner->changed);
	}
	pthread_mutex_unlock(&scanner->lock);
	return NULL;
}

struct error *scanner_create(bool guess_moves, struct scanner **result)
{
	struct scanner *scanner = xcalloc(1, sizeof(*scanner));
	pthread_mutex_init(&scanner->lock, NULL);
	pthread_cond_init(&scanner->changed, NULL);
	scanner->guesses_moves = guess_moves;
	page_map_reader_init(&scanner->reader);
	struct error *error = thread_start("cprof-pages", run, scanner, &scanner->thread);
	if (error)
		free_scanner(scanner);
	else
		*result = scanner;
	return error;
}

void scanner_destroy(struct scanner *scanner)
{
	if (!scanner)
		return;
	pthread_mutex_lock(&scanner->lock);
	scanner->should_end = true;
	bool is_stuck = scanner->is_busy;
	pthread_cond_broadcast(&scanner->changed);
	pthread_mutex_unlock(&scanner->lock);
	if (is_stuck) {
		pthread_detach(scanner->thread);
		return;
	}
	pthread_join(scanner->thread, NULL);
	free_scanner(scanner);
}

bool scanner_tell(struct scanner *scanner, const struct memory_news *news)
{
	if (scanner->told.count >= LIMIT_WAITING_NEWS && news->kind >= NEWS_FAULT)
		return false;
	vec_push(&scanner->told, *news);
	return true;
}

// With the lock held and the thread idle.
static void begin_scan(struct scanner *scanner, int64_t time_ns)
{
	scanner->news = scanner->told;
	scanner->told = (struct news_list){};
	scanner->time_ns = time_ns;
	scanner->is_busy = true;
	pthread_cond_broadcast(&scanner->changed);
}

int64_t scanner_poke(struct scanner *scanner, int64_t time_ns)
{
	pthread_mutex_lock(&scanner->lock);
	if (!scanner->is_busy &&
	    (time_ns >= scanner->due_ns || scanner->told.count > LIMIT_WAITING_NEWS / 2))
		begin_scan(scanner, time_ns);
	int64_t due_ns = scanner->is_busy ? time_ns + SHORTEST_PAUSE_NS : scanner->due_ns;
	pthread_mutex_unlock(&scanner->lock);
	return due_ns;
}

static bool wait_until_idle(struct scanner *scanner, const struct timespec *deadline)
{
	while (scanner->is_busy && pthread_cond_clockwait(&scanner->changed, &scanner->lock,
							  CLOCK_MONOTONIC, deadline) == 0)
		;
	return !scanner->is_busy;
}

bool scanner_catch_up(struct scanner *scanner, int64_t time_ns, int64_t patience_ns)
{
	struct timespec deadline = clock_deadline(clock_now_ns() + patience_ns);
	pthread_mutex_lock(&scanner->lock);
	if (wait_until_idle(scanner, &deadline)) {
		scanner->must_read = true;
		begin_scan(scanner, time_ns);
	}
	bool is_done = wait_until_idle(scanner, &deadline);
	pthread_mutex_unlock(&scanner->lock);
	return is_done;
}

void scanner_take(struct scanner *scanner, struct resident_changes *changes)
{
	pthread_mutex_lock(&scanner->lock);
	vec_for_each(change, &scanner->finished)
		vec_push(changes, *change);
	scanner->finished.count = 0;
	pthread_mutex_unlock(&scanner->lock);
}
