"""Runs each cmocka program, so that one runner counts every test."""

import subprocess

import pytest
from harness import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c")))
def test_unit(name):
    result = subprocess.run([BUILD / "tests" / name], capture_output=True, text=True,
                            errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[  PASSED  ]" in result.stdout + result.stderr
