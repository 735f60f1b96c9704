"""HotSpot's frames are read with no flag, and are never wrong."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import confinement
import harness
import pytest
from harness import Stacks, as_json, collapsed, need, run, statistical
from other_tools import conda_package
from running_daemon import files

FOLDER = harness.PROGRAMS / "java"
LINES = (FOLDER / "Callers.java").read_text().splitlines()
VERSIONS = ["11", "17", "21", "25"]
COLLECTORS = ["G1", "Parallel", "Z"]
SCENES = ["virtuals", "interfaces", "inlined", "stubs", "throwing", "lambdas", "mixed", "jni",
          "deopt"]
MOST_WRONG = 0.001
# The only methods of the program that these may stand under. The compiler does not describe a call
# of the clock or of a copying stub, so there the methods that it inlined may be left out.
CALLERS_OF = {
    "vtable or itable stub": "virtuals|interfaces|unload_.*",
    "Java_Callers_jni_1native": "jni_native",
    "os::javaTimeNanos()": "main|play|stubs(_lock)?|jni_native_back|deopt(_outer(_change)?)?",
    "jlong_disjoint_arraycopy": "main|play|stubs(_copy)?",
}


def across_versions(*usual):
    return pytest.mark.parametrize("version", [
        pytest.param(version, marks=[pytest.mark.matrix] * (version not in usual))
        for version in VERSIONS])


def jdk_tool(version, name):
    if version == "17":
        kind = {"x86_64": "amd64", "aarch64": "arm64"}[harness.MACHINE]
        return Path(need(f"/usr/lib/jvm/java-17-openjdk-{kind}/bin/{name}"))
    return conda_package("openjdk", version) / "lib/jvm/bin" / name


def compiled(version, *names):
    """A folder with the classes."""
    sources = [FOLDER / f"{name}.java" for name in names]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = harness.program_cache() / f"java-{digest}"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            release = "11" if version == "17" else version
            subprocess.run([jdk_tool(version, "javac"), "-J-XX:TieredStopAtLevel=1", "--release",
                            release, "-d", folder, *sources], check=True)
            (folder / "done").touch()
    return folder


def java(version, *args, flags=()):
    """Its one flag keeps a method interpreted, so that compiled code calls the interpreter."""
    headers = Path(jdk_tool("17", "javac")).resolve().parents[1] / "include"
    library = harness.build("java/jni.c", "-shared", "-fPIC", f"-I{headers}", f"-I{headers}/linux",
                            name="jni.so")
    return [jdk_tool(version, "java"), "-Xmx64m", f"-Djni={library}", "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=exclude,*::mixed_slow", *flags, "-cp",
            compiled("17", "Callers", "Blocked", "Selecting"), *args]


def collector(name):
    return ["-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{name}GC"]


def record(backend, *args, hz=999):
    return run("record", "--backend", backend, "-F", hz, *args).stderr


def own_methods(frames):
    """Each one's inner class, or "", and its name."""
    found = (re.fullmatch(r"Callers(?:\$(\w+))?\.(\w+)(?:\(.*\))?", frame) for frame in frames)
    return [(match[1] or "", match[2]) for match in found if match]


def caller_of(inner, name):
    if inner.startswith("Made"):
        number = int(inner[4:])
        return "", "unload_first" if (number % 10 < 5) == (number % 2 == 0) else "unload_second"
    if inner == "Loader":
        return "", "unload"
    if "_" in name:
        return inner * name.endswith("_leaf"), name.rsplit("_", 1)[0]
    return {"main": None, "play": ("", "main")}.get(name, ("", "play"))


def is_possible(stack):
    frames = stack.split(";")
    # What stands just inside a gap may have any caller.
    for number, piece in enumerate(re.split(r"\[java\]|\[incomplete\]", stack)):
        methods = own_methods(piece.split(";"))
        pairs = zip(methods, methods[1:]) if number else zip([None, *methods], methods)
        if any(caller_of(*callee) != caller for caller, callee in pairs):
            return False
    for index, frame in enumerate(frames):
        own = own_methods(frames[index - 1:index])
        if frame in CALLERS_OF and own and not re.fullmatch(CALLERS_OF[frame], own[0][1]):
            return False
    return True


def check_callers(stacks, *expected, least_read=0.99):
    """Of the thread that plays the scenes, from when it has begun."""
    own = Stacks({stack: count for stack, count in stacks.items()
                  if "Callers." in stack or "JavaMain" in stack or "[java]" in stack})
    wrong = Stacks({stack: count for stack, count in own.items() if not is_possible(stack)})
    assert wrong.total <= max(1, MOST_WRONG * own.total), wrong
    with statistical():
        assert [frames for frames in expected if not own.count(frames)] == []
        assert stacks.complete >= least_read and own.share("[java]") <= 1 - least_read


