"""Letting the launcher build, once, the descriptors that every program would build alike."""

from tt_opt.analysis.launch import ON_HOST, launch_expression
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value, ValueMap
from tt_opt.ir.traits import MAY_TRAP
from tt_opt.passes.hopper.guards import can_guard, require, tma_kernels
from tt_opt.targets.options import Options


def run(module: Module, options: Options) -> None:
    """Legal if all operands come from parameters alone. The driver refuses an empty tensor, so that is guarded."""
    for kernel in filter(can_guard, tma_kernels(module)):
        movable = [
            op
            for op in kernel.find(tt.MakeTensorDescriptor)
            if ON_HOST not in op.attrs and all(map(launch_expression, op.operands))
        ]
        sizes = [size for op in movable for size in op.shape if (arith.constant_value(size) or 0) <= 0]
        require(kernel, [f"{launch_expression(size)} > 0" for size in sizes])
        b = Builder.at_start(kernel.body)
        for op in movable:
            op.remark("the launcher builds this descriptor, so that the programs need not")
            op.result.replace_uses(describe_on_host(b, op))
        for op in movable:
            op.erase()


def describe_on_host(b: Builder, op: tt.MakeTensorDescriptor) -> Value:
    """A marked copy of `op` at the start of its kernel, where `b` builds."""
    copies: ValueMap = {}
    for operand in op.operands:
        recompute(b, operand, copies)
    copy = b.clone(op, copies)
    copy.attrs[ON_HOST] = UNIT
    return copy.result


def recompute(b: Builder, value: Value, copies: ValueMap) -> None:
    """Compute a launch expression's value where the kernel might not have, and so without dividing by zero."""
    op = value.op
    if op is None or value in copies:
        return
    for operand in op.operands:
        recompute(b, operand, copies)
    copy = b.clone(op, copies)
    if op.traits & MAY_TRAP and (arith.constant_value(op.operands[1]) or 0) <= 0:
        before = Builder.before(copy)
        copy.set_operand(1, before(arith.MaxSI, copy.operands[1], arith.constant(before, 1, value.type)))
