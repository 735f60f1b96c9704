"""What sampling costs the target: the pause for one sample, and the whole slowdown."""

from collections.abc import Callable, Iterator, Sequence

from harness import CPROF, REPEATS, Row, Word, alternate, build, need, output

BACKENDS = ["bpf", "perf", "ptrace"]
# High enough for samples to outnumber every other interrupt, so that the median pause is one.
PAUSE_HZ = 4999
# A virtual machine's interrupts vary by half from one second to the next, so trials are many and
# short.
TRIALS = 5 * REPEATS
TRIAL_SECONDS = "0.3"


def bare_timer(hz: int) -> list[Word]:
    return [need("perf"), "record", "-qNB", "--no-bpf-event", "-o", "perf.data", "-e", "cpu-clock",
            "-F", hz, "--"]


def cprof(backend: str, hz: int, *options: Word) -> list[Word]:
    return [CPROF, "record", "-q", "--backend", backend, "-F", hz, *options, "--"]


def trial(profiler: Sequence[Word], *command: Word) -> Callable[[], float]:
    return lambda: float(output(*profiler, *command))


def run() -> Iterator[Row]:
    program = build("bench/programs/pause.c")
    timer_ns, bpf_ns, perf_ns, uncopied_ns = alternate(*(
        trial(profiler, program, "gaps", TRIAL_SECONDS)
        for profiler in [bare_timer(PAUSE_HZ), cprof("bpf", PAUSE_HZ), cprof("perf", PAUSE_HZ),
                         cprof("bpf", PAUSE_HZ, "--stack-size", 256)]
    ), repeats=TRIALS)
    what = "Pause per sample, 30 frames and 8 KB"
    peer = f"bare timer: {timer_ns / 1e3:.1f} µs"
    yield Row(f"{what}, bpf", f"{bpf_ns / 1e3:.1f} µs ({bpf_ns / timer_ns:.2f}×)", peer, "1.25×",
              bpf_ns <= 1.25 * timer_ns)
    yield Row("The same, copying only 256 bytes",
              f"{uncopied_ns / 1e3:.1f} µs ({uncopied_ns / timer_ns:.2f}×)", peer)
    yield Row(f"{what}, perf", f"{perf_ns / 1e3:.1f} µs ({perf_ns / timer_ns:.2f}×)", peer)

    for hz in 999, 99, 49:
        profilers: list[list[Word]] = [[], bare_timer(hz)]
        profilers += [cprof(backend, hz) for backend in BACKENDS]
        alone, timer, *sampled = alternate(*(
            trial(profiler, program, "work", TRIAL_SECONDS) for profiler in profilers
        ), repeats=TRIALS)
        for backend, stretch in zip(BACKENDS, sampled):
            yield Row(f"Slowdown of a CPU-bound program at {hz} Hz, {backend}",
                      f"{stretch / alone - 1:+.2%}", f"bare timer: {timer / alone - 1:+.2%}")
