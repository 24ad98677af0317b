"""Computing each value once.

    %a = arith.addi %x, %y              %a = arith.addi %x, %y
    %b = arith.addi %y, %x      =>      use %a, %a
    use %a, %b

A pure op gives the same for the same operands, so an earlier one that dominates it may stand for it. An op that reads
memory does so only until something may have written, so it is looked for in its own block, back to the last write.
"""

import struct
from collections.abc import Hashable

from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.dominance import predecessors_in
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import COMMUTATIVE, CONSTANT, ISOLATED, OUTSIDE, PURE, READ, TERMINATOR
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

Known = dict[Hashable, Op]


@register_pass("cse", aliases=("triton-loop-aware-cse",))
def run(module: Module, options: Options) -> None:
    """Compute each value once."""
    eliminate_common_subexpressions(module)


def eliminate_common_subexpressions(root: Op) -> None:
    for region in root.regions:
        _visit_region(region, {})
    erase_dead_ops(root)


def signature(op: Op, local: dict[Value, int] | None = None) -> Hashable:
    """Equal for ops that compute the same. `local` numbers the values defined in the regions being compared."""
    operands = [local.get(value, value) for value in op.operands] if local else op.operands
    traits, attrs = op.traits, frozenset(op.attrs.items()) if op.attrs else None
    if traits & CONSTANT and type(op.attrs.get("value")) is not int:  # Python takes 0.0 and -0.0 for equal, and no NaN.
        attrs = frozenset(zip(op.attrs, map(_exact, op.attrs.values())))
    types = op.results[0].type if len(op.results) == 1 else tuple([result.type for result in op.results])
    key = (op.name, frozenset(operands) if traits & COMMUTATIVE else tuple(operands), op.segments, attrs, types)
    if not op.regions:
        return key
    local = {} if local is None else local
    bodies = []
    for block in [block for region in op.regions for block in region.blocks]:
        local.update({value: len(local) + index for index, value in enumerate(block.args)})
        for inner in block:
            bodies.append(signature(inner, local))
            local.update({value: len(local) + index for index, value in enumerate(inner.results)})
    return key, tuple(bodies)


def _exact(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_exact, value))
    return struct.pack("d", value) if isinstance(value, float) else value


def _visit_region(region: Region, outer: Known) -> None:
    """A block sees the entry block's values, and those of its predecessor if it has only one."""
    if len(region.blocks) == 1:
        size = len(outer)
        _visit_block(region.block, outer)
        for _ in range(len(outer) - size):
            outer.popitem()
        return
    predecessors = predecessors_in(region)
    scopes: dict[Block, Known] = {}
    for block in region.blocks:
        sources = predecessors[block]
        dominator = sources[0] if len(sources) == 1 and sources[0] in scopes else region.block
        scopes[block] = dict(scopes.get(dominator, outer))
        _visit_block(block, scopes[block])


def _visit_block(block: Block, known: Known) -> None:
    reads: Known = {}  # Since the last write.
    for op in block:
        for region in op.regions:
            _visit_region(region, {} if op.traits & ISOLATED else known)
        if op.traits & (TERMINATOR | ISOLATED):
            continue
        table = known
        if not op.traits & PURE:
            if not reads and (op.regions or not op.results):  # Nothing to forget, and nothing to look for.
                continue
            effects = list(op.effects())
            if any(effect.changes and effect.space != OUTSIDE for effect in effects):
                reads = {}
            if op.regions or not op.results or any(effect.kind != READ for effect in effects):
                continue
            table = reads if effects else known
        first = table.setdefault(signature(op), op)
        if first is not op:
            op.replace_with(*first.results)
