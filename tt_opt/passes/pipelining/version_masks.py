"""A fast path for the iterations of an attention loop that are off the diagonal.

    s = select(mask, x * c, -inf)           if the whole mask is true and 0 < c < inf:
    m = max(s)                      =>          m = max(x) * c; p = exp2(x * c - m)
    p = exp2(s - m)                         else: as before

Both rewrites are exact: rounding keeps order, so the largest product is the product of the largest. What is left of
the scaling has one use, and joins the subtraction as any multiplication may. An `i % n` that the scores
depend on is `i` on that path, if all its elements are below `n`.
"""

import math
from functools import reduce

from tt_opt.analysis.float_flow import origins
from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.conditions import Emitter, Span
from tt_opt.analysis.registers import MAX_REGISTERS, registers_needed
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import f32
from tt_opt.passes.layouts.dots import DOTS
from tt_opt.passes.pipelining.dependences import consumers, in_order, innermost_loops, producers
from tt_opt.passes.pipelining.transport import fits_in_registers
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_ENDS_STRETCH = (*DOTS, arith.TruncF, tt.FpToFp, ttg.ConvertLayout)
_HUGE = 2.0**22  # From here on, a product may be rounded by a quarter and more.


@register_pass("version-masks", target="gpu")
def run(module: Module, options: Options) -> None:
    """Skip the mask, and fold the scale into an FMA, in the iterations of an attention loop that allow it.

    For what is computed from one dot's result on the way to the next. Fallback kernels are left small.
    """
    for kernel in module.functions:
        loops = innermost_loops(kernel) if kernel.is_public else []
        # Where registers are short, ptxas spills far more around a branch.
        loops = [loop for loop in loops if registers_needed(loop) <= MAX_REGISTERS]
        if [dots for loop in loops for dots in _groups(loop) if _version(_stretch(dots))]:
            erase_dead_ops(kernel)


def _groups(loop: scf.For) -> list[list[Op]]:
    """The dots whose results one stretch of arithmetic starts from."""
    dots: list[Op] = [op for op in loop.body if isinstance(op, DOTS) and op.results]
    dots = [dot for dot in dots if dot.result.type.is_tensor and not fits_in_registers(dot.result.type)]
    if markers.GROUPED_DOTS in loop.attrs and dots:
        return [[dot for dot in dots if not dot.operands[0].type.is_tensor] or dots[:1]]
    return [[dot] for dot in dots]


def _stretch(dots: list[Op]) -> list[Op]:
    """The pure ops that follow from the dots' results, up to the first that needs a later dot's, or serves one."""
    block, stretch = dots[0].block, list[Op]()
    later = {op for other in block if isinstance(other, DOTS) and dots[-1].is_before(other) for op in consumers(other)}
    for op in in_order(block, [op for dot in dots for op in consumers(dot)]):
        is_end = op in later or isinstance(op, (*_ENDS_STRETCH, scf.Yield))
        if is_end or not op.traits & PURE or not op.result.type.is_tensor:
            break
        stretch.append(op)
    return stretch


