"""Fixtures and readers for the tests that open pages and images in a browser."""

import harness
import pytest
from browser import Browser

ROW, MARGIN = 19, 8  # of the flame graph, in pixels


class Viewer(Browser):
    def show(self, *args, fragment="", **window):
        """Open the page that `cprof report` writes."""
        harness.run("report", *args, "-o", "page.html")
        self.open("page.html", fragment, **window)

    def frame_point(self, depth, across):
        box = self.box("#flame-canvas")
        distance = MARGIN + (depth + 0.5) * ROW
        upright = self.texts("#flame.upright")
        return (box["x"] + MARGIN + across * (box["width"] - 2 * MARGIN),
                box["bottom"] - distance if upright else box["top"] + distance)

    def frame_at(self, depth, across):
        """The name in the tooltip of the frame that is drawn there, or ""."""
        self.hover(self.frame_point(depth, across))
        return self.text("#tooltip strong")

    def colour_at(self, canvas, point):
        box = self.box(canvas)
        x, y = point[0] - box["x"], point[1] - box["y"]
        return self.of_each(canvas, f"[...e.getContext('2d').getImageData({x}, {y}, 1, 1).data]")[0]

    def rows(self, table):
        return self.of_each(f"{table} tbody tr", "[...e.cells].map(cell => cell.textContent)")

    def fragment(self):
        return self.evaluate("location.hash")


@pytest.fixture(scope="module")
def chromium():
    browser = Viewer(harness.need("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def tab(chromium):
    """Fails a test whose page throws, breaks its security policy or uses the network."""
    chromium.problems.clear()
    yield chromium
    assert not chromium.problems, chromium.problems
