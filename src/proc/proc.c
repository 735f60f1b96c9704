// SPDX-License-Identifier: MIT
#include "proc/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

// Field numbers of /proc/PID/stat, as proc(5) counts them.
enum {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_USER = 14,
	STAT_SYSTEM = 15,
	STAT_CHILDREN_USER = 16,
	STAT_CHILDREN_SYSTEM = 17,
	STAT_START = 22,
	STAT_START_STACK = 28,
	STAT_PENDING_SIGNALS = 31,
};

enum {
	STAT_BYTES = 1024, // those fields at their widest
};

bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *stat)
{
	char path[64], line[STAT_BYTES] = "";
	if (tid)
		snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, tid);
	else
		snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	// It is polled, and comes whole from one read.
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || TEMP_FAILURE_RETRY(read(fd, line, sizeof(line) - 1)) < 0)
		return false;
	// The name may itself hold brackets, spaces and newlines.
	char *name = strchr(line, '(');
	char *name_end = name ? strrchr(name, ')') : NULL;
	if (!name_end || strlen(name_end) < 4)
		return false;
	*name_end = '\0';
	uint64_t fields[STAT_PENDING_SIGNALS + 1];
	char *next = name_end + 3;
	for (size_t i = STAT_PARENT; i < ARRAY_SIZE(fields); i++)
		fields[i] = strtoull(next, &next, 10);
	int64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
	*stat = (struct proc_stat){
		.state = name_end[2],
		.parent = fields[STAT_PARENT],
		.flags = fields[STAT_FLAGS],
		.user_ns = fields[STAT_USER] * tick_ns,
		.system_ns = fields[STAT_SYSTEM] * tick_ns,
		.children_user_ns = fields[STAT_CHILDREN_USER] * tick_ns,
		.children_system_ns = fields[STAT_CHILDREN_SYSTEM] * tick_ns,
		.start_ticks = fields[STAT_START],
		.start_stack_avma = fields[STAT_START_STACK],
		.pending_signals = fields[STAT_PENDING_SIGNALS],
	};
	text_copy(stat->name, sizeof(stat->name), name + 1);
	return true;
}

bool proc_read_live_stat(pid_t pid, pid_t tid, struct proc_stat *stat)
{
	return proc_read_stat(pid, tid, stat) && !task_has_ended(stat);
}

bool proc_thread_is_alive(pid_t pid, pid_t tid)
{
	struct proc_stat stat;
	return proc_read_live_stat(pid, tid, &stat);
}

bool proc_status_number(pid_t tid, const char *key, long long *value)
{
	SCOPED(buffer_deinit) struct buffer contents = {};
	if (file_read_system(&contents, "/proc/%d/status", tid) < 0)
		return false;
	AUTO_FREE char *label = xasprintf("\n%s:", key);
	const char *line = strstr(buffer_text(&contents), label);
	if (line)
		*value = strtoll(line + strlen(label), NULL, 10);
	return line != NULL;
}

char *proc_read_cgroup(pid_t pid)
{
	SCOPED(buffer_deinit) struct buffer contents = {};
	if (file_read_system(&contents, "/proc/%d/cgroup", pid) < 0)
		return NULL;
	char *rest = buffer_text(&contents);
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (text_starts_with(line, "0::"))
			return xstrdup(line + 3);
	return NULL;
}

int64_t proc_monotonic_offset_ns(pid_t pid)
{
	AUTO_FREE char *folder = pid ? xasprintf("/proc/%d", pid) : xstrdup("/proc/self");
	SCOPED(buffer_deinit) struct buffer contents = {};
	if (file_read_system(&contents, "%s/timens_offsets", folder) < 0 ||
	    !text_starts_with(buffer_text(&contents), "monotonic"))
		return 0;
	char *next = buffer_text(&contents) + strlen("monotonic");
	int64_t offset_ns = strtoll(next, &next, 10) * NS_PER_SECOND;
	offset_ns += strtoll(next, NULL, 10);
	// The file describes the namespace of the process's future children, which it may not be
	// in.
	AUTO_FREE char *own_path = xasprintf("%s/ns/time", folder);
	AUTO_FREE char *children_path = xasprintf("%s/ns/time_for_children", folder);
	struct stat own, children;
	bool is_outside = stat(own_path, &own) == 0 && stat(children_path, &children) == 0 &&
			  own.st_ino != children.st_ino;
	return is_outside ? 0 : offset_ns;
}

static bool list_numbered_entries(const char *path, struct pid_list *numbers)
{
	DIR *folder = opendir(path);
	if (!folder)
		return false;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
			vec_push(numbers, strtol(entry->d_name, NULL, 10));
	closedir(folder);
	return true;
}

void proc_list_processes(struct pid_list *pids)
{
	list_numbered_entries("/proc", pids);
}

bool proc_list_threads(pid_t pid, struct pid_list *tids)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return list_numbered_entries(path, tids);
}

// "start-end perms offset major:minor inode   path"
static bool parse_mapping(char *line, struct mapping_info *mapping, bool *executable)
{
	*mapping = (struct mapping_info){ .start_avma = strtoull(line, &line, 16) };
	if (*line != '-')
		return false;
	mapping->end_avma = strtoull(line + 1, &line, 16);
	if (strnlen(line, 6) < 6)
		return false;
	mapping->is_writable = line[2] == 'w';
	*executable = line[3] == 'x';
	mapping->is_shared = line[4] == 's';
	mapping->file_offset = strtoull(line + 5, &line, 16);
	unsigned device_major = strtoul(line, &line, 16);
	if (*line != ':')
		return false;
	unsigned device_minor = strtoul(line + 1, &line, 16);
	mapping->device = makedev(device_major, device_minor);
	mapping->inode = strtoull(line, &line, 10);
	mapping->path = line + strspn(line, " ");
	return true;
}

static int read_maps_text(pid_t pid, struct buffer *contents)
{
	int result = file_read_system(contents, "/proc/%d/maps", pid);
	if (result == 0 && contents->size > 0)
		return 0;
	AUTO_VEC struct pid_list tids = {};
	proc_list_threads(pid, &tids);
	vec_for_each(tid, &tids) {
		if (*tid == pid)
			continue;
		result = file_read_system(contents, "/proc/%d/task/%d/maps", pid, *tid);
		if (result == -EACCES || contents->size > 0)
			break;
	}
	return result;
}

int proc_read_maps(pid_t pid,
		   void (*visit)(void *context, const struct mapping_info *mapping,
				 bool executable),
		   void *context)
{
	SCOPED(buffer_deinit) struct buffer contents = {};
	int result = read_maps_text(pid, &contents);
	if (result < 0)
		return result;
	char *rest = buffer_text(&contents);
	for (char *line; (line = strsep(&rest, "\n"));) {
		struct mapping_info mapping;
		bool executable;
		if (parse_mapping(line, &mapping, &executable))
			visit(context, &mapping, executable);
	}
	return 0;
}
