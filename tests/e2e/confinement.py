"""Command prefixes that imitate a locked-down host, and what /proc says of a target."""

import os
import shutil
import subprocess
from pathlib import Path

import harness

# A new PID and mount namespace, as a container has.
CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def program(source, *flags):
    """A static build, which spares each recording the reading of libc's debug data."""
    return harness.build(source, "-static", *flags)


def as_user(*capabilities):
    """A prefix for harness.run() that runs cprof as an ordinary user with these capabilities.

    That user may be unable to reach the build, so it gets a copy in the current folder.
    """
    harness.need_root()
    harness.need("setpriv")
    os.chmod(".", 0o777)
    if not Path("cprof").exists():
        shutil.copy(harness.CPROF, "cprof")
    listed = ",".join(f"+{name}" for name in capabilities)
    granted = [f"--inh-caps={listed}", f"--ambient-caps={listed}"] if capabilities else []
    return [*harness.AS_NOBODY, *granted, "sh", "-c", 'shift; exec ./cprof "$@"', "sh"]


def denying(*calls):
    """A prefix that makes these system calls fail with EPERM."""
    # LeakSanitizer stops its own threads with ptrace.
    quiet = ["env", "LSAN_OPTIONS=detect_leaks=0"] if "ptrace" in calls else []
    return [*quiet, harness.build("attaching/deny.c"), ",".join(calls)]


def preloading(source):
    """A prefix that puts this library into cprof. More variables may follow it."""
    library = harness.build(source, "-shared", "-fPIC")
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return ["env", f"LD_PRELOAD={library}", f"ASAN_OPTIONS={options}"]


def need_namespaces():
    harness.need_root()
    harness.need("unshare")
    if subprocess.run([*CONTAINER, "true"]).returncode != 0:
        harness.unavailable("cannot make PID and mount namespaces")


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def thread_statuses(pid):
    """The fields of /proc/PID/task/TID/status, by tid."""
    statuses = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            lines = (task / "status").read_text(errors="replace").splitlines()
        except (FileNotFoundError, ProcessLookupError):
            continue
        fields = (line.split(":", 1) for line in lines)
        statuses[int(task.name)] = {key: value.strip() for key, value in fields}
    return statuses


def states(pid):
    """The set of the threads' state letters."""
    return {status["State"][0] for status in thread_statuses(pid).values()}


def tracers(pid):
    return {int(status["TracerPid"]) for status in thread_statuses(pid).values()} - {0}


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def tell(process):
    """Sends a test program the byte that it waits for."""
    process.stdin.write("g")
    process.stdin.flush()


def finish(recording, status=0):
    """Waits for a cprof from start_recording, and returns all that it said."""
    said = recording.said + recording.stderr.read()
    assert recording.wait() == status, said
    assert "Sanitizer" not in said, said
    return said
