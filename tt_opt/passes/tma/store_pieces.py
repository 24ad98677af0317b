"""Epilogues of specialised kernels: a tile leaves through a small buffer in pieces; nobody waits for the last.

                                             for each piece of columns:
    tt.descriptor_store %d, f(%acc)     =>     wait until TMA has read the slot
                                               ttg.local_store f(piece of %acc), slot;  start TMA on the slot
                                             (at the kernel's end) wait for TMA

The pieces cover the tile exactly, and only elementwise ops are cut. A slot is written only once TMA has read it, and
`--complete-tma-stores` adds the waits for whatever could see that global memory has yet to be written.
"""

from collections.abc import Sequence

from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import MemDescType
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.slices import ColumnSlices, narrowest_in_registers, pointwise_recipe
from tt_opt.passes.pipelining.transport import tma_buffer
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tma.descriptor_encoding import DESCRIPTOR_STORES
from tt_opt.passes.tma.stores import erase_store, finish_stores, start_tma_store, stored_tile
from tt_opt.targets.options import Options

_QUICK_OPS = 4


@register_pass("store-in-pieces", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Send the results of a specialised kernel through a small buffer to TMA, without waiting for it.

    Stores of like tiles share a buffer, and each kind of tile gets its part of the room.
    """
    for special in module.find(ttg.WarpSpecialize):
        room = special.attrs.pop(markers.STAGING_BYTES, None)
        block = special.default_region.block
        kinds = _by_kind([op for outer in block for op in outer.walk() if _is_stageable(op)])
        if room is None or not kinds:
            continue
        for store in [store for stores in kinds for store in stores]:
            assert isinstance(store, DESCRIPTOR_STORES)
            store.src = stored_tile(store)
        erase_dead_ops(special)
        least = [max(circular_buffers.tile_bytes(_narrowest(store)) for store in stores) for stores in kinds]
        buffers = []
        for stores, own in zip(kinds, least):
            widest = max(stores, key=lambda store: circular_buffers.tile_bytes(_narrowest(store)))
            piece, depth = _choose_piece(widest, max(own, room * own // sum(least)))
            buffers.append(circular_buffers.allocate_slots(Builder.at_start(block).located_at(widest), piece, depth))
            for store in stores:
                _store_in_pieces(store, buffers[-1])
        finish_stores(Builder.before(block.terminator), buffers)
        erase_dead_ops(special)


def least_staging_bytes(kernel: Op, in_pieces: bool) -> int:
    stores: list[Op] = kernel.find(*DESCRIPTOR_STORES)
    sizes = {
        op: circular_buffers.tile_bytes(_narrowest(op) if in_pieces and _is_stageable(op) else _whole(op))
        for op in stores
    }
    return sum(max(sizes[store] for store in kind) for kind in _by_kind(stores))


def _is_stageable(op: Op) -> bool:
    """A tensor map that a loop makes is rewritten in the next iteration, so its store has to be waited for."""
    return isinstance(op, DESCRIPTOR_STORES) and isinstance(op.desc.block.parent_op, tt.Func | ttg.WarpSpecialize)


def _by_kind(stores: Sequence[Op]) -> list[list[Op]]:
    kinds: dict[MemDescType, list[Op]] = {}
    for store in stores:
        kinds.setdefault(_whole(store), []).append(store)
    return list(kinds.values())


def _whole(store: Op) -> MemDescType:
    return tma_buffer(store.operands[0], stored_tile(store).type, store)


def _narrowest(store: Op) -> MemDescType:
    """A piece is as wide as the swizzle at least, and is cut off without moving anything between threads."""
    whole = _whole(store)
    encoding = whole.encoding
    is_scatter = isinstance(store, tt.DescriptorScatter)
    if is_scatter or not isinstance(encoding, NvmmaShared) or not encoding.swizzling_byte_width:
        return whole
    width = max(narrowest_in_registers(stored_tile(store).type), encoding.swizzling_byte_width // whole.element_bytes)
    return whole.replace(shape=(*whole.shape[:-1], width))


def _arithmetic(store: Op, width: int) -> list[Op]:
    """What can be computed piece by piece, which takes fewer registers and overlaps the stores."""
    assert isinstance(store, DESCRIPTOR_STORES)
    return [op for op in pointwise_recipe(store.src, store, width) if not isinstance(op, ttg.LocalLoad)]


def _choose_piece(store: Op, room: int) -> tuple[MemDescType, int]:
    """The whole tile if it fits and is quickly made; else two slots, so that TMA reads one while the other fills."""
    piece, narrowest = _whole(store), _narrowest(store)
    is_slow = len(_arithmetic(store, narrowest.shape[-1])) > _QUICK_OPS
    if piece is narrowest or (circular_buffers.tile_bytes(piece) <= room and not is_slow):
        return piece, 1
    while piece is not narrowest and (is_slow or 2 * circular_buffers.tile_bytes(piece) > room):
        piece = piece.replace(shape=(*piece.shape[:-1], piece.shape[-1] // 2))
    return piece, min(2, room // circular_buffers.tile_bytes(piece))


def _store_in_pieces(store: Op, buffer: Value) -> None:
    b = Builder.before(store)
    depth, *_, width = buffer.type.shape
    tile = stored_tile(store)
    slices, count = ColumnSlices(b, _arithmetic(store, width), width), tile.type.shape[-1] // width
    for index in range(count):
        piece = slices.part(tile, index)
        if index == 0 or index >= depth:
            b.create(ttng.AsyncTmaStoreWait, pendings=depth - 1 if index else 0)
        slot = circular_buffers.slot_at(b, buffer, index % depth)
        b.create(ttg.LocalStore, piece, slot)
        start_tma_store(b, store, slot, index * width)
    store.remark(f"this tile leaves in {count} piece(s) through TMA, while the next one is computed")
    erase_store(store)
