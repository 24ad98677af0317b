"""Folding the reshapes and permutations around an access into its addresses.

Each dimension of the tile that the program sees is an `Axis` of the view's tile. A permutation reorders them, and a
reshape may add and drop dimensions of size 1 and split others. One that merges two dimensions is not folded.
"""

from __future__ import annotations

from typing import NamedTuple

from tt_opt.dialects.cuda_tile import TileOp
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Shape


class Axis(NamedTuple):
    """`size` elements, `step` apart along the view's tile axis `along`."""

    along: int
    size: int
    step: int = 1


class Folded(NamedTuple):
    value: Value  # The tile after a load's last folded op, or before a store's first.
    axes: list[Axis]
    ops: list[TileOp]


def fold(value: Value, taken: set[Op], *, forwards: bool, enabled: bool) -> Folded:
    axes = [Axis(along, size) for along, size in enumerate(value.type.shape)]
    ops: list[TileOp] = []
    while enabled and len(value.users) == 1:
        op = next(iter(value.users)) if forwards else value.op
        if not isinstance(op, TileOp) or op.mnemonic not in ("reshape", "permute") or op in taken:
            break
        other = op.result if forwards else op["src"]
        if op.mnemonic == "permute":
            order = op.attrs["permutation"]
            axes = [axes[order[dim] if forwards else order.index(dim)] for dim in range(len(order))]
        elif (reshaped := _reshaped(axes, other.type.shape)) is not None:
            axes = reshaped
        else:
            break
        value = other
        ops.append(op)
    return Folded(value, axes, ops)


def _reshaped(axes: list[Axis], shape: Shape) -> list[Axis] | None:
    remaining, result = [axis for axis in axes if axis.size > 1], []
    for size in shape:
        if size == 1:
            result.append(Axis(-1, 1))
            continue
        axis = remaining.pop(0)
        if size > axis.size:
            return None
        rest = axis.size // size
        result.append(Axis(axis.along, size, axis.step * rest))
        remaining[:0] = [axis._replace(size=rest)] if rest > 1 else []
    return result
