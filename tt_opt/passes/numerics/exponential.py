"""Exponentials, logarithms and powers. Unless noted, each function works on f32 and on f64."""

from fractions import Fraction
from math import inf, log, nan

from tt_opt.dialects import math
from tt_opt.ir.types import f32, f64, i32
from tt_opt.passes.numerics.exact import Pair, cancel, frexp, power_of_two, split, two_product, two_sum
from tt_opt.passes.numerics.lanes import Lanes, multiply_add, polynomial, rint, select, sqrt

LN2 = Fraction("0.6931471805599453094172321214581765680755")
LN10 = Fraction("2.3025850929940456840179914546843642076011")


def _rounder(x: Lanes, factors: int = 2) -> float:
    """Adding this leaves in the low bits the nearest integer, plus the exponent bias for each factor made of it."""
    return 1.5 * 2.0**x.format.mantissa_bits + factors * x.format.bias


def _low_bits_as_exponent(biased: Lanes) -> Lanes:
    format = f32 if biased.element is i32 else f64
    return (biased << format.mantissa_bits).as_float(format)


def _clamp(x: Lanes, doubling: float) -> Lanes:
    """Limit x to just beyond where an exponential that doubles with each `doubling` overflows or becomes zero."""
    format = x.format
    return x.at_least(-(format.bias + format.mantissa_bits + 1) * doubling).at_most((format.bias + 3) * doubling)


def _scale(x: Lanes, n: Lanes, rounded: Lanes) -> Lanes:
    """x * 2^n, where `rounded` is n + the rounder. With two factors, overflow and subnormal results come out right."""
    emitter = x.emitter
    if emitter.abilities.scale and (scaled := emitter.abilities.scale(emitter.b, x.value, n.value)):
        return Lanes(emitter, scaled)
    both = rounded.bits()
    half = both.shift_right_unsigned(1)
    return x * _low_bits_as_exponent(half) * _low_bits_as_exponent(both - half)


def _reduce(x: Lanes, doubling: Fraction, factors: int = 2, coarse: bool = False) -> tuple[Lanes, Lanes, Lanes]:
    """(r, n, n + the rounder), with x = n * doubling + r and r as small as can be.

    `coarse` saves a step, and errs by a thirtieth of an f32's last place for each doubling.
    """
    rounded = multiply_add(x, float(1 / doubling), _rounder(x, factors))
    n = rounded - _rounder(x, factors)
    if coarse and x.emitter.abilities.has_fma:
        return multiply_add(n, -float(doubling), x), n, rounded
    high, low = split(doubling, x.format, x.format.exponent_bits + 1)
    return multiply_add(n, -low, multiply_add(n, -high, x)), n, rounded


def exp(x: Lanes, fast: bool = False) -> Lanes:
    r, n, rounded = _reduce(_clamp(x, float(LN2)), LN2, coarse=fast)
    return _scale(multiply_add(polynomial("exp_fast" if fast else "exp", r), r, 1), n, rounded)


def exp2(x: Lanes, fast: bool = False) -> Lanes:
    x = _clamp(x, 1)
    rounded = x + _rounder(x)
    n = rounded - _rounder(x)
    r = x - n
    return _scale(multiply_add(polynomial("exp2_fast" if fast else "exp2", r), r, 1), n, rounded)


def exp10(x: Lanes) -> Lanes:
    r, n, rounded = _reduce(_clamp(x, float(LN2 / LN10)), LN2 / LN10)
    return _scale(multiply_add(polynomial("exp10", r), r, 1), n, rounded)


def exp_of_sum(high: Lanes, low: Lanes, factor: Lanes | None = None) -> Lanes:
    """factor * exp(high + low), for a small `low` and a factor within a few thousand times of 1."""
    format = high.format
    limit = (format.bias + 2 * format.mantissa_bits) * float(LN2)
    r, n, rounded = _reduce(high.at_least(-limit).at_most(limit), LN2)
    excess = _small_expm1(r + select(abs(high) < limit, low, 0))
    return _scale(excess + 1 if factor is None else multiply_add(excess, factor, factor), n, rounded)


