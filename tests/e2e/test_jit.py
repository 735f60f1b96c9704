"""Names for generated code, from perf maps and jitdumps."""

import re
from pathlib import Path

import harness
import pytest
from harness import as_json, build, collapsed, run
from other_tools import conda_package
from symbols import all_frames, first_quick, module_of, source, tool, wait_for_frames

SLOW = pytest.mark.slow


@pytest.fixture
def record_jit():
    """Records a command, and removes the maps that its processes left in /tmp."""
    pids = set()

    def record(*command, **options):
        result = run("record", "--", *command, **options)
        pids.update(process["pid"] for process in as_json()["processes"])
        return result

    yield record
    for pid in pids:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


@pytest.fixture
def record_slowly(start_recording):
    """Records jit.c, which goes on only once cprof has seen it alive."""

    def record(*command):
        recorder = start_recording("--", *command)
        wait_for_frames("[jit]")
        recorder.stdin.close()
        assert recorder.wait() == 0

    return record


def check_both_functions(least=0.35):
    stacks = collapsed().having("run")
    for name in ["first function", "second function"]:
        assert least < stacks.share(f"run;{name}") < 0.65, stacks


@pytest.mark.parametrize("how", first_quick("map-last", "map-first"))
def test_perf_map(record_jit, how):
    record_jit(build("names/jit.c"), how)
    check_both_functions()


@SLOW
def test_perf_map_inside_a_container(record_slowly):
    harness.need_root()
    script = 'exec 3<"$0"; mount -t tmpfs none /tmp; exec /dev/fd/3 map-last'
    record_slowly("unshare", "-mpf", "--mount-proc", "sh", "-c", script, build("names/jit.c"))
    check_both_functions()


def test_jitdump_tells_apart_code_at_one_address(record_jit):
    record_jit(build("names/jit.c"), "dump")
    check_both_functions()
    frames = all_frames(as_json())
    assert [("first function", "script.txt", 10)] in frames
    assert [("second function", "script.txt", 11)] in frames


@SLOW
def test_jitdump_that_is_written_at_exit(record_jit):
    record_jit(build("names/jit.c"), "dump-late")
    check_both_functions(least=0.25)


@pytest.mark.parametrize("plant", first_quick(
    'mkfifo "$map"', 'ln -s "$PWD/names" "$map"', 'cp names "$map"; chown 65533 "$map"',
    'head -c 5000000 /dev/zero > "$map"', 'echo not a map > "$map"',
), ids=["fifo", "link", "stranger", "endless line", "nonsense"])
def test_a_bad_map_gives_one_warning_and_offsets(record_jit, plant):
    if "chown" in plant:
        harness.need_root()
    Path("names").write_text("1000 7ffffffff000 planted\n")
    script = f'map=/tmp/perf-$$.map; {plant}; exec "$0"'
    said = record_jit("sh", "-c", script, build("names/jit.c")).stderr
    assert len(re.findall(r"warning.*/tmp/perf-\d+\.map", said)) == 1
    stacks = collapsed()
    assert stacks.count("planted") == 0
    assert any(re.search(r";run;\[jit\]\+0x", stack) for stack in stacks)


@SLOW
def test_a_map_left_by_an_earlier_process_is_ignored(record_slowly):
    script = ('map=/tmp/perf-$$.map; echo 1000 7ffffffff000 stale >$map; touch -d yesterday $map; '
              'exec "$0"')
    record_slowly("sh", "-c", script, build("names/jit.c"))
    for process in as_json()["processes"]:
        Path(f"/tmp/perf-{process['pid']}.map").unlink(missing_ok=True)
    assert collapsed().count("run") > 0 and collapsed().count("stale") == 0
    assert "older" in module_of(as_json(), "[jit]")["problem"]


def share_matching(pattern):
    stacks = collapsed()
    return sum(n for stack, n in stacks.items() if re.search(pattern, stack)) / stacks.total


@SLOW
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(record_jit, flag):
    Path("spin.js").write_text(
        "function crunch(n) {\n"
        "  for (let i = 0; i < 1e6; i++) n = (n * 31 + i) | 0;\n"
        "  return n;\n"
        "}\n"
        "for (let i = 0, n = 0; i < 60; i++) n = crunch(n);\n")
    record_jit(harness.need("node"), flag, "--no-turbo-inlining", "spin.js")
    assert share_matching(r"node::Start.*;\w+:[*+^~']*crunch ") > 0.2


@SLOW
def test_java(record_jit):
    tool("javac", "-d", ".", source("Spin.java"))
    record_jit("java", "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions",
               "-XX:+DumpPerfMapAtExit", "-XX:-Inline", "Spin")
    assert share_matching(r"JavaMain.*;long Spin\.crunch\(long\)") > 0.5


@SLOW
def test_python_trampolines(record_jit):
    folder = conda_package("python", "3.12")
    script = ("def inner(): return sum(i * i for i in range(3000000))\n"
              "def outer(): return inner()\n"
              "outer()")
    record_jit(folder / "bin" / "python3.12", "-X", "perf", "-c", script)
    assert share_matching(r"py::outer:<string>;.*py::inner:<string>") > 0.5
