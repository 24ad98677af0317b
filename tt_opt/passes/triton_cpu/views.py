"""What a memref stands for. An access follows its memref back through all views, to a pointer or an array."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import NamedTuple, cast

from tt_opt.dialects import memref, triton_cpu
from tt_opt.dialects.builtin import Module, UnrealizedConversionCast
from tt_opt.dialects.memref import item_of, mixed, sizes_of
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import i64
from tt_opt.ir.vector_types import MemRefType
from tt_opt.passes.cpu.scalars import Int, Scalars, folded, is_number
from tt_opt.passes.triton_cpu.tensors import Rules
from tt_opt.passes.ttir import block_pointers
from tt_opt.passes.ttir.descriptor_parts import PartFinder
from tt_opt.passes.ttir.unbundle import Parts, unbundle

_MAX_BUFFER_ELEMENTS = 1 << 30


class View(NamedTuple):
    """The numbers are i64, and count elements."""

    base: Value
    offset: Int
    sizes: Sequence[Int]
    strides: Sequence[Int]

    def address(self, b: Scalars, indices: Sequence[Int] = ()) -> Value:
        return b.offset(self.base, b.add(self.offset, b.dot(indices, self.strides)))


def find_memory(module: Module) -> None:
    """Make each memref that is no view a cast of a pointer, or of a pointer with sizes and strides."""
    for allocation in module.find(memref.Allocation):
        size = prod(size or 0 for size in sizes_of(allocation.result))
        if not 0 < size <= _MAX_BUFFER_ELEMENTS or cast(MemRefType, allocation.result.type).strides is not None:
            raise allocation.error(f"a buffer must be dense, with a constant size from 1 to {_MAX_BUFFER_ELEMENTS}")
        b = Scalars.ahead_of(allocation)
        buffer = b.alloc(item_of(allocation.result), size)
        allocation.replace_with(b(triton_cpu.PtrToMemRef, buffer, type=allocation.result.type))
    unbundle(module, block_pointers.part_types, _open_block_pointer)
    finder = PartFinder(module)
    for op in module.find(triton_cpu.ExtractMemRef):
        if not finder.can_find(op.src):
            raise op.error("the address, the sizes and the strides of this descriptor are not known")
        parts = finder.find(op)
        op.replace_with(_array(Builder.before(op), op, [parts.base, *parts.shape, *parts.strides]))


def _array(b: Builder, op: Op, parts: Sequence[Value]) -> Value:
    return b(UnrealizedConversionCast, parts, type=op.result.type)


def _open_block_pointer(b: Builder, op: Op, parts_of: Parts) -> Sequence[Value]:
    if isinstance(op, triton_cpu.ExtractMemRef):
        return [_array(b, op, parts_of(op.src)[: 1 + 2 * len(sizes_of(op.result))])]
    if isinstance(op, triton_cpu.ExtractIndices):
        return parts_of(op.src)[-len(op.results) :]
    return block_pointers.lower(b, op, parts_of)


def view_of(b: Scalars, user: Op, value: Value) -> View:
    chain = [value]
    while isinstance(op := chain[-1].op, memref.View | memref.ExtractStridedMetadata):
        chain.append(op.operands[0])
    view = _whole(b, user, chain.pop())
    for link in reversed(chain):
        match op := link.op:
            case memref.SubView():
                view = _subview(b, op, view)
            case memref.ExpandShape():
                view = _expanded(b, op, view)
            case memref.CollapseShape():
                view = _collapsed(b, op, view)
            case memref.ExtractStridedMetadata():
                view = View(view.base, 0, [], [])
        view = _as_stated(op or user, view, cast(MemRefType, link.type))
    return view


def _as_stated(op: Op, view: View, type: MemRefType) -> View:
    """Where the type has a number, that counts, as it does in MLIR."""
    if type.sizes is None:
        return view
    if len(type.sizes) != len(view.sizes):
        raise op.error(f"a memref of {len(view.sizes)} dimensions cannot become {type}")

    def stated(known: Sequence[int | None], computed: Sequence[Int]) -> list[Int]:
        return [other if number is None else number for number, other in zip(known, computed)]

    strides = stated(type.strides, view.strides) if type.strides else view.strides
    return view._replace(sizes=stated(type.sizes, view.sizes), strides=strides)


def _whole(b: Scalars, user: Op, value: Value) -> View:
    op, type = value.op, cast(MemRefType, value.type)
    rank = len(sizes_of(value))
    if isinstance(op, UnrealizedConversionCast) and len(op.inputs) == 1 + 2 * rank and op.inputs[0].type.is_pointer:
        numbers = [b.resize(number, i64) for number in op.inputs[1:]]
        return _as_stated(op, View(b.reinterpret(op.inputs[0], type.item), 0, numbers[:rank], numbers[rank:]), type)
    if not isinstance(op, triton_cpu.PtrToMemRef):
        raise user.error("a memref cannot be compiled if it comes through a parameter, a loop, a branch or a select")
    sizes = _constants(op, sizes_of(value))
    strides = _dense(b, sizes, 1) if type.strides is None else _constants(op, type.strides)
    return View(b.reinterpret(op.src, type.item), _constants(op, [type.offset])[0], sizes, strides)


def _constants(op: Op, numbers: Sequence[int | None]) -> list[int]:
    if None in numbers:
        raise op.error(f"{op.name} needs constant sizes and strides, which {op.result.type} lacks")
    return cast(list[int], numbers)


def _dense(b: Scalars, sizes: Sequence[Int], last: Int) -> list[Int]:
    return [reduce(b.mul, sizes[dim + 1 :], last) for dim in range(len(sizes))]


def _subview(b: Scalars, op: memref.SubView, view: View) -> View:
    sizes = mixed(op, "sizes")
    strides = [b.mul(stride, step) for stride, step in zip(view.strides, mixed(op, "strides"))]
    # The index along a dimension of size 1 is 0, so it does not matter which of those are left out.
    kept: list[int] = []
    wanted = list(sizes_of(op.result))
    for dim in reversed(range(len(sizes))):
        if wanted and wanted[-1] == (sizes[dim] if isinstance(sizes[dim], int) else None):
            kept.insert(0, dim)
            wanted.pop()
        elif not is_number(sizes[dim], 1):
            raise op.error(f"the sizes of {op.name} are not those of {op.result.type}")
    offset = b.add(view.offset, b.dot(mixed(op, "offsets"), view.strides))
    return View(view.base, offset, [sizes[dim] for dim in kept], [strides[dim] for dim in kept])


def _expanded(b: Scalars, op: memref.ExpandShape, view: View) -> View:
    sizes, strides = mixed(op, "output_shape"), []
    for group, stride in zip(op.groups, view.strides):
        strides += _dense(b, [sizes[dim] for dim in group], stride)
    return view._replace(sizes=sizes, strides=strides or [1] * len(sizes))


def _collapsed(b: Scalars, op: memref.CollapseShape, view: View) -> View:
    """A group must be contiguous, so it has the stride of its last dimension of more than one element."""
    sizes, strides = [], []
    for group in op.groups:
        size, stride = view.sizes[group[0]], view.strides[group[0]]
        for dim in group[1:]:
            size = b.mul(size, view.sizes[dim])
            stride = b.select(b.compare("eq", view.sizes[dim], 1), stride, view.strides[dim], i64)
        sizes.append(size)
        strides.append(stride)
    return view._replace(sizes=sizes, strides=strides)


def static_shape(user: Op, view: View) -> tuple[int, ...]:
    shape = tuple(size for size in map(folded, view.sizes) if isinstance(size, int) and size.bit_count() == 1)
    if len(shape) != len(view.sizes):
        raise user.error(f"{user.name} needs a memref whose sizes are constant powers of two")
    return shape


def _metadata(b: Scalars, op: memref.ExtractStridedMetadata) -> None:
    view = view_of(b, op, op.src)
    for result, number in zip(op.results[1:], [view.offset, *view.sizes, *view.strides]):
        result.replace_uses(b.value(number, i64))


RULES: Rules = {
    memref.ExtractStridedMetadata: _metadata,
    memref.Dealloc: lambda b, op: [],  # A program's buffers go when it ends.
    memref.Prefetch: lambda b, op: [],  # --stream-memory makes its own.
}
