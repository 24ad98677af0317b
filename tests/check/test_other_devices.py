"""The simulator and the interpreter find the races that the `check` device finds, and none in the right kernels."""

import json
import re

import numpy as np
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


def launchers(path, name, grid):
    kernel = tt_opt.compile(path, kernel=name, signature=SIGNATURE, device="sim", arch="sm_90")
    module = tt_opt.parse(kernel.asm["ttir"])
    return (lambda args: kernel[grid](*args)), (lambda args: interp.run(module, grid, args, check_races=True))


@pytest.mark.parametrize("bug", RACES, ids=str)
def test_a_seeded_race(bug, tmp_path, monkeypatch):
    monkeypatch.setenv("TT_CHECK_JSON", str(tmp_path / "found"))
    for launch in launchers(SEEDED, bug.kernel, SEEDED_GRID):
        with pytest.raises((SimulationError, ExecutionError), match=r"\[race\]|race: ") as caught:
            launch(arguments(bug.kernel))
        lines = [int(line) for line in re.findall(r"seeded_kernels\.py:(\d+)", str(caught.value))]
        assert lines[0] == bug.line and (bug.other_line or bug.line) in lines
    simulated, interpreted = map(json.loads, (tmp_path / "found").read_text().splitlines())
    for found in simulated, interpreted:
        assert (found["kind"], found["kernel"]) == ("race", bug.kernel) and found["index"] is not None
        assert [event["line"] for event in found["events"]] == [bug.line, bug.other_line or bug.line]


SHARING = """
import triton
import triton.language as tl

@triton.jit
def packed(x, y, shift):
    i = tl.program_id(0) * 2 + tl.arange(0, 2)
    tl.store(y + i, tl.load(y + i + shift) + 1)

@triton.jit
def persistent(x, y, shift):
    i, own, acc = tl.arange(0, 128), tl.program_id(0), tl.zeros((128, 128), tl.float32)
    for k in range(0, 256, 64):
        j = k + tl.arange(0, 64)
        acc += tl.dot(tl.load(x + (own * 128 + i[:, None]) * 256 + j), tl.load(x + j[:, None] * 256 + i))
    tl.store(y + (own % (4 - shift) * 128 + i[:, None]) * 128 + i, acc)
"""


@pytest.mark.parametrize("name", ["packed", "persistent"])
def test_programs_that_share_a_cta_still_race(name, tmp_path):
    (path := tmp_path / "sharing.py").write_text(SHARING)
    kernel = tt_opt.compile(path, kernel=name, signature="*fp16:16,*fp32:16,i32", device="sim", arch="sm_90")
    x, y = np.random.default_rng(0).integers(0, 4, (512, 256)).astype(np.float16), np.zeros((512, 128), np.float32)
    kernel[4](x, y, 0)
    assert (y.ravel()[:8] == 1).all() if name == "packed" else (y == x @ x[:256, :128].astype(np.float32)).all()
    with pytest.raises(
        SimulationError, match=r"program \([12], 0, 0\) stores to .*, which program \(0, 0, 0\).*\[race\]"
    ):
        kernel[4](x, y, 2)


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
