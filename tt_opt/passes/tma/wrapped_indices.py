"""Indices that wrap around (`i % n`) only to stay in bounds, in rows whose results nobody stores."""

from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.conditions import Span
from tt_opt.analysis.integers.polynomial import Atom, Poly
from tt_opt.analysis.row_flow import SAME_POSITIONS, masks_reached
from tt_opt.dialects import arith, scf, tt
from tt_opt.ir.core import Value
from tt_opt.ir.traits import ELEMENTWISE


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
    if op and (op.traits & ELEMENTWISE or isinstance(op, SAME_POSITIONS)):
        return {dim for v in op.operands for dim in wrapped_dims(v, span, access)} or set(form.varying)
    return set(range(value.type.rank))


def is_discarded(tile: Value, dim: int, count: Poly, access: AccessAnalysis) -> bool:
    """Whether what `tile` holds from index `count` on along `dim` reaches only elements that stores mask off."""
    masks = masks_reached(tile, dim, lambda loop: not count.depends_on(loop))
    return masks is not None and all(_masks_off(mask, along, count, access) for mask, along in masks)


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
