"""Views and filters of `cprof report`, on inputs whose every number is known."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from pathlib import Path

import pytest
from harness import CPROF, build, collapsed, run
from made_profile import MS, MadeProfile, folded


def report(*args, **options):
    return run("report", *args, **options).stdout


def body(*args):
    """The lines after the header."""
    return report(*args).split("\n\n", 1)[1].splitlines()


def lines(*args):
    return report("--format", "collapsed", *args).splitlines()


def squeezed(*args):
    return " ".join(report(*args).split())


@pytest.fixture
def server():
    made = MadeProfile()
    made.run("main#a.c:5;serve#a.c:9+parse#p.h:3", 400)
    made.run("main#a.c:5;serve#a.c:10;~release;bzero@libc.so.6", 200)
    made.run("main#a.c:5;serve#a.c:11;write@libc.so.6;ksys_write@kernel", 100)
    made.run("start;crunch", 250, tid=11, name="worker 1")
    made.run("!no-cfi@libstripped.so;?1a2b0@libstripped.so", 50, tid=20, pid=20, process="child")
    return made.save()


def test_call_tree(server):
    assert report(server) == """\
app  (1.00 s, bpf, 1,000 Hz)
cpu: 1.00 s in 1,000 samples, 2 processes, 3 threads, 95.0% complete
caution: 5.0% incomplete, 5.0% unnamed; --summary explains

  total              self  call tree
  95.0%     950 ms         ├ app  [process]
  70.0%     700 ms         │ ├ main  [app]
  70.0%     700 ms         │ │ serve
  40.0%     400 ms  40.0%  │ │ ├ parse  [inlined]
  20.0%     200 ms         │ │ ├ release  [inferred]
  20.0%     200 ms  20.0%  │ │ │ bzero  [libc.so.6]
  10.0%     100 ms         │ │ └ write  [libc.so.6]
  10.0%     100 ms  10.0%  │ │   ksys_write  [kernel]
  25.0%     250 ms         │ └ start  [app]
  25.0%     250 ms  25.0%  │   crunch
   5.0%    50.0 ms         └ child  [process]
   5.0%    50.0 ms           [incomplete]
   5.0%    50.0 ms   5.0%    libstripped.so+0x1a2b0
