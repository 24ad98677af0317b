"""Comparison and selection."""

from collections.abc import Callable

import numpy as np

from tt_opt.native import Bytes, Units, native
from tt_opt.ptxsim.instructions.registry import Formula, decodes, formula
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.rounding import flush
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import PRED, Array, unsigned

_Test = Callable[[Array, Array], Array]

_TESTS: dict[str, _Test] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_COMBINERS = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def _test(op: Modifiers) -> _Test:
    name = op.take(*_TESTS)
    test = _TESTS["neu" if name == "ne" and not op.type.is_float else name or ""]
    return (lambda a, b: test(flush(a), flush(b))) if op.take("ftz") else test


def single_test(op: Modifiers) -> Formula | None:
    """The usual `setp`, with one result."""
    test = _test(op)
    return None if op.left or op.type.is_packed else Formula(test, [PRED], [op.type, op.type])


@decodes("setp")
def _setp(op: Modifiers, instruction: Instruction) -> Action:
    """The second result is the negated test, or for a packed type the test of the upper halves."""
    test, combine, is_packed = _test(op), _COMBINERS.get(op.take(*_COMBINERS) or ""), op.type.is_packed
    targets, left, right, *rest = instruction.operands
    a, b = instruction.reader(left, op.type), instruction.reader(right, op.type)
    writers = [instruction.writer(name.strip(), PRED) for name in targets.split("|")]
    other = instruction.reader(rest[0] if combine else "0", PRED)

    def run(cta: Cta, active: Threads) -> None:
        holds, third = test(a(cta.registers), b(cta.registers)), other(cta.registers)
        for write, flags in zip(writers, holds.reshape(-1, 2).T.copy() if is_packed else (holds, ~holds)):
            write(cta.registers, combine(flags, third) if combine else flags, active)

    return run


@formula("set")
def _set(op: Modifiers) -> Formula:
    test, combine, (result, source) = _test(op), _COMBINERS.get(op.take(*_COMBINERS) or ""), op.types
    halves = 2 if source.is_packed else 1
    dtype = result.dtype if result.is_float else np.dtype(f"int{result.bits // halves}")
    true = 1 if result.is_float else -1

    def compute(a: Array, b: Array, *third: Array) -> Array:
        holds = combine(test(a, b), third[0].repeat(halves)) if combine else test(a, b)
        return np.where(holds, true, 0).astype(dtype)

    return Formula(compute, [result], [source, source, PRED] if combine else [source, source])


@formula("selp")
def _selp(op: Modifiers) -> Formula:
    bits = unsigned(op.type)

    def compute(a: Array, b: Array, holds: Array) -> Array:
        _select(a, b, holds, chosen := np.empty(len(a), a.dtype))
        return chosen

    return Formula(compute, [bits], [bits, bits, PRED])


@native
def _select(a: Units, b: Units, holds: Bytes, chosen: Units) -> int:
    for index in range(len(chosen)):
        chosen[index] = b[index] ^ ((a[index] ^ b[index]) & (0 - holds[index]))
    return 0


@formula("slct")
def _slct(op: Modifiers) -> Formula:
    (result, chooser), flushes = op.types, op.take("ftz")
    return Formula(
        lambda a, b, c: np.where((flush(c) if flushes else c) >= 0, a, b), [result], [result, result, chooser]
    )
