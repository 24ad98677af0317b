"""Making ops harmless in the iterations that a loop does not take."""

from tt_opt.dialects import arith, scf, tt, ttg
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import MAY_TRAP, PURE
from tt_opt.ir.types import Type, i1
from tt_opt.passes.simplify.licm import can_speculate

# These touch only buffers that nothing will read, and the waits count on every commit being made.
_HARMLESS = (ttg.AsyncCommitGroup, ttg.AsyncWait, ttg.LocalAlloc, ttg.LocalLoad, ttg.LocalStore)


def predicate(op: Op, condition: Value) -> None:
    """Unless `condition` holds, `op` must do nothing that shows. Its results may then be anything."""
    b = Builder.before(op)
    if isinstance(op, tt.Load | tt.Store | tt.AtomicRMW | ttg.AsyncCopyGlobalToLocal):
        op.mask = _both(b, op.mask, _like(b, condition, op.operands[0].type))
    elif op.traits & MAY_TRAP:
        if not can_speculate(op):
            op.set_operand(1, _other_than_zero(op.operands[1]))
    elif field := next((field for field in op.operand_fields if field.name == "pred"), None):
        field.assign(op, [_both(b, next(iter(field.values(op)), None), condition)])
    elif isinstance(op, scf.If):
        for inner in [inner for region in op.regions for block in region.blocks for inner in block]:
            predicate(inner, condition)
    elif not op.traits & PURE and not isinstance(op, _HARMLESS):
        raise op.error(f"{op.name} cannot run ahead of its iteration; give it the loop's last stage")


def skip_if_empty(loop: scf.For) -> None:
    """Put the loop in an `if`, so that what is added beside it runs only if it makes an iteration."""
    runs = Builder.before(loop)(arith.CmpI, loop.lower, loop.upper, predicate="slt")
    taken, skipped = scf.branch_in_place_of(loop, runs)
    taken.create(scf.Yield, taken.insert(loop.detach()).results)
    skipped.create(scf.Yield, loop.inits)


def _other_than_zero(divisor: Value) -> Value:
    """Not by the condition, so that a divisor from outside the loop stays invariant, and its reciprocal with it."""
    b = Builder.after(divisor)
    is_zero = b(arith.CmpI, divisor, arith.constant(b, 0, divisor.type), predicate="eq")
    return b(arith.Select, is_zero, arith.constant(b, 1, divisor.type), divisor)


def _like(b: Builder, condition: Value, type: Type) -> Value:
    return b(tt.Splat, condition, type=type.with_element(i1)) if type.is_tensor else condition


def _both(b: Builder, own: Value | None, condition: Value) -> Value:
    return condition if own is None or arith.constant_value(own) == 1 else b(arith.AndI, own, condition)
