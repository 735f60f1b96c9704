"""Each process's parent, command line, titles and exit status, and the views that show them."""

import collections
import gzip
import itertools
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import harness
import postgres
import pytest
import viewing
from harness import as_json, collapsed, run, wait_until
from made_profile import MS, MadeProfile
from running_daemon import Daemon, Pprof, Pyroscope, files
from test_bpf import cgroup  # noqa: F401 (a fixture)
from test_storing import check_schema

tab = viewing.tab
SECRET = "hunter2"
FORMATS = "text collapsed json cprof html svg pprof firefox speedscope".split()
Row = collections.namedtuple("Row", "depth command ending pid start length total self")


def tree(*args):
    """The rows of --processes."""
    text = run("report", "--processes", "--min-percent", 0, *args).stdout
    rows = []
    for line in itertools.takewhile(bool, text.partition("  command\n")[2].splitlines()):
        total, own, start, length, ending, pid = (
            line[a:b].strip() for a, b in zip((7, 18, 29, 38, 48, 56), (18, 29, 38, 48, 56, 64)))
        if pid:
            command = line[66:].lstrip()
            rows.append(Row((len(line) - 66 - len(command)) // 2, command, ending, int(pid), start,
                            length, total, own))
    return rows


def shape(*args):
    return [row[:3] for row in tree(*args)]


def family():
    return harness.build("processes/family.c")


def readable(name, *args):
    """All that a report's reader could get at."""
    data = run("report", "--format", name, *args, text=False).stdout
    if name == "cprof":
        data = run("report", "-", "--format", "json", input=data, text=False).stdout
    return gzip.decompress(data) if name == "pprof" else data


@pytest.fixture
def bpf():
    harness.need_backend("bpf")


def test_bpf_knows_every_brief_process(bpf):
    run("record", "--", family(), "brief")
    assert sorted(shape()) == sorted([
        (0, f"{family()} brief", "0"), *((1, f"family exit {i}", str(i)) for i in range(50)),
        (1, "family killed", "SIGKILL"), (1, "family thread-exit", "7"),
        (1, "family thread-exec", "exec"), (2, "family exit 8", "8")])
    document = as_json()
    check_schema(document)
    root, *others = document["processes"]
    assert all(each["parent_pid"] == root["pid"] and
               root["start_ns"] < each["start_ns"] < each["end_ns"] < root["end_ns"]
               for each in others)


@pytest.mark.parametrize("backend", ["perf", "ptrace"], indirect=True)
def test_other_backends_never_guess(backend):
    run("record", "--backend", backend, "--", family(), "brief")
    root, *others = shape()
    assert root == (0, f"{family()} brief", "0")
    # ptrace can miss the last program of a process, whose exit status that is all the same.
    endings = {"killed": ["SIGKILL"], "thread-exit": ["7"],
               "thread-exec": ["exec", "8"] if backend == "ptrace" else ["exec"]}
    for _, command, ending in others:
        if command.startswith("family") and command != "family [arguments unknown]":
            _, scene, *status = command.split()
            assert ending in ("?", *status, *endings.get(scene, []))
    if backend == "perf":
        assert len(others) == 54
        assert not any(command.endswith("brief") for _, command, _ in others)


def test_a_child_that_lives_long_enough_is_known_to_all(backend, start_recording):
    recording = start_recording(
        "--backend", backend, "--", "sh", "-c", "sh -c 'read line; exit 3' child; exit 4")
    child = (1, "sh -c read line; exit 3 child")
    wait_until(lambda: Path("profile.cprof").stat().st_size and (*child, "running") in shape(),
               "the child's command line")
    recording.stdin.close()
    assert recording.wait() == 4
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    [(*root, ending), (*seen, child_ending)] = shape()
    assert (root, ending) == ([0, "sh -c sh -c 'read line; exit 3' child; exit 4"], "4")
    assert tuple(seen) == child
    assert child_ending in (["3"] if backend == "bpf" or release >= (6, 15) else ["3", "?"])


