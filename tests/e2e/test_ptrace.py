"""What the ptrace backend has to work out for itself, which the kernel tells the others."""

import os
import re
import signal
import subprocess
from pathlib import Path

import confinement
import harness
import pytest
from confinement import finish, program, tell

PTRACE = ["--backend", "ptrace", "-F", "500"]


def workloads(*flags):
    return program("attaching/workloads.c", *flags)


def seconds(stacks, frames):
    if not stacks.count(frames):
        pytest.fail(f"no noise explains that {frames} has no samples")
    return stacks.count(frames) / 500


def test_time_in_system_calls_goes_to_the_caller():
    stacks = harness.record(*PTRACE, "--", workloads(), "system-time")
    with harness.statistical():
        assert seconds(stacks, "compute") == pytest.approx(0.3, rel=0.15)
        assert seconds(stacks, "call_kernel") == pytest.approx(0.3, rel=0.15)


@pytest.mark.threads
def test_bursts_are_charged_to_the_work_and_not_to_the_sleep():
    stacks = harness.record(*PTRACE, "--", workloads(), "bursty")
    with harness.statistical():
        assert seconds(stacks, "compute") == pytest.approx(0.3, rel=0.15)
        assert seconds(stacks, "bursts_and_sleeps") == pytest.approx(0.3, rel=0.2)
        assert stacks.having("bursts_and_sleeps").share("burst") > 0.8


def test_threads_that_share_a_cpu_are_charged_what_they_got():
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    stacks = harness.record(*PTRACE, "--", *one_cpu, workloads(), "contended")
    with harness.statistical():
        assert seconds(stacks, "compute") == pytest.approx(0.3, rel=0.15)
        assert seconds(stacks, "contend") == pytest.approx(0.5, rel=0.15)


def test_threads_that_live_less_than_a_period():
    stacks = harness.record("--backend", "ptrace", "--", workloads(), "short-threads")
    with harness.statistical():
        assert stacks.count("brief_life") / 99 == pytest.approx(0.6, rel=0.5)


def test_a_machine_too_slow_for_the_alarm_still_makes_progress():
    prefix = ["timeout", "--signal=KILL", 60, *confinement.preloading("attaching/slow_signals.c")]
    stacks = harness.record(*PTRACE, "--", program("shares.c"), 0.1, prefix=prefix)
    assert Path("alarmed").exists() and stacks.count("main;work") > 0


def test_many_short_processes():
    script = 'for i in $(seq 15); do "$0" 0.01; done'
    stacks = harness.record(*PTRACE, "--", "sh", "-c", script, program("shares.c"))
    with harness.statistical():
        assert seconds(stacks.having("shares"), "main;work") == pytest.approx(0.6, rel=0.25)
    threads = harness.as_json()["threads"]
    assert len({thread["pid"] for thread in threads if thread["name"] == "shares"}) == 15


def test_another_library_at_the_same_address():
    arguments = []
    for name in "first", "other":
        library = harness.build("attaching/plugin.c", "-shared", "-fPIC", f"-DWORK={name}")
        arguments += [library, name]
    host = harness.build("attaching/workloads.c")
    result = harness.run("record", *PTRACE, "--", host, "plugins", *arguments)
    assert len(set(result.stdout.split())) == 1
    stacks = harness.collapsed()
    for name in "first", "other":
        with harness.statistical():
            assert seconds(stacks, f"plugins;{name}") == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize("bits", ["-m64", "-m32"])
def test_a_handler_on_its_own_stack_running_and_blocked(bits):
    stacks = harness.record(*PTRACE, "--wall", "--", workloads(bits), "alternate-stack")
    in_handler = stacks.having("handler")
    assert in_handler.share("alternate_stack;interrupted") == 1
    with harness.statistical():
        assert 0.05 < in_handler.share("usleep") < 0.7


def test_a_deep_stack_is_copied_whole():
    stacks = harness.record(*PTRACE, "--", workloads(), "deep")
    assert stacks.having("descend").complete == 1
    with harness.statistical():
        assert stacks.share(";".join(["deep"] + ["descend"] * 201)) > 0.9


@pytest.mark.parametrize("scene", ["exec-from-thread", "exec-from-last-thread"])
def test_exec_from_a_thread_into_another_word_size(scene):
    narrow = program("shares.c", "-m32")
    stacks = harness.record(*PTRACE, "--", workloads(), scene, narrow, "0.6")
    assert stacks.having("compute").share("workloads") == 1
    assert stacks.having("main;work").share("shares") == 1
    with harness.statistical():
        assert seconds(stacks, "compute") == pytest.approx(0.3, rel=0.15)
        # The thread's clock goes on across the exec.
        assert seconds(stacks, "main;work") == pytest.approx(0.32, rel=0.2)
    assert stacks.total / 500 < 0.8, "the time before the exec was charged again"


