cprof(1)

# NAME

cprof - profile any process from outside, with whole stacks and the right names

# SYNOPSIS

*cprof* _COMMAND_ [_OPTION_...]

# DESCRIPTION

cprof shows where a program spends its time, why it waits and what it allocates.
The program needs no rebuild and no frame pointers, and nothing is loaded into
it unless you give *--preload*.

Results go to standard output, and everything else to standard error. Colour,
progress and paging appear only on a terminal.

# COMMANDS

*record*
	Profile a command or a running process. See *cprof-record*(1).

*report*
	Show or convert profiles. See *cprof-report*(1).

*diff*
	Compare two profiles. See *cprof-diff*(1).

*annotate*
	Show a function's hot lines and instructions. See *cprof-annotate*(1).

*dump*
	Show every thread's stack now, and who waits for whom. See *cprof-dump*(1).

*top*
	Watch the hottest functions live. See *cprof-top*(1).

*daemon*
	Record without end. See *cprof-daemon*(1).

*doctor*
	Say what works on this machine, and how to get the rest. See
	*cprof-doctor*(1).

# OPTIONS

*-h*, *--help*
	Show help. After a command, show that command's.

*-V*, *--version*
	Show the version.

# VALUES

A _DURATION_ is 250us, 250ms, 1.5s, 5m, 2h, 7d or bare seconds. A _SIZE_ is
bytes, or has K, M or G, in powers of 1024. Long options are never abbreviated.

# EXIT STATUS

0 for success, 1 for failure and 2 for wrong usage. *diff --fail-above* gives 3
for a regression. With a launched command, see *cprof-record*(1).

# ENVIRONMENT

*NO_COLOR*
	If set and not empty, text has no colour.

*CPROF_PAGER*, *PAGER*
	The command that pages text too long for the terminal; by default less. An
	empty value turns paging off.

*DEBUGINFOD_URLS*
	The servers that *--debuginfod* asks. Without that option, cprof asks none.

*HOME*
	Its .debug, perf's cache, is searched for the files of a perf.data.

*XDG_CACHE_HOME*
	Where *--preload* writes its library; by default ~/.cache, or /var/cache for
	root. Failing that, it uses *TMPDIR* or /tmp.

*CPROF_HOLD*
	If 0, the probe modes never trace the target, and may miss the first calls
	after a fork, an exec or a dlopen.

*CPROF_DEBUG*
	Prints details for a bug report, such as the BPF verifier's log.

# EXAMPLES

```
cprof record -- ./server
cprof record -p 1234 -d 10
cprof report --invert
cprof report -o profile.html
```
