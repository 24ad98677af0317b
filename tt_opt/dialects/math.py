"""Elementwise mathematical functions."""

from tt_opt.dialects.arith import FloatBinary, Unary
from tt_opt.ir.constraints import FLOATS, INTS
from tt_opt.ir.core import Op
from tt_opt.ir.fields import Operand, OptionsAttr
from tt_opt.ir.traits import ELEMENTWISE, PURE, SAME_TYPE


class FloatUnary(Unary):
    syntax = "$src $fastmath {attrs} : type($result)"
    fastmath = OptionsAttr("fastmath", "fastmath")
    gives = (FLOATS,)


class IntUnary(Unary):
    gives = (INTS,)


class Fma(Op):
    name = "math.fma"
    syntax = "$a, $b, $c $fastmath {attrs} : type($result)"
    traits = PURE | ELEMENTWISE | SAME_TYPE
    a = Operand()
    b = Operand()
    c = Operand()
    fastmath = OptionsAttr("fastmath", "fastmath")
    gives = (FLOATS,)


class AbsI(IntUnary):
    name = "math.absi"


class Ctlz(IntUnary):
    name = "math.ctlz"


class Cttz(IntUnary):
    name = "math.cttz"


class CtPop(IntUnary):
    name = "math.ctpop"


class AbsF(FloatUnary):
    name = "math.absf"


class Ceil(FloatUnary):
    name = "math.ceil"


class Floor(FloatUnary):
    name = "math.floor"


class Trunc(FloatUnary):
    name = "math.trunc"


class Round(FloatUnary):
    name = "math.round"


class RoundEven(FloatUnary):
    name = "math.roundeven"


class Sqrt(FloatUnary):
    name = "math.sqrt"


class Rsqrt(FloatUnary):
    name = "math.rsqrt"


class Exp(FloatUnary):
    name = "math.exp"


class Exp2(FloatUnary):
    name = "math.exp2"


class ExpM1(FloatUnary):
    name = "math.expm1"


class Log(FloatUnary):
    name = "math.log"


class Log2(FloatUnary):
    name = "math.log2"


class Log10(FloatUnary):
    name = "math.log10"


class Log1p(FloatUnary):
    name = "math.log1p"


class Sin(FloatUnary):
    name = "math.sin"


class Cos(FloatUnary):
    name = "math.cos"


class Tan(FloatUnary):
    name = "math.tan"


class Tanh(FloatUnary):
    name = "math.tanh"


class Erf(FloatUnary):
    name = "math.erf"


class PowF(FloatBinary):
    name = "math.powf"


class CopySign(FloatBinary):
    name = "math.copysign"


class Atan2(FloatBinary):
    name = "math.atan2"
