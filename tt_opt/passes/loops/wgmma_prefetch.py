"""Cutting a `wgmma` whose A is computed in registers along K, so that the next slice is made while this one runs."""

from tt_opt.dialects import scf, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ALLOCATE, READ
from tt_opt.passes.loops.slices import ColumnSlices, buffer_slice, narrowest_in_registers, pointwise_recipe
from tt_opt.targets.options import Options

_INSTRUCTION_K_BITS = 256
_MOST_SLICES = 4


def run(module: Module, options: Options) -> None:
    """For asynchronous dots whose A is read from shared memory and then converted, as when it is dequantised.

    The sum is formed in the same order. More dots in flight only make the waits that exist stricter.
    """
    for dot in module.find(ttng.WarpGroupDot):
        operand = dot.a.type
        if not (dot.is_async and operand.is_tensor and isinstance(dot.parent_op, scf.For)):
            continue
        depth = operand.shape[-1]
        width = max(_INSTRUCTION_K_BITS // operand.element.bits, narrowest_in_registers(operand), depth // _MOST_SLICES)
        recipe = pointwise_recipe(dot.a, dot, width)
        if width < depth and any(isinstance(op, ttg.LocalLoad) for op in recipe):
            dot.remark(f"this dot runs in slices of {width}, each while the next is loaded and converted")
            _cut(dot, recipe, width)
            erase_dead_ops(module)


def _stays_readable(load: Op, dot: Op) -> bool:
    op = load.next
    while op is not None and op is not dot and all(effect.kind in (READ, ALLOCATE) for effect in op.effects()):
        op = op.next
    return op is dot


def _cut(dot: ttng.WarpGroupDot, recipe: list[Op], width: int) -> None:
    b = Builder.before(dot)
    slices = ColumnSlices(
        b, [op for op in recipe if not isinstance(op, ttg.LocalLoad) or _stays_readable(op, dot)], width
    )
    total = dot.c
    for index in range(dot.a.type.shape[-1] // width):
        a = slices.part(dot.a, index)
        piece = b.create(
            ttng.WarpGroupDot, a, buffer_slice(b, dot.b, 0, index * width, width), total, None if index else dot.use_c
        )
        piece.attrs |= dot.attrs
        total = piece.result
    dot.replace_with(total)
