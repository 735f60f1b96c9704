"""The file behind a mapping is the one that ran, or none; and a hostile one does no harm."""

import os
import random
import re
import shutil
import struct
import subprocess
from pathlib import Path

import harness
import pytest
from harness import build, need
from test_stacks import check_paths, from_main, plugin, user_stacks


def host():
    return build("stacks/host.c")


def check_whole(name="first"):
    check_paths(user_stacks(harness.collapsed()), name, from_main("run"))


def test_a_file_replaced_after_a_short_run_is_never_used():
    script = f"""for i in 1 2 3; do
        cp {plugin("first")} plugin.so; {host()} 0.02 ./plugin.so
        rm plugin.so; cp {plugin("second")} plugin.so; sleep 0.05; rm plugin.so
    done"""
    result = harness.run("record", "--", "sh", "-c", script)
    stacks = harness.collapsed()
    assert stacks.count("second") == 0
    assert stacks.count("first") > 0 or "plugin.so" in result.stderr
    assert result.stderr.count("warning: cannot read") <= 1


def test_a_library_in_a_memfd():
    script = f"""
import ctypes, os
fd = os.memfd_create("my plugin")
os.write(fd, open("{plugin("first")}", "rb").read())
ctypes.CDLL(f"/proc/self/fd/{{fd}}").run(ctypes.c_double(0.3))
"""
    harness.need_root()
    os.chmod(".", 0o777)
    with open("profile.cprof", "w") as file:
        os.fchmod(file.fileno(), 0o666)
    shutil.copy(harness.CPROF, "cprof")
    command = ["./cprof", "record", "--", "/usr/bin/python3", "-c", script]
    subprocess.run([*harness.AS_NOBODY, *command], check=True)
    stacks = harness.collapsed().having("first")
    assert stacks.total > 0 and stacks.complete == 1


def test_a_library_on_overlayfs_in_another_mount_namespace():
    harness.need_root()
    if "overlay" not in Path("/proc/filesystems").read_text():
        pytest.skip("this kernel has no overlayfs")
    for folder in "lower", "top", "merged":
        os.mkdir(folder)
    shutil.copy(plugin("first"), "lower/plugin.so")
    shutil.copy(plugin("second"), "merged/plugin.so")
    script = f"""mount -t tmpfs none top && mkdir top/upper top/work &&
        mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work none merged &&
        sleep 0.3 && {host()} 0.03 merged/plugin.so && sleep 0.3"""
    harness.run("record", "--", need("unshare"), "-m", "sh", "-c", script)
    check_whole()


def test_a_program_in_a_chroot():
    harness.need_root()
    os.mkdir("root")
    shutil.copy(build("stacks/shapes.c", "-static"), "root/my program")
    stacks = harness.record("--", need("chroot"), "root", "/my program", 0.3, "plain")
    check_paths(user_stacks(stacks), "leaf", from_main("plain;middle"))


def find_section(path, name):
    table = subprocess.run([need("readelf"), "-SW", path], capture_output=True, text=True).stdout
    found = re.search(rf"\] {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", table)
    return int(found[1], 16), int(found[2], 16)


def record_damaged(damage, seconds=0.05):
    data = bytearray(plugin("first").read_bytes())
    damage(data)
    Path("damaged.so").unlink(missing_ok=True)
    Path("damaged.so").write_bytes(data)
    limit = [] if harness.SANITIZED else [need("prlimit"), f"--as={1 << 30}"]
    return harness.run("record", "--", host(), seconds, "./damaged.so", prefix=limit).stderr


def fill_instructions(pattern):
    """Overwrite the instructions of every FDE."""
    def damage(data):
        at, _ = find_section(plugin("first"), ".eh_frame")
        while length := struct.unpack_from("<I", data, at)[0]:
            if struct.unpack_from("<I", data, at + 4)[0]:
                room = length + 4 - 17
                data[at + 17:at + 17 + room] = pattern.ljust(room, b"\0")[:room]
            at += length + 4
    return damage


def test_instructions_that_would_exhaust_libdw_give_one_warning():
    huge_register = b"\x05\xff\xff\xff\x3f\x01"
    warnings = record_damaged(fill_instructions(huge_register))
    assert warnings.count("warning") == 1 and "damaged.so" in warnings
    check_whole()


def test_an_expression_that_loops_ends_the_stack():
    skip_back = b"\x0f\x03\x2f\xfd\xff"
    record_damaged(fill_instructions(skip_back))
    assert harness.collapsed().having("first").complete == 0


@pytest.mark.parametrize("offset, value", [(0x28, 1 << 62), (0x28, 0), (0x3a, 0xfffe_fffe_0001)],
                         ids=["far away", "none", "too many"])
def test_section_headers_are_not_needed(offset, value):
    size = 8 if offset == 0x28 else 6

    def damage(data):
        data[offset:offset + size] = value.to_bytes(size, "little")

    assert record_damaged(damage).count("warning") <= 1
    stacks = harness.collapsed().having("main")
    assert stacks.total > 10 and harness.collapsed().complete > 0.95


@pytest.mark.parametrize("section", [".eh_frame", ".eh_frame_hdr"])
def test_random_damage_to_unwind_tables(section):
    start, size = find_section(plugin("first"), section)
    chooser = random.Random(section)

    def damage(data):
        for _ in range(6):
            data[start + chooser.randrange(size)] = chooser.randrange(256)

    for _ in range(3):
        assert record_damaged(damage, 0.01).count("warning") <= 1
        assert harness.collapsed().total > 0
