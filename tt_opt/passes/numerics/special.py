"""The error, gamma and Bessel functions. `erf`, `erfc`, `erfcx` and `normcdf` work on f32 and f64, the rest on f64."""

from math import inf, log, nan, pi

from tt_opt.dialects import math
from tt_opt.ir.types import f32, f64
from tt_opt.passes.numerics.exact import Pair, cancel, two_product, two_sum
from tt_opt.passes.numerics.exponential import exp, exp_of_sum, log_as_pair, natural_log
from tt_opt.passes.numerics.lanes import Lanes, multiply_add, polynomial, rint, select, sqrt, while_
from tt_opt.passes.numerics.trigonometric import sin_cos, sin_cos_pi

_STIRLING_FROM = 8
_BESSEL_WAVES_FROM = 8


def _positive_erfcx(x: Lanes) -> Lanes:
    """(1 + 2x) erfcx(x) stays between 1 and 1.3, and is smooth in (x - 4) / (x + 4)."""
    moderate = x.at_most(2.0**60)
    inverse = 1 / (moderate + 4)
    q = (moderate - 4) * inverse
    q = multiply_add(cancel(-q, moderate, multiply_add(q + 1, -4, moderate)), inverse, q)
    return multiply_add(polynomial("erfcx", q), 0.5, 0.5) / (x + 0.5)


def _gaussian(x: Lanes, coefficient: float, factor: Lanes) -> Lanes:
    """factor * exp(coefficient * x^2), for a coefficient that is a power of two."""
    return exp_of_sum(*two_product(x * coefficient, x), factor)


def erfc(x: Lanes) -> Lanes:
    tail = _gaussian(x, -1, _positive_erfcx(abs(x)))
    return select(x < 0, 2 - tail, tail)


def erfcx(x: Lanes) -> Lanes:
    scaled = _positive_erfcx(abs(x))
    return select(x < 0, _gaussian(x, 1, x.like(2)) - scaled, scaled)


def normcdf(x: Lanes) -> Lanes:
    tail = _gaussian(x, -0.5, _positive_erfcx(abs(x) * 0.5**0.5) * 0.5)
    return select(x > 0, 1 - tail, tail)


def erf(x: Lanes) -> Lanes:
    if x.format is f32:  # One rational function: half the work of two ranges, and it passes 1 before 4.
        size = abs(x).at_most(4.0)
        square = size * size
        ratio = polynomial("erf_above", square) / polynomial("erf_below", square)
        return (size * ratio).at_most(1.0).with_sign_of(x)
    near_zero = multiply_add(x, polynomial("erf", x * x), x)
    return select(abs(x) < 1, near_zero, (1 - erfc(abs(x))).with_sign_of(x))


def _inverse_error(y: Lanes, one_minus_square: Lanes) -> Lanes:
    """erfinv(y), which is nearly a polynomial in w = -log(1 - y^2) in the middle, and in its root further out."""
    w = -natural_log(one_minus_square)
    root = sqrt(w)
    outer = select(root < 6, polynomial("erfinv_outer", root), root * polynomial("erfinv_tail", 1 / root))
    return y * select(w < 6.25, polynomial("erfinv", w), outer)


def erfinv(y: Lanes) -> Lanes:
    return _inverse_error(y, cancel(-y, y, y.like(1)))


def erfcinv(y: Lanes) -> Lanes:
    return _inverse_error(1 - y, y * (2 - y))


def normcdfinv(p: Lanes) -> Lanes:
    return 0 - erfcinv(p + p) * 2**0.5


