"""Kernels that differ from this one, limits, and buffers that fill.

What needs a machine-wide setting changed is in tests/vm/checks.
"""

import os
import re
import signal
from pathlib import Path

import confinement
import harness
import pytest
from confinement import finish, program, tell
from harness import as_json

BPF = ["--backend", "bpf"]


@pytest.fixture(autouse=True)
def needs_bpf():
    harness.need_backend("bpf")


def on_kernel(release, version="#1 SMP"):
    return [*confinement.preloading("bpf/other_kernel.c"),
            f"KERNEL_RELEASE={release}", f"KERNEL_VERSION={version}"]


def with_file(replacement, path):
    confinement.need_namespaces()
    script = 'mount --bind "$0" "$1" && shift && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, Path(replacement).resolve(), path]


@pytest.mark.slow
@pytest.mark.parametrize("release, version, backend", [
    ("5.14.0-427.el9.x86_64", "#1 SMP", "bpf"),
    ("5.19.0-46-generic", "#47~22.04.1-Ubuntu SMP", "perf"),
    ("6.0.19", "#1 SMP", "perf"),
    ("6.1.35", "#1 SMP", "perf"),
    ("6.1.36", "#1 SMP", "bpf"),
    ("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", "perf"),
    ("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)", "bpf"),
    ("6.1.0-rpi7", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1 (2023-11-24)", "bpf"),
    ("6.2.16", "#1 SMP", "perf"),
    ("6.3.9-arch1-1", "#1 SMP", "perf"),
    ("6.3.10", "#1 SMP", "bpf"),
    ("6.4.0", "#1 SMP", "bpf"),
])
def test_auto_avoids_bpf_on_kernels_that_can_freeze(release, version, backend):
    said = harness.run("record", "--", "true", prefix=on_kernel(release, version)).stderr
    assert as_json()["meta"]["backend"] == backend
    assert ("freeze" in said) == (backend == "perf")


def test_on_such_a_kernel_only_what_samples_with_bpf_is_refused():
    prefix = on_kernel("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)")
    for options in BPF, ["--hangs", "1s"], ["--alloc", "-F", 99]:
        result = harness.run("record", *options, "--", "touch", "ran", prefix=prefix, status=125)
        assert "Linux 6.1.27 can freeze" in result.stderr and "6.1.36" in result.stderr
    assert not Path("ran").exists()
    harness.run("record", "--probe", "make_block", "--", program("bpf/modes.c"), prefix=prefix)
    assert harness.collapsed().count("main;make_block") == 100


@pytest.mark.slow
def test_doctor_says_why_such_a_kernel_gets_perf():
    output = harness.run("doctor", prefix=on_kernel("6.2.16")).stdout
    assert re.search(r"no  bpf backend.*6\.2\.16 can\s+freeze", output, re.DOTALL)
    assert output.endswith("cprof record will use the perf backend.\n")


@pytest.mark.parametrize("name, options", [
    ("on_exec", BPF),
    ("on_return", ["--hangs", "1s"]),
])
def test_a_refusal_by_the_verifier_is_not_blamed_on_privileges(name, options):
    prefix = [*confinement.preloading("bpf/unsafe_code.c"), f"REFUSED_PROGRAM={name}"]
    said = harness.run("record", *options, "--", "true", prefix=prefix, status=125).stderr
    assert "verifier" in said and "CPROF_DEBUG=1" in said and "root" not in said
    prefix.append("CPROF_DEBUG=1")
    said = harness.run("record", *options, "--", "true", prefix=prefix, status=125).stderr
    assert "R9 !read_ok" in said


def test_the_sampler_loads_on_a_kernel_without_uprobes():
    path = Path("/sys/kernel/btf/vmlinux")
    types = path.read_bytes()
    for name in b"utask", b"uprobe_task", b"uprobes_state", b"return_instance", b"xol_area":
        assert b"\0%s\0" % name in types
        types = types.replace(b"\0%s\0" % name, b"\0%s\0" % name.upper())
    Path("types").write_bytes(types)
    command = [*BPF, "--hangs", "1s", "--", program("shares.c"), 0.1]
    stacks = harness.record(*command, prefix=with_file("types", path))
    assert stacks.count("main;work") > 50


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_cpus_that_the_online_list_leaves_out_are_sampled(backend):
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        pytest.skip("there is only one CPU")
    Path("list").write_text(f"{first}\n")
    prefix = with_file("list", "/sys/devices/system/cpu/online")
    command = ["taskset", "-c", others[-1], program("shares.c"), 0.1]
    stacks = harness.record("--backend", backend, "--", *command, prefix=prefix)
    assert stacks.count("main;work") > 50


@pytest.mark.slow
@pytest.mark.parametrize("limit, values, remedy", [
    ("nofile", range(8, 20), "ulimit -n"),
    ("as", [size << 20 for size in range(12, 32, 4)], "ulimit -v"),
])
def test_a_limit_is_named_and_the_kernel_is_not_blamed(limit, values, remedy):
    refusals = []
    for value in values:
        prefix = ["prlimit", f"--{limit}={value}"]
        said = harness.run("record", *BPF, "--", "true", prefix=prefix, status=None).stderr
        if "cannot use the bpf backend" in said:
            refusals.append(said)
    assert refusals
    assert [said for said in refusals if remedy not in said or "Linux" in said] == []


@pytest.mark.slow
def test_waits_that_do_not_fit_the_ring_are_counted(spawn, start_recording):
    target = spawn(program("bpf/nappers.c"))
    recording = start_recording(*BPF, "--hangs", "1h", "-F", 250, "-p", target.pid)
    recording.send_signal(signal.SIGSTOP)
    tell(target)
    nap_seconds = float(target.stdout.readline())
    recording.send_signal(signal.SIGCONT)
    recording.send_signal(signal.SIGINT)
    assert re.search(r"[\d,]{3,} calls to poll and its kin did not fit", finish(recording))
    document = as_json()
    kept = sum(sample["count"] for thread in document["threads"] if thread["tid"] != target.pid
               for sample in thread["samples"])
    assert document["meta"]["lost"] > kept / 4
    with harness.statistical():
        assert kept + document["meta"]["lost"] == pytest.approx(250 * nap_seconds, rel=0.1)
