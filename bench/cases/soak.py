"""The daemon at 4,999 Hz with 1 s rotation, on a cgroup whose programs come and go.

It takes an hour, or CPROF_SOAK_SECONDS. Memory and descriptors must stay flat, and samples must
add up: those in the files against the daemon's own count, and kept plus lost against CPU time.
"""

import json
import os
import re
import select
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daemon_cost import Cost, family_cost
from harness import CPROF, ROOT, Row, Unavailable, measure, need, output, running, words

ONLY_BY_NAME = True
SECONDS = int(os.environ.get("CPROF_SOAK_SECONDS", "3600"))
FREQUENCY_HZ = 4999
# Memory follows the load, so only a steady pace can show a leak.
SECONDS_A_ROUND = 6
MOST_GROWTH = 0.02
PROGRAMS = ROOT / "bench/programs/soak"
LANGUAGES = "native", "python", "java", "node"


@contextmanager
def own_cgroup() -> Iterator[Path]:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    top = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    if not top or not os.access(top, os.W_OK):
        raise Unavailable("a cgroup cannot be made")
    cgroup = top / f"cprof-soak-{os.getpid()}"
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        cgroup.rmdir()


def cgroup_cpu_s(cgroup: Path) -> float:
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def drive(shell: "subprocess.Popen[str]", daemon: int) -> tuple[int, list[Cost]]:
    """Runs rounds at a steady pace. Returns their number, and the costs meanwhile."""
    assert shell.stdin and shell.stdout
    rounds, costs, start, is_busy = 0, [], time.monotonic(), False
    while (elapsed_s := time.monotonic() - start) < SECONDS or is_busy:
        if not is_busy and elapsed_s >= rounds * SECONDS_A_ROUND:
            rounds, is_busy = rounds + 1, True
            print(f"{rounds:05}", file=shell.stdin, flush=True)
        time.sleep(0.77)  # out of step with the rotations
        costs.append(family_cost(daemon))
        if select.select([shell.stdout], [], [], 0)[0]:
            if shell.stdout.readline() != "done\n":
                raise RuntimeError(f"round {rounds} failed")
            is_busy = False
    return rounds, costs


def read_files(folder: Path) -> tuple[int, int, set[tuple[str, str]]]:
    """The samples kept and lost, and the language and round of each hot function named."""
    kept, lost, named = 0, 0, set()
    for path in folder.iterdir():
        text = output(CPROF, "report", path, "--format", "json")
        meta = json.loads(text)["meta"]
        if meta["cut_short"] or meta["damaged_parts"]:
            raise RuntimeError(f"{path} is not whole")
        kept, lost = kept + meta["samples"], lost + meta["lost"]
        named.update(re.findall(r"hot_([a-z]+)_(\d{5})", text))
    return kept, lost, named


def flatness(what: str, values: list[float], digits: int, slack: float) -> Row:
    """Caches fill in the first quarter, so the second is compared with the last."""
    size = len(values) // 4
    quarters = [statistics.median(values[i * size:(i + 1) * size]) for i in range(4)]
    return Row(f"soak: {what}, median of each quarter",
               ", ".join(f"{quarter:.{digits}f}" for quarter in quarters), target="flat",
               met=quarters[3] <= quarters[1] * (1 + MOST_GROWTH) + slack)


def run() -> Iterator[Row]:
    for tool in "gcc", "java", "node":
        need(tool)
    measure(need("javac"), "-d", "template", PROGRAMS / "Made.java")
    with (own_cgroup() as cgroup, running("sh", PROGRAMS / "rounds.sh", cgroup) as shell,
          open("soak.log", "w+") as log):
        command = words([CPROF, "daemon", "--dir", "soak", "-F", FREQUENCY_HZ, "--rotate", "1s",
                         "--max-disk", "20G", "--backend", "bpf", "--cgroup", cgroup])
        with subprocess.Popen(command, stderr=log) as daemon:
            try:
                while daemon.poll() is None and not any(Path().glob("soak/*")):
                    time.sleep(0.1)
                rounds, costs = drive(shell, daemon.pid)
                cpu_s = cgroup_cpu_s(cgroup)
            finally:
                daemon.terminate()
        log.seek(0)
        closing = re.findall(r"([\d,]+) samples and ([\d,]+) lost", log.read())[-1]
    said = [int(number.replace(",", "")) for number in closing]
    kept, lost, named = read_files(Path("soak"))
    by_language = Counter(language for language, _ in named)
    ratio = (kept + lost) / (cpu_s * FREQUENCY_HZ)

    yield Row("soak: length", f"{SECONDS} s, {rounds:,} new programs in each language",
              target="an hour", met=SECONDS >= 3600 or None)
    yield flatness("MB resident with helpers", [cost.resident_bytes / 1e6 for cost in costs], 1, 0)
    yield flatness("descriptors", [cost.descriptors for cost in costs], 0, 4)
    yield Row("soak: programs whose hot function is named",
              ", ".join(f"{by_language[language]:,} {language}" for language in LANGUAGES),
              target="99%", met=all(by_language[each] >= 0.99 * rounds for each in LANGUAGES))
    yield Row("soak: samples kept and lost, in the files", f"{kept:,} and {lost:,}",
              target="as the daemon counted", met=[kept, lost] == said)
    yield Row("soak: kept plus lost, against the cgroup's CPU time", f"{ratio:.1%}",
              target="within 5%", met=abs(ratio - 1) < 0.05)
