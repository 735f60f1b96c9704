"""What only the bpf backend can capture, and how it knows its target."""

import json
import os
import re
import signal
import subprocess
import uuid
from pathlib import Path

import harness
import pytest
from harness import as_json, build, collapsed, wait_until

BPF = ["--backend", "bpf"]
SA_SIGINFO = 4
WORD_SIZES = pytest.mark.parametrize("flags", [
    pytest.param((), id="x86-64"),
    pytest.param(("-m32",), id="i386", marks=pytest.mark.slow),
])


@pytest.fixture(autouse=True)
def needs_bpf():
    harness.need_backend("bpf")


def record(*args, **options):
    return harness.record(*BPF, *args, **options)


def spinning(kind, number=0, flags=(), options=()):
    """The stacks in spin(), at a rate at which large ones fit the ring on a busy machine."""
    program = build("bpf/stacks.c", *flags)
    stacks = record("-F", 199, *options, "--", program, kind, number).having("spin")
    assert stacks.total > 20
    return stacks


def work_once(crowd):
    crowd.stdin.write("x")
    crowd.stdin.flush()
    assert crowd.stdout.readline() == "done\n"


def finish(recording):
    recording.send_signal(signal.SIGINT)
    assert recording.wait() == 0, recording.stderr.read()


@WORD_SIZES
def test_two_thousand_frames_are_whole(flags):
    frames = ";".join(["main", "run_deep", *["descend"] * 2000, "spin"])
    assert spinning("deep", 2000, flags).share(frames) == 1


@pytest.mark.slow
def test_stack_size_sets_how_much_is_copied():
    assert spinning("deep", 6000).complete == 0
    assert spinning("deep", 6000, options=["--stack-size", "2M"]).complete == 1


def test_copy_goes_on_past_untouched_pages():
    assert spinning("holes").share("main;run_holes;spin") == 1


@WORD_SIZES
@pytest.mark.parametrize("action_flags", [0, SA_SIGINFO])
def test_signal_stack_leads_back_to_the_interrupted_one(flags, action_flags):
    stacks = spinning("signal", action_flags, flags)
    assert stacks.share("main;run_signal") == stacks.share("on_signal;spin") == 1


@pytest.mark.slow
def test_top_of_a_coroutine_is_guessed():
    assert spinning("coroutine", 10).complete == 1


def test_top_of_a_deep_coroutine_is_learnt():
    stacks = spinning("coroutine", 1000)
    with harness.statistical():
        assert stacks.complete > 0.6


@WORD_SIZES
def test_return_probes_of_other_tools_are_undone(flags):
    frames = "main;run_return_probe;run_deep;descend;descend;descend;spin"
    assert spinning("return-probe", 3, flags).share(frames) == 1


@pytest.mark.slow
def test_threads_shorter_than_a_period_get_their_share():
    stacks = record("--", build("bpf/stacks.c"), "brief-threads", 1000).having("brief_work")
    with harness.statistical():
        assert stacks.share("lasting_work") == pytest.approx(0.5, abs=0.12)


def test_exec_from_another_thread_stays_the_target():
    stacks = spinning("thread-exec", options=["--no-children"])
    assert stacks.share("main;run_deep;descend;spin") == 1
    assert {t["tid"] == t["pid"] for t in as_json()["threads"] if t["name"] == "exe"} == {True}


@pytest.mark.slow
def test_exec_and_exit_are_kernel_only_and_without_the_interrupt():
    stacks = record("-F", 4999, "--", "sh", "-c", "for i in $(seq 100); do /bin/true; done")
    assert stacks.having("do_exit_[k]").share("[kernel]") > 0.9
    assert stacks.having("load_elf_binary_[k]").share("[kernel]") == 1
    assert stacks.count("perf_swevent_hrtimer_[k]") == 0
    assert stacks.complete > 0.97


def test_every_page_fault_is_taken():
    stacks = record("-e", "page-faults", "--", build("bpf/stacks.c"), "faults", 400)
    assert 400 <= stacks.count("main;run_faults") <= 410


# Any other recorder would lose its own target's mappings in the flood.
@pytest.mark.alone
def test_mappings_are_read_again_after_a_flood_of_them(spawn, start_recording):
    target = spawn(build("bpf/stacks.c"), "flood", 20000)
    recording = start_recording(*BPF, "-p", target.pid)
    recording.send_signal(signal.SIGSTOP)
    work_once(target)
    recording.send_signal(signal.SIGCONT)
    finish(recording)
    assert "mappings, names or exits on this machine did not fit" in str(as_json())
    stacks = collapsed()
    # Every process on the machine shares that ring, and so decides where the loss shows.
    with harness.statistical():
        assert stacks.count("main;run_flood;call_late_library") > 100
        assert stacks.complete > 0.98


