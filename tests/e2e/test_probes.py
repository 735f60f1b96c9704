"""--probe, --mark and cprof/marks.h, and what probing does to a target."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import harness
import pytest
from harness import collapsed, run, wait_until
from probing import (by_site, finish, freeze, let_finish, markers, program, status_of, trace,
                     warnings)

# Debian installs sys/sdt.h only for the machine's own architecture.
FIND_SDT_HEADER = ("-idirafter", f"/usr/include/{harness.MULTIARCH}")


@pytest.fixture(autouse=True)
def needs_probes():
    harness.need_backend("bpf")


def totals():
    """For each --probe, how many calls it saw and the sum of their values."""
    document = harness.as_json()
    found = {series["name"]: [0, 0] for series in document["series"]}
    for tally in document["tallies"]:
        total = found[document["series"][tally["series"]]["name"]]
        total[0] += tally["count"]
        total[1] += tally["sum"]
    return {name: tuple(total) for name, total in found.items()}


def each(probes):
    return [word for probe in probes for word in ("--probe", probe)]


@pytest.mark.parametrize("flags", [(), ("-m32",), pytest.param(("-O0",), marks=pytest.mark.slow)])
def test_arguments_and_results(flags):
    expected = {
        "weigh": (10, 0),
        "weigh:arg0": (10, 10000),
        "weigh:arg1": (10, -30),
        "calls:weigh:arg6": (10, 640),
        "weigh:retval": (10, -30),
        "spin": (10, 0),
        "by_jump:retval": (10, 3000),
        "count_down:retval": (100, 5050),
        "may_throw:retval": (5, 35),
        "switches:retval": (4, 36),
        "resumes:retval": (5, 15),
        "libc:usleep:arg0": (2, 40000),
        "shop::till::add": (20, 0),
        "shop::till::add(int):retval": (10, 45),
        "shop::twice:retval": (20, 110),
        "shop::twice<long>": (10, 0),
        "usdt:shop:sale:arg0": (10, 45),
        "usdt:shop:sale:arg1": (10, -50),
        "usdt:shop:sale:arg2": (10, -3000),
        "usdt:shop:stock-level:arg0": (10, 40960),
        "usdt:sh*:s*": (20, 0),
    }
    said = trace(*each(expected), "--", program("calls.cpp", *flags, *FIND_SDT_HEADER))
    assert totals() == expected
    assert "not seen to return, and are not counted: 6" in said
    assert collapsed().complete == 1


def test_exceptions_are_safe_when_several_processes_have_the_probe(spawn, start_recording):
    first, second = (spawn(program("calls.cpp"), "wait") for _ in range(2))
    recording = start_recording("--probe", "may_throw:retval", "-p", f"{first.pid},{second.pid}")
    first.stdin.close()
    assert first.wait() == 0
    let_finish(second, recording)
    assert totals() == {"may_throw:retval": (10, 70)}


def test_latency_has_the_stack_of_the_call():
    target = program("calls.cpp")
    start_ns = time.monotonic_ns()
    trace("--probe", "nap:latency", "--", target)
    elapsed_ns = time.monotonic_ns() - start_ns
    count, nanoseconds = totals()["nap:latency"]
    assert count == 2 and 40e6 <= nanoseconds < elapsed_ns
    assert [n for stack, n in collapsed().items() if stack.endswith(";main;nap")] == [2]


@pytest.mark.parametrize("how", ["launched", "attached", "static"])
def test_an_ifunc_is_probed_at_the_chosen_implementation(how, spawn, start_recording):
    probes = each(["memcpy:arg2", "strstr"])
    if how == "attached":
        target = spawn(program("calls.cpp"), "wait")
        let_finish(target, start_recording(*probes, "-p", target.pid))
    else:
        trace(*probes, "--", program("calls.cpp", *(["-static"] if how == "static" else [])))
    # mempcpy jumps into the middle of memcpy, and must not be counted.
    assert list(collapsed().having("main;copies").values()) == [10, 10]


@pytest.mark.slow
def test_go_survives_and_is_counted_once_a_call():
    source = harness.PROGRAMS / "probes" / "grows.go"
    subprocess.run([harness.need("go"), "build", "-o", "grows", source], check=True)
    expected = {"main.descend:arg0": (800, 4 * 19900), "main.descend:retval": (800, 4000)}
    trace(*each(expected), "--", "./grows")
    assert totals() == expected


@pytest.mark.parametrize("option, probe, message", [
    ("--probe", "wiegh", "no function 'wiegh' in the command or its libraries.*weigh"),
    ("--probe", "libc:mallocc:arg0", "nearest: malloc"),
    ("--probe", "add", "shop::till::add"),
    ("--mark", "usdt:shop:sail", "nearest: usdt:shop:sale"),
    ("--probe", "usdt:shop:sale:arg3", "has 3 arguments"),
    ("--probe", "usdt:shop:sale:retval", "no retval"),
    ("--mark", "weigh:arg0", "only --probe"),
    ("--probe", "a:b:c", "is not a probe"),
])
def test_a_bad_probe_is_refused_before_the_launch(option, probe, message):
    result = run("record", option, probe, "--", program("calls.cpp"), "wait", status=125)
    assert re.search(message, result.stderr), result.stderr
    assert result.stdout == ""


def test_a_function_is_found_behind_a_wrapper():
    shutil.copy(program("calls.cpp"), "calls")
    Path("wrapper").write_text("#!/bin/sh\nexec env X=1 ./calls\n")
    Path("wrapper").chmod(0o755)
    trace("--probe", "weigh", "--", "./wrapper")
    assert collapsed().total == 10


@pytest.mark.parametrize("command", [["env", "X=1", "./calls"], ["sh", "-c", "true; ./calls"]])
def test_a_function_is_found_in_an_argument(command):
    shutil.copy(program("calls.cpp"), "calls")
    assert not warnings(trace("--probe", "weigh", "--", *command))
    assert collapsed().total == 10


def test_a_function_that_a_script_never_runs_is_an_error_in_the_end():
    Path("wrapper").write_text("#!/bin/sh\necho ran\n")
    Path("wrapper").chmod(0o755)
    result = run("record", "--probe", "weigh", "--", "./wrapper", status=125)
    assert result.stdout == "ran\n"
    assert re.search("(?s)warning: no function 'weigh'.*error: no function 'weigh'", result.stderr)


@pytest.mark.parametrize("holds", ["1", "0"])
def test_libraries_are_found_by_reading(holds, monkeypatch):
    monkeypatch.setenv("CPROF_HOLD", holds)
    os.mkdir("lib")
    shutil.copy(program("plugin.c", "-shared", "-fPIC", name="libplugin.so"), "lib")
    subprocess.run([harness.need("gcc"), "-xc", "-", "-Llib", "-lplugin", "-Wl,-rpath,$ORIGIN/lib"],
                   input="void plugin_work(int); int main(void) { plugin_work(7); return 0; }",
                   text=True, check=True)
    assert not warnings(trace("--probe", "plugin_work:arg0", "--", "./a.out"))
    assert totals()["plugin_work:arg0"][0] == 2
    said = run("record", "--probe", "plugin_wrok", "--", "./a.out", status=125).stderr
    assert "nearest: plugin_work" in said and "recording" not in said


def test_a_function_is_probed_when_its_library_is_loaded():
    plugin = program("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    trace("--probe", "plugin_work:arg0", "--mark", "usdt:cprof:*", "--",
          program("lives.c"), "dlopen", plugin)
    assert totals() == {"plugin_work:arg0": (2, 100)}
    assert len(markers()["in the plugin"]) == 2
    said = trace("--probe", "libplugin:plugin_work", "--", program("lives.c"))
    assert "'libplugin:plugin_work' was never loaded" in said


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ("-std=gnu99",)),
    ("g++", ("-xc++",)),
    pytest.param("gcc", ("-m32",), marks=pytest.mark.slow),
    pytest.param("clang", ("-no-pie", "-fno-pie"), marks=pytest.mark.slow),
])
def test_markers(compiler, flags):
    target = harness.build("probes/marks.c", "-Wall", "-Werror", *flags, compiler=compiler)
    said = trace("--mark", "usdt:cprof:*", "--mark", "tick", "--", target)
    found = markers()
    assert {label: len(hits) for label, hits in found.items()} == {
        "untouched": 1, "request 0": 2, "request 1": 2, "tick": 4, "same": 12, "work": 1,
        "never ended": 1,
    }
    for tid in {span["tid"] for span in found["same"]}:
        spans = sorted((s["time_ns"], s["time_ns"] + s["duration_ns"])
                       for s in found["same"] if s["tid"] == tid)
        for outer, inner in zip(spans[::2], spans[1::2]):
            assert outer[0] <= inner[0] < inner[0] + 1e6 <= inner[1] <= outer[1] - 1e6
    assert "spans with no end" in said and "no beginning: 1" in said
    during = collapsed("--during", "work", "--format", "collapsed")
    inside = sum(n for stack, n in during.items() if ";inside" in stack)
    assert during.total > 0
    with harness.statistical():
        assert inside > 0.9 * during.total


def test_a_marker_has_its_stack():
    trace("--mark", "usdt:cprof:mark", "--", program("marks.c"))
    document = harness.as_json()
    [marker, _] = markers()["request 0"]
    location = document["locations"][document["stacks"][marker["stack"]]["location"]]
    assert document["functions"][location["frames"][0]["function"]]["name"] == "label_at_run_time"


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_header_stands_alone(language):
    source = """#include <cprof/marks.h>
        int main(int count, char **words) {
            CPROF_MARK("x"); CPROF_BEGIN_ID("y", count); CPROF_END_ID("y", words); return 0; }\n"""
    for extra in ([], ["-DCPROF_NO_MARKS"]):
        subprocess.run([harness.need("gcc"), "-x", language, "-ansi", "-pedantic", "-Wall",
                        "-Werror",
                        "-nostdinc", "-I", harness.ROOT / "include", *extra, "-o", "marked", "-"],
                       input=source, text=True, check=True)
        notes = subprocess.check_output([harness.need("readelf"), "-n", "marked"], text=True)
        assert ("Provider: cprof" in notes) == (not extra)


@pytest.mark.slow
def test_lost_markers_are_counted(spawn, start_recording):
    target = spawn(program("marks.c"), 400_000, "wait")
    recording = start_recording("--mark", "usdt:cprof:mark", "-F", 1, "-p", target.pid)
    freeze(recording)
    target.stdin.close()
    assert target.wait() == 0
    os.kill(recording.pid, signal.SIGCONT)
    lost = int(re.search("markers lost: ([0-9,]+)", finish(recording))[1].replace(",", ""))
    assert lost > 0 and lost + len(markers()["timed"]) == 400_000


def make_progress(target, turns=20):
    """Wait for the program to do more than is already in its pipe."""
    os.set_blocking(target.stdout.fileno(), False)
    target.stdout.buffer.read()
    os.set_blocking(target.stdout.fileno(), True)
    assert target.stdout.buffer.read(turns) == b"." * turns, f"it exited with {target.wait()}"


def first_bytes_of_malloc(pid):
    libc = f"/lib/{harness.MULTIARCH}/libc.so.6"
    symbols = subprocess.check_output(["nm", "-D", libc], text=True)
    offset = int(re.search(r"(\w+) T malloc@", symbols)[1], 16)
    base = int(re.search(r"(?m)^(\w+)-.*/libc\.so", Path(f"/proc/{pid}/maps").read_text())[1], 16)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(base + offset)
        return memory.read(32)


@pytest.mark.threads
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_target_is_left_as_it_was(ending, spawn, start_recording):
    target = spawn(program("undisturbed.c"))
    original = first_bytes_of_malloc(target.pid)
    recording = start_recording("--leaks", "-p", target.pid)
    make_progress(target)
    assert first_bytes_of_malloc(target.pid) != original
    recording.send_signal(ending)
    assert recording.wait() == (0 if ending == signal.SIGINT else -ending)
    wait_until(lambda: status_of(target.pid, "TracerPid") == {"0"}, "the tracer to go")
    wait_until(lambda: first_bytes_of_malloc(target.pid) == original, "the probes to go")
    make_progress(target)
    target.stdin.close()
    assert target.wait() == 0


def test_the_target_runs_on_while_cprof_is_stopped(spawn, start_recording):
    target = spawn(program("undisturbed.c"))
    recording = start_recording("--alloc", "-p", target.pid)
    freeze(recording)
    make_progress(target, 3)
    recording.send_signal(signal.SIGCONT)
    target.stdin.close()
    assert target.wait() == 0
    said = finish(recording)
    assert "some calls may have been missed" in said
    assert re.search("went on before their probes were in: [1-9]", said)


@pytest.mark.matrix
def test_threads_that_die_slowly_with_their_process_miss_no_calls():
    # The rival shares their session, since the scheduler may give each session its own share.
    said = trace("--probe", "hit", "--", "taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c",
                 'while :; do :; done & "$0"; kill $!', program("lingering.c"))
    assert not warnings(said)
    assert by_site("calls", ["hit"]) == {"hit": 1}


def test_job_control_and_the_exit_status_pass_through(spawn, start_recording):
    target = spawn("sh", "-c", "echo ready; read line; exit 7")
    recording = start_recording("--alloc", "-p", target.pid)
    target.send_signal(signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(target.pid, os.WUNTRACED)[1])
    target.send_signal(signal.SIGCONT)
    target.stdin.close()
    assert target.wait() == 7
    finish(recording)
    run("record", "--alloc", "--", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)


def test_a_stopped_target_stays_stopped(spawn):
    target = spawn(program("allocations.c"), "wait")
    freeze(target)
    trace("--alloc", "-d", "100ms", "-p", target.pid)
    wait_until(lambda: status_of(target.pid, "State") == {"T"}, "the tracer's stop to end")


def test_without_holding_a_command_is_still_exact_and_gaps_are_reported(monkeypatch):
    monkeypatch.setenv("CPROF_HOLD", "0")
    said = trace("--alloc", "--", program("lives.c"), "fork")
    assert by_site("alloc-count", ["in_parent"]) == {"in_parent": 1}
    assert "a new process could not be held" in said


def test_a_target_that_is_already_traced(spawn, start_recording):
    tracer = spawn(harness.need("strace"), "-o", os.devnull, program("allocations.c"), "wait")
    pid = int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())
    said = let_finish(tracer, start_recording("--alloc", "-p", pid))
    assert f"cannot trace process {pid}" in said
    assert by_site("alloc-count", ["by_malloc"]) == {"by_malloc": 10}
