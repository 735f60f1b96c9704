"""`cprof dump` on 1,000 threads, beside eu-stack and gdb."""

from collections.abc import Iterator

from harness import CPROF, Row, alternate, build, measure, need, running


def run() -> Iterator[Row]:
    eu_stack, gdb = need("eu-stack"), need("gdb")
    with running(build("tests/programs/waiting/phases.c"), "idle", 1000) as target:
        pid = target.pid
        ours, plain, with_lines, debugger = alternate(
            lambda: measure(CPROF, "dump", "-p", pid).wall_s,
            lambda: measure(eu_stack, "-p", pid).wall_s,
            lambda: measure(eu_stack, "-s", "-i", "-p", pid).wall_s,
            lambda: measure(gdb, "-nx", "-batch", "-p", pid, "-ex", "thread apply all bt").wall_s,
        )
    peers = [("`eu-stack -p`", plain), ("`eu-stack -s -i -p`", with_lines),
             ("gdb's `thread apply all bt`", debugger)]
    for name, theirs in peers:
        yield Row("`dump` of 1,000 threads", f"{ours:.2f} s, {theirs / ours:.1f}x faster",
                  f"{name}: {theirs:.2f} s", "faster", ours < theirs)
