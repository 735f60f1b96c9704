"""What reports make of waits: wakers, locks, critical paths and idleness."""

import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

import harness
import postgres
import pytest
from harness import build, collapsed, need, run
from made_profile import MS, MadeProfile
from made_waits import MadeWaits, service

WALL = ["--wall", "--backend", "bpf"]
PATH = "--critical-path"


def text(*args):
    return run("report", *args).stdout


def locks(*args):
    """Each row's kind, by its name."""
    rows = re.findall(r"^ *[\d.]+% .* (mutex|rwlock|GIL|lock\??) +(.*?)  \[",
                      text("--locks", *args), re.M)
    return {name: kind for kind, name in rows}


def test_wakers_follow_their_sleepers_innermost_first():
    made = service().save()
    assert collapsed(made, "--wakers", "--focus", "look_up|fsync|sweep") == {
        "server;main;look_up;pthread_mutex_lock;--;pthread_mutex_unlock;release;sweep;run;server":
            500,
        "server;run;sweep;fsync;--;[disk]": 100}
    assert collapsed(made, "--wakers", "--thread", "pool", "--to", "250ms") == {
        "server;run;pthread_cond_wait;--;[still waiting]": 250}
    assert re.search(r"800 ms +#2 +client: ask +server: reply", text(made, "--wakers"))
    run("report", made, "--wakers", "-o", "wakers.json")
    assert collapsed("wakers.json") == collapsed(made, "--wakers")
    assert "0.0% is spent in code without a name" in text(made, "--wakers", "--summary")


def test_what_is_not_known_goes_to_no_thread():
    made = MadeWaits("app", "other").work("other", "main;spin", 1000)
    made.wait("app", "main;a", 100, "lost").work("app", "main;b", 200, "sleeping")
    made = made.wait("app", "main;c", 700, "outside", waker_name="sshd").save()
    assert collapsed(made, "--wakers") == {
        "app;main;a;--;[lost]": 100, "app;main;b;--;[unknown]": 200,
        "app;main;c;--;[outside];sshd": 700}
    assert collapsed(made, PATH) == {"app;main;a": 100, "app;main;b": 200, "app;main;c": 700}
    assert "30.0% of the critical path is waits whose end was lost" in text(made, PATH, "--summary")


def test_a_path_crosses_threads_and_processes():
    made = service().save()
    inside = {"server;main;parse": 100, "server;run;sweep": 400, "server;run;sweep;fsync": 100,
              "server;main;look_up": 50, "server;main;render": 150}
    assert collapsed(made, PATH) == {**inside, "client;main;prepare": 100, "client;main;doze": 100}
    assert collapsed(made, PATH, "--during", "request") == inside
    assert collapsed(made, PATH, "--thread", "client", "--to", "300ms", "--focus", "sweep") == {
        "server;run;sweep": 100}
    assert collapsed(made, PATH, "--pid", 11).total == 3000
    assert re.search(r"of client \(tid 10\)\n(.*\n)* +50.0% .* janitor", text(made, PATH))
    run("report", made, PATH, "-o", "path.json")
    assert collapsed("path.json") == collapsed(made, PATH)
    assert "spin" not in Path("path.json").read_text()


@pytest.mark.parametrize("view", ["--wakers", PATH])
def test_the_other_formats_hold_them(view):
    made = service().save()
    for name in "svg", "html":
        written = text(made, view, "--format", name)
        assert ("sweep" in written, "tidy" in written) == (True, False), name


def test_names_stay_text():
    odd = "\x1b[31m;\n<b>%s"
    made = MadeWaits("a" + odd, "b" + odd).work("b" + odd, "run", 700)
    made.wait("a" + odd, "main;lock", 400, "b" + odd, futex=8)
    made.wait("a" + odd, "main", 400, "outside", waker_name="o" + odd)
    made = made.marker("m" + odd, 0, 500, tid=10).save()
    for view in ["--wakers"], ["--locks"], [PATH, "--slower-than", "1ms", "--during", "m*"]:
        assert "%s" in text(made, *view) and "\x1b" not in text(made, *view)
        assert "<b>%s" not in text(made, *view, "--format", "html")
    assert [stack.count(";") for stack in sorted(collapsed(made, "--wakers"))] == [4, 6]