"""


def test_collapsed(server):
    expected = [
        "app;main;serve;parse 400",
        "app;main;serve;release;bzero 200",
        "app;main;serve;write;ksys_write_[k] 100",
        "app;start;crunch 250",
        "child;[incomplete];libstripped.so+0x1a2b0 50",
    ]
    assert lines(server) == expected
    stacks = [line.split() for line in expected]
    assert lines(server, "--invert") == sorted(
        f"{';'.join(reversed(stack.split(';')))} {count}" for stack, count in stacks)
    assert "app;worker 1;start;crunch 250" in lines(server, "--group-by", "thread")
    assert "start;crunch 250" in lines(server, "--group-by", "none")
    assert "app;main (a.c:5);serve (a.c:9);parse (p.h:3) 400" in lines(server, "--lines")


def test_inverted_text_has_callers():
    made = folded("in.folded", "main;a;hot 50", "main;b;hot 30", "main;a 20")
    assert body(made, "--invert") == [
        "   self             function, then its callers",
        "  80.0%         80  hot",
        "             50.0%    ├ a",
        "             50.0%    │ main",
        "             30.0%    └ b",
        "             30.0%      main",
        "  20.0%         20  a",
        "             20.0%    main",
    ]
    assert "1 more function (20.0%)" in report(made, "--invert", "--top", 1)
    assert " b\n" not in report(made, "--invert", "--min-percent", 40)


def test_inverted_text_gets_past_inlined_library_code():
    made = MadeProfile()
    made.run("main;mine+std::push+" + "+".join(f"std::f{i}" for i in range(60)) + ";hot", 10)
    path = made.save()
    names = [line[22:].split("  [")[0] for line in body(path, "--invert")[2:6]]
    assert names == ["… 60 frames", "std::push", "mine", "main"]
    assert "std::f30" in report(path, "--invert", "--min-percent", 0)


def test_flat_counts_recursion_once_and_has_no_process_row():
    made = MadeProfile().run("main;f;g;f;f", 600).run("main;f+g", 300).run("main;~g;h", 100)
    assert [row.split()[:7] for row in body(made.save(), "--flat")[1:]] == [
        "60.0% 600 ms 90.0% 900 ms f".split(),
        "30.0% 300 ms 100.0% 1.00 s g".split(),
        "10.0% 100 ms 10.0% 100 ms h".split(),
        "0.0% 0 ns 100.0% 1.00 s main".split(),
    ]
    assert "2 more functions not shown" in report(made.save(), "--flat", "--top", 2)


def test_equal_names_in_two_files_stay_apart():
    apart = MadeProfile().run("main;a;helper#/s/a.c", 7).run("main;b;helper#/s/b.c", 3).save()
    assert lines(apart) == ["app;main;a;helper 7", "app;main;b;helper 3"]
    assert re.findall(r"helper \S+", report(apart, "--flat")) == ["helper (a.c)", "helper (b.c)"]
    made = MadeProfile().run("main;helper#/x/u.c", 7).run("main;helper#/y/u.c", 3)
    made.run("main;same#/s/lib/../h.h", 1).run("main;same#/s/./h.h", 1).run("main;same", 1)
    assert lines(made.save()) == [
        "app;main;helper (x/u.c) 7", "app;main;helper (y/u.c) 3", "app;main;same 3"]


def test_without_debug_data_a_repeated_symbol_is_another_function():
    made = MadeProfile().run("one#u.c", 4).run("two#u.c", 2).run("part#u.c", 1)
    for i, function in enumerate(made.document["functions"][1:]):
        function.update(name="helper", address=hex(16 << i), linkage_name="helper.cold" * (i == 2))
    assert lines(made.save()) == ["app;helper (u.c at 0x10) 5", "app;helper (u.c at 0x20) 2"]


def test_folded_functions_are_disclosed():
    made = MadeProfile().run("main;first==second==third", 5).save()
    assert "first  [same code as second, third]" in report(made)


FILTERS = {
    "--pid 20": {"child;[incomplete];libstripped.so+0x1a2b0": 50},
    "--pid 20,10 --focus crunch": {"app;start;crunch": 250},
    "--thread work*": {"app;start;crunch": 250},
    "--thread 11": {"app;start;crunch": 250},
    "--focus ^release$ --focus parse": {"app;main;serve;parse": 400,
                                        "app;main;serve;release;bzero": 200},
    "--ignore serve --ignore incomplete": {"app;start;crunch": 250},
    "--thread 10 --from 350ms --to 0.41": {"app;main;serve;parse": 50,
                                           "app;main;serve;release;bzero": 10},
    "--last 350ms": {"app;main;serve;write;ksys_write_[k]": 50},
    "--focus parse --no-inline": {"app;main;serve": 400},
    "--focus bzero --no-tail-calls": {"app;main;serve;bzero": 200},
    "--focus bzero --hide bzero": {"app;main;serve;release": 200},
    "--focus bzero|parse --hide serve": {"app;main;release;bzero": 200, "app;main;parse": 400},
    r"--focus write --hide _\[k\]$": {"app;main;serve;write": 100},
    "--thread 11 --hide .": {"app;[hidden]": 250},
    "--min-total 300": {"app;main;serve;parse": 400},
}


@pytest.mark.parametrize("options", FILTERS)
def test_filters_are_the_same_in_every_format(server, options):
    assert collapsed(server, *options.split()) == FILTERS[options]
    for copy in "copy.json", "copy.cprof":
        run("report", server, *options.split(), "-o", copy)
        assert collapsed(copy) == FILTERS[options]
    total = sum(FILTERS[options].values())
    assert f"in {total} samples" in report(server, *options.split())


def test_a_filtered_copy_holds_nothing_that_was_dropped(server):
    text = report(server, "--format", "json", "--ignore", "crunch", "--hide", "bzero", "--pid", 10)
    assert "parse" in text
    assert not re.search("crunch|bzero|child", text)


@pytest.mark.parametrize("options, warning", [
    ("--focus nothing", "--focus 'nothing' matches no function"),
    ("--ignore nothing", "--ignore 'nothing' matches no function"),
    ("--hide nothing", "--hide 'nothing' matches no function"),
    ("--pid 7", "--pid '7' matches no process"),
    ("--thread none*", "--thread 'none*' matches no thread"),
    ("--during nothing", "--during 'nothing' matches no span"),
    ("--focus crunch --pid 20", "no samples match"),
    ("--from 900ms", "no samples match"),
])
def test_a_filter_that_matches_nothing_says_so(server, options, warning):
    for format in "text", "json":
        assert warning in run("report", server, "-q", "--format", format, *options.split()).stderr


@pytest.mark.parametrize("options, status, message", [
    ("--focus (", 2, "not a regular expression"),
    ("--pid x", 2, "not a whole number"),
    ("--group-by core", 2, "not process, thread or none"),
    ("--format xml", 2, "unknown format"),
    ("--flat --summary", 2, "choose one"),
    ("--min-percent 101", 2, "more than 100"),
    ("--metric wall", 1, "cprof record --wall"),
    ("--metric bogus", 1, "it has cpu"),
    ("--histogram", 1, "--alloc"),
    ("--older-than 1s", 1, "--leaks"),
    ("--hangs", 1, "record --hangs"),
])
def test_mistakes_leave_the_output_alone(server, options, status, message):
    Path("out.txt").write_text("earlier")
    assert message in run("report", server, "-o", "out.txt", *options.split(), status=status).stderr
    assert Path("out.txt").read_text() == "earlier"


def test_time_filters_need_times():
    made = folded("in.folded", "a 1")
    assert "no times" in run("report", made, "--from", "1s", status=1).stderr
    assert "no times" in run("report", made, "--during", "x", status=1).stderr


def test_collapsed_lines_are_sorted_unique_and_safe():
    made = MadeProfile()
    for stack in "a", "a b;c", "a::x", "a1", "a;b", "a+b", "worker 3", "worker_3", "e\033[1m\n":
        made.run(stack, 1)
    made.run("renamed", 1).document["functions"][-1]["name"] = "[u8; 4]"
    made.run("z", 1, tid=2, pid=2, process="# 1")
    for direction in [], ["--invert"]:
        got = lines(made.save(), *direction)
        assert got == sorted(got) and len(collapsed("made.json", *direction)) == len(got)
        assert not any(re.search(r"^#|[\x00-\x1f]| \d+ \d+$", line) for line in got)
    changed = {"app;a;b 2", "app;worker_3 2", "app;e?[1m? 1", "app;[u8: 4] 1"}
    assert changed <= set(lines("made.json"))


def test_fractions_and_large_counts_survive():
    made = folded("in.folded", "a;b 0.1", "a;b 0.2", "a;c 5000000000", "a 2.125")
    assert lines(made) == ["a 2.125", "a;b 0.3", "a;c 5000000000"]


def test_folded_stacks_merge_with_a_recording(server):
    merged = collapsed(server, folded("in.folded", "app;start;crunch 1000"))
    assert merged["app;start;crunch"] == 1250 and merged.total == 2000


def test_wall_time_answers_three_metrics():
    made = MadeProfile(modes=["wall"]).run("main;work", 200).run("main;wait", 700, "sleeping")
    name = made.run("main;work", 100, "runnable").save()
    assert collapsed(name) == {"app;main;work": 300, "app;main;wait": 700}
    assert collapsed(name, "--metric", "cpu") == {"app;main;work": 200}
    assert collapsed(name, "--metric", "off-cpu") == {"app;main;work": 100, "app;main;wait": 700}
    assert "states: running 20.0%, runnable 10.0%, sleeping 70.0%" in report(name)
    for view in [], ["--invert"], ["--flat"]:
        assert re.search(r"wait  \[sleeping.*work  \[runnable for 33%", report(name, *view), re.S)
    run("report", name, "--metric", "cpu", "-o", "cpu.cprof")
    assert "cpu: 200 ms in 200 samples" in report("cpu.cprof")


def test_hangs_are_listed_longest_first_and_grouped():
    made = MadeProfile(modes=["wall", "hangs"], hang_threshold_ns=100 * MS)
    idle = "main;loop;epoll_wait@libc.so.6"
    made.run(idle, 50, "sleeping").hang(50, 150).run("main;loop;on_save;fsync@libc.so.6", 150,
                                                     "uninterruptible")
    made.run(idle, 100, "sleeping").hang(300, 400).run("main;loop;on_parse;lex", 100)
    made.run("main;loop;on_parse;build", 180).run("main;loop;on_parse;check", 120)
    made.run(idle, 100, "sleeping").hang(800, 200, ongoing=True)
    name = made.run("main;loop;on_save;write@libc.so.6", 200).save()
    text = squeezed(name, "--hangs")
    assert ("3 hangs longer than 100 ms length at thread cause "
            "400 ms 300 ms main-thread (tid 10) #1 on_parse "
            "200 ms 800 ms main-thread (tid 10) #2 on_save [still going on at the end] "
            "150 ms 50.0 ms main-thread (tid 10) #2 on_save ") in text
    assert "45% build [app] 100% on_parse 100% loop 100% main" in text
    assert "Cause #2: 2 hangs, 350 ms in all: on_save" in text
    assert "epoll_wait" not in text
    assert "1 hang longer" in report(name, "--hangs", "--focus", "fsync")
    inside = collapsed(name, "--hangs")
    assert inside.total == 750 and inside.count("epoll_wait") == 0


def test_markers_and_during():
    made = MadeProfile(modes=["markers"]).run("main;a", 500).run("main;b", 500)
    made.run("other", 1000, tid=11)
    for i in range(1, 101):
        made.marker("tick", i).marker("frame", 0, i)
    name = made.marker("load", 450, 100).marker("load", 500, 100).save()
    assert [row.split() for row in body(name, "--markers")[1:]] == [
        "100 5.05 s 50.0 ms 90.0 ms 99.0 ms 100 ms frame".split(),
        "2 200 ms 100 ms 100 ms 100 ms 100 ms load".split(),
        "100 - - - - - tick [instant]".split(),
    ]
    assert collapsed(name, "--during", "load") == {"app;main;a": 50, "app;main;b": 100}
    assert collapsed(name, "--during", "load", "--to", "520ms").total == 70


def test_histogram_has_the_layout_of_quantize():
    made = MadeProfile(modes=["alloc"])
    for size in 1, 2, 3, 3, 5, 6, 7:
        made.tally("allocated", "main;small", size)
    name = made.tally("allocated", "main;large", 30).save()
    assert body(name, "--histogram")[:13] == """\
