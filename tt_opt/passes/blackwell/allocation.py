"""`--allocate-tensor-memory`: give each buffer its columns, and each access a layout that an instruction can move."""

from typing import NamedTuple

from tt_opt.analysis.scratch import round_up
from tt_opt.analysis.tensor_memory import (
    COLUMN_OFFSET,
    COLUMNS,
    TOTAL_COLUMNS,
    WARPS_PER_GROUP,
    columns_of,
    plan_access,
)
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.types import Encoding
from tt_opt.passes.blackwell.async_mma import make_mma_async
from tt_opt.passes.blackwell.buffers import mmas_in, tensor_for
from tt_opt.passes.gpu.blocked import threads_of
from tt_opt.passes.gpu.conversions import convert, retype
from tt_opt.passes.gpu.to_ttgpuir import target_of
from tt_opt.passes.lowering.buffers import Interval, Lifetimes
from tt_opt.targets.options import Options

_FEWEST_COLUMNS = 32


class _Buffer(NamedTuple):
    op: ttng.TmemAlloc
    columns: int
    live: Interval


def run(module: Module, options: Options) -> None:
    ops = module.walk()
    allocs = [op for op in ops if isinstance(op, ttng.TmemAlloc)]
    if not allocs:
        return
    if not (target := target_of(module, options)).has_tcgen05:
        raise allocs[0].error(f"{target.arch} has no tensor memory; only sm_100 has")
    for op in ops:
        _legalize(op)
    for mma in mmas_in(ops):
        if not mma.is_async:
            make_mma_async(mma)
    tops = dict.fromkeys(module.functions, 0)
    for function in sorted(tops, key=lambda function: function.is_public):
        # A function that is called may run while any buffer of its callers is in use.
        tops[function] = _allocate(
            function, max((top for f, top in tops.items() if not f.is_public and _is_called(f)), default=0)
        )
    module.attrs[TOTAL_COLUMNS] = max(_FEWEST_COLUMNS, 1 << (max(tops.values()) - 1).bit_length())


def _is_called(function: tt.Func) -> bool:
    return any(call.callee == function.sym_name for call in (function.parent_op or function).find(tt.Call))


def _legalize(op: Op) -> None:
    if isinstance(op, ttng.TmemLoad):
        retype(op.result, _movable(op, op.src, op.result))
    elif isinstance(op, ttng.TmemStore | ttng.TmemAlloc) and op.src:
        buffer = op.dst if isinstance(op, ttng.TmemStore) else op.result
        op.src = convert(Builder.before(op), op.src, _movable(op, buffer, op.src))


def _movable(op: Op, buffer: Value, tensor: Value) -> Encoding:
    threads, type = threads_of(tensor.type), tensor.type
    if threads.warps % WARPS_PER_GROUP or type.element.bits not in (8, 16, 32):
        raise op.error("tensor memory holds elements of 8 to 32 bits, and is reached by groups of 4 warps")
    encoding = (type if plan_access(buffer.type, type) else tensor_for(buffer.type, threads)).encoding
    assert encoding is not None
    return encoding


def _allocate(function: tt.Func, first: int) -> int:
    """First fit, largest first. Returns the end of the last buffer."""
    lifetimes, buffers = Lifetimes(function), []
    for op in function.find(ttng.TmemAlloc):
        outer = op.enclosing(ttg.WarpSpecialize)  # Its regions all run at once.
        live = (
            lifetimes.extent(outer) if outer and _is_in_several(outer) else lifetimes.of.get(op, lifetimes.extent(op))
        )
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
        error = placed[0][1].op.error(f"the kernel needs {top} columns of tensor memory; there are {COLUMNS}")
        for _, buffer in placed:
            shape = "x".join(map(str, (*buffer.op.result.type.shape, buffer.op.result.type.element)))
            error.note(f"{buffer.columns} columns hold a {shape} buffer", buffer.op.loc, buffer.op.position)
        raise error.note("smaller blocks would fit")
    return top


def _is_in_several(special: ttg.WarpSpecialize) -> bool:
    return any(op.enclosing(ttg.WarpSpecializePartitions) for op in special.find(ttng.TmemAlloc))
