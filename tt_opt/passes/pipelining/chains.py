"""Chains of dots: the code of a program that runs once, from one dot or short loop to the next."""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import arith, scf, tt
from tt_opt.ir import markers
from tt_opt.ir.core import Block, Op
from tt_opt.ir.traits import PURE
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.simplify.simplify_control import trip_count

_FEW_ITERATIONS = 4


def most_trips(loop: scf.For) -> int | None:
    """Also for a loop over the blocks on one side of a diagonal, whose bound is a remainder or a minimum."""
    function, step = loop.enclosing(tt.Func), arith.constant_value(loop.step) or 0
    bound = loop.upper.op
    is_capped = isinstance(bound, arith.RemSI | arith.MinSI) and arith.constant_value(bound.rhs) is not None
    if function is None or step <= 0 or not is_capped:
        return trip_count(loop)
    low, high = AxisAnalysis(function)[loop.induction].bounds
    return (high - low) // step + 1


def is_short(loop: scf.For) -> bool:
    """Then a program's start and end weigh as much as its loop."""
    count = most_trips(loop)
    return count is not None and count <= _FEW_ITERATIONS


def is_long_loop(op: Op) -> bool:
    return isinstance(op, scf.While) or (isinstance(op, scf.For) and not is_short(op))


def can_move_up(op: Op) -> bool:
    """Whether it gives the same anywhere in its block. Inline PTX that is called pure may still read a clock."""
    return bool(op.traits & PURE) and not op.regions and not op.observes_hardware()


def straight_blocks(function: tt.Func) -> list[Block]:
    """Those that run at most once in a program, if it has dots. Fallbacks, which are private, are left plain."""
    if not function.is_public or not has_dot(function):
        return []
    return _blocks_in(function)


def _blocks_in(op: Op) -> list[Block]:
    if isinstance(op, scf.For | scf.While | tt.Combining) and markers.PROGRAM_LOOP not in op.attrs:
        return []
    own = [block for region in op.regions for block in region.blocks]
    return own + [inner for block in own for nested in block if nested.regions for inner in _blocks_in(nested)]