All stacks: total 57 bytes (57 B) in 8 blocks

           value  ------------- Distribution ------------- count
               0 |                                         0
               1 |@@@@@                                    1
               2 |@@@@@@@@@@@@@@@                          3
               4 |@@@@@@@@@@@@@@@                          3
               8 |                                         0
              16 |@@@@@                                    1
              32 |                                         0

#1: total 30 bytes (30 B) in 1 block
    large  [app]""".splitlines()
    assert "small" not in report(name, "--histogram", "--min-total", 28)
    assert "small" in report(name, "--histogram", "--min-total", 27)
    assert "1 more stack not shown" in report(name, "--histogram", "--top", 1)
    assert collapsed(name, "--metric", "alloc-count") == {"app;main;small": 7, "app;main;large": 1}


def test_each_probe_has_its_own_distribution():
    made = MadeProfile(modes=["probe"])
    made.tally("calls", "main;read", -1, 3, value="number", name="read:retval")
    made.tally("calls", "main;open", 1500, 2, value="nanoseconds", name="open:latency")
    name = made.save()
    text = squeezed(name, "--histogram")
    assert "All stacks of read:retval: total -3 in 3 calls" in text
    assert f"-2 | 0 -1 |{'@' * 40} 3 0 | 0" in text
    assert "All stacks of open:latency: total 3000 ns (3.00 us) in 2 calls" in text
    assert collapsed(name) == {"app;main;read": 3, "app;main;open": 2}


def test_live_blocks_and_their_age():
    made = MadeProfile(modes=["alloc", "leaks"], peak_ns=500 * MS)
    made.tally("live", "main;old", 100, 5, at_ms=100).tally("live", "main;old", 100, -2, at_ms=100)
    made.tally("live", "main;freed", 4096).tally("live", "main;freed", 4096, -1)
    made.tally("live", "main;young", 10, at_ms=900).tally("peak", "main;freed", 4096)
    made.document["heap_points"] = [{"time_ns": ms * MS, "live_bytes": size}
                                    for ms, size in [(500, 4096), (600, 310)]]
    name = made.save()
    assert collapsed(name) == {"app;main;old": 300, "app;main;young": 10}
    assert collapsed(name, "--older-than", "500ms") == {"app;main;old": 300}
    assert collapsed(name, "--metric", "live-count") == {"app;main;old": 3, "app;main;young": 1}
    assert collapsed(name, "--metric", "peak-bytes") == {"app;main;freed": 4096}
    assert "freed" not in report(name, "--histogram") + report(name)
    assert "peak 4.00 KiB at 500 ms" in report(name)
    assert "1.00 s 310 B" in squeezed(name, "--summary")


def test_summary_gives_causes_and_remedies():
    made = MadeProfile(backend="perf", lost=250, unsampled_system_ns=300 * MS, own_cpu_ns=20 * MS,
                       cut_short=True)
    made.document["notes"].append({"text": "Process 7 could not be followed."})
    made.run("main", 800).run("!copy-limit;deep", 100)
    made.run("!no-cfi@libstripped.so;?10@libstripped.so;callback", 60)
    text = squeezed(made.run("main;?20@libstripped.so", 40).save(), "--summary")
    for expected in [
        "Complete 84.0% (840 of 1,000", "Lost 20.0% (250 samples)", "Unnamed 4.0%",
        "20.0 ms of CPU time, 2.0% of one core", "cut short", "lower -F",
        "10.00% is in incomplete stacks that ended in app: the stack was larger", "--backend bpf",
        "6.00% is in incomplete stacks that ended in libstripped.so: the code has no unwind",
        "300 ms of system time went unsampled",
        "libstripped.so has no source lines, and code without names (4.0% self, 10.0% total)",
        "find-dbgsym-packages /usr/lib/libstripped.so", "Process 7 could not be followed.",
    ]:
        assert expected in text
    assert "Nothing is known" in report(MadeProfile().run("main", 100).save(), "--summary")


def test_summary_speaks_once_of_a_file_that_kept_being_replaced():
    made = MadeProfile().run("main", 700)
    for number in range(30):
        made.run(f"!no-file@{number};?10@{number}", 10)
    for number, module in enumerate(made.document["modules"][2:]):
        module.update(path="/src/made", fingerprint=hex(number + 1), word_bytes=0, has=[],
                      problem="it was replaced after it was loaded")
    text = squeezed(made.save(), "--summary")
    assert "30.00% is in incomplete stacks that ended in made" in text
    assert "(30.0% self, 30.0% total): it was replaced" in text
    assert text.count("leave the file in place") == 2 and "Build it with -g" not in text


def test_summary_claims_no_more_than_an_import_says():
    text = squeezed(folded("in.folded", "main;[libz.so] 100", "main;work 300"), "--summary")
    assert "Complete unknown" in text and "25.0% is in code that the input does not name" in text


@pytest.mark.slow
def test_deep_and_wide_profiles_fit_two_screens():
    chain = ";".join(f"f{i}" for i in range(131_000))
    name = folded("deep.folded", f"main;{chain} 4000", f"main;{'r;' * 2000}leaf 3000",
                  f"main;{'ping;pong;' * 900}end 2000",
                  *(f"main;wide;g{i};{'Long<' * 99}int{'>' * 99}::run() 1" for i in range(1000)))
    for view in [], ["--invert"], ["--flat"]:
        text = report(name, *view).splitlines()
        assert len(text) <= 100 and max(map(len, text)) <= 120
        assert all(hot in "\n".join(text) for hot in ("f130999", "leaf", "end"))
        assert "not shown" in text[-1].lower()
    assert "r  [recursive ×2,000]" in report(name)
    assert collapsed(name, "--invert").total == 10_000


def test_names_are_shortened_unless_asked():
    long = f"ns::Map<{'ns::Key<int>, ' * 12}int>::find(ns::Key<int> const&) const"
    name = folded("in.folded", f"{long} 1")
    assert "ns::Map<…>::find(…) const" in report(name)
    assert long in report(name, "--full-names")
    assert collapsed(name, "--focus", long) == {long: 1}


def on_terminal(*args, rows=50, **variables):
    """What cprof shows as the foreground job of a terminal, and its exit status."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, 80, 0, 0))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "",
                   "CPROF_PAGER": "sed 's/^/paged:/'", **variables}
    process = subprocess.Popen(["setsid", "--ctty", "--wait", CPROF, *args], env=environment,
                               stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    shown = b""
    try:
        while data := os.read(master, 4096):
            shown += data
    except OSError:  # how a terminal ends
        pass
    status = process.wait()
    os.close(master)
    return shown.decode(), status


def test_colour_and_paging_only_on_a_terminal(server):
    assert "\033" not in report(server)
    shown, _ = on_terminal("report", server)
    assert "\033[" in shown and "paged:" not in shown
    assert "\033" not in on_terminal("report", server, NO_COLOR="1")[0]
    assert "paged:" in on_terminal("report", server, rows=10)[0]
    assert "paged:" not in on_terminal("report", server, "--no-pager", rows=10)[0]
    assert "crunch" in on_terminal("report", server, rows=10, CPROF_PAGER="/no/such/pager")[0]
    shown, status = on_terminal("report", server, "--format", "cprof")
    assert status == 2 and "binary" in shown


def test_no_name_reaches_text_with_control_characters():
    evil = "x\033]0;\a\r\x9b\u202e"
    made = MadeProfile(target=evil, host=evil, modes=["hangs"])
    made.run(f"{evil}=={evil}#{evil}:1@{evil}".replace(";", ""), 9, name=evil, process=evil)
    made.document["notes"].append({"text": evil})
    name = made.hang(0, 9).marker(evil, 0, 5).save()
    for view in "--lines", "--invert", "--flat", "--summary", "--hangs", "--markers":
        text = run("report", name, view, "--group-by", "thread", text=False).stdout.decode()
        assert "x?" in text and not re.search("[\033\a\r\x9b\u202e]", text)


def test_a_failed_write_is_an_error_but_a_closed_pipe_is_quiet(server):
    with open("/dev/full", "w") as full:
        assert "No space" in run("report", server, stdout=full, status=1).stderr
    reader, writer = os.pipe()
    os.close(reader)
    for restore_signals in True, False:
        result = run("report", server, stdout=writer, status=None, restore_signals=restore_signals)
        assert result.stderr == "" and result.returncode != 0
    os.close(writer)


def test_a_real_recording_in_every_view():
    run("record", "--", build("shares.c"))
    stacks = collapsed()
    assert 0.6 < stacks.share("main;work;heavy") < 0.9
    assert collapsed("--invert").share("heavy;work;main") == stacks.share("main;work;heavy")
    assert body("--invert")[1].split()[3] == "heavy"
    assert body("--flat")[1].split()[6] == "heavy"
    assert re.search(r"heavy \(shares\.c:\d+\)", report("--lines"))
    assert "stacks reach their root" in report("--summary")
    halves = [collapsed(option, "150ms").total for option in ("--to", "--from")]
    assert sum(halves) == stacks.total
