// SPDX-License-Identifier: MIT
#include "record/capture.h"

#include "attach/kernel/throttle.h"
#include "attach/sampled_event.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/text.h"
#include "config.h"
#include "profile/profile.h"
#include "record/target_runtime.h"
#include "runtime/all/runtimes.h"

enum {
	DEFAULT_HZ = 999,
	DEFAULT_PTRACE_HZ = 99,
	DEFAULT_STACK_BYTES = 1 << 20,
	LEAST_STACK_BYTES = 256,
	LIMIT_SAMPLE_BYTES = 1 << 30,
	COUNTING_MODES = MODE_ALLOC | MODE_LEAKS | MODE_PROBE,
};

// Best first. `ops` is NULL for one that this build lacks.
static const struct choice {
	const char *name;
	const struct backend_ops *ops;
} choices[] = {
#if HAVE_BPF
	{ "bpf", &bpf_backend },
#else
	{ "bpf", NULL },
#endif
	{ "perf", &perf_backend },
	{ "ptrace", &ptrace_backend },
};

uint32_t capture_modes(const struct record_options *options)
{
	return (options->wall || options->hang_threshold_ns ? MODE_WALL : 0) |
	       (options->hang_threshold_ns ? MODE_HANGS : 0) |
	       (options->alloc || options->leaks ? MODE_ALLOC : 0) |
	       (options->leaks ? MODE_LEAKS : 0) | (options->probes.count ? MODE_PROBE : 0) |
	       (options->marks.count || options->spans.count ? MODE_MARKERS : 0) |
	       (options->memory ? MODE_MEMORY : 0);
}

// The first option given that only the bpf backend can serve, or NULL.
static const char *option_needing_bpf(const struct record_options *options)
{
	bool traces = !options->preload;
	return options->leaks && traces	    ? "--leaks"
	       : options->alloc && traces   ? "--alloc"
	       : options->probes.count	    ? "--probe"
	       : options->marks.count	    ? "--mark"
	       : options->spans.count	    ? "--span"
	       : options->hang_threshold_ns ? "--hangs"
					    : NULL;
}

static bool is_automatic(const struct record_options *options)
{
	return !options->backend || text_equal(options->backend, "auto");
}

static const struct choice *find_choice(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		if (text_equal(choices[i].name, name))
			return &choices[i];
	return NULL;
}

static struct error *check_preload(const struct record_options *options)
{
	if (!options->preload)
		return options->sample_bytes ? error_usage("--sample-bytes needs --preload") : NULL;
	if (!options->alloc && !options->leaks)
		return error_usage("--preload needs --alloc or --leaks");
	if (options->sample_bytes > LIMIT_SAMPLE_BYTES)
		return error_usage("--sample-bytes may be at most %dG", LIMIT_SAMPLE_BYTES >> 30);
	if (options->max_overhead_percent > 0 && !options->probes.count && !options->marks.count &&
	    !options->spans.count)
		return error_remedy(error_usage("--max-overhead does not limit --preload"),
				    "raise --sample-bytes to lower its cost");
	const char *remedy = "use --memory, or plain --leaks or --alloc as root";
	if (!HAVE_PRELOAD)
		return error_remedy(error_new("--preload needs a 64-bit build of cprof"), "%s",
				    remedy);
	if (!options->target.command)
		return error_remedy(
			error_usage("--preload needs a command to launch: it cannot load "
				    "its library into a running process"),
			"%s", remedy);
	return NULL;
}

