"""The interpreter notices each kind of false claim, and tells a broken promise from a bug of the analysis."""

import numpy as np
import pytest
from support.kernel_builder import Kernel

from tt_opt import interp
from tt_opt.analysis.integers import access, axis_rules, bounds, divisibility
from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.ranges import Range
from tt_opt.dialects import arith
from tt_opt.interp.claims import FalseClaim
from tt_opt.ir.diagnostics import held_diagnostics
from tt_opt.syntax import parse
from tt_opt.tools.execution_check import ExecutionCheck

INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1


def run(k, *numbers):
    interp.run(k.module, 1, [*numbers, np.zeros(1024, "i8")], check_claims=True)


def sample():
    """Each op's operands vary, so that each rule has something to get wrong."""
    k = Kernel("i32 i32 *i64")
    x, n, out = k.params
    index = k.arange(8)
    k.store(out + index, (x + index).cast(arith.ExtSI, "i64"), (index * 6 + 3) % 4 < n)

    def body(i, moving):
        k.store(out + index, moving.cast(arith.ExtSI, "i64"), index < n)
        return [moving + 8]

    k.loop(0, 4, 1, [index], body)
    return k


def never_wraps(form, bits, signed=True):
    return form


FAULTS = {
    "the range": lambda patch: patch.setitem(bounds._RULES, arith.MulI, lambda type, a, b: Range(0, 41)),
    "a divisibility": lambda patch: patch.setitem(divisibility._RULES, arith.MulI, lambda a, b: 4),
    "a contiguity": lambda patch: patch.setattr(axis_rules, "_scattered", lambda *_: [(2, 1, 1)]),
    "a constancy": lambda patch: patch.setattr(axis_rules, "_scattered", lambda *_: [(1, 1, 2)]),
    "the form Affine": lambda patch: patch.setattr(access, "widen", never_wraps),
    "the form Box": lambda patch: patch.setattr(AccessAnalysis, "_margins", lambda *_: ([], True)),
    "over its loop": lambda patch: patch.setattr(access._LoopSplitter, "split", lambda self, x: (x * 0, x + x)),
}


def seed_fault(claim, monkeypatch):
    FAULTS[claim](monkeypatch)
    monkeypatch.setattr(axis_rules, "_answers", {})  # It remembers what the right rules gave.


@pytest.mark.parametrize("claim", FAULTS)
def test_a_wrong_rule_is_noticed(claim, monkeypatch):
    run(sample(), INT32_MAX - 2, 2)
    seed_fault(claim, monkeypatch)
    with pytest.raises(FalseClaim, match=claim):
        run(sample(), INT32_MAX - 2, 2)


PROMISE = """
tt.func public @f(%x: i32, %out: !tt.ptr<i32>) {
  %one = arith.constant 1 : i32
  %promised = arith.addi %x, %one {tt.divisibility = dense<16> : tensor<1xi32>} : i32
  %follows = arith.addi %promised, %promised : i32
  tt.store %out, %follows : !tt.ptr<i32>
  tt.return
}
"""


@pytest.mark.parametrize(("x", "warnings"), [(15, 0), (16, 1)])
def test_a_broken_promise_is_a_warning(x, warnings):
    with held_diagnostics() as held:
        interp.run(parse(PROMISE, "promise"), 2, [x, np.zeros(1, "i4")], check_claims=True)
    assert len(held) == warnings
    assert all("a divisibility of 16" in warning.message and "holds 17" in warning.message for warning in held)


@pytest.mark.parametrize(("x", "n"), [(100, -INT64_MAX), (-100, INT64_MAX), (INT64_MAX - 2, 1000), (0, 5)])
def test_masks_and_remainders_at_the_ends_of_i64(x, n):
    k = Kernel("i64 i64 *i64")
    start, limit, out = k.params
    index = start + k.arange(8).cast(arith.ExtSI, "i64")
    k.store(out + k.arange(8), index % 1000, index < limit)
    run(k, x, n)


def test_check_by_execution_checks_the_claims(monkeypatch):
    module = sample().module
    ExecutionCheck().start(module)
    seed_fault("the range", monkeypatch)
    with pytest.raises(FalseClaim):
        ExecutionCheck().start(module)


def test_a_mask_that_is_all_or_nothing_is_described_for_huge_bounds_too():
    k = Kernel("i64 i64 *i64")
    low, high, out = k.params
    k.store(out + k.arange(512), 1, low.spread((512,)) < high.spread((512,)))
    run(k, 2**54 + 5, 0)
    run(k, 0, 2**54 + 5)
