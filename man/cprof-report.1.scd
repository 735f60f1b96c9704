cprof-report(1)

# NAME

cprof-report - show or convert profiles

# SYNOPSIS

*cprof report* [_OPTION_...] [_INPUT_...]

# DESCRIPTION

Prints a short header and then the call tree, with each frame's total and self
share. Unless told how much to show, it shows what fits two screens and says
what it left out.

An _INPUT_ is a file, a daemon's folder, or *-* for standard input; by default
profile.cprof. It may hold a recording, cprof's JSON, perf.data, pprof, collapsed
stacks or *perf script* text, plain or gzipped, and its kind is told from its
content. Several inputs are merged.

A perf.data is unwound and named by cprof, and each of its events is a metric.
Its binaries are found by build ID: at their paths, in ~/.debug and under
*--debug-dir*. One without a recorded ID must be the very file that was mapped,
unchanged. Other code is shown as offsets.

*cprof*(1) describes _DURATION_, _SIZE_ and the environment.

# VIEWS

*--invert*
	Hottest functions first, each with its callers. It turns every format that
	has a direction.

*--flat*
	One row for each function. A stack counts once in a function's total,
	however often the function is on it.

*--modules*
	One row for each program and library, with its self and total cost.

*--processes*
	The process tree, costliest first, with each process's cost, start, length,
	exit status and command line. What is unknown is shown as unknown.

*--summary*
	How far to trust the profile: its complete, lost and unnamed shares, their
	causes and remedies, and what recording cost.

*--histogram*
	For allocations, live blocks and probes: the power-of-two distribution of
	sizes or values, overall and then for each stack, largest first.

*--markers*
	List the markers, with counts and percentiles of the spans' lengths.

*--wakers*
	Blocked time by who ended the wait: a thread with its stack, a process
	outside the target, or a source such as [timer]. In other formats, and with
	*--invert* or *--flat*, each stack is the sleeper's, then "--", then the
	waker's, innermost first and ending in its name. Filters apply to the sleeper.
	It needs a recording made with *--wall* and the bpf backend.

*--locks*
	Contended locks by the time waited, with the number of waits, the longest,
	and the stacks of the waiters and the holders.

*--top* _N_
	Show at most this many rows, functions, stacks or hangs.

*--min-percent* _PERCENT_
	Show all that has at least this share, however long that gets. 0 shows
	everything.

*--full-names*
	Do not shorten long names.

All but *--invert* and *--wakers* shape only text.

# FILTERS

Filters mean the same in every format. One that is repeated keeps what matches
any of its values, and one that matches nothing gives a warning. Shares are of
what is left.

*--metric* _METRIC_
	cpu, wall, off-cpu, alloc-bytes, alloc-count, live-bytes, live-count,
	peak-bytes, resident-bytes, touched-bytes, calls, the name of a sampled
	event, or a probe with :argN or :retval as it was given (*value*, if there is
	just one). By default wall for a recording made with *--wall* or *--hangs*,
	resident-bytes for *--memory*, live-bytes for *--leaks*,
	alloc-bytes for *--alloc*, calls for *--probe*, else what was sampled.
	For pprof, any of the file's sample types, and by default the file's own.
	*samples* counts the samples of the default metric.

*--pid* _PID_[,_PID_...]
	Only these processes.

*--thread* _GLOB_|_TID_
	Only threads with a matching name, or with this id.

*--from* _TIME_, *--to* _TIME_
	Only from, or before, this time: a _DURATION_ from the start, a local clock
	time such as 03:10 (the latest such in the input), or an ISO 8601 time.

*--last* _DURATION_
	Only this long before the end.

*--focus* _REGEX_, *--ignore* _REGEX_
	Keep only, or drop, the stacks with a matching function. The expression is
	an extended one, as in *regex*(7), and may match any part of the whole name.

*--hangs*
	List the stalls, longest first, and each cause with its dominant stack. With
	another view or format, keep only the samples inside them.

*--gil*
	Only the samples whose thread held Python's global interpreter lock.

*--during* _LABEL_
	Only samples that a thread took inside its own spans with this label. If no
	span has exactly that label, it is a glob.

*--slower-than* _X_, *--faster-than* _X_
	Only the finished spans that are longer, or shorter, than this: a _DURATION_,
	or a percentile such as p99 of the spans that *--during*, *--pid*, *--thread*
	and the time range leave. Of fewer than 100 spans, none is slower than p99.
	Without *--during*, spans of any label count.

*--no-idle*
	Leave out event loops' own waits, and the threads that were blocked for 99%
	of the selected time.

*--critical-path*
	Replace each wait by the work that it waited for, across threads and
	processes, so that the total stays the same. The filters on threads, times and
	spans choose whose waits, by default the main thread's. Those on stacks and
	*--metric* apply to the result. It needs the same recording as *--wakers*.

*--older-than* _DURATION_
	Only live blocks that were at least this old when the recording ended.

*--min-total* _SIZE_
	Only stacks that total at least this: in bytes, in a probe's value, or else
	in calls or samples.

# FRAMES

*--frames* all|mixed|script|native
	Where a script such as Python's runs: all its frames and the native ones;
	the same without the runtime's own between the script's; only the script's,
	in stacks that have any; or only the native ones. The default is mixed for
	text, svg and html, and all for the other formats.

*--group-by* process|pid|command|thread|none
	The name placed above each stack. By default the process's; pid adds its
	number, as in "cc1plus [4121]"; command is its command line, or its title at
	the time; thread adds the thread's name below the process's.

*--hide* _REGEX_
	Remove matching frames. Their callers get their cost.

*--lines*
	Split frames by source line.

*--no-inline*
	Fold inlined frames into their host.

*--no-tail-calls*
	Leave out the frames that were inferred from a jump.

# INPUT

*-i*, *--input* _INPUT_
	The same as giving _INPUT_.

*--strict*
	Fail on an input that is cut short, damaged or without samples. Otherwise it
	is read with a warning.

*--debug-dir* _DIR_
	Name the addresses again, with debug files or unstripped binaries from here.
	It may be repeated.

*--debuginfod*
	Name them again, with files from the servers in DEBUGINFOD_URLS.

# OUTPUT

*-o*, *--output* _FILE_
	Write here instead of to standard output. A regular file is replaced only
	once the new one is whole.

*--format* _FORMAT_
	text (.txt), collapsed (.folded, .collapsed), json (.json), cprof (.cprof),
	html (.html), svg (.svg), pprof (.pb.gz, .pprof, .pgo), firefox (.firefox.json,
	.firefox.json.gz), speedscope (.speedscope.json) or llvm-sample, which is
	for *clang -fprofile-sample-use*. By default it follows the file's name,
	else text. A binary format is not written to a terminal.

*--module* _GLOB_
	For llvm-sample, the binary to describe, by its path or file name. By
	default, the program with the most samples that have source lines.

*--no-arguments*
	Leave out every process's command line and titles, and all but the first
	word of a launched command, in any format.

*--no-pager*
	Do not page long text on a terminal.

*-q*, *--quiet*
	Print only warnings and errors on standard error.

*-h*, *--help*
	Show the options.

# EXIT STATUS

0 on success, 1 on failure, and 2 for wrong usage.

# EXAMPLES

```
cprof report --invert
cprof report --focus '^parse' --lines
cprof report --metric off-cpu --group-by thread
cprof report --histogram --min-total 1M
cprof report /var/lib/cprof --from 03:10 --to 03:15 -o incident.html
cprof report perf.data -o profile.svg
```

# SEE ALSO

*cprof*(1), *cprof-record*(1), *cprof-diff*(1), *cprof-annotate*(1)
