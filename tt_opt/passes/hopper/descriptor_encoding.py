"""Choosing the shared-memory layout in which each tensor descriptor delivers and takes its tiles."""

from collections.abc import Iterator, Sequence

from tt_opt.dialects import arith, cf, scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import FunctionType, TensorDescType, Type
from tt_opt.passes.gpu.blocked import row_major
from tt_opt.passes.gpu.shared_layouts import nvmma_layout, prefer_shared_layout
from tt_opt.passes.loops.transport import DESCRIPTOR_LOADS, with_rank
from tt_opt.targets.options import Options

DESCRIPTOR_STORES = (tt.DescriptorStore, tt.DescriptorReduce, tt.DescriptorScatter)


def run(module: Module, options: Options) -> None:
    """A descriptor that feeds a dot gets the dot's layout, so that TMA writes what the tensor core reads.

    Others get the widest swizzle that fits. Descriptors that meet, in a loop's carried value or a call, are one.
    """
    ops = module.walk()
    values = [v for op in ops for v in _defined_by(op) if isinstance(v.type, TensorDescType)]
    if all(value.type.encoding for value in values):
        return
    family = {value: [value] for value in values}
    for op in ops:
        for sources, targets in _flows(op, module):
            for source, target in zip(sources, targets):
                if source in family and family[source] is not family[target]:
                    family[source] += family[target]
                    family |= dict.fromkeys(family[target], family[source])
    for value in values:
        if value.type.encoding is None:
            encoding = _choose(family[value])
            for member in family[value]:
                member.type = member.type.with_encoding(encoding)
    for op in ops:
        if isinstance(op, DESCRIPTOR_LOADS) and isinstance(layout := op.operands[0].type.encoding, NvmmaShared):
            prefer_shared_layout(op.result, with_rank(layout, op.result.type.rank))  # Then it is read where it lands.
    for function in module.functions:
        if function.region.blocks:
            returns = function.find(tt.Return)
            results = tuple(v.type for v in returns[0].operands) if returns else function.function_type.results
            function.function_type = FunctionType(tuple(param.type for param in function.params), results)


def _defined_by(op: Op) -> list[Value]:
    return op.results + [arg for region in op.regions for block in region.blocks for arg in block.args]


def _flows(op: Op, module: Module) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    if isinstance(op, scf.For):
        yield from ((values, op.carried) for values in (op.inits, op.yielded, op.results))
    elif isinstance(op, scf.If):
        yield from ((block.terminator.operands, op.results) for region in op.regions for block in region.blocks)
    elif isinstance(op, scf.While):
        yield from ((values, op.before.block.args) for values in (op.inits, op.after.block.terminator.operands))
        yield from ((values, op.after.block.args) for values in (op.results, op.before.block.terminator.operands[1:]))
    elif isinstance(op, arith.Select):
        yield op.operands[1:], op.results * 2
    elif isinstance(op, cf.BranchOp):
        yield from ((op.arguments_for(index), block.args) for index, block in enumerate(op.successors))
    elif isinstance(op, ttg.WarpSpecialize):
        yield from ((op.captures, partition.block.args) for partition in op.partitions)
    elif isinstance(op, tt.Call) and (callee := module.function(op.callee)) and callee.region.blocks:
        yield op.operands, callee.params
        yield from ((end.operands, op.results) for end in callee.find(tt.Return))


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
    return with_rank(direct or _widest(tiles[0].type if tiles else None, block), block.rank)


def _widest(tile: Type | None, block: Type) -> NvmmaShared:
    if tile is None:
        return NvmmaShared(0, False, block.element.bits)
    return nvmma_layout(tile, row_major(tile.rank))
