"""`--park-rows`: a long row waits out its reductions in shared memory, as it was loaded, and not widened in registers.

    x = extf(load(p + arange(32768))) * s           row = load(p + arange(32768));  buffer = local_alloc(row)
    m = max(x)                                =>    m = max(extf(row) * s)
    total = sum(exp(x - m))                         total = sum(exp(extf(local_load(buffer)) * s - m))

In f32 such a row takes half of a multiprocessor's registers, so one CTA would load, compute and wait alone. Parked, it
leaves room for others. The same pure ops run on the same values in the same layout, so no result changes.
"""

from tt_opt.analysis.launch_values import all_versions
from tt_opt.analysis.registers import REGISTERS_PER_MULTIPROCESSOR
from tt_opt.dialects import arith, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.layouts.shared_layouts import in_shared_memory, shared_layout_for
from tt_opt.passes.mapping.streams import bytes_loaded
from tt_opt.passes.pipelining.dependences import in_order
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets.options import Settings

_MIN_ELEMENTS = REGISTERS_PER_MULTIPROCESSOR // 2
_CHEAP = (arith.ExtF, arith.AddF, arith.SubF, arith.MulF, arith.NegF)
_MAX_REPEATED_OPS = 4
_MIN_CTAS = 2  # On a multiprocessor, by their shared memory.


@register_pass("park-rows", target="nvidia", elements=PassOption(int, "the fewest elements of a row"))
def run(module: Module, options: Settings, elements: int = _MIN_ELEMENTS) -> None:
    """Keep a long row of narrow floats in shared memory while it is reduced, so that more CTAs fit."""
    for kernel in all_versions(module):
        if markers.LAST_RESORT in kernel.attrs or len(kernel.region.blocks) > 1 or has_dot(kernel):
            continue
        waiting = {op: _floats_that_outlive(op, elements) for op in kernel.body if isinstance(op, tt.Reduce)}
        makers = {value: _makers(value) for values in waiting.values() for value in values}
        loads = list({op: None for ops in makers.values() for op in ops if isinstance(op, tt.Load)})
        fits = _MIN_CTAS * bytes_loaded(loads) < options.gpu.shared_bytes * 7 // 8  # Reductions need scratch too.
        if loads and fits and all(map(_is_cheap_to_repeat, makers.values())):
            loads[0].remark("this row waits in shared memory while it is reduced, so that more CTAs fit")
            _park(loads, waiting)
            erase_dead_ops(kernel)


def _is_uniform(value: Value) -> bool:
    return not value.type.is_tensor or isinstance(value.op, tt.Splat | tt.Broadcast | arith.Constant)


def _floats_that_outlive(reduction: tt.Reduce, elements: int) -> list[Value]:
    earlier = [value for op in reversed([*reduction.preceding()]) for value in op.results]
    rows = [v for v in earlier if v.type.element.is_float and not _is_uniform(v) and v.type.size >= elements]
    return [row for row in rows if _users_after(reduction, row)]


def _users_after(reduction: tt.Reduce, value: Value) -> list[Op]:
    return [user for user in value.users if reduction.is_before(user.ancestor_in(reduction.block) or reduction)]


def _makers(row: Value) -> list[Op]:
    """Back to the loads, or to the first op that is not cheap."""

    def sources(value: Value) -> list[Value]:
        return [v for v in value.op.operands if not _is_uniform(v)] if isinstance(value.op, _CHEAP) else []

    return [value.op for value in reachable([row], sources) if value.op]


def _is_cheap_to_repeat(makers: list[Op]) -> bool:
    steps = [op for op in makers if not (isinstance(op, tt.Load) and op.result.type.element_bytes <= 2)]
    return len(steps) <= _MAX_REPEATED_OPS and all(isinstance(op, _CHEAP) for op in steps)


def _park(loads: list[tt.Load], waiting: dict[tt.Reduce, list[Value]]) -> None:
    buffers = {op: in_shared_memory(op.result, shared_layout_for(op.result.type, op.result.type)) for op in loads}
    for reduction in reversed(waiting):  # So each use gets the copy after the last reduction before it.
        b, copies = Builder.after(reduction), ValueMap()
        for op in in_order(reduction.block, [op for row in waiting[reduction] for op in _makers(row)]):
            if isinstance(op, tt.Load):
                copies[op.result] = b(ttg.LocalLoad, buffers[op], type=op.result.type)
            else:
                b.clone(op, copies)
        for row in waiting[reduction]:
            row.replace_uses(copies[row], _users_after(reduction, row))
