"""The `math` dialect, by the libdevice functions of the same meaning."""

from tt_opt.dialects import math
from tt_opt.interp import libdevice, numbers
from tt_opt.interp.machine import evaluates
from tt_opt.interp.numbers import Array, unsigned, wrap
from tt_opt.ir.core import Op

_RENAMED = {"absf": "abs", "powf": "pow", "roundeven": "rint", "ctlz": "clz", "ctpop": "popc"}


def _operation(op: Op) -> str:
    name = op.name.removeprefix("math.")
    return _RENAMED.get(name, name)


@evaluates(math.FloatUnary, math.PowF, math.CopySign, math.Atan2)
def real_function(op: Op, *operands: Array) -> Array:
    return libdevice.real_function(_operation(op), operands)


@evaluates(math.Fma)
def fma(op: math.Fma, a: Array, b: Array, c: Array) -> Array:
    return numbers.fma(a, b, c)


@evaluates(math.AbsI)
def absolute(op: Op, src: Array) -> Array:
    return abs(src)


@evaluates(math.Ctlz, math.Cttz, math.CtPop)
def count_bits(op: Op, src: Array) -> Array:
    count = libdevice.BIT_FUNCTIONS[_operation(op)]
    return wrap(numbers.each(count, unsigned(src), op.result.type.element.bits, dtype=int), src.dtype)
