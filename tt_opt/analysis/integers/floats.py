"""The range of an integer that comes from a float, as the source coordinates of a resized image do.

    int((i + 0.5) * 0.5 - 0.5)    is in    0 .. 63    if i is in 0 .. 127

Ranges of floats hold no NaN and no infinity. Each sum or product is widened by more than it can be rounded, so they
hold whether or not the two are fused.
"""

from collections.abc import Callable
from math import isfinite, trunc

from tt_opt.analysis.integers.bounds import Bounds, any_value, fitted
from tt_opt.dialects import arith, tt, ttg
from tt_opt.ir.core import Value
from tt_opt.ir.types import f32

_MAX_DEPTH = 8
_LARGEST = 2.0**60  # Far from where an f32 overflows.
_LARGEST_WHOLE = 256
_ROUNDING = 2.0**-20  # Several units in the last place of an f32.
_EITHER = (arith.Select, arith.MaxNumF, arith.MinNumF, arith.MaximumF, arith.MinimumF)

Interval = tuple[float, float]


def truncated_bounds(op: arith.FPToSI, of_integer: Callable[[Value], Bounds]) -> Bounds:
    type, interval = op.result.type, _interval(op.src, of_integer, _MAX_DEPTH)
    return fitted(type, *map(trunc, interval)) if interval and type.element.bits > 1 else any_value(type)


def whole_number_bounds(value: Value, of_integer: Callable[[Value], Bounds], depth: int = _MAX_DEPTH) -> Bounds | None:
    """Of an integer, or of a float that is a whole number so small that even a bf16 holds it exactly."""
    op, found = value.op, None
    if value.type.element.is_int:
        return of_integer(value) if value.type.element.bits > 1 else None
    if op is None or not depth or value.type.element.bits < 16:
        return None
    if (number := arith.constant_value(value)) is not None:
        found = Bounds(int(number), int(number)) if isfinite(number) and repr(number) == f"{int(number)}.0" else None
    elif isinstance(op, arith.SIToFP | arith.UIToFP | arith.ExtF | tt.Rearrangement | ttg.ConvertLayout):
        found = whole_number_bounds(op.src, of_integer, depth - 1)
        if found and found.low < 0 and isinstance(op, arith.UIToFP):
            found = Bounds(0, (1 << op.src.type.element.bits) - 1)
    elif isinstance(op, arith.AddF | arith.SubF):
        left = whole_number_bounds(op.lhs, of_integer, depth - 1)
        if left and (right := whole_number_bounds(op.rhs, of_integer, depth - 1)):
            low, high = right if isinstance(op, arith.AddF) else (-right.high, -right.low)
            found = Bounds(left.low + low, left.high + high)
    return found if found and max(-found.low, found.high) <= _LARGEST_WHOLE else None


def _interval(value: Value, of_integer: Callable[[Value], Bounds], depth: int) -> Interval | None:
    op = value.op
    if op is None or value.type.element is not f32 or not depth:
        return None
    if (number := arith.constant_value(value)) is not None:
        return _rounded([number]) if isfinite(number) else None
    if isinstance(op, arith.SIToFP) and op.src.type.element.bits > 1:
        return _rounded(list(of_integer(op.src)))
    if isinstance(op, tt.Rearrangement):
        return _interval(op.src, of_integer, depth - 1)
    if not isinstance(op, (arith.AddF, arith.SubF, arith.MulF, *_EITHER)):
        return None
    left = _interval(op.operands[-2], of_integer, depth - 1)
    right = left and _interval(op.operands[-1], of_integer, depth - 1)
    if not left or not right:
        return None
    if isinstance(op, arith.MulF):
        return _rounded([one * other for one in left for other in right])
    if isinstance(op, _EITHER):
        return _rounded([*left, *right])
    sign = 1 if isinstance(op, arith.AddF) else -1
    return _rounded([one + sign * other for one in left for other in right])


def _rounded(corners: list[float]) -> Interval | None:
    size = max(map(abs, corners))
    slack = _ROUNDING * (size + _ROUNDING)  # Also for a subnormal number that is flushed.
    return (min(corners) - slack, max(corners) + slack) if size < _LARGEST else None
