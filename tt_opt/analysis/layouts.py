"""What each encoding means, as a linear layout."""

from functools import cache, singledispatch
from math import prod

from tt_opt.analysis import amd_layouts
from tt_opt.dialects import encodings as enc
from tt_opt.ir.types import Encoding, MemDescType, Shape, Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import powers_of_two
from tt_opt.layout.tiling import Tiling, shape_per_cta

TMA_BOX_LIMIT = 256  # Elements along one dimension.
SWIZZLE_ROWS = 8

Padding = tuple[tuple[int, int], ...]  # After every so many bytes, so many unused ones. A linear layout leaves it out.


class UnsupportedEncoding(ValueError):
    """An encoding that can be read and printed, but has no linear layout here."""


@cache
def to_linear(encoding: Encoding, shape: Shape) -> LinearLayout:
    """A distributed layout never holds an element in two registers of one thread."""
    layout = _meaning(encoding, shape)
    return layout.without_repeated_registers() if layout.register else layout


@cache
def with_repeated_registers(encoding: Encoding, shape: Shape) -> LinearLayout:
    """The layout as Triton's verifier compares it: a thread's run that overshoots the shape keeps its registers."""
    if isinstance(encoding, enc.Linear):  # Registers that a smaller shape makes copies of others do go.
        inside = [base for base in encoding.register if all(coord < size for coord, size in zip(base, shape))]
        return _meaning(encoding.replace(register=tuple(inside)), shape)
    return to_linear(encoding, shape) if isinstance(encoding, enc.Slice) else _meaning(encoding, shape)


@cache
def layout_of(type: Type) -> LinearLayout:
    """For a slice of shared memory, the layout of the whole buffer. For a circular buffer, that of one slot."""
    assert type.encoding is not None, f"{type} has no encoding"
    if not isinstance(type, MemDescType):
        return to_linear(type.encoding, type.shape)
    rank = encoding_rank(type.encoding) or type.rank - bool(type.shape[0] & (type.shape[0] - 1))
    return to_linear(type.encoding, (type.alloc_shape or type.shape)[-min(rank, type.rank) :])


def linear_encoding(layout: LinearLayout) -> enc.Linear:
    register, lane, warp, block = (
        tuple(map(layout.coords, layout[name])) for name in ("register", "lane", "warp", "block")
    )
    return enc.Linear(register, lane, warp, block)


def encoding_rank(encoding: Encoding) -> int | None:
    """The rank of the tensors that a shared encoding is for, if it says."""
    if isinstance(encoding, enc.SwizzledShared | enc.AmdRotatingShared):
        return len(encoding.order)
    if isinstance(encoding, enc.PaddedShared) and encoding.order:
        return len(encoding.order)
    if isinstance(encoding, enc.NvmmaShared) and encoding.transposed:
        return encoding.rank
    bases = (*getattr(encoding, "offset", ()), *getattr(encoding, "cga", ()))
    return len(bases[0]) if bases else None


def cuts_swizzle(buffer: Type, part: Shape) -> bool:
    """Whether the parts of this shape differ in more than where they start."""
    layout = layout_of(buffer)
    sizes = part[-len(layout.shape) :]
    steps = [step for dim, size in enumerate(sizes) for step in layout.steps_along(dim)[size.bit_length() - 1 :]]
    return any(layout.offset_span.solve(step).bit_count() > 1 for step in steps)


def copying_ctas(type: Type) -> int:
    """The bits of a CTA's rank that lead to another copy of the same elements."""
    return sum(1 << bit for bit, base in enumerate(layout_of(type).block) if not base)


def padding_of(type: Type) -> Padding:
    encoding, size = type.encoding, type.element_bytes
    if not isinstance(encoding, enc.PaddedShared):
        return ()
    return tuple((interval * size, gap * size) for interval, gap in zip(encoding.intervals, encoding.paddings))


