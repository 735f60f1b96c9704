// SPDX-License-Identifier: MIT
#include "symbolize/reader.h"

#include <fcntl.h>

#include "symbolize/functions.h"

struct reader {
	struct build build;
	char *path, *build_id;
	struct object *binary, *debug_file; // either may be NULL
	struct error *problem;
	struct functions *functions;
};

static void open_files(struct reader *reader, struct finder *finder, int fd)
{
	AUTO_ERROR struct error *refusal = NULL;
	if (fd >= 0)
		reader->problem =
			object_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), reader->path, &reader->binary);
	else
		reader->binary = finder_find_binary(finder, &reader->build, &refusal);
	if (!object_section(reader->binary, ".debug_info"))
		reader->debug_file =
			finder_find_debug_file(finder, &reader->build, reader->binary, &refusal);
	// A wrong file is of no interest once the right one has turned up.
	if (!object_section(reader->binary, ".debug_info") && !reader->debug_file)
		reader->problem = error_first(reader->problem, TAKE(refusal));
}

struct reader *reader_create(struct finder *finder, const struct build *build, int fd,
			     bool reads_lines)
{
	struct reader *reader = xcalloc(1, sizeof(*reader));
	reader->build = *build;
	reader->build.path = reader->path = xstrdup(build->path);
	if (build->build_id)
		reader->build.build_id = reader->build_id = xstrdup(build->build_id);
	if (build->root_fd >= 0)
		reader->build.root_fd = fcntl(build->root_fd, F_DUPFD_CLOEXEC, 0);
	open_files(reader, finder, fd);
	reader->functions = functions_create(reader->binary, reader->debug_file, &reader->problem);
	return reader;
}

void reader_destroy(struct reader *reader)
{
	if (!reader)
		return;
	functions_destroy(reader->functions);
	object_close(reader->binary);
	object_close(reader->debug_file);
	error_free(reader->problem);
	close_fd(&reader->build.root_fd);
	free(reader->path);
	free(reader->build_id);
	free(reader);
}

enum code_role reader_name(struct reader *reader, uint64_t svma, struct named_frames *frames)
{
	enum code_role role;
	struct named_function function = functions_find(reader->functions, svma, &role);
	frames->count = 0;
	if (*function.name || function.size > 0)
		vec_push(frames, (struct named_frame){ function, "" });
	return role;
}

struct call_target reader_call_target(struct reader *reader, uint64_t last_byte_svma)
{
	return functions_call_target(reader->functions, last_byte_svma);
}

struct call_target reader_export(struct reader *reader, const char *symbol)
{
	return functions_find_export(reader->functions, symbol);
}

struct source_status reader_status(const struct reader *reader)
{
	struct source_status status = { 0, "", reader->problem ? reader->problem->message : "" };
	if (reader->binary || reader->debug_file)
		status.flags |= SOURCE_WAS_FOUND;
	if (functions_are_complete(reader->functions))
		status.flags |= SOURCE_HAS_SYMBOLS;
	return status;
}

uint64_t reader_debug_bytes(const struct reader *reader)
{
	return 0;
}
