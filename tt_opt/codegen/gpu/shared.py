"""Moving tensors between registers and shared memory, and views of shared memory."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from tt_opt.analysis.layouts import Padding, buffer_bytes, layout_of, padding_of, with_padding
from tt_opt.analysis.shared_access import VECTOR_BYTES, SharedAccess, plan_access
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.words import bytes_of
from tt_opt.dialects import ttg
from tt_opt.ir.core import Op, Value
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import all_combinations, log2, union


class View(NamedTuple):
    """A buffer at run time. `twist` is XORed into the byte offset of each element."""

    layout: LinearLayout
    address: str
    twist: str = "0"
    padding: Padding = ()
    twist_bits: int = -1  # Those that a twist which is no constant may have.


class Piece(NamedTuple):
    """What one instruction moves."""

    registers: list[int]
    address: str
    offset: int
    cta: str | None  # Set if the data may be in another CTA.


def view_of(e: Emitter, buffer: Value) -> View:
    address, twist = e[buffer]
    return View(layout_of(buffer.type), address, twist, padding_of(buffer.type))


def slice_at(e: Emitter, view: View, slices: LinearLayout, index: str, size: int) -> View:
    """The view from the corner of a slice on. The register bases of `slices` lead from one corner to the others."""
    offsets = [view.layout.offset_span.solve(base) * size for base in within(slices, view).register]
    twist = e.xor(view.twist, e.linear(offsets, index))
    return view._replace(twist=twist, twist_bits=_bits_of_twist(view) | union(offsets))


def _bits_of_twist(view: View) -> int:
    return int(view.twist) if view.twist.isdigit() else view.twist_bits


def origin_of(e: Emitter, buffer: Value) -> str:
    """The address of its first element, in shared or in tensor memory."""
    address, twist = e[buffer]
    return e.add(address, past_padding(e, padding_of(buffer.type), twist))


def past_padding(e: Emitter, padding: Padding, offset: str) -> str:
    """Where the byte at an offset is, once the gaps before it are counted."""
    return reduce(e.add, [e.times(e.binary("lshr", offset, log2(every)), gap) for every, gap in padding], offset)


def access_to(view: View, layout: LinearLayout, size: int, matrices: bool, is_store: bool = False) -> SharedAccess:
    """No vector spans a gap, or is misaligned by one. What follows the end of a small buffer is in the next CTA."""
    widest = min([VECTOR_BYTES, *(length & -length for pair in view.padding for length in pair)])
    place, matrices = view.layout.offset_span.solve, matrices and widest == VECTOR_BYTES
    access = plan_access(layout, place, size, matrices=matrices, is_store=is_store)
    if access.kind != "vector":
        return access
    run = access.registers[: min(len(view.layout.offset), log2(widest // size))]
    return access._replace(registers=run, run_bytes=size << len(run))


def within(layout: LinearLayout, view: View) -> LinearLayout:
    """A tensor's layout, with its elements named as in the buffer that it may be only a corner of."""
    padding = (0,) * (len(view.layout.shape) - len(layout.shape))
    if layout.shape == view.layout.shape:
        return layout
    return layout.remap(view.layout.shape, lambda coords: (*padding, *coords)[-len(view.layout.shape) :])


def register_groups(layout: LinearLayout, together: Sequence[int]) -> Iterator[tuple[list[int], int]]:
    """The registers, in groups that differ by the bases `together`, each with its first element."""
    inner = all_combinations(1 << layout.register.index(base) for base in together)
    outer = all_combinations(1 << bit for bit, base in enumerate(layout.register) if base not in together)
    return (([first | index for index in inner], layout.register_elements[first]) for first in outer)


def pieces(e: Emitter, layout: LinearLayout, view: View, access: SharedAccess, size: int) -> Iterator[Piece]:
    """An address is `f(thread) ^ constant`. The part of the constant that `f` never touches becomes an offset."""
    place, bits = view.layout.offset_span.solve, len(view.layout.offset)
    blocks = [ours ^ theirs for ours, theirs in zip(layout.block, view.layout.block or [0] * len(layout.block))]
    places = [place(base) for base in (*access.lanes, *layout.warp, *blocks)]
    local = (1 << bits) - 1
    is_remote = any(at > local for at in (*places, *map(place, layout.register)))
    by_thread = [(at & local) * size for at in places]
    moving = union(by_thread) | (_bits_of_twist(view) & (size << bits) - 1)
    mine = e.xor(e.linear(by_thread, e.position()), view.twist)
    for registers, element in register_groups(layout, access.registers):
        at = place(element)
        offset, cta = (at & local) * size, None
        if is_remote:
            cta = e.xor(e.xor(e.cta_rank(), e.linear([at >> bits for at in places], e.position())), at >> bits)
        address = e.add(view.address, past_padding(e, view.padding, e.xor(mine, offset & moving)))
        yield Piece(registers, address, with_padding(offset & ~moving, view.padding), cta)