def test_only_the_last_child_holds_a_parent_up():
    made = MadeWaits("make", "short", "long", "link").work("make", "main", 10)
    made.born("short", 10, "make").work("short", "main;off_path", 300).exit("short")
    made.born("long", 10, "make").work("long", "main;compile", 800).exit("long")
    made.born("link", 810, "make").work("link", "main;link", 190).exit("link")
    for child, ms in ("short", 300), ("long", 500), ("link", 190):
        made.wait("make", "main;reap", ms, child)
    assert collapsed(made.save(), PATH) == {
        "make;main": 10, "long;main;compile": 800, "link;main;link": 190}


def test_a_child_that_is_stopped_at_the_end_held_nobody_up():
    made = MadeWaits("sh", "job", "daemon")
    made.born("job", 0, "sh").work("job", "main;work", 990).exit("job")
    made.born("daemon", 0, "sh").work("daemon", "main;spin", 1000).exit("daemon")
    made.wait("sh", "main;reap", 990, "job").wait("sh", "main;reap", 10, "daemon")
    assert collapsed(made.save(), PATH) == {"job;main;work": 990, "daemon;main;spin": 10}


def test_before_a_waker_began_its_creator_worked():
    made = MadeWaits("app", "server", "server/helper").wait("app", "main;ask", 1000, "helper")
    made.work("server", "main;accept", 1000)
    made.born("helper", 400, "server").work("helper", "run", 300)
    assert collapsed(made.save(), PATH) == {
        "server;main;accept": 400, "server;run": 302, "server;[incomplete]": 298}
    summary = " ".join(text(made.save(), PATH, "--summary").split())
    assert "29.80% is in incomplete stacks: a thread on the critical path ran" in summary


def test_chains_end_on_damaged_input():
    made = MadeWaits("a", "b").wait("a", "main;a", 1000, "b").wait("b", "main;b", 1000, "a")
    assert collapsed(made.save(), PATH) == {"b;main;b": 1000}
    chance, names = random.Random(1), list("abcde")
    extremes = [-2 ** 52, -1, 0, 2 ** 52]
    for _ in range(10):
        made = MadeWaits(*names)
        for _ in range(40):
            made.wait(chance.choice(names), "main;lock", chance.randrange(1, 50),
                      chance.choice(names), futex=8)
            made.document["waits"][-1].update(chance.choice([
                {"waker": "creator"}, {"start_ns": chance.choice(extremes)},
                {"end_ns": chance.choice(extremes)},
                {"end_ns": chance.randrange(1000 * MS)}, {}]))
        made = made.save()
        assert collapsed(made, PATH).total == collapsed(made, "--thread", "a").total
        assert collapsed(made, "--wakers").total == collapsed(made).total
        run("report", made, "--format", "html")


def test_locks_are_ranked_with_waiters_and_holders():
    report = text(service().save(), "--locks")
    assert re.search(r"500 ms +1 +500 ms +mutex +0x1000 +\[server 11\]", report)
    assert re.search(r"waiting in\n.*pthread_mutex_lock.*\n.*look_up(.*\n)+.*released by\n"
                     r".*pthread_mutex_unlock.*\n.*release.*\n.*sweep", report)
    assert "0x2000" not in report and "1.00 s on condition variables" in report