def test_an_attached_process_began_earlier(backend, spawn):
    target = spawn("sh", "-c", "echo ready; read line", "found")
    run("record", "--backend", backend, "-d", "50ms", "-p", target.pid)
    [row] = tree()
    assert row[:5] == (0, "sh -c echo ready; read line found", "running", target.pid, "earlier")
    assert as_json()["processes"][0]["parent_pid"] == os.getpid()


def test_a_pid_that_is_used_twice(bpf):
    run("record", "--", family(), "reuse")
    _, *rows = tree()
    assert rows[0].pid == rows[2].pid
    assert sorted([row[:3] for row in pair] for pair in (rows[:2], rows[2:])) == [
        [(1, f"family parent-of {i}", "0"), (2, f"family exit {i}", str(i))] for i in (1, 2)]


def test_each_sample_is_under_its_title(bpf):
    run("record", "--", family(), "titles", 0.02, 10, env={"A": "a" * 20, "B": SECRET})
    titles = collections.Counter(title["text"] for title in as_json()["titles"])
    second = "second " + "x" * len(f"{family()} titles 0.02 10 ")
    assert set(titles) == {"first", second}
    stacks = collapsed("--group-by", "command")
    assert stacks.having("first").count("do_first") > 0 < stacks.having(second).count("do_second")
    # Until a thread is known to change its title, only one sample in 16 looks.
    assert stacks.having("first").count("do_second") + stacks.having(second).count("do_first") < 16
    assert f"  or {second}\n" in run("report", "--processes").stdout or shape()[0][1] == second
    run("report", "--from", "100ms", "-o", "later.cprof")
    assert collapsed("later.cprof", "--group-by", "command") == collapsed(
        "--from", "100ms", "--group-by", "command")


@pytest.mark.parametrize("backend", ["perf", "ptrace"], indirect=True)
def test_a_title_is_looked_up(backend, start_recording):
    recording = start_recording("--backend", backend, "--", family(), "titles", 600, 1)
    wait_until(lambda: Path("profile.cprof").stat().st_size and
               collapsed("--group-by", "command").having("first"), "the title")
    recording.terminate()
    recording.wait()


def test_a_long_command_line_is_cut(bpf):
    run("record", "--", "sh", "-c", 'exec true "$0"', "y" * 100_000)
    assert as_json()["processes"][0]["command"].encode() == (
        'sh -c exec true "$0" '.ljust(16384, "y") + "…").encode()


def test_processes_are_whole_across_rotation(bpf, spawn):
    os.mkfifo("go")
    script = "sh -c 'read x <go; exec sh -c \"exit 5\"'; exit 0"
    daemon = Daemon(spawn, "--arguments", "--", "sh", "-c", script)
    with open("go", "w"):
        for count in 2, 3:
            daemon.process.send_signal(signal.SIGUSR1)
            # A file is made a moment before the recording moves to it.
            wait_until(lambda: len(files()) == count and b"CPROF" in files()[-1].read_bytes(),
                       "a new file")
    assert daemon.process.wait() == 0
    expected = [(0, f"sh -c {script}", "0"), (1, 'sh -c read x <go; exec sh -c "exit 5"', "exec"),
                (2, "sh -c exit 5", "5")]
    assert shape("profiles") == shape(files()[-1]) == expected
    assert [row.start == "earlier" for row in tree("profiles")] == [False] * 3
    assert [row.start == "earlier" for row in tree(files()[-1])] == [True, True, False]


def test_no_arguments_stores_none(backend):
    run("record", "--backend", backend, "--no-arguments", "--", "sh", "-c", f"exit 3 #{SECRET}",
        status=3)
    assert SECRET.encode() not in readable("json")
    assert shape() == [(0, "sh", "3")]
    assert "no command lines" in run("report", "--group-by", "command").stderr


