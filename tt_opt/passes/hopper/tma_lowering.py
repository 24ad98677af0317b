"""Turning descriptor loads, stores and reductions into TMA copies through shared memory."""

from tt_opt.analysis.layouts import tma_box
from tt_opt.analysis.scratch import TENSOR_MAP_BYTES
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, MemDescType, PointerType, Type, i8, i64
from tt_opt.passes.hopper import descriptor_encoding, store_pieces
from tt_opt.passes.hopper.descriptor_encoding import DESCRIPTOR_STORES
from tt_opt.passes.hopper.host_descriptors import ON_HOST
from tt_opt.passes.hopper.stores import erase_store, finish_stores, start_tma_store, stored_tile
from tt_opt.passes.loops import rings
from tt_opt.passes.loops.dependences import innermost_loops
from tt_opt.passes.loops.latencies import stages_of
from tt_opt.passes.loops.transport import DESCRIPTOR_LOADS, in_place_buffers, target_of, tma_buffer
from tt_opt.targets.options import Options

# As `tensormap.replace` numbers them, which is not as the driver does.
_ELEMENT_TYPES = {"f16": 6, "f32": 7, "f64": 9, "bf16": 10, "si32": 3, "si64": 5}
_UNSIGNED_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLE_MODES = {0: 0, 32: 1, 64: 2, 128: 3}


def run(module: Module, options: Options) -> None:
    ops = [
        op for op in module.walk() if isinstance(op, (*DESCRIPTOR_LOADS, *DESCRIPTOR_STORES, tt.MakeTensorDescriptor))
    ]
    if not ops:
        return
    if not (target := target_of(module)).has_tma:
        raise ops[0].error(f"{target.arch} has no TMA; run --rewrite-tensor-descriptor first")
    descriptor_encoding.run(module, options)
    store_pieces.run(module, options)  # A specialised kernel has left room for no more than that.
    for loop in innermost_loops(module):
        if stages_of(loop, options) > 1:
            _overlap_stores(loop)
    for op in ops:
        if op.parent is None:
            continue
        if isinstance(op, DESCRIPTOR_LOADS):
            _lower_load(op)
        elif isinstance(op, DESCRIPTOR_STORES):
            _lower_store(op)
        elif isinstance(op, tt.MakeTensorDescriptor) and ON_HOST not in op.attrs:
            _build_on_device(op)


def _lower_load(load: Op) -> None:
    b = Builder.before(load)
    slot = tma_buffer(load.operands[0], load.result.type, load)
    buffer = b(ttg.LocalAlloc, type=slot)
    barriers = rings.allocate_barriers(b, 1, 1)
    barrier = rings.slot_at(b, barriers, 0)
    rings.expect_tiles(b, barrier, [slot])
    rings.start_tma_load(b, load, buffer, barrier)
    b.create(ttng.WaitBarrier, barrier, arith.constant(b, 0))
    rings.free_barriers(b, barriers)
    rings.deliver(b, load, in_place_buffers(load, slot), buffer)
    load.erase()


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


def _build_on_device(op: tt.MakeTensorDescriptor) -> None:
    b = Builder.before(op)
    type = op.result.type
    encoding = type.encoding
    if not isinstance(encoding, NvmmaShared):
        raise op.error(f"TMA cannot write the layout {encoding}; expected #ttg.nvmma_shared")
    element_bytes = arith.constant(b, type.element_bytes, i64)
    tensor_map = b(ttg.GlobalScratchAlloc, nbytes=TENSOR_MAP_BYTES, alignment=TENSOR_MAP_BYTES, type=PointerType(i8))
    b.create(
        ttng.TensormapCreate,
        tensor_map,
        op.base,
        [arith.constant(b, size) for size in reversed(tma_box(encoding, type.shape))],
        op.shape[::-1],
        [b(arith.MulI, stride, element_bytes) for stride in op.strides[-2::-1]],
        [arith.constant(b, 1)] * type.rank,
        elem_type=_element_type(type.element),
        interleave_layout=0,
        swizzle_mode=_SWIZZLE_MODES[encoding.swizzling_byte_width],
        fill_mode=int(op.padding == "nan"),
    )
    b.create(ttng.TensormapFenceproxyAcquire, tensor_map)
    op.replace_with(b(ttng.ReinterpretTensorDescriptor, tensor_map, type=type))


def _element_type(element: Type) -> int:
    known = _ELEMENT_TYPES.get(str(element))
    assert known is not None or isinstance(element, IntType) or element.bits == 8, element
    return _UNSIGNED_TYPES[element.element_bytes] if known is None else known
