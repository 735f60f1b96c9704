// SPDX-License-Identifier: MIT
#include "attach/kernel/kernel_types.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "attach/kernel/attach_points.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/map.h"
#include "base/vec.h"

struct chosen_types {
	const char *all_names;
	VEC(const struct btf_type *) all; // by the kernel's number
	struct map new_ids;		  // by the same
	VEC(uint32_t) old_ids;		  // the kernel's numbers, in the new order
	struct buffer types, names;
};

static void chosen_types_deinit(struct chosen_types *chosen)
{
	vec_free(&chosen->all);
	map_deinit(&chosen->new_ids);
	vec_free(&chosen->old_ids);
	buffer_deinit(&chosen->types);
	buffer_deinit(&chosen->names);
}

// Returns 0 for a kind that is newer than this code.
static size_t type_bytes(const struct btf_type *type)
{
	switch (btf_kind(type)) {
	case BTF_KIND_INT:
	case BTF_KIND_VAR:
	case BTF_KIND_DECL_TAG:
		return sizeof(*type) + sizeof(uint32_t);
	case BTF_KIND_ARRAY:
		return sizeof(*type) + sizeof(struct btf_array);
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION:
	case BTF_KIND_DATASEC:
	case BTF_KIND_ENUM64:
		return sizeof(*type) + btf_vlen(type) * 3 * sizeof(uint32_t);
	case BTF_KIND_ENUM:
	case BTF_KIND_FUNC_PROTO:
		return sizeof(*type) + btf_vlen(type) * 2 * sizeof(uint32_t);
	default:
		return btf_kind(type) <= BTF_KIND_ENUM64 ? sizeof(*type) : 0;
	}
}

