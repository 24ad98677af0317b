"""Constants, arithmetic, comparisons and casts, on scalars and on tensors alike."""

from collections.abc import Sequence
from typing import Any

from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Attr, EnumAttr, Operand, keywords
from tt_opt.ir.traits import COMMUTATIVE, CONSTANT, ELEMENTWISE, MAY_TRAP, PURE, SAME_SHAPE, SAME_TYPE
from tt_opt.ir.types import FloatType, IntType, Type, i1, i32


class Constant(Op):
    """`value` is one number (for a tensor, in every element) or a row-major tuple with a number per element.

    Integers are as `IntType.wrap` gives them, and floats are exact in the element type.
    """

    name = "arith.constant"
    traits = PURE | CONSTANT
    value = Attr[Any]()


def constant(b: Builder, value: float, type: Type = i32) -> Value:
    """A scalar or splat constant, wrapped or rounded to its type."""
    element = type.element
    if isinstance(element, FloatType):
        return b(Constant, value=element.round(float(value)), type=type)
    assert isinstance(element, IntType), type
    return b(Constant, value=element.wrap(int(value)), type=type)


def constant_value(value: Value | None) -> Any:
    """The number that a scalar or splat constant holds, else None."""
    op = value.op if value else None
    return op.value if isinstance(op, Constant) and not isinstance(op.value, tuple) else None


class Unary(Op):
    syntax = "$src {attrs} : type($result)"
    traits = PURE | ELEMENTWISE | SAME_TYPE
    src = Operand()


class Binary(Op):
    syntax = "$lhs, $rhs {attrs} : type($result)"
    traits = PURE | ELEMENTWISE | SAME_TYPE
    lhs = Operand()
    rhs = Operand()


class IntBinary(Binary):
    pass


class FloatBinary(Binary):
    pass


class Cast(Op):
    syntax = "$src {attrs} : type($src) to type($result)"
    traits = PURE | ELEMENTWISE | SAME_SHAPE
    src = Operand()


class Compare(Op):
    syntax = "$predicate, $lhs, $rhs {attrs} : type($lhs)"
    traits = PURE | ELEMENTWISE | SAME_SHAPE
    lhs = Operand()
    rhs = Operand()

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type.with_element(i1)]


class CmpI(Compare):
    name = "arith.cmpi"
    predicate = EnumAttr(keywords("eq ne slt sle sgt sge ult ule ugt uge"), bits=64)


class CmpF(Compare):
    name = "arith.cmpf"
    predicate = EnumAttr(keywords("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"), bits=64)


class Select(Op):
    """The condition is a scalar, or a tensor of the result's shape."""

    name = "arith.select"
    traits = PURE | ELEMENTWISE | SAME_SHAPE
    condition = Operand()
    true_value = Operand()
    false_value = Operand()

    def infer_types(self) -> Sequence[Type]:
        return [self.true_value.type]


class AddI(IntBinary):
    name = "arith.addi"
    traits = IntBinary.traits | COMMUTATIVE


class SubI(IntBinary):
    name = "arith.subi"


class MulI(IntBinary):
    name = "arith.muli"
    traits = IntBinary.traits | COMMUTATIVE


class DivSI(IntBinary):
    name = "arith.divsi"
    traits = IntBinary.traits | MAY_TRAP


class DivUI(IntBinary):
    name = "arith.divui"
    traits = IntBinary.traits | MAY_TRAP


class CeilDivSI(IntBinary):
    name = "arith.ceildivsi"
    traits = IntBinary.traits | MAY_TRAP


class CeilDivUI(IntBinary):
    name = "arith.ceildivui"
    traits = IntBinary.traits | MAY_TRAP


class FloorDivSI(IntBinary):
    name = "arith.floordivsi"
    traits = IntBinary.traits | MAY_TRAP


class RemSI(IntBinary):
    name = "arith.remsi"
    traits = IntBinary.traits | MAY_TRAP


class RemUI(IntBinary):
    name = "arith.remui"
    traits = IntBinary.traits | MAY_TRAP


class AndI(IntBinary):
    name = "arith.andi"
    traits = IntBinary.traits | COMMUTATIVE


class OrI(IntBinary):
    name = "arith.ori"
    traits = IntBinary.traits | COMMUTATIVE


class XOrI(IntBinary):
    name = "arith.xori"
    traits = IntBinary.traits | COMMUTATIVE


class ShLI(IntBinary):
    name = "arith.shli"


class ShRSI(IntBinary):
    name = "arith.shrsi"


class ShRUI(IntBinary):
    name = "arith.shrui"


class MinSI(IntBinary):
    name = "arith.minsi"
    traits = IntBinary.traits | COMMUTATIVE


class MinUI(IntBinary):
    name = "arith.minui"
    traits = IntBinary.traits | COMMUTATIVE


class MaxSI(IntBinary):
    name = "arith.maxsi"
    traits = IntBinary.traits | COMMUTATIVE


class MaxUI(IntBinary):
    name = "arith.maxui"
    traits = IntBinary.traits | COMMUTATIVE


class AddF(FloatBinary):
    name = "arith.addf"
    traits = FloatBinary.traits | COMMUTATIVE


class SubF(FloatBinary):
    name = "arith.subf"


class MulF(FloatBinary):
    name = "arith.mulf"
    traits = FloatBinary.traits | COMMUTATIVE


class DivF(FloatBinary):
    name = "arith.divf"


class RemF(FloatBinary):
    name = "arith.remf"


class MinimumF(FloatBinary):
    name = "arith.minimumf"
    traits = FloatBinary.traits | COMMUTATIVE


class MaximumF(FloatBinary):
    name = "arith.maximumf"
    traits = FloatBinary.traits | COMMUTATIVE


class MinNumF(FloatBinary):
    name = "arith.minnumf"
    traits = FloatBinary.traits | COMMUTATIVE


class MaxNumF(FloatBinary):
    name = "arith.maxnumf"
    traits = FloatBinary.traits | COMMUTATIVE


class NegF(Unary):
    name = "arith.negf"


class ExtSI(Cast):
    name = "arith.extsi"


class ExtUI(Cast):
    name = "arith.extui"


class TruncI(Cast):
    name = "arith.trunci"


class ExtF(Cast):
    name = "arith.extf"


class TruncF(Cast):
    name = "arith.truncf"


class SIToFP(Cast):
    name = "arith.sitofp"


class UIToFP(Cast):
    name = "arith.uitofp"


class FPToSI(Cast):
    name = "arith.fptosi"


class FPToUI(Cast):
    name = "arith.fptoui"


class Bitcast(Cast):
    name = "arith.bitcast"


class IndexCast(Cast):
    name = "arith.index_cast"
