"""--preload: estimates of allocations from a library inside the target."""

import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness
import viewing
from harness import as_json, build, collapsed, need, run
from other_tools import pprof

tab = viewing.tab
LEAK = 16 << 20
INTERVAL = 64 << 10
LEAKS = ("--leaks", "--preload")
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
              "mimalloc": "libmimalloc.so.2"}
FORMS = ["single", "array", "no_throw", "aligned", "aligned_array"]
# With a smaller chance than one in a million, were the errors normal.
DEVIATIONS = 5


@pytest.fixture(autouse=True)
def private_cache(monkeypatch):
    harness.need_feature("preload")
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("XDG_CACHE_HOME", folder)
        yield Path(folder)


def by_caller(metric, *options):
    sums = {}
    for stack, amount in collapsed("--metric", metric, *options).items():
        caller = stack.rsplit(";", 1)[-1]
        sums[caller] = sums.get(caller, 0) + amount
    return sums


def leaks(*options):
    return {caller: amount / LEAK for caller, amount in by_caller("live-bytes", *options).items()
            if caller.startswith("leak_") or caller in FORMS}


def deviation(count, size):
    """Of an estimate of so many blocks, in bytes."""
    chance = -math.expm1(-(size + 1) / INTERVAL)
    return size * math.sqrt(count * (1 - chance) / chance)


def record_planted(*options, **more):
    """Return each function's blocks, bytes, and bytes left."""
    result = run("record", *LEAKS, "--sample-bytes", INTERVAL, *options, "--",
                 build("preload/planted.c", "-fno-builtin"), **more)
    assert "warning" not in result.stderr
    return {name: tuple(map(int, numbers))
            for name, *numbers in map(str.split, result.stdout.splitlines())}


def stated_margin(*options):
    number, unit = re.search(r"good to ±([\d.]+) (\w+)", run("report", *options).stdout).groups()
    return float(number) * {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}[unit]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_estimates_over_an_allocator_that_the_user_preloads(allocator):
    wrapper = ["sh", "-c", f'LD_PRELOAD=$LD_PRELOAD:{ALLOCATORS[allocator]} exec "$@"', "sh"]
    result = run("record", *LEAKS, "--sample-bytes", INTERVAL, "--", *wrapper,
                 build("preload/planted.c", "-fno-builtin"))
    assert "ld.so" not in result.stderr
    made, counts, live = map(by_caller, ["alloc-bytes", "alloc-count", "live-bytes"])
    for name, *numbers in map(str.split, result.stdout.splitlines()):
        count, total, left = map(int, numbers)
        size = total / count
        assert abs(made[name] - total) <= DEVIATIONS * deviation(count, size) + 1, name
        assert abs(counts[name] - count) <= DEVIATIONS * deviation(count, size) / size + 1, name
        assert abs(live.get(name, 0) - left) <= DEVIATIONS * deviation(left / size, size) + 1, name
    assert collapsed().complete == 1

    # Debian's mimalloc aborts where it should throw.
    run("record", *LEAKS, "--", *wrapper, build("preload/operators.cpp"),
        *["gently"] * (allocator == "mimalloc"))
    assert leaks() == dict.fromkeys(FORMS, 1)
    made = by_caller("alloc-count")
    assert [made[form] for form in FORMS] == [2] * len(FORMS)
    assert collapsed().count("main;run;single") == LEAK


def test_the_users_preload_stays_loaded():
    if harness.SANITIZED:
        pytest.skip("a sanitizer must be the first library")
    maps = run("record", *LEAKS, "--", "cat", "/proc/self/maps",
               env={**os.environ, "LD_PRELOAD": "libjemalloc.so.2"}).stdout
    assert "libjemalloc" in maps and "cprof-preload.so" in maps


def test_reports_state_the_error_and_diff_allows_for_it():
    planted = record_planted("-o", "before.cprof")
    record_planted()
    assert as_json()["meta"]["sample_bytes"] == INTERVAL
    expected = 1.96 * math.hypot(*(deviation(n, total / n) for n, total, _ in planted.values()))
    assert stated_margin("--metric", "alloc-bytes") == pytest.approx(expected, rel=0.15)
    flat = run("report", "--flat", "--metric", "alloc-bytes").stdout
    assert re.search(r"tiny .*±1\d%", flat) and re.search(r"huge .*±0%", flat)
    assert "estimates" in run("report", "--summary").stdout
    assert by_caller("peak-bytes")["huge"] == 200 << 20
    assert re.search(r"\b8 \|@+", run("report", "--histogram", "--metric", "alloc-count",
                                      "--focus", "tiny").stdout)

    # The two differ by about 1%, but by chance. One run in a hundred says otherwise.
    compare = ("diff", "--metric", "alloc-bytes", "before.cprof", "profile.cprof")
    with harness.statistical():
        assert "No function changed by more than noise" in run(*compare).stdout
    record_planted("--min-size", 9)
    assert re.search(r"\*.* tiny\b", run(*compare).stdout)


