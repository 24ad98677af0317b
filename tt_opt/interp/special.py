"""Special functions of one double, for which NumPy has no counterpart."""

import ctypes
import ctypes.util
import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from statistics import NormalDist

_SQRT_PI = math.sqrt(math.pi)
_SQRT_HALF = Fraction(math.isqrt(1 << 255), 1 << 128)


@cache
def from_libm(name: str, takes_order: bool = False) -> Callable[..., float]:
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.restype = ctypes.c_double
    function.argtypes = [ctypes.c_int, ctypes.c_double] if takes_order else [ctypes.c_double]
    return function


def _exp_of_square(x: float) -> float:
    square = x * x
    return math.exp(square) * (1 + float(Fraction(x) ** 2 - Fraction(square)))


def erfcx(x: float) -> float:
    if x < -26.64:
        return math.inf
    if x < 25:
        return _exp_of_square(x) * math.erfc(x)
    series = 1.0
    for n in range(12, 0, -1):
        series = 1 - series * (2 * n - 1) / (2 * x * x)
    return series / _SQRT_PI / x


def erfinv(y: float) -> float:
    if not abs(y) < 0.5:
        return math.copysign(erfcinv(1 - abs(y)), y)
    x = y * _SQRT_PI / 2
    for _ in range(6 if abs(y) > 1e-100 else 0):
        x -= (math.erf(x) - y) * _SQRT_PI / 2 * math.exp(x * x)
    return x


def erfcinv(y: float) -> float:
    if not 0 < y < 2:
        return {0: math.inf, 2: -math.inf}.get(y, math.nan)  # type: ignore[call-overload]
    if y > 0.5:
        return erfinv(1 - y) if y < 1.5 else -erfcinv(2 - y)
    x = -NormalDist().inv_cdf(max(y / 2, 5e-324)) / math.sqrt(2)
    for _ in range(3):  # Newton's method on the logarithm, which does not underflow.
        excess = math.log(math.erfc(x) / y) if y > 1e-290 else math.log(erfcx(x)) - x * x - math.log(y)
        x += excess * _SQRT_PI / 2 * erfcx(x)
    return x


def normcdf(x: float) -> float:
    if not abs(x) < 40:
        return math.erfc(-x) / 2
    exact = -Fraction(x) * _SQRT_HALF
    rounded = float(exact)
    return math.erfc(rounded) / 2 - float(exact - Fraction(rounded)) * math.exp(-rounded * rounded) / _SQRT_PI


def sinpi(x: float) -> float:
    if not math.isfinite(x):
        return math.nan
    turn = math.remainder(x, 2)
    nearest = math.copysign(min(abs(turn), 1 - abs(turn)), turn)
    return math.sin(math.pi * nearest) if nearest else math.copysign(0, x)


def cospi(x: float) -> float:
    if not math.isfinite(x):
        return math.nan
    turn = abs(math.remainder(x, 2))
    return math.cos(math.pi * turn) if turn < 0.25 else math.sin(math.pi * (0.5 - turn))


def remainder(x: float, y: float) -> float:
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


def bessel_i(order: int, x: float) -> float:
    """The modified Bessel function of order 0 or 1."""
    size, terms = abs(x), [1.0]
    if not size < 720:
        return (x if order else size) * math.inf
    if size < 20:
        for k in range(1, 50):
            terms.append(terms[-1] * size * size / (4 * k * (k + order)))
        return math.fsum(terms) * (x / 2 if order else 1)
    for k in range(1, 36):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k * size))
    half = math.exp(size / 2)
    return math.copysign(math.fsum(terms) / math.sqrt(2 * math.pi * size) * half * half, x if order else 1)
