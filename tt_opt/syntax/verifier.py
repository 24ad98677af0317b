"""Checking a module: the rules that hold for every op, and then each op's own."""

from __future__ import annotations

from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.traits import ISOLATED, SAME_SHAPE, SAME_TYPE, TERMINATOR


def verify(module: Op) -> None:
    """Raise a `CompileError` at the first op that breaks a rule."""
    _verify_op(module, {})


def _verify_op(op: Op, visible: dict[Value, None]) -> None:
    for number, value in enumerate(op.operands):
        if value not in visible:
            raise op.error(f"operand {number} of {op.name} is not defined before this use on every path")
    op.verify_operands()
    if op.traits & SAME_TYPE:
        _verify_same_type(op)
    elif op.traits & SAME_SHAPE:
        _verify_same_shape(op)
    for region in op.regions:
        _verify_region(region, {} if op.traits & ISOLATED else visible)
    op.verify()


def _verify_same_type(op: Op) -> None:
    values = op.results + op.operands
    for value in values:
        if value.type is not values[0].type:
            raise op.error(f"{op.name} needs one type for operands and result, not {values[0].type} and {value.type}")


def _verify_same_shape(op: Op) -> None:
    tensors = [value.type for value in op.operands + op.results if value.type.is_tensor]
    for type in tensors:
        if type.shape != tensors[0].shape or type.encoding is not tensors[0].encoding:
            aspect = "shape" if type.shape != tensors[0].shape else "encoding"
            raise op.error(f"the tensors of {op.name} must have one {aspect}, but {tensors[0]} and {type} differ")


def _verify_region(region: Region, visible: dict[Value, None]) -> None:
    count = len(visible)
    if len(region.blocks) > 1:
        visible.update(
            (v, None) for block in region.blocks for v in (*block.args, *(r for o in block for r in o.results))
        )
    for block in region.blocks:
        _verify_block(block, region.op, visible)
    while len(visible) > count:
        visible.popitem()


def _verify_block(block: Block, owner: Op, visible: dict[Value, None]) -> None:
    for value in block.args:
        visible[value] = None
    op = block.first
    while op is not None:
        _verify_op(op, visible)
        for value in op.results:
            visible[value] = None
        if op.traits & TERMINATOR and op.next is not None:
            raise op.error(f"{op.name} must be the last operation of its block")
        op = op.next
    last = block.last
    ends_well = last and (last.traits & TERMINATOR or not last.is_registered)
    if not ends_well and owner.is_registered and not isinstance(owner, Module):
        raise (last or owner).error(f"a block of {owner.name} must end with a terminator")
