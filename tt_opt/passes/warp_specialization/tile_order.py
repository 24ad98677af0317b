"""The order in which the CTAs of a persistent kernel take the programs of the grid."""

from collections.abc import Iterable
from math import sqrt
from typing import NamedTuple

from tt_opt.analysis.origins import passed_to
from tt_opt.dialects import arith, scf, tt
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import PURE
from tt_opt.passes.warp_specialization.tickets import loop_over_tickets

_TYPICAL_CTAS = 128  # About how many programs run at once.
_LAST_WAVES = 2  # Enough for a long program to end with the rest, and few enough for their operands to stay in L2.


def ancestors(values: Iterable[Value]) -> set[Op]:
    """The ops that some values may be computed from."""
    owners = (value.op or value.block.parent_op for value in reachable(values, _sources))
    return {op for op in owners if op and not isinstance(op, tt.Func)}


def _sources(value: Value) -> list[Value]:
    owner = value.op or value.block.parent_op
    if isinstance(owner, scf.For):
        return passed_to(value) or [owner.lower, owner.step]
    if isinstance(owner, scf.If):
        return [owner.condition, *passed_to(value)]
    if isinstance(owner, scf.While):
        return [*owner.inits, *(end for region in owner.regions for end in region.block.terminator.operands)]
    return owner.operands if owner else []


def is_search(op: Op) -> bool:
    """Whether it is a `while` loop over scalars that reads somewhere new each time, and so waits for nobody."""
    if not isinstance(op, scf.While):
        return False
    ops = op.walk()[1:]
    loads = [inner for inner in ops if isinstance(inner, tt.Load) and not inner.observes_other_programs()]
    only_reads = all(inner.traits & PURE or isinstance(inner, scf.If) or inner in loads for inner in ops)
    is_scalar = not any(value.type.is_tensor for inner in ops for value in (*inner.operands, *inner.results))
    return only_reads and is_scalar and all(op in ancestors([load.ptr]) for load in loads)


def program_axes(values: Iterable[Value]) -> set[str]:
    return {op.axis for op in ancestors(values) if isinstance(op, tt.GetProgramId)}


class Order(NamedTuple):
    """`band` programs along x, then the same for the next y; 0 for all.

    The length of programs may vary along an axis. Then they are `mirrored`, or if it is loaded, `drawn` from a counter.
    """

    band: int = 0
    mirrored: bool = False
    drawn: bool = False
    axis: int = 0

    @property
    def description(self) -> str:
        if self.drawn:
            return "and draws the next from a counter, since their lengths are loaded"
        if self.mirrored:
            return "in pairs of a long and a short one"
        return f"in bands of {self.band} along x, whose operands stay in L2" if self.band else "in the grid's order"

    def emit(
        self, b: Builder, first: Value, ctas: Value, programs: Value, grid: list[Value]
    ) -> tuple[scf.For, list[Value]]:
        """The loop over a CTA's programs, and their ids, in the block where the program goes."""
        if self.mirrored or self.drawn:
            sizes = [grid[self.axis], *grid[: self.axis], *grid[self.axis + 1 :]]
            loop, (along, *ids) = (_as_drawn if self.drawn else _in_mirrored_pairs)(b, first, ctas, programs, sizes)
            ids.insert(self.axis, along)
            return loop, ids
        loop = scf.for_loop(b, first, programs, ctas)
        b = Builder.before(Builder.at_end(loop.body).create(scf.Yield))
        z, in_plane = _divide(b, loop.induction, b(arith.MulI, grid[0], grid[1]))
        if not self.band:
            y, x = _divide(b, in_plane, grid[0])
            return loop, [x, y, z]
        width = arith.constant(b, self.band)
        band, in_band = _divide(b, in_plane, b(arith.MulI, width, grid[1]))
        left = b(arith.MulI, band, width)
        y, column = _divide(b, in_band, b(arith.MinSI, width, b(arith.SubI, grid[0], left)))
        return loop, [b(arith.AddI, left, column), y, z]


