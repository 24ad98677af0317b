"""Cutting a `wgmma` whose A is computed in registers along K, so that the next slice is made while this one runs."""

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ALLOCATE, ELEMENTWISE, PURE, READ
from tt_opt.ir.types import Type
from tt_opt.passes.loops.slices import buffer_slice, column_pieces, narrowed, narrowest_in_registers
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
        recipe = _recipe(dot.a, dot, width)
        if width < depth and any(isinstance(op, ttg.LocalLoad) for op in recipe):
            dot.remark(f"this dot runs in slices of {width}, each while the next is loaded and converted")
            _cut(dot, recipe, width)
            erase_dead_ops(module)


def _recipe(value: Value, dot: Op, width: int) -> list[Op]:
    """The ops that make A and nothing else, and that can be done slice by slice."""
    op = value.op
    if op is None or op.block is not dot.block or len(value.users) != 1 or len(op.results) != 1:
        return []
    if isinstance(op, ttg.LocalLoad):
        return [op]
    operands = [operand for operand in op.operands if operand.type.is_tensor]
    is_pointwise = op.traits & PURE and (op.traits & ELEMENTWISE or isinstance(op, ttg.ConvertLayout))
    if not is_pointwise or any(narrowest_in_registers(operand.type) > width for operand in operands):
        return []
    return [*(source for operand in operands for source in _recipe(operand, dot, width)), op]


def _stays_readable(load: Op, dot: Op) -> bool:
    op = load.next
    while op is not None and op is not dot and all(effect.kind in (READ, ALLOCATE) for effect in op.effects()):
        op = op.next
    return op is dot


def _cut(dot: ttng.WarpGroupDot, recipe: list[Op], width: int) -> None:
    b = Builder.before(dot)
    sliced = {op for op in recipe if not isinstance(op, ttg.LocalLoad) or _stays_readable(op, dot)}
    pieces: dict[Value, list[Value]] = {}

    def narrow(type: Type) -> Type:
        return type.replace(shape=narrowed(type.shape, type.rank - 1, width))

    def part(value: Value, index: int) -> Value:
        op = value.op
        if not value.type.is_tensor:
            return value
        if isinstance(op, ttg.LocalLoad) and op in sliced:
            source = buffer_slice(b, op.src, value.type.rank - 1, index * width, width)
            return b.rebuild(op, [source, *op.operands[1:]], [narrow(value.type)]).result
        if op and (op in sliced or isinstance(op, tt.Splat) or arith.constant_value(value) is not None):
            return b.rebuild(op, [part(operand, index) for operand in op.operands], [narrow(value.type)]).result
        if value not in pieces:
            pieces[value] = column_pieces(b, value, width)
        return b(ttg.ConvertLayout, pieces[value][index], type=narrow(value.type))

    total = dot.c
    for index in range(dot.a.type.shape[-1] // width):
        a = part(dot.a, index)
        piece = b.create(
            ttng.WarpGroupDot, a, buffer_slice(b, dot.b, 0, index * width, width), total, None if index else dot.use_c
        )
        piece.attrs |= dot.attrs
        total = piece.result
    dot.replace_with(total)
