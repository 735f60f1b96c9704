"""The manual, the completions and an installed copy all match the program."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, CPROF, ROOT, Stacks, build, need, run

COMMANDS = ["record", "report", "diff", "annotate", "dump", "top", "daemon", "doctor"]
LONG_OPTION = r"--[a-z][a-z-]*"


def options_in_help(command):
    text = run(command, "--help").stdout
    names = re.findall(rf"^  (?:(-\w)\b,? ?|    )({LONG_OPTION})?", text, re.M)
    return {name for pair in names for name in pair if name}


def output(*command):
    environment = {**os.environ, "PATH": f"{CPROF.parent}:{os.environ['PATH']}", "HOME": "."}
    return subprocess.run(command, check=True, capture_output=True, text=True,
                          env=environment).stdout


def test_help_lists_every_command():
    listing = run("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    assert [line.split()[0] for line in listing.splitlines()] == COMMANDS
    assert re.fullmatch(r"cprof \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_man_page(command):
    page = (ROOT / "man" / f"cprof-{command}.1.scd").read_text()
    options = options_in_help(command)
    assert "--help" in options
    assert options <= set(re.findall(r"\*(--?[a-zA-Z][a-z-]*)", page))
    headings = "\n".join(re.findall(r"^\*-.*\n(?=\t)", page, re.M))
    assert set(re.findall(LONG_OPTION, headings)) <= options | {"--"}


def test_links_between_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    for page in pages:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert all(f"docs/{page.name}" in pages[0].read_text() for page in pages[1:])


def complete_in_bash(*words):
    script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _cprof cprof;'
              'printf "%s\\n" "${COMPREPLY[@]}"')
    return output("bash", "-c", script, ROOT / "completions/cprof.bash", *words).split()


def complete_in_fish(*words):
    script = "source $argv[1]; complete -C $argv[2]"
    lines = output(need("fish"), "-c", script, ROOT / "completions/cprof.fish", " ".join(words))
    return [line.split("\t")[0] for line in lines.splitlines()]


def complete_in_zsh(*words):
    script = ('words=("$@"); CURRENT=$#; PREFIX=$words[-1];'
              'compadd() { print -l -- ${(M)@:#$PREFIX*} };'
              '_describe() { compadd ${${(P)2}%%:*} }; . $0')
    return output(need("zsh"), "-fc", script, ROOT / "completions/_cprof", *words).split()


@pytest.mark.slow
@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completions(complete):
    assert sorted(complete("cprof", "re")) == ["record", "report"]
    assert complete("cprof", "record", "--freq") == ["--frequency"]
    assert "--invert" in complete("cprof", "report", "--in")
    assert sorted(complete("cprof", "record", "--backend", "p")) == ["perf", "ptrace"]


@pytest.mark.slow
def test_an_installed_copy_stands_alone():
    stage = Path("stage").resolve()
    subprocess.run([need("meson"), "install", "--no-rebuild", "--quiet", "-C", BUILD,
                    "--destdir", stage], check=True)
    installed = {path.name: path for path in stage.rglob("*") if path.is_file()}
    assert {"cprof.1", *(f"cprof-{name}.1" for name in COMMANDS), "_cprof", "cprof.fish",
            "cprof.schema.json", "marks.h", "cprof@.service"} <= set(installed)
    cprof = next(stage.rglob("bin/cprof"))
    output(cprof, "record", "--", build("shares.c"), "0.2")
    assert Stacks.parse(output(cprof, "report", "--format", "collapsed")).count("main;work")
    assert "<canvas" in output(cprof, "report", "--format", "html")