@pytest.mark.parametrize("program", ["my tools/run", "unit", "container", "cgroup", "pid"])
def test_no_arguments_keeps_the_program_whatever_its_name(program, monkeypatch):
    Path(program).parent.mkdir(exist_ok=True)
    Path(program).symlink_to("/bin/true")
    monkeypatch.setenv("PATH", f"{os.getcwd()}:{os.environ['PATH']}")
    run("record", "--", program, f"1{SECRET}")
    document = as_json()
    assert document["meta"]["target"] == f"{program} 1{SECRET}"
    # The files that a daemon has finished do not say how the command ended.
    del document["meta"]["exit_kind"]
    Path("rotated.json").write_text(json.dumps(document))
    for name in "profile.cprof", "rotated.json":
        assert as_json(name, "--no-arguments")["meta"]["target"] == program
        assert SECRET.encode() not in readable("json", name, "--no-arguments")


def test_no_arguments_keeps_an_attached_target(spawn):
    pid = spawn("sh", "-c", "echo ready; read line", SECRET).pid
    run("record", "-p", pid, "-d", "20ms")
    assert as_json("--no-arguments")["meta"]["target"] == f"pid {pid} (sh)"


@pytest.mark.parametrize("program", ["unit", "make"])
def test_no_arguments_keeps_one_word_where_a_file_does_not_say_more(program):
    made = MadeProfile(target=f"{program} {SECRET}").run("main", 1)
    assert as_json(made.save(), "--no-arguments")["meta"]["target"] == program


@pytest.mark.parametrize("target", ["pid 12 (sh)", "all processes", "cgroup /sys/fs/cgroup/web"])
def test_no_arguments_keeps_what_version_1_attached_to(target):
    made = MadeProfile(target=target).run("main", 1)
    assert as_json(made.save(), "--no-arguments")["meta"]["target"] == target


def test_a_cgroup_has_arguments_only_on_request(bpf, cgroup, spawn):  # noqa: F811
    spawn("sh", "-c", 'echo $$ > "$0/cgroup.procs"; echo ready; read line', cgroup, SECRET)
    for options, is_stored in ([], False), (["--arguments"], True):
        run("record", "--cgroup", cgroup, "-d", "50ms", *options)
        assert (SECRET.encode() in readable("json")) == is_stored


@pytest.mark.parametrize("options", [[], ["--arguments"]])
def test_the_daemon_never_serves_or_pushes_them(spawn, options):
    harness.need_feature("http")
    harness.need_feature("push")
    server = Pyroscope()
    daemon = Daemon(spawn, *options, "--listen", "127.0.0.1:0", "--push", server.url, "--",
                    harness.build("shares.c"), 0, SECRET)
    status, page = daemon.request("/")
    assert status == 200 and b"shares" in page and SECRET.encode() not in page
    if options:
        served = Pprof(daemon.request("/debug/pprof/profile?seconds=1")[1]).strings
        assert "shares" in served and SECRET not in str(served)
    daemon.stop()
    server.shutdown()
    assert server.accepted
    assert SECRET not in str([(name, profile.strings) for name, _, profile in server.accepted])
    assert (SECRET.encode() in readable("json", "profiles")) == bool(options)


def made_build(argument=SECRET):
    """make runs two compilers; the first fails, and the second is found by way of env."""
    made = MadeProfile(target=f"make {argument}", exit_kind="exited", exit_code=2)
    lives = [(10, 1, "make", 1, 900, 2, 10), (11, 10, "cc", 10, 400, 1, 100),
             (12, 10, "env", 20, 30, None, 0), (12, 10, "cc", 30, 800, 0, 300)]
    for i, (pid, parent, name, start, end, status, ms) in enumerate(lives):
        thread = {"tid": 100 + i, "pid": pid, "process": name}
        row = made.document["threads"][made.thread(**thread)]
        life = {"start_ns": start * MS, "end_ns": end * MS, "still_running": False}
        row.update(life)
        made.document["processes"][-1].update(
            life, parent_pid=parent, command=f"{name} -D{argument} file{i}.c",
            **({} if status is None else {"exit_kind": "exited", "exit_code": status}))
        if ms:
            made.run("main;parse;memcpy@libc.so.6" if i == 1 else "main;qsort@libc.so.6;compare",
                     ms, **thread)
    return made


