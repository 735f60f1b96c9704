"""Dependencies run one way, as docs/architecture.md says."""

import re

from harness import ROOT


def test_includes_follow_the_architecture():
    table = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\|([^|]*)\|$", table, re.M)
    folders = {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
    assert {name for name, _ in rows} == folders
    lower = set()
    for name, listed in rows:
        allowed = set(re.findall(r"\w+", listed))
        assert allowed <= lower, f"{name} may include a folder that comes after it"
        lower.add(name)
        for source in (ROOT / "src" / name).rglob("*.[ch]"):
            included = set(re.findall(r'^#include "(\w+)/', source.read_text(), re.M))
            assert included & folders <= allowed | {name}, source
