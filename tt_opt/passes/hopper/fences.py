"""Fences between ordinary accesses to shared memory and those of TMA and the tensor cores, which bypass them."""

from tt_opt.analysis.conversion import REGISTERS, SHUFFLE, conversion_kind
from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.types import SHARED_MEMORY, MemDescType
from tt_opt.passes.loops.dependences import allocation_of
from tt_opt.targets.options import Options

_ASYNC_READERS = (
    ttng.WarpGroupDot,
    ttng.AsyncTmaCopyLocalToGlobal,
    ttng.AsyncTmaReduce,
    ttng.AsyncTmaScatter,
    ttng.TcGen5Mma,
    ttng.TcGen5MmaScaled,
    ttng.TmemCopy,
)
_ASYNC_WRITERS = (ttng.AsyncTmaCopyGlobalToLocal, ttng.AsyncTmaGather)
_SCRATCH_USERS = (tt.Combining, tt.Histogram, tt.Gather, tt.Call)

# Buffers that threads have accessed since the last fence. None stands for bytes that a later buffer may be given.
Touched = set[Value | None]


def run(module: Module, options: Options, compute_capability: int = 0) -> None:
    for function in module.functions:
        ops = function.walk()
        read = {allocation_of(v) for op in ops if isinstance(op, _ASYNC_READERS) for v in _shared_operands(op)}
        for op in ops if read else ():
            if _publishes(op, read) and not _is_fenced_later(op, read):
                Builder.after(op).create(ttng.FenceAsyncShared, cluster=False)
        if any(isinstance(op, _ASYNC_WRITERS) for op in ops):
            for block in function.region.blocks:
                _fence_refills(block, set() if function.is_public and block is function.body else {None})


def _shared_operands(op: Op) -> list[Value]:
    return [v for v in op.operands if isinstance(v.type, MemDescType) and v.type.space is SHARED_MEMORY]


def _publishes(op: Op, read: set[Value | None]) -> bool:
    """Whether threads write here what an asynchronous unit will read."""
    if isinstance(op, ttg.LocalStore):
        written = allocation_of(op.dst)
    elif isinstance(op, ttg.LocalAlloc) and op.src:
        written = op.result
    else:
        return False
    return written is None or written in read or None in read


def _is_fenced_later(write: Op, read: set[Value | None]) -> bool:
    """One fence serves all writes that come before the first reader."""
    op = write.next
    while op and not isinstance(
        op, (*_ASYNC_READERS, ttng.ArriveBarrier, scf.For, scf.If, scf.While, ttg.WarpSpecialize)
    ):
        if isinstance(op, ttng.FenceAsyncShared) or _publishes(op, read):
            return True
        op = op.next
    return False


def _fence_refills(block: Block, touched: Touched) -> Touched:
    """TMA must not overwrite bytes that threads have accessed without a fence since."""
    for op in block:
        if isinstance(op, _ASYNC_WRITERS):
            buffer = allocation_of(op.dst)
            if buffer in touched or (buffer is None and touched):
                Builder.before(op).create(ttng.FenceAsyncShared, cluster=False)
                touched = set()
        elif isinstance(op, ttng.FenceAsyncShared):
            touched = set()
        elif isinstance(op, ttg.LocalAlloc):
            touched = touched | {None, op.result} if touched or op.src else touched
        elif isinstance(op, ttg.LocalLoad | ttg.LocalStore | ttg.AsyncCopyGlobalToLocal):
            touched = touched | {None, *map(allocation_of, _shared_operands(op))}
        elif isinstance(op, _SCRATCH_USERS) or _converts_in_scratch(op):
            touched = touched | {None}
        elif op.regions:
            touched = _through_regions(op, touched)
    return touched


def _through_regions(op: Op, touched: Touched) -> Touched:
    blocks = [block for region in op.regions for block in region.blocks]
    while True:
        after = touched.union(*(_fence_refills(block, touched) for block in blocks))
        if after == touched or not isinstance(op, scf.For | scf.While):
            return after
        touched = after


def _converts_in_scratch(op: Op) -> bool:
    return isinstance(op, ttg.ConvertLayout) and conversion_kind(op.src.type, op.result.type) not in (
        REGISTERS,
        SHUFFLE,
    )