def test_the_tree_adds_up():
    made_build("X").save("profile.cprof")
    assert tree() == [
        (0, "make -DX file0.c", "2", 10, "1.00 ms", "899 ms", "410 ms", "10.0 ms"),
        (1, "env -DX file2.c", "exec", 12, "20.0 ms", "10.0 ms", "300 ms", "0 ns"),
        (2, "cc -DX file3.c", "0", 12, "30.0 ms", "770 ms", "300 ms", "300 ms"),
        (1, "cc -DX file1.c", "1", 11, "10.0 ms", "390 ms", "100 ms", "100 ms")]
    assert [(row.pid, row.total) for row in tree("--pid", 11)] == [(10, "100 ms"), (11, "100 ms")]
    assert [row.pid for row in tree("--top", 3)] == [10, 12, 12]


@pytest.mark.parametrize("running_ms, rows", [(99, ["cc"]), (100, ["make", "cc"])])
def test_a_fork_has_a_row_only_if_it_worked_before_its_exec(running_ms, rows):
    made = MadeProfile().run("main", running_ms, process="make")
    made.run("main", 1, tid=11, process="cc")
    fork, program = made.document["processes"]
    fork.update(start_ns=MS, end_ns=900 * MS, still_running=False)
    program.update(start_ns=900 * MS, before_exec_ns=899 * MS)
    assert [row.command for row in tree(made.save())] == rows
    assert tree(made.save())[0].total == f"{running_ms + 1} ms"


def test_processes_that_are_each_others_parents():
    made = MadeProfile().run("main", 1).run("main", 2, pid=11, tid=11)
    for process, parent in zip(made.document["processes"], (11, 10)):
        process["parent_pid"] = parent
    assert [(row.depth, row.total) for row in tree(made.save())][0] == (0, "3.00 ms")


def test_groups_and_modules():
    made_build("X").save("profile.cprof")

    def groups(what):
        return {stack.split(";")[0]: n for stack, n in collapsed("--group-by", what).items()}

    assert groups("pid") == {"make [10]": 10, "cc [11]": 100, "cc [12]": 300}
    assert groups("command") == {
        "make -DX file0.c": 10, "cc -DX file1.c": 100, "cc -DX file3.c": 300}
    rows = run("report", "--modules").stdout.partition("module\n")[2].splitlines()
    assert [row.split()[:7] for row in rows] == [
        "75.6% 310 ms 100.0% 410 ms app".split(), "24.4% 100 ms 100.0% 410 ms libc.so.6".split()]


def test_a_shortened_command_keeps_its_source_file():
    made = MadeProfile().run("main", 1)
    made.document["processes"][0]["command"] = (
        "/usr/lib/gcc/cc1 -quiet " + "-I /usr/include/some/folder " * 9 + "-MD dep/a.d src/parse.c "
        + "-Wsomething " * 20 + "-o /tmp/cc1.s")
    [line] = re.findall(r"cc1.*process", run("report", "--group-by", "command", made.save()).stdout)
    assert " src/parse.c " in line and len(line) < 100


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_has_them_unless_stripped(name):
    made = made_build()
    made.document["titles"] = [{"process": 3, "time_ns": 500 * MS, "text": SECRET}]
    assert b"file1.c" in readable(name, made.save(), "--group-by", "command")
    stripped = readable(name, made.save(), "--group-by", "command", "--no-arguments")
    assert SECRET.encode() not in stripped and b"file1.c" not in stripped


def test_a_pprof_export_gives_them_back_as_command_lines():
    made = made_build().save()
    run("report", made, "-o", "a.pb.gz")
    for what in "command", "thread":
        assert collapsed("a.pb.gz", "--group-by", what) == collapsed(made, "--group-by", what)
    assert SECRET.encode() in readable("json", "a.pb.gz")
    for name in "json", "pprof":
        assert SECRET.encode() not in readable(name, "a.pb.gz", "--no-arguments")


