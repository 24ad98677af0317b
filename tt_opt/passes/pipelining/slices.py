"""Cutting tensors and buffers into equal parts along one dimension."""

from tt_opt.analysis.layouts import layout_of, linear_encoding
from tt_opt.dialects import arith, tt, ttg
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ELEMENTWISE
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
        bases_with_bit = sum(bool(base & bit) for bases in layout.inputs.values() for base in bases)
        if bit not in layout.register or bases_with_bit > 1:
            break
        width = bit
    return width


def _column_pieces(b: Builder, tensor: Value, width: int) -> list[Value]:
    """From left to right. Down to `narrowest_in_registers` this only renames registers."""
    pieces = [tensor]
    while pieces[0].type.shape[-1] > width:
        pieces = [half for piece in pieces for half in _halves(b, piece)]
    return pieces


def pointwise_recipe(value: Value, user: Op, width: int) -> list[Op]:
    """The ops, last first, that make `value` for `user` alone and could do so `width` columns at a time."""
    recipe: list[Op] = []
    wanted = {value}
    for op in user.preceding():
        is_wanted = len(op.results) == 1 and op.result in wanted
        is_private = is_wanted and all(other is user or other in recipe for other in op.result.users)
        if is_private and (isinstance(op, ttg.LocalLoad) or is_pointwise(op, width)):
            recipe.append(op)
            wanted.update(operand for operand in op.operands if operand.type.is_tensor)
    return recipe


def is_pointwise(op: Op, width: int) -> bool:
    keeps_places = (
        op.traits & ELEMENTWISE and op.attrs.get("packed_element", 1) == 1 or isinstance(op, ttg.ConvertLayout)
    )
    types = [value.type for value in (*op.operands, op.result) if value.type.is_tensor]
    return bool(keeps_places) and not op.effects() and all(narrowest_in_registers(type) <= width for type in types)


class ColumnSlices:
    """Computes tensors slice by slice: what `recipe` makes is made again for each slice, and the rest is cut up."""

    def __init__(self, b: Builder, recipe: list[Op], width: int) -> None:
        self.b, self.recipe, self.width = b, recipe, width
        self._pieces: dict[Value, list[Value]] = {}
        self._made: dict[tuple[Value, int], Value] = {}

    def part(self, value: Value, index: int) -> Value:
        if not value.type.is_tensor or value.type.shape[-1] in (1, self.width):
            return value
        if (value, index) not in self._made:
            self._made[value, index] = self._make(value, index)
        return self._made[value, index]

    def _make(self, value: Value, index: int) -> Value:
        b, op, last = self.b, value.op, value.type.rank - 1
        type = value.type.replace(shape=narrowed(value.type.shape, last, self.width))
        if isinstance(op, ttg.LocalLoad) and op in self.recipe:
            return b.rebuild(
                op, [buffer_slice(b, op.src, last, index * self.width, self.width), *op.operands[1:]], [type]
            ).result
        if op and (op in self.recipe or isinstance(op, tt.Splat) or arith.constant_value(value) is not None):
            return b.rebuild(op, [self.part(operand, index) for operand in op.operands], [type]).result
        if value not in self._pieces:
            self._pieces[value] = _column_pieces(b, value, self.width)
        return b(ttg.ConvertLayout, self._pieces[value][index], type=type)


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
