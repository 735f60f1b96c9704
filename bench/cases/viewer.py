"""How quickly the HTML viewer opens and zooms a million samples in 100,000 stacks."""

import random
import runpy
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import CPROF, ROOT, Row, alternate, build_linked, measure, need

MOST_OPENING_S = 2.0
MOST_FRAME_MS = 1000 / 30

# Notes how long each of the page's own animation frames takes to compute and draw.
TIME_FRAMES = """(() => {
    const request = requestAnimationFrame;
    window.frameCosts = [];
    window.requestAnimationFrame = draw => request(now => {
        const began = performance.now();
        const zooming = document.querySelector('[aria-busy="true"]');
        draw(now);
        if (zooming && draw.name === "step")
            frameCosts.push(performance.now() - began);
    });
})()"""


def write_unshared_stacks(path: str) -> None:
    """The worst case for a call tree: stacks of 30 frames that part after the first few."""
    chance = random.Random(1)
    with open(path, "w") as out:
        for _ in range(100_000):
            frames = (f"f{chance.randrange(min(5000, 2 ** depth))}" for depth in range(30))
            out.write(";".join(frames) + " 10\n")


def opening_s(browser: Any, page: str) -> float:
    start = time.monotonic()
    browser.open(page, width=1920, height=1080)
    return time.monotonic() - start


def zoom_frame_ms(browser: Any) -> float:
    """The median frame, over zooming in to several depths and out again."""
    browser.evaluate(TIME_FRAMES)
    browser.press("1")
    for depth in range(3, 8):
        browser.press(*["ArrowUp"] * depth, "Enter")
        browser.press("Escape")
    return float(statistics.median(browser.evaluate("frameCosts")))


def rows_for(browser: Any, what: str, recording: str) -> Iterator[Row]:
    writing = measure(CPROF, "report", recording, "-o", "page.html")
    size = Path("page.html").stat().st_size / 2 ** 20
    yield Row(f"Viewer, {what}: writing the page", f"{writing.wall_s:.2f} s, {size:.1f} MiB")
    [seconds] = alternate(lambda: opening_s(browser, "page.html"))
    yield Row(f"Viewer, {what}: opening", f"{seconds:.2f} s", target="2 s",
              met=seconds <= MOST_OPENING_S)
    frame_ms = zoom_frame_ms(browser)
    yield Row(f"Viewer, {what}: a frame of a zoom", f"{frame_ms:.1f} ms", target="33 ms",
              met=frame_ms <= MOST_FRAME_MS)


def run() -> Iterator[Row]:
    measure(build_linked("make_recording"), 1_000_000, stdout="server.cprof")
    write_unshared_stacks("unshared.folded")
    browser = runpy.run_path(str(ROOT / "tests/e2e/browser.py"))["Browser"](need("chromium"))
    try:
        yield from rows_for(browser, "1M samples in 100,000 stacks", "server.cprof")
        yield from rows_for(browser, "the same with few frames shared", "unshared.folded")
    finally:
        browser.close()
