"""The usual f32 arithmetic, which rounds to nearest, as one native loop over bit patterns."""

import numpy as np

from tt_opt.native import Words, fma_f32, native
from tt_opt.ptxsim.instructions.registry import Formula
from tt_opt.ptxsim.operands import Modifiers
from tt_opt.ptxsim.types import U32, Array

_ADD, _SUB, _MUL, _FMA, _MIN, _MAX = range(6)
_KINDS = {"add": _ADD, "sub": _SUB, "mul": _MUL, "fma": _FMA, "min": _MIN, "max": _MAX}
_SIGN, _ONE, _INFINITY, _NAN = 0x80000000, 0x3F800000, 0x7F800000, 0x7FFFFFFF


def usual_form(op: Modifiers) -> Formula | None:
    kind = _KINDS.get(op.name)
    if kind is None or [type.name for type in op.types] != ["f32"]:
        return None
    chooses = kind in (_MIN, _MAX)
    if not set(op.left) <= ({"ftz"} if chooses else {"ftz", "rn"}):
        return None
    flushes = bool(op.take("ftz"))
    op.ignore("rn")

    def compute(a: Array, b: Array, c: Array | None = None) -> Array:
        result = np.empty(len(a), np.uint32)
        _compute(kind, flushes, a, b, b if c is None else c, result)
        return result

    return Formula(compute, [U32], [U32] * (3 if kind == _FMA else 2), may_repeat_last=chooses)


def _flushed(bits: int) -> int:
    if bits & _INFINITY:
        return bits
    return bits & _SIGN


def _rank(bits: int) -> int:
    """In the order of the numbers, with -0 below +0."""
    if bits & _SIGN:
        return _NAN - bits
    return bits


def _choose(kind: int, a: int, b: int) -> int:
    """A number wins over a NaN."""
    if b & _NAN > _INFINITY or (a & _NAN <= _INFINITY and (_rank(a) > _rank(b)) == (kind == _MAX)):
        return a
    return b


@native
def _compute(kind: int, flushes: int, a: Words, b: Words, c: Words, result: Words) -> int:
    for index in range(len(result)):
        x, y, z = a[index], b[index], c[index]
        if flushes:
            x, y, z = _flushed(x), _flushed(y), _flushed(z)
        if kind >= _MIN:
            bits = _choose(kind, _choose(kind, x, y), z)
        elif kind == _FMA:
            bits = fma_f32(x, y, z)
        elif kind == _MUL:
            bits = fma_f32(x, y, _SIGN)  # Adding -0 changes nothing, not even the sign of a zero.
        else:
            bits = fma_f32(x, _ONE, y ^ _SIGN * (kind == _SUB))
        if flushes:
            bits = _flushed(bits)
        if bits & _NAN > _INFINITY:
            bits = _NAN
        result[index] = bits
    return 0