def choose_order(loops: list[scf.For], are_lengths_loaded: bool = False) -> Order:
    uneven = program_axes(value for loop in loops for value in loop.operands[:2])
    if are_lengths_loaded or uneven:
        axis = min((tt.AXES[name] for name in uneven), default=0)
        return Order(mirrored=not are_lengths_loaded, drawn=are_lengths_loaded, axis=axis)
    tile_bytes = {"x": 0, "y": 0}
    for load in [load for loop in loops for load in loop.find(tt.DescriptorLoad)]:
        axes = program_axes(load.operands) - {"z"}
        if len(axes) > 1:  # A loaded number, such as an expert's, is mostly the same for neighbouring programs.
            lookups = [op for op in ancestors(load.operands) if isinstance(op, tt.Load)]
            axes -= program_axes(op.ptr for op in lookups)
        if len(axes) == 1:
            tile_bytes[axes.pop()] += load.result.type.size_bytes
    if not all(tile_bytes.values()):
        return Order()
    # The programs that run at once read the fewest bytes if they read as many along x as along y.
    square = round(sqrt(_TYPICAL_CTAS * tile_bytes["y"] / tile_bytes["x"]))
    return Order(band=max(2, 1 << square.bit_length() - 1))


def _divide(b: Builder, number: Value, divisor: Value) -> tuple[Value, Value]:
    """A division takes longer than a branch, delays a CTA's first load, and mostly gives 0 for an unused axis."""
    if arith.constant_value(divisor) is not None:
        quotient = b(arith.DivUI, number, divisor)
    else:
        branch = b.create(scf.If, b(arith.CmpI, number, divisor, predicate="uge"), types=[number.type])
        then, otherwise = (Builder.at_end(region.add_block()) for region in branch.regions)
        then.create(scf.Yield, [then(arith.DivUI, number, divisor)])
        otherwise.create(scf.Yield, [arith.constant(otherwise, 0)])
        quotient = branch.result
    return quotient, b(arith.SubI, number, b(arith.MulI, quotient, divisor))


def _in_mirrored_pairs(
    b: Builder, first: Value, ctas: Value, programs: Value, grid: list[Value]
) -> tuple[scf.For, list[Value]]:
    """Where a program's length grows with x, as in causal attention, x and its mirror image take a constant time.

    Numbers 2n and 2n + 1 stand for such a pair, and go to one CTA, unless there is a CTA for every program.
    """
    zero, one, two = (arith.constant(b, number) for number in range(3))
    has_own_cta = b(arith.CmpI, programs, ctas, predicate="sle")
    rounding = b(arith.SubI, b(arith.SubI, ctas, one), first)
    evens, odds = (b(arith.DivUI, count, two) for count in (b(arith.AddI, programs, one), programs))
    iterations = b(arith.AddI, *(b(arith.DivUI, b(arith.AddI, count, rounding), ctas) for count in (evens, odds)))
    loop = scf.for_loop(b, zero, b(arith.Select, has_own_cta, one, iterations), one)
    b = Builder.before(Builder.at_end(loop.body).create(scf.Yield))
    lap, second = _divide(b, loop.induction, two)
    pair = b(arith.AddI, b(arith.MulI, lap, ctas), first)
    number = b(arith.Select, has_own_cta, first, b(arith.AddI, b(arith.MulI, pair, two), second))
    row, in_row = _divide(b, number, grid[0])
    return loop, _from_the_ends(b, row, in_row, grid)


def _as_drawn(b: Builder, first: Value, ctas: Value, programs: Value, grid: list[Value]) -> tuple[scf.For, list[Value]]:
    """Row by row, since the programs of a row share their operands. But the last rows advance together.

    As a rule the longest programs are at an end of their row, so none of them then starts when the others finish.
    """
    rows = b(arith.MulI, grid[1], grid[2])
    wanted = b(arith.DivUI, b(arith.MulI, ctas, arith.constant(b, _LAST_WAVES)), grid[0])
    together = b(arith.MinUI, rows, b(arith.AddI, wanted, arith.constant(b, 1)))
    first_row = b(arith.SubI, rows, together)
    start = b(arith.MulI, first_row, grid[0])
    loop, b, number = loop_over_tickets(b, first, ctas, programs)
    is_late = b(arith.CmpI, number, start, predicate="uge")
    dividend = b(arith.Select, is_late, b(arith.SubI, number, start), number)
    slow, fast = _divide(b, dividend, b(arith.Select, is_late, together, grid[0]))
    row = b(arith.Select, is_late, b(arith.AddI, first_row, fast), slow)
    return loop, _from_the_ends(b, row, b(arith.Select, is_late, slow, fast), grid)


def _from_the_ends(b: Builder, row: Value, in_row: Value, grid: list[Value]) -> list[Value]:
    """The ids, if a row is taken as last, first, last but one, second, and so on."""
    one = arith.constant(b, 1)
    z, y = _divide(b, row, grid[1])
    half, is_odd = _divide(b, in_row, arith.constant(b, 2))
    mirror = b(arith.SubI, b(arith.SubI, grid[0], one), half)
    return [b(arith.Select, b(arith.CmpI, is_odd, one, predicate="eq"), half, mirror), y, z]