def _small_expm1(r: Lanes) -> Lanes:
    return multiply_add(r * r, polynomial("expm1", r), r)


def expm1(x: Lanes) -> Lanes:
    format = x.format
    r, n, rounded = _reduce(x.at_least(-50).at_most((format.bias + 1) * float(LN2) + 0.1), LN2, factors=1)
    is_large = n > 60  # Then 2^n may overflow although the result does not, and the 1 is too small to count.
    scale = _low_bits_as_exponent(rounded.bits() - is_large.to(rounded.bits().element))
    result = multiply_add(_small_expm1(r), scale, scale - 1)
    return select(is_large, result + result, result).with_sign_of(x)


def tanh(x: Lanes) -> Lanes:
    size = abs(x).at_most(10 if x.format is f32 else 20)
    r, _, rounded = _reduce(size + size, LN2, factors=1, coarse=True)  # Where its error grows, tanh is flat.
    scale = _low_bits_as_exponent(rounded.bits())
    excess = multiply_add(_small_expm1(r), scale, scale - 1)
    return (excess / (excess + 2)).with_sign_of(x)


def _half_exp(x: Lanes) -> Lanes:
    return exp_of_sum(x, x.like(0), x.like(0.5))


def sinh(x: Lanes) -> Lanes:
    size, square = abs(x), x * x
    half = _half_exp(size)
    small = multiply_add(size * square, polynomial("sinh", square), size)
    return select(size < 1, small, half - 0.25 / half).with_sign_of(x)


def cosh(x: Lanes) -> Lanes:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _around_one(x: Lanes) -> Pair:
    """(m, e), both floats, with x = m * 2^e and m between sqrt(1/2) and sqrt(2), for a positive finite x."""
    format, digits = x.format, x.format.mantissa_bits
    is_tiny = x < 2.0 ** (1 - format.bias)
    least = format.to_bits(0.5**0.5)
    offset = select(is_tiny, (x * 2.0**digits).bits() - (digits << digits), x.bits()) - least
    mantissa = ((offset & (1 << digits) - 1) + least).as_float(format)
    return mantissa, (offset >> digits).to(i32).to(format)


def _log_limits(x: Lanes, result: Lanes) -> Lanes:
    return select(x > 0, select(x.eq(inf), x, result), select(x.eq(0), x.like(-inf), nan))


def _log_of_parts(f: Lanes, exponent: Lanes) -> Lanes:
    """log(1 + f) + exponent * log(2)."""
    return multiply_add(exponent, float(LN2), multiply_add(f * f, polynomial("log1p", f), f))


def natural_log(x: Lanes) -> Lanes:
    mantissa, exponent = _around_one(x)
    return _log_limits(x, _log_of_parts(mantissa - 1, exponent))


def log2(x: Lanes) -> Lanes:
    mantissa, exponent = _around_one(x)
    f = mantissa - 1
    return _log_limits(x, multiply_add(f, polynomial("log2", f), exponent))


def log1p(x: Lanes) -> Lanes:
    total = x + 1
    mantissa, exponent = _around_one(total)
    is_small = exponent.eq(0)
    lost = select(is_small, 0, (x - (total - 1)) / total)
    return _log_limits(total, _log_of_parts(select(is_small, x, mantissa - 1), exponent) + lost).with_sign_of(x)


