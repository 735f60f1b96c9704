"""pprof files as input: Go's own, cprof's own, and the shapes of other producers."""

import collections
import gzip
import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import viewing
from harness import PROGRAMS, ROOT, as_json, collapsed, need, run
from made_pprof import MadePprof, field, message
from made_profile import MS, MadeProfile
from other_tools import conda_package, pprof
from scenes import leaky, server

tab = viewing.tab
CPU = "samples/count", "cpu/nanoseconds"


@pytest.fixture(scope="module",
                params=["installed", pytest.param("1.24", marks=pytest.mark.matrix)])
def from_go(request, tmp_path_factory):
    """The folder with the profiles that Go's runtime wrote."""
    go = (need("go") if request.param == "installed"
          else conda_package("go-nocgo", request.param) / "bin" / "go")
    folder = tmp_path_factory.mktemp("go")
    subprocess.run([go, "build", PROGRAMS / "pprof" / "profiles.go"], cwd=folder, check=True)
    subprocess.run(["./profiles"], cwd=folder, check=True)
    return folder


def as_go_reads(path):
    """The stacks of each sample type, and the default type."""
    head, rest = pprof("-raw", "-symbolize=none", path).split("\nLocations\n")
    names, frames = {}, None
    for line in rest.split("Mappings\n")[0].splitlines():
        if start := re.match(r" *(\d+): 0x\w+ M=\d+ ", line):
            frames, line = names.setdefault(start[1], []), line[start.end():]
        frames.append(line.split()[0])
    heading, *samples = head.split("Samples:\n")[1].splitlines()
    types = [word.split("/")[0] for word in heading.split()]
    stacks = {name: collections.Counter() for name in types}
    for sample in filter(None, (re.fullmatch(r"([ \d]+):([ \d]+)", line) for line in samples)):
        stack = ";".join([name for number in sample[2].split() for name in names[number]][::-1])
        for name, value in zip(types, sample[1].split()):
            stacks[name] += {stack: int(value)}
    return stacks, (re.findall(r"(\w+)/\w+\[dflt\]", heading) or types)[-1]


def compared(*args, **options):
    return json.loads(run("diff", "--format", "json", *args, **options).stdout)


def total(path, *args):
    result = compared(path, path, *args)
    return result["after"], result["unit"]


@pytest.mark.parametrize("name, metric, unit", [
    ("cpu", "cpu", "nanoseconds"), ("heap", "live-bytes", "bytes"),
    ("allocs", "alloc-bytes", "bytes"), ("block", "delay", "nanoseconds"),
    ("mutex", "delay", "nanoseconds"), ("goroutine", "goroutine", "count"),
])
def test_every_sample_type_of_go_equals_go_tool_pprof(from_go, name, metric, unit):
    path = from_go / f"{name}.pb.gz"
    stacks, default = as_go_reads(path)
    for kind, expected in stacks.items():
        assert expected and total(path, "--metric", kind)[0] == sum(expected.values())
        assert collapsed(path, "--metric", kind) == stacks["samples" if kind == "cpu" else kind]
    assert total(path) == (sum(stacks[default].values()), unit)
    assert re.search(f"^{metric}: ", run("report", path, "--strict").stdout, re.MULTILINE)
    run("report", path, "-o", "copy.cprof")
    run("report", path, "-o", "again.pb.gz")
    assert total("copy.cprof") == total("again.pb.gz") == total(path)
    assert collapsed(path, "copy.cprof").total == 2 * collapsed(path).total
    jsonschema.validate(as_json(path), json.loads((ROOT / "data/cprof.schema.json").read_text()))


def test_labels_of_go_group_and_filter(from_go):
    path = from_go / "cpu.pb.gz"
    top = pprof("-top", "-sample_index=samples", "-nodefraction=0", "-tagfocus=tenant=red", path)
    red = int(re.search(r"accounting for (\d+)", top)[1])
    assert collapsed(path, "--thread", "*tenant=red*").total == red > 0
    assert collapsed(path, "--group-by", "thread").count("job=spin, tenant=red") == red


def test_a_programs_own_label_named_command_is_no_command_line():
    path = MadePprof("samples/count").sample("main", 2, command="GET").save()
    assert collapsed(path, "--group-by", "thread", "--no-arguments").count("command=GET") == 2


def test_the_command_line_of_a_converted_perf_data_can_be_left_out():
    made = MadePprof("samples/count").sample("main", 2)
    made.parts.append(field(13, made.string("perf-command:perf record app --key=hunter2")))
    assert as_json(made.save())["meta"]["target"] == "perf record app --key=hunter2"
    assert "hunter2" not in str(as_json(made.save(), "--no-arguments"))


def test_a_programs_path_has_no_arguments():
    made = MadePprof("samples/count").mapping(1, 0x400000, 0, "/my tools/app").sample("main", 2)
    made.parts.append(field(10, 10**9))
    assert as_json(made.save(), "--no-arguments")["meta"]["target"] == "/my tools/app"


