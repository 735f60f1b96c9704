"""perf.data as an input: made-up files, whose every sample is known."""

import gzip
import os
import shutil
import struct
from pathlib import Path

import harness
import made_perf_data as made
import pytest
from harness import Stacks, as_json, build, collapsed, run
from made_perf_data import ROUND, MadePerfData, record, words
from symbols import build_id, symbols
from test_processes import tree

BASE = 0x400000
FREESTANDING = ["-nostdlib", "-static", "-Wl,--build-id"]
KERNEL_BASE = 0xffffffff9a000000
KERNEL_BUILD = "ab" * 20


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


def program(leaf="leaf"):
    return build("replay/calls.c", f"-DLEAF={leaf}", *FREESTANDING)


def chain(leaf="leaf"):
    table = symbols(program(leaf))
    return [table[leaf][0], table["outer"][0] + 1, table["_start"][0] + 1]


def begun(*events, **options):
    data = MadePerfData(*events, **options)
    data.exec("app")
    data.map(program(), BASE, 0x2000, build_id=build_id(program()))
    return data


def read(data, *options, status=0):
    result = run("report", "-", "--format", "collapsed", *options, input=data, text=False,
                 status=status)
    return Stacks.parse(result.stdout.decode()), result.stderr.decode()


def zstd_block(kind, size, data):
    return struct.pack("<I", size << 3 | kind << 1)[:3] + data


ZSTD_START = b"\x28\xb5\x2f\xfd\x00\x58"


def test_every_way_to_store_records_reads_alike():
    data = begun()
    for time in range(10, 15):
        data.sample(chain(), time=time)
    forms = [data.as_file(), data.as_pipe(), gzip.compress(data.as_file()),
             gzip.compress(data.as_pipe())]
    plain = b"".join(data.records)
    first, second = plain[:-20], plain[-20:]
    first, second = ZSTD_START + zstd_block(0, len(first), first), zstd_block(0, 20, second)
    aligned = words(len(second)) + made.padded(second)
    data.records = [record(81, first), ROUND, record(83, aligned)]
    for form in [*forms, data.as_file(), data.as_pipe()]:
        assert read(form, "--strict") == ({"app;_start;outer;leaf": 5}, "")


def test_a_sample_sees_the_mappings_of_its_moment():
    data = begun()
    data.sample(chain(), time=10)
    data.sample(chain(), time=30)
    data.records.append(ROUND)
    # From a ring that perf came to only in its next round.
    data.map(program("later"), BASE, 0x2000, build_id=build_id(program("later")), time=20)
    data.records.append(ROUND)
    data.sample(chain(), time=40)
    assert collapsed(data.save()) == {"app;_start;outer;leaf": 1, "app;_start;outer;later": 2}


def test_a_listed_build_id_says_nothing_of_a_path_that_held_two_files():
    data = MadePerfData()
    data.list_build("/gone/app", build_id(program()))
    data.exec("app")
    data.map("/gone/app", BASE, 0x2000, inode=1)
    data.sample(chain())
    shutil.copy(program(), ".")
    assert collapsed(data.save(), "--debug-dir", ".") == {"app;_start;outer;leaf": 1}
    data.map("/gone/app", BASE, 0x2000, inode=2, time=20)
    assert "leaf" not in "".join(collapsed(data.save(), "--debug-dir", "."))


def test_events_stay_apart_and_weigh_their_periods():
    data = begun("cycles:u", "cycles:k", "instructions:pp", "cpu-clock", "task-clock")
    for event in range(1, 6):
        data.sample(chain(), event=event, period=1000 * event)
    profile = as_json(data.save())
    weights = {profile["events"][sample["event"]]["name"]: sample["weight"]
               for sample in profile["threads"][0]["samples"]}
    assert weights == {"cycles:u": 1000, "cycles:k": 2000, "instructions": 3000, "cpu-clock": 4000,
                       "task-clock": 5000}


def test_a_loss_that_perf_stores_twice_counts_once():
    data = begun()
    data.sample(chain())
    data.add(2, words(1, 30), time=11)
    data.add(13, words(2), time=12)
    data.add(13, words(30))
    assert as_json(data.save())["meta"]["lost"] == 32
    assert "perf fell behind" in run("report", "perf.data", "--summary").stdout


