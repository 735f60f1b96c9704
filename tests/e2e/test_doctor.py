"""cprof doctor tells the truth about each setting that it is put in."""

import re

import harness
from confinement import as_user, denying


def examine(status=0, **options):
    """Each check's verdict and all of its text, and the whole output."""
    output = harness.run("doctor", status=status, **options).stdout
    rows = re.findall(r"^  (ok|no)  (.{19})(.*(?:\n {10}.*)*)", output, re.MULTILINE)
    return {name.strip(): (word, " ".join(text.split())) for word, name, text in rows}, output


def verdicts(checks, *names):
    return [checks[name][0] for name in names]


def test_as_root_everything_that_needs_no_hardware_works():
    harness.need_backend("bpf")
    checks, output = examine()
    names = ["bpf backend", "perf backend", "ptrace backend", "kernel stacks", "wall time"]
    names += ["hangs", "probes", "running processes", "locked memory"]
    assert verdicts(checks, *names) == ["ok"] * len(names), output
    assert output.endswith("cprof record will use the bpf backend.\n")
    counts_cycles = harness.run("record", "-e", "cycles", "--", "true", status=None).returncode == 0
    assert counts_cycles or checks["hardware counters"][0] == "no"


def test_a_confined_user_gets_remedies():
    limits = ["prlimit", "--memlock=65536", "--nofile=100"]
    checks, output = examine(prefix=[*limits, *denying("perf_event_open", "bpf"), *as_user()])
    assert verdicts(checks, "ptrace backend", "wall time") == ["ok", "ok"], output
    for name in "bpf backend", "perf backend", "kernel stacks", "hangs", "probes", "open files":
        assert checks[name][0] == "no" and "remedy:" in checks[name][1], output
    assert "ulimit -Hl" in checks["locked memory"][1]
    assert "as user 65534" in output and "seccomp filter" in output
    assert output.endswith("cprof record will use the ptrace backend.\n")


def test_it_fails_if_no_backend_works():
    checks, output = examine(status=1, prefix=denying("perf_event_open", "bpf", "ptrace"))
    assert verdicts(checks, "bpf backend", "perf backend", "ptrace backend") == ["no"] * 3
    assert "SYS_PTRACE" in checks["ptrace backend"][1] and "will use" not in output
