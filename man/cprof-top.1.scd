cprof-top(1)

# NAME

cprof-top - watch the hottest functions live

# SYNOPSIS

*cprof top* [_OPTION_...] {*--* _COMMAND_ [_ARG_...] | _TARGET_}

# DESCRIPTION

Shows the functions that took the most time in the last few seconds. _self_ is
the share of samples in the function itself, and _total_ includes what it calls.
With *--memory*, the shares are of resident memory.

When standard input or output is not a terminal, it prints a plain table at each
interval instead. When the target ends, the last table is printed.

# KEYS

*Up*, *Down*, *k*, *j*, *PgUp*, *PgDn*
	Move the selection.

*Enter*, *c*, *Right*
	Show the selected function's callers, or only the selected thread.

*Esc*, *Backspace*, *Left*
	Go back.

*s*
	Sort by self or by total share.

*t*
	Switch between functions and threads.

*p*, *Space*
	Pause the table. Sampling goes on, and the other keys still work.

*w*
	Save up to the last minute as top-_DATE_-_TIME_.cprof, for *cprof-report*(1).

*q*
	Quit. A launched command gets SIGTERM.

# OPTIONS

*--interval* _DURATION_
	The time between updates: 1s by default, and at least 100ms.

*--window* _DURATION_
	How far back each table looks: 5s by default, or the interval when piped.

*--top* _N_
	The rows of each plain table; 20 by default.

*--frames* all|mixed|script|native
	Which frames to count where a script runs, as in *cprof-report*(1); mixed by
	default.

*--span* _SPAN_
	Count only the time within these spans, once they have finished. _SPAN_ is as
	in *cprof-record*(1). Repeatable.

*-q*, *--quiet*
	Print only warnings and errors on standard error.

*-h*, *--help*
	Show help.

These are as in *cprof-record*(1), as is the exit status: *-p*, *--pid*; *-t*,
*--tid*; *--name*; *--unit*; *--container*; *--cgroup*; *--wait*;
*-a*, *--all*; *--no-children*; *-F*, *--frequency*; *-d*,
*--duration*; *--backend*; *-e*, *--event*; *--stack-size*; *--wall*; *--memory*;
*--no-wakers*; *-g*;
*--debug-dir*; *--debuginfod*; *--no-runtimes*; *--arguments*;
*--no-arguments*.

# EXAMPLES

```
cprof top -p 1234
cprof top --all --interval 10s > hot.log
```

# SEE ALSO

*cprof*(1), *cprof-record*(1)