@pytest.mark.slow
def test_the_viewer_and_pprof_know_an_estimate(tab):
    record_planted()
    live = ("--metric", "live-bytes")
    tab.show("profile.cprof")
    percent = float(re.fullmatch(r"Estimated, ±([\d.]+)%", tab.text("#trust"))[1])
    assert percent == pytest.approx(100 * stated_margin(*live) / collapsed(*live).total, abs=0.6)
    run("report", *live, "-o", "live.pprof")
    assert f"Period: {INTERVAL}\n" in pprof("-raw", "live.pprof")


@pytest.mark.matrix
def test_estimates_are_unbiased_over_many_runs():
    runs, estimates, covered = 200, {"alloc-bytes": [], "alloc-count": [], "live-bytes": []}, 0
    for _ in range(runs):
        planted = record_planted()
        for metric, seen in estimates.items():
            seen.append(by_caller(metric))
        error = sum(estimates["alloc-bytes"][-1].get(name, 0) - total
                    for name, (_, total, _) in planted.items())
        covered += abs(error) <= stated_margin("--metric", "alloc-bytes")
    assert 0.88 <= covered / runs < 1
    for name, (count, total, left) in planted.items():
        size = total / count
        for metric, truth, spread in (("alloc-bytes", total, deviation(count, size)),
                                      ("alloc-count", count, deviation(count, size) / size),
                                      ("live-bytes", left, deviation(left / size, size))):
            seen = [sums.get(name, 0) for sums in estimates[metric]]
            assert abs(statistics.mean(seen) - truth) <= DEVIATIONS * spread / runs**0.5 + 1, name
            assert statistics.stdev(seen) == pytest.approx(spread, rel=0.3, abs=1), (name, metric)


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_threads_forks_execs_signals_and_other_stacks(backend):
    harness.need_backend(backend)
    library = build("preload/operators.cpp", "-shared", "-fPIC", name="operators.so")
    result = run("record", *LEAKS, "--backend", backend, "--", build("preload/rough.c"), "exec",
                 "threads", "stacks", "signals", library, "close")
    assert "warning" not in result.stderr
    assert leaks() == {"leak_in_thread": 4, "leak_in_child": 10, "leak_in_handler": 1,
                       "leak_in_coroutine": 1, "leak_without_descriptors": 1,
                       **dict.fromkeys(FORMS, 1)}
    assert not {"pass_blocks", "churn"} & set(by_caller("live-bytes"))
    made = by_caller("alloc-bytes")
    assert made["leak_before_exec"] == LEAK and made["pass_blocks"] > 0


def test_a_thread_without_a_guard_page_outlives_the_memory_under_its_stack():
    run("record", *LEAKS, "--", build("preload/rough.c"), "unguarded")
    assert leaks() == {"leak_in_coroutine": 2, "leak_in_thread": 1}


def test_no_children():
    run("record", *LEAKS, "--no-children", "--", build("preload/rough.c"), "threads")
    assert leaks() == {"leak_in_thread": 4}