static struct error *check_modes(const struct record_options *options,
				 const struct sampled_event *event)
{
	uint32_t modes = capture_modes(options);
	if ((modes & MODE_WALL) && !event->is_timer)
		return error_usage(
			"--wall and --hangs sample time, so they cannot be used with -e %s",
			event->name);
	if (options->no_wakers && !(modes & MODE_WALL))
		return error_usage("--no-wakers needs --wall");
	if (options->memory && options->leaks)
		return error_remedy(error_usage("--memory cannot be used with --leaks"),
				    "record one after the other, or use --alloc with it");
	if (options->memory && options->backend && text_equal(options->backend, "ptrace"))
		return error_usage("--memory needs the bpf or the perf backend, not ptrace");
	if (options->heartbeat && !(modes & MODE_HANGS))
		return error_usage("--heartbeat needs --hangs DURATION");
	if ((options->min_size || options->max_size) && !(modes & MODE_ALLOC))
		return error_usage("--min-size and --max-size need --alloc or --leaks");
	if (options->max_size && options->min_size > options->max_size)
		return error_usage("--min-size is larger than --max-size");
	if (options->max_overhead_percent > 0 && !(modes & (COUNTING_MODES | MODE_MARKERS)))
		return error_usage(
			"--max-overhead needs --alloc, --leaks, --probe, --mark or --span");
	return NULL;
}

struct error *capture_check_options(const struct record_options *options)
{
	TRY(target_spec_check(&options->target));
	if (!is_automatic(options) && !find_choice(options->backend))
		return error_remedy(error_usage("unknown backend '%s'", options->backend),
				    "choose auto, bpf, perf or ptrace");
	if (options->frequency_hz > LIMIT_FREQUENCY_HZ)
		return error_usage("-F may be at most %d", LIMIT_FREQUENCY_HZ);
	if (options->stack_bytes && (options->stack_bytes < LEAST_STACK_BYTES ||
				     options->stack_bytes > LIMIT_STACK_COPY_BYTES))
		return error_usage("--stack-size must be from %d to %dM", LEAST_STACK_BYTES,
				   LIMIT_STACK_COPY_BYTES >> 20);
	const struct sampled_event *event;
	TRY(sampled_event_find(options->event, &event));
	TRY(check_preload(options));
	return check_modes(options, event);
}

static uint32_t choose_frequency(const struct record_options *options,
				 const struct backend_ops *ops)
{
	if (options->frequency_hz)
		return options->frequency_hz;
	uint32_t modes = capture_modes(options);
	if ((modes & (COUNTING_MODES | MODE_MEMORY)) && !(modes & MODE_WALL) && !options->event)
		return 0;
	uint32_t usual = ops == &ptrace_backend ? DEFAULT_PTRACE_HZ : DEFAULT_HZ;
	return options->default_frequency_hz ? MIN(options->default_frequency_hz, usual) : usual;
}

static struct error *try_choice(const struct choice *choice, const struct record_options *options,
				struct capture_request *request, struct backend **backend)
{
	if (!choice->ops)
		return error_remedy(error_new("this cprof was built without it"),
				    "rebuild with libbpf, clang and bpftool installed");
	request->wanted_hz = request->frequency_hz = choose_frequency(options, choice->ops);
	if (choice->ops != &ptrace_backend && request->event->is_timer)
		request->frequency_hz = MIN(request->wanted_hz, throttle_safe_frequency());
	return choice->ops->create(request, backend);
}

static void explain_step_down(const struct backend *backend, const struct error *why_not_better)
{
	const char *remedy = why_not_better->remedy ? why_not_better->remedy : "see 'cprof doctor'";
	if (backend->ops == &perf_backend)
		log_info("using the perf backend, which misses %sshort-lived threads and stacks "
			 "past 64 KB; for bpf, %s",
			 backend->sees_kernel ? "" : "kernel time, ", remedy);
	else
		log_warning(
			"using the ptrace backend, which stops a thread briefly for each sample, "
			"and can restart a timeout or shorten a write; perf was refused (%s): %s",
			why_not_better->message, remedy);
}

// A script's frames change too fast to be read after the sample, and perf copies none of them.
static bool try_ptrace_for(const char *runtime, const struct record_options *options,
			   struct capture_request *request, struct backend **backend,
			   const struct error *why_not_bpf)
{
	AUTO_ERROR struct error *error =
		try_choice(find_choice("ptrace"), options, request, backend);
	if (error)
		log_warning(
			"%s frames need the bpf or the ptrace backend, and ptrace was refused: %s",
			runtime, error->message);
	else
		log_info(
			"using the ptrace backend to read %s frames; it stops a thread briefly for "
			"each sample, and can restart a timeout or shorten a write. '--backend "
			"perf' never stops it, but has only native frames; for bpf, %s",
			runtime, why_not_bpf->remedy ?: "see 'cprof doctor'");
	return !error;
}

