"""Circular buffers: the slots of shared memory through which tiles pass from whoever copies to whoever reads them."""

from collections.abc import Sequence
from typing import NamedTuple

from tt_opt.analysis.layouts import layout_of
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import module_of
from tt_opt.dialects.encodings import SwizzledShared
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import VIEW
from tt_opt.ir.types import MemDescType, Type, i1, i64
from tt_opt.passes.pipelining.dependences import in_order, users_in
from tt_opt.passes.pipelining.transport import fills_with_zeros


class Cursor(NamedTuple):
    """Where the writer or the reader stands. The phase flips each time round, as that of the slots' mbarriers does."""

    slot: Value
    phase: Value

    def advanced(self, b: Builder, depth: int) -> "Cursor":
        zero, one = arith.constant(b, 0), arith.constant(b, 1)
        if depth == 1:
            return Cursor(zero, b(arith.XOrI, self.phase, one))
        following = b(arith.AddI, self.slot, one)
        wraps = b(arith.CmpI, following, arith.constant(b, depth), predicate="eq")
        flipped = b(arith.XOrI, self.phase, one)
        return Cursor(b(arith.Select, wraps, zero, following), b(arith.Select, wraps, flipped, self.phase))


def carry_cursor(loop: scf.For, b: Builder, depth: int) -> Cursor:
    """A cursor that starts at the first slot and moves one slot per iteration, by ops that `b` builds."""
    zero = arith.constant(Builder.before(loop), 0)
    cursor = Cursor(loop.add_carried(zero), loop.add_carried(zero))
    for argument, following in zip(cursor, cursor.advanced(b, depth)):
        loop.set_yielded(argument.index - 1, following)
    return cursor


def allocate_slots(b: Builder, slot: MemDescType, depth: int) -> Value:
    return b(ttg.LocalAlloc, type=slot.replace(shape=(depth, *slot.shape), mutable=True))


def slot_at(b: Builder, buffer: Value, index: Value | int) -> Value:
    return b(ttg.MemDescIndex, buffer, arith.constant(b, index) if isinstance(index, int) else index)


def allocate_barriers(b: Builder, depth: int, arrivals: int) -> Value:
    """One mbarrier per slot, in every CTA of the cluster."""
    owner = b.block.parent_op
    assert owner is not None
    cga = ((0,),) * (module_of(owner).num_ctas.bit_length() - 1)
    barriers = allocate_slots(b, MemDescType((1,), i64, SwizzledShared(1, 1, 1, (0,), cga)), depth)
    for index in range(depth):
        b.create(ttng.InitBarrier, slot_at(b, barriers, index), count=arrivals)
    return barriers


def free_barriers(b: Builder, barriers: Value) -> None:
    for index in range(barriers.type.shape[0]):
        b.create(ttng.InvalBarrier, slot_at(b, barriers, index))
    b.create(ttg.LocalDealloc, barriers)


def tile_bytes(slot: Type) -> int:
    """What one CTA holds of a buffer."""
    return slot.element_bytes << len(layout_of(slot).offset)


def expect_tiles(b: Builder, barrier: Value, slots: Sequence[Type]) -> None:
    b.create(ttng.BarrierExpect, barrier, arith.constant(b, 1, i1), size=sum(map(tile_bytes, slots)))


def start_tma_load(b: Builder, load: Op, slot: Value, barrier: Value) -> Op:
    """Start copying the tile of a descriptor load or gather into `slot`."""
    always = arith.constant(b, 1, i1)
    if isinstance(load, tt.DescriptorGather):
        return b.create(ttng.AsyncTmaGather, load.desc, load.x_offsets, load.y_offset, barrier, slot, always)
    assert isinstance(load, tt.DescriptorLoad)
    copy = b.create(ttng.AsyncTmaCopyGlobalToLocal, load.desc, load.indices, barrier, slot, always)
    copy.attrs |= {name: load.attrs[name] for name in ("cache", "evict") if name in load.attrs}
    return copy


def start_copy(b: Builder, load: Op, slot: Value, width: int) -> Value:
    """Start copying the tile of a load into `slot` with `cp.async`, `width` elements at a time. Returns a token."""
    assert isinstance(load, tt.Load)
    other = load.other if load.mask and fills_with_zeros(load) else None
    copy = b.located_at(load).create(ttg.AsyncCopyGlobalToLocal, load.ptr, slot, load.mask, other)
    copy.attrs |= {name: load.attrs[name] for name in ("cache", "evict") if name in load.attrs}
    copy.contiguity = width
    return copy.result


def first_uses(load: Op, in_place: list[Value]) -> list[Op]:
    """The ops of the load's block that need its tile to have arrived."""
    direct = [op for op in users_in(load.block, load.result) if not (op.results and op.result in in_place)]
    return in_order(load.block, direct + [op for buffer in in_place for op in users_in(load.block, buffer)])


def deliver(b: Builder, load: Op, in_place: list[Value], slot: Value) -> None:
    """Let the users of a load take its tile from `slot`, which replaces the buffers `in_place`."""
    for buffer in in_place:
        assert buffer.op is not None
        _make_views_mutable(buffer)
        buffer.op.replace_with(slot)
    if load.result.users:
        tile = b(ttg.LocalLoad, slot, type=load.result.type)
        if isinstance(load, tt.Load) and not fills_with_zeros(load):
            tile = b(arith.Select, load.mask, tile, load.other)
        load.result.replace_uses(tile)


def _make_views_mutable(view: Value) -> None:
    for user, index in view.uses():
        if user.traits & VIEW or isinstance(user, ttng.WarpGroupDotWait):  # A wait passes its buffers on.
            result = user.results[index]
            result.type = result.type.replace(mutable=True)
            _make_views_mutable(result)
