"""The ptrace backend's pause and its own CPU."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import CPROF, Row, Word, alternate, build, output, running, words


def pause(program: Path, frames: int) -> Row:
    command: list[Word] = [program, 2, frames, 99]

    def under(backend: str) -> float:
        return float(output(CPROF, "record", "--backend", backend, "-F", 99, "--", *command))

    ours, theirs, alone = alternate(lambda: under("ptrace"), lambda: under("perf"),
                                    lambda: float(output(*command)))
    return Row(f"`ptrace`: pause per sample, {frames} frames", f"{ours:.0f} µs",
               f"`perf` backend: {theirs:.0f} µs; no profiler: {alone:.0f} µs")


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def share_of_core(seconds: float, *options: Word) -> float:
    """What the recording process uses from its start, leaving out the helper that reads names."""
    with subprocess.Popen(words([CPROF, "record", "-q", *options])) as cprof:
        time.sleep(seconds)
        used_s = cpu_s(cprof.pid)
        cprof.send_signal(signal.SIGINT)
    if cprof.returncode != 0:
        raise RuntimeError(f"cprof gave {cprof.returncode}")
    return 100 * used_s / seconds


def own_cpu() -> Row:
    with running(build("tests/programs/shares.c"), 0) as target:
        ours, theirs = (share_of_core(10, "--backend", backend, "-F", 99, "-p", target.pid)
                        for backend in ("ptrace", "perf"))
    return Row("`ptrace`: own CPU for one busy thread at 99 Hz", f"{ours:.1f}% of a core",
               f"`perf` backend: {theirs:.1f}%")


def run() -> Iterator[Row]:
    program = build("bench/programs/stop_gaps.c")
    yield pause(program, 30)
    yield pause(program, 200)
    yield own_cpu()
