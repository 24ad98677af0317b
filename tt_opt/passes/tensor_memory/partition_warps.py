"""Giving each partition no more warps and registers than it has work for.

    partition0(…) num_warps(4) { scalars, or small tensors }     =>     partition0(…) num_warps(1) { the same }

What an op computes does not depend on how many warps share it, except for the ops in `_RIGID`. The tensors of a
partition that shrinks get plain layouts, which `--coalesce --remove-layout-conversions` can then improve. The
partitions that our own pipeline makes have no tensors.
"""

from tt_opt.analysis.scratch import round_up
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Block, Op, Value
from tt_opt.passes.layouts.to_ttgpuir import give_layouts, module_threads
from tt_opt.passes.registry import register_pass
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_MAX_WORDS_PER_THREAD = 32  # Of one tensor.
_SCALAR_REGISTERS, _TENSOR_REGISTERS = 40, 88
_WARPS_WITHOUT_TRADING = 8  # So many can all have every register that a thread can name.
# These need the warps, and so the layouts, that they have.
_RIGID = (
    *(tt.Dot, tt.DotScaled, tt.Call, tt.Gather, ttng.WarpGroupDot, ttng.TmemLoad, ttng.TmemStore, ttng.TmemAlloc),
    *(ttg.AsyncCopyGlobalToLocal, ttng.AsyncCopyMbarrierArrive, ttng.AsyncTmaGather, ttng.AsyncTmaScatter),
)


@register_pass("optimize-partition-warps", target="nvidia", aliases=("tritongpu-optimize-partition-warps",))
def run(module: Module, options: Options) -> None:
    """Shrink each partition to the warps and registers that it needs."""
    for special in module.find(ttg.WarpSpecialize):
        counts, registers = list(special.partition_num_warps), []
        for index, region in enumerate(special.partitions):
            ops = [inner for op in region.block for inner in op.walk()]
            tensors = [value for value in _values(ops) if value.type.is_tensor]
            registers.append(_TENSOR_REGISTERS if tensors else _SCALAR_REGISTERS)
            if (needed := _warps_needed(ops, tensors, counts[index])) < counts[index]:
                special.remark(f"partition {index} needs only {needed} of its {counts[index]} warps")
                counts[index] = needed
                _lay_out_anew(ops, tensors, module, needed)
        special.partition_num_warps = tuple(counts)
        further = round_up(sum(counts), WARPS_PER_GROUP)
        if module.num_warps + further > _WARPS_WITHOUT_TRADING and not special.requested_registers:
            special.requested_registers = tuple(registers)


def _values(ops: list[Op]) -> list[Value]:
    blocks: list[Block] = [block for op in ops for region in op.regions for block in region.blocks]
    return [*(result for op in ops for result in op.results), *(arg for block in blocks for arg in block.args)]


def _warps_needed(ops: list[Op], tensors: list[Value], warps: int) -> int:
    if any(isinstance(op, _RIGID) for op in ops):
        return warps
    words = max((value.type.size * max(4, value.type.element_bytes) // 4 for value in tensors), default=0)
    return min(warps, max(1, words // (32 * _MAX_WORDS_PER_THREAD)))


def _lay_out_anew(ops: list[Op], tensors: list[Value], module: Module, warps: int) -> None:
    for value in tensors:
        value.type = value.type.with_encoding(None)
    give_layouts(ops, module_threads(module)._replace(warps=warps))
