"""The range of an integer value, and whether it is a position counted from zero."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tt_opt.dialects import arith
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type


class Bounds(NamedTuple):
    """Every element is in `low..high`, read as signed (an i1 is 0 or 1). That holds whatever overflows.

    `scale` is not 0 for a position: a program id or loop counter, times at most `scale`, plus other positions. A
    position is taken not to be negative, which `low` could not show: `pid * 128` may overflow, for all we know, and
    the tile number `pid / tiles_per_row` has the sign of its divisor. Only facts about `/` and `%` rest on this.
    """

    low: int
    high: int
    scale: int = 0

    @property
    def counts_from_zero(self) -> bool:
        return self.low >= 0 or self.scale > 0


@cache
def any_value(type: Type) -> Bounds:
    bits = type.element.bits or 64
    return Bounds(0, 1) if bits == 1 else Bounds(-(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def fitted(type: Type, low: int, high: int, scale: int = 0) -> Bounds:
    """The bounds of a result that wraps. A large multiplier marks a hash, which overflows on purpose."""
    limits = any_value(type)
    if type.element.bits < 32 or scale > limits.high >> 7:
        scale = 0
    if limits.low <= low and high <= limits.high:
        return Bounds(low, high, scale)
    return Bounds(limits.low, limits.high, scale)


def either(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(min(a.low, b.low), max(a.high, b.high), _combined_scale(max, a, b))


def widened(old: Bounds, new: Bounds, type: Type) -> Bounds:
    """Bounds that cover both, and that reach a fixed point within a few rounds of a loop."""
    limits, both = any_value(type), either(old, new)
    if both.low == old.low and both.high == old.high and old.scale in (0, both.scale):
        return old
    scale = max(_scale(old), _scale(new)) if _scale(old) and _scale(new) else 0
    if old.scale and scale > old.scale:
        scale = 0
    low = old.low if both.low == old.low else limits.low if both.low < 0 else 0
    return fitted(type, low, old.high if both.high == old.high else limits.high, scale)


def _scale(bounds: Bounds) -> int:
    return bounds.scale or (max(bounds.high, 1) if bounds.low >= 0 else 0)


def _combined_scale(combine: Callable[[int, int], int], a: Bounds, b: Bounds) -> int:
    return combine(_scale(a), _scale(b)) if (a.scale or b.scale) and _scale(a) and _scale(b) else 0


def _add(type: Type, a: Bounds, b: Bounds) -> Bounds:
    return fitted(type, a.low + b.low, a.high + b.high, _combined_scale(max, a, b))


def _subtract(type: Type, a: Bounds, b: Bounds) -> Bounds:
    return fitted(type, a.low - b.high, a.high - b.low)


def _multiply(type: Type, a: Bounds, b: Bounds) -> Bounds:
    corners = (a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high)
    return fitted(type, min(corners), max(corners), _combined_scale(int.__mul__, a, b))


def _divide(type: Type, a: Bounds, b: Bounds) -> Bounds:
    if b.low > 0:
        low = a.low // b.high if a.low >= 0 else -(-a.low // b.low)
        high = a.high // b.low if a.high >= 0 else -(-a.high // b.high)
        return Bounds(low, high, a.scale)
    is_tile_number = not type.is_tensor and b.high > 0
    return any_value(type)._replace(scale=a.scale if is_tile_number or b.counts_from_zero else 0)


def _remainder(type: Type, a: Bounds, b: Bounds) -> Bounds:
    largest = max(abs(b.low), abs(b.high), 1) - 1
    return Bounds(max(min(a.low, 0), -largest), min(max(a.high, 0), largest), a.scale)


def _divide_unsigned(type: Type, a: Bounds, b: Bounds) -> Bounds:
    if b.low > 0 and a.low >= 0:
        return _divide(type, a, b)
    return fitted(type, 0, (2 * any_value(type).high + 1) // max(b.low, 1), a.scale)


def _remainder_unsigned(type: Type, a: Bounds, b: Bounds) -> Bounds:
    limits = [bounds.high for bounds in (a, b._replace(high=max(b.high - 1, 0))) if bounds.low >= 0]
    return Bounds(0, min(limits), a.scale) if limits else any_value(type)._replace(scale=a.scale)


def _and(type: Type, a: Bounds, b: Bounds) -> Bounds:
    limits = [bounds.high for bounds in (a, b) if bounds.low >= 0]
    scale = a.scale or b.scale
    return Bounds(0, min(limits), scale) if limits else any_value(type)._replace(scale=scale)


def _or(type: Type, a: Bounds, b: Bounds) -> Bounds:
    scale = _combined_scale(max, a, b)
    if a.low < 0 or b.low < 0:
        return any_value(type)._replace(scale=scale)
    return Bounds(0, (1 << max(a.high, b.high).bit_length()) - 1, scale)


def _as_power(rule: Callable[[Type, Bounds, Bounds], Bounds]) -> Callable[[Type, Bounds, Bounds], Bounds]:
    def shift(type: Type, a: Bounds, b: Bounds) -> Bounds:
        in_range = b.low >= 0 and b.high < type.element.bits
        return rule(type, a, Bounds(1 << b.low, 1 << b.high)) if in_range else any_value(type)

    return shift


def _floor_divide(type: Type, a: Bounds, b: Bounds) -> Bounds:
    if b.low <= 0:
        return any_value(type)
    return Bounds(min(a.low // b.low, a.low // b.high), max(a.high // b.low, a.high // b.high), a.scale)


def _minimum(type: Type, a: Bounds, b: Bounds) -> Bounds:
    scale = min(a.scale or b.scale, b.scale or a.scale) if a.counts_from_zero and b.counts_from_zero else 0
    return Bounds(min(a.low, b.low), min(a.high, b.high), scale)


def _maximum(type: Type, a: Bounds, b: Bounds) -> Bounds:
    return Bounds(max(a.low, b.low), max(a.high, b.high), max(a.scale, b.scale))


_BINARY: dict[type[Op], Callable[[Type, Bounds, Bounds], Bounds]] = {
    arith.AddI: _add,
    arith.SubI: _subtract,
    arith.MulI: _multiply,
    arith.DivSI: _divide,
    arith.DivUI: _divide_unsigned,
    arith.FloorDivSI: _floor_divide,
    arith.RemSI: _remainder,
    arith.RemUI: _remainder_unsigned,
    arith.AndI: _and,
    arith.OrI: _or,
    arith.XOrI: _or,
    arith.ShLI: _as_power(_multiply),
    arith.ShRSI: _as_power(_floor_divide),
    arith.ShRUI: _as_power(_divide_unsigned),
    arith.MinSI: _minimum,
    arith.MaxSI: _maximum,
}


def of_binary(op: Op, type: Type, a: Bounds, b: Bounds) -> Bounds:
    rule = _BINARY.get(op.__class__)
    bounds = rule(type, a, b) if rule else any_value(type)
    if bounds.scale:
        return bounds
    if quotient := _rounded_quotient(op.result):  # x / n * n lies between 0 and x, whatever the sign of n.
        return bounds._replace(scale=(a if quotient is op.operands[0].op else b).scale)
    if isinstance(op, arith.SubI) and (quotient := _rounded_quotient(op.rhs)) and quotient.lhs is op.lhs:
        return bounds._replace(scale=a.scale)
    return bounds


def _rounded_quotient(value: Value) -> arith.DivSI | None:
    """The division, if `value` is x / n * n."""
    if isinstance(value.op, arith.MulI):
        for quotient, factor in (value.op.operands, value.op.operands[::-1]):
            if isinstance(quotient.op, arith.DivSI) and quotient.op.rhs is factor:
                return quotient.op
    return None


def decide(predicate: str, a: Bounds, b: Bounds) -> bool | None:
    """The outcome of an integer comparison, if the bounds settle it. Not for i1, whose bounds are unsigned."""
    if predicate in ("eq", "ne"):
        if a.high < b.low or b.high < a.low:
            return predicate == "ne"
        return predicate == "eq" if a.low == a.high == b.low == b.high else None
    if predicate[0] == "u" and (a.low < 0 or b.low < 0):
        return None
    if predicate[1:] in ("gt", "le"):
        a, b = b, a
    is_less = True if a.high < b.low else False if a.low >= b.high else None
    return None if is_less is None else is_less == (predicate[1:] in ("lt", "gt"))
