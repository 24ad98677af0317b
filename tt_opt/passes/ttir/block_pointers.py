"""Rewriting block pointers into tensors of pointers with masks.

    %p = tt.make_tensor_ptr %base, [%n], [%s], [%at]            %i = %at + arange(64)
    tt.load %p {boundaryCheck = [0]}                     =>     tt.load %base + %i * %s, 0 <= %i < %n, 0

This is the definition of a block pointer, computed in 64 bits as that is. Where one passes through a loop, a branch or
a call, its numbers pass in its place.
"""

from collections.abc import Sequence

from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import PointerType, Type, i64, pointee
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.passes.ttir.unbundle import Parts, unbundle
from tt_opt.passes.ttir.windows import counted_from, padding, window
from tt_opt.targets.options import Options


@register_pass("rewrite-tensor-pointer", aliases=("triton-rewrite-tensor-pointer",))
def run(module: Module, options: Options) -> None:
    """Turn block pointers into tensors of pointers with masks."""
    if unbundle(module, part_types, lower):
        canonicalize(module)


def part_types(type: Type) -> Sequence[Type]:
    """The base, then extents, strides and offsets."""
    if not isinstance(type, PointerType) or not type.pointee.is_tensor:
        return ()
    return [type.replace(pointee=type.pointee.element), *[i64] * (3 * type.pointee.rank)]


def lower(b: Builder, op: Op, parts_of: Parts) -> Sequence[Value]:
    def wide(values: list[Value]) -> list[Value]:
        return [value if value.type is i64 else b(arith.ExtSI, value, type=i64) for value in values]

    if isinstance(op, tt.MakeTensorPtr):
        return [op.base, *wide(op.operands[1:])]
    if not isinstance(op, tt.Advance | tt.Load | tt.Store):
        raise op.error(f"{op.name} cannot take or give a block pointer; only loads, stores and tt.advance can")
    block = pointee(op.ptr.type)
    if block.encoding:
        raise op.error("block pointers must be rewritten before layouts are chosen")
    base, *numbers = parts_of(op.ptr)
    extents, strides, offsets = (numbers[i * block.rank : (i + 1) * block.rank] for i in range(3))
    if isinstance(op, tt.Advance):
        return [base, *extents, *strides, *(b(arith.AddI, x, y) for x, y in zip(offsets, wide(op.offsets)))]
    indices = [counted_from(b, offset, size) for offset, size in zip(offsets, block.shape)]
    pointers, mask = window(b, base, extents, strides, indices, op.boundary_check)
    if isinstance(op, tt.Store):
        access: Op = b.create(tt.Store, pointers, op.value, mask)
    else:
        access = b.create(tt.Load, pointers, mask, padding(b, block, op.padding == "nan") if mask else None)
    access.attrs = {name: value for name, value in op.attrs.items() if name not in ("boundaryCheck", "padding")}
    return access.results
