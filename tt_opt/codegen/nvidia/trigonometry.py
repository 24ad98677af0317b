"""Sines and cosines of f32 as straight code, for the ops that `--straighten-sines` has marked.

The angle is written as n * pi/2 + r, with pi/2 in three parts (Cody and Waite), and two polynomials in r serve all four
quadrants. A sine and a cosine of one angle differ only in their last steps; the emitter shares the rest.
"""

from collections.abc import Callable
from itertools import chain
from math import pi

from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.nvidia.formulas import absolute, fma, intrinsic, is_at_least, number, polynomial
from tt_opt.dialects import math
from tt_opt.ir import markers
from tt_opt.ir.core import Block, Op

Function = Callable[[str], str]

_LARGEST_ANGLE = 105615.0  # Up to here three parts are enough, and libdevice too does without its long reduction.
_ROUNDER = 1.5 * 2**23  # Added to a small float, it leaves the nearest integer in the low bits.
# All are positive, so that subtracting zero times each leaves -0.0 as it is.
_PARTS_OF_HALF_PI = (1.570796251296997, 7.549789415861596e-08, 5.390302953474238e-15)
# The fits "sin" and "cos" of scripts/fit_polynomials.py, in the square of the angle. The first is tuned over
# all f32 angles, to be best just above 0.5, where the angle is rounded more coarsely than its sine.
_SINE = (-0.00019560007785912603, 0.008332531899213791, -0.16666661202907562)
_COSINE = (2.4431425117654726e-05, -0.0013887304812669754, 0.04166664555668831, -0.5)


def emit(e: Emitter, op: Op, angles: Values, by_library: Callable[[Op], Function]) -> Values:
    """The results of a marked op. If its block has the other function of the same angles, one branch serves both."""
    distinct = list(dict.fromkeys(angles))
    if (type(op), *distinct) not in e.known:
        wanted = {type(user): user for user in op.operands[0].users if _is_marked_in(user, op.block)}
        results = [[_sine(e, angle, int(kind is math.Cos)) for angle in distinct] for kind in wanted]
        repaired = _repair(e, distinct, results, [by_library(user) for user in wanted.values()])
        e.known.update({(kind, *distinct): values for kind, values in zip(wanted, repaired)})
    found = dict(zip(distinct, e.known[type(op), *distinct]))
    return [found[angle] for angle in angles]


def _is_marked_in(op: Op, block: Block) -> bool:
    return op.parent is block and markers.SMALL_ANGLES in op.attrs


def _repair(e: Emitter, angles: Values, results: list[Values], functions: list[Function]) -> list[Values]:
    """A loop over the elements, so that the library's code is there once. Registers have no index, so they rotate."""
    count, largest, flat = len(angles), absolute(e, angles[0]), list(chain(*results))
    for angle in angles[1:]:
        largest = intrinsic(e, "maxnum.f32", largest, absolute(e, angle))

    def rows(values: Values) -> list[Values]:
        return [values[at : at + count] for at in range(0, len(values), count)]

    loop, after = e.label(["i32"] + ["float"] * (count + len(flat))), e.label(["float"] * len(flat))
    has_huge = is_at_least(e, largest, _LARGEST_ANGLE)
    e.branch(has_huge, e.edge(loop, [str(count), *angles, *flat]), e.edge(after, flat))
    left, *state = e.start(loop)
    with e.scope():
        (angle, *other_angles), *carried = rows(state)
        is_huge, rotated = is_at_least(e, absolute(e, angle), _LARGEST_ANGLE), []
        for function, (result, *others) in zip(functions, carried):
            # Small angles keep their bits, which must not depend on their neighbours in the thread.
            rotated += [*others, e.select(is_huge, "float", function(angle), result)]
        left = e.add(left, -1)
        e.branch(e.compare("ne", left, 0), e.edge(loop, [left, *other_angles, angle, *rotated]), e.edge(after, rotated))
    return rows(e.start(after))


def _sine(e: Emitter, angle: str, quarter_turns: int) -> str:
    """sin(angle + quarter_turns * pi/2), unless the angle is huge."""
    rounded = fma(e, angle, 2 / pi, _ROUNDER)
    turns, rest = e.pure(f"fsub float {rounded}, {number(_ROUNDER)}"), angle
    for part in _PARTS_OF_HALF_PI:
        rest = fma(e, turns, -part, rest)
    square = e.pure(f"fmul float {rest}, {rest}")
    cube = fma(e, square, rest, 0.0)  # +0.0 for -0.0. The polynomial is negative, and so the sine keeps its sign.
    sine = fma(e, polynomial(e, _SINE, square), cube, rest)
    cosine = fma(e, polynomial(e, _COSINE, square), square, 1.0)
    quadrant = e.to_integer("float", rounded)
    choices = (cosine, sine) if quarter_turns % 2 else (sine, cosine)
    chosen = e.select(e.has_no_bits(quadrant, 1), "float", *choices)
    sign = e.binary("and", e.binary("shl", e.add(quadrant, quarter_turns), 30), -1 << 31)
    return e.from_integer("float", e.xor(e.to_integer("float", chosen), sign))
