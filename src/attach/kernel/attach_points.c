// SPDX-License-Identifier: MIT
// libbpf leaves the kernel's types alone only for a program that attaches to another program. So
// the number travels in place of that one's descriptor, and is moved just before the load.
#include "attach/kernel/attach_points.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/alloc.h"
#include "base/macros.h"
#include "base/text.h"

static const char *point_of(const struct bpf_program *program)
{
	return strchr(bpf_program__section_name(program), '/') + 1;
}

static bool is_iterator(const struct bpf_program *program)
{
	return bpf_program__expected_attach_type(program) == BPF_TRACE_ITER;
}

static int prepare_load(struct bpf_program *program, struct bpf_prog_load_opts *options, long flags)
{
	int id = (int)options->attach_prog_fd
			 ?: libbpf_find_vmlinux_btf_id(point_of(program),
						       options->expected_attach_type);
	options->attach_prog_fd = 0;
	options->attach_btf_id = id;
	options->prog_flags |= flags;
	return MIN(id, 0);
}

static int attach(const struct bpf_program *program, long flags, struct bpf_link **link)
{
	*link = is_iterator(program) ? bpf_program__attach_iter(program, NULL)
				     : bpf_program__attach_trace(program);
	return libbpf_get_error(*link);
}

static void handle_section(const char *section, enum bpf_attach_type type, long flags)
{
	struct libbpf_prog_handler_opts handler = { sizeof(handler), .cookie = flags,
						    .prog_prepare_load_fn = prepare_load,
						    .prog_attach_fn = attach };
	if (libbpf_register_prog_handler(section, BPF_PROG_TYPE_TRACING, type, &handler) < 0)
		out_of_memory();
}

void attach_points_take_over(void)
{
	static bool is_done;
	if (is_done)
		return;
	is_done = true;
	handle_section("tp_btf/", BPF_TRACE_RAW_TP, 0);
	handle_section("iter/", BPF_TRACE_ITER, 0);
	handle_section("iter.s/", BPF_TRACE_ITER, BPF_F_SLEEPABLE);
}

static void offer(const struct bpf_object *object, bool to_iterators, const char *point, int id)
{
	struct bpf_program *program;
	bpf_object__for_each_program(program, object)
	{
		if (bpf_program__type(program) == BPF_PROG_TYPE_TRACING &&
		    is_iterator(program) == to_iterators && text_equal(point_of(program), point))
			bpf_program__set_attach_target(program, id, NULL);
	}
}

static bool loads_iterator(const struct bpf_object *object)
{
	struct bpf_program *program;
	bpf_object__for_each_program(program, object)
	{
		if (bpf_program__autoload(program) && is_iterator(program))
			return true;
	}
	return false;
}

void attach_points_find(const struct bpf_object *object, const struct btf_type *const *types,
			size_t count, const char *names)
{
	static const char tracepoint[] = "btf_trace_", iterator[] = "bpf_iter_";
	bool needs_functions = loads_iterator(object);
	for (size_t id = 1; id < count; id++) {
		const char *name = names + types[id]->name_off;
		if (btf_is_typedef(types[id]) && text_starts_with(name, tracepoint))
			offer(object, false, name + strlen(tracepoint), id);
		if (needs_functions && btf_is_func(types[id]) && text_starts_with(name, iterator))
			offer(object, true, name + strlen(iterator), id);
	}
}
