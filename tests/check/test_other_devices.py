"""The simulator and the interpreter find the races that the `check` device finds, and none in the right kernels."""

import json
import re

import pytest
from check.cases import RIGHT, RIGHT_GRID, SEEDED, SEEDED_GRID, SIGNATURE, arguments, bugs, right_kernels

import tt_opt
from tt_opt import interp
from tt_opt.findings import reports
from tt_opt.interp.machine import ExecutionError
from tt_opt.runtime.sim import SimulationError

# The compiler orders these with barriers, and the interpreter has no threads.
WITHIN_A_PROGRAM = {"transposed_through_memory", "shifted_in_place", "last_row_carried_in_memory", "element_patched"}
RACES = [bug for bug in bugs() if bug.kind == "race" and bug.kernel not in WITHIN_A_PROGRAM]


def launchers(path, name, grid, **options):
    kernel = tt_opt.compile(path, kernel=name, signature=SIGNATURE, device="sim", arch="sm_90", **options)
    module = tt_opt.parse(kernel.asm["ttir"])
    return (lambda args: kernel[grid](*args)), (lambda args: interp.run(module, grid, args, check_races=True))


@pytest.mark.parametrize("bug", RACES, ids=str)
def test_a_seeded_race(bug, tmp_path, monkeypatch):
    monkeypatch.setenv("TT_CHECK_JSON", str(tmp_path / "found"))
    for launch in launchers(SEEDED, bug.kernel, SEEDED_GRID, disable=frozenset({"pack-programs"})):
        with pytest.raises((SimulationError, ExecutionError), match=r"\[race\]|race: ") as caught:
            launch(arguments(bug.kernel))
        lines = [int(line) for line in re.findall(r"seeded_kernels\.py:(\d+)", str(caught.value))]
        assert lines[0] == bug.line and (bug.other_line or bug.line) in lines
    simulated, interpreted = map(json.loads, (tmp_path / "found").read_text().splitlines())
    for found in simulated, interpreted:
        assert (found["kind"], found["kernel"]) == ("race", bug.kernel) and found["index"] is not None
        assert [event["line"] for event in found["events"]] == [bug.line, bug.other_line or bug.line]


def test_listeners_hear_of_each_launch(monkeypatch):
    heard, name = [], "sum_by_split_k"
    monkeypatch.setattr(reports, "listeners", [lambda kernel, found: heard.append((kernel, found and found.kind))])
    for launch in launchers(RIGHT, name, RIGHT_GRID):
        launch(arguments(name))
        x, *rest = arguments(name)
        with pytest.raises((SimulationError, ExecutionError)):
            launch([x[:1].copy(), *rest])
    assert heard == [(name, None), (name, "out-of-bounds")] * 2


@pytest.mark.parametrize("name", right_kernels())
def test_a_right_kernel(name):
    for launch in launchers(RIGHT, name, RIGHT_GRID):
        x, y, *_ = args = arguments(name)
        total = x.sum(0)
        launch(args)
        assert not name.startswith("sum_") or (y[0] == total).all()
