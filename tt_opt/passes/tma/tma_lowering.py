"""Turning descriptor loads, stores and reductions into TMA copies through shared memory.

    %t = tt.descriptor_load %d[%at]     =>     start TMA from %d[%at] to %buffer;  wait at its mbarrier
                                               %t = ttg.local_load %buffer
    tt.descriptor_store %d[%at], %t            ttg.local_store %t, %buffer;  start TMA;  wait until it has read %buffer

Each copy starts where its op stood, and is waited for before its buffer or its tile is next used. Later passes add
the fences, and the waits for a store to reach global memory.
"""

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import MemDescType
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.passes.pipelining.latencies import stages_of
from tt_opt.passes.pipelining.transport import DESCRIPTOR_LOADS, in_place_buffers, target_of, tma_buffer
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tma.descriptor_encoding import DESCRIPTOR_STORES
from tt_opt.passes.tma.device_maps import build_on_device
from tt_opt.passes.tma.map_reuse import separate_maps
from tt_opt.passes.tma.stores import erase_store, finish_stores, start_tma_store, stored_tile
from tt_opt.targets.options import Options

_DESCRIPTOR_OPS = (*DESCRIPTOR_LOADS, *DESCRIPTOR_STORES, tt.MakeTensorDescriptor, ttng.TensormapCreate)


@register_pass("tma-lowering", target="nvidia", aliases=("triton-nvidia-tma-lowering",))
def run(module: Module, options: Options) -> None:
    """Turn descriptor loads, stores and reductions into TMA copies."""
    ops = module.find(*_DESCRIPTOR_OPS)
    if not ops:
        return
    if not (target := target_of(module)).has_tma:
        raise ops[0].error(f"{target.arch} has no TMA; run --rewrite-tensor-descriptor first")
    separate_maps(module)
    for loop in innermost_loops(module):
        if stages_of(loop, options) > 1:
            _overlap_stores(loop)
    for op in module.find(*_DESCRIPTOR_OPS):
        if op.parent is None:
            continue
        if isinstance(op, DESCRIPTOR_LOADS):
            _lower_load(op)
        elif isinstance(op, DESCRIPTOR_STORES):
            _lower_store(op)
        elif isinstance(op, tt.MakeTensorDescriptor) and markers.ON_HOST not in op.attrs:
            build_on_device(op)


def _lower_load(load: Op) -> None:
    b = Builder.before(load)
    slot = tma_buffer(load.operands[0], load.result.type, load)
    buffer = b(ttg.LocalAlloc, type=slot)
    barriers = circular_buffers.allocate_barriers(b, 1, 1)
    barrier = circular_buffers.slot_at(b, barriers, 0)
    circular_buffers.expect_tiles(b, barrier, [slot])
    circular_buffers.start_tma_load(b, load, buffer, barrier)
    in_place = in_place_buffers(load, slot)
    uses = circular_buffers.first_uses(load, in_place)
    deadline = next(op for op in load.following() if op in uses or not _may_run_beside_copy(op))
    b = Builder.before(deadline).located_at(load)
    b.create(ttng.WaitBarrier, barrier, arith.constant(b, 0))
    circular_buffers.free_barriers(b, barriers)
    circular_buffers.deliver(b, load, in_place, buffer)
    load.erase()


def _may_run_beside_copy(op: Op) -> bool:
    """It cannot change what the copy reads, nor its tensor map."""
    ends = op.regions or op.next is None or isinstance(op, tt.MakeTensorDescriptor)
    return not (ends or op.may_change_global_memory())


def _lower_store(store: Op) -> None:
    b = Builder.before(store)
    tile = stored_tile(store)
    buffer = b(ttg.LocalAlloc, tile, type=tma_buffer(store.operands[0], tile.type, store).replace(mutable=False))
    start_tma_store(b, store, buffer)
    b.create(ttng.AsyncTmaStoreWait, pendings=0)
    erase_store(store)


def _overlap_stores(loop: scf.For) -> None:
    """In a loop, wait for a store only when its buffer is needed again."""
    buffers: dict[MemDescType, Value] = {}
    for store in loop.walk():
        if isinstance(store, DESCRIPTOR_STORES) and not loop.contains(store.desc):
            tile = stored_tile(store)
            type = tma_buffer(store.desc, tile.type, store)
            if type not in buffers:
                buffers[type] = Builder.before(loop).located_at(store)(ttg.LocalAlloc, type=type)
            b = Builder.before(store)
            b.create(ttng.AsyncTmaStoreWait, pendings=0)
            b.create(ttg.LocalStore, tile, buffers[type])
            start_tma_store(b, store, buffers[type])
            erase_store(store)
    if buffers:
        finish_stores(Builder.after(loop), list(buffers.values()))
