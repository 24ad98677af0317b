"""A short run of the fuzzer, the faults that it has found, and a planted one."""

import subprocess
import sys
from pathlib import Path

import pytest

from fuzzing import trials
from fuzzing.workers import Worker
from tt_opt.dialects import arith
from tt_opt.syntax import parse

GPUS = ["sm_90", "sm_100", "sm_80", "gfx942", "sm_90", "sm_89", "gfx1100", "sm_86"]
FOUND = sorted(Path(__file__).with_name("found").glob("*.mlir"))


@pytest.fixture(scope="module")
def worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.mark.parametrize("seed", range(48))
def test_random_kernel(worker, seed):
    trial = trials.generate(seed)
    for target in ("cpu", f"sim:{GPUS[seed % len(GPUS)]}"):
        outcome = worker.check(trial, target)
        assert outcome is None or str(outcome) == "too large", f"{target}: {getattr(outcome, 'details', outcome)}"


def test_kernels_with_dots_reach_the_fast_paths(worker):
    reached = set()
    for seed in range(48, 64):
        outcome = worker.check(trials.generate(seed, only_dots=True), "sim:sm_90")
        assert outcome is None or str(outcome) == "too large", getattr(outcome, "details", outcome)
        if len(reached := reached | set(worker.reached)) == 3:
            break
    assert reached == {"promotion to TMA", "a producer", "persistence"}


@pytest.mark.gpu
def test_a_fault_of_ptxas_stays_avoided():
    """A worker is a fork, and so could not use CUDA once an earlier test has."""
    (path,) = [path for path in FOUND if path.stem == "sum_read_before_and_after_a_dot"]
    command = [sys.executable, Path(__file__).parents[1] / "fuzz.py", path, "--on", "cuda:sm_90"]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout.endswith(": agrees\n")


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
def test_a_fault_that_was_found_stays_fixed(worker, path):
    outcome = worker.check(*trials.from_file(path.read_text()))
    assert outcome is None, getattr(outcome, "details", outcome)


def test_a_planted_fault_is_found_and_reduced(monkeypatch):
    translate = trials.translate

    def with_swapped_operands(module, *args, **options):
        for op in module.find(arith.SubF):
            op.set_operands(op.operands[::-1])
        return translate(module, *args, **options)

    monkeypatch.setattr(trials, "translate", with_swapped_operands)
    worker = Worker()
    candidates = (
        trial for trial in map(trials.generate, range(400)) if "subf" in trial.text and len(trial.text) < 9000
    )
    trial, failure = next((t, outcome) for t in candidates if (outcome := worker.check(t, "sim:sm_80")))
    reduced, failure = worker.reduce(trial, "sim:sm_80", failure, seconds=600)
    worker.close()
    assert failure.symptom == "wrong result" and "subf" in reduced.text
    assert len(parse(reduced.text, "reduced").walk()) <= 15 < len(parse(trial.text, "whole").walk())
    assert trials.from_file(reduced.to_file("cpu")) == (reduced, "cpu")
