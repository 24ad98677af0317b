"""Loads and stores. Each is of a pointer plus a tensor of offsets, under a mask."""

from collections.abc import Sequence

from tt_opt.dialects import memref, triton_cpu, tt, vector, x86
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Shape, Type, i1, pointee
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.scalars import Int, Scalars, is_number
from tt_opt.passes.triton_cpu.arithmetic import converted
from tt_opt.passes.triton_cpu.tensors import Rules, all_of, compared, ramp, reshaped, resized, spread, transposed
from tt_opt.passes.triton_cpu.views import static_shape, view_of

Place = tuple[Value, Value]  # A pointer, and offsets from it.


def load(b: Scalars, place: Place, mask: Value | None = None, other: Value | None = None) -> Value:
    """Later passes know a buffer by the scalar pointer in an access's formula, so a buffer gets no tensor of them."""
    start, offsets = place
    if memory_of(start) is None:
        return b(tt.Load, _pointers(b, place), mask, other)

    def element(inner: Scalars, index: list[Value]) -> Value:
        masking = [inner.extract(operand, index) for operand in (mask, other) if operand]
        return inner(tt.Load, inner.offset(start, inner.extract(offsets, index)), *masking)

    return b.generate(offsets.type.with_element(pointee(start.type)), element)


def store(b: Scalars, place: Place, value: Value, mask: Value | None = None) -> list[Value]:
    start, offsets = place
    if memory_of(start) is None or not value.type.is_tensor:
        b.store(_pointers(b, place), value, mask)
    else:
        body = b.nest(value.type.shape)
        offset, *data = (body.extract(operand, body.args) for operand in (offsets, value, mask) if operand)
        body.store(body.offset(start, offset), *data)
    return []


def _pointers(b: Scalars, place: Place) -> Value:
    start, offsets = place
    return b(tt.AddPtr, spread(b, start, offsets.type.shape), offsets)


def _start(b: Scalars, op: memref.Access) -> tuple[Value, Sequence[Int]]:
    """The address of the first element, and the memref's strides."""
    view = view_of(b, op, op.base)
    if isinstance(op, vector.VectorAccess) and pointee(view.base.type) is i1 and memory_of(view.base) is None:
        raise op.error("a vector of i1 has a bit for each element in memory, which cannot be compiled; use i8")
    return view.address(b, op.indices), view.strides


def _block(b: Scalars, op: memref.Access, shape: Shape) -> Place:
    """Along the memref's last dimensions. One without any counts as a row."""
    start, strides = _start(b, op)
    strides = list(strides or [1])
    if len(shape) > len(strides):
        raise op.error(f"the vector of {op.name} has more dimensions than its memref")
    return start, ramp(b, shape, strides[len(strides) - len(shape) :])


def _tile(b: Scalars, op: x86.TileAccess, shape: Shape) -> Place:
    start, strides = _start(b, op)
    return start, ramp(b, shape, [op.stride or strides[-2], 1])


def _scattered(b: Scalars, op: vector.Gather | vector.Scatter) -> Place:
    start, strides = _start(b, op)
    if strides and not is_number(strides[-1], 1):
        raise op.error(f"{op.name} needs a memref whose last stride is 1")
    return start, op.offsets


def _transferred(b: Scalars, op: vector.Transfer, shape: Shape) -> tuple[Place, Value | None]:
    """The place and the mask. As for a descriptor, negative indices are out of bounds too."""
    start, strides = _start(b, op)
    sizes, dims = view_of(b, op, op.base).sizes, op.dimensions(shape)
    masks = [_transfer_mask(b, op.mask, dims, shape)] if op.mask else []
    for own, (dim, is_in_bounds) in enumerate(zip(dims, op.promises(shape))):
        if dim is not None and not is_in_bounds:
            first, size = op.indices[dim], sizes[dim]
            if not is_number(first, 0):
                masks.append(compared(b, shape, own, first, "sge", 0))
            if not (is_number(first, 0) and is_number(size, shape[own])):
                masks.append(compared(b, shape, own, first, "slt", size))
    offsets = ramp(b, shape, [0 if dim is None else strides[dim] for dim in dims])
    return (start, offsets), all_of(b, masks) if masks else None


def _transfer_mask(b: Scalars, mask: Value, dims: Sequence[int | None], shape: Shape) -> Value:
    """It is given in the order of the memref's dimensions, without those along which the vector is repeated."""
    used = [dim for dim in dims if dim is not None]
    mask = transposed(b, mask, [sorted(used).index(dim) for dim in used])
    return spread(b, reshaped(b, mask, tuple(1 if dim is None else size for dim, size in zip(dims, shape))), shape)


def _transfer_read(b: Scalars, op: vector.TransferRead) -> list[Value]:
    shape = op.result.type.shape
    place, mask = _transferred(b, op, shape)
    return [load(b, place, mask, spread(b, op.padding, shape) if mask else None)]


def _transfer_write(b: Scalars, op: vector.TransferWrite) -> list[Value]:
    place, mask = _transferred(b, op, op.value.type.shape)
    return store(b, place, op.value, mask)


def _whole(b: Scalars, op: Op, buffer: Value) -> Place:
    view = view_of(b, op, buffer)
    return view.address(b), ramp(b, static_shape(op, view), view.strides)


def _store_whole(b: Scalars, op: triton_cpu.Store) -> list[Value]:
    type: Type = op.src.type.with_element(memref.item_of(op.dst))
    return store(b, _whole(b, op, op.dst), converted(b, op, op.src, type))


def _print(b: Scalars, op: triton_cpu.Print) -> list[Value]:
    values = [load(b, _whole(b, op, x)) if memref.ANY_MEMREF.allows(x.type) else x for x in op.values]
    return b.create(tt.Print, values, prefix=op.prefix, hex=op.hex, is_signed=op.is_signed).results


def _widening_load(b: Scalars, op: x86.WideningLoad) -> list[Value]:
    type = op.result.type
    place = view_of(b, op, op.base).address(b), ramp(b, type.shape, [op.step], op.first)
    return [resized(b, load(b, place), type.element)]


RULES: Rules = {
    memref.Load: lambda b, op: [b.load(_start(b, op)[0])],
    memref.Store: lambda b, op: b.create(tt.Store, _start(b, op)[0], op.value).results,
    vector.Load: lambda b, op: [load(b, _block(b, op, op.result.type.shape))],
    vector.Store: lambda b, op: store(b, _block(b, op, op.value.type.shape), op.value),
    vector.MaskedLoad: lambda b, op: [load(b, _block(b, op, op.mask.type.shape), op.mask, op.other)],
    vector.MaskedStore: lambda b, op: store(b, _block(b, op, op.mask.type.shape), op.value, op.mask),
    vector.Gather: lambda b, op: [load(b, _scattered(b, op), op.mask, op.other)],
    vector.Scatter: lambda b, op: store(b, _scattered(b, op), op.value, op.mask),
    vector.TransferRead: _transfer_read,
    vector.TransferWrite: _transfer_write,
    triton_cpu.Load: lambda b, op: [converted(b, op, load(b, _whole(b, op, op.src)), op.result.type)],
    triton_cpu.Store: _store_whole,
    triton_cpu.Print: _print,
    x86.TileLoad: lambda b, op: [load(b, _tile(b, op, op.result.type.shape))],
    x86.TileStore: lambda b, op: store(b, _tile(b, op, op.value.type.shape), op.value),
    x86.WideningLoad: _widening_load,
}
