"""Marks on the elements of a tile, as i32 numbers of which 0 is none, and how they spread from operands to results."""

from collections.abc import Sequence
from functools import reduce

from tt_opt.dialects import arith, tt
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ELEMENTWISE, PURE
from tt_opt.ir.types import Type, i32
from tt_opt.passes.checks.probes import elementwise, highest
from tt_opt.passes.cpu.scalars import Scalars

_MOVING = tt.Rearrangement | tt.Join | tt.Split | tt.Cat


def spreads(op: Op) -> bool:
    is_elementwise = bool(op.traits & ELEMENTWISE and op.traits & PURE)
    return is_elementwise or isinstance(op, _MOVING | tt.Combining | tt.Dot | tt.Gather)


def unmarked(b: Scalars, value: Value) -> Value:
    return b.value(0, value.type.with_element(i32))


def is_marked(marks: Value) -> bool:
    """Whether any element may be."""
    return arith.constant_value(marks) != 0


def along(b: Scalars, marks: Value, axis: int, type: Type) -> Value:
    """Repeated along a new axis."""
    return b(tt.Broadcast, b(tt.ExpandDims, marks, axis=axis), type=type)


def union(b: Scalars, marks: Sequence[Value]) -> Value:
    marks = [mark for mark in marks if is_marked(mark)] or marks[:1]
    return marks[0] if len(marks) == 1 else elementwise(b, i32, lambda inner, *xs: reduce(inner.max, xs), *marks)


def spread(b: Scalars, op: Op, result: Value, marks: Sequence[Value]) -> Value:
    """An element has the highest mark of those that it depends on. `marks` has a tile for each operand."""
    if isinstance(op, _MOVING):
        return b.rebuild(op, marks, [each.type.with_element(i32) for each in op.results]).results[result.index]
    if isinstance(op, tt.Gather):
        return union(b, [b.rebuild(op, [marks[0], op.indices], [marks[1].type]).result, marks[1]])
    if isinstance(op, tt.Scan):
        return highest(b, union(b, marks), op.axis, like=op)
    if isinstance(op, tt.Reduce):
        return highest(b, union(b, marks), op.axis)
    if isinstance(op, tt.Dot):
        return _of_product(b, *marks)
    if isinstance(op, arith.Select):
        return elementwise(b, i32, lambda b, holds, own, x, y: b.max(own, b.select(holds, x, y)), op.condition, *marks)
    return union(b, marks)


def _of_product(b: Scalars, left: Value, right: Value, added: Value) -> Value:
    parts = [added]
    for marks, axis in ((left, added.type.rank - 1), (right, added.type.rank - 2)):
        if is_marked(marks):
            parts.append(along(b, highest(b, marks, axis), axis, added.type))
    return union(b, parts)
