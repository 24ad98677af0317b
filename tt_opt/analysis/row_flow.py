"""Following the rows of a tile to the stores that they reach, through the ops that do not mix them."""

from collections.abc import Callable

from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ELEMENTWISE

SAME_POSITIONS = (ttg.ConvertLayout, ttg.LocalAlloc, ttg.LocalLoad, ttng.TmemAlloc, ttng.TmemLoad, tt.Broadcast)

Rows = tuple[Value, int]  # A tensor, and the dimension along which the rows are counted.


def masks_reached(tile: Value, dim: int, may_carry: Callable[[scf.For], bool]) -> list[Rows] | None:
    """The masks of those stores. None if the rows also get anywhere else, or into a loop that may not carry them."""
    masks: list[Rows] = []
    seen: set[Rows] = set()
    pending = [(tile, dim)]
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        value, dim = item
        for user, position in value.uses():
            if isinstance(user, tt.Store):
                if position != 1 or not user.mask:
                    return None
                masks.append((user.mask, dim))
            elif (reached := _reached(user, position, dim, may_carry)) is None:
                return None
            else:
                pending += reached
    return masks


def _reached(op: Op, position: int, dim: int, may_carry: Callable[[scf.For], bool]) -> list[Rows] | None:
    """Where the same indices are in the op's results; None if it mixes them with others."""
    owner = op.parent_op if isinstance(op, scf.Yield) else op
    if isinstance(owner, scf.For):
        index = position if owner is not op else position - 3
        return [(owner.carried[index], dim), (owner.results[index], dim)] if may_carry(owner) else None
    if isinstance(owner, scf.If | ttng.WarpGroupDotWait):
        return [(owner.results[position], dim)]
    if isinstance(op, tt.Dot | ttng.WarpGroupDot):
        summed = {0: op.a.type.rank - 1, 1: op.a.type.rank - 2}.get(position)
        return None if dim == summed else [(op.result, dim)]
    if isinstance(op, ttng.TcGen5Mma):
        return None if (position, dim) in ((0, 1), (1, 0)) else [(op.d, dim)]
    if isinstance(op, tt.Trans | ttg.MemDescTrans):
        return [(op.result, op.order.index(dim))]
    if isinstance(op, tt.ExpandDims):
        return [(op.result, dim + (dim >= op.axis))]
    if isinstance(op, tt.Reshape | tt.Split):
        keeps_rows = op.results[0].type.shape[: dim + 1] == op.operands[0].type.shape[: dim + 1]
        return [(result, dim) for result in op.results] if keeps_rows and "allow_reorder" not in op.attrs else None
    if isinstance(op, tt.Reduce) and op.axis != dim:
        return [(result, dim - (dim > op.axis)) for result in op.results]
    if isinstance(op, SAME_POSITIONS) or (op.traits & ELEMENTWISE and not op.effects()):
        return [(result, dim) for result in op.results]
    return None