@pytest.mark.parametrize("backend", ["auto", "ptrace"])
def test_a_user_finds_old_blocks(backend, start_recording, private_cache):
    prefix = harness.AS_NOBODY if os.geteuid() == 0 else []
    private_cache.chmod(0o1777)
    profile = private_cache / "profile.cprof"
    cprof = shutil.copy(harness.CPROF, private_cache)
    recording = start_recording(
        *LEAKS, "--backend", backend, "-o", profile, "--", build("preload/rough.c"), "early",
        "wait", "late", "wait", prefix=[*prefix, "sh", "-c", f'shift; exec {cprof} "$@"', "sh"])
    for name in ("leak_early", "leak_late"):
        assert recording.stdout.readline() == "ready\n"
        harness.wait_until(lambda: name in run("report", profile, status=None).stdout, name, 20)
        recording.stdin.write("g")
        recording.stdin.flush()
    assert recording.wait() == 0
    assert "missed" not in recording.stderr.read()
    assert leaks(profile) == {"leak_early": 1, "leak_late": 1}
    document = as_json(profile)
    early, late = sorted({row["time_ns"] for row in document["tallies"] if row["sum"] == LEAK})
    age_ms = (document["meta"]["duration_ns"] - (early + late) // 2) // 10**6
    assert leaks(profile, "--older-than", f"{age_ms}ms") == {"leak_early": 1}


def test_children_that_cannot_be_sampled_run_unharmed_and_are_named():
    static = build("preload/rough.c", "-static", "-Wl,--no-warnings", name="static")
    narrow = build("preload/rough.c", "-m32", name="narrow")
    musl = build("preload/planted.c", "-fno-builtin", compiler="musl-gcc", name="on_musl")
    rough = build("preload/rough.c")
    script = f"{static} early && {narrow} early && env -i {rough} early && {musl} && {rough} late"
    said = run("record", *LEAKS, "--", "sh", "-c", script).stderr
    assert all(line.startswith("cprof: ") for line in said.splitlines())
    assert re.findall(r"allocations of (\w+) were missed", said) == ["static", "narrow", "rough"]
    assert leaks() == {"leak_late": 1}
    assert by_caller("alloc-bytes")["huge"] == 300 << 20


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_program_with_a_sanitizer(sanitizer):
    run("record", *LEAKS, "--", build("preload/rough.c", f"-fsanitize={sanitizer}"), "early",
        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert leaks() == {"leak_early": 1}


def test_a_program_with_its_own_malloc():
    own = build("preload/rough.c", "-l:libjemalloc.a", "-lm", name="own")
    assert "own has a malloc of its own" in run("record", *LEAKS, "--", own, "early").stderr


def test_refusals(spawn, tmp_path):
    static = build("preload/rough.c", "-static", "-Wl,--no-warnings", name="static")
    script = tmp_path / "script"
    script.write_text(f"#! {static} early\n")
    script.chmod(0o755)
    waiting = spawn(build("preload/rough.c"), "wait")
    targets = {"statically linked": ["--", static], "/static, which": ["--", script],
               "32-bit": ["--", build("preload/rough.c", "-m32", name="narrow")],
               "running process": ["-p", waiting.pid]}
    if os.geteuid() == 0 and not os.statvfs(".").f_flag & os.ST_NOSUID:
        setuid = shutil.copy("/bin/true", tmp_path)
        os.chown(setuid, 65534, 65534)
        os.chmod(setuid, 0o4700)
        targets["setuid"] = ["--", setuid]
    for why, target in targets.items():
        said = run("record", *LEAKS, *target, status=2 if "-p" in target else 125).stderr
        assert why in said and "--memory" in said and "plain --leaks" in said
    for why, options in {"needs --alloc or --leaks": ["--preload"],
                         "needs --preload": ["--leaks", "--sample-bytes", "1M"],
                         "at most 1G": [*LEAKS, "--sample-bytes", "2G"]}.items():
        assert why in run("record", *options, "--", "true", status=125).stderr


def test_a_folder_that_others_can_write_is_not_used(private_cache):
    folder = private_cache / f"cprof-{os.geteuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    said = run("record", *LEAKS, "--", "true", status=125,
               env={**os.environ, "TMPDIR": str(private_cache)}).stderr
    assert "others can write" in said and not list(folder.iterdir())


@pytest.mark.parametrize("owner, mode", [(-1, 0o777), (65534, 0o755)])
def test_a_folder_that_others_can_replace_is_passed_over(owner, mode, private_cache):
    if owner > 0 and os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    home = private_cache / "home"
    home.mkdir()
    home.chmod(mode)
    os.chown(home, owner, -1)
    (private_cache / "link").symlink_to(home)
    for cache in (home / "new", private_cache / "link"):
        used = run("record", *LEAKS, "--", "printenv", "LD_PRELOAD",
                   env={**os.environ, "XDG_CACHE_HOME": str(cache), "TMPDIR": str(private_cache)})
        assert used.stdout.startswith(f"{private_cache}/cprof-") and not list(home.iterdir())


@pytest.mark.parametrize("call", ["prctl", "seccomp"])
def test_a_seccomp_filter_never_kills_for_the_library(call):
    rough = build("preload/rough.c")
    script = f"{rough} early {call} stacks threads exec late && {rough} late"
    said = run("record", *LEAKS, "--", "sh", "-c", script).stderr
    assert "rough set a seccomp filter" in said and "exe were missed" in said
    assert leaks() == {"leak_late": 1}
    assert by_caller("alloc-bytes")["leak_early"] == LEAK


def test_no_stack_stays_where_other_processes_can_read_it(start_recording):
    recording = start_recording(*LEAKS, "--", build("preload/rough.c"), "early", "wait")
    assert recording.stdout.readline() == "ready\n"
    harness.wait_until(lambda: "leak_early" in run("report", status=None).stdout, "the sample")
    process = Path(f"/proc/{as_json()['threads'][0]['pid']}")
    ends = re.search(r"(\w+)-(\w+) .*/SYSV", (process / "maps").read_text()).groups()
    start, end = (int(text, 16) for text in ends)
    with open(process / "mem", "rb", buffering=0) as memory:
        pool = os.pread(memory.fileno(), end - start, start)
    # Each copy holds addresses on the stack.
    stack = re.search(r"-(\w+) .*\[stack]", (process / "maps").read_text())[1]
    high_bytes = {(int(stack, 16) - below).to_bytes(8, "little")[3:] for below in (1, 1 << 20)}
    assert len(pool) == end - start and not any(part in pool for part in high_bytes)


def test_an_allocators_own_functions_make_no_silent_leak():
    def record(*flags, name):
        program = build("preload/own_calls.c", *flags, "-ljemalloc", name=name)
        return run("record", *LEAKS, "--", program).stderr

    assert "warning" not in record("-DFREE(block)=sdallocx(block, SIZE, 0)", name="sized")
    assert by_caller("alloc-bytes")["main"] == LEAK and "main" not in by_caller("live-bytes")
    assert "looks live" in record("-DFREE(block)=dallocx(block, 0)", name="unsized")


def test_a_setuid_child_runs_unharmed(private_cache):
    if os.geteuid() != 0 or os.statvfs(private_cache).f_flag & os.ST_NOSUID:
        pytest.skip("needs root, and a folder where setuid works")
    child = shutil.copy(need("id"), private_cache)
    os.chown(child, 65534, 65534)
    os.chmod(child, 0o4700)
    result = run("record", *LEAKS, "--", "sh", "-c", f"{child} -u; true")
    assert result.stdout == "65534\n" and "id were missed" in result.stderr
    assert all(line.startswith("cprof: ") for line in result.stderr.splitlines())


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_the_target_goes_on_without_cprof(blow, start_recording):
    recording = start_recording(*LEAKS, "--", build("preload/rough.c"), "early", "wait", "flood",
                                "threads", "exec", "late", "wait")
    assert recording.stdout.readline() == "ready\n"
    recording.send_signal(blow)
    os.waitid(os.P_PID, recording.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    recording.stdin.write("g")
    recording.stdin.flush()
    assert recording.stdout.readline() == "ready\n"
    recording.send_signal(signal.SIGCONT)
    said = recording.communicate()[1]
    if blow == signal.SIGKILL:
        assert said == ""
    else:
        assert re.search(r"allocations that were lost.*: [\d,]+", said)
        assert collapsed("--metric", "alloc-bytes").count("[lost]") > 0


SCRIPTS = {
    "python": ["/usr/bin/python3", "-c",
               "import time\ndef hoard(): return bytes(16 << 20)\n"
               "def main():\n  for _ in range(60): hoard(); time.sleep(0.01)\nmain()"],
    "ruby": ["ruby", "-e", "def hoard = String.new(capacity: 16 << 20)\n"
             "def main = (i = 0; (hoard; sleep 0.01) while (i += 1) <= 60)\nmain"],
}


@pytest.mark.parametrize("runtime", SCRIPTS)
def test_script_frames(runtime):
    need(SCRIPTS[runtime][0])
    run("record", "--alloc", "--preload", "--", *SCRIPTS[runtime])
    stacks = collapsed("--frames", "script")
    read = sum(n for stack, n in stacks.items() if re.search(r"main [^;]*;[^;]*hoard ", stack))
    assert read + stacks.count(f"[{runtime}]") >= 60 * LEAK
    with harness.statistical():
        assert read >= 30 * LEAK


def test_the_daemons_files_each_state_the_live_blocks(spawn):
    daemon = spawn(harness.CPROF, "daemon", "--dir", "files", "--rotate", "1s", *LEAKS, "--",
                   build("preload/rough.c"), "early", "wait", stderr=subprocess.DEVNULL)
    earlier = max(len(list(Path("files").glob("*.cprof"))), 1)
    # A file exists before it begins, so only the one after it shows that the target lived in it.
    harness.wait_until(lambda: len(list(Path("files").glob("*.cprof"))) >= earlier + 2, "files")
    daemon.communicate()
    later = sorted(Path("files").glob("*.cprof"))[earlier]
    assert leaks(later) == {"leak_early": 1}
    assert as_json(later)["meta"]["sample_bytes"] == 512 << 10


def test_the_library_needs_little_of_the_c_library(private_cache):
    run("record", *LEAKS, "--", "true")
    [library] = private_cache.glob("*/*/cprof-preload.so")
    needed = subprocess.check_output([need("nm"), "-Du", library], text=True)
    assert set(re.findall(r"U (\S+)", needed)) <= {"dl_iterate_phdr", "environ", "getauxval",
                                                   "memset", "memcpy", "strlen"}
