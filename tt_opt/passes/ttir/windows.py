"""The pointers and the mask of a block inside a strided array."""

import math
from collections.abc import Collection, Sequence
from functools import reduce

from tt_opt.dialects import arith, tt
from tt_opt.dialects.arith import constant
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value
from tt_opt.ir.types import Shape, Type, i64


def counted_from(b: Builder, start: Value, size: int) -> Value:
    """start, start + 1, … in the type of `start`."""
    steps = _widened(b, b(tt.MakeRange, start=0, end=size), start.type)
    return b(arith.AddI, _spread(b, start, (size,)), steps)


def window(
    b: Builder,
    base: Value,
    extents: Sequence[Value],
    strides: Sequence[Value],
    indices: Sequence[Value],
    checked: Collection[int],
) -> tuple[Value, Value | None]:
    """`indices` has a 1-D tensor for each dimension of the block, after a scalar for each that the block lacks."""
    shape = tuple(index.type.size for index in indices if index.type.is_tensor)
    pointer, masks = base, []
    for dim, (extent, stride, index) in enumerate(zip(extents, strides, indices, strict=True)):
        if index.type.is_tensor:
            own = dim - (len(indices) - len(shape))
            for axis in [axis for axis in range(len(shape)) if axis != own]:
                index = b(tt.ExpandDims, index, axis=axis)
        offset = b(arith.MulI, _widened(b, index, i64), _spread(b, _widened(b, stride, i64), index.type.shape))
        both = tuple(map(max, pointer.type.shape or index.type.shape, index.type.shape))
        pointer = b(tt.AddPtr, _spread(b, pointer, both), _spread(b, offset, both))
        if dim in checked:
            index = _widened(b, index, extent.type)
            limit = _spread(b, _widened(b, extent, index.type.element), index.type.shape)
            is_past_start = b(arith.CmpI, index, constant(b, 0, index.type), predicate="sge")
            inside = b(arith.AndI, is_past_start, b(arith.CmpI, index, limit, predicate="slt"))
            masks.append(_spread(b, inside, shape))
    return pointer, reduce(lambda x, y: b(arith.AndI, x, y), masks) if masks else None


def padding(b: Builder, type: Type, is_nan: bool) -> Value:
    return constant(b, math.nan if is_nan and type.element.is_float else 0, type)


def _widened(b: Builder, value: Value, element: Type) -> Value:
    is_narrower = value.type.element.bits < element.bits
    return b(arith.ExtSI, value, type=value.type.with_element(element)) if is_narrower else value


def _spread(b: Builder, value: Value, shape: Shape) -> Value:
    if value.type.shape == shape:
        return value
    return b(tt.Broadcast if value.type.is_tensor else tt.Splat, value, type=value.type.with_shape(shape))
