"""The daemon at 4,999 Hz with 1 s rotation, under a build that keeps replacing its binaries.

It takes 20 minutes, or CPROF_SOAK_SECONDS. Memory and descriptors must stay flat, and samples must
add up: those in the files against the daemon's own count, and kept plus lost against CPU time.
"""

import json
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from daemon_cost import Cost, family_cost
from harness import CPROF, Row, need, output, words

ONLY_BY_NAME = True
SECONDS = int(os.environ.get("CPROF_SOAK_SECONDS", "1200"))
FREQUENCY_HZ = 4999

# Each round compiles a different program to the same path and runs it several times. At the end,
# `times` prints the CPU time of the shell and of all that it waited for.
BUILD = """
round=0
while [ ! -e stop ]; do
    round=$((round + 1))
    echo "int f$round(void) { volatile int n = 0; while (n < 500000) n++; return 0; }
          int main(void) { return f$round(); }" > made.c
    gcc -O1 -g made.c -o made
    for run in 1 2 3 4 5 6 7 8; do ./made; done
done
echo $round
times
"""
PROCESSES_PER_ROUND = 13


def watch(pid: int) -> list[Cost]:
    costs = []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        time.sleep(0.77)  # out of step with the rotations
        costs.append(family_cost(pid))
    return costs


def count_samples(path: Path) -> tuple[int, int]:
    meta = json.loads(output(CPROF, "report", path, "--format", "json"))["meta"]
    if meta["cut_short"] or meta["damaged_parts"]:
        raise RuntimeError(f"{path} is not whole")
    return meta["samples"], meta["lost"]


def flatness(what: str, values: list[float], unit: str, slack: float) -> Row:
    """Caches fill in the first quarter, so the second is compared with the last."""
    quarter = len(values) // 4
    early, late = (statistics.median(values[i * quarter:(i + 1) * quarter]) for i in (1, 3))
    return Row(f"soak: {what}, second quarter and last", f"{early:.0f} and {late:.0f}{unit}",
               target="flat", met=late <= early * 1.1 + slack)


def run() -> Iterator[Row]:
    need("gcc")
    command = words([CPROF, "daemon", "--dir", "soak", "-F", FREQUENCY_HZ, "--rotate", "1s",
                     "--max-disk", "20G", "--backend", "bpf", "--", "sh", "-c", BUILD])
    with open("soak.log", "w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as daemon:
            try:
                costs = watch(daemon.pid)
                Path("stop").touch()
                rounds, times = daemon.communicate()[0].split("\n", 1)
            finally:
                daemon.send_signal(signal.SIGTERM)
        log.seek(0)
        closing = re.findall(r"([\d,]+) samples and ([\d,]+) lost", log.read())[-1]
    said = [int(number.replace(",", "")) for number in closing]
    kept, lost = map(sum, zip(*map(count_samples, Path("soak").iterdir())))
    cpu_s = sum(int(m) * 60 + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", times))
    ratio = (kept + lost) / (cpu_s * FREQUENCY_HZ)

    yield Row("soak: length", f"{SECONDS} s, {int(rounds) * PROCESSES_PER_ROUND:,} processes, "
              f"{rounds} binaries", target="20 minutes", met=SECONDS >= 1200 or None)
    yield flatness("memory", [cost.resident_bytes / 1e6 for cost in costs], " MB", 2)
    yield flatness("descriptors", [cost.descriptors for cost in costs], "", 8)
    yield Row("soak: samples kept and lost, in the files", f"{kept:,} and {lost:,}",
              target="as the daemon counted", met=[kept, lost] == said)
    yield Row("soak: kept plus lost, against the build's CPU time", f"{ratio:.1%}",
              target="within 5%", met=abs(ratio - 1) < 0.05)