def test_a_chain_claims_no_wholeness_and_is_marked_where_the_kernel_cut_it():
    leaf, outer, start = chain()
    data = begun()
    data.sample([leaf, outer, start, 0xdead])
    assert collapsed(data.save()) == {"app;_start;outer;leaf": 1}
    assert "complete" not in run("report", "perf.data").stdout
    data.sample([leaf, *[outer] * 126])
    assert collapsed(data.save()).count("app;[incomplete];outer") == 1


def test_the_old_programs_address_during_an_exec_is_no_frame():
    data = begun()
    data.sample([0x7f0000001000], [KERNEL_BASE])
    assert [stack.split(";")[:2] for stack in collapsed(data.save())] == [["app", "[kernel]"]]


@pytest.mark.parametrize("found, rows", [
    ("perf-exec", [("app", False)]), ("sh", [("sh", True), ("app", False)])])
def test_the_exec_that_begins_a_file_is_not_before_it(found, rows):
    data = MadePerfData()
    data.add(3, struct.pack("<ii", 7, 7) + made.padded(found))
    data.exec("app")
    data.sample([BASE])
    assert [(row.command, row.start == "earlier") for row in tree(data.save())] == rows


def test_calls_from_the_branch_stack():
    leaf, outer, start = chain()
    data = begun(fields=made.CALLCHAIN | made.BRANCHES, branches=1 << 11)
    data.sample([leaf], tail=words(2, outer - 1, leaf, 0, start - 1, outer - 1, 0))
    assert collapsed(data.save()) == {"app;_start;outer;leaf": 1}


def with_kernel(start, address, kernel_build):
    data = begun()
    data.map("[kernel.kallsyms]_text", start, 1 << 24, start, pid=-1, time=0, mode=made.KERNEL)
    data.list_build("[kernel.kallsyms]", kernel_build, made.KERNEL)
    data.sample(chain(), [address])
    return data


def running_symbol(name):
    with open("/proc/kallsyms") as lines:
        return next(int(line.split()[0], 16) for line in lines if line.split()[2] == name)


def test_the_running_kernel_names_only_its_own_build():
    harness.need_root()
    text, function = running_symbol("_text"), running_symbol("do_exit")
    notes = Path("/sys/kernel/notes").read_bytes()
    running = notes.partition(struct.pack("<III4s", 4, 20, 3, b"GNU"))[2][:20].hex()
    moved = with_kernel(KERNEL_BASE, KERNEL_BASE + function - text, running)
    assert collapsed(moved.save()) == {"app;_start;outer;leaf;do_exit_[k]": 1}
    assert "do_exit" not in "".join(collapsed(with_kernel(text, function, KERNEL_BUILD).save()))
    assert "not known to be the recorded one" in " ".join(
        run("report", "perf.data", "--summary").stdout.split())


def test_another_kernel_is_named_from_perfs_cache_and_its_own_records():
    data = with_kernel(KERNEL_BASE, KERNEL_BASE + 0x110, KERNEL_BUILD)
    generated = KERNEL_BASE + (1 << 28)
    data.add(17, struct.pack("<QIHH", generated, 64, 1, 0) + made.padded("bpf_prog_1_filter"))
    data.sample(chain(), [generated + 8])
    entry = Path(f".debug/.build-id/{KERNEL_BUILD[:2]}/{KERNEL_BUILD[2:]}")
    entry.mkdir(parents=True)
    (entry / "kallsyms").write_text(
        "ffffffff81000000 T _text\nffffffff81000100 T far_call\nffffffff81000200 T _etext\n")
    assert collapsed(data.save()) == {"app;_start;outer;leaf;far_call_[k]": 1,
                                      "app;_start;outer;leaf;bpf_prog_1_filter_[k]": 1}


def test_another_kernel_is_named_from_its_vmlinux():
    vmlinux = shutil.copy(program("in_kernel"), "vmlinux")
    address = KERNEL_BASE + symbols(vmlinux)["in_kernel"][0] - BASE
    data = with_kernel(KERNEL_BASE, address, build_id(vmlinux))
    assert collapsed(data.save(), "--debug-dir", ".") == {"app;_start;outer;leaf;in_kernel_[k]": 1}