def test_hostile_arguments_stay_text(bpf):
    hostile = b"</script><img src=x>\x1b[31m\x07\n;\xff\xe2\x80\xae%s%n"
    run("record", "--", "true", os.fsdecode(hostile))
    assert bytes.fromhex(as_json()["processes"][0]["command_hex"]) == b"true " + hostile
    assert shape() == [(0, "true </script><img src=x>?[31m? ;\ufffd?%s%n", "0")]


def test_the_firefox_profiler_is_told_of_parents_and_statuses():
    meta = json.loads(readable("firefox", made_build("X").save()))["meta"]
    assert {"label": "11", "format": "string",
            "value": "cc -DX file1.c (parent: 10, exit: 1)"} in meta["extra"][1]["entries"]


@pytest.mark.slow
def test_the_viewer_draws_the_tree(tab):
    tab.show(made_build("<b>X</b>").save())
    assert tab.texts("#process-names .track-name") == [
        "make10100.0%", "cc1124.4%", "env1273.2%", "cc1273.2%"]
    tab.hover((tab.point("#processes-canvas")[0], tab.point("#process-1")[1]))
    assert tab.text("#tooltip strong") == "cc -D<b>X</b> file1.c"
    assert "Exit1" in tab.text("#tooltip")
    tab.click(tab.point("#process-2"))
    assert tab.samples() == 300
    tab.press("ArrowUp", "Enter")
    assert tab.samples() == 100
    tab.press("p")
    assert tab.texts("#process-names .track-name") == [] and "processes=0" in tab.fragment()


@pytest.mark.matrix
def test_a_parallel_build_tells_its_costliest_file(bpf):
    for name, count in ("small", 5), ("large", 150), ("medium", 20):
        Path(f"{name}.c").write_text("".join(
            f"int f{k}(int x) {{ int s = 0; while (x--) s += x * {k} ^ s; return s; }}\n"
            for k in range(count)))
    Path("Makefile").write_text("all: small.o large.o medium.o\n")
    run("record", "--wall", "--", harness.need("make"), "-j3", "CFLAGS=-O2")
    rows = tree("--metric", "cpu")
    assert [(row.depth, row.ending) for row in rows] == [(d, "0") for d in [0, *[1, 2, 2] * 3]]
    with harness.statistical():
        assert re.search(r"/cc1 .* large\.c ", rows[2].command)
        assert re.search(r"cc1 .*large\.c.*\(tid \d+\)", run("report", "--critical-path").stdout)


@pytest.mark.matrix
def test_postgresqls_processes_go_by_their_titles(bpf, start_recording):
    programs = postgres.find_programs() or harness.need("postgres")
    query = "SELECT count(*) FROM generate_series(1, 20000)"
    Path("queries.sql").write_text(f"{query};\nUPDATE t SET n = ({query}) WHERE n < 0 OR true;\n")
    with postgres.cluster(programs) as (pid, client):
        subprocess.run([programs / "psql", "-c", "CREATE TABLE t AS SELECT 0 AS n", *client],
                       check=True)
        recording = start_recording("-p", pid)
        subprocess.run([programs / "pgbench", "-n", "-t100", "-f", "queries.sql", *client],
                       check=True)
        recording.send_signal(signal.SIGINT)
        assert recording.wait() == 0
    assert {(1, "postgres: checkpointer", "running"), (1, "postgres: walwriter", "running")} <= set(
        shape())
    stacks = collapsed("--group-by", "command")
    with harness.statistical():
        for verb in "SELECT", "UPDATE":
            assert stacks.share(f"postgres: cprof postgres [local] {verb}") > 0.3
        assert stacks.having("standard_ExecutorRun").share(
            "postgres: cprof postgres [local] idle") < 0.05
