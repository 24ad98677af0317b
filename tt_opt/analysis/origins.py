"""Where a pointer, a descriptor or a buffer comes from.

    %p = tt.addptr %x, %i              roots_of    parameters_behind
    %q = arith.select %c, %p, %y       %x, %y      %x, %y
    %r = tt.load %table                %table      unknown: memory may hold any address

`roots_of` sorts accesses into families and always has an answer. To prove that two are apart, ask `parameters_behind`
or `allocation_of`, which follow only the ops whose results certainly point into what their operands point into.
"""

from tt_opt.dialects import cf, scf, tt, ttg, ttng, ub
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import ends, reachable
from tt_opt.ir.traits import GLOBAL, PURE, READ, TENSORMAP_PROXY, WRITE

# Their results, and the arguments of their blocks, are values that were made elsewhere.
CONTROL_FLOW = (scf.For, scf.While, scf.If, ttg.WarpSpecialize, ttg.WarpSpecializePartitions)


def address_of(op: Op) -> Value | None:
    """The pointer or descriptor through which the op itself accesses a tensor in global memory."""
    if GLOBAL in op.untouched_spaces or op.regions or op.traits & (PURE | TENSORMAP_PROXY):
        return None
    return next(iter(op.accessed(GLOBAL, READ, WRITE)), None)


def makers(values: list[Value]) -> list[Value]:
    """The values and all that they are computed from, as far back as the arguments of blocks."""
    return list(reachable(values, lambda value: value.op.operands if value.op else []))


def roots_of(value: Value) -> list[Value]:
    """The values at which following it back, through ops of any kind, comes to an end."""
    return ends(value, _sources)


def parameters_behind(pointer: Value) -> set[Value] | None:
    """The function's parameters that a pointer or a descriptor may point into, or None if it may point anywhere."""
    roots = ends(pointer, _certain_sources)
    found = {root for root in roots if not isinstance(root.op, ub.Poison)}
    return found if all(map(_is_parameter, found)) else None


def allocation_of(view: Value) -> Value | None:
    """The one allocation of shared or tensor memory behind a view, or None if it might be any."""
    roots = ends(view, _certain_sources)
    return roots[0] if len(roots) == 1 and roots[0].op and roots[0].op.allocates else None


def bases_of(descriptor: Value) -> list[Value]:
    """For a descriptor that an op has just made: the addresses that its tensor may start at."""
    op = descriptor.op
    if isinstance(op, tt.MakeTensorDescriptor):
        return [op.base]
    if not isinstance(op, ttng.ReinterpretTensorDescriptor):
        return []
    slots, maps = set(roots_of(op.raw_desc)), (op.enclosing(tt.Func) or op).find(ttng.TensormapCreate)
    return [made.global_address for made in maps if slots.intersection(roots_of(made.desc_ptr))]


def passed_to(value: Value) -> list[Value]:
    """What control flow hands to a block's argument, or to a result of one of `CONTROL_FLOW`."""
    block, index = value.block, value.index
    owner: Op | None = value.op or block.parent_op
    if isinstance(owner, scf.For):
        place = index if value.op else index - 1  # The first argument is the induction variable.
        return [owner.inits[place], owner.yielded[place]] if place >= 0 else []
    if isinstance(owner, scf.While):
        if block is owner.before.block:
            return [owner.inits[index], owner.after.block.terminator.operands[index]]
        return [owner.before.block.terminator.operands[index + 1]]  # After the condition.
    if isinstance(owner, scf.If | ttg.WarpSpecialize):
        regions = owner.regions if isinstance(owner, scf.If) else [owner.default_region]
        return [region.block.terminator.operands[index] for region in regions]
    if isinstance(owner, ttg.WarpSpecializePartitions) and owner.parent_op:
        return [owner.parent_op.operands[index]]
    branches = [other.last for other in block.region.blocks] if block.region else []
    return [
        branch.arguments_for(edge)[index]
        for branch in branches
        if isinstance(branch, cf.BranchOp)
        for edge, successor in enumerate(branch.successors)
        if successor is block
    ]


def _sources(value: Value) -> list[Value]:
    """What it may be, or may be derived from by a view or an offset, one step back."""
    op = value.op
    if op is None or isinstance(op, CONTROL_FLOW):
        return passed_to(value)
    if isinstance(op, ttng.WarpGroupDotWait):
        return [op.operands[value.index]]
    kind = type(value.type.element if value.type.is_tensor else value.type)
    return [v for v in op.operands if isinstance(v.type.element if v.type.is_tensor else v.type, kind)]


def _certain_sources(value: Value) -> list[Value]:
    """A load, a call, inline PTX or a region of the user's may give any address, whatever its operands are."""
    op = value.op
    if op is None or isinstance(op, (*CONTROL_FLOW, ttng.WarpGroupDotWait)):
        return _sources(value)
    if isinstance(op, ttng.ReinterpretTensorDescriptor):
        # Any memory but the program's own scratch may hold a tensor map that somebody else has written.
        return bases_of(value) if all(slot.op and slot.op.allocates for slot in roots_of(op.raw_desc)) else []
    return (bases_of(value) or _sources(value)) if op.traits & PURE and not op.regions else []


def _is_parameter(value: Value) -> bool:
    function = value.block.parent_op
    return value.op is None and isinstance(function, tt.Func) and value.block is function.body
