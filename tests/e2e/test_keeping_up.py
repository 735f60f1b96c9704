"""When samples come too fast, the rate is lowered and the totals stay true."""

import json
import os
import re
import signal
import sys

import harness
import hops
import pytest
from harness import as_json, build, collapsed
from made_profile import MadeProfile

LOWERED = "could not keep up, and lowered the rate"


def costly():
    return build("capture/costly.c", *["-DFOR_SANITIZED"] * harness.SANITIZED)


def work(target, way):
    """Returns the CPU time that it took."""
    target.stdin.write(way)
    target.stdin.flush()
    return float(target.stdout.readline())


def finish(recording):
    recording.send_signal(signal.SIGINT)
    said = recording.stderr.read()
    assert recording.wait() == 0, said
    return said


def samples_in(function):
    document = as_json("--focus", f"^{function}$")
    return [sample for thread in document["threads"] for sample in thread["samples"]]


def assert_true_totals(seconds, rate_hz):
    stacks, samples = collapsed().having("work"), samples_in("work")
    assert sum(sample["count"] for sample in samples) == stacks.total
    assert {sample["weight"] / sample["count"] for sample in samples} == {10**9 // rate_hz}
    assert stacks.complete == 1
    firefox, speedscope = (
        json.loads(harness.run("report", "--focus", "^work$", "--format", name).stdout)
        for name in ("firefox", "speedscope"))
    assert sum(sum(thread["samples"]["weight"]) for thread in firefox["threads"]) == stacks.total
    assert sum(sum(profile["weights"]) for profile in speedscope["profiles"]) == pytest.approx(
        stacks.total * 10**9 / rate_hz)
    with harness.statistical():
        assert as_json()["meta"]["lost"] == 0
        assert stacks.total / rate_hz == pytest.approx(seconds, rel=0.15)
        assert stacks.share("heavy") == pytest.approx(0.75, abs=0.06)


def await_full_rate(target):
    def has_it():
        work(target, "e")
        counts = [sample["count"] for sample in samples_in("easy")]
        return counts[-10:] == [1] * 10

    harness.wait_until(has_it, "the rate to go back up")


@pytest.mark.parametrize("backend", ["perf", pytest.param("bpf", marks=pytest.mark.matrix)])
def test_the_rate_falls_under_lasting_load_and_rises_after_it(backend, spawn, start_recording):
    harness.need_backend(backend)
    target = spawn(costly())
    recording = start_recording("--backend", backend, "-F", 2500, "-p", target.pid)
    seconds = work(target, "c")
    await_full_rate(target)
    said = finish(recording)
    assert_true_totals(seconds, 2500)
    assert LOWERED in said and LOWERED in harness.run("report", "--summary").stdout
    samples = samples_in("work")
    assert len(samples) < 0.8 * collapsed().count("work")
    # No stretch of the work goes unseen, and once settled, no burst is taken at the full rate.
    with harness.statistical():
        assert all(sample["count"] > 1 for sample in samples[-50:])


def test_a_stalled_reader_loses_nothing_and_says_what_it_skipped(spawn, start_recording):
    harness.need_backend("bpf")
    target = spawn(costly())
    recording = start_recording("--backend", "bpf", "-F", 1000, "-p", target.pid)
    recording.send_signal(signal.SIGSTOP)
    seconds = work(target, "p")
    recording.send_signal(signal.SIGCONT)
    await_full_rate(target)
    said = finish(recording)
    assert_true_totals(seconds, 1000)
    thinned = [sample["count"] for thread in as_json()["threads"] for sample in thread["samples"]
               if sample["count"] > 1]
    assert f"{len(thinned):,} samples were taken in place of {sum(thinned):,};" in said
    assert as_json()["meta"]["skipped_samples"] == sum(thinned) - len(thinned)


@pytest.mark.parametrize("skipped, status", [(0, 3), (900, 0)])
def test_diff_knows_that_samples_at_a_lowered_rate_prove_less(skipped, status):
    for name, samples in ("old", 20), ("new", 28):
        made = MadeProfile(skipped_samples=skipped)
        for _ in range(samples):
            made.run("main;work", 50)
        made.save(name)
    harness.run("diff", "old", "new", "--fail-above", 5, status=status)


@pytest.mark.parametrize("options", [["bpf"], ["bpf", "--wall"], ["perf"]], ids=" ".join)
def test_the_rings_of_several_cpus_make_one_stream(options):
    harness.need_backend(options[0])
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    environment = {**os.environ, "CPROF_RING_CPUS": "1", "CPROF_DEBUG": "1"}
    said = harness.run("record", "--backend", *options, "--", build("bpf/hops.c"), 2, 12, 0.008,
                       env=environment).stderr
    assert options[0] == "perf" or int(re.search(r"rings for samples: (\d+)", said)[1]) >= 2
    seen = hops.steps_seen_in_order(as_json())
    with harness.statistical():
        assert seen == 2 * 12


@pytest.mark.matrix
def test_a_sampler_that_is_loaded_later_shares_the_rings(tmp_path):
    harness.need_backend("bpf")
    (tmp_path / "app.py").write_text(
        "import os, time\n"
        "def work(end):\n"
        "    while time.thread_time() < end: sum(range(9999))\n"
        "cpus = sorted(os.sched_getaffinity(0))\n"
        "work(1)\n"
        "os.sched_setaffinity(0, cpus[-1:])\n"
        "def last(): work(1.3)\n"
        "last()\n")
    (tmp_path / "run").write_text(f"{sys.executable} -S app.py; {sys.executable} -S app.py")
    stacks = harness.record("--backend", "bpf", "--", "env", "sh", "run",
                            env={**os.environ, "CPROF_RING_CPUS": "1"})
    assert stacks.count("last (app.py)") > 100