def test_inlines_and_lines_of_go(from_go):
    path = from_go / "cpu.pb.gz"
    assert collapsed(path).count("main.stir;main.mix") > 0
    assert collapsed(path, "--no-inline").count("main.mix") == 0
    source = (PROGRAMS / "pprof" / "profiles.go").read_text()
    line = source[:source.index("func mix")].count("\n") + 1
    assert (collapsed(path, "--lines").count(f"main.mix (profiles.go:{line})")
            == collapsed(path).count("main.mix"))


def test_the_heap_of_go_is_an_estimate_with_sizes(from_go):
    path = from_go / "heap.pb.gz"
    assert "estimated from a sample about every 512 KiB" in run("report", path).stdout
    assert re.search(r" 8192 \|@* +[1-9]", run("report", path, "--histogram").stdout)
    assert "has no metric" in run("report", path, "--metric", "peak-bytes", status=1).stderr
    assert "needs times" in run("report", path, "--older-than", "1s", status=1).stderr


@pytest.mark.parametrize("make, metric", [
    (server, "cpu"), (server, "wall"), (server, "off-cpu"), (leaky, "alloc-bytes"),
    (leaky, "live-bytes"), (leaky, "live-count"),
])
def test_an_export_reads_back_the_same(make, metric):
    original = make()
    run("report", original, "--metric", metric, "--group-by", "thread", "-o", "a.pb.gz")
    for args in [], ["--group-by", "thread", "--lines"], ["--no-inline"]:
        assert collapsed("a.pb.gz", *args) == collapsed(original, "--metric", metric, *args)
    result = compared(original, "a.pb.gz", "--metric", metric)
    assert result["before"] == result["after"] > 0
    assert all(row["self_before"] == row["self_after"] for row in result["functions"])


def test_wall_time_keeps_its_states():
    run("report", server(), "-o", "a.pb.gz")
    assert collapsed("a.pb.gz", "--metric", "cpu") == collapsed(server(), "--metric", "cpu")


@pytest.mark.parametrize("packed, strings_first, wrap", [
    (True, False, gzip.compress), (False, False, bytes), (True, True, bytes)])
def test_any_encoding_from_a_pipe(packed, strings_first, wrap):
    made = MadePprof(*CPU, packed=packed).sample("main;a+b", 3, 30 * MS).sample("", 1, 10 * MS)
    unknown_fields = field(99, b"later") + b"\xa1\x06" + bytes(8)
    result = run("report", "-", "--format", "collapsed", "--strict", text=False,
                 input=wrap(made.encode(strings_first) + unknown_fields))
    assert result.stdout == b"[unknown] 1\nmain;a;b 3\n"


@pytest.mark.parametrize("types, values, period, heading", [
    (["sample/count", "wall/microseconds"], [4, 2000], None, "wall: 2.00 ms in 4 samples"),
    (["cpu/nanoseconds"], [30 * MS], (10 * MS, "cpu/nanoseconds"), "cpu: 30.0 ms in 3 samples"),
    (["cpu/nanoseconds"], [35 * MS], (10 * MS, "cpu/nanoseconds"), "cpu: 35.0 ms"),
    (["cpu/nanoseconds"], [30 * MS], (1, "cpu/nanoseconds"), "cpu: 30.0 ms"),
    (["samples/count"], [7], None, "7 samples"),
    (["objects/count", "space/kilobytes"], [4, 2048], None, "space: 2.00 MiB"),
    (["contentions/count", "delay/seconds"], [4, 2], None, "delay: 2.00 s"),
    (["energy/joules"], [9], None, "energy: 9"),
])
def test_units_and_counts_are_only_what_the_file_says(types, values, period, heading):
    path = MadePprof(*types, period=period).sample("main", *values).save()
    assert run("report", path).stdout.splitlines()[0] == heading
    if types[0].endswith("/count"):
        assert total(path, "--metric", types[0].split("/")[0]) == (values[0], "count")
    assert ("joules" in run("report", path, "--summary").stdout) == ("joules" in types[0])


def test_one_name_in_two_units_is_not_added_up():
    paths = [MadePprof(f"space/{unit}").sample("main", 5).save(unit) for unit in ("bytes", "count")]
    assert "do not add up" in run("report", *paths, status=1).stderr


def test_negative_values_get_a_metric_of_their_own():
    path = MadePprof(*CPU).sample("main;grew", 2, 20).sample("main;shrank", -3, -30).save()
    assert "--metric cpu-negative" in run("report", path).stderr
    assert collapsed(path) == {"main;grew": 20}
    assert collapsed(path, "--metric", "cpu-negative") == {"main;shrank": 30}
    assert collapsed(path, "--metric", "samples") == {"main;grew": 2}


