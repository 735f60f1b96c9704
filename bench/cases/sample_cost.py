"""The CPU for each further sample: the difference between a long recording and a short one."""

import json
from collections.abc import Callable, Iterator

from harness import CPROF, REPEATS, Row, Word, alternate, build, measure, need, output, running


def further_us(cost: Callable[[float], tuple[float, float]], short_s: float,
               long_s: float) -> float:
    """`cost` gives the CPU seconds and the samples of a recording of some length."""
    (low_s, low_count), (high_s, high_count) = cost(short_s), cost(long_s)
    return 1e6 * (high_s - low_s) / (high_count - low_count)


def compare(what: str, *command: Word) -> Row:
    with running(*command) as target:
        def with_cprof(seconds: float) -> tuple[float, float]:
            usage = measure(CPROF, "record", "-F", 9999, "-p", target.pid, "-d", seconds)
            threads = json.loads(output(CPROF, "report", "--format", "json"))["threads"]
            return usage.cpu_s, sum(len(thread["samples"]) for thread in threads)

        def with_perf(seconds: float) -> tuple[float, float]:
            cpu_s = measure("perf", "record", "-q", "--call-graph", "dwarf,16384", "-F", 4999,
                            "-p", target.pid, "--", "sleep", seconds).cpu_s
            cpu_s += measure("perf", "script", "--no-inline").cpu_s
            return cpu_s, output("perf", "script", "-F", "tid").count("\n")

        ours, perfs = alternate(lambda: further_us(with_cprof, 1, 6),
                                lambda: further_us(with_perf, 0.5, 2), repeats=REPEATS + 2)
    return Row(what, f"{ours:.2f} µs (1/{perfs / ours:.0f})", f"perf {perfs:.0f} µs", "1/50",
               50 * ours <= perfs)


def run() -> Iterator[Row]:
    need("perf")
    steady = build("bench/programs/steady.c")
    yield compare("CPU for each further sample of 30 frames", steady, 2, "spin")
    yield compare("The same with a sort below them, whose stacks seldom repeat", steady, 2)
