"""Guessing which part of B is packed next, so that the kernel can prefetch it while it multiplies this one.

Packing reads short pieces of many rows, which the hardware does not foresee. A wrong guess only costs time.
"""

from typing import NamedTuple

from tt_opt.analysis.integers.nests import Linear, Linearizer
from tt_opt.dialects import scf, tt, ttc
from tt_opt.ir.core import Region, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import PURE
from tt_opt.passes.cpu import panel_keys
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.cpu.streams import recomputed


class Upcoming(NamedTuple):
    start: Value
    stride: Int  # Of its rows; or, if it `is_turned`, of its columns, which are then contiguous.
    is_turned: bool = False


def later_chunk(b: Scalars, dot: ttc.Dot, step: Int) -> Upcoming | None:
    form = _addresses(b, dot, step)
    return Upcoming(b.value(form.start), form.strides[1]) if form else None


def later_chunk_or_program(b: Scalars, dot: ttc.Dot, step: Int, is_turned: bool) -> Upcoming | None:
    """After its last step, a program of a grid of tiles is probably followed by the one with the next columns."""
    axis = axis_of_b(dot)
    if not axis or not (first := _addresses(b, dot, 0)) or not (later := _addresses(b, dot, step)) or later.limits:
        return None
    queries = [op.result for op in panel_keys.function_of(dot).find(tt.GetProgramId) if op.axis == axis]
    neighbour = b.value(b.add(b(tt.GetProgramId, axis=axis), 1))
    beside = recomputed(b, b.value(first.start), dict.fromkeys(queries, neighbour))
    start = b.select(b.compare("slt", step, dot.steps), later.start, beside)
    return Upcoming(b.value(start), later.strides[2 if is_turned else 1], is_turned)


def _addresses(b: Scalars, dot: ttc.Dot, step: Int) -> Linear | None:
    """Of one step of B, if that comes from one load."""
    block, (_, n, k) = dot.b.block, dot.shape
    loads = [op for op in block if not op.traits & PURE]
    if len(loads) != 1 or not isinstance(load := loads[0], tt.Load):
        return None
    return Linearizer(b, block, dict(zip(block.args, (1, k, n))), {block.args[0]: step}).form(load.ptr)


def axis_of_b(dot: ttc.Dot) -> str | None:
    """If A changes along one of the grid's first two axes, and B along the other."""
    of_a, of_b = (_grid_axes(region) - {"z"} for region in dot.regions)
    return of_b.pop() if (of_a, of_b) in (({"x"}, {"y"}), ({"y"}, {"x"})) else None


def _grid_axes(region: Region) -> set[str]:
    """The program ids that the region's values are computed from."""

    def sources(value: Value) -> list[Value]:
        owner = value.op or value.block.parent_op
        return owner.operands if owner and not isinstance(owner, scf.If) else []

    seen = reachable(panel_keys.outer_values(region), sources)
    return {value.op.axis for value in seen if isinstance(value.op, tt.GetProgramId)}