def test_cprof_is_not_part_of_a_target_that_started_it():
    script = '"$@" -p $$; true'
    harness.run("record", *BPF, "--wall", "-d", 0.1, prefix=["sh", "-c", script, "sh"])
    assert [thread["name"] for thread in as_json()["threads"]] == ["sh"]


def test_samples_that_do_not_fit_are_counted(spawn, start_recording):
    script = 'echo ready; read go; "$0" deep 15000; echo done'
    shell = spawn("sh", "-c", script + "; read go", build("bpf/stacks.c"))
    recording = start_recording(*BPF, "--stack-size", "4M", "-p", shell.pid)
    recording.send_signal(signal.SIGSTOP)
    shell.stdin.write("\n")
    shell.stdin.flush()
    assert shell.stdout.readline() == "done\n"
    recording.send_signal(signal.SIGCONT)
    finish(recording)
    meta = as_json()["meta"]
    assert meta["lost"] > 100
    with harness.statistical():
        assert meta["samples"] + meta["lost"] == pytest.approx(300, rel=0.2)


@pytest.mark.slow
def test_thousands_of_threads_without_their_leader(spawn, start_recording):
    crowd = spawn(build("bpf/crowd.c"), 5000, "leaderless")
    wait_until(lambda: ") Z " in Path(f"/proc/{crowd.pid}/stat").read_text(), "the leader's exit")
    recording = start_recording(*BPF, "-p", crowd.pid)
    work_once(crowd)
    finish(recording)
    assert len(as_json()["threads"]) == 5001
    stacks = collapsed()
    assert stacks.count("start_thread;serve") > 100 and stacks.complete > 0.98


def test_capabilities_are_enough_without_root(spawn):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("above perf_event_paranoid 2, perf events need CAP_SYS_ADMIN")
    capabilities = "+bpf,+perfmon"
    prefix = [*harness.AS_NOBODY, "--inh-caps", capabilities, "--ambient-caps", capabilities]
    target = spawn(*harness.AS_NOBODY, build("shares.c"), 0)
    options = [*BPF, "--hangs", "1s", "--format", "collapsed", "-o", "-", "-d", 0.3]
    result = harness.run("record", *options, "-p", target.pid, prefix=prefix)
    with harness.statistical():
        assert harness.Stacks.parse(result.stdout).share("main;work") > 0.9


@pytest.fixture
def cgroup():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    if not roots:
        harness.unavailable("cgroup v2 is not mounted")
    folder = Path(roots[0]) / f"cprof-test-{uuid.uuid4().hex}"
    folder.mkdir()
    yield folder
    if folder.exists():
        (folder / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "its end")
        for path in [*folder.glob("*/cgroup.procs"), folder / "cgroup.procs"]:
            path.parent.rmdir()


def run_in(cgroup, name):
    """Runs `shares` under another name, as a service manager would."""
    script = 'echo $$ > "$0/cgroup.procs" && exec "$1" 0.2'
    subprocess.run(["sh", "-c", script, cgroup, build("shares.c", name=name)], check=True)


def test_cgroup_is_followed_downwards_and_across_restarts(cgroup, start_recording):
    recording = start_recording(*BPF, "--cgroup", cgroup)
    (cgroup / "inner").mkdir()
    run_in(cgroup / "inner", "first")
    (cgroup / "inner").rmdir()
    cgroup.rmdir()
    cgroup.mkdir()
    run_in(cgroup, "second")
    subprocess.run([build("shares.c", name="outsider"), "0.1"], check=True)
    finish(recording)
    stacks = collapsed()
    for name in "first", "second":
        with harness.statistical():
            assert stacks.having(name).count("main;work") == pytest.approx(200, rel=0.3)
    assert stacks.count("outsider") == 0


@pytest.mark.slow
def test_running_process_is_sampled_only_while_in_the_cgroup(cgroup, spawn, start_recording):
    crowd = spawn(build("bpf/crowd.c"), 3)
    recording = start_recording(*BPF, "--cgroup", cgroup)
    work_once(crowd)
    (cgroup / "cgroup.procs").write_text(str(crowd.pid))
    work_once(crowd)
    (cgroup.parent / "cgroup.procs").write_text(str(crowd.pid))
    work_once(crowd)
    finish(recording)
    with harness.statistical():
        assert collapsed().count("start_thread;serve") == pytest.approx(200, rel=0.35)


