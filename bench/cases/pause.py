"""What sampling costs the target: the pause for one sample, and the whole slowdown."""

from collections.abc import Callable, Iterator, Sequence

from harness import CPROF, Row, Word, alternate, build, need, output

BACKENDS = ["bpf", "perf", "ptrace"]
# High enough for samples to outnumber every other interrupt, so that the median pause is one.
PAUSE_HZ = 4999
WORK_MILLIONS = 1000


def bare_timer(hz: int) -> list[Word]:
    return [need("perf"), "record", "-qNB", "-o", "perf.data", "-e", "cpu-clock", "-F", hz, "--"]


def cprof(backend: str, hz: int) -> list[Word]:
    return [CPROF, "record", "-q", "--backend", backend, "-F", hz, "--"]


def trial(profiler: Sequence[Word], *command: Word) -> Callable[[], float]:
    return lambda: float(output(*profiler, *command))


def run() -> Iterator[Row]:
    program = build("bench/programs/pause.c")
    timer_ns, bpf_ns, perf_ns = alternate(*(
        trial(profiler, program, "gaps", 1)
        for profiler in [bare_timer(PAUSE_HZ), cprof("bpf", PAUSE_HZ), cprof("perf", PAUSE_HZ)]
    ))
    what = "Pause per sample, 30 frames and 8 KB"
    peer = f"bare timer: {timer_ns / 1e3:.1f} µs"
    yield Row(f"{what}, bpf", f"{bpf_ns / 1e3:.1f} µs ({bpf_ns / timer_ns:.2f}×)", peer, "1.25×",
              bpf_ns <= 1.25 * timer_ns)
    yield Row(f"{what}, perf", f"{perf_ns / 1e3:.1f} µs ({perf_ns / timer_ns:.2f}×)", peer)

    for hz in 999, 99, 49:
        profilers: list[list[Word]] = [[], bare_timer(hz)]
        profilers += [cprof(backend, hz) for backend in BACKENDS]
        alone, timer, *sampled = alternate(*(
            trial(profiler, program, "work", WORK_MILLIONS) for profiler in profilers
        ))
        for backend, seconds in zip(BACKENDS, sampled):
            yield Row(f"Slowdown of a CPU-bound program at {hz} Hz, {backend}",
                      f"{seconds / alone - 1:+.1%}", f"bare timer: {timer / alone - 1:+.1%}")
