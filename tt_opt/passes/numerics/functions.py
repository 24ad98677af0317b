"""Which formula computes each libdevice operation."""

from collections.abc import Callable, Sequence
from functools import partial

from tt_opt.dialects import math
from tt_opt.dialects.libdevice import TYPES, Function
from tt_opt.ir.core import Op
from tt_opt.ir.types import FloatType, f32, f64, i32, i64
from tt_opt.passes.numerics import conversions, exact, exponential, integers, special, trigonometric
from tt_opt.passes.numerics.lanes import Lanes, rint, select, sqrt

Formula = Callable[..., Lanes]

_TO_WHOLE = {"rn": math.RoundEven, "rz": math.Trunc, "rd": math.Floor, "ru": math.Ceil}


def _op(kind: type[Op]) -> Formula:
    return lambda x: x.apply(kind)


def _ilogb(x: Lanes) -> Lanes:
    return select(x.is_nan(), -(2**31), conversions.float_to_integer(exact.logb(x), i32, unsigned=False))


# Computed in the operands' own type.
_PLAIN: dict[str, Formula] = {
    "abs": abs,
    "floor": _op(math.Floor),
    "ceil": _op(math.Ceil),
    "trunc": _op(math.Trunc),
    "rint": rint,
    "nearbyint": rint,
    "round": exact.round_away,
    "llrint": lambda x: conversions.float_to_integer(rint(x), i64, unsigned=False),
    "llround": lambda x: conversions.float_to_integer(exact.round_away(x), i64, unsigned=False),
    "copysign": Lanes.with_sign_of,
    "saturate": lambda x: select(x > 0, x.at_most(1), 0),
    "fdim": lambda x, y: select(x <= y, 0, x - y),
    "isnan": Lanes.is_nan,
    "isinf": Lanes.is_infinite,
    "isfinite": Lanes.is_finite,
    "signbit": lambda x: x.bits() < 0,
    "ilogb": _ilogb,
    **{name: getattr(exact, name) for name in ("logb", "ldexp", "nextafter", "fmod", "remainder")},
    "scalbn": exact.ldexp,
    "rsqrt": lambda x: 1 / sqrt(x),
    "rcp64h": lambda x: ((1 / x).bits() & -(1 << 32)).as_float(f64),
    "log": exponential.natural_log,
    **{name: getattr(exponential, name) for name in ("exp", "exp2", "exp10", "expm1", "log2", "log1p", "cbrt")},
    **{name: getattr(exponential, name) for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    "rcbrt": lambda x: 1 / exponential.cbrt(x),
    "sin": lambda x: trigonometric.sin_cos(x)[0],
    "cos": lambda x: trigonometric.sin_cos(x)[1],
    "sinpi": lambda x: trigonometric.sin_cos_pi(x)[0],
    "cospi": lambda x: trigonometric.sin_cos_pi(x)[1],
    **{name: getattr(trigonometric, name) for name in ("tan", "asin", "acos", "atan", "atan2")},
    **{name: getattr(special, name) for name in ("erf", "erfc", "erfcx", "normcdf")},
    "clz": _op(math.Ctlz),
    "popc": _op(math.CtPop),
    "ffs": integers.find_first_set,
    "brev": integers.reverse_bits,
    "byte_perm": integers.permute_bytes,
    "hiloint2double": lambda high, low: (high.to(i64) << 32 | low.to(i64, unsigned=True)).as_float(f64),
    "double2loint": Lanes.bits,
    "double2hiint": lambda x: x.bits() >> 32,
}
# Computed in f64, for f32 operands with shorter polynomials.
_IN_DOUBLES: dict[str, Formula] = {
    "log10": exponential.log10,
    "pow": exponential.power,
    "powi": lambda x, n: exponential.power(x, n.to(f64)),
    "rsqrt_rn": lambda x: 1 / sqrt(x),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), exponential.norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), partial(exponential.norm, reciprocal=True)),
    **{name: getattr(special, name) for name in ("erfinv", "erfcinv", "normcdfinv", "lgamma", "tgamma")},
    **{f"j{order}": partial(special.bessel_j, order) for order in (0, 1)},
    **{f"y{order}": partial(special.bessel_y, order) for order in (0, 1)},
    **{f"cyl_bessel_i{order}": partial(special.bessel_i, order) for order in (0, 1)},
    "jn": special.bessel_jn,
    "yn": special.bessel_yn,
}
# These get one more argument: whether the integers are unsigned.
_BY_SIGNEDNESS: dict[str, Formula] = {
    "mulhi": integers.multiply_high,
    "mul24": integers.multiply_24,
    "sad": integers.add_absolute_difference,
    "hadd": integers.average_down,
    "rhadd": integers.average_up,
}


def _add(x: Lanes, y: Lanes, rounding: str) -> Lanes:
    return x + y if rounding == "rn" else exact.fused_multiply_add(x, x.like(1), y, rounding)


def _multiply(x: Lanes, y: Lanes, rounding: str) -> Lanes:
    neutral = 0.0 if rounding == "rd" else -0.0  # The zero whose addition keeps the sign of every other.
    return x * y if rounding == "rn" else exact.fused_multiply_add(x, y, x.like(neutral), rounding)


# These get the rounding mode.
_ROUNDED: dict[str, Formula] = {
    "add": _add,
    "sub": lambda x, y, rounding: _add(x, -y, rounding),
    "mul": _multiply,
    "div": exact.divide,
    "rcp": lambda x, rounding: exact.divide(x.like(1), x, rounding),
    "sqrt": exact.square_root,
    "fma": exact.fused_multiply_add,
}


def compute(function: Function, operands: Sequence[Lanes], approximate: bool) -> Lanes:
    """With `approximate`, f32 exponentials give up a few units in the last place for speed."""
    operation, result, first = function.operation, TYPES[function.result], operands[0]
    if operation == "bitcast":
        return first.as_float(result) if result.is_float else first.bits()
    if operation == "convert":
        return _convert(function, first)
    if approximate and result is f32 and operation in ("exp", "exp2"):
        return _PLAIN[operation](first, fast=True)
    if operation in _ROUNDED:
        return _ROUNDED[operation](*operands, function.rounding)
    if operation in _BY_SIGNEDNESS:
        return _BY_SIGNEDNESS[operation](*operands, function.parameters[0] in "uw")
    if operation in _IN_DOUBLES:
        first.emitter.serves_single = result is f32
        return _IN_DOUBLES[operation](*(x.to(f64) if x.element.is_float else x for x in operands)).to(result)
    return _PLAIN[operation](*operands).to(result)


def _convert(function: Function, x: Lanes) -> Lanes:
    result, rounding = TYPES[function.result], function.rounding
    if not isinstance(result, FloatType):
        return conversions.float_to_integer(x.apply(_TO_WHOLE[rounding]), result, function.result in "uw")
    if x.element.is_float:
        return conversions.narrow(x, result, rounding)
    return conversions.integer_to_float(x, result, function.parameters in "uw", rounding)
