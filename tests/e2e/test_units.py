"""Runs each cmocka program, so that one runner counts every test."""

import subprocess

import pytest
from harness import BUILD, ROOT

NOT_FOR_THIS_BUILD = 77


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c")))
def test_unit(name):
    result = subprocess.run([BUILD / "tests" / name], capture_output=True, text=True,
                            errors="replace")
    if result.returncode == NOT_FOR_THIS_BUILD:
        pytest.skip(result.stdout.strip())
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[  PASSED  ]" in result.stdout + result.stderr
