"""Choosing the shared-memory layout in which each tensor descriptor delivers and takes its tiles.

    !tt.tensordesc<tensor<64x64xf16>>     =>     !tt.tensordesc<tensor<64x64xf16, #ttg.nvmma_shared<128-byte swizzle>>>

A descriptor that feeds a dot gets the dot's layout, so that TMA writes what the tensor core reads. Others get the
widest swizzle that fits. The layout says only how a tile lies in shared memory, so any is legal, provided that
descriptors which meet, in a loop's carried value or a call, get the same.
"""

from math import prod

from tt_opt.analysis.layouts import SWIZZLE_ROWS
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir.core import Value
from tt_opt.ir.types import Type
from tt_opt.layout.tiling import shape_per_cta
from tt_opt.passes.layouts.blocked import row_major
from tt_opt.passes.layouts.shared_layouts import nvmma_layout, prefer_shared_layout
from tt_opt.passes.pipelining.transport import DESCRIPTOR_LOADS, with_rank
from tt_opt.passes.registry import register_pass
from tt_opt.passes.ttir.descriptor_flow import Flows, descriptors_in, update_signatures
from tt_opt.targets.options import Options

DESCRIPTOR_STORES = (tt.DescriptorStore, tt.DescriptorReduce, tt.DescriptorScatter)


@register_pass("optimize-descriptor-encoding", target="nvidia", aliases=("triton-nvidia-optimize-descriptor-encoding",))
def run(module: Module, options: Options) -> None:
    """Give each tensor descriptor the shared-memory layout that its tiles are used in."""
    values = descriptors_in(module)
    if all(value.type.encoding for value in values):
        return
    family, flows = {value: [value] for value in values}, Flows(module)
    for value in values:
        for source in flows.sources(value):
            if family[source] is not family[value]:
                family[source] += family[value]
                family |= dict.fromkeys(family[value], family[source])
    for value in values:
        if value.type.encoding is None:
            encoding = _choose(family[value])
            for member in family[value]:
                member.type = member.type.with_encoding(encoding)
    for op in module.find(*DESCRIPTOR_LOADS):
        if isinstance(layout := op.operands[0].type.encoding, NvmmaShared):
            prefer_shared_layout(op.result, with_rank(layout, op.result.type.rank))  # Then it is read where it lands.
    update_signatures(module)


def _choose(descriptors: list[Value]) -> NvmmaShared:
    block = descriptors[0].type
    accesses = [op for value in descriptors for op in value.users]
    loaded = [op.result for op in accesses if isinstance(op, DESCRIPTOR_LOADS)]
    tiles = loaded + [op.src for op in accesses if isinstance(op, DESCRIPTOR_STORES)]
    wanted = [
        *(value.type.encoding for value in descriptors),
        *(user.result.type.encoding for tile in loaded for user in tile.users if isinstance(user, ttg.LocalAlloc)),
    ]
    direct = next((e for e in wanted if isinstance(e, NvmmaShared) and not e.transposed), None)
    encoding = with_rank(direct or _widest(tiles[0].type if tiles else None, block), block.rank)
    is_given = any(value.type.encoding for value in descriptors)
    if not is_given and not all(_fills_swizzle(tile.type, encoding) for tile in tiles):
        return encoding.replace(swizzling_byte_width=0)
    return encoding


def _fills_swizzle(tile: Type, encoding: NvmmaShared) -> bool:
    """A swizzle goes by the address, and repeats after eight rows. A shorter box would shift it for the next one."""
    return prod(shape_per_cta(tile.shape, with_rank(encoding, tile.rank).cga)[:-1]) >= SWIZZLE_ROWS


def _widest(tile: Type | None, block: Type) -> NvmmaShared:
    if tile is None:
        return NvmmaShared(0, False, block.element.bits)
    return nvmma_layout(tile, row_major(tile.rank))
