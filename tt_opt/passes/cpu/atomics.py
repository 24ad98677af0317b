"""Atomics become loops of scalar ones that the hardware has, and loops that wait for another program learn to pause.

    %old = tt.atomic_rmw add %p, %v, %mask     =>     scf.for %i
                                                        scf.if %mask[%i]
                                                          %old[%i] = tt.atomic_rmw add %p[%i], %v[%i]

An atomic on a tensor is atomic only element by element, in no given order. The loop stands where the op stood, and
each element keeps the op's semantics and scope, so it is ordered against the same accesses as before.
"""

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, Type, i1, i64
from tt_opt.passes.cpu.buffers import may_synchronise
from tt_opt.passes.cpu.memory import one_by_one
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_PAUSE_NANOSECONDS = 32


@register_pass("convert-atomic-ops", target="cpu", aliases=("triton-cpu-convert-atomic-ops",))
def run(module: Module, options: Options) -> None:
    """Turn atomics into loops of those that the hardware has, and make spin loops pause."""
    if not has_tiles(module, options):
        return
    for atomic in module.find(tt.Atomic):
        atomic.remark("a CPU's atomics take one element at a time" if atomic.ptr.type.is_tensor else "a scalar atomic")
        if atomic.ptr.type.is_tensor:
            atomic.replace_with(*one_by_one(Scalars.ahead_of(atomic), atomic))
    for op in module.find(tt.Atomic):
        if isinstance(op, tt.AtomicRMW | tt.AtomicLoad | tt.AtomicStore) and op.mask is not None:
            _branch_on_mask(op, op.mask)
    lower_polls(module)
    for loop in module.find(scf.While):
        if any(map(may_synchronise, loop.walk())) and not loop.find(ttc.Pause):
            Scalars.ahead_of(loop.after.block.terminator).create(ttc.Pause)


def lower_polls(module: Module) -> None:
    """Each becomes a loop around an atomic load."""
    for poll in module.find(tt.AtomicPoll):
        if poll.ptr.type.is_tensor:
            poll.replace_with(*one_by_one(Scalars.ahead_of(poll), poll))
    for poll in module.find(tt.AtomicPoll):
        poll.replace_with(_wait(Scalars.ahead_of(poll), poll))


def _branch_on_mask(op: tt.AtomicRMW | tt.AtomicLoad | tt.AtomicStore, mask: Value) -> None:
    active, idle = Scalars.ahead_of(op).branch(mask, [result.type for result in op.results])
    op.mask = None
    for old, new in zip(op.results, idle.finish([idle.value(0, result.type) for result in op.results])):
        old.replace_uses(new)
    active.insert(op.detach())
    active.finish(op.results)


def _wait(b: Scalars, op: tt.AtomicPoll) -> Value:
    """A timeout is counted in pauses."""
    look, again = b.loop_while([op.timeout or b.value(0, i64)], [i64, i1])
    (left,) = look.args
    differs = look(arith.CmpI, look(tt.AtomicLoad, op.ptr, sem=op.sem, scope=op.scope), op.expected, predicate="ne")
    goes_on = look.all([differs, op.timeout is None or look.compare("sgt", left, 0)])
    look.create(scf.Condition, look.value(goes_on), [left, differs])
    return b.value(b.compare("eq", again.finish([again.value(again.sub(again.args[0], _PAUSE_NANOSECONDS))])[1], 0))


def update_by_exchange(b: Scalars, cell: Value, update: type[Op], operand: Value, atomic: tt.AtomicRMW) -> Value:
    """Do `atomic` with a loop around a compare-and-swap, on a scalar or a wide vector. Returns what was there."""
    type = operand.type
    bits = type.with_element(IntType(type.element.bits))
    pointer = b.reinterpret(cell, bits.element)
    attempt, again = b.loop_while([b(ttc.Load, pointer, type=bits) if type.is_tensor else b.load(pointer)], [bits])
    (guess,) = attempt.located_at(atomic).args
    total = _as(attempt, attempt(update, _as(attempt, guess, type), operand), bits)
    if type.is_tensor:
        found, has_failed = attempt.create(ttc.WideExchange, pointer, guess, total).results
    else:
        found = attempt(tt.AtomicCAS, pointer, guess, total, sem=atomic.sem, scope=atomic.scope)
        has_failed = attempt(arith.CmpI, found, guess, predicate="ne")
    attempt.create(scf.Condition, has_failed, [found])
    return _as(b, again.finish(again.args)[0], type)


def _as(b: Scalars, value: Value, type: Type) -> Value:
    return value if value.type is type else b(arith.Bitcast, value, type=type)