def with_padding(offset_bytes: int, padding: Padding) -> int:
    return offset_bytes + sum(offset_bytes // interval * gap for interval, gap in padding)


def buffer_bytes(type: Type) -> int:
    """What a buffer in shared memory takes, or a circular buffer of them."""
    layout = layout_of(type)
    slots = prod(type.shape[: type.rank - len(layout.shape)])
    return slots * with_padding(type.element_bytes << len(layout.offset), padding_of(type))


def tma_box(encoding: enc.NvmmaShared, shape: Shape) -> Shape:
    """The part of a buffer that one TMA instruction moves. With `fp4_padded` it counts the bytes that hold data."""
    box = [min(size, TMA_BOX_LIMIT) for size in shape_per_cta(shape, encoding.cga)]
    if encoding.swizzling_byte_width:
        box[0 if encoding.transposed else -1] = _swizzle_columns(encoding) >> encoding.fp4_padded
    return tuple(box)


def _row_major(rank: int) -> list[int]:
    return list(reversed(range(rank)))


@singledispatch
def _meaning(encoding: Encoding, shape: Shape) -> LinearLayout:
    raise UnsupportedEncoding(f"the layout #{encoding.name} is not supported")


@_meaning.register
def _(encoding: enc.Blocked, shape: Shape) -> LinearLayout:
    return _blocked(encoding, shape, None)


def _blocked(encoding: enc.Blocked, shape: Shape, k_dim: int | None) -> LinearLayout:
    """With `k_dim`, an operand of a dot by FMA: every thread holds all of K."""
    run = [shape[dim] if dim == k_dim else size for dim, size in enumerate(encoding.size_per_thread)]
    tile = Tiling(len(shape)).grow_all("register", run, encoding.order)
    tile.grow_all("lane", encoding.threads_per_warp, encoding.order, k_dim)
    tile.grow_all("warp", encoding.warps_per_cta, encoding.order, k_dim)
    return tile.fit(shape, "register", encoding.order, _unsplit(encoding.cga, k_dim))


def _unsplit(cga: enc.Bases, dim: int | None) -> enc.Bases:
    return tuple(tuple(0 if at == dim else tiles for at, tiles in enumerate(base)) for base in cga)


@_meaning.register
def _(encoding: enc.Slice, shape: Shape) -> LinearLayout:
    return to_linear(encoding.parent, (*shape[: encoding.dim], 1, *shape[encoding.dim :])).reshape(shape)


@_meaning.register
def _(encoding: enc.Linear, shape: Shape) -> LinearLayout:
    tile = Tiling(len(shape), ("register", "lane", "warp", "block"))
    for name in tile.bases:
        for base in getattr(encoding, name):
            tile.add(name, base)
    return tile.fit(shape, "register", _row_major(len(shape)))


def _mma_fragment(rank: int, run: int, inner: int, outer: int, inner_size: int, outer_size: int) -> Tiling:
    """All fragments of `mma.sync` and `wgmma`: four lanes with a run each along `inner`, eight lanes along `outer`."""
    tile = Tiling(rank).grow("register", inner, run).grow("lane", inner, 4).grow("lane", outer, 8)
    return tile.grow("register", outer, outer_size // 8).grow("register", inner, inner_size // (4 * run))


def _mma_warp_order(mma: enc.NvidiaMma, rank: int) -> list[int]:
    """The four warps of a warp group lie along M."""
    order = _row_major(rank)
    return [order[1], order[0], *order[2:]] if mma.version_major == 3 else order


@_meaning.register
def _(mma: enc.NvidiaMma, shape: Shape) -> LinearLayout:
    rank = len(shape)
    rows, columns = mma.instr_shape[:2] if mma.version_major == 3 else mma.instr_shape[-2:]
    tile = _mma_fragment(rank, 2, -1, -2, columns, rows).grow_all("warp", mma.warps_per_cta, _mma_warp_order(mma, rank))
    return tile.fit(shape, "register", _row_major(rank), mma.cga)


@_meaning.register
def _(encoding: enc.DotOperand, shape: Shape) -> LinearLayout:
    return _operand_meaning(encoding.parent, encoding, shape)


@singledispatch
def _operand_meaning(parent: Encoding, operand: enc.DotOperand, shape: Shape) -> LinearLayout:
    raise UnsupportedEncoding(f"an operand of a dot with the layout #{parent.name} is not supported")


@_operand_meaning.register
def _(parent: enc.Blocked, operand: enc.DotOperand, shape: Shape) -> LinearLayout:
    return _blocked(parent, shape, len(shape) - 1 - operand.op_idx)


@_operand_meaning.register
def _(mma: enc.NvidiaMma, operand: enc.DotOperand, shape: Shape) -> LinearLayout:
    rank = len(shape)
    k_dim, other = rank - 1 - operand.op_idx, rank - 2 + operand.op_idx
    rows = 8 if mma.version_major == 2 and mma.instr_shape[-2] == 8 else 16  # From Triton 3.8 on, f64 has 8.
    tile = _mma_fragment(
        rank, operand.k_width, k_dim, other, rows // 2 * operand.k_width, 8 if operand.op_idx else rows
    )
    tile.grow_all("warp", mma.warps_per_cta, _mma_warp_order(mma, rank), k_dim)
    return tile.fit(shape, "register", [k_dim, other, *range(rank - 2)], _unsplit(mma.cga, k_dim))


@_meaning.register
def _(encoding: enc.AmdMfma | enc.AmdWmma, shape: Shape) -> LinearLayout:
    if not amd_layouts.is_known(encoding):
        raise UnsupportedEncoding(f"this version or shape of #{encoding.name} is not supported")
    tile = amd_layouts.accumulator_tiling(encoding, len(shape))
    return tile.fit(shape, "register", _row_major(len(shape)), encoding.cga)


@_operand_meaning.register
def _(parent: enc.AmdMfma | enc.AmdWmma, operand: enc.DotOperand, shape: Shape) -> LinearLayout:
    if not amd_layouts.is_known(parent):
        raise UnsupportedEncoding(f"this version or shape of #{parent.name} is not supported")
    rank = len(shape)
    k_dim, other = rank - 1 - operand.op_idx, rank - 2 + operand.op_idx
    tile = amd_layouts.operand_tiling(parent, operand, rank)
    return tile.fit(shape, "register", [k_dim, other, *range(rank - 2)], _unsplit(parent.cga, k_dim))


@_meaning.register
def _(encoding: enc.SwizzledShared | enc.AmdRotatingShared, shape: Shape) -> LinearLayout:
    share, (inner, *outer) = shape_per_cta(shape, encoding.cga), encoding.order
    tile = Tiling(len(shape), ["offset"]).grow("offset", inner, share[inner])
    for row in powers_of_two(1, share[outer[0]]) if outer else ():
        coords = [0] * len(shape)
        coords[outer[0]] = row
        block, phase = divmod(row // encoding.per_phase, encoding.max_phase)
        if isinstance(encoding, enc.AmdRotatingShared):
            phase ^= block % encoding.max_phase
        coords[inner] = encoding.vec * phase % share[inner]
        tile.add("offset", coords)
    return tile.fit(shape, "offset", encoding.order, encoding.cga)


def _swizzle_columns(encoding: enc.NvmmaShared) -> int:
    return 8 * encoding.swizzling_byte_width // encoding.element_bit_width


@_meaning.register
def _(encoding: enc.NvmmaShared, shape: Shape) -> LinearLayout:
    """TMA boxes one after another. In a box, the 16-byte chunks of each row are XORed with bits of the row's number."""
    rank, box = len(shape), tma_box(encoding, shape)
    inner = 0 if encoding.transposed and encoding.swizzling_byte_width else rank - 1
    tile = Tiling(rank, ["offset"])
    if encoding.fp4_padded:  # Eight bytes of data, then eight of padding.
        tile.grow("offset", inner, 8).copy("offset", 2)
    tile.cover(box, "offset", [inner])
    first_row = len(tile.bases["offset"])
    tile.cover(box, "offset", _row_major(rank))
    if encoding.swizzling_byte_width:
        rows_per_phase = 128 // encoding.swizzling_byte_width
        chunk = 128 // encoding.element_bit_width >> encoding.fp4_padded
        for row, base in zip(powers_of_two(1, SWIZZLE_ROWS), tile.bases["offset"][first_row:]):
            tile.bases["offset"][first_row + row.bit_length() - 1] = [
                chunk * (row // rows_per_phase) if dim == inner else coord for dim, coord in enumerate(base)
            ]
    return tile.fit(shape, "offset", range(rank), encoding.cga)


@_meaning.register
def _(encoding: enc.SharedLinear | enc.PaddedShared, shape: Shape) -> LinearLayout:
    if isinstance(encoding, enc.PaddedShared) and encoding.order:
        return _meaning(enc.SwizzledShared(1, 1, 1, encoding.order, encoding.cga), shape)
    whole = LinearLayout(shape)
    return whole.with_inputs(offset=map(whole.element, encoding.offset), block=map(whole.element, encoding.block))
