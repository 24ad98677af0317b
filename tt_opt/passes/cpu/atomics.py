"""Atomics become loops of scalar ones that the hardware has, and loops that wait for another program learn to pause."""

from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, i1, i64
from tt_opt.passes.cpu.memory import one_by_one
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.cpu.target import has_tiles
from tt_opt.targets.options import Options

_PAUSE_NANOSECONDS = 32


def run(module: Module, options: Options) -> None:
    if not has_tiles(module, options):
        return
    for atomic in module.find(tt.Atomic):
        atomic.remark("a CPU's atomics take one element at a time" if atomic.ptr.type.is_tensor else "a scalar atomic")
        if atomic.ptr.type.is_tensor:
            atomic.replace_with(*one_by_one(Scalars.ahead_of(atomic), atomic))
    for op in module.find(tt.Atomic):
        if isinstance(op, tt.AtomicRMW | tt.AtomicLoad | tt.AtomicStore) and op.mask is not None:
            _branch_on_mask(op, op.mask)
        if isinstance(op, tt.AtomicPoll):
            op.replace_with(_wait(Scalars.ahead_of(op), op))
    for loop in module.find(scf.While):
        if any(map(_polls, loop.walk())) and not loop.find(ttc.Pause):
            Scalars.ahead_of(loop.after.block.terminator).create(ttc.Pause)
    for addition in module.find(tt.AtomicRMW):
        if addition.kind == "fadd" and addition.result.type.bits < 32:
            addition.replace_with(_add_by_exchange(Scalars.ahead_of(addition), addition))


def _polls(op: Op) -> bool:
    return isinstance(op, tt.Atomic | tt.Call) or (isinstance(op, tt.Load) and op.is_volatile)


def _branch_on_mask(op: tt.AtomicRMW | tt.AtomicLoad | tt.AtomicStore, mask: Value) -> None:
    active, idle = Scalars.ahead_of(op).branch(mask, [result.type for result in op.results])
    op.mask = None
    for old, new in zip(op.results, idle.finish([idle.value(0, result.type) for result in op.results])):
        old.replace_uses(new)
    active.insert(op.detach())
    active.finish(op.results)


def _wait(b: Scalars, op: tt.AtomicPoll) -> Value:
    """A timeout is counted in pauses."""
    loop = b.create(scf.While, [op.timeout or b.value(0, i64)], types=[i64, i1])
    block = loop.before.add_block([i64])
    look, (left,) = Scalars(block, None, op), block.args
    differs = look(arith.CmpI, look(tt.AtomicLoad, op.ptr, sem=op.sem, scope=op.scope), op.expected, predicate="ne")
    goes_on = look.all([differs, op.timeout is None or look.compare("sgt", left, 0)])
    look.create(scf.Condition, look.value(goes_on), [left, differs])
    again = b.enter(loop.after, [i64, i1], scf.Yield)
    return b.value(b.compare("eq", again.finish([again.value(again.sub(again.args[0], _PAUSE_NANOSECONDS))])[1], 0))


def _add_by_exchange(b: Scalars, op: tt.AtomicRMW) -> Value:
    """No CPU adds narrow floats atomically. The first guess at the old value is zero."""
    type, bits = op.result.type, IntType(op.result.type.bits)
    pointer = b.reinterpret(op.ptr, bits)
    loop = b.create(scf.While, [b.value(0, bits)], types=[bits])
    block = loop.before.add_block([bits])
    attempt, (guess,) = Scalars(block, None, op), block.args
    total = attempt(arith.AddF, attempt(arith.Bitcast, guess, type=type), op.value)
    found = attempt(tt.AtomicCAS, pointer, guess, attempt(arith.Bitcast, total, type=bits), sem=op.sem, scope=op.scope)
    attempt.create(scf.Condition, attempt(arith.CmpI, found, guess, predicate="ne"), [found])
    again = b.enter(loop.after, [bits], scf.Yield)
    return b(arith.Bitcast, again.finish(again.args)[0], type=type)
