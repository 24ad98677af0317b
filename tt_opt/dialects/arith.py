"""Constants, arithmetic, comparisons and casts, on scalars and on tensors alike."""

import operator
from collections.abc import Sequence
from typing import Any, ClassVar

from tt_opt.ir.builder import Builder
from tt_opt.ir.constraints import (
    ANY,
    BOOLS,
    FLOATS,
    INTS,
    NUMBERS,
    Constraint,
    require_alike,
    require_type,
    require_types,
)
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Attr, EnumAttr, FlagAttr, Operand, OptionsAttr, keywords
from tt_opt.ir.traits import COMMUTATIVE, CONSTANT, ELEMENTWISE, MAY_TRAP, PURE, SAME_SHAPE, SAME_TYPE
from tt_opt.ir.types import FloatType, IntType, Type, i1, i32

_WIDTHS = {"wider than": operator.gt, "narrower than": operator.lt, "as wide as": operator.eq}


class Constant(Op):
    """`value` is one number (for a tensor, in every element) or a row-major tuple with a number per element.

    Integers are as `IntType.wrap` gives them, and floats are exact in the element type.
    """

    name = "arith.constant"
    traits = PURE | CONSTANT
    value = Attr[Any]()
    gives = (NUMBERS,)

    def verify(self) -> None:
        if isinstance(self.value, tuple) and len(self.value) != self.result.type.size:
            raise self.error(f"a constant {self.result.type} cannot hold {len(self.value)} elements")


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
    return number if isinstance(op, Constant) and not isinstance(number := op.attrs.get("value"), tuple) else None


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
    gives = (INTS,)


class Wrapping(IntBinary):
    syntax = "$lhs, $rhs $overflow {attrs} : type($result)"
    overflow = OptionsAttr("overflow", "overflowFlags")


class Truncating(IntBinary):
    syntax = "$lhs, $rhs $is_exact {attrs} : type($result)"
    is_exact = FlagAttr("isExact", "exact")


class FloatBinary(Binary):
    syntax = "$lhs, $rhs $fastmath {attrs} : type($result)"
    fastmath = OptionsAttr("fastmath", "fastmath")
    gives = (FLOATS,)


class Cast(Op):
    syntax = "$src {attrs} : type($src) to type($result)"
    traits = PURE | ELEMENTWISE | SAME_SHAPE
    src = Operand()
    converts: ClassVar[tuple[Constraint, Constraint]] = (ANY, ANY)
    width: ClassVar[str] = ""  # How the result's elements compare with the source's: a key of _WIDTHS.
    gives = (ANY,)

    def verify(self) -> None:
        source, result = self.src.type, self.result.type
        takes, gives = self.converts
        if not (takes.allows(source) and gives.allows(result)):
            raise self.error(
                f"{self.name} converts {takes.description} to {gives.description}, not {source} to {result}"
            )
        require_alike(self, "shape", source, result)
        if self.width and not _WIDTHS[self.width](result.element.bits, source.element.bits):
            raise self.error(f"{self.name} must give a type {self.width} {source.element}, not {result.element}")


class Compare(Op):
    syntax = "$predicate, $lhs, $rhs {attrs} : type($lhs)"
    traits = PURE | ELEMENTWISE | SAME_SHAPE
    lhs = Operand()
    rhs = Operand()
    compares: ClassVar[Constraint]
    gives = (BOOLS,)

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type.with_element(i1)]

    def verify(self) -> None:
        if not self.compares.allows(self.lhs.type):
            raise self.error(
                f"the operands of {self.name} must each be {self.compares.description}, not {self.lhs.type}"
            )
        require_type(self, "right operand", self.rhs, self.lhs.type)


class CmpI(Compare):
    name = "arith.cmpi"
    predicate = EnumAttr(keywords("eq ne slt sle sgt sge ult ule ugt uge"), bits=64)
    compares = INTS


class CmpF(Compare):
    name = "arith.cmpf"
    predicate = EnumAttr(keywords("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"), bits=64)
    syntax = "$predicate, $lhs, $rhs $fastmath {attrs} : type($lhs)"
    fastmath = OptionsAttr("fastmath", "fastmath")
    compares = FLOATS


