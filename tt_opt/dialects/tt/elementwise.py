"""Casts and arithmetic that `arith` and `math` lack, and foreign functions."""

from collections.abc import Iterable

from tt_opt.dialects import arith, math
from tt_opt.dialects.tt import inline_ptx
from tt_opt.ir.constraints import DATA, FLOATS, INTS, POINTERS, TENSOR, require_endings, require_types
from tt_opt.ir.core import Op
from tt_opt.ir.fields import BoolAttr, EnumAttr, IntAttr, Operand, Operands, RegionField, StrAttr, keywords
from tt_opt.ir.traits import (
    ANYWHERE,
    COMMUTATIVE,
    ELEMENTWISE,
    GLOBAL,
    ORDER,
    PURE,
    READ,
    SAME_SHAPE,
    SAME_TYPE,
    TERMINATOR,
    WRITE,
    Effect,
)


class IntToPtr(arith.Cast):
    name = "tt.int_to_ptr"
    syntax = "$src {attrs} : type($src) -> type($result)"
    converts, width = (INTS, POINTERS), "as wide as"


class PtrToInt(arith.Cast):
    name = "tt.ptr_to_int"
    syntax = "$src {attrs} : type($src) -> type($result)"
    converts, width = (POINTERS, INTS), "as wide as"


class Bitcast(arith.Cast):
    name = "tt.bitcast"
    syntax = "$src {attrs} : type($src) -> type($result)"
    converts, width = (DATA, DATA), "as wide as"

    def verify(self) -> None:
        if self.src.type.element.is_pointer != self.result.type.element.is_pointer:
            raise self.error(
                "tt.bitcast cannot convert between pointers and numbers; use tt.ptr_to_int or tt.int_to_ptr"
            )
        super().verify()


class FpToFp(arith.Cast):
    """A float conversion that may involve fp8, which saturates, or a rounding mode."""

    name = "tt.fp_to_fp"
    syntax = "$src {attrs} (?, rounding = $rounding ?) : type($src) -> type($result)"
    rounding = EnumAttr(keywords("rtz rtne"), default="")
    converts = (FLOATS, FLOATS)

    @property
    def saturates(self) -> bool:
        """Whether infinity, and whatever is too large, becomes the largest finite value."""
        target = self.result.type.element
        return target.bits <= 8 and not (self.rounding == "rtz" and getattr(target, "specials", "") == "ieee")

    def verify(self) -> None:
        super().verify()
        if self.result.type.element.bits < self.src.type.element.bits and not self.rounding:
            raise self.error("tt.fp_to_fp to a narrower type needs `rounding = rtne` or `rounding = rtz`")


# The conversions from a float, to a float, or both.
FLOAT_CASTS = (arith.ExtF, arith.TruncF, FpToFp, arith.SIToFP, arith.UIToFP, arith.FPToSI, arith.FPToUI)


class ClampF(Op):
    name = "tt.clampf"
    syntax = "$src, $min, $max, propagateNan = $propagate_nan {attrs} : type($result)"
    traits = PURE | ELEMENTWISE | SAME_TYPE
    src = Operand()
    min = Operand()
    max = Operand()
    propagate_nan = EnumAttr({"none": 0, "all": 0xFFFF}, "propagateNan")
    gives = (FLOATS,)


class PreciseSqrt(math.FloatUnary):
    name = "tt.precise_sqrt"


class PreciseDivF(arith.FloatBinary):
    """`tl.div_rn`: correctly rounded."""

    name = "tt.precise_divf"


class ApproxDivF(arith.FloatBinary):
    """May be computed as a product with the reciprocal."""

    name = "tt.approx_divf"


class MulHiUI(arith.IntBinary):
    name = "tt.mulhiui"
    traits = arith.IntBinary.traits | COMMUTATIVE


class ForeignElementwise(Op):
    traits = ELEMENTWISE | SAME_SHAPE
    arguments = Operands()
    pure = BoolAttr()

    def effects(self) -> Iterable[Effect]:
        """It is given no buffer of shared or tensor memory, but may reach any address, wait or synchronise."""
        return () if self.pure else (Effect(READ, GLOBAL), Effect(WRITE, GLOBAL), Effect(ORDER, ANYWHERE))


class ExternElementwise(ForeignElementwise):
    name = "tt.extern_elementwise"
    syntax = "$arguments {attrs} : signature"
    libname = StrAttr()
    libpath = StrAttr()
    symbol = StrAttr()
    gives = (DATA,)

    def observes_hardware(self) -> bool:
        return not self.symbol.startswith("__nv_")  # Those of libdevice only compute.


class ElementwiseInlineAsm(ForeignElementwise):
    name = "tt.elementwise_inline_asm"
    syntax = "$asm_string {attrs} (? $arguments : type($arguments) ?) -> type(results)"
    asm_string = StrAttr()
    constraints = StrAttr()
    packed_element = IntAttr()

    def observes_hardware(self) -> bool:
        return not inline_ptx.is_arithmetic(self.asm_string)

    def verify(self) -> None:
        if self.packed_element < 1 or (self.results and self.result.type.size % self.packed_element):
            raise self.error(f"packed_element = {self.packed_element} must divide the number of elements")


class MapElementwise(Op):
    name = "tt.map_elementwise"
    traits = PURE | SAME_SHAPE
    sources = Operands(TENSOR)
    pack = IntAttr()
    region = RegionField()

    def verify(self) -> None:
        if not self.sources or not self.region.blocks or self.pack < 1 or self.sources[0].type.size % self.pack:
            raise self.error(
                "tt.map_elementwise needs an operand, a body, and a pack that divides the number of elements"
            )
        taken, given = (
            [v.type.element for v in values for _ in range(self.pack)] for values in (self.sources, self.results)
        )
        require_types(self, "block arguments", self.region.block.args, taken)
        for last in require_endings(self, self.region, MapElementwiseReturn):
            require_types(last, "values", last.operands, given)


class MapElementwiseReturn(Op):
    name = "tt.map_elementwise.return"
    syntax = "{attrs} (? $values : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()
