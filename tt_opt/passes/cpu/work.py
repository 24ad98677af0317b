"""Estimating the work of one program, so that a small launch can do without other threads."""

from math import prod

from tt_opt.analysis.integers.nests import dependences
from tt_opt.dialects import arith, math, scf, tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block, Op
from tt_opt.ir.types import f64
from tt_opt.passes.simplify.simplify_control import trip_count

_MAX_BRIEF_ITERATIONS = 256
_FUNCTION_WEIGHT = 20
_MOSTLY_SCALAR = (ttc.Prefetch, ttc.Version, ttc.Split, ttc.Yield, arith.AddI, arith.MulI, arith.ExtSI, arith.CmpI)
_UNBOUNDED = 1 << 30


def is_function(op: Op) -> bool:
    """Whether the op will become a formula of many instructions."""
    is_math = isinstance(op, math.FloatUnary | math.PowF | tt.ExternElementwise | tt.FpToFp)
    return is_math and not isinstance(op, math.AbsF)


def weight(op: Op) -> int:
    """About how many vector instructions an op of a nest takes."""
    if is_function(op):
        return _FUNCTION_WEIGHT
    if isinstance(op, _MOSTLY_SCALAR):
        return 0
    if not op.results or op.regions:
        return len(op.walk()) * max(len(op.results), 1)  # Each value of a reduction also takes registers.
    if op.result.type.is_pointer:
        return 0
    return 2 if op.result.type is f64 else 1


def mark_if_lasting(loop: scf.For | scf.While) -> None:
    count = trip_count(loop) if isinstance(loop, scf.For) else None
    if count is None or count > _MAX_BRIEF_ITERATIONS or len(loop.find(scf.For)) > 1:
        loop.attrs[markers.MAY_LAST] = UNIT


def record_work(function: tt.Func, lanes: int) -> None:
    if markers.WORK in function.attrs or len(function.region.blocks) != 1:
        return
    if (work := _work(function.body, lanes)) < _UNBOUNDED:
        function.attrs[markers.WORK] = work


def _work(block: Block, lanes: int) -> int:
    total = 0
    for op in block:
        inside = sum(_work(region.block, lanes) for region in op.regions if region.blocks)
        if isinstance(op, ttc.Nest):
            sources, lane = dependences(op.body), set(op.indices[-1:])
            varying = [x for x in op.body if any(sources.get(value, set()) & lane for value in x.operands)]
            total += 0 if op.cold else prod(op.shape) * sum(map(weight, varying)) // lanes
        elif isinstance(op, ttc.Update):
            total += op.count
        elif isinstance(op, scf.For):
            total += inside * (_UNBOUNDED if (count := trip_count(op)) is None else count)
        else:
            total += _UNBOUNDED if isinstance(op, scf.While | tt.Call | ttc.Ukernel) else inside + 1
    return total