def check_lines():
    document = as_json()
    seen = 0
    for location in filter(None, document["locations"]):
        for frame in location.get("frames") or []:
            name = document["functions"][frame["function"]]["name"]
            if (own := own_methods([name])) and frame["line"] and not own[0][0].startswith("Made"):
                assert frame["file"] == "Callers.java"
                before = "\n".join(LINES[:frame["line"]])
                heads = re.findall(r"^\t+(?:\w+ )+(\w+)\(.*\{", before, re.M)
                assert heads[-1] == own[0][1], (name, frame)
                seen += 1
    assert seen > 20


@pytest.fixture
def play(spawn, start_recording):
    """Attaches, so that neither the JVM's start nor its exit is recorded."""

    def play(version, backend, seconds, scenes, flags):
        harness.need_backend(backend)
        target = spawn(*java(version, "Callers", seconds, *scenes, flags=flags))
        # Under sanitizers cprof would lag at the higher rate, and code be gone before it is read.
        hz = 999 if backend == "ptrace" or harness.SANITIZED else 2999
        recorder = start_recording("--backend", backend, "-F", hz, "-p", target.pid)
        print(file=target.stdin, flush=True)
        assert target.stdout.readline() == "done\n"
        recorder.terminate()
        assert recorder.wait() == 0

    return play


def play_every_scene(play, version, backend, seconds, flags=()):
    play(version, backend, seconds, SCENES, flags)
    assert "-XX:" not in run("report", "--summary").stdout
    stacks = collapsed()
    check_callers(
        stacks,
        "call_stub;Callers.main;Callers.play;Callers.virtuals",
        "Callers.virtuals;Callers$B.virtuals_call",
        "Callers.inlined_middle;Callers.inlined_middle_inner(long)",
        "Callers.lambdas;Callers$$Lambda.applyAsLong;Callers.lambdas_body",
        "Callers.mixed;Callers.mixed_slow",
        "Callers.jni;Callers.jni_native;Java_Callers_jni_1native",
        "call_stub;Callers.jni_native_back",
        "Callers.deopt;Callers.deopt_outer;Callers.deopt_outer_change")
    check_lines()
    return stacks


def test_every_kind_of_frame(play):
    stacks = play_every_scene(play, "17", "bpf", 0.25)
    with statistical():
        for frames in ["Callers.interfaces;vtable or itable stub", "Callers.mixed;I2C/C2I adapter",
                       "jlong_disjoint_arraycopy"]:
            assert stacks.count(frames), frames
        assert any(";start_thread;" in stack and "C2Compiler" in stack for stack in stacks)
    assert not any("Callers." in stack for stack in collapsed("--frames", "native"))
    assert "Callers.inlined_middle" in run("report").stdout


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("backend, flags", [
    *(("bpf", collector(name)) for name in COLLECTORS), ("bpf", ["-Xint"]),
    ("bpf", ["-XX:TieredStopAtLevel=3"]), ("perf", []), ("ptrace", [])],
    ids=lambda value: value if isinstance(value, str) else "".join(value[-1:]))
def test_versions_collectors_and_tiers(play, version, backend, flags):
    play_every_scene(play, version, backend, 0.4, flags)


@pytest.mark.parametrize("version, name", [
    pytest.param(version, name, marks=[pytest.mark.matrix] * ((version, name) != ("17", "G1")))
    for version in VERSIONS for name in COLLECTORS])
def test_unloaded_classes_and_reused_code(play, version, name):
    play(version, "bpf", 1.2, ["unload"], collector(name))
    stacks = collapsed()
    check_callers(stacks, "Callers.unload;Callers.unload_first", least_read=0.7)
    with statistical():
        assert len(set(re.findall(r"Made\d+", "".join(stacks)))) >= 5


@pytest.mark.matrix
def test_a_routine_without_a_frame_does_not_take_the_name_of_the_one_before(play):
    play("11", "bpf", 1, ["handles"], [])
    leaves = {stack.rsplit(";", 1)[1] for stack in collapsed()
              if "OopStorage::release(" in stack and not stack.endswith("_[k]")}
    assert not any(re.search("processBlock|arraycopy|crypt", leaf) for leaf in leaves)
    with statistical():
        assert "StubRoutines" in leaves


def test_a_jvm_that_is_seen_before_it_has_described_itself(start_recording):
    harness.need_backend("bpf")
    library = Path(jdk_tool("17", "java")).resolve().parents[1] / "lib/server/libjvm.so"
    early = harness.build("java/early.c", "-shared", "-fPIC", "-g0", "-fno-unwind-tables",
                          "-fno-asynchronous-unwind-tables", name="early.so")
    recorder = start_recording("--backend", "bpf", "--", "env", f"LD_PRELOAD={library}:{early}",
                               *java("17", "Callers", 0.2, "virtuals"))
    # It lives on until its input ends, so that cprof can read it however far it lags.
    print(file=recorder.stdin, flush=True)
    harness.wait_until(lambda: collapsed().count("Callers.virtuals"), "Java frames")
    assert "are not read" not in recorder.communicate()[1]
    assert recorder.returncode == 0 and collapsed().count("start_early")


