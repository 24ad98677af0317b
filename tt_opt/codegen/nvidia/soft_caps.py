"""The `tanh` of a soft cap, which `--simplify-scores` has marked.

A polynomial serves small arguments, and 1 - 2 / (1 + exp(2x)) the others. libdevice computes both for every element.
Here a thread branches to the second formula only if one of a few neighbours needs it.
"""

from functools import reduce
from math import e as euler
from math import log2

from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.nvidia.formulas import absolute, fma, intrinsic, is_at_least, number, polynomial

_SMALL = 0.55  # Beyond, tanh is at least a half, so the difference from 1 loses no bits.
# `odd(tanh, 0.55)` of scripts/fit_polynomials.py.
_COEFFICIENTS = (0.016437891870737076, -0.05267201364040375, 0.1332072913646698, -0.3333294689655304)
_TOGETHER = 8  # Arguments and results of so many elements are in registers at once.


def emit(e: Emitter, arguments: Values) -> Values:
    groups = (arguments[at : at + _TOGETHER] for at in range(0, len(arguments), _TOGETHER))
    return [result for group in groups for result in _tanh(e, group)]


def _tanh(e: Emitter, arguments: Values) -> Values:
    sizes = [absolute(e, x) for x in arguments]
    results = [_near_zero(e, x) for x in arguments]
    repair, after = e.label(), e.label(["float"] * len(arguments))
    largest = reduce(lambda x, y: intrinsic(e, "maxnum.f32", x, y), sizes)
    e.branch(is_at_least(e, largest, _SMALL), e.edge(repair), e.edge(after, results))
    e.start(repair)
    with e.scope():  # Small arguments keep their bits, which must not depend on their neighbours.
        repaired = [
            e.select(is_at_least(e, magnitude, _SMALL), "float", _far_out(e, x, magnitude), near)
            for x, magnitude, near in zip(arguments, sizes, results)
        ]
        e.jump(after, repaired)
    return e.start(after)


def _near_zero(e: Emitter, x: str) -> str:
    square = e.pure(f"fmul float {x}, {x}")
    excess = fma(e, polynomial(e, _COEFFICIENTS, square), square, 0.0)  # +0.0 at zero, so that x keeps its sign.
    return fma(e, excess, x, x)


def _far_out(e: Emitter, x: str, magnitude: str) -> str:
    power = intrinsic(e, "nvvm.ex2.approx.ftz.f32", e.pure(f"fmul float {magnitude}, {number(2 * log2(euler))}"))
    inverse = intrinsic(e, "nvvm.rcp.approx.ftz.f", e.pure(f"fadd float {power}, 1.0"))
    return intrinsic(e, "copysign.f32", fma(e, inverse, -2.0, 1.0), x)
