"""`--prefetch-tiles`: ask L2 for the tiles of a program's next step while it works on this one.

    a = load(p)                             a = load(p)
    store(x, dot(a, …))             =>      prefetch(q)
    b = load(q)                             store(x, dot(a, …))
    store(y, dot(b, …))                     b = load(q);  store(y, dot(b, …))

A chain of dots waits for memory once in each step, and few CTAs fit beside it to fill the pause. A prefetch holds
neither registers nor shared memory, changes no value and cannot fault, so it may pass stores, barriers and loops.
"""

from math import prod
from typing import NamedTuple

from tt_opt.analysis.integers.access import AccessAnalysis, Affine
from tt_opt.analysis.integers.conditions import Emitter
from tt_opt.analysis.integers.polynomial import Poly
from tt_opt.analysis.registers import peak_registers
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import TensorType, i1, i32, i64, pointee
from tt_opt.passes.layouts.blocked import default_layout, threads_of
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.pipelining.chains import can_move_up, is_long_loop, straight_blocks
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.gpu import LINE_BYTES, SECTOR_BYTES
from tt_opt.targets.options import Options

_Fetch = tt.Load | ttg.AsyncCopyGlobalToLocal
_BYTES_AHEAD_PER_WARP = 12 << 10  # With much more, lines are evicted before they are used.
_ROOMY_REGISTERS = 200  # A kernel that needs more may spill for the sake of the addresses.


class _Tile(NamedTuple):
    fetch: Op
    base: Value
    form: Affine
    limits: list[list[Poly]]  # For each dimension, the bounds that the mask sets.

    @property
    def scalars(self) -> list[Value]:
        polys = [self.form.start, *self.form.strides, *(limit for limits in self.limits for limit in limits)]
        return [self.base, *(value for poly in polys for value in poly.values())]


@register_pass("prefetch-tiles", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Fetch into L2 the tiles that a program with dots loads in its next step."""
    for function in module.functions:
        blocks, access = straight_blocks(function), AccessAnalysis()
        if module.num_ctas == 1 and blocks and peak_registers(function) <= _ROOMY_REGISTERS:
            for block in blocks:
                _prefetch_in(block, access, module.num_warps * _BYTES_AHEAD_PER_WARP)


def _prefetch_in(block: Block, access: AccessAnalysis, window: int) -> None:
    if not any(isinstance(op, _Fetch) for op in block):
        return
    sizes = {op: _bytes_of(op) for op in block}
    for tile in [tile for op in block if isinstance(op, _Fetch) and (tile := _describe(op, access))]:
        makers = {value.op for value in reachable(tile.scalars, _sources) if value.block is block}
        ahead, place = sizes[tile.fetch], None
        for op in tile.fetch.preceding():
            if is_long_loop(op) or ahead > window or (op in makers and not can_move_up(op)):
                break
            if has_dot(op) or isinstance(op, scf.For) or (place and isinstance(op, ttg.AsyncWait)):
                place = op
            ahead += sizes.get(op, 0)
        if place:
            tile.fetch.remark("this tile is prefetched into L2 during an earlier step")
            for op in [op for op in place.following() if op in makers]:
                op.move_before(place)
            _prefetch(Builder.before(place).located_at(tile.fetch), tile)


def _bytes_of(op: Op) -> int:
    if isinstance(op, _Fetch):
        return op.operands[0].type.size * pointee(op.operands[0].type).element_bytes
    if not op.regions:
        return 0
    inside = sum(_bytes_of(inner) for region in op.regions for block in region.blocks for inner in block)
    return inside * (trip_count(op) or 1) if isinstance(op, scf.For) else inside


def _sources(value: Value) -> list[Value]:
    return value.op.operands if value.op and can_move_up(value.op) else []


def _describe(fetch: _Fetch, access: AccessAnalysis) -> _Tile | None:
    """If it has whole rows, and no switch that may turn it off."""
    pointer = fetch.operands[0]
    if pointer.type.rank < 2:
        return None
    form, size = access.affine(pointer), pointee(pointer.type).element_bytes
    if not form.is_regular or form.base is None or any(span.wrap for span in form.spans):
        return None
    box = access.box(fetch.mask, form.shape)
    has_rows = any(stride == 1 and length * size >= SECTOR_BYTES for stride, length in zip(form.strides, form.shape))
    return _Tile(fetch, form.base, form, box.upper) if has_rows and not box.conditions else None


def _prefetch(b: Builder, tile: _Tile) -> None:
    """One thread for each cache line."""
    form, pointer = tile.form, tile.fetch.operands[0].type
    line = LINE_BYTES // pointee(pointer).element_bytes
    steps = [min(line, length) if stride == 1 else 1 for stride, length in zip(form.strides, form.shape)]
    counts = [length // step if stride else 1 for length, step, stride in zip(form.shape, steps, form.strides)]
    shape = (prod(counts),)
    type = TensorType(shape, i32, default_layout(shape, threads_of(pointer).unsplit(1)))
    wide, numbers = type.with_element(i64), Emitter(b)

    def number(poly: Poly) -> Value:
        return b(tt.Splat, numbers.value(poly), type=wide)

    rest = b(tt.MakeRange, start=0, end=shape[0], type=type)
    offset, mask = number(form.start), arith.constant(b, 1, type.with_element(i1))
    for dim in sorted(range(len(counts)), key=lambda dim: form.strides[dim] != 1):
        count = arith.constant(b, counts[dim], type)
        index = b(arith.MulI, b(arith.RemUI, rest, count), arith.constant(b, steps[dim], type))
        rest, index = b(arith.DivUI, rest, count), b(arith.ExtUI, index, type=wide)
        offset = b(arith.AddI, offset, b(arith.MulI, index, number(form.strides[dim])))
        for limit in tile.limits[dim]:
            mask = b(arith.AndI, mask, b(arith.CmpI, index, number(limit), predicate="slt"))
    base = b(tt.Splat, tile.base, type=type.with_element(pointer.element))
    b.create(ttng.Prefetch, b(tt.AddPtr, base, offset), mask)