def jstack(version, pid):
    """For each of Blocked's threads, its methods and lines, innermost first."""
    text = subprocess.check_output([jdk_tool(version, "jstack"), str(pid)], text=True)
    return {name: [(method, int(line or 0))
                   for method, line in re.findall(r"^\tat (\S+)\(.*?(?::(\d+))?\)$", body, re.M)]
            for name, body in re.findall(r'^"(t-\w+)"(.*?)\n\n', text, re.M | re.S)}


def like_jstack(frames):
    """It has no argument types, and either hides a lambda's class or gives its address."""
    return [(name.split("(")[0], line or 0) for name, line in frames if "$$Lambda" not in name]


@across_versions("17")
def test_blocked_threads_equal_jstack(version, spawn):
    target = spawn(*java(version, "Blocked"))

    def dumped():
        threads = json.loads(run("dump", "-p", target.pid, "--format", "json", "--frames",
                                 "script").stdout)["threads"]
        return {thread["name"]: like_jstack((frame["name"], frame.get("line"))
                                            for frame in thread["frames"])
                for thread in threads if thread["name"].startswith("t-")}

    # One of them waits briefly many times before it waits for good.
    last_call = (FOLDER / "Blocked.java").read_text().splitlines().index("\t\tfor (;;)") + 2
    harness.wait_until(lambda: ("Blocked.compiled", last_call) in dumped()["t-compiled"],
                       "the last wait")
    expected = {name: like_jstack(frames) for name, frames in jstack(version, target.pid).items()}
    assert len(expected) == 6
    assert dumped() == expected

    for backend in harness.BACKENDS:
        harness.need_backend(backend)
        record(backend, "--wall", "-d", "100ms", "-p", target.pid, hz=99)
        seen = {tuple(name for name, _ in like_jstack((f, 0) for f in stack.split(";")[:0:-1]))
                for stack in collapsed("--frames", "script") if "Blocked.lambda" in stack}
        assert seen == {tuple(name for name, _ in frames) for frames in expected.values()}, backend


@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_an_ordinary_user(backend):
    harness.need_root()
    os.chmod(".", 0o777)
    shutil.copy(harness.CPROF, "cprof")
    command = ["./cprof", "record", "--backend", backend, "-F", 999, "--",
               *java("17", "Callers", 0.3, "inlined")]
    subprocess.run([*harness.AS_NOBODY, *map(str, command)], check=True, capture_output=True,
                   stdin=subprocess.DEVNULL)
    check_callers(collapsed().having("Callers.main"), "Callers.inlined;Callers.inlined_middle",
                  least_read=0.9)


def test_a_container_and_the_daemon():
    harness.need_backend("bpf")
    run("daemon", "--dir", "profiles", "-F", 499, "--rotate", "150ms", "--", *confinement.CONTAINER,
        *java("17", "Callers", 0.7, "inlined"))
    with statistical():
        assert sum(collapsed(path).count("Callers.play;Callers.inlined") > 0
                   for path in files()) >= 3


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["21", "25"])
def test_a_virtual_threads_missing_frames_are_marked(version):
    harness.need_backend("bpf")
    record("bpf", "--", jdk_tool(version, "java"), "-cp", compiled("21", "Virtual"), "Virtual", 1)
    working = collapsed().having("Virtual.work")
    assert working.total > 0
    assert all(";Virtual.outermost;" in stack or ";[java];" in stack for stack in working)
    with statistical():
        assert working.count("jdk.internal.vm.Continuation.run;[java]") > 0
        assert working.complete > 0.95


@pytest.mark.matrix
def test_foreign_calls_and_long_stubs():
    harness.need_backend("bpf")
    record("bpf", "--", jdk_tool("25", "java"), "--enable-native-access=ALL-UNNAMED", "-cp",
           compiled("25", "Foreign"), "Foreign", 2)
    stacks = collapsed().having("Foreign.main")
    compared = stacks.having("Foreign.compare")
    assert all(re.search(r";Foreign.main;.*qsort.*;upcall_stub;", stack) for stack in compared)
    with statistical():
        assert compared and stacks.count("StubRoutines") and collapsed().complete > 0.97


def test_a_hang_is_named_by_its_method():
    harness.need_backend("bpf")
    run("record", "--hangs", "100ms", "--", *java("17", "Selecting"))
    causes = re.findall(r"^Cause #\d+: .* in all: (.*)", run("report", "--hangs").stdout, re.M)
    assert {"Selecting.spin", "Selecting.nap"} <= set(causes)
