"""Cutting tensors and buffers into equal parts along one dimension."""

from tt_opt.analysis.layouts import layout_of, linear_encoding
from tt_opt.dialects import tt, ttg
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value
from tt_opt.ir.types import MemDescType, Shape, Type
from tt_opt.layout import LinearLayout


def narrowed(shape: Shape, dim: int, width: int) -> Shape:
    return (*shape[:dim], width, *shape[dim + 1 :])


def buffer_slice(b: Builder, buffer: Value, dim: int, start: int, width: int) -> Value:
    type = buffer.type
    assert isinstance(type, MemDescType)
    part = type.replace(shape=narrowed(type.shape, dim, width), alloc_shape=type.alloc_shape or type.shape)
    return b(ttg.MemDescSubslice, buffer, offsets=narrowed((0,) * type.rank, dim, start), type=part)


def narrowest_in_registers(type: Type) -> int:
    """The fewest columns into which a tensor can be cut without moving anything between threads."""
    layout, width = layout_of(type), type.shape[-1]
    while width > 1:
        bit = width // 2
        if (
            bit not in layout.register
            or sum(bool(base & bit) for bases in layout.inputs.values() for base in bases) > 1
        ):
            break
        width = bit
    return width


def column_pieces(b: Builder, tensor: Value, width: int) -> list[Value]:
    """From left to right. Down to `narrowest_in_registers` this only renames registers."""
    pieces = [tensor]
    while pieces[0].type.shape[-1] > width:
        pieces = [half for piece in pieces for half in _halves(b, piece)]
    return pieces


def _halves(b: Builder, tensor: Value) -> list[Value]:
    *rows, columns = tensor.type.shape
    rank = len(rows)

    def laid_out(layout: LinearLayout) -> Type:
        return tensor.type.with_shape(layout.shape, linear_encoding(layout))

    paired = layout_of(tensor.type).reshape((*rows, 2, columns // 2))
    order = (*range(rank), rank + 1, rank)
    swapped = paired.transpose(order)
    side_by_side = b(tt.Trans, b(tt.Reshape, tensor, type=laid_out(paired)), order=order, type=laid_out(swapped))
    half = laid_out(swapped.drop_dim(rank + 1).without_repeated_registers())
    return b.create(tt.Split, side_by_side, types=[half, half]).results
