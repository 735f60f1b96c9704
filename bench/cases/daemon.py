"""What the daemon costs at its default 49 Hz while every core is busy."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from daemon_cost import family_cost
from harness import CPROF, Row, build, running, words

WARM_UP_S = 5
# A whole rotation falls inside.
MEASURED_S = int(os.environ.get("CPROF_DAEMON_SECONDS", "60"))


def run() -> Iterator[Row]:
    program = build("tests/programs/shares.c")
    with ExitStack() as stack:
        pids = [stack.enter_context(running(program, 0)).pid for _ in os.sched_getaffinity(0)]
        daemon = stack.enter_context(subprocess.Popen(words(
            [CPROF, "daemon", "-q", "--dir", "profiles", "-p", ",".join(map(str, pids))])))
        stack.callback(daemon.send_signal, signal.SIGTERM)
        time.sleep(WARM_UP_S)
        before = family_cost(daemon.pid)
        time.sleep(MEASURED_S)
        after = family_cost(daemon.pid)
    share = (after.cpu_s - before.cpu_s) / MEASURED_S
    written = sum(path.stat().st_size for path in Path("profiles").iterdir())
    load = f"49 Hz, {len(pids)} busy cores"
    yield Row(f"daemon: CPU, with its helpers ({load})", f"{share:.3%} of a core",
              target="under 0.2%", met=share < 0.002)
    yield Row(f"daemon: peak memory, with its helpers ({load})", f"{after.peak_bytes / 1e6:.0f} MB",
              target="under 64 MB", met=after.peak_bytes < 64e6)
    yield Row(f"daemon: disk ({load})",
              f"{written / (WARM_UP_S + MEASURED_S) * 86400 / 1e6:.0f} MB a day")
