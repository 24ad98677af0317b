"""Removing what loops carry and branches yield for nobody, also where it feeds only itself around a loop."""

from tt_opt.dialects import scf
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.traits import ISOLATED, PURE, TERMINATOR

_TRANSPARENT = (scf.For, scf.If)


def erase_dead_values(root: Op) -> bool:
    """Returns whether a loop or branch lost a result."""
    holders = [op for op in root.find(*_TRANSPARENT) if op.results and op is not root]
    if not holders:
        return False
    ops = root.walk()[1:]
    live = _find_live(root, ops)
    if all(result in live for op in holders for result in op.results):
        return False
    dead = [op for op in ops if op not in live and not op.traits & TERMINATOR]
    for op in ops:
        if op not in live and (not op.traits & TERMINATOR or op.parent_op not in live):
            op.set_operands([])
    kept = [op for op in holders if op in live]
    for op in kept:
        _drop_dead_operands(op, live)
    for op in reversed(dead):
        op.erase()
    for op in kept:
        for result in reversed(op.results):
            if result not in live:
                if isinstance(op, scf.For):
                    op.body.remove_arg(result.index + 1)
                op.remove_result(result.index)
    return True


def _drop_dead_operands(op: Op, live: set[Op | Value]) -> None:
    def needed(values: list[Value]) -> list[Value]:
        return [value for value, result in zip(values, op.results) if result in live]

    if isinstance(op, scf.For):
        op.inits = needed(op.inits)
    for region in op.regions:
        scf.Yield.operand_fields[0].assign(region.block.terminator, needed(region.block.terminator.operands))


def _find_live(root: Op, ops: list[Op]) -> set[Op | Value]:
    """A loop's result and its carried argument live and die together."""
    live: set[Op | Value] = {root}
    entered: set[Block | None] = set()
    pending_ops = [op for op in ops if not op.traits & PURE and _is_root(op)]
    pending_ops += [block.terminator for region in root.regions for block in region.blocks if block.last]
    pending_values: list[Value] = []
    while pending_ops or pending_values:
        for op in pending_ops:  # Both lists grow meanwhile.
            if op not in live:
                live.add(op)
                if op.parent not in entered:
                    entered.add(op.parent)
                    pending_ops.append(op.parent_op or root)
                pending_values += op.operands[:3] if op.regions and isinstance(op, scf.For) else op.operands
                if op.regions and not isinstance(op, _TRANSPARENT):
                    pending_ops += [block.terminator for region in op.regions for block in region.blocks]
        pending_ops = []
        for value in pending_values:
            if value not in live:
                live.add(value)
                if owner := value.op or value.block.parent_op:
                    pending_ops.append(owner)
                    pending_values += _passed_with(value, owner) if owner.regions else ()
        pending_values = []
    return live


def _passed_with(value: Value, owner: Op) -> list[Value]:
    index = value.index if value.op else value.index - 1
    if isinstance(owner, scf.For) and index >= 0:
        return [owner.results[index], owner.inits[index], owner.yielded[index]]
    return [region.block.terminator.operands[index] for region in owner.regions] if isinstance(owner, scf.If) else []


def _is_root(op: Op) -> bool:
    return not isinstance(op, _TRANSPARENT) and (bool(op.traits & ISOLATED) or not op.only_reads)