def test_code_without_names_has_offsets_and_is_never_named_wrongly():
    made = MadePprof("samples/count").mapping(1, 0x400000, 0, "/bin/app", "ab12")
    made.mapping(2, 0x7f0000001000, 0x5000, "/lib/libx.so", "cd34")
    path = made.sample("1@401234;2@7f0000001010", 2).save()
    assert collapsed(path) == {"app+0x401234;libx.so+0x5010": 2}
    assert ({module["path"]: module["build_id"] for module in as_json(path)["modules"][1:]}
            == {"/bin/app": "ab12", "/lib/libx.so": ""})
    assert "100.0% unnamed" in run("report", path).stdout


def delays(name, ms):
    made = MadePprof("contentions/count", "delay/nanoseconds")
    return made.sample("lock", 900, ms * MS).save(name)


def test_diff_needs_several_runs_to_judge_amounts():
    before = [delays(f"a{i}", 100 + i) for i in range(3)]
    after = [delays(f"b{i}", 200 + i) for i in range(3)]
    result = compared(before[0], after[0])
    assert result["noise_unknown"] and not result["significant"]
    assert not result["functions"][0]["significant"]
    for kind in "text", "svg":
        said = run("diff", before[0], after[0], "--format", kind).stdout
        assert re.search("noise (is )?unknown", said) and "within noise" not in said
    assert "no verdict" in run("diff", "--fail-above", 5, before[0], after[0], status=1).stderr
    run("diff", "--fail-above", 5, "--before", *before, "--after", *after, status=3)
    run("diff", "--fail-above", 0, "--before", *before[::2], "--after", before[1], before[2])


@pytest.mark.parametrize("period, is_significant", [(1, True), (512 << 10, False)])
def test_diff_allows_for_how_the_heap_was_sampled(period, is_significant):
    paths = [MadePprof("inuse_objects/count", "inuse_space/bytes", period=(period, "space/bytes"))
             .sample("main", blocks, blocks * 1024, bytes=1024).save(f"{blocks}")
             for blocks in (1024, 2048)]
    assert compared(*paths)["significant"] == is_significant


def test_cpu_time_merges_with_a_recording():
    path = MadePprof(*CPU).sample("main", 2, 20 * MS).save()
    recording = MadeProfile().run("main", 5).save()
    run("report", path, recording, "-o", "both.cprof")
    assert total("both.cprof") == (25 * MS, "nanoseconds")


@pytest.mark.slow
def test_the_viewer_shows_amounts_without_samples(tab):
    tab.show(delays("a", 100))
    assert "100 ms" in tab.text("#total") and "sample" not in tab.text("#total")
    assert tab.frame_at(1, 0.5) == "lock"
    run("diff", "a", delays("b", 200), "-o", "diff.html")
    tab.open("diff.html", "#view=functions")
    assert "unknown" in tab.rows("#functions")[0]


def whole():
    return MadePprof(*CPU).sample("main;work", 1, MS).encode()


def inlined_many_times(stacks, depth):
    made, wide = MadePprof("samples/count"), "+".join(["f"] * 1024)
    for i in range(stacks):
        made.sample(";".join([wide] * depth), 1, pid=i + 1)
    return made.encode()


@pytest.mark.parametrize("make, complaint", [
    (lambda: whole()[:-3], "cut short"),
    (lambda: gzip.compress(whole())[:-12], "cut short"),
    (lambda: gzip.compress(whole()) * 2, "joined with cat"),
    (lambda: whole() + field(2, message(b"\x63", b"\1\1")), "a location that it lacks"),
    (lambda: whole() + field(5, message(9, 99)), "a string that it lacks"),
    (lambda: whole() + field(2, message(b"\1", b"\1")), "one value for each type"),
    (lambda: MadePprof("a/seconds").sample("f", 2**40).encode(), "over 2^61"),
    (lambda: MadePprof(*["a/count"] * 33).encode(), "more than 32 sample types"),
    (lambda: b"--- mutex:\ncycles/second=1000\n5 1 @ 0x4a1 0x4b2\n", "the text of a pprof"),
    (lambda: b"heap profile: 1: 8 [2: 16] @ heap/1048576\n", "the text of a pprof"),
    (lambda: bytes(8) + b"\3" + bytes(31), "a CPU profile of gperftools"),
    (lambda: inlined_many_times(1, 200), "deeper than 131,072 frames"),
    (lambda: inlined_many_times(200, 100), "more than 16,777,216 frames"),
    pytest.param(lambda: gzip.compress(whole()) + gzip.compress(bytes(1 << 20)) * 200,
                 "decompresses to over", marks=pytest.mark.matrix),
], ids=lambda value: value if isinstance(value, str) else "")
def test_damage_and_limits_are_named(make, complaint):
    Path("a").write_bytes(make())
    assert complaint in run("report", "a", status=1).stderr


def test_a_long_stack_in_many_samples_is_stored_once():
    made = MadePprof("samples/count").sample(";".join(["f", "g"] * 2500), 1)
    made.parts += made.parts[-1:] * 199
    document = as_json(made.save())
    assert len(document["stacks"]) == 5001 and len(document["threads"][0]["samples"]) == 200
