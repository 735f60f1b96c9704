"""cprof with less than root: what it steps down to, what it says, and that it still works."""

import os
import shutil
import signal
from pathlib import Path

import confinement
import harness
import pytest
from confinement import as_user, denying, finish, program, tell

NO_PERF = ("perf_event_open", "bpf")


def users_may_use_perf():
    return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2


def backend_used():
    return harness.as_json()["meta"]["backend"]


@pytest.fixture(params=["perf", "ptrace"])
def user_backend(request):
    if request.param == "perf" and not users_may_use_perf():
        pytest.skip("perf_event_paranoid keeps ordinary users from perf")
    return request.param


@pytest.mark.parametrize("mode", ["--alloc", "--leaks"])
def test_an_ordinary_user_is_told_of_the_memory_modes_without_root(mode):
    harness.need_backend("bpf")
    said = harness.run("record", mode, "--", "true", prefix=as_user(), status=125).stderr
    assert "run as root" in said and "--preload or --memory" in said


def test_an_ordinary_user_launches(user_backend):
    command = ["--backend", user_backend, "--", program("shares.c")]
    stacks = harness.record(*command, prefix=as_user())
    assert stacks.share("main;work") > 0.9 and stacks.complete > 0.95


def test_an_ordinary_user_attaches_and_sees_waits(user_backend, spawn):
    prefix = as_user()
    target = spawn(*harness.AS_NOBODY, program("attaching/hazards.c"), "fragile")
    command = ["--backend", user_backend, "--wall", "-p", target.pid, "-d", "0.4"]
    stacks = harness.record(*command, prefix=prefix)
    for function in "busy_until_finished", "wait_in_epoll", "wait_for_signal", "wait_on_socket":
        assert stacks.count(function) > 0
    tell(target)
    assert target.stdout.readline().split()[1] == "0"


def test_an_ordinary_user_with_little_locked_memory():
    if not users_may_use_perf():
        pytest.skip("perf_event_paranoid keeps ordinary users from perf")
    prefix = ["prlimit", "--memlock=65536", *as_user()]
    result = harness.run("record", "--", program("shares.c"), prefix=prefix)
    assert "ulimit -l" in result.stderr
    assert harness.collapsed().share("main;work") > 0.9


@pytest.mark.parametrize("command", ["record", "dump"])
def test_another_users_process_is_refused(command, spawn):
    prefix = as_user()
    target = spawn(program("shares.c"), 0)
    said = harness.run(command, "-p", target.pid, prefix=prefix, status=1).stderr
    assert "belongs to user 0" in said and "CAP_SYS_PTRACE" in said
    assert not Path("profile.cprof").exists()


def test_auto_steps_down_to_perf_and_says_so():
    harness.need_backend("perf")
    said = harness.run("record", "--", "true", prefix=denying("bpf")).stderr
    assert len([line for line in said.splitlines() if "using the perf backend" in line]) == 1
    assert backend_used() == "perf"


def test_auto_steps_down_to_ptrace_and_warns():
    command = ["record", "-q", "--", program("shares.c")]
    (warning,) = harness.run(*command, prefix=denying(*NO_PERF)).stderr.splitlines()
    assert "using the ptrace backend" in warning and "timeout" in warning
    meta = harness.as_json()["meta"]
    assert (meta["backend"], meta["frequency_hz"]) == ("ptrace", 99)
    assert harness.collapsed().share("main;work") > 0.9


def test_an_ordinary_user_in_a_container_with_seccomp():
    confinement.need_namespaces()
    prefix = [*confinement.CONTAINER, *denying(*NO_PERF, "process_vm_readv"), *as_user()]
    stacks = harness.record("--wall", "--", program("shares.c"), prefix=prefix)
    assert stacks.share("main;work") > 0.9 and backend_used() == "ptrace"


@pytest.mark.parametrize("name", ["bpf", "perf"])
def test_a_named_backend_does_not_step_down(name):
    command = ["record", "--backend", name, "--", "touch", "ran"]
    said = harness.run(*command, prefix=denying(*NO_PERF), status=125).stderr
    assert f"cannot use the {name} backend" in said and not Path("ran").exists()


def test_with_everything_denied_nothing_runs():
    prefix = denying(*NO_PERF, "ptrace")
    said = harness.run("record", "--", "touch", "ran", prefix=prefix, status=125).stderr
    assert "seccomp" in said and "SYS_PTRACE" in said and not Path("ran").exists()


def test_capabilities_without_root_give_bpf():
    harness.need_backend("bpf")
    prefix = as_user("bpf", "perfmon")
    stacks = harness.record("--", program("shares.c"), prefix=prefix)
    assert stacks.share("main;work") > 0.9 and backend_used() == "bpf"


def test_cap_sys_ptrace_reaches_another_users_process(spawn):
    prefix = as_user("sys_ptrace")
    target = spawn(program("shares.c"), 0)
    stacks = harness.record("--backend", "ptrace", "-p", target.pid, "-d", "0.4", prefix=prefix)
    assert stacks.share("main;work") > 0.9
    assert "work at shares.c" in harness.run("dump", "-p", target.pid, prefix=prefix).stdout


def test_a_setuid_command_keeps_its_rights(start_recording):
    prefix = as_user()
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("the scratch folder is mounted nosuid")
    shutil.copy(program("attaching/hazards.c"), "hazards")
    os.chown("hazards", 65533, 65533)
    os.chmod("hazards", 0o4755)
    command = ["--backend", "ptrace", "--", "./hazards", "stubborn", 1]
    recording = start_recording(*command, prefix=prefix)
    assert recording.stdout.readline() == "ready\n"
    children = Path(f"/proc/{recording.pid}/task/{recording.pid}/children").read_text().split()
    pid = int(children[0])
    assert confinement.thread_statuses(pid)[pid]["Uid"].split()[1] == "65533"
    os.kill(pid, signal.SIGINT)
    assert "setuid" in finish(recording, status=7)
    assert harness.collapsed().share("hazards;[incomplete]") == 1
