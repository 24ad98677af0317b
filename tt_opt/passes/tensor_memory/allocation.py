"""Giving each buffer its columns of tensor memory, and each access a layout that an instruction can move.

    ttng.tmem_alloc     =>     ttng.tmem_alloc {tensor_memory_col_offset = 128}

Two buffers share columns only if they are never in use at the same time.
"""

from typing import NamedTuple

from tt_opt.analysis.scratch import round_up
from tt_opt.analysis.tensor_memory import (
    COLUMN_OFFSET,
    COLUMNS,
    TOTAL_COLUMNS,
    columns_of,
    plan_access,
    register_layout,
    transfer_of,
)
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.diagnostics import OutOfChipMemory
from tt_opt.passes.layouts.blocked import threads_of
from tt_opt.passes.layouts.conversions import convert, retype
from tt_opt.passes.layouts.to_ttgpuir import target_of
from tt_opt.passes.pipelining.async_mma import make_mma_async
from tt_opt.passes.registry import register_pass
from tt_opt.passes.shared_memory.buffers import Interval, Lifetimes
from tt_opt.passes.tensor_cores.tmem_buffers import mmas_in, tensor_for
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_FEWEST_COLUMNS = 32


class _Buffer(NamedTuple):
    op: ttng.TmemAlloc
    columns: int
    live: Interval


@register_pass("allocate-tensor-memory", target="nvidia", aliases=("triton-tensor-memory-allocation",))
def run(module: Module, options: Options) -> None:
    """Give buffers their columns of tensor memory."""
    ops = module.walk()
    allocs = [op for op in ops if isinstance(op, ttng.TmemAlloc)]
    if not allocs:
        return
    if not (target := target_of(module, options)).has_tcgen05:
        raise allocs[0].error(f"{target.arch} has no tensor memory; sm_100 and sm_103 have")
    for alloc in allocs:
        if getattr(alloc.result.type.encoding, "fp4_padded", False):
            raise alloc.error("padded fp4 is not supported in tensor memory; pass this operand in shared memory")
    for op in ops:
        if transfer := transfer_of(op):
            _legalize(op, *transfer)
    for mma in mmas_in(ops):
        if not mma.is_async:
            make_mma_async(mma)
    # A function that is called may run while any buffer of its callers is in use, so it gets columns of its own.
    called, top = {call.callee for call in ops if isinstance(call, tt.Call)}, 0
    for function in module.functions:
        if function.sym_name in called:
            top = _allocate(function, top, target.arch)
    kernels = [function for function in module.functions if function.sym_name not in called]
    top = max((_allocate(kernel, top, target.arch) for kernel in kernels), default=top)
    module.attrs[TOTAL_COLUMNS] = max(_FEWEST_COLUMNS, 1 << (top - 1).bit_length())


def _legalize(op: Op, buffer: Value, tensor: Value) -> None:
    threads = threads_of(tensor.type)
    if threads.warps % WARPS_PER_GROUP or tensor.type.element.bits not in (8, 16, 32):
        raise op.error("tensor memory holds elements of 8 to 32 bits, and is reached by groups of 4 warps")
    if plan_access(buffer.type, tensor.type):
        return
    movable = tensor_for(buffer.type, threads) if register_layout(buffer.type, threads.warps, threads.cga) else None
    if not movable or not movable.encoding or not plan_access(buffer.type, movable):
        raise op.error(f"no instruction moves a tensor to or from {buffer.type}")
    if isinstance(op, ttng.TmemLoad):
        retype(tensor, movable.encoding)
    else:
        op.set_operand(op.operands.index(tensor), convert(Builder.before(op), tensor, movable.encoding))


def _allocate(function: tt.Func, first: int, arch: str) -> int:
    """First fit, largest first. Returns the end of the last buffer."""
    lifetimes, buffers = Lifetimes(function), []
    for op in function.find(ttng.TmemAlloc):
        outer = op.enclosing(ttg.WarpSpecialize)  # Its regions all run at once.
        own = lifetimes.of.get(op, lifetimes.extent(op))
        live = lifetimes.extent(outer) if outer and _is_in_several(outer) else own
        buffers.append(_Buffer(op, columns_of(op.result.type), live))
    placed: list[tuple[int, _Buffer]] = []
    for buffer in sorted(buffers, key=lambda buffer: -buffer.columns):
        alignment = min(buffer.columns & -buffer.columns, _FEWEST_COLUMNS)
        start = round_up(first, alignment)
        for offset, other in sorted(placed, key=lambda entry: entry[0]):
            if other.live.overlaps(buffer.live) and offset < start + buffer.columns:
                start = max(start, round_up(offset + other.columns, alignment))
        buffer.op.attrs[COLUMN_OFFSET] = start
        placed.append((start, buffer))
    top = max((offset + buffer.columns for offset, buffer in placed), default=first)
    if top > COLUMNS:
        largest = placed[0][1].op
        error = OutOfChipMemory("tensor memory", "columns", top, COLUMNS, arch, largest)
        for _, buffer in placed:
            shape = "x".join(map(str, (*buffer.op.result.type.shape, buffer.op.result.type.element)))
            error.note(f"{buffer.columns} columns hold a {shape} buffer", buffer.op.loc, buffer.op.position)
        raise error.note("smaller blocks would fit")
    return top


def _is_in_several(special: ttg.WarpSpecialize) -> bool:
    return any(op.enclosing(ttg.WarpSpecializePartitions) for op in special.find(ttng.TmemAlloc))
