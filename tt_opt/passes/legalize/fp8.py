"""Arithmetic on fp8, which no GPU has outside its matrix units."""

from tt_opt.analysis.operand_layouts import uses_matrix_unit
from tt_opt.dialects import arith, math, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import types
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type

_ARITHMETIC = (arith.Unary, arith.Binary, arith.CmpF, math.Fma, tt.ClampF)
_WITH_SIGN_BIT = (types.f8e4m3, types.f8e5m2)  # In the other two, the pattern of -0 is the NaN.
_COMPUTABLE = (*_WITH_SIGN_BIT, types.f8e4m3fnuz, types.f8e5m2fnuz)
_MAGNITUDE_BITS = 0x7F


def is_fp8(type: Type) -> bool:
    return type.element.is_float and type.element.bits <= 8


def widen_fp8(module: Module) -> None:
    """Leave fp8 only in conversions, in ops that move it, and in the dots of matrix units."""
    for op in module.find(tt.Dot, tt.Print, *_ARITHMETIC):
        if isinstance(op, tt.Dot) and not uses_matrix_unit(op):
            _widen_operands(op, op.c.type.element)
        elif isinstance(op, tt.Print) and not op.hex:
            _widen_operands(op, types.f32)
        elif isinstance(op, _ARITHMETIC) and is_fp8(op.operands[0].type):
            op.replace_with(_computed(op))


def _widen_operands(op: Op, element: Type) -> None:
    for index, operand in enumerate(op.operands):
        if is_fp8(operand.type) and not is_fp8(element):
            op.set_operand(index, Builder.before(op)(tt.FpToFp, operand, type=operand.type.with_element(element)))


def _computed(op: Op) -> Value:
    b, type = Builder.before(op), op.operands[0].type
    if type.element not in _COMPUTABLE:
        raise op.error(f"{op.name} does not work on {type.element}; convert to a wider float first")
    if isinstance(op, math.AbsF) and type.element in _WITH_SIGN_BIT:
        bits = b(tt.Bitcast, op.src, type=type.with_element(types.i8))
        return b(tt.Bitcast, b(arith.AndI, bits, arith.constant(b, _MAGNITUDE_BITS, bits.type)), type=type)
    # The wide type has so many more digits that rounding a second time changes nothing.
    wide = type.with_element(types.f64 if isinstance(op, math.Fma) else types.f32)
    operands = [b(arith.ExtF, operand, type=wide) for operand in op.operands]
    if isinstance(op, arith.CmpF):
        return b.rebuild(op, operands, [op.result.type]).result
    return b(arith.TruncF, b.rebuild(op, operands, [wide]).result, type=type)
