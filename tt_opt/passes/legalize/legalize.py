"""`--legalize-layouts`: convert operands to the layouts in which their ops can be emitted.

    %y = tt.reshape %x : #columns -> #line     =>     %t = ttg.convert_layout %x : #columns -> #linear
                                                      %y = tt.reshape %t : #linear -> #line

An emitter's rule may then take it that each thread already holds the operands of the elements that it computes. A
conversion changes only which thread holds an element, so the values stay the same.
"""

from tt_opt.analysis.conversion import REGISTERS, travel
from tt_opt.analysis.layouts import UnsupportedEncoding, layout_of, linear_encoding
from tt_opt.analysis.operand_layouts import needed_layouts
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_MAX_ELEMENTS_PER_THREAD = 1 << 14
_MANY_ELEMENTS_PER_THREAD = 1 << 10


@register_pass("legalize-layouts", target="gpu")
def run(module: Module, options: Options) -> None:
    """Convert operands whose layouts do not line up with their op's result."""
    _check_tensors(module.walk())
    for op in module.find(*(kind for kind in needed_layouts.registry if kind is not object)):
        for index, needed in needed_layouts(op).items():
            operand = op.operands[index]
            if travel(layout_of(operand.type), needed) != REGISTERS:
                type = operand.type.with_encoding(linear_encoding(needed.without_repeated_registers()))
                op.set_operand(index, Builder.before(op)(ttg.ConvertLayout, operand, type=type))
        if isinstance(op, tt.Combining):
            _restore_result_layouts(op)


def _check_tensors(ops: list[Op]) -> None:
    largest, largest_op, seen = 0, None, set()
    for op in ops:
        for value in (*op.results, *(op.params if isinstance(op, tt.Func) and op.region.blocks else ())):
            if value.type in seen or not (value.type.is_tensor and value.type.shape):
                continue
            seen.add(value.type)
            if value.type.encoding is None:
                raise op.error(f"{value.type} has no layout, in a module whose other tensors do")
            try:
                count = 1 << len(layout_of(value.type).register)
            except UnsupportedEncoding as problem:
                raise op.error(str(problem)) from None
            if count > largest:
                largest, largest_op = count, op
    message = f"each thread holds {largest} elements of this tensor; use a smaller block or more warps"
    if largest_op and largest > _MAX_ELEMENTS_PER_THREAD:
        raise largest_op.error(message)
    if largest_op and largest >= _MANY_ELEMENTS_PER_THREAD:
        largest_op.warn(message)


def _restore_result_layouts(op: tt.Combining) -> None:
    """The results follow the sources' layout, and their users still expect the old one."""
    for result, type in zip(op.results, op.infer_types()):
        if result.type is not type:
            users, wanted, result.type = list(result.users), result.type, type
            result.replace_uses(Builder.after(op)(ttg.ConvertLayout, result, type=wanted), users)
