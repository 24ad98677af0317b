"""Runs lit_tests/, one folder to a test."""

import subprocess
import sys
from pathlib import Path

import pytest

LIT_TESTS = Path(__file__).parent.parent / "lit_tests"
AREAS = sorted(path.name for path in LIT_TESTS.iterdir() if path.is_dir() and path.name[0] not in "._")


@pytest.mark.parametrize("area", AREAS)
def test_lit(area):
    lit = [sys.executable, "-c", "from lit.main import main; main()"]
    done = subprocess.run([*lit, "-sv", "-j1", "--no-progress-bar", LIT_TESTS / area], capture_output=True, text=True)
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
