"""The flame graph image, as plain XML and in a browser; and the graphs of `cprof diff`."""

import xml.etree.ElementTree as ElementTree
from collections import namedtuple

import pytest
import viewing
from harness import collapsed, run
from made_profile import MadeProfile, folded
from scenes import server

chromium, tab = viewing.chromium, viewing.tab
SVG = "{http://www.w3.org/2000/svg}"
WIDTH = 1180
Box = namedtuple("Box", "name title label x y width fill")


def panels(*args):
    """The boxes of each graph in an image."""
    image = ElementTree.fromstring(run(*args, "--format", "svg").stdout)
    return [[Box(title.rsplit(" (", 1)[0], title, group.findtext(f"{SVG}text"),
                 *(float(rect.get(key)) for key in ("x", "y", "width")), rect.get("fill"))
             for group in panel
             for title, rect in [(group.findtext(f"{SVG}title"), group.find(f"{SVG}rect"))]]
            for panel in image.findall(f"{SVG}g")]


def by_name(boxes):
    return {box.name: box for box in reversed(boxes)}


def test_widths_are_shares_and_callers_are_below():
    boxes = by_name(panels("report", server())[0])
    stacks = collapsed("profile.json")
    for name in ("main", "parse", "tokenize", "render", "poll"):
        assert boxes[name].width == pytest.approx(WIDTH * stacks.share(name), abs=1.1)
        assert boxes[name].label == name
    assert boxes["tokenize"].title == "tokenize (700 ms, 700 samples, 17.50%)"
    assert boxes["main"].y > boxes["parse"].y > boxes["tokenize"].y
    assert boxes["parse"].x == boxes["tokenize"].x


def test_inverted_graphs_hang_from_the_hottest_functions():
    boxes = panels("report", server(), "--metric", "cpu", "--invert")[0]
    assert [box.name for box in boxes if box.y == boxes[1].y] == ["tokenize", "blend", "parse"]
    assert boxes[0].y < boxes[1].y


def test_what_is_too_narrow_or_deep_is_not_passed_off_as_own_time():
    many = [f"main;f{i} 1" for i in range(20_000)]
    boxes = panels("report", folded("many.folded", *many, "main 20000"))[0]
    assert [box.name for box in boxes] == ["all", "main", "frames too narrow or deep to draw"]
    assert boxes[2].title.endswith("(50.00%)")
    boxes = panels("report", folded("deep.folded", "down;" * 100_000 + "leaf 1"))[0]
    assert len(boxes) == 1000 and boxes[-1].title.startswith("frames too narrow or deep")


def test_an_image_without_samples_says_so():
    assert "Nothing was recorded" in run("report", MadeProfile().save(), "--format", "svg").stdout


@pytest.mark.slow
def test_scripts_add_zoom_and_search(tab):
    run("report", server(), "-o", "graph.svg")
    tab.open("graph.svg")
    tab.press("/", *"blend|^parse")
    share = collapsed("profile.json", "--focus", "blend|^parse").total / 4000
    assert tab.text("#matched") == f"{100 * share:.1f}% matched"
    tab.click(tab.point(".frame", "load ("))
    assert tab.box(".frame", "ksys_read")["width"] == pytest.approx(WIDTH, abs=2)
    assert "parse" not in tab.of_each(".frame", "e.style.display ? '' : e.lastChild.textContent")
    tab.click(tab.point("#reset"))
    assert tab.box(".frame", "ksys_read")["width"] == pytest.approx(0.15 * WIDTH, abs=2)


def two_runs():
    return (folded("a.folded", "main;same 1000", "main;slower 1000", "main;gone 1000"),
            folded("b.folded", "main;same 1000", "main;slower 3000", "main;new;slower 1000"))


def hue_of(red, green, blue, alpha=255):
    return "red" if red > blue + 50 else "blue" if blue > red + 50 else "grey"


@pytest.mark.parametrize("options", [[], ["--invert"]])
def test_a_comparison_is_red_where_it_grew_and_blue_where_it_shrank(options):
    after, before = map(by_name, panels("diff", *two_runs(), *options))
    hues = {name: hue_of(*bytes.fromhex(box.fill[1:])) for name, box in {**before, **after}.items()}
    assert [hues[name] for name in ("slower", "new", "gone", "same")] == [
        "red", "red", "blue", "grey"]
    assert "gone" not in after and before["gone"].width == pytest.approx(WIDTH / 3, abs=1.1)
    assert after["slower"].title == ("slower (1,000 before, 4,000 after, +300.0%)" if options
                                     else "slower (1,000 before, 3,000 after, +200.0%)")


@pytest.mark.slow
def test_a_comparison_of_times_in_the_viewer(tab):
    run("diff", server(), "profile.json", "--invert", "-o", "diff.html")
    tab.open("diff.html")
    assert tab.text("#trust") == "The total is within noise"
    assert tab.frame_at(1, 0.2) == "poll" and "Before1.80 s" in tab.text("#tooltip")


@pytest.mark.slow
def test_a_comparison_in_the_viewer(tab):
    def hue_at(across):
        return hue_of(*tab.colour_at("#flame-canvas", tab.frame_point(2, across)))

    run("diff", *two_runs(), "-o", "diff.html")
    tab.open("diff.html")
    assert tab.text("#total") == "samples: 3,000 before, 5,000 after, +2,000 (66.7%)"
    assert (tab.frame_at(2, 0.5), hue_at(0.5)) == ("slower", "red")
    assert "+2,000 (200.0%)" in tab.text("#tooltip")
    tab.press("m")
    assert {tab.frame_at(2, x): hue_at(x) for x in (0.3, 0.6, 0.9)} == {
        "same": "grey", "slower": "red", "gone": "blue"}
    tab.press("2")
    assert tab.rows("#functions")[:2] == [
        ["+3,000", "real", "1,000", "4,000", "+3,000", "slower"],
        ["−1,000", "real", "1,000", "", "−1,000", "gone"]]
