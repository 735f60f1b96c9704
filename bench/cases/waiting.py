"""What wall time, wakers and hangs cost, and how long it takes to attach to many threads.

CPROF_EARLIER names an earlier cprof, as the peer for idle threads.
"""

import importlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from daemon_cost import family_cost
from harness import (CPROF, ROOT, Row, Unavailable, Word, alternate, build, measure, need, output,
                     printed_figure, running, words)

IDLE_SECONDS = int(os.environ.get("CPROF_BENCH_IDLE_SECONDS", "60"))
PGBENCH_SECONDS = int(os.environ.get("CPROF_BENCH_PGBENCH_SECONDS", "2"))
SETTLING_SECONDS, WATCHING_SECONDS = 2, 6
SHORT_SECONDS = 3


@contextmanager
def recording(*options: Word, cprof: Word = CPROF, backend: str = "bpf") -> Iterator[int]:
    command = words([cprof, "record", "--backend", backend, *options])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr and "cprof: recording" in process.stderr.readline()
            yield process.pid
        finally:
            process.terminate()
            process.communicate()


def idle_threads(crowd: Path) -> Iterator[Row]:
    with running(crowd, 1000) as target:
        for backend in "bpf", "perf", "ptrace":
            share = measure(CPROF, "record", "--wall", "--backend", backend, "-F", 999,
                            "-d", IDLE_SECONDS, "-p", target.pid).cpu_s / IDLE_SECONDS
            size = Path("profile.cprof").stat().st_size
            yield Row(f"--wall on 1,000 idle threads for {IDLE_SECONDS} s at 999 Hz, {backend}",
                      f"{share:.2%} of a core, {size / 1e3:.0f} KB", "", "2%, 1 MB",
                      share < 0.02 and size < 1e6)


def watching_cost(cprof: Word, backend: str, pid: int) -> tuple[float, float]:
    """CPU seconds until it has settled, and the share of a core from then on."""
    with recording("--wall", "-o", f"{pid}.cprof", "-p", pid, cprof=cprof,
                   backend=backend) as recorder:
        time.sleep(SETTLING_SECONDS)
        start_s = family_cost(recorder).cpu_s
        time.sleep(WATCHING_SECONDS)
        return start_s, (family_cost(recorder).cpu_s - start_s) / WATCHING_SECONDS


def added_by_idle_threads() -> Iterator[Row]:
    pool = build("bench/programs/idle_pool.c")
    earlier = os.environ.get("CPROF_EARLIER")

    def added(cprof: Word, backend: str) -> tuple[str, float]:
        # At once, so that the machine's drift falls on both alike.
        with ThreadPoolExecutor() as threads:
            (bare_s, bare_share), (start_s, share) = threads.map(
                lambda pid: watching_cost(cprof, backend, pid), (lone.pid, crowded.pid))
        return (f"{share - bare_share:.2%} of a core, and {(start_s - bare_s) * 1e3:.0f} ms at "
                "the start", share - bare_share)

    with running(pool, 0) as lone, running(pool, 3000) as crowded:
        for backend in "bpf", "perf", "ptrace":
            what = f"--wall: what 3,000 idle threads add beside one that works, {backend}"
            text, share = added(CPROF, backend)
            if earlier:
                earlier_text, earlier_share = added(earlier, backend)
                yield Row(what, text, f"earlier: {earlier_text}", "a third",
                          share <= earlier_share / 3)
            else:
                yield Row(what, text)


def whole_cost_of_idle_threads() -> Iterator[Row]:
    pool = build("bench/programs/idle_pool.c")
    earlier = os.environ.get("CPROF_EARLIER")

    def whole(cprof: Word, backend: str, pid: int) -> tuple[str, float]:
        share = measure(cprof, "record", "--wall", "--backend", backend, "-d", SHORT_SECONDS,
                        "-p", pid).cpu_s / SHORT_SECONDS
        complete = re.findall(r"[0-9.]+% complete", Path("stderr.txt").read_text())[-1]
        return f"{share:.1%} of a core, {complete}", share

    for habit, sleep_ms in ("never wake", 0), ("each wake once a second", 1000):
        with running(pool, 3000, sleep_ms) as target:
            for backend in "bpf", "perf", "ptrace":
                what = (f"--wall for {SHORT_SECONDS} s, start and end included, on 3,000 threads "
                        f"that {habit}, {backend}")
                text, share = whole(CPROF, backend, target.pid)
                if earlier:
                    earlier_text, earlier_share = whole(earlier, backend, target.pid)
                    yield Row(what, text, f"earlier: {earlier_text}", "a third",
                              share <= earlier_share / 3)
                else:
                    yield Row(what, text)


