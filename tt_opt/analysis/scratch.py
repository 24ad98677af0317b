"""The shared memory that an op needs for itself while it runs."""

from collections.abc import Iterable, Sequence
from functools import cache, singledispatch

from tt_opt.analysis.collectives import gathers_within_warps, handover_of
from tt_opt.analysis.conversion import REGISTERS, conversion_kind
from tt_opt.analysis.exchange import UNLIMITED, plan_exchange
from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.shared_access import VECTOR_BYTES
from tt_opt.analysis.shuffles import plan_shuffle
from tt_opt.dialects import arith, tt, ttg, ttng
from tt_opt.dialects.builtin import module_of
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import log2, redundant_mask
from tt_opt.targets.gpu import GpuTarget

OFFSET = "allocation.offset"  # Where a buffer or an op's scratch starts, in bytes.
SIZE = "allocation.size"  # The bytes of an op's scratch; on a function, all that it needs.
TENSOR_MAP_BYTES = 128
CAPTURE_BYTES = 16  # Enough for any scalar or memory descriptor.


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def warps_at(op: Op) -> int:
    """How many warps run an op."""
    if (partition := ttg.partition_of(op)) and (holder := op.enclosing(ttg.WarpSpecialize)):
        return holder.partition_num_warps[holder.partitions.index(partition)]
    return module_of(op).num_warps


def layout_at(op: Op, type: Type) -> LinearLayout:
    """Like `layout_of`, but also for a scalar, which all threads that run `op` hold."""
    if type.shape:
        return layout_of(type)
    module = module_of(op)
    return scalar_layout(lane=module.threads_per_warp, warp=warps_at(op), block=module.num_ctas)


@cache
def scalar_layout(**counts: int) -> LinearLayout:
    return LinearLayout((), **{name: [0] * log2(count) for name, count in counts.items()})


@cache
def copy_bits(layout: LinearLayout) -> int:
    """The bits of a position (lane, then warp, then CTA) that select a copy: they are 0 in the thread that acts."""
    return redundant_mask(layout.thread + layout.block, layout.register)


def part_offsets(source: LinearLayout, target: LinearLayout, types: Iterable[Type], gpu: GpuTarget) -> list[int]:
    """Where each of several tensors lies when they are exchanged at once, and where the last ends."""
    offsets = [0]
    for type in types:
        size = plan_exchange(source, target, type.element_bytes, gpu).size_bytes
        offsets.append(offsets[-1] + round_up(size, VECTOR_BYTES))
    return offsets


def can_recompute(value: Value) -> bool:
    """Whether warps that have not run the code before it can work a value out for themselves."""
    op = value.op
    if op is None:
        return isinstance(value.block.parent_op, tt.Func) and value.block is value.block.parent_op.body
    if isinstance(op, ttg.LocalAlloc | ttg.GlobalScratchAlloc | tt.MakeTensorDescriptor):
        return True
    is_cheap = isinstance(op, arith.Constant) or (op.traits & PURE and not op.regions and not value.type.is_tensor)
    return bool(is_cheap) and all(not operand.type.is_tensor and can_recompute(operand) for operand in op.operands)


def runs_once(op: ttg.WarpSpecialize) -> bool:
    """Whether it is certain to be the one thing that the further warps do."""
    function = op.parent_op
    return isinstance(function, tt.Func) and op.block is function.body and len(function.find(ttg.WarpSpecialize)) == 1


def passed_captures(op: ttg.WarpSpecialize) -> Sequence[Value]:
    return [value for value in dict.fromkeys(op.captures) if not can_recompute(value)]


@singledispatch
def scratch_bytes(op: Op, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    """An op that can work in rounds keeps within `most` bytes, as far as it can."""
    return 0


def is_arithmetic(op: Op) -> bool:
    """Whether it only computes, in registers. That is known once scratch memory has been allocated."""
    return bool(op.traits & PURE) and not op.regions and SIZE not in op.attrs


def may_need_scratch(root: Op) -> list[Op]:
    """The ops that `scratch_bytes` has a rule for."""
    return root.find(*(kind for kind in scratch_bytes.registry if issubclass(kind, Op)))


@scratch_bytes.register
def _(op: ttg.ConvertLayout, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    source, target, size = layout_of(op.src.type), layout_of(op.result.type), op.src.type.element_bytes
    if conversion_kind(op.src.type, op.result.type) == REGISTERS or plan_shuffle(source, target, size):
        return 0
    return plan_exchange(source, target, size, gpu, most).size_bytes


@scratch_bytes.register
def _(op: tt.Combining, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    handover = handover_of(op)
    return part_offsets(*handover, [source.type for source in op.sources], gpu)[-1] if handover else 0


@scratch_bytes.register
def _(op: tt.Atomic | tt.Load | ttg.LocalAtomicScatterRMW, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    """Where memory may change meanwhile, one thread passes the value that it found to the warps that hold a copy."""
    if isinstance(op, tt.Load) and not op.is_volatile:
        return 0
    layout = layout_at(op, op.indices.type if isinstance(op, ttg.LocalAtomicScatterRMW) else op.ptr.type)
    if not any(result.users for result in op.results) or not copy_bits(layout) >> len(layout.lane):
        return 0
    return part_offsets(layout, layout, [op.result.type], gpu)[-1]


@scratch_bytes.register
def _(op: tt.Gather, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    return 0 if gathers_within_warps(op) else op.src.type.size_bytes


@scratch_bytes.register
def _(op: tt.Histogram, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    return op.result.type.size_bytes


@scratch_bytes.register
def _(op: ttng.TensormapCreate, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    return TENSOR_MAP_BYTES


@scratch_bytes.register
def _(op: ttg.WarpSpecialize, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    return CAPTURE_BYTES * len(passed_captures(op))


@scratch_bytes.register
def _(op: tt.Call, gpu: GpuTarget, most: int = UNLIMITED) -> int:
    callee = module_of(op).function(op.callee)
    return callee.attrs.get(SIZE, 0) if callee else 0