def test_a_futex_is_known_by_its_caller_or_else_by_its_values():
    made = MadeWaits("app", "app/other")
    for address, stack, fields in [
            (0x10, "pthread_rwlock_rdlock", {}), (0x14, "pthread_rwlock_wrlock", {}),
            (0x20, "SpinLockSlow;syscall", {}), (0x30, "block_for_clock;syscall", {}),
            (0x40, "pthread_cond_wait@libc.so.6;?1@libc.so.6", {}),
            (0x50, "pthread_cond_wait@ld-musl-x86_64.so.1", {}),
            (0x60, "?1", {"futex_operation": 134}), (0x70, "?1", {}),
            (0x80, "?1", {"futex_value": 0})]:
        for thread in ["app", "other"][:1 + (address >= 0x70)]:
            made.wait(thread, f"main;{stack}", 10, "lost", futex=address, **fields)
    assert locks(made.save()) == {"0x10": "rwlock", "0x20": "lock", "0x40": "mutex",
                                  "0x60": "mutex", "0x70": "lock?"}
    assert "30.0 ms on futexes of unknown purpose" in text("made.json", "--locks")


def test_idle_loops_and_pools_are_left_out_but_a_handlers_poll_is_not():
    made = service().wait("server", "main;handle;query;epoll_wait@libc.so.6", 50, "network").save()
    everything, busy = collapsed(made), collapsed(made, "--no-idle")
    assert set(everything) - set(busy) == {"server;main;epoll_wait", "server;run;pthread_cond_wait"}
    assert not collapsed(made, "--no-idle", "--from", "200ms", "--to", "700ms").count("main")


def test_what_was_not_recorded_is_explained():
    old = MadeProfile(modes=["wall"]).run("main", 10, "sleeping").save()
    for view in "--wakers", "--locks", PATH:
        assert "cprof record --wall" in run("report", old, view, status=1).stderr
    made = service()
    made.document["meta"]["has_wakers"] = False
    report = text(made.save(), "--locks")
    assert "holders are missing" in " ".join(report.split())
    assert "look_up" in report and "released by" not in report
    assert "choose one" in run("report", old, "--wakers", PATH, status=2).stderr


def test_a_client_and_its_server():
    harness.need_backend("bpf")
    run("record", *WALL, "--span", "request", "--", build("waiting/held_up.c"))
    client = harness.as_json()["threads"][0]["tid"]
    path, requests = collapsed(PATH), [PATH, "--during", "request"]
    assert path.total == collapsed("--thread", client).total
    assert collapsed(*requests).total == collapsed("--during", "request").total
    assert not path.count("bystander") and not path.count("pool")
    assert locks()["cache_lock"] == "mutex"
    assert "% of the critical path, " in run("annotate", PATH, "sweep").stdout
    outliers = run("diff", "--outliers", "p90", *requests, "profile.cprof").stdout
    with harness.statistical():
        # A thread that waited 15 ms for a CPU was not blocked for 99% of the time.
        assert not collapsed("--no-idle", "--metric", "off-cpu").count("pthread_cond_wait")
        work = collapsed(*requests, "--metric", "cpu")
        assert work.share("sweep") + work.share("render") >= 0.95
        assert collapsed(*requests, "--slower-than", "p90", "--metric", "cpu").share("sweep") > 0.85
        assert collapsed("--wakers", "--focus", "^look_up$").share("sweep;janitor") >= 0.95
        assert "sweep" in outliers


def test_the_next_command_leaves_out_idle_threads():
    said = run("record", "--wall", "--", "sleep", "0.05").stderr
    assert "next: cprof report --no-idle --invert" in said


@pytest.mark.matrix
@pytest.mark.parametrize("compiler, flags, backend", [
    ("gcc", [], "perf"), ("gcc", [], "ptrace"), ("gcc", ["-m32"], "bpf"),
    ("gcc", ["-static"], "bpf"), ("musl-gcc", [], "bpf")])
def test_the_locks_of_c_libraries(compiler, flags, backend):
    harness.need_backend(backend)
    run("record", "--wall", "--backend", backend, "--",
        build("waiting/causes.c", *flags, compiler=compiler), "now")
    found = locks()
    assert [found[name] for name in ("early_lock", "cache", "table_lock")] \
        == ["mutex", "mutex", "rwlock"]
    assert not {"gate", "queue_filled"} & {name.split("+")[0] for name in found}


