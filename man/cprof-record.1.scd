cprof-record(1)

# NAME

cprof-record - profile a command or a running process

# SYNOPSIS

*cprof record* [_OPTION_...] *--* _COMMAND_ [_ARG_...]++
*cprof record* [_OPTION_...] _TARGET_

# DESCRIPTION

Samples the target's stacks and writes a profile. Threads and child processes
are followed, those that exist and those to come. A command is seen from its
first instruction, and attaching does not stop the target.

Recording ends when the command or all the named processes end, after *-d*, or
on Ctrl-C. An attached target runs on. A launched command gets any SIGINT,
SIGTERM, SIGQUIT or SIGHUP that is sent to cprof, and is recorded while it shuts
down. If it is still running 3 s later, or after a second Ctrl-C, cprof finishes
the profile and leaves it running.

# TARGET

*-p*, *--pid* _PID_[,_PID_...]
	Attach to these processes.

*-t*, *--tid* _TID_[,_TID_...]
	Attach to just these threads.

*--name* _GLOB_
	Attach to the processes whose name or executable matches now, but never to
	a cprof. A _GLOB_ with a slash may match the executable's whole path. None
	is an error.

*--unit* _NAME_
	Every process of this systemd unit, as with *--cgroup*. Without a suffix it
	is a service. A unit of the system comes before one of yours, and that
	before another user's.

*--container* _ID_
	Every process of the Docker, podman or Kubernetes container whose id begins
	with these 4 to 64 digits, as with *--cgroup*.

*--cgroup* _DIR_
	Every process in this cgroup (v2) and those below it, across restarts.

*--wait*
	If the name, unit, container or cgroup is not there yet, wait for it. *-d*
	counts from then. To stop waiting, as with Ctrl-C, is a failure.

*-a*, *--all*
	Every process on this host.

*--no-children*
	Leave child processes out.

# OUTPUT

*-o*, *--output* _FILE_
	Where to write; by default profile.cprof. A .cprof file is written as it
	grows, and an earlier one becomes _FILE_.old. Other formats are written at
	the end. *-* is standard output, unless a command shares it.

*--format* _FORMAT_
	cprof, json, collapsed, text, html, svg, pprof, firefox, speedscope or
	llvm-sample. By default it follows the file's name, else cprof.

# SAMPLING

*-F*, *--frequency* _HZ_
	Samples a second for each running thread. The default is 999, or 99 with
	ptrace. If cprof cannot keep up, it lowers the rate and says so.

*-d*, *--duration* _DURATION_
	Stop after this long. A launched command and the children that are being
	followed get SIGTERM, and SIGKILL 5 s later.

*--backend* _NAME_
	*auto* takes the first of *bpf*, *perf* and *ptrace* that works, and says
	which. A named one works or fails. See *cprof-doctor*(1).

*-e*, *--event* _NAME_
	cpu-clock (the default); page-faults, minor-faults, major-faults,
	context-switches or cpu-migrations, each taken every time unless *-F* is
	given; or, where there are hardware counters, cycles, ref-cycles,
	instructions, cache-references, cache-misses, branches, branch-misses,
	stalled-cycles-frontend or stalled-cycles-backend.

*--stack-size* _SIZE_
	The most stack bytes to copy for a sample, from 256 to 8M. The default is
	1M. The perf backend copies at most 65,528.

*--wall*
	Sample blocked and waiting threads too. With the bpf backend, also record who
	ends each sampled wait: a thread of the target with its stack, the name of
	another process, or a timer, the disk or the network.

*--no-wakers*
	With *--wall*, do not record who ends each wait.

*--arguments*, *--no-arguments*
	Store each process's command line and later titles, or store none. They can
	hold secrets, so the default is to store them except with *--all* and for a
	unit, a container or a cgroup. Without them, a launched command is stored as
	its first word.

*-g*
	Ignored: stacks are always recorded.

# HANGS AND MARKERS

These need the bpf backend, and all but *--hangs* need root. A _PROBE_ is
_FUNCTION_, _MODULE_:_FUNCTION_ or usdt:_PROVIDER_:_NAME_.

*--hangs* _DURATION_
	Record and announce each time that a thread stays away from its event loop
	for longer than this. It records wall time, but wakers only with *--wall*.

*--heartbeat* _PROBE_
	Know the loop by this probe, not by its wait call.

*--mark* _PROBE_
	Put each hit on its thread's timeline. Repeatable.

*--span* _FUNCTION_[:strN]
	Record a span from each entry to its return, labelled with the function's
	name, or with the string that argument N points to. Repeatable.

*--span* _BEGIN_[:strN][:keyN].._END_[:keyN]
	Record a span between two probes of one thread. With :keyN after both, those
	with equal arguments pair across the threads of a process, and the span
	belongs to the thread that ends it.

# ALLOCATIONS AND CALLS

These switch the timer off unless *-F*, *-e* or *--wall* is given. They need the
bpf backend and root, except that *--memory* also works with perf, and
*--preload* with any backend.

*--memory*
	Resident anonymous and shared memory, by the stack that first touched it.
	It works with any allocator, needs no root, and costs little. It cannot be
	used with *--leaks*.

*--alloc*
	Count allocations by stack.

*--leaks*
	Follow frees too, to find what stays allocated.

*--preload*
	With *--alloc* or *--leaks*, estimate them from samples, cheaply and
	without root. This one option loads code into the target: a library, by
	LD_PRELOAD, into a launched command and its children.

*--sample-bytes* _SIZE_
	With *--preload*, the mean distance between samples. The default is 512K,
	and the most is 1G.

*--min-size* _SIZE_, *--max-size* _SIZE_
	Only allocations in this range, both ends included.

*--probe* _PROBE_[:argN|:retval|:latency]
	Count calls by stack, with the distribution of that value. arg0 is the first
	argument. Repeatable.

*--max-overhead* _PERCENT_
	Stop, and keep what was recorded, if probes slow the target by more.

# NAMES

*--debug-dir* _DIR_
	Also look here for debug files and unstripped binaries. Repeatable.

*--debuginfod*
	Fetch debug files from the servers in DEBUGINFOD_URLS.

*--no-runtimes*
	Read only native frames, and no script's such as Python's.

*--frames* all|mixed|script|native
	Which frames to write in a format other than cprof; see *cprof-report*(1).

# GENERAL

*-q*, *--quiet*
	Print only warnings and errors.

*-h*, *--help*
	Show help.

# EXIT STATUS

With a command: its own status, or 128 plus its signal; 124 if *-d* ended it;
125 if cprof failed or was used wrongly; 126 if the command cannot be executed;
127 if it was not found.

Otherwise: 0 for success, Ctrl-C and the target's exit included; 1 for failure;
2 for wrong usage.

# EXAMPLES

```
cprof record -- make -j8
cprof record -p 1234 -d 10 -o profile.html
cprof record --hangs 100ms -p 1234
cprof record --memory -p 1234 -d 10m
cprof record --leaks -p 1234 -d 2m
```

# SEE ALSO

*cprof*(1), *cprof-report*(1), *cprof-daemon*(1)
