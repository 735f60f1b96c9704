"""Unwinding with a warm cache, beside libdwfl's unwinder on the same stacks."""

from collections.abc import Iterator

from harness import ROOT, Row, build_linked, need, output


def run() -> Iterator[Row]:
    # One process, so that the stacks are the compiler's and not the driver's.
    fields = output(build_linked("unwinding"), need("clang++"), "-fintegrated-cc1", "-O2", "-c",
                    ROOT / "bench/programs/big.cpp").split()
    stacks, frames, agreeing = map(int, fields[:3])
    for where, times in ("the CPU's cache", fields[3:5]), ("main memory", fields[5:7]):
        own_ns, peer_ns = map(float, times)
        yield Row(f"Unwinding a frame of clang ({frames // stacks} a stack), bytes in {where}",
                  f"{own_ns:.1f} ns, {peer_ns / own_ns:.0f} times faster",
                  f"libdwfl {peer_ns:.0f} ns", "20 times faster", peer_ns / own_ns >= 20)
    yield Row("Stacks on which the two unwinders agree in every frame",
              f"{agreeing:,} of {stacks:,}")