static bool can_be_relocated(const struct btf_type *type)
{
	return type->name_off &&
	       (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

// libbpf ignores what follows three underscores.
static uint64_t name_key(const char *name)
{
	const char *flavour = strstr(name, "___");
	return hash_bytes(name, flavour ? (size_t)(flavour - name) : strlen(name));
}

static uint32_t choose(struct chosen_types *chosen, uint32_t id)
{
	if (id == 0)
		return 0;
	struct map_entry *entry = map_insert(&chosen->new_ids, id, NULL);
	if (!entry->value) {
		vec_push(&chosen->old_ids, id);
		entry->value = chosen->old_ids.count;
	}
	return entry->value;
}

static bool choose_named(struct chosen_types *chosen, const struct btf_header *header,
			 const struct btf *own)
{
	SCOPED(map_deinit) struct map wanted = {};
	for (uint32_t id = 1; id < btf__type_cnt(own); id++) {
		const struct btf_type *type = btf__type_by_id(own, id);
		if (can_be_relocated(type))
			map_insert(&wanted, name_key(btf__name_by_offset(own, type->name_off)),
				   NULL);
	}
	const char *body = (const char *)header + header->hdr_len;
	chosen->all_names = body + header->str_off;
	vec_push(&chosen->all, NULL);
	for (size_t offset = 0; offset < header->type_len;) {
		const struct btf_type *type = (const void *)(body + header->type_off + offset);
		size_t bytes = type_bytes(type);
		if (!bytes)
			return false;
		offset += bytes;
		if (can_be_relocated(type) &&
		    map_find(&wanted, name_key(chosen->all_names + type->name_off)))
			choose(chosen, chosen->all.count);
		vec_push(&chosen->all, type);
	}
	return true;
}

static void copy_name(struct chosen_types *chosen, uint32_t *offset)
{
	if (!*offset)
		return;
	const char *name = chosen->all_names + *offset;
	*offset = chosen->names.size;
	buffer_add(&chosen->names, name, strlen(name) + 1);
}

// Chooses in turn the types that it is made of.
static void copy_type(struct chosen_types *chosen, const struct btf_type *original)
{
	size_t start = chosen->types.size;
	buffer_add(&chosen->types, original, type_bytes(original));
	struct btf_type *type = (void *)(chosen->types.data + start);
	copy_name(chosen, &type->name_off);
	if (btf_is_ptr(type))
		type->type = 0;
	if (btf_is_mod(type) || btf_is_typedef(type) || btf_is_func_proto(type))
		type->type = choose(chosen, type->type);
	if (btf_is_array(type)) {
		btf_array(type)->type = choose(chosen, btf_array(type)->type);
		btf_array(type)->index_type = choose(chosen, btf_array(type)->index_type);
	}
	for (size_t i = 0; i < btf_vlen(type); i++) {
		if (btf_is_composite(type)) {
			copy_name(chosen, &btf_members(type)[i].name_off);
			btf_members(type)[i].type = choose(chosen, btf_members(type)[i].type);
		} else if (btf_is_func_proto(type)) {
			copy_name(chosen, &btf_params(type)[i].name_off);
			btf_params(type)[i].type = choose(chosen, btf_params(type)[i].type);
		} else if (btf_is_enum(type)) {
			copy_name(chosen, &btf_enum(type)[i].name_off);
		} else if (btf_is_enum64(type)) {
			copy_name(chosen, &btf_enum64(type)[i].name_off);
		}
	}
}

static void write_chosen(struct chosen_types *chosen, struct buffer *out)
{
	buffer_add_u8(&chosen->names, 0);
	for (size_t i = 0; i < chosen->old_ids.count; i++)
		copy_type(chosen, chosen->all.items[chosen->old_ids.items[i]]);
	struct btf_header header = {
		.magic = BTF_MAGIC,
		.version = BTF_VERSION,
		.hdr_len = sizeof(header),
		.type_len = chosen->types.size,
		.str_off = chosen->types.size,
		.str_len = chosen->names.size,
	};
	buffer_add(out, &header, sizeof(header));
	buffer_add(out, chosen->types.data, chosen->types.size);
	buffer_add(out, chosen->names.data, chosen->names.size);
}

static bool select_types(int all_fd, const struct bpf_object *object, struct buffer *out)
{
	struct stat status;
	if (fstat(all_fd, &status) != 0)
		return false;
	// Linux 6.16 and later let it be mapped.
	void *mapped = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, all_fd, 0);
	SCOPED(buffer_deinit) struct buffer copy = {};
	if (mapped == MAP_FAILED && file_read_rest(all_fd, status.st_size, &copy) != 0)
		return false;
	const struct btf_header *header = mapped == MAP_FAILED ? (void *)copy.data : mapped;
	SCOPED(chosen_types_deinit) struct chosen_types chosen = {};
	bool is_known = header && header->magic == BTF_MAGIC && header->version == BTF_VERSION &&
			choose_named(&chosen, header, bpf_object__btf(object));
	if (is_known) {
		write_chosen(&chosen, out);
		attach_points_find(object, chosen.all.items, chosen.all.count, chosen.all_names);
	}
	if (mapped != MAP_FAILED)
		munmap(mapped, status.st_size);
	return is_known;
}

const struct bpf_object_open_opts *kernel_types_init(struct kernel_types *types)
{
	attach_points_take_over();
	types->options.sz = sizeof(types->options);
	types->fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
	snprintf(types->path, sizeof(types->path), "/proc/self/fd/%d", types->fd);
	types->options.btf_custom_path = types->fd < 0 ? NULL : types->path;
	return &types->options;
}

// libbpf opens the path only when it loads the object, so what is behind it can still be changed.
void kernel_types_narrow(struct kernel_types *types, const struct bpf_object *object)
{
	SCOPED(buffer_deinit) struct buffer few = {};
	struct rlimit file_size;
	if (!types->options.btf_custom_path || !select_types(types->fd, object, &few) ||
	    getrlimit(RLIMIT_FSIZE, &file_size) != 0 || few.size > file_size.rlim_cur)
		return;
	AUTO_CLOSE int fd = memfd_create("kernel-types", MFD_CLOEXEC);
	if (fd >= 0 && file_write_all(fd, few.data, few.size) == 0 &&
	    dup3(fd, types->fd, O_CLOEXEC) >= 0)
		log_debug("relocating against %zu bytes of the kernel's types", few.size);
}

void kernel_types_deinit(struct kernel_types *types)
{
	if (types->options.btf_custom_path)
		close_fd(&types->fd);
}