@pytest.mark.matrix
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_the_locks_of_a_stripped_static_program(compiler):
    harness.need_backend("bpf")
    run("record", *WALL, "--", build("waiting/held_up.c", "-static", "-s", compiler=compiler))
    assert list(locks("--min-percent", 2).values()) == ["lock?"]


@pytest.mark.matrix
@pytest.mark.parametrize("language", ["cpp", "rs"])
def test_the_locks_of_other_languages(language):
    harness.need_backend("bpf")
    if language == "rs":
        subprocess.run([need("rustc"), "-g", "-O", harness.PROGRAMS / "waiting/locks.rs"],
                       check=True)
    run("record", *WALL, "--", "./locks" if language == "rs" else build("waiting/locks.cpp"))
    assert {re.search("[A-Z]{5,}", name)[0]: kind
            for name, kind in locks("--min-percent", 5).items()} \
        == {"MUTEX": "mutex", "RWLOCK": "rwlock"}


def test_the_gil_is_held_by_whoever_was_sampled_with_it():
    harness.need_backend("bpf")
    Path("gil.py").write_text(
        "import threading, time\n"
        "def hog():\n    while not done:\n        pass\n"
        "def respond():\n    for _ in range(30):\n        time.sleep(0.001)\n"
        "done = False\nthreading.Thread(target=hog).start()\nrespond()\ndone = True\n")
    run("record", *WALL, "--", need("/usr/bin/python3"), "-S", "gil.py")
    assert locks()["Python's GIL"] == "GIL"
    with harness.statistical():
        report = text("--locks", "--focus", "^respond$", "--frames", "script")
        assert float(re.search(r"([\d.]+)% +held in\n +hog", report)[1]) > 80
        assert collapsed(PATH).count("hog (gil.py)") > 100


@pytest.mark.matrix
def test_a_parallel_build():
    harness.need_backend("bpf")
    for step in "generate", "compile", "beside", "link":
        shutil.copy(need("sleep"), step)
    Path("Makefile").write_text("all: b c\n\t./link 0.2\na:\n\t./generate 0.3\n"
                                "b: a\n\t./compile 1\nc:\n" + "\t./beside 0.2\n" * 4)
    run("record", *WALL, "--", need("make"), "-j2")
    path = collapsed(PATH)
    assert path.total == pytest.approx(harness.as_json()["meta"]["duration_ns"] / MS, rel=0.1)
    with harness.statistical():
        # What make does itself while a step runs stays make's.
        for step, ms in ("generate", 300), ("compile", 1000), ("link", 200):
            assert path.count(step) >= max(ms / 2, ms - 2 - path.count("make")), step
        assert path.share("beside") < 0.02


@pytest.mark.matrix
def test_a_row_lock_is_traced_to_the_committing_backend(start_recording):
    harness.need_backend("bpf")
    programs = postgres.find_programs() or need("postgres")
    Path("update.sql").write_text(
        "BEGIN;\nUPDATE t SET n = n + 1;\nSELECT pg_sleep(0.05);\nCOMMIT;\n")
    with postgres.cluster(programs) as (pid, client):
        subprocess.run([programs / "psql", "-c", "CREATE TABLE t AS SELECT 0 AS n", *client],
                       check=True)
        recording = start_recording(*WALL, "--span", "XactLockTableWait", "-p", pid)
        subprocess.run([programs / "pgbench", "-n", "-c3", "-t10", "-f", "update.sql", *client],
                       check=True)
        recording.send_signal(signal.SIGINT)
        assert recording.wait() == 0
    with harness.statistical():
        wakers = collapsed("--wakers", "--focus", "^XactLockTableWait$")
        assert wakers.share("CommitTransactionCommand") >= 0.95
        assert collapsed(PATH, "--during", "XactLockTableWait").share("pg_sleep") >= 0.8
    assert collapsed("--no-idle", "--focus", "^XactLockTableWait$").total > 0