def test_a_live_process_with_the_same_number_lends_nothing():
    pid, written = os.getpid(), Path(f"/tmp/perf-{os.getpid()}.map")
    vdso = next(line for line in Path("/proc/self/maps").read_text().splitlines() if "vdso" in line)
    start = int(vdso.split("-")[0], 16)
    data = MadePerfData()
    data.map("//anon", 0x1000, 0x1000, pid=pid)
    data.map("[vdso]", start, 0x2000, pid=pid)
    for address in 0x1010, *range(start + 0x600, start + 0x1000, 0x40):
        data.sample([address], pid=pid)
    written.write_text("1000 100 stranger\n")
    try:
        stacks = "".join(collapsed(data.save()))
    finally:
        written.unlink()
    assert "[vdso]+0x" in stacks
    assert not any(word in stacks for word in ("stranger", "__vdso", "python", "pytest"))


@pytest.mark.parametrize("has_copy", [True, False])
def test_aarch64_is_read_on_any_machine(has_copy):
    harness.need("ld.lld")
    binary = build("replay/calls_aarch64.S", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-w",
                   "-Wl,--image-base=0x400000,-z,separate-code", *FREESTANDING, compiler="clang")
    start, outer, leaf = (symbols(binary)[name][0] for name in ("_start", "outer", "leaf"))
    fields = made.CALLCHAIN | made.REGISTERS | (made.STACK if has_copy else 0)
    data = MadePerfData(fields=fields, machine="aarch64",
                        registers=2**33 - 1 if has_copy else 1 << 30)
    data.exec("app")
    data.map(binary, BASE, 0x20000, build_id=build_id(binary))
    link, stack, signature = outer + 12, 0xffffffff0000, 0x35 << 48
    for ip in leaf, outer + 12:
        copy = words(2, *[0] * 29, stack, link, stack, ip, 16, 0, start + 4 | signature, 16)
        data.sample([ip, start + 4], tail=copy if has_copy else words(2, link))
    assert collapsed(data.save()) == {"app;_start;outer;leaf": 1, "app;_start;outer": 1}
    assert as_json("perf.data")["meta"]["machine"] == "aarch64"


def test_a_broken_file_gives_the_samples_before_the_break():
    data = begun()
    for time in range(10, 14):
        data.sample(chain(), time=time)
    last, whole = data.records[-1], data.as_file()
    unfinished = whole[:48] + words(0) + whole[56:whole.index(last)]
    for broken, message in [(whole[:whole.index(last) + 20], "was cut short"),
                            (unfinished, "was cut short"),
                            (data.as_pipe()[:-1], "was cut short"),
                            (whole.replace(last, bytes(len(last))), "is damaged")]:
        stacks, said = read(broken)
        assert stacks == {"app;_start;outer;leaf": 3} and message in said
    read(unfinished, "--strict", status=1)


def test_a_folder_of_perfs_is_read_unless_its_records_are_spread_over_files():
    data = begun()
    data.sample(chain())
    Path("perf.data").mkdir()
    data.save("perf.data/data")
    assert collapsed("perf.data") == {"app;_start;outer;leaf": 1}
    data.features[24] = words(1)
    data.save("perf.data/data")
    assert "perf record --threads" in run("report", "perf.data", status=1).stderr


def holding(*records, **options):
    data = MadePerfData(**options)
    data.records += [*records, ROUND]
    return data.as_file()


def bomb():
    rounds = ROUND * 8000
    # Each record of type 255 is as long as a record can be, and is one byte repeated.
    filler = zstd_block(0, 8, struct.pack("<IHH", 255, 0, 0xfff8)) + zstd_block(1, 0xfff0, b"\0")
    return holding(record(81, ZSTD_START + zstd_block(0, len(rounds), rounds)),
                   *[record(81, filler * 4000)] * 50)


@pytest.mark.parametrize("make, message", [
    (lambda: holding(record(70, words(1))), "Intel PT"),
    (lambda: holding(record(75, words(0))), "perf stat record"),
    (lambda: holding(machine="riscv64"), "recorded on riscv64"),
    (lambda: holding(flags=1 << 38), "deferred call chains"),
    (lambda: b"2ELIFREP" + bytes(96), "big-endian"),
    (lambda: b"PERFFILE" + bytes(96), "version 1"),
    (lambda: holding()[:150], "header is cut short"),
    (lambda: MadePerfData(*["cycles"] * 4097).as_file(), "more than 4096 events"),
    (bomb, "4000 times its size"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_cannot_be_read_is_refused_by_name(make, message):
    assert message in read(make(), status=1)[1]