@pytest.mark.slow
def test_waits_match_the_programs_own_clock():
    said = harness.run("record", *BPF, "--wall", "--", build("bpf/states.c")).stdout
    own = {name: float(seconds) for name, seconds in map(str.split, said.splitlines())}
    thread = as_json()["threads"][0]
    stacks = collapsed("--pid", thread["pid"])
    for name, seconds in own.items():
        true_share = seconds / sum(own.values())
        with harness.statistical():
            assert stacks.share(name) == pytest.approx(true_share, abs=0.03), name
    assert stacks.having("long_nap").share("hrtimer_nanosleep_[k]") > 0.5
    assert collapsed("--metric", "off-cpu").count("bpf_trace_run4_[k]") == 0

    def seconds_in(state):
        return sum(s["weight"] for s in thread["samples"] if s["state"] == state) / 1e9

    with harness.statistical():
        assert seconds_in("uninterruptible") == pytest.approx(own["await_vfork"], abs=0.05)
        assert seconds_in("stopped") == pytest.approx(own["be_stopped"], abs=0.05)


@pytest.mark.slow
def test_threads_that_share_a_cpu_are_runnable_half_the_time():
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    script = '"$0" deep 1 & "$0" deep 1; wait'
    record("--wall", "--", *pinned, "sh", "-c", script, build("bpf/stacks.c"))
    threads = [thread for thread in as_json()["threads"] if thread["name"] == "stacks"]
    states = [s["state"] for t in threads for s in t["samples"] for _ in range(s["count"])]
    with harness.statistical():
        assert states.count("runnable") > 0.8 * states.count("running") > 400
    assert collapsed("--metric", "off-cpu").having("stacks").share("descend;spin") > 0.8


@pytest.mark.threads
def test_long_wait_after_furious_switching_has_its_own_stack():
    stacks = record("--wall", "--", build("bpf/ping_pong.c"), 0.5, 0.5)
    with harness.statistical():
        assert stacks.total == pytest.approx(2000, rel=0.15)
        assert stacks.count("partner;await_end;receive") == pytest.approx(500, rel=0.1)
    assert stacks.complete > 0.95


@pytest.mark.threads
def test_threads_blocked_before_the_attach_count_in_full_and_sleep_on(spawn):
    crowd = spawn(build("bpf/crowd.c"), 1000)

    def switches():
        statuses = Path(f"/proc/{crowd.pid}/task").glob("*/status")
        lines = (line for status in statuses for line in status.read_text().splitlines())
        return sorted(line for line in lines if "ctxt_switches" in line or "(running)" in line)

    wait_until(lambda: not any("(running)" in line for line in switches()), "all to sleep")
    before = switches()
    stacks = record("--wall", "-d", 0.5, "-p", crowd.pid)
    assert switches() == before
    ticks = as_json()["meta"]["duration_ns"] * 999 / 1e9
    assert stacks.count("start_thread;idle") == pytest.approx(1000 * ticks, rel=0.02)
    assert Path("profile.cprof").stat().st_size < 100_000


def test_a_commands_missed_child_is_found_by_a_scan(start_recording):
    """Only a race in the kernel loses a birth, so this leaves cprof's maps as one would."""
    recording = start_recording(*BPF, "--", "sh", "-c", "sh -c 'echo $$; read line'; :")
    child = os.pidfd_open(int(recording.stdout.readline()))

    def bpftool(*args, check=True):
        return json.loads(subprocess.run([harness.need("bpftool"), "-j", *map(str, args)],
                                         pass_fds=[child], stdout=subprocess.PIPE,
                                         check=check).stdout)

    described = subprocess.run(f"cat /proc/{recording.pid}/fdinfo/*", shell=True, text=True,
                               capture_output=True).stdout
    maps = {found["name"]: found for number in re.findall(r"map_id:\s*(\d+)", described)
            for found in [bpftool("map", "show", "id", number)]}
    mark = ["id", maps["traced_tasks"]["id"], "key", *child.to_bytes(4, "little")]
    bpftool("map", "delete", *mark)

    variables = maps["sampler_.bss"]
    types = {t["id"]: t for t in bpftool("btf", "dump", "id", variables["btf_id"])["types"]}
    [offset] = [variable["offset"] for t in types.values() if t["name"] == ".bss"
                for variable in t["vars"] if types[variable["type_id"]]["name"] == "needs_scan"]
    place = ["id", variables["id"], "key", 0, 0, 0, 0]
    value = bpftool("map", "lookup", *place)["value"]
    value[offset] = 1
    bpftool("map", "update", *place, "value", *value)
    wait_until(lambda: "value" in (bpftool("map", "lookup", *mark, check=False) or {}),
               "the child to be marked again")
    os.close(child)
    print(file=recording.stdin, flush=True)
    assert recording.wait() == 0 and "may be missing" not in recording.stderr.read()
