"""Every seeded bug is reported at its line, and no right kernel is."""

import numpy as np
import pytest
from check.cases import RIGHT, RIGHT_GRID, SEEDED, arguments, bugs, checked, finding_of, right_kernels


@pytest.mark.parametrize("bug", bugs(), ids=str)
def test_a_seeded_bug(bug, monkeypatch):
    if bug.kind == "non-finite":
        monkeypatch.setenv("TT_CHECKS", "finite")
    finding = finding_of(bug.kernel)
    lines = [event["line"] for event in finding.as_json()["events"]]
    assert (finding.kind, lines[0]) == (bug.kind, bug.line), finding
    assert bug.other_line is None or bug.other_line in lines[1:], finding
    assert str(finding).startswith(f"{SEEDED}:{bug.line}:") and str(finding).endswith(f"help: {finding.mend}")


@pytest.mark.parametrize("name", right_kernels())
def test_a_right_kernel(name, monkeypatch):
    if name == "infinities_are_given":
        monkeypatch.setenv("TT_CHECKS", "finite")
    x, y, *_ = args = arguments(name)
    total = x.sum(0)
    checked(name, RIGHT)[RIGHT_GRID](*args)
    if name.startswith("sum_"):
        np.testing.assert_array_equal(y[0], total)
