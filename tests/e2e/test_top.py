import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import CPROF, build, collapsed, need, need_feature, run, wait_until


class Terminal:
    """A tmux server of the test's own, with one pane."""

    def __init__(self, command):
        self.socket = Path("tmux").resolve()
        script = f"stty -g > before; {command}; echo status $?; stty -g > after; exec sleep 600"
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", script)

    def tmux(self, *args):
        command = ["tmux", "-f", "/dev/null", "-S", self.socket, *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def expect(self, pattern):
        return wait_until(lambda: re.search(pattern, self.tmux("capture-pane", "-p")), pattern)

    def assert_restored(self):
        wait_until(lambda: Path("after").exists() and Path("after").read_text(), "top to end")
        assert Path("after").read_text() == Path("before").read_text()
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@pytest.fixture
def terminal(spawn):
    need("tmux")
    need_feature("curses")
    target = spawn(build("shares.c"), 0)
    # ncurses keeps its screen until exit.
    top = f"ASAN_OPTIONS=detect_leaks=0 exec {CPROF} top --interval 200ms -p {target.pid}"
    terminal = Terminal(f"sh -c 'echo $$ > pid; {top}'")
    try:
        terminal.expect(r"function\n +\d+\.\d% +\d+\.\d% +shares +heavy\n")
        yield terminal
    finally:
        terminal.tmux("kill-server")


def test_keys_and_resizing(terminal):
    terminal.press("p")
    terminal.expect("PAUSED")
    terminal.press("Enter")
    terminal.expect(r"Callers of heavy\n.*caller\n.*shares +work\n")
    terminal.press("Enter")
    terminal.expect(r"Callers of work\n.*caller\n.*shares +main\n")
    terminal.press("Left", "Left", "s")
    terminal.expect(r"by total share\n.*\n +0\.0% +100\.0%")
    terminal.press("t")
    tid = terminal.expect(r"thread\n100\.0% +(\d+) +shares +shares\n")[1]
    terminal.press("Enter")
    terminal.expect(f"Thread {tid}: Functions")
    terminal.tmux("resize-window", "-x", "50", "-y", "8")
    terminal.expect(r"\A(.*\n){7}q quit.*\n\Z")
    terminal.tmux("resize-window", "-x", "100", "-y", "30")
    terminal.press("w")
    saved = terminal.expect(r"top-\S+\.cprof")[0]
    assert collapsed(saved).count("main;work;heavy")
    terminal.press("q")
    terminal.expect("status 0")
    terminal.assert_restored()


@pytest.mark.parametrize("fatal", [signal.SIGTERM, signal.SIGABRT])
def test_the_terminal_is_restored_after_a_signal(terminal, fatal):
    subprocess.run(["kill", f"-{int(fatal)}", Path("pid").read_text().strip()], check=True)
    terminal.assert_restored()


def test_a_pipe_gets_plain_tables():
    output = run("top", "--interval", "200ms", "--top", 2, "--", build("shares.c"), 1).stdout
    assert "\x1b" not in output
    tables = [table.splitlines() for table in output.strip().split("\n\n")]
    assert len(tables) >= 2 and all(len(table) <= 4 for table in tables)
    assert re.search(r"shares +heavy\n", output)


def test_a_closed_pipe_ends_top(spawn):
    target = spawn(build("shares.c"), 0)
    top = spawn(CPROF, "top", "--interval", "100ms", "-p", target.pid, ready=False)
    assert top.stdout.readline().startswith("at ")
    top.stdout.close()
    assert top.wait() == 0 and target.poll() is None