static struct error *open_best(const struct record_options *options, const char *runtime,
			       struct capture_request *request, struct backend **backend)
{
	AUTO_ERROR struct error *previous = NULL;
	SCOPED(buffer_deinit) struct buffer refusals = {};
	// ptrace has only a timer, and cannot take a whole host, so its refusal would hide the one
	// that matters.
	bool ptrace_could_serve =
		request->event->is_timer && !options->target.all && !options->memory;
	for (size_t i = 0; i < ARRAY_SIZE(choices) - !ptrace_could_serve; i++) {
		if (choices[i].ops == &perf_backend && runtime && ptrace_could_serve &&
		    try_ptrace_for(runtime, options, request, backend, previous))
			return NULL;
		struct error *error = try_choice(&choices[i], options, request, backend);
		if (!error) {
			if (previous && (request->frequency_hz || !options->preload))
				explain_step_down(*backend, previous);
			return NULL;
		}
		log_debug("%s: %s", choices[i].name, error->message);
		buffer_printf(&refusals, "%s%s: %s", i ? "; " : "", choices[i].name,
			      error->message);
		error_free(previous);
		previous = error;
	}
	return error_remedy(error_new("no backend can profile this (%s)", buffer_text(&refusals)),
			    "%s",
			    previous && previous->remedy ? previous->remedy : "see 'cprof doctor'");
}

struct error *capture_open(const struct record_options *options, const struct target *target,
			   const struct backend_ops *stand_in, struct script_store *scripts,
			   struct capture_request *request, struct backend **backend)
{
	struct target_runtime runtime = scripts && !stand_in ? target_runtime_find(target, scripts)
							     : (struct target_runtime){};
	// What samples can be replaced later, but not what waits or probes.
	uint32_t walkers = runtime.may_start_any && capture_modes(options)
				   ? UINT32_MAX
				   : runtime.walkers | runtime_walkers_for("");
	*request = (struct capture_request){
		.target = target,
		.stack_bytes = options->stack_bytes ? options->stack_bytes : DEFAULT_STACK_BYTES,
		.scripts = scripts,
		.walkers = scripts ? walkers : 0,
		.expects_scripts = scripts && (runtime.is_likely || capture_modes(options)),
		.wall = capture_modes(options) & MODE_WALL,
		.wakers = options->wall && !options->no_wakers,
		.arguments = options_store_arguments(options, target),
		.latency_ns = options->latency_ns ? options->latency_ns : 100 * NS_PER_MS,
	};
	TRY(sampled_event_find(options->event, &request->event));
	request->every_event = request->event->type == PERF_TYPE_SOFTWARE &&
			       !request->event->is_timer && !options->frequency_hz;
	if (stand_in && stand_in->instance) {
		*backend = stand_in->instance;
		return NULL;
	}
	if (stand_in) {
		request->frequency_hz = choose_frequency(options, stand_in);
		return stand_in->create(request, backend);
	}

	// The preloaded library reads script frames itself.
	if (options->preload && !choose_frequency(options, &perf_backend))
		runtime.name = NULL;
	const char *needs_bpf = option_needing_bpf(options);
	if (is_automatic(options) && !needs_bpf)
		return open_best(options, runtime.name, request, backend);
	const struct choice *choice = find_choice(is_automatic(options) ? "bpf" : options->backend);
	if (!needs_bpf)
		return error_prefix(try_choice(choice, options, request, backend),
				    "cannot use the %s backend", choice->name);
	if (choice != find_choice("bpf"))
		return error_remedy(
			error_new("%s needs the bpf backend, not %s", needs_bpf, choice->name),
			"leave out --backend, and run as root");
	struct error *error = error_prefix(try_choice(choice, options, request, backend),
					   "%s needs the bpf backend", needs_bpf);
	if (error && error->remedy && (options->alloc || options->leaks) && !options->preload)
		return error_remedy(error, "%s; or try --preload or --memory, which need no root",
				    error->remedy);
	return error;
}