def log_as_pair(x: Lanes) -> Pair:
    """The logarithm of a positive finite f64 to about 65 bits, as 2 atanh(s) with s = (m - 1) / (m + 1)."""
    mantissa, exponent = _around_one(x)
    f = mantissa - 1
    divisor, divisor_low = two_sum(f, 2)
    s = f / divisor
    s_low = (cancel(-s, divisor, f) - s * divisor_low) / divisor
    square, square_low = two_product(s, s)
    cube, cube_low = two_product(square, s)
    two_thirds, two_thirds_low = split(Fraction(2, 3), f64)
    third, third_low = two_product(cube, two_thirds)
    third_low += multiply_add(square_low, s, cube_low) * two_thirds + cube * two_thirds_low
    small = multiply_add(cube * square, polynomial("atanh_tail", square), third_low) + 2 * s_low / (1 - square)
    ln2, ln2_low = split(LN2, f64, 12)
    partial, first_error = two_sum(exponent * ln2, s + s)
    total, second_error = two_sum(partial, third)
    return two_sum(total, multiply_add(exponent, ln2_low, small) + first_error + second_error)


def log10(x: Lanes) -> Lanes:
    """On f64. Powers of ten give whole numbers."""
    factor, factor_low = split(1 / LN10, f64)
    if x.emitter.serves_single:
        return natural_log(x) * factor
    high, low = log_as_pair(x)
    product, error = two_product(high, factor)
    return _log_limits(x, product + (error + multiply_add(high, factor_low, low * factor)))


def power(x: Lanes, y: Lanes) -> Lanes:
    """On f64."""
    size = abs(x)
    if x.emitter.serves_single:
        result = exp2(y * log2(size))
    else:
        high, low = log_as_pair(size)
        product, error = two_product(y, _log_limits(size, high))
        result = exp_of_sum(product, multiply_add(y, low, error))
    is_whole = rint(y).eq(y)
    is_odd = is_whole & rint(y * 0.5).ne(y * 0.5)
    result = select(is_odd, result.with_sign_of(x), select((x < 0) & (x > -inf) & ~is_whole, nan, result))
    return select(y.eq(0) | x.eq(1) | (size.eq(1) & y.is_infinite()), 1, result)


def asinh(x: Lanes) -> Lanes:
    size, square = abs(x), x * x
    is_huge = size > 2.0**30
    result = log1p(select(is_huge, size, size + square / (sqrt(square + 1) + 1)))
    return select(is_huge, natural_log(size) + log(2), result).with_sign_of(x)


def acosh(x: Lanes) -> Lanes:
    excess = x - 1
    moderate = log1p(excess + sqrt(multiply_add(excess, excess, excess + excess)))
    return select(x > 2.0**30, natural_log(x) + log(2), select(x < 1, nan, moderate))


def atanh(x: Lanes) -> Lanes:
    size = abs(x)
    return select(size > 1, nan, log1p((size + size) / (1 - size)) * 0.5).with_sign_of(x)


def _cube_root_parts(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(m, an estimate of its cube root, e) with |x| = m * 8^e and 1 <= m < 8."""
    mantissa, exponent = frexp(abs(x))
    thirds = ((exponent.to(i32).to(x.format) + 0.5) * (1 / 3)).apply(math.Floor).to(i32).to(exponent.element)
    reduced = mantissa * power_of_two(exponent - thirds * 3, x.format)
    return reduced, exp2(log2(reduced) * (1 / 3)), thirds


def cbrt(x: Lanes) -> Lanes:
    reduced, root, exponent = _cube_root_parts(x)
    square, square_low = two_product(root, root)
    root -= multiply_add(square_low, root, cancel(square, root, -reduced)) / (square * 3)
    return select(x.is_finite() & x.ne(0), (root * power_of_two(exponent, x.format)).with_sign_of(x), x)


def norm(*parts: Lanes, reciprocal: bool = False) -> Lanes:
    """The length of a vector of f64, without overflow on the way."""
    largest, any_infinite = abs(parts[0]), parts[0].is_infinite()
    for part in parts[1:]:
        largest, any_infinite = largest.at_least(abs(part)), any_infinite | part.is_infinite()
    exponent = frexp(largest)[1].at_least(-1000).at_most(1000)
    scale, total = power_of_two(-exponent, f64), largest.like(0)
    for part in parts:
        total = multiply_add(part * scale, part * scale, total)
    length = select(any_infinite, inf, sqrt(total))
    return 1 / length * scale if reciprocal else length * power_of_two(exponent, f64)
