"""Splitting each scheduled load into a copy to a slot, in the load's stage, and a wait and a read in the last."""

from typing import NamedTuple

from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import MemDescType
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.chains import most_trips
from tt_opt.passes.pipelining.dependences import first_dot_after, in_order, producers, readers_of
from tt_opt.passes.pipelining.schedule import COMPUTE, EARLY, FIRST, LAST_STAGE, LATE, Place, PlacingBuilder, place_of
from tt_opt.passes.pipelining.transport import (
    LOADS,
    Transport,
    in_place_buffers,
    slot_type,
    transport_of,
)


class Tile(NamedTuple):
    load: Op
    slot: MemDescType
    in_place: list[Value]  # Buffers whose readers will read the slot.


class Handover(NamedTuple):
    """Loads that are needed together share their cursors and their commit group or mbarrier."""

    transport: Transport
    place: Place
    depth: int
    dot: Op | None


def make_loads_async(loop: scf.For) -> list[Value]:
    """Returns the circular buffers with a spare slot: a copy into those disturbs no reader of the same iteration."""
    last_stage, trips = loop.attrs[LAST_STAGE], most_trips(loop)
    early = [op for op in loop.body if place_of(op, last_stage).stage < last_stage]
    needed_early = producers(loop, [value for op in early for value in op.free_values()])
    groups: dict[Handover, list[Tile]] = {}
    for load in early:
        if not isinstance(load, LOADS) or not load.result.users:
            continue
        transport, place = transport_of(load), place_of(load, last_stage)
        if transport is Transport.REGISTERS or (load in needed_early and isinstance(load, tt.Load)):
            load.remark("this load runs ahead of its use, in registers")
            continue
        slot = slot_type(load, transport)
        tile = Tile(load, slot, in_place_buffers(load, slot))
        lead = last_stage - place.stage  # If that is all iterations, no slot is ever refilled.
        is_refilled = lead != trips or transport is Transport.STAGED
        depth = lead + (is_refilled and _needs_spare_slot(tile, transport, place))
        dot = first_dot_after(load) if transport is Transport.TMA else None  # Other waits each cost a barrier.
        groups.setdefault(Handover(transport, place, depth, dot), []).append(tile)
        load.remark(
            f"this load is pipelined by {transport.value}, through {depth} x {circular_buffers.tile_bytes(slot)} bytes"
        )
    after = Builder.after(loop)
    if any(handover.transport is Transport.CP_ASYNC for handover in groups):
        after.create(ttg.AsyncWait, num=0)
    spare = []
    for handover, tiles in groups.items():
        buffers = _hand_over(loop, handover, tiles, after)
        spare += buffers if handover.depth > last_stage - handover.place.stage else []
    return spare


def _needs_spare_slot(tile: Tile, transport: Transport, place: Place) -> bool:
    """Whether the slot of this iteration is still being read when the next copy starts."""
    readers = [op for buffer in tile.in_place for op in readers_of(buffer)]
    if place.cluster <= EARLY and transport is not Transport.STAGED:
        return bool(readers)
    return not all(isinstance(op, ttg.LocalLoad) for op in readers)


def _hand_over(loop: scf.For, handover: Handover, tiles: list[Tile], after: Builder) -> list[Value]:
    transport, place, depth, _ = handover
    last_stage = loop.attrs[LAST_STAGE]
    before = Builder.before(loop)
    buffers = [circular_buffers.allocate_slots(before.located_at(tile.load), tile.slot, depth) for tile in tiles]
    barriers = circular_buffers.allocate_barriers(before, depth, 1) if transport is Transport.TMA else None

    store_place = place._replace(cluster=LATE) if transport is Transport.STAGED else place
    b = PlacingBuilder(loop.body.terminator, store_place).located_at(tiles[0].load)
    writer = circular_buffers.carry_cursor(loop, b, depth)
    slots = [circular_buffers.slot_at(b, buffer, writer.slot) for buffer in buffers]
    uses = [op for tile in tiles for op in circular_buffers.first_uses(tile.load, tile.in_place)]
    first_use = in_order(loop.body, [*uses, loop.body.terminator])[0]

    reads_first = place.cluster <= EARLY and transport is not Transport.STAGED
    r = PlacingBuilder(first_use, Place(last_stage, FIRST if reads_first else COMPUTE))
    reader = circular_buffers.carry_cursor(loop, r, depth)
    if barriers:
        barrier = circular_buffers.slot_at(b, barriers, writer.slot)
        circular_buffers.expect_tiles(b, barrier, [tile.slot for tile in tiles])
        for tile, slot in zip(tiles, slots):
            circular_buffers.start_tma_load(b.located_at(tile.load), tile.load, slot, barrier)
        r.create(ttng.WaitBarrier, circular_buffers.slot_at(r, barriers, reader.slot), reader.phase)
        circular_buffers.free_barriers(after, barriers)
    elif transport is Transport.CP_ASYNC:
        tokens = [
            circular_buffers.start_copy(b, tile.load, slot, tile.load.attrs[markers.COPY_WIDTH])
            for tile, slot in zip(tiles, slots)
        ]
        r.create(ttg.AsyncWait, [b(ttg.AsyncCommitGroup, tokens)], num=0)

    for tile, buffer, slot in zip(tiles, buffers, slots):
        circular_buffers.deliver(
            r.located_at(tile.load), tile.load, tile.in_place, circular_buffers.slot_at(r, buffer, reader.slot)
        )
        if transport is Transport.STAGED:
            b.located_at(tile.load).create(ttg.LocalStore, tile.load.result, slot)
        else:
            tile.load.erase()
        after.create(ttg.LocalDealloc, buffer)
    return buffers


def count_pending_groups(kernel: scf.For) -> None:
    """Let each wait leave in flight the groups committed after its own, by the path that has the fewest of them."""
    for wait in kernel.body:
        if isinstance(wait, ttg.AsyncWait) and wait.tokens:
            wait.num = min(_commits_since(token, wait, kernel) for token in wait.tokens)


def _commits_since(token: Value, point: Op, kernel: scf.For) -> int:
    count = sum(isinstance(op, ttg.AsyncCommitGroup) for op in point.preceding(since=token.op))
    if token.op or token.block is not kernel.body:
        return count
    entering = _commits_since(kernel.inits[token.index - 1], kernel, kernel)
    return count + min(entering, _commits_since(kernel.yielded[token.index - 1], kernel.body.terminator, kernel))
