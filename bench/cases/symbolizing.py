"""Names, lines and inlines of 10,000 addresses, beside llvm-symbolizer."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Row, Unavailable, alternate, build_linked, measure, need, output

ADDRESSES = 10_000
PART = re.compile(r"(\.(cold|part|isra|constprop|lto_priv|llvm|localalias|\d+))+$")

# Differences in which llvm-symbolizer does not contradict cprof. They are counted and shown.
REJOINED = "have a gcc .part inlined into its own function, which cprof shows as one frame"
ONLY_OURS = "are named only by cprof, from the symbol table"


@dataclass
class Frame:
    names: list[str]
    file: str
    line: int


def debug_file_of(binary: Path) -> Path:
    if ".debug_info" in output("readelf", "-SW", binary):
        return binary
    found = re.search(r"Build ID: (\w\w)(\w+)", output("readelf", "-n", binary))
    path = Path(f"/usr/lib/debug/.build-id/{found[1]}/{found[2]}.debug") if found else None
    if not path or not path.exists():
        raise Unavailable(f"the debug package for {binary} is not installed")
    return path


def read_functions(binary: Path) -> list[tuple[int, int, str]]:
    rows = (line.split() for line in output("nm", "-S", debug_file_of(binary)).splitlines())
    return [(int(row[0], 16), int(row[1], 16), row[3].split("@")[0])
            for row in rows if len(row) == 4 and row[2] in "tTwWi"]


def pick_addresses(functions: list[tuple[int, int, str]]) -> list[int]:
    """Spread evenly over the bytes of all functions."""
    chooser = random.Random(1)
    spans = sorted({(start, size) for start, size, _ in functions if size})
    picked: set[int] = set()
    while len(picked) < ADDRESSES:
        chosen = chooser.choices(spans, [size for _, size in spans], k=ADDRESSES - len(picked))
        picked.update(start + chooser.randrange(size) for start, size in chosen)
    return chooser.sample(sorted(picked), ADDRESSES)


def parse(path: str) -> list[list[Frame]]:
    """Both tools print two lines a frame, innermost first, and a blank line after each address."""
    stacks: list[list[Frame]] = [[]]
    lines = iter(Path(path).read_text().splitlines())
    for names in lines:
        if not names:
            stacks.append([])
            continue
        place = re.match(r"(.*?):(\d+)", next(lines))
        assert place
        file = Path(place[1]).name if int(place[2]) else ""
        stacks[-1].append(Frame(names.split("\t"), file, int(place[2])))
    return stacks[:-1]


class Judge:
    """Tells why two answers differ, if they do."""

    def __init__(self, functions: list[tuple[int, int, str]]) -> None:
        self.starts: dict[str, set[int]] = {}
        for start, _, symbol in functions:
            self.starts.setdefault(PART.sub("", symbol), set()).add(start)

    def same_function(self, ours: Frame, theirs: Frame) -> bool:
        name, symbol = ours.names[0], PART.sub("", ours.names[1] or ours.names[0])
        their_name = PART.sub("", theirs.names[0].split("@")[0])
        is_alias = self.starts.get(symbol, set()) & self.starts.get(their_name, set())
        # Where there is no mangled name, llvm-symbolizer gives the bare one.
        bare = re.escape(their_name.removeprefix("__GI_").split("<")[0])
        return bool(symbol == their_name or is_alias or re.search(rf"(^|::){bare}($|[(<[])", name))

    def verdict(self, ours: list[Frame], theirs: list[Frame]) -> str:
        """The empty string if they are the same."""
        if len(ours) < len(theirs):
            shorter = (theirs[:i] + theirs[i + 1:] for i in range(1, len(theirs))
                       if self.is_part(theirs[i - 1], theirs[i]))
            if any(self.verdict(ours, each) in ("", REJOINED) for each in shorter):
                return REJOINED
        if len(ours) != len(theirs):
            return "have a different number of inlined frames"
        if any((a.file, a.line) != (b.file, b.line) for a, b in zip(ours, theirs)):
            return "have a different line"
        if theirs[-1].names == ["??"] and len(theirs) == 1:
            return ONLY_OURS
        if not all(map(self.same_function, ours, theirs)):
            return "have a different name"
        return ""

    def is_part(self, inner: Frame, outer: Frame) -> bool:
        # A constructor's variants differ in one digit, and a static function has a bare name.
        name, outer_name = (re.sub(r"([CD])[124](?=[EI])", r"\1", each.names[0])
                            for each in (inner, outer))
        return (f"{len(name)}{name}" in outer_name
                or self.same_function(Frame([name, ""], "", 0), Frame([outer_name], "", 0)))


def compare(what: str, binary: Path) -> Iterator[Row]:
    functions = read_functions(binary)
    addresses = pick_addresses(functions)
    Path("addresses").write_text("".join(f"{address:#x}\n" for address in addresses))
    ours = build_linked("symbolize")
    peer = [need("llvm-symbolizer"), "--inlines", f"--obj={binary}"]
    our_s, peer_s = alternate(
        lambda: measure(ours, binary, stdin="addresses", stdout="ours").cpu_s,
        lambda: measure(*peer, stdin="addresses").cpu_s,
    )
    yield Row(f"CPU to name {ADDRESSES:,} addresses of {what}", f"{our_s:.2f} s",
              f"llvm-symbolizer {peer_s:.2f} s", "at least as fast", our_s <= peer_s)

    measure(*peer, "--no-demangle", stdin="addresses", stdout="theirs")
    verdicts = Counter(map(Judge(functions).verdict, parse("ours"), parse("theirs")))
    agreed = sum(verdicts[why] for why in ("", REJOINED, ONLY_OURS)) / ADDRESSES
    notes = "; ".join(f"{count} {why}" for why, count in verdicts.most_common() if why)
    yield Row(f"Of those, agreeing on functions and lines ({notes or 'all'})",
              f"{agreed:.2%}", "llvm-symbolizer", "99.9%", agreed >= 0.999)


def run() -> Iterator[Row]:
    asan = Path(output(need("gcc"), "-print-file-name=libasan.so").strip()).resolve()
    yield from compare("libasan (C++)", asan)
    yield from compare("python3 (C, LTO, compressed DWARF)", Path("/usr/bin/python3").resolve())
