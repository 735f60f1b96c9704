"""--wall on every backend, against the program's own clock."""

import os

import confinement
import harness
import pytest
from confinement import program

RATE = ["--wall", "-F", "999"]


def phases(*flags):
    return harness.build("waiting/phases.c", *flags) if flags else program("waiting/phases.c")


@pytest.mark.parametrize(
    "flags",
    [
        [],
        pytest.param(["-O0", "-fno-omit-frame-pointer"], marks=pytest.mark.slow),
        pytest.param(["-m32"], marks=pytest.mark.slow),
    ],
    ids=["plain", "frame-pointers", "32-bit"],
)
def test_shares_match_the_programs_own_clock(backend, flags):
    result = harness.run("record", "--backend", backend, *RATE, "--", phases(*flags), "shares", 4)
    own = dict(zip(["computing", "sleeping", "polling"], map(float, result.stdout.split())))
    wall = harness.collapsed()
    with harness.statistical():
        assert wall.total / 999 == pytest.approx(sum(own.values()), rel=0.1)
        for name, seconds in own.items():
            share = seconds / sum(own.values())
            assert wall.share(f"shares;{name}") == pytest.approx(share, abs=0.03)

    cpu, off_cpu = (harness.collapsed("--metric", name) for name in ("cpu", "off-cpu"))
    assert cpu.total + off_cpu.total == wall.total
    with harness.statistical():
        assert cpu.share("computing") > 0.85
        assert off_cpu.count("sleeping") >= 0.98 * wall.count("sleeping")


@pytest.mark.threads
def test_time_waiting_for_a_cpu_counts(backend):
    result = harness.run("record", "--backend", backend, *RATE, "--", phases(), "contended")
    wall, cpu = harness.collapsed(), harness.collapsed("--metric", "cpu")
    with harness.statistical():
        assert wall.count("contending") / 999 == pytest.approx(float(result.stdout), rel=0.15)
        assert cpu.count("contending") < 0.5 * wall.count("contending")


def test_threads_blocked_before_the_attach_count_in_full_and_sleep_on(backend, spawn):
    target = spawn(phases(), "idle", 1000)

    def switches():
        statuses = confinement.thread_statuses(target.pid).values()
        if all(status["State"][0] == "S" for status in statuses):
            return [status["voluntary_ctxt_switches"] for status in statuses]

    before = harness.wait_until(switches, "every thread to sleep")
    stacks = harness.record("--backend", backend, *RATE, "-p", target.pid, "-d", "1")
    assert switches() == before
    ticks = harness.as_json()["meta"]["duration_ns"] * 999 / 1e9
    assert stacks.complete == 1
    assert os.path.getsize("profile.cprof") < 100_000
    # The moments in which cprof starts and stops are not sampled, and a busy host stretches them.
    with harness.statistical():
        assert stacks.count("start_thread;idle_for_ever") == pytest.approx(1000 * ticks, rel=0.03)
        assert stacks.count("main;play_scene;idle") == pytest.approx(ticks, rel=0.03)


def test_a_crowd_that_keeps_waking_keeps_its_stacks(backend, spawn):
    target = spawn(phases(), "doze", 2000)
    stacks = harness.record("--backend", backend, *RATE, "-p", target.pid, "-d", "2")
    with harness.statistical():
        assert stacks.share("start_thread;dozing") > 0.9