def ping_pong() -> Iterator[Row]:
    program = build("tests/programs/bpf/ping_pong.c")
    first_cpu = min(os.sched_getaffinity(0))
    pinned: list[Word] = [need("taskset"), "-c", first_cpu]
    prefixes: dict[str, list[Word]] = {"on any CPUs": [], "on one CPU": pinned}
    for where, prefix in prefixes.items():
        command: list[Word] = [*prefix, program, 2]
        wall: list[Word] = [CPROF, "record", "--wall", "--backend", "bpf"]
        alone_ns, sampled_ns, woken_ns = alternate(
            printed_figure(*command), printed_figure(*wall, "--no-wakers", "--", *command),
            printed_figure(*wall, "--", *command))
        slowdown = sampled_ns / alone_ns - 1
        yield Row(f"Pipe ping-pong {where} under --wall --no-wakers, bpf",
                  f"{sampled_ns / 1e3:.1f} µs ({slowdown:+.0%})",
                  f"alone: {alone_ns / 1e3:.1f} µs", "+15%", slowdown < 0.15)
        points = (woken_ns - sampled_ns) / alone_ns * 100
        yield Row(f"What wakers add to that, {where}",
                  f"{woken_ns / 1e3:.1f} µs ({points:+.1f} points)", "", "+5 points", points <= 5)


def pgbench() -> Iterator[Row]:
    sys.path.append(str(ROOT / "tests/e2e"))
    postgres = importlib.import_module("postgres")
    programs = postgres.find_programs()
    if not programs:
        raise Unavailable("PostgreSQL is not installed")
    with postgres.cluster(programs) as (pid, client):
        def transactions_per_second() -> float:
            # Each run starts from the same tables, as they grow with use.
            measure(programs / "pgbench", "-i", "-s", 4, *client)
            said = output(programs / "pgbench", "-n", "-c", 4, "-T", PGBENCH_SECONDS, *client)
            return float(said.split("tps = ")[1].split()[0])

        def while_recorded() -> float:
            with recording("--wall", "-F", 99, "-p", pid):
                return transactions_per_second()

        # Many short turns, since its own speed moves by more than the target allows.
        alone, recorded = alternate(transactions_per_second, while_recorded, repeats=25)
    loss = 1 - recorded / alone
    yield Row("pgbench under --wall at 99 Hz, with wakers", f"{recorded:.0f} tps ({-loss:+.1%})",
              f"alone: {alone:.0f} tps", "-3%", loss < 0.03)


def system_calls() -> Iterator[Row]:
    program = build("bench/programs/system_calls.c")
    for call, what in ("getppid", "Any system call"), ("epoll_wait", "A loop's wait call"):
        alone_ns, watched_ns = alternate(
            printed_figure(program, call),
            printed_figure(CPROF, "record", "--hangs", "1s", "--", program, call))
        yield Row(f"{what} under --hangs", f"{watched_ns:.0f} ns", f"alone: {alone_ns:.0f} ns")


def seconds_to_attach(pid: int) -> float:
    start = time.monotonic()
    with recording("-p", pid):
        return time.monotonic() - start


def run() -> Iterator[Row]:
    crowd = build("tests/programs/bpf/crowd.c")
    yield from idle_threads(crowd)
    yield from added_by_idle_threads()
    yield from whole_cost_of_idle_threads()
    yield from ping_pong()
    yield from system_calls()
    with running(crowd, 5000) as target:
        [seconds] = alternate(lambda: seconds_to_attach(target.pid))
    yield Row("Attaching to 5,000 threads, bpf", f"{seconds * 1e3:.0f} ms", "", "1 s", seconds < 1)
    yield from pgbench()
