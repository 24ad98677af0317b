"""What the rules build tensors with."""

from collections.abc import Callable, Sequence
from functools import reduce

from tt_opt.dialects import arith, tt
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Shape, Type, i64
from tt_opt.passes.cpu.scalars import Int, Scalars, folded, is_number

# By class of op, a function of a builder and such an op. It gives what replaces the results, or None to keep the op.
Rules = dict[type[Op], Callable[..., Sequence[Value] | None]]


def reshaped(b: Scalars, value: Value, shape: Shape) -> Value:
    """A scalar has the empty shape."""
    if value.type.shape == shape:
        return value
    if not shape:
        return b(tt.Unsplat, value)
    return b(tt.Reshape if value.type.is_tensor else tt.Splat, value, type=value.type.with_shape(shape))


def spread(b: Scalars, value: Value, shape: Shape) -> Value:
    """Broadcast as NumPy does."""
    if not value.type.is_tensor:
        return reshaped(b, value, shape)
    while value.type.rank < len(shape):
        value = b(tt.ExpandDims, value, axis=0)
    return value if value.type.shape == shape else b(tt.Broadcast, value, type=value.type.with_shape(shape))


def transposed(b: Scalars, value: Value, order: Sequence[int]) -> Value:
    return value if list(order) == sorted(order) else b(tt.Trans, value, order=tuple(order))


def resized(b: Scalars, value: Value, element: Type, is_signed: bool = True) -> Value:
    """Integers with another width, or floats with a greater one."""
    if value.type.element is element:
        return value
    kind: type[Op] = arith.ExtSI if is_signed else arith.ExtUI
    if element.is_float:
        kind = tt.FpToFp if value.type.element.bits <= 8 else arith.ExtF
    elif element.bits < value.type.element.bits:
        kind = arith.TruncI
    return b(kind, value, type=value.type.with_element(element))


def ramp(b: Scalars, shape: Shape, steps: Sequence[Int], start: Int = 0, element: Type = i64) -> Value:
    """The tensor whose element at the index (i, j, …) is start + i * steps[0] + j * steps[1] + …"""
    terms = []
    for dim, (size, step) in enumerate(zip(shape, steps, strict=True)):
        if size > 1 and not is_number(step, 0):
            term = resized(b, b(tt.MakeRange, start=0, end=size), element)
            if not is_number(step, 1):
                term = b(arith.MulI, term, spread(b, b.value(folded(step), element), (size,)))
            for axis in range(1, len(shape) - dim):
                term = b(tt.ExpandDims, term, axis=axis)
            terms.append(spread(b, term, shape))
    if not terms or not is_number(start, 0):
        terms.append(spread(b, b.value(start, element), shape))
    return reduce(lambda x, y: b(arith.AddI, x, y), terms)


def compared(b: Scalars, shape: Shape, dim: int, first: Int, predicate: str, bound: Int) -> Value:
    """The mask that compares `first` plus the index along `dim` with a bound."""
    positions = ramp(b, shape, [int(other == dim) for other in range(len(shape))], first)
    return b(arith.CmpI, positions, spread(b, b.value(bound, i64), shape), predicate=predicate)


def all_of(b: Scalars, masks: Sequence[Value]) -> Value:
    return reduce(lambda x, y: b(arith.AndI, x, y), masks)
