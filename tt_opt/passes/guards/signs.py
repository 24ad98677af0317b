"""Checking at launch the signs that fast code depends on, but that no analysis can prove.

    i = pid * 128 + arange(128)               guard: (grid - 1) * 128 + 127 < 2^31, else the last resort runs
    load(p + i % n)                    =>     load(p + i % n {tt_opt.not_negative})

Signed `/` and `%` truncate, so runs of neighbours survive them only above zero; and `pid * 128` may overflow, as
`pid / tiles` has the sign of `tiles`. Likewise a loop can stay as it is only if its step is positive. Where the
launcher can bound these numbers, the op is marked and a guard added. The last resort is the kernel as it was.
"""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.conditions import NotNegative
from tt_opt.analysis.integers.launch import LaunchBounds, Unsuitable
from tt_opt.dialects import arith, scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.guards.guards import Prelude, guardable_kernels
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.normalize_steps import loops_of_unknown_direction
from tt_opt.targets.options import Options

Division = arith.DivSI | arith.RemSI
_ACCESSES = (tt.Load, tt.Store, tt.Atomic, ttg.AsyncCopyGlobalToLocal)


@register_pass("guard-signs", target="gpu")
def run(module: Module, options: Options) -> None:
    """Check at launch that the loop steps and dividends which fast code takes for positive really are."""
    for kernel in guardable_kernels(module):
        _guard(kernel)


def _guard(kernel: tt.Func) -> None:
    loops = loops_of_unknown_direction(kernel)
    divisions = [op for op in kernel.walk() if isinstance(op, Division) and op.result.type.is_tensor]
    if not loops and not divisions:
        return
    prelude, axis = Prelude(kernel), AxisAnalysis(kernel)
    launch = LaunchBounds(prelude, axis)
    guarded: dict[Op, list[NotNegative]] = {}
    for op in [*loops, *(op for op in divisions if _would_keep_runs(op, axis))]:
        bounds = launch.fresh()
        try:
            if isinstance(op, scf.For):
                bounds.require(bounds.of_value(op.step).low - 1, "its step is not positive")
            else:
                _require_position(op.operands[0], bounds)
            bounds.require_no_overflow()
        except Unsuitable:
            continue
        guarded[op] = bounds.conditions
    guarded = _worthwhile(guarded, kernel, axis)
    prelude.require([condition for conditions in guarded.values() for condition in conditions], last_resort=True)
    for marked in guarded:
        marked.attrs[markers.NOT_NEGATIVE] = UNIT
        what = "step" if isinstance(marked, scf.For) else "dividend"
        marked.remark(f"a guard checks that this {what} is not negative; if it might be, a slower kernel runs")
    erase_dead_ops(kernel)


def _would_keep_runs(op: Division, axis: AxisAnalysis) -> bool:
    dividend, divisor = axis[op.lhs], axis[op.rhs]
    if markers.NOT_NEGATIVE in op.attrs or dividend.bounds.low >= 0 or divisor.element_divisibility == 1:
        return False
    return any(dividend.aligned_run(dim) > 1 for dim in range(op.result.type.rank))


def _require_position(dividend: Value, bounds: LaunchBounds) -> None:
    """Only sums: a difference may well be negative in most launches, which would then all be slow."""
    form = bounds.access.affine(dividend)
    if any(factor < 0 for poly in (form.start, *form.strides) for factor in poly.terms.values()):
        raise Unsuitable("it may be negative")
    bounds.of_value(dividend)


def _worthwhile(
    guarded: dict[Op, list[NotNegative]], kernel: tt.Func, axis: AxisAnalysis
) -> dict[Op, list[NotNegative]]:
    """A second kernel takes time to compile. A quotient earns it by being shared, a remainder by widening an access."""
    if not guarded or not all(isinstance(op, arith.RemSI) for op in guarded):
        return guarded
    for op in guarded:
        op.attrs[markers.NOT_NEGATIVE] = UNIT
    hoped = AxisAnalysis(kernel)
    for op in guarded:
        del op.attrs[markers.NOT_NEGATIVE]
    accesses = [op for op in kernel.find(*_ACCESSES) if op.operands[0].type.is_tensor]
    return guarded if any(_runs(op, hoped) != _runs(op, axis) for op in accesses) else {}


def _runs(access: Op, axis: AxisAnalysis) -> tuple[list[int], tuple[int, ...]]:
    pointer = access.operands[0]
    widths = [axis.vector_width(pointer, dim, getattr(access, "mask", None)) for dim in range(pointer.type.rank)]
    return widths, axis[pointer].constancy
