"""Indices that wrap around (`i % n`) only to stay in bounds, in rows whose results nobody stores."""

from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.conditions import Span
from tt_opt.analysis.integers.polynomial import Atom, Poly
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ELEMENTWISE

_SAME_POSITIONS = (ttg.ConvertLayout, ttg.LocalAlloc, ttg.LocalLoad, ttng.TmemAlloc, ttng.TmemLoad, tt.Broadcast)


def is_overflow(span: Span) -> bool:
    """Whether it says only that an i32 at a loaded position does not wrap. Those of narrower integers have two ends."""
    return not span.wrap and span.low is None


def wrapped_dims(value: Value, span: Span, access: AccessAnalysis) -> set[int]:
    """The dimensions of a tensor of pointers or integers along which the index of `span` runs."""
    form, op = access.affine(value), value.op
    if span not in form.spans:
        return set()
    owner = op or value.block.parent_op
    if isinstance(owner, scf.For):
        return wrapped_dims(owner.inits[value.index - (op is None)], span, access)
    if isinstance(op, tt.ExpandDims):
        return {dim + (dim >= op.axis) for dim in wrapped_dims(op.src, span, access)}
    if op and (op.traits & ELEMENTWISE or isinstance(op, _SAME_POSITIONS)):
        return {dim for v in op.operands for dim in wrapped_dims(v, span, access)} or set(form.varying)
    return set(range(value.type.rank))


def is_discarded(tile: Value, dim: int, count: Poly, access: AccessAnalysis) -> bool:
    """Whether what `tile` holds from index `count` on along `dim` reaches only elements that stores mask off."""
    seen: set[tuple[Value, int]] = set()
    pending = [(tile, dim)]
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        value, dim = item
        for user, position in value.uses():
            if isinstance(user, tt.Store):
                if position != 1 or not user.mask or not _masks_off(user.mask, dim, count, access):
                    return False
            elif (reached := _reached(user, position, dim, count)) is None:
                return False
            else:
                pending += reached
    return True


def _masks_off(mask: Value, dim: int, count: Poly, access: AccessAnalysis) -> bool:
    box = access.box(mask)
    seen: dict[tuple[object, ...], Poly] = {}

    def canonical(atom: Atom) -> Poly:
        """Persistent kernels often work a tile's position out twice, from two counters that run in step."""
        op = atom.op if isinstance(atom, Value) else None
        if not isinstance(op, arith.IntBinary):
            return Poly.of(atom)
        operands = [access.affine(operand).start.substitute(canonical) for operand in op.operands]
        return seen.setdefault((type(op), op.result.type, *operands), Poly.of(atom))

    uppers = [upper.substitute(canonical) for upper in box.upper[dim]]
    return all(map(is_overflow, box.spans)) and count.substitute(canonical) in uppers


def _reached(op: Op, position: int, dim: int, count: Poly) -> list[tuple[Value, int]] | None:
    """Where the same indices are in the op's results; None if it mixes them with others."""
    loop = op.parent_op if isinstance(op, scf.Yield) else op
    if isinstance(loop, scf.For):
        index = position if loop is not op else position - 3
        return None if count.depends_on(loop) else [(loop.carried[index], dim), (loop.results[index], dim)]
    if isinstance(op, tt.Dot | ttng.WarpGroupDot):
        summed = {0: op.a.type.rank - 1, 1: op.a.type.rank - 2}.get(position)
        return None if dim == summed else [(op.result, dim)]
    if isinstance(op, ttng.TcGen5Mma):
        return None if (position, dim) in ((0, 1), (1, 0)) else [(op.d, dim)]
    if isinstance(op, tt.Trans | ttg.MemDescTrans):
        return [(op.result, op.order.index(dim))]
    if isinstance(op, tt.ExpandDims):
        return [(op.result, dim + (dim >= op.axis))]
    if isinstance(op, tt.Reduce) and op.axis != dim:
        return [(result, dim - (dim > op.axis)) for result in op.results]
    if isinstance(op, _SAME_POSITIONS) or (op.traits & ELEMENTWISE and not op.effects()):
        return [(result, dim) for result in op.results]
    return None
