// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <stdatomic.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "elf/module_create.h"
#include "elf/sections.h"

struct module_private {
	atomic_uint references;
	struct stat status;
	bool build_id_is_loaded; // it is in a segment, where it is cheap to read again
};

static struct module *allocate(const char *path)
{
	static atomic_uint last_id;
	struct module *module = xmalloc(sizeof(*module));
	*module = (struct module){
		.id = ++last_id,
		.path = xstrdup(path),
		.fd = -1,
		.root_fd = -1,
		.private = xcalloc(1, sizeof(*module->private)),
	};
	atomic_init(&module->private->references, 1);
	return module;
}

static void copy_segments(struct module *module, const struct elf_headers *headers)
{
	module->segments = xcalloc(headers->segment_count + 1, sizeof(*module->segments));
	for (size_t i = 0; i < headers->segment_count; i++) {
		const Elf64_Phdr *segment = &headers->segments[i];
		if (segment->p_type == PT_LOAD)
			module->segments[module->segment_count++] = (struct module_segment){
				.svma = segment->p_vaddr,
				.file_offset = segment->p_offset,
				.file_size = segment->p_filesz,
				.memory_size = segment->p_memsz,
				.executable = segment->p_flags & PF_X,
			};
	}
}

// A library may have an interpreter (libc does), and a static PIE has none.
static bool is_program(int fd, const struct elf_headers *headers)
{
	const Elf64_Phdr *dynamic = elf_headers_segment(headers, PT_DYNAMIC);
	if (headers->file.e_type == ET_EXEC || !dynamic)
		return true;
	size_t word = headers->file.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	uint8_t bytes[4096];
	size_t size = MIN(dynamic->p_filesz, sizeof(bytes));
	if (file_read_at(fd, bytes, size, dynamic->p_offset) < 0)
		size = 0;
	bool has_soname = false;
	for (size_t at = 0; at + 2 * word <= size; at += 2 * word) {
		uint64_t tag = 0, value = 0;
		memcpy(&tag, bytes + at, word);
		memcpy(&value, bytes + at + word, word);
		if (tag == DT_FLAGS_1 && value & DF_1_PIE)
			return true;
		has_soname |= tag == DT_SONAME;
	}
	return !has_soname && elf_headers_segment(headers, PT_INTERP);
}

static char *section_build_id(int fd)
{
	SCOPED(elf_file_deinit) struct elf_file file;
	AUTO_ERROR struct error *error = elf_file_init(&file, fd);
	return error ? NULL : elf_file_build_id(&file);
}

static uint64_t fingerprint(const struct stat *status)
{
	uint64_t facts[] = { status->st_dev, status->st_ino, status->st_size,
			     status->st_mtim.tv_sec, status->st_mtim.tv_nsec };
	return hash_bytes(facts, sizeof(facts)) | 1;
}

struct error *module_create(const char *path, int fd, const struct stat *status,
			    struct module **module)
{
	SCOPED(elf_headers_deinit) struct elf_headers headers;
	TRY(elf_headers_read(fd, &headers));
	struct module *made = allocate(path);
	made->fd = fd;
	made->arch = headers.arch;
	made->entry_svma = headers.file.e_entry;
	made->is_program = is_program(fd, &headers);
	copy_segments(made, &headers);
	made->build_id = elf_headers_build_id(fd, &headers);
	made->private->build_id_is_loaded = made->build_id;
	made->private->status = *status;
	if (!made->build_id)
		made->build_id = section_build_id(fd);
	if (!made->build_id)
		made->fingerprint = fingerprint(status);
	*module = made;
	return NULL;
}

struct module *module_create_missing(const char *path, const char *problem, uint64_t fingerprint)
{
	struct module *module = allocate(path);
	module->problem = xstrdup(problem);
	module->fingerprint = fingerprint | 1;
	return module;
}

struct error *module_open(const char *path, struct module **module)
{
	struct stat status;
	AUTO_CLOSE int fd = file_open_untrusted(AT_FDCWD, path, UNTRUSTED_FOLLOW_LINKS, &status);
	if (fd < 0)
		return error_os(-fd, "cannot open %s", path);
	TRY(error_prefix(module_create(path, fd, &status, module), "cannot read %s", path));
	take_fd(&fd);
	return NULL;
}

