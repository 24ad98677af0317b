"""Folding constants, applying identities, and removing dead code.

    %a = arith.muli %x, 3
    %b = arith.muli %a, 5       =>      %c = arith.muli %x, 15
    %c = arith.addi %b, 0

Each pattern holds for every input: for integers that wrap, NaNs and signed zeros. Folding gives the bits that
execution would. Dead code is what has no effect and feeds nothing that has one, even around a loop.
"""

from tt_opt.analysis.hints import HINTS, has_hints
from tt_opt.dialects import arith
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Region, Value
from tt_opt.ir.rewriter import rewrite
from tt_opt.ir.traits import ISOLATED
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify import simplify_arith, simplify_control, simplify_tensors
from tt_opt.passes.simplify.cse import signature
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.targets.options import Options


def _pass_hints_on(op: Op, value: Value) -> None:
    """What the author promised about a result goes over to the value that replaces it, if both are always reached."""
    heir = value.op if has_hints(op) else None
    if heir and heir.parent is op.parent and len(heir.results) == 1 and not isinstance(heir, arith.Constant):
        heir.attrs.update({name: op.attrs[name] for name in HINTS if name in op.attrs})


_IDENTITIES = simplify_arith.PATTERNS + simplify_tensors.PATTERNS
PATTERNS = [*(rule._replace(before_replacing=_pass_hints_on) for rule in _IDENTITIES), *simplify_control.PATTERNS]


@register_pass("canonicalize", aliases=("sccp",))
def run(module: Module, options: Options) -> None:
    """Fold constants, apply identities and remove dead code."""
    canonicalize(module)


def canonicalize(root: Op) -> None:
    changed = True
    while changed:
        rewrite(root, PATTERNS)
        changed = _gather_constants(root)
        for op in root.holders():
            for region in op.regions:
                changed |= len(region.blocks) > 1 and simplify_control.simplify_blocks(region)
        changed |= erase_dead_values(root)


def _gather_constants(root: Op) -> bool:
    """Keep one copy of each constant, at the top of its function or partition. Returns whether more may fold now."""
    merged = False
    for op in root.holders():
        if op is root or op.traits & ISOLATED:
            for region in op.regions:
                merged |= bool(region.blocks) and _gather_into(region)
    return merged


def _constants_in(region: Region) -> list[Op]:
    found: list[Op] = []
    for block in region.blocks:
        for op in block:
            if type(op) is arith.Constant:
                found.append(op)
            elif op.regions and not op.traits & ISOLATED:
                found += [constant for inner in op.regions for constant in _constants_in(inner)]
    return found


def _gather_into(region: Region) -> bool:
    kept: dict[object, Op] = {}
    last: Op | None = None
    merged = False
    for op in _constants_in(region):
        first = kept.setdefault(signature(op), op)
        if first is not op:
            merged |= any(first.result in user.operands or user.regions for user in op.result.users)
            op.replace_with(first.result)
        elif last:
            if last.next is not op:  # Else the block would forget what it knows of its ops.
                op.move_after(last)
            last = op
        else:
            last = region.block.insert(op.detach(), region.block.first) if op is not region.block.first else op
    return merged