class Select(Op):
    """The condition is a scalar, or a tensor of the result's shape."""

    name = "arith.select"
    traits = PURE | ELEMENTWISE | SAME_SHAPE
    condition = Operand(BOOLS)
    true_value = Operand()
    false_value = Operand()
    gives = (ANY,)

    def infer_types(self) -> Sequence[Type]:
        return [self.true_value.type]

    def verify(self) -> None:
        require_types(self, "choices", self.operands[1:], [self.result.type] * 2)
        if self.condition.type.is_tensor:
            require_alike(self, "shape", self.condition.type, self.result.type)


class AddI(Wrapping):
    name = "arith.addi"
    traits = IntBinary.traits | COMMUTATIVE


class SubI(Wrapping):
    name = "arith.subi"


class MulI(Wrapping):
    name = "arith.muli"
    traits = IntBinary.traits | COMMUTATIVE


class DivSI(Truncating):
    name = "arith.divsi"
    traits = IntBinary.traits | MAY_TRAP


class DivUI(Truncating):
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


class ShLI(Wrapping):
    name = "arith.shli"


class ShRSI(Truncating):
    name = "arith.shrsi"


class ShRUI(Truncating):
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
    """Triton's `/` and `tl.fdiv`. On a GPU, an f32 quotient may be two units in the last place off."""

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
    syntax = "$src $fastmath {attrs} : type($result)"
    fastmath = OptionsAttr("fastmath", "fastmath")
    gives = (FLOATS,)


class ExtSI(Cast):
    name = "arith.extsi"
    converts, width = (INTS, INTS), "wider than"


class ExtUI(Cast):
    name = "arith.extui"
    syntax = "$src $non_negative {attrs} : type($src) to type($result)"
    non_negative = FlagAttr("nonNeg", "nneg")
    converts, width = (INTS, INTS), "wider than"


class TruncI(Cast):
    name = "arith.trunci"
    syntax = "$src $overflow {attrs} : type($src) to type($result)"
    overflow = OptionsAttr("overflow", "overflowFlags")
    converts, width = (INTS, INTS), "narrower than"


class ExtF(Cast):
    name = "arith.extf"
    syntax = "$src $fastmath {attrs} : type($src) to type($result)"
    fastmath = OptionsAttr("fastmath", "fastmath")
    converts, width = (FLOATS, FLOATS), "wider than"


class TruncF(Cast):
    """Only triton-cpu gives it a `rounding`, where Triton has `tt.fp_to_fp`."""

    name = "arith.truncf"
    syntax = "$src (? $rounding ?) $fastmath {attrs} : type($src) to type($result)"
    rounding = EnumAttr(keywords("to_nearest_even downward upward toward_zero to_nearest_away"), "roundingmode", "")
    fastmath = OptionsAttr("fastmath", "fastmath")
    converts, width = (FLOATS, FLOATS), "narrower than"


class SIToFP(Cast):
    name = "arith.sitofp"
    converts = (INTS, FLOATS)


class UIToFP(Cast):
    name = "arith.uitofp"
    syntax = ExtUI.syntax
    non_negative = FlagAttr("nonNeg", "nneg")
    converts = (INTS, FLOATS)


class FPToSI(Cast):
    name = "arith.fptosi"
    converts = (FLOATS, INTS)


class FPToUI(Cast):
    name = "arith.fptoui"
    converts = (FLOATS, INTS)


class Bitcast(Cast):
    name = "arith.bitcast"
    converts, width = (NUMBERS, NUMBERS), "as wide as"


class IndexCast(Cast):
    name = "arith.index_cast"
    converts = (INTS, INTS)


class IndexCastUI(Cast):
    name = "arith.index_castui"
    converts = (INTS, INTS)


def truncating_divide(lhs: int, rhs: int) -> int:
    """As `arith.divsi` does, towards zero."""
    return abs(lhs) // abs(rhs) * (1 if (lhs < 0) == (rhs < 0) else -1)