def store_tensor(e: Emitter, layout: LinearLayout, type: str, values: Values, view: View) -> None:
    """Of the threads in a CTA that hold the same elements, one stores them."""
    size, layout = bytes_of(type), within(layout, view)
    matrices = e.gpu.has_stmatrix and not reaches_other_ctas(layout, view.layout)
    access = access_to(view, layout, size, matrices, is_store=True)
    condition = e.acts_in_cta(layout)
    for piece in pieces(e, layout, view, access, size):
        words = e.pack(type, [values[index] for index in piece.registers])
        if piece.cta:
            e.store_in_cta(piece.cta, piece.address, piece.offset, access.run_bytes, words, condition)
        elif access.kind == "vector":
            e.store_shared(piece.address, piece.offset, access.run_bytes, words, condition)
        else:
            e.store_matrices(access, piece.address, piece.offset, words, condition)


def load_tensor(e: Emitter, layout: LinearLayout, type: str, view: View) -> Values:
    size, layout = bytes_of(type), within(layout, view)
    matrices = e.gpu.has_ldmatrix and not reaches_other_ctas(layout, view.layout)
    access = access_to(view, layout, size, matrices)
    values = [""] * len(layout.register_elements)
    for piece in pieces(e, layout, view, access, size):
        if access.kind == "vector":
            words = e.load_shared(piece.address, piece.offset, access.run_bytes, piece.cta)
        else:
            words = e.load_matrices(access, piece.address, piece.offset, len(piece.registers) * size // 4)
        for index, value in zip(piece.registers, e.unpack(type, words, len(piece.registers))):
            values[index] = value
    return values


def reaches_other_ctas(layout: LinearLayout, shared: LinearLayout) -> bool:
    moves = [ours ^ theirs for ours, theirs in zip(layout.block, shared.block)]
    elements = (*layout.register, *layout.thread, *moves)
    return bool(shared.block) and any(shared.offset_span.solve(base) >> len(shared.offset) for base in elements)


def _store(e: Emitter, op: Op, tensor: Value, view: View) -> None:
    layout = e.layout(tensor.type)
    with e.cluster_barriers_around(op, reaches_other_ctas(within(layout, view), view.layout)):
        store_tensor(e, layout, e.spell(tensor.type), e[tensor], view)


@lowers(ttg.LocalAlloc)
def _allocate(e: Emitter, op: ttg.LocalAlloc) -> Values:
    address = e.shared_address(op)
    if op.src:
        _store(e, op, op.src, View(layout_of(op.result.type), address, padding=padding_of(op.result.type)))
    return [address, "0"]


@lowers(ttg.LocalDealloc)
def _free(e: Emitter, op: ttg.LocalDealloc) -> None:
    """It has already told the allocator all it has to say."""


@lowers(ttg.LocalStore)
def _local_store(e: Emitter, op: ttg.LocalStore) -> None:
    _store(e, op, op.src, view_of(e, op.dst))


@lowers(ttg.LocalLoad)
def _local_load(e: Emitter, op: ttg.LocalLoad) -> Values:
    layout, view = e.layout(op.result.type), view_of(e, op.src)
    with e.cluster_barriers_around(op, reaches_other_ctas(within(layout, view), view.layout)):
        return load_tensor(e, layout, e.spell(op.result.type), view)


@lowers(ttg.MemDescIndex)
def _slot(e: Emitter, op: ttg.MemDescIndex) -> Values:
    address, twist = e[op.src]
    index = e.resize(e.spell(op.index.type), e.scalar(op.index), "i32")
    return [e.add(address, e.times(index, buffer_bytes(op.result.type))), twist]


@lowers(ttg.MemDescSubslice)
def _slice(e: Emitter, op: ttg.MemDescSubslice) -> Values:
    """Where the slice's start shares address bits with its elements, as under a swizzle, it cannot be added."""
    (address, twist), whole, size = e[op.src], layout_of(op.result.type), op.result.type.element_bytes
    rank, padding = len(whole.shape), padding_of(op.result.type)
    corner, shape = op.offsets[-rank:], op.result.type.shape[-rank:]
    if any(start % length for start, length in zip(corner, shape)):
        raise op.error("a slice of shared memory must start at a multiple of its size")
    start = whole.offset_span.solve(whole.element(corner))
    if start >> len(whole.offset):
        raise op.error("a slice of shared memory must not start in another CTA")
    if op.offsets[:-rank]:
        address = e.add(address, op.offsets[0] * with_padding(size << len(whole.offset), padding))
    steps = [step for dim in range(rank) for step in whole.steps_along(dim)[: shape[dim].bit_length() - 1]]
    moving = union(map(whole.offset_span.solve, steps)) if twist == "0" else -1
    is_swizzled = any(base & (base - 1) for base in whole.offset)
    added = 0 if is_swizzled or padding else start & ~moving
    return [e.add(address, added * size), e.xor(twist, (start ^ added) * size)]


@lowers(ttg.MemDescTrans, ttg.MemDescReshape, ttg.MemDescReinterpret)
def _same_bytes(e: Emitter, op: ttg.MemDescView) -> Values:
    padding = padding_of(op.src.type)
    if isinstance(op, ttg.MemDescTrans) or (padding and padding == padding_of(op.result.type)):
        return e[op.src]
    return [origin_of(e, op.src), "0"]
