// SPDX-License-Identifier: MIT
#include "record/probe/mapped.h"

#include "attach/proc.h"
#include "base/clock.h"
#include "base/text.h"
#include "elf/locate.h"

static void add_mapping(void *context, const struct mapping_info *mapping, bool executable)
{
	static const char deleted[] = " (deleted)";
	struct mapped_files *files = context;
	if (!executable || !mapping->inode)
		return;
	size_t length = strlen(mapping->path);
	length -= text_ends_with(mapping->path, deleted) ? strlen(deleted) : 0;
	vec_push(files, *mapping);
	vec_last(files)->path = xstrndup(mapping->path, length);
}

void mapped_files_read(struct mapped_files *files, pid_t pid)
{
	*files = (struct mapped_files){};
	files->root_fd = locate_root(pid, &files->task);
	if (files->root_fd >= 0)
		proc_read_maps(pid, add_mapping, files);
}

void mapped_files_deinit(struct mapped_files *files)
{
	vec_for_each(mapping, files)
		free((char *)mapping->path);
	free(files->items);
	close_fd(&files->root_fd);
}

const struct mapping_info *mapped_files_find(const struct mapped_files *files, uint64_t avma)
{
	vec_for_each(mapping, files)
		if (avma >= mapping->start_avma && avma < mapping->end_avma)
			return mapping;
	return NULL;
}

struct error *mapped_files_open(const struct mapped_files *files,
				const struct mapping_info *mapping, struct binary_source *source)
{
	struct locate_request request = { mapping, mapping->path, clock_now_ns(), files->task,
					  files->root_fd };
	struct stat status;
	AUTO_FREE char *problem = NULL;
	*source = (struct binary_source){ locate_mapped_file(&request, &status, &problem),
					  mapping->path, files->root_fd };
	return source->fd < 0 ? error_new("nothing in %s is probed: %s", mapping->path, problem)
			      : NULL;
}
