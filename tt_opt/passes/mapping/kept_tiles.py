"""Which rows `--keep-rows` can copy to shared memory, and how many of their tiles are worth the room."""

from typing import NamedTuple

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.scratch import scratch_bytes, warps_at
from tt_opt.analysis.shared_access import VECTOR_BYTES
from tt_opt.dialects import arith, scf, tt
from tt_opt.ir import markers
from tt_opt.ir.core import Value
from tt_opt.ir.graphs import ends
from tt_opt.ir.types import Type, i1
from tt_opt.passes.layouts.blocked import order_of
from tt_opt.passes.mapping.full_iterations import Edge, edges_of
from tt_opt.passes.mapping.rereads import Changes, Row, loop_of
from tt_opt.targets.gpu import MAX_THREADS, RESERVED_SHARED_BYTES, GpuTarget

_MIN_COPY_BYTES = 8
_MAX_TILES = 63  # Each is a group of copies in flight, and a wait can leave at most 63 of those.
_MAX_WARPS = 64  # On a multiprocessor.

# Guesses at speed only.
_MIN_ROW_BYTES = 32 * 1024  # L2 holds shorter rows well enough.
_MIN_SHARE = 1 / 3  # Of a row. Less is not worth keeping other CTAs off the multiprocessor.
_NEARLY_ALL = 7 / 8  # The rest is worth giving up for one more CTA, which loads while the others compute.
_MIN_WARPS, _MIN_WARPS_THAT_MEET = 8, 16  # On a multiprocessor; more if they reduce in each iteration.
_LARGE_TILE_BYTES = 32 * 1024


class Plan(NamedTuple):
    rows: list[Row]
    tiles: int  # Of each row, at most.
    keeps_nearly_all: bool
    widths: dict[tt.Load, int]  # For each row's first load: the elements that one copy moves.
    ragged: list[Edge]  # A vector may straddle these, so only the tiles before them are kept.


def plan_for(kernel: tt.Func, rows: list[Row], axis: AxisAnalysis, gpu: GpuTarget, tiles: int) -> Plan | None:
    """`tiles` is 0 unless the user has chosen."""
    loop = loop_of(rows[0].first)
    edges = {edge.mask: edge for edge in edges_of(loop)}
    widths, ragged = dict[tt.Load, int](), dict[Value, Edge]()
    for row in rows:
        width, straddled = _copy_width(row.first, axis, edges)
        reasons = [reason for load in (row.first, *row.again) if (reason := Changes(row, load).obstacle())]
        if width * row.first.result.type.element_bytes < _MIN_COPY_BYTES:
            reasons.append("it does not move in aligned vectors")
        if reasons:
            row.first.remark(f"this row is loaded again, but not kept: {reasons[0]}")
        else:
            widths[row.first] = width
            ragged |= {edge.mask: edge for edge in straddled}
    if not widths:
        return None
    length = _most_iterations(loop, axis)
    tile_bytes = sum(_bytes_in_cta(load.result.type) for load in widths)
    tiles = min(tiles or _tiles_that_pay(kernel, tile_bytes, length, gpu), _MAX_TILES)
    for load in widths:
        done = f"up to {tiles} tiles of this row stay in shared memory for the later loop"
        load.remark(done if tiles else "this row is loaded again, but not kept: at its size that would not pay")
    kept, is_nearly_all = [row for row in rows if row.first in widths], length is None or tiles >= _NEARLY_ALL * length
    return Plan(kept, tiles, is_nearly_all, widths, list(ragged.values())) if tiles else None


def _bytes_in_cta(tile: Type) -> int:
    return tile.size * tile.element_bytes >> sum(map(bool, layout_of(tile).block))


def _copy_width(load: tt.Load, axis: AxisAnalysis, edges: dict[Value, Edge]) -> tuple[int, list[Edge]]:
    """Along the last dimension, in the iterations before the edges that come with it."""
    type = load.result.type
    dim = type.rank - 1
    if order_of(type)[0] != dim or type.element.is_pointer or type.element is i1:
        return 0, []
    width = min(axis.vector_width(load.ptr, dim), layout_of(type).run_length(dim), VECTOR_BYTES // type.element_bytes)
    narrow = [part for part in ends(load.mask, _parts) if axis[part].constancy[dim] < width] if load.mask else []
    runs = [axis[part].constancy[dim] for part in narrow if part not in edges]
    return min([width, *runs]), [edges[part] for part in narrow if part in edges]


def _parts(mask: Value) -> list[Value]:
    """The masks of which it is the `and`, with the same runs along the last dimension."""
    op = mask.op
    if isinstance(op, arith.AndI) or (isinstance(op, tt.Broadcast) and op.src.type.shape[-1] == mask.type.shape[-1]):
        return list(op.operands)
    return []


def _most_iterations(loop: scf.For, axis: AxisAnalysis) -> int | None:
    """None if nothing but its type limits the loop's bound."""
    first, end, step = axis[loop.lower].bounds.low, axis[loop.upper].bounds.high, axis[loop.step].bounds.low
    return -((first - end) // step) if step > 0 and end - first < 1 << 30 else None


def _tiles_that_pay(kernel: tt.Func, tile_bytes: int, length: int | None, gpu: GpuTarget) -> int:
    warps, scratch = warps_at(kernel), max(scratch_bytes(op, gpu, 0) for op in kernel.walk())

    def room(ctas: int) -> int:
        """The tiles that fit, if so many CTAs share a multiprocessor."""
        share = (gpu.shared_bytes + RESERVED_SHARED_BYTES) // ctas - RESERVED_SHARED_BYTES
        return max(0, share - scratch) // tile_bytes

    if length is None:  # Only where the room costs nothing, as the registers of one CTA fill the multiprocessor.
        return room(1) if tile_bytes >= _LARGE_TILE_BYTES and warps * gpu.warp_size == MAX_THREADS else 0
    if length * tile_bytes < _MIN_ROW_BYTES or min(room(1), _MAX_TILES) < _MIN_SHARE * length:
        return 0
    ctas = max([1, *(count for count in range(2, _MAX_WARPS // warps + 1) if room(count) >= _NEARLY_ALL * length)])
    meets = any(loop.find(tt.Combining) for loop in kernel.find(scf.For))
    wanted = _MIN_WARPS_THAT_MEET if meets else _MIN_WARPS
    return min(room(ctas), length) if ctas * warps >= wanted or markers.SPREAD in kernel.attrs else 0