def _version(stretch: list[Op]) -> bool:
    if not stretch:
        return False
    access, loop = AccessAnalysis(), stretch[0].parent_op
    assert isinstance(loop, scf.For)
    boxes = {op: access.box(op.condition) for op in stretch if isinstance(op, arith.Select) and _is_tile(op.condition)}
    masks = {op: box for op, box in boxes.items() if box.is_complete}
    unmasked = {op.result: op.true_value for op in masks}
    scaled = {op: found for op in stretch if (found := _scaled_maximum(op, unmasked))}
    inputs = _side_inputs(loop, stretch)
    wraps = {op: spans for op in inputs if isinstance(op, arith.RemSI) and (spans := _never_wraps(op, access))}
    if not masks and not scaled and not wraps:
        return False
    b = Builder.after(stretch[-1]).located_at(next(iter(masks or scaled or wraps)))
    tests = [test for box in masks.values() for test in (*box.conditions, Emitter(b).holds(box.all_true() or ()))]
    tests += [Emitter(b).holds(spans) for spans in wraps.values()]
    for _, scale in scaled.values():
        for predicate, bound in (("ogt", 0.0), ("olt", math.inf)):
            tests.append(b(arith.CmpF, scale, arith.constant(b, bound, scale.type), predicate=predicate))
    results = [value for op in stretch for value in op.results if any(user not in stretch for user in value.users)]
    branch = b.create(scf.If, reduce(lambda x, y: b(arith.AndI, x, y), tests), types=[value.type for value in results])
    if loop.find(ttng.WarpGroupDot):
        branch.attrs[markers.SHORT_PATH] = UNIT
    branch.remark("iterations in which this mask is all true, or this scale positive, take a shorter path")

    fast = Builder.at_end(branch.then_region.add_block())
    mapping: ValueMap = {}
    # What the short path does without is made on the long one only.
    for_masks = producers(loop, [op.condition for op in masks], across_iterations=False)
    wrapped = {*wraps, *(user for op in wraps for user in consumers(op))}
    for op in in_order(loop.body, [*stretch, *wrapped.intersection(inputs)]):
        if op in wraps:
            mapping[op.result] = mapping.get(op.operands[0], op.operands[0])
        elif op in masks:
            mapping[op.result] = mapping.get(unmasked[op.result], unmasked[op.result])
        elif op in scaled:
            tile, scale = scaled[op]
            largest = fast.rebuild(op, [mapping.get(tile, tile)], [op.result.type]).result
            mapping[op.result] = fast(arith.MulF, largest, fast(tt.Splat, scale, type=largest.type))
        else:
            fast.clone(op, mapping)
    fast.create(scf.Yield, [mapping[value] for value in results])

    slow, mapping = Builder.at_end(branch.else_region.add_block()), {}
    for op in in_order(loop.body, [*stretch, *(op for op in inputs if op in for_masks or op in wrapped)]):
        slow.clone(op, mapping)
    slow.create(scf.Yield, [mapping[value] for value in results])
    for old, new in zip(results, branch.results):
        old.replace_uses(new, [user for user in old.users if user not in stretch])
    return True


def _side_inputs(loop: scf.For, stretch: list[Op]) -> list[Op]:
    """The pure ops on tensors, such as indices, that a stretch reads and that could be made again just before it."""

    def sources(op: Op) -> list[Op]:
        made = [value.op for value in op.operands if value.op and value.block is loop.body and value.type.is_tensor]
        return [source for source in made if source.traits & PURE and not isinstance(source, DOTS)]

    return [op for op in reachable(stretch, sources) if op not in stretch]


def _never_wraps(remainder: arith.RemSI, access: AccessAnalysis) -> list[Span] | None:
    """What makes `i % n` equal to `i`. Inductor wraps every index in this way if a length is ragged."""
    index, period = access.widened(remainder.lhs), access.widened(remainder.rhs)
    if not index.is_regular or not period.is_uniform:
        return None
    return [*index.spans, *period.spans, index.within(0, period.start)]


def _is_tile(mask: Value) -> bool:
    return not fits_in_registers(mask.type)


def _scaled_maximum(op: Op, unmasked: dict[Value, Value]) -> tuple[Value, Value] | None:
    """The tile and the scalar, if `op` is the maximum of their product."""
    if not isinstance(op, tt.Reduce) or len(op.sources) != 1:
        return None
    if op.result.type.element is not f32 or not op.result.type.shape:
        return None
    combine, *others = op.combiner.without_terminator() or [op]
    product = unmasked.get(op.sources[0], op.sources[0]).defined_by(arith.MulF)
    if others or not isinstance(combine, arith.MaxNumF | arith.MaximumF) or not product:
        return None
    # Such a number stands for "masked off". Its rounded product is exactly the maximum, but in an FMA it is far off.
    factors = origins(product.result, lambda source: isinstance(source, arith.MulF | ttg.ConvertLayout))
    if any(_HUGE <= abs(arith.constant_value(value) or 0) < math.inf for value in factors):
        return None
    for tile, factor in (product.operands, product.operands[::-1]):
        if isinstance(factor.op, tt.Splat):
            return tile, factor.op.src
        if (number := arith.constant_value(factor)) is not None and 0 < number < math.inf:
            return tile, arith.constant(Builder.before(op), number, f32)
    return None