def _small_gamma(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(l, p, d) with gamma(x) = exp(l) * p / d for 0 <= x < 8, by the recurrence that leads to between 1.5 and 2.5."""
    nearest = rint(x)
    t, product = x - nearest, x.like(1)
    for k in range(1, _STIRLING_FROM - 1):
        product = select(nearest >= k + 2, product * (x - k), product)
    divisor = select(nearest < 1, multiply_add(x, x, x), select(nearest < 2, x, 1))
    return t * polynomial("lgamma", t), product, divisor


def _stirling(x: Lanes) -> Pair:
    """log gamma(x) for a finite x of at least 8."""
    high, low = log_as_pair(x)
    product, error = two_product(x - 0.5, high - 1)
    inverse = 1 / x
    rest = multiply_add(inverse, polynomial("stirling", inverse * inverse), log(2 * pi) / 2 - 0.5)
    total, total_error = two_sum(product, rest)
    return total, total_error + multiply_add(x - 0.5, low, error)


def lgamma(x: Lanes) -> Lanes:
    size = abs(x)
    logarithm, product, divisor = _small_gamma(size)
    correction = natural_log(product * divisor)  # One of the two is 1.
    small = select(size < 2, logarithm - correction, logarithm + correction)
    positive = select(size < _STIRLING_FROM, small, _stirling(size)[0])
    reflected = natural_log(pi / abs(sin_cos_pi(x)[0] * x)) - positive
    result = select(x < -(2.0**-70), select(rint(x).eq(x), inf, reflected), positive)
    return select(size > 2.56e305, inf, result)


def tgamma(x: Lanes) -> Lanes:
    size, is_reflected = abs(x).at_most(200), x < -(2.0**-70)
    logarithm, product, divisor = _small_gamma(size)
    is_small, (high, low) = size < _STIRLING_FROM, _stirling(size)
    high, low = select(is_small, logarithm, high), select(is_small, 0, low)
    product, divisor = select(is_small, product, 1), select(is_small, divisor, 1)
    factor = select(is_reflected, pi * divisor / (sin_cos_pi(x)[0] * size * product), product / divisor.with_sign_of(x))
    sign = select(is_reflected, x.like(-1), 1)
    result = select(is_small, exp(high * sign) * factor, exp_of_sum(high * sign, low * sign, factor))
    return select((x < 0) & rint(x).eq(x), nan, result)


def bessel_i(order: int, x: Lanes) -> Lanes:
    size = abs(x).at_most(800)
    near = polynomial(f"i{order}", x * x)
    far = exp_of_sum(size, x.like(0), polynomial(f"i{order}_far", 1 / size) / sqrt(size))
    result = select(size < 16, near * size if order else near, far)
    return result.with_sign_of(x) if order else result


def _bessel_waves(order: int, x: Lanes) -> Pair:
    """(J, Y) for a large positive x, by Hankel's form."""
    inverse = 1 / x
    p, q = polynomial(f"p{order}", inverse * inverse), polynomial(f"q{order}", inverse * inverse) * inverse
    sine, cosine = sin_cos(x.at_most(f64.largest))
    sine, cosine = (-(sine + cosine), sine - cosine) if order else (sine - cosine, sine + cosine)
    amplitude = pi**-0.5 / sqrt(x)
    return (p * cosine - q * sine) * amplitude, (p * sine + q * cosine) * amplitude


def _near_bessel_j(order: int, x: Lanes) -> Lanes:
    near = select(x < 3, polynomial(f"j{order}", x * x), polynomial(f"j{order}_middle", x))
    return near * x if order else near


def bessel_j(order: int, x: Lanes) -> Lanes:
    size = abs(x)
    result = select(size < _BESSEL_WAVES_FROM, _near_bessel_j(order, size), _bessel_waves(order, size)[0])
    return select(x.bits() < 0, -result, result) if order else result


def bessel_y(order: int, x: Lanes) -> Lanes:
    regular = select(x < 3, polynomial(f"y{order}", x * x), polynomial(f"y{order}_middle", x))
    singular = natural_log(x) * _near_bessel_j(order, x)
    near = singular * (2 / pi) + (regular * x - 2 / pi / x if order else regular)
    return select(x.eq(0), -inf, select(x < _BESSEL_WAVES_FROM, near, _bessel_waves(order, x)[1]))


def _recur_upward(order: Lanes, x: Lanes, zeroth: Lanes, first: Lanes) -> Lanes:
    def step(k: Lanes, previous: Lanes, current: Lanes) -> list[Lanes]:
        return [k + 1, current, select(current.is_infinite(), current, multiply_add((k + k) / x, current, -previous))]

    last = while_(lambda k, *_: k < order, step, [x.like(1), zeroth, first])[2]
    return select(order.eq(0), zeroth, select(order < 0, nan, last))


def bessel_yn(order: Lanes, x: Lanes) -> Lanes:
    return _recur_upward(order.to(f64), x, bessel_y(0, x), bessel_y(1, x))


def bessel_jn(order: Lanes, x: Lanes) -> Lanes:
    """Upward recurrence is stable only while the order is below x. Beyond, the ratios J(k) / J(k - 1) run downward."""
    n, zeroth, first = order.to(f64), bessel_j(0, x), bessel_j(1, x)

    def step(k: Lanes, ratio: Lanes, product: Lanes) -> list[Lanes]:
        ratio = x / multiply_add(-x, ratio, k + k)
        return [k - 1, ratio, select(k > n, product, product * ratio)]

    start = (n + 20 + sqrt(n.at_least(0)) * 6).apply(math.Floor)
    _, ratio, product = while_(lambda k, *_: k > 1, step, [start, x.like(0), x.like(1)])
    anchor = select(abs(first) > abs(zeroth), first, zeroth * x / multiply_add(-x, ratio, 2))
    return select((abs(x) < n) & (n > 1), anchor * product, _recur_upward(n, x, zeroth, first))
