"""Letting each thread gather its updates in private memory, and apply them when it has run its last program.

    scf.for                                   scf.for
      ttc.nest { tt.load %x + %i }     =>       ttc.settle %x, %x + 1024
      ttc.update add                            ttc.nest { tt.load %x + %i }
                                                ttc.update add

Other programs cannot miss what a thread holds back: nothing orders their accesses after it (see atomic_batches.py).
The program itself can, through any pointer. So before each access that may follow an update, the thread applies what
it holds for those addresses. Sums of floats are then added in groups, and so may round differently.
"""

from collections.abc import Iterator

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.analysis.integers.nests import EVERYWHERE, Linearizer
from tt_opt.dialects import scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block, Op
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ALLOCATE, OUTSIDE, RECURSIVE_EFFECTS, TERMINATOR
from tt_opt.ir.types import i64
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.panel_keys import touched_bytes
from tt_opt.passes.cpu.scalars import Scalars, is_number
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("defer-updates", target="cpu")
def run(module: Module, options: Options) -> None:
    """Let threads gather the atomics of --batch-atomics privately, until the launch ends or the memory is accessed."""
    if has_tiles(module, options):
        return
    for kernel in module.functions:
        if kernel.find(ttc.Update) and markers.DEFERS_UPDATES not in kernel.attrs:
            kernel.attrs[markers.DEFERS_UPDATES] = UNIT
            for op in list(_after_updates_in(kernel)):
                _settle_before(op)
            erase_dead_ops(kernel)


def _after_updates_in(kernel: tt.Func) -> Iterator[Op]:
    updating = [block for block in kernel.region.blocks if any(op.find(ttc.Update) for op in block)]
    following = [successor for block in updating for successor in block.terminator.successors]
    later = set(reachable(following, lambda block: block.terminator.successors))
    for block in kernel.region.blocks:
        yield from _after_updates(block, is_after=block in later)


def _after_updates(block: Block, is_after: bool) -> Iterator[Op]:
    """The outermost ops that hold no update, and may run after one."""
    for op in block:
        if op.find(ttc.Update):
            for inner in [inner for region in op.regions for inner in region.blocks]:
                yield from _after_updates(inner, is_after or not isinstance(op, scf.If))
            is_after = True
        elif is_after:
            yield op


def _reaches_caller(op: Op) -> bool:
    if op.traits & (RECURSIVE_EFFECTS | TERMINATOR) or isinstance(op, ttc.Panel | ttc.Dot):
        return False
    effects = [effect for effect in op.effects() if effect.kind != ALLOCATE and effect.space != OUTSIDE]
    return any(effect.value is None or memory_of(effect.value) is None for effect in effects)


def _settle_before(op: Op) -> None:
    """In the order of the accesses, since an address may be made from what an earlier one loads."""
    b, accesses = Scalars.ahead_of(op), list(filter(_reaches_caller, op.walk()))
    block, extents = (op.body, dict(zip(op.indices, op.shape))) if isinstance(op, ttc.Nest) else (Block(), {})
    linear = Linearizer(b, block, extents)
    for access in accesses:
        is_simple = isinstance(access, tt.Load | tt.Store) and (access is op or access.block is block)
        low, high = touched_bytes(linear, access.operands[0]) if is_simple else (0, EVERYWHERE)
        b.create(ttc.Settle, b.value(low, i64), b.value(high, i64))
        if is_number(high, EVERYWHERE):
            return
