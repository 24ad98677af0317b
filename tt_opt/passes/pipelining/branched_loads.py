"""Loads under branches, which no pipeline takes: starting all those of an iteration before its first dot.

    k = if last: masked load, else: load           k = if last: masked load, else: load
    s = dot(q, k)                           =>     v = if last: masked load, else: load
    v = if last: masked load, else: load           s = dot(q, k)
    o = dot(f(s), v, o)                            o = dot(f(s), v, o)

The iteration then waits for memory once, and not before each dot. ptxas moves no load across a branch or a barrier.
Legal because the loop writes nothing, each load runs as often as before, and what it needs moves with it.
"""

from tt_opt.analysis.assertions import may_guard_loads
from tt_opt.analysis.registers import MAX_REGISTERS, OVERHEAD_REGISTERS, registers_to_hold
from tt_opt.dialects import scf, tt, ttg
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir.core import Op
from tt_opt.ir.traits import PURE, TERMINATOR
from tt_opt.passes.layouts.dots import DOTS
from tt_opt.passes.pipelining.dependences import in_order, innermost_loops, producers
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_ROOMY_WARPS = 8  # With more, a thread cannot have every register.


@register_pass("hoist-branched-loads", target="nvidia")
def run(module: Module, options: Options) -> None:
    """In a loop with dots, move the branches that only load to the start of the iteration, as far as registers last."""
    for loop in innermost_loops(module):
        dots = [op for op in loop.body if isinstance(op, DOTS)]
        branches = [op for op in loop.body if isinstance(op, scf.If) and op.find(tt.Load) and _only_loads(op)]
        if dots and branches and not loop.may_change_global_memory() and not may_guard_loads(loop):
            _hoist(loop, [branch for branch in branches if dots[0].is_before(branch)], dots[0])


def _hoist(loop: scf.For, branches: list[scf.If], first_dot: Op) -> None:
    # The first operand's way to shared memory waits for its load, so the others go before that too.
    waiting = producers(loop, first_dot.operands, across_iterations=False)
    front = next(op for op in in_order(loop.body, [*waiting, first_dot]) if not _only_loads(op))
    spare = MAX_REGISTERS * _ROOMY_WARPS // max(module_of(loop).num_warps, _ROOMY_WARPS) - OVERHEAD_REGISTERS
    # Of an unrolled loop's scores, only one tile and its exponentials are live at a time.
    spare -= registers_to_hold(loop.yielded) + 2 * registers_to_hold(first_dot.results)
    for branch in branches:
        sources = producers(loop, branch.free_values(), across_iterations=False)
        moving = [op for op in in_order(loop.body, [*sources, branch]) if not op.is_before(front)]
        spare -= registers_to_hold(branch.results)
        if spare < 0 or not all(map(_only_loads, moving)):
            return
        for op in moving:
            op.move_before(front)
        for buffer in [user for value in branch.results for user in value.users if isinstance(user, ttg.LocalAlloc)]:
            if buffer.block is loop.body:  # One fence and one barrier then serve them all.
                buffer.move_before(first_dot)
        branch.remark("these loads start before the iteration's first dot")


def _only_loads(holder: Op) -> bool:
    def is_harmless(op: Op) -> bool:
        if isinstance(op, tt.Load):
            return not op.is_volatile
        return isinstance(op, scf.If) or (bool(op.traits & (PURE | TERMINATOR)) and not isinstance(op, DOTS))

    return all(map(is_harmless, holder.walk()))
