"""Several inputs, folders, and ranges of time."""

import os
from pathlib import Path

import pytest
from harness import as_json, collapsed, run
from made_profile import MS, MadeProfile, folded


def minute(number, run_id="0x7", **meta):
    return MadeProfile(start_time=f"2026-01-31T03:{number:02}:00.000Z", duration_ns=60_000 * MS,
                       run_id=run_id, **meta)


@pytest.fixture
def folder(monkeypatch):
    """Three minutes from 03:10 UTC, each in a function of its own."""
    monkeypatch.setenv("TZ", "UTC")
    os.mkdir("night")
    for number in (10, 11, 12):
        made = minute(number).run(f"main;at{number}", 60_000)
        run("report", made.save(), "-o", f"night/{99 - number}.cprof")
    Path("night/notes.txt").write_text("not a recording")
    return "night"


@pytest.mark.parametrize("options, seconds", [
    ([], {10: 60, 11: 60, 12: 60}),
    (["--from", "03:11", "--to", "03:12"], {11: 60}),
    (["--from", "03:11:30", "--to", "03:20"], {11: 30, 12: 60}),
    (["--from", "02:00", "--to", "03:10:15"], {10: 15}),
    (["--from", "130s"], {12: 50}),
    (["--last", "70s"], {11: 10, 12: 60}),
    (["--last", "10s", "--to", "2026-01-31T04:11:05+01:00"], {10: 5, 11: 5}),
])
def test_a_range_of_a_folder(folder, options, seconds):
    expected = {f"app;main;at{number}": 1000 * length for number, length in seconds.items()}
    assert collapsed(folder, "--strict", *options) == expected


def test_only_the_files_in_range_are_read(folder):
    data = bytearray(Path("night/89.cprof").read_bytes())
    data[70] ^= 1
    Path("night/89.cprof").write_bytes(data)
    run("report", folder, "--strict", "--from", "03:11:01")
    assert "89.cprof is damaged" in run("report", folder, "--from", "03:10:59").stderr


def test_a_cut_file_is_still_placed_in_time(folder):
    path = Path("night/88.cprof")
    path.write_bytes(path.read_bytes()[:-60])
    assert collapsed(folder, "--from", "03:11:10", "--to", "03:11:20") == {"app;main;at11": 10_000}


def test_a_bad_file_does_not_hide_the_others(folder):
    Path("night/junk.cprof").write_text("junk")
    os.mkfifo("night/pipe.cprof")
    warnings = run("report", folder).stderr
    assert "junk.cprof" in warnings and "pipe.cprof is not a regular file" in warnings
    assert collapsed(folder).total == 180_000
    run("report", folder, "--strict", status=1)


def test_a_time_that_no_file_covers(folder):
    message = run("report", folder, "--from", "05:00", "--to", "05:10", status=1).stderr
    assert "from 2026-01-31T03:10:00.000Z to 2026-01-31T03:13:00.000Z" in message
    os.mkdir("empty")
    assert "holds no .cprof recordings" in run("report", "empty", status=1).stderr


def test_one_run_joins_up_and_others_stay_apart():
    first = minute(10, modes=["hangs"]).run("a", 10).hang(59_000, 1000, ongoing=True)
    second = minute(11, modes=["hangs"]).run("a", 20).hang(0, 500).hang(900, 300)
    first.document["threads"][0].update(end_ns=59_999 * MS, still_running=False)
    other = minute(12, run_id="0x8").run("a", 30)
    document = as_json(other.save("c.json"), second.save("b.json"), first.save("a.json"))
    assert document["meta"]["start_time"] == "2026-01-31T03:10:00.000Z"
    assert document["meta"]["duration_ns"] == 180_000 * MS
    assert [[sample["time_ns"] // MS for sample in thread["samples"]]
            for thread in document["threads"]] == [[0, 60_000], [120_000]]
    assert [(hang["start_ns"] // MS, hang["duration_ns"] // MS, hang["ongoing"])
            for hang in document["hangs"]] == [(59_000, 1500, False), (60_900, 300, False)]


def test_the_live_heap_of_a_run_is_that_of_its_last_file():
    inputs = []
    for made, live in ((minute(10), 100), (minute(11), 30), (minute(12, run_id="0x8"), 4)):
        made.tally("live", "leak", live).tally("allocated", "leak", 1000)
        inputs.append(made.save(f"{live}.json"))
    assert collapsed(*inputs, "--metric", "live-bytes") == {"app;leak": 34}
    assert collapsed(*inputs, "--metric", "alloc-bytes") == {"app;leak": 3000}


def test_one_address_with_two_names_keeps_both():
    inputs = [MadeProfile().run(name, 1).save(f"{name}.json") for name in ("old", "new")]
    assert collapsed(*inputs, *inputs) == {"app;old": 2, "app;new": 2}
    inputs = folded("a", "x;y 1.5"), folded("b", "y;x 2", "x;y 1")
    assert collapsed(*inputs) == {"x;y": 2.5, "y;x": 2}


def test_inputs_that_measure_different_things_say_so():
    Path("a").write_text("a 1 1.0: 10 cycles: \n\t1 f (/a)\n")
    assert "--metric" in run("report", "a", folded("b", "x 1"), "--format", "collapsed").stderr
