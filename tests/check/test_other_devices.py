"""The simulator and the interpreter find the races that the `check` device finds, and none in the right kernels."""

import re

import pytest
from check.cases import RIGHT, RIGHT_GRID, SEEDED, SEEDED_GRID, SIGNATURE, arguments, bugs, right_kernels

import tt_opt
from tt_opt import interp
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
def test_a_seeded_race(bug):
    for launch in launchers(SEEDED, bug.kernel, SEEDED_GRID, disable=frozenset({"pack-programs"})):
        with pytest.raises((SimulationError, ExecutionError), match=r"\[race\]|race: ") as caught:
            launch(arguments(bug.kernel))
        lines = [int(line) for line in re.findall(r"seeded_kernels\.py:(\d+)", str(caught.value))]
        assert lines[0] == bug.line and (bug.other_line or bug.line) in lines


@pytest.mark.parametrize("name", right_kernels())
def test_a_right_kernel(name):
    for launch in launchers(RIGHT, name, RIGHT_GRID):
        x, y, *_ = args = arguments(name)
        total = x.sum(0)
        launch(args)
        assert not name.startswith("sum_") or (y[0] == total).all()