struct module *module_ref(struct module *module)
{
	if (module)
		module->private->references++;
	return module;
}

void module_unref(struct module *module)
{
	if (!module || --module->private->references > 0)
		return;
	close_fd(&module->fd);
	close_fd(&module->root_fd);
	free(module->path);
	free(module->problem);
	free(module->build_id);
	free(module->segments);
	free(module->private);
	free(module);
}

// The size is part of a build's identity, since a stripped copy keeps the build ID.
uint64_t module_build_key(const struct module *module)
{
	if (!module->build_id)
		return module->fingerprint;
	return hash_bytes(module->build_id, strlen(module->build_id)) ^
	       hash_u64(module->private->status.st_size);
}

bool module_same_build(const struct module *a, const struct module *b)
{
	if (!a->build_id || !b->build_id)
		return a->fingerprint == b->fingerprint;
	return text_equal(a->build_id, b->build_id) && a->arch == b->arch &&
	       a->private->status.st_size == b->private->status.st_size;
}

// Segments may share a page of the file, each with a different distance to its address, so the
// executable one that covers most of the mapping decides.
uint64_t module_bias(const struct module *module, uint64_t start_avma, uint64_t size,
		     uint64_t file_offset)
{
	const struct module_segment *best = NULL;
	uint64_t best_overlap = 0;
	for (size_t i = 0; i < module->segment_count; i++) {
		const struct module_segment *segment = &module->segments[i];
		uint64_t from = MAX(segment->file_offset, file_offset);
		uint64_t to = MIN(segment->file_offset + segment->file_size, file_offset + size);
		if (from >= to || (best && best->executable && !segment->executable))
			continue;
		if (!best || segment->executable > best->executable || to - from > best_overlap) {
			best = segment;
			best_overlap = to - from;
		}
	}
	return start_avma - file_offset - (best ? best->svma - best->file_offset : 0);
}

static const struct module_segment *find_segment(const struct module *module, uint64_t svma)
{
	for (size_t i = 0; i < module->segment_count; i++)
		if (svma - module->segments[i].svma < module->segments[i].file_size)
			return &module->segments[i];
	return NULL;
}

bool module_file_offset(const struct module *module, uint64_t svma, uint64_t *file_offset)
{
	const struct module_segment *segment = find_segment(module, svma);
	if (segment)
		*file_offset = svma - segment->svma + segment->file_offset;
	return segment;
}

size_t module_read(const struct module *module, uint64_t svma, void *bytes, size_t size)
{
	const struct module_segment *segment = find_segment(module, svma);
	if (!segment)
		return 0;
	uint64_t within = svma - segment->svma, offset = segment->file_offset + within;
	uint64_t file_size = module->private->status.st_size;
	if (offset >= file_size)
		return 0;
	size = MIN(size, MIN(segment->file_size - within, file_size - offset));
	return file_read_at(module->fd, bytes, size, offset) == 0 ? size : 0;
}

bool file_status_unwritten(const struct stat *earlier, const struct stat *later)
{
	return earlier->st_size == later->st_size &&
	       earlier->st_mtim.tv_sec == later->st_mtim.tv_sec &&
	       earlier->st_mtim.tv_nsec == later->st_mtim.tv_nsec;
}

bool module_is_intact(const struct module *module)
{
	struct stat now;
	if (fstat(module->fd, &now) < 0 || now.st_size != module->private->status.st_size)
		return false;
	if (!module->private->build_id_is_loaded)
		return file_status_unwritten(&module->private->status, &now);
	// The times mislead both ways: `touch` changes them, and `cp -p` does not.
	SCOPED(elf_headers_deinit) struct elf_headers headers;
	AUTO_ERROR struct error *error = elf_headers_read(module->fd, &headers);
	AUTO_FREE char *build_id = error ? NULL : elf_headers_build_id(module->fd, &headers);
	return build_id && text_equal(build_id, module->build_id);
}
