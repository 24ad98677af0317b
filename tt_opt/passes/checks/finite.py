"""Finding the first op that makes a NaN or an infinity from finite numbers.

    %y = math.log %x     =>     %y = math.log %x;  if any(finite(%x) and not finite(%y)): ttc.check fault

The kernel's own values do not change. The inputs of a sum or a product are the whole row or column.
"""

import math

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.math import AbsF
from tt_opt.findings.sites import Site
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import f32, i32
from tt_opt.passes.checks import marks
from tt_opt.passes.checks.probes import Sites, adding_sites, elementwise, own_ops, report_any
from tt_opt.passes.cpu.dot_operands import widened
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_COMPUTE_NOTHING = (
    *(tt.Rearrangement, tt.Join, tt.Split, tt.Cat, tt.Gather, tt.Bitcast),
    *(arith.Bitcast, arith.Select, arith.ExtF, arith.NegF, arith.Constant),
)
_INFINITY, _NAN = 1, 2


@register_pass("check-finite", target="cpu")
def run(module: Module, options: Options) -> None:
    """For the device `check`: report the first op that makes a NaN or an infinity from finite inputs."""
    if not has_tiles(module, options):
        return
    with adding_sites(module) as sites:
        for op in own_ops(module):
            if marks.spreads(op) and not isinstance(op, _COMPUTE_NOTHING):
                for result in [result for result in op.results if result.type.element.is_float]:
                    _check(Scalars.behind(op), op, result, sites)


def _check(b: Scalars, op: Op, result: Value, sites: Sites) -> None:
    given = [elementwise(b, i32, _flaw, x) if x.type.element.is_float else marks.unmarked(b, x) for x in op.operands]
    inherited = marks.spread(b, op, result, given)
    made = elementwise(b, i32, lambda b, x, mark: b.select(b.compare("eq", mark, 0), _flaw(b, x), 0), result, inherited)
    report_any(b, sites.add(op, Site("non-finite", (), getattr(op, "symbol", op.name), result.type.shape)), made)


def _flaw(b: Scalars, x: Value) -> Int:
    x = widened(b, x, f32) if x.type.bits < 32 else x
    is_infinite = b(arith.CmpF, b(AbsF, x), b.value(math.inf, x.type), predicate="oeq")
    return b.select(b(arith.CmpF, x, x, predicate="uno"), _NAN, b.select(is_infinite, _INFINITY, 0))