@pytest.mark.slow
@pytest.mark.parametrize("rivals", [0, 2], ids=["alone", "waiting for a CPU"])
def test_time_in_short_processes_is_sampled_or_admitted(rivals, spawn, start_recording):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    for cpu in cpus[:rivals]:
        spawn("taskset", "-c", cpu, program("shares.c"), 0)
    pinned = ["taskset", "-c", ",".join(map(str, cpus))]
    # Their parent outlives the recording, so the shell never hears of their time.
    shell = spawn(*pinned, "sh", "-c", '"$0" brief-children; true', workloads())
    recording = start_recording("--backend", "ptrace", "-p", shell.pid)
    tell(shell)
    assert shell.stdout.readline() == "ready\n"
    fields = Path(f"/proc/{confinement.only_child(shell.pid)}/stat").read_text().split()
    used = sum(map(int, fields[13:17])) / os.sysconf("SC_CLK_TCK")
    recording.send_signal(signal.SIGINT)
    warning = re.search(r"about ([\d.]+) (ms|s) of the target's CPU time has no", finish(recording))
    admitted = float(warning[1]) / (1000 if warning[2] == "ms" else 1) if warning else 0
    sampled = harness.collapsed().total / 99
    # A gap of up to 0.2 s is left to chance.
    with harness.statistical():
        assert sampled + admitted == pytest.approx(used, abs=0.22)


def test_a_launched_commands_daemon_is_followed():
    stacks = harness.record(*PTRACE, "--", workloads(), "orphan")
    with harness.statistical():
        assert seconds(stacks, "orphan;compute") == pytest.approx(0.3, rel=0.2)


def test_an_attached_targets_daemon_is_followed_but_no_stranger(spawn, start_recording):
    target = spawn(workloads(), "orphan")
    recording = start_recording(*PTRACE, "-p", target.pid)
    spawn(program("shares.c"), 0)
    tell(target)
    finish(recording)
    stacks = harness.collapsed()
    with harness.statistical():
        assert seconds(stacks, "orphan;compute") == pytest.approx(0.3, rel=0.2)
    assert stacks.count("shares") == 0


def test_a_cgroup(spawn, start_recording):
    harness.need_root()
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [words[1] for words in mounts if words[2] == "cgroup2" and words[3].startswith("rw")]
    if not roots:
        pytest.skip("no writable cgroup2 hierarchy")
    group = Path(roots[0]) / f"cprof-test-ptrace-{os.getpid()}"
    group.mkdir()
    target = spawn(workloads(), "family")
    try:
        (group / "cgroup.procs").write_text(str(target.pid))
        recording = start_recording(*PTRACE, "--cgroup", group)
        tell(target)
        target.wait()
        recording.send_signal(signal.SIGINT)
        finish(recording)
    finally:
        target.kill()
        harness.wait_until(lambda: not (group / "cgroup.procs").read_text(), "an empty cgroup")
        group.rmdir()
    with harness.statistical():
        assert seconds(harness.collapsed(), "in_child") == pytest.approx(0.3, rel=0.2)


def test_blocked_threads_are_neither_traced_nor_woken(spawn):
    target = spawn(program("waiting/phases.c"), "idle", 3)
    harness.wait_until(lambda: confinement.states(target.pid) == {"S"}, "the threads to sleep")

    def switches():
        statuses = confinement.thread_statuses(target.pid).values()
        return [status["voluntary_ctxt_switches"] for status in statuses]

    before = switches()
    assert "cprof: 0 samples" in harness.run("record", *PTRACE, "-p", target.pid, "-d", 0.1).stderr
    stacks = harness.record(*PTRACE, "--wall", "-p", target.pid, "-d", 0.1)
    assert stacks.count("idle_for_ever") > 0
    assert switches() == before and not confinement.tracers(target.pid)


@pytest.mark.parametrize(
    "options, message",
    [(["-e", "page-faults", "-p", "SELF"], "cannot sample"), (["-a"], "-p or --cgroup")],
)
def test_what_it_cannot_do_is_refused(options, message):
    options = [os.getpid() if word == "SELF" else word for word in options]
    assert message in harness.run("record", "--backend", "ptrace", *options, status=1).stderr


@pytest.mark.slow
def test_go_stacks_reach_their_goroutine():
    source = harness.PROGRAMS / "attaching" / "allocate.go"
    environment = {**os.environ, "GOCACHE": str(harness.program_cache() / "go-cache")}
    command = [harness.need("go"), "build", "-o", "allocate", source]
    subprocess.run(command, check=True, env=environment)
    stacks = harness.record(*PTRACE, "--", "./allocate")
    with harness.statistical():
        assert stacks.having("runtime.mallocgc").share("main.allocate") > 0.95
    assert stacks.having("runtime.systemstack").count("main.allocate") > 0
