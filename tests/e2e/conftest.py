import collections
import fcntl
import os
import signal
import subprocess
import zlib

import harness
import pytest


def pytest_configure():
    # A background job or nohup ignores these, and every process that a test starts would inherit
    # that. A handler is not inherited.
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def is_sanitized_whole_program(item):
    return harness.SANITIZED and item.path.name != "test_units.py"


def variation_group(item):
    """Of the tests that share this, one is enough for a quick run."""
    is_thinned = item.get_closest_marker("slow") or is_sanitized_whole_program(item)
    return item.nodeid.partition("[")[0] if is_thinned else item.nodeid


def is_in_quick_run(item, group):
    if is_sanitized_whole_program(item) and not item.get_closest_marker("threads"):
        return zlib.adler32(group.encode()) % 6 == 0
    return True


def quick_selection(items):
    groups = collections.defaultdict(list)
    for item in items:
        group = variation_group(item)
        if not item.get_closest_marker("matrix") and is_in_quick_run(item, group):
            groups[group].append(item)
    # The choice goes by the name, so that every backend gets its share, and the same each time.
    return [choices[zlib.crc32(name.encode()) % len(choices)] for name, choices in groups.items()]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Leaves the long matrices to their own stages."""
    kept = items if os.environ.get("CPROF_MATRIX") else quick_selection(items)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    # The longest test begins first, or the other workers would idle while it ends.
    items[:] = sorted(kept, key=lambda item: item.path.name != "test_vm.py")


def pytest_exception_interact(node, call):
    """Lists the tests that scripts/test may run again."""
    if call.excinfo.errisinstance(harness.StatisticalMiss) and "CPROF_MISSES" in os.environ:
        with open(os.environ["CPROF_MISSES"], "a") as misses:
            print(node.nodeid, file=misses)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(autouse=True)
def share_the_machine(request, tmp_path_factory):
    """Holds the other workers back while a test that is marked `alone` waits or runs."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    kind = fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH
    with open(folder / "machine.lock", "w") as machine:
        with open(folder / "queue.lock", "w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(machine, kind)
        yield
        fcntl.flock(machine, fcntl.LOCK_UN)


@pytest.fixture(params=harness.BACKENDS)
def backend(request):
    """Repeats a test on each backend."""
    harness.need_backend(request.param)
    return request.param


@pytest.fixture
def spawn():
    """Starts processes with pipes for input and output, and ends them with the test.

    Unless `ready` is false, waits for the line "ready".
    """
    started = []

    def start(*command, ready=True, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
        process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
        started.append(process)
        if ready:
            assert process.stdout.readline().strip() == "ready"
        return process

    yield start
    for process in started:
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        process.wait()


@pytest.fixture
def start_recording(spawn):
    """Starts `cprof record`, and returns once it says that it is sampling."""

    def start(*args, prefix=(), **options):
        command = [*prefix, harness.CPROF, "record", *args]
        process = spawn(*command, ready=False, stderr=subprocess.PIPE, **options)
        said = ""
        while "cprof: recording " not in said:
            line = process.stderr.readline()
            assert line, f"cprof ended before recording:\n{said}"
            said += line
        process.said = said
        return process

    return start
