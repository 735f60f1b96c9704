"""The loop's longest turn, when it meets large libraries and a large jitdump."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import CPROF, ROOT, Row, Word, alternate, build, need, output, printed_figure, running

RING_SPAN_MS = 100


def copy_clang_libraries(folder: Path) -> None:
    folder.mkdir()
    for word in output(need("ldd"), need("clang++")).split():
        if word.startswith("/") and ("libLLVM" in word or "libclang" in word):
            shutil.copy(word, folder)


def evict(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as library:
            os.fsync(library.fileno())
            os.posix_fadvise(library.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def row(what: str, longest_ms: float) -> Row:
    return Row(f"The loop's longest turn: {what}", f"{longest_ms:.0f} ms", "",
               f"a ring's {RING_SPAN_MS} ms", longest_ms < RING_SPAN_MS)


def run() -> Iterator[Row]:
    timer = build("bench/programs/longest_turn.c", "-shared", "-fPIC", name="longest_turn.so")
    record: list[Word] = ["env", f"LD_PRELOAD={timer}", CPROF, "record", "--backend", "bpf"]
    Path("small.cpp").write_text("#include <map>\nint f(std::map<int, int> m) { return m[1]; }\n")
    clang: list[Word] = [need("clang++"), "-O2", "-c", "small.cpp"]
    commands: dict[str, list[Word]] = {"clang": clang, "java": [need("java"), "-version"],
                                       "node": [need("node"), "-e", "0"]}
    for name, command in commands.items():
        yield row(f"the start of {name}", *alternate(printed_figure(*record, "--", *command)))

    libraries = Path("libraries").resolve()
    copy_clang_libraries(libraries)

    def from_disk() -> float:
        evict(libraries)
        return printed_figure(*record, "--", "env", f"LD_LIBRARY_PATH={libraries}", *clang)()

    yield row("clang, with its libraries not in the page cache", *alternate(from_disk))
    with running(need("node"), "--perf-prof", "--interpreted-frames-native-stack",
                 ROOT / "bench/programs/node/many_functions.js", 60000) as node:
        size = Path(f"jit-{node.pid}.dump").stat().st_size
        yield row(f"attaching to a jitdump of {size / 1e6:.0f} MB",
                  *alternate(printed_figure(*record, "-d", 2, "-p", node.pid)))
