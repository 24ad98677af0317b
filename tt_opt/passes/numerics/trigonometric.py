"""Trigonometric functions and their inverses, on f32 and f64, over the whole range."""

from fractions import Fraction
from functools import cache
from math import pi

from tt_opt.ir.types import IntType, f32, f64, i32
from tt_opt.passes.numerics.exact import Pair, cancel, power_of_two, split, two_product, two_sum
from tt_opt.passes.numerics.lanes import Lanes, multiply_add, polynomial, rarely, rint, select, sqrt

_PI_BITS = 1400
_CHUNK_BITS = 48


@cache
def exact_pi() -> Fraction:
    """By Machin's formula."""

    def arccot(n: int) -> int:
        return sum((-1) ** k * ((1 << _PI_BITS) // n ** (2 * k + 1) // (2 * k + 1)) for k in range(_PI_BITS // 4))

    return Fraction(16 * arccot(5) - 4 * arccot(239), 1 << _PI_BITS)


def _reduce_huge(x: Lanes) -> Pair:
    """Payne and Hanek's reduction: multiply by only those bits of 1 / 2pi that do not give whole turns."""
    wide, inverse = x.to(f64), 1 / (2 * exact_pi())
    most_skipped, kept = (x.format.bias - f64.mantissa_bits) // _CHUNK_BITS, 5 if x.format is f64 else 4
    exponent = ((wide.bits() >> 52) & 0x7FF) - f64.bias
    skipped = (((exponent - 52).at_least(0) * 1366) >> 16).at_most(most_skipped)  # Divides by 48.
    wide *= power_of_two(skipped * -_CHUNK_BITS, f64)
    window = [
        wide.like(int(inverse * 2 ** (_CHUNK_BITS * (k + 1))) % 2**_CHUNK_BITS) for k in range(most_skipped + kept)
    ]
    for bit in reversed(range(most_skipped.bit_length())):
        shifted, step = (skipped & 1 << bit).ne(0), 1 << bit
        pairs = [(window[min(k + step, len(window) - 1)], window[k]) for k in range(min(kept + step - 1, len(window)))]
        window = [select(shifted, far, near) for far, near in pairs]
    quarters = high = low = wide.like(0)
    for chunk in window[:kept]:
        wide *= 2.0**-_CHUNK_BITS
        for turns in two_product(wide, chunk):
            high, error = two_sum(high, (turns - rint(turns)) * 4)
            whole = rint(high)
            quarters += whole
            high, low = two_sum(high - whole, low + error)
    half_pi, half_pi_low = split(exact_pi() / 2, f64)
    r = multiply_add(high, half_pi, multiply_add(high, half_pi_low, low * half_pi))
    return r.to(x.format), select(x.is_finite(), quarters, 0).to(i32).to(IntType(x.format.bits))


def _reduce(x: Lanes) -> Pair:
    """(r, n) with x = n * pi/2 + r and |r| <= pi/4. Only the two low bits of n are right."""
    format = x.format
    rounder = 1.5 * 2.0**format.mantissa_bits
    rounded = multiply_add(x, 2 / pi, rounder)
    n, r, rest = rounded - rounder, x, exact_pi() / 2
    for _ in range(3):
        part = format.round(float(rest))
        r, rest = cancel(n, -part, r), rest - Fraction(part)
    is_huge = abs(x) > (2.0**16 if format is f32 else 2.0**32)
    r, quarters = rarely(is_huge, lambda: _reduce_huge(x), [r, rounded.bits()])
    return r, quarters


def _sine_of_quarters(quarters: Lanes, sine: Lanes, cosine: Lanes) -> Lanes:
    """sin(r + quarters * pi/2), given sin(r) and cos(r)."""
    chosen = select((quarters & 1).eq(0), sine, cosine)
    return (chosen.bits() ^ (quarters & 2) << (sine.format.bits - 2)).as_float(sine.format)


def _small_sin_cos(r: Lanes) -> Pair:
    square = r * r
    sine = multiply_add(r * square, polynomial("sin", square), r)
    return sine, multiply_add(square, polynomial("cos", square), 1)


def sin_cos(x: Lanes) -> Pair:
    r, quarters = _reduce(x)
    small = _small_sin_cos(r)
    return select(x.eq(0), x, _sine_of_quarters(quarters, *small)), _sine_of_quarters(quarters + 1, *small)


def tan(x: Lanes) -> Lanes:
    r, quarters = _reduce(x)
    sine, cosine = _small_sin_cos(r)
    is_even = (quarters & 1).eq(0)
    return select(x.eq(0), x, select(is_even, sine, -cosine) / select(is_even, cosine, sine))


def sin_cos_pi(x: Lanes) -> Pair:
    turn = x - rint(x * 0.5) * 2
    rounder = 1.5 * 2.0**x.format.mantissa_bits
    rounded = turn * 2 + rounder
    r = turn - (rounded - rounder) * 0.5
    square = r * r
    sine = multiply_add(r, pi, r * polynomial("sinpi_" + x.format.name, square))
    small = sine, multiply_add(square, polynomial("cospi", square), 1)
    sine, cosine = _sine_of_quarters(rounded.bits(), *small), _sine_of_quarters(rounded.bits() + 1, *small)
    return select(sine.eq(0), sine.with_sign_of(x), sine), cosine + 0.0


def _from_multiple_of_pi(multiple: Fraction, x: Lanes) -> Lanes:
    """multiple * pi - x."""
    high, low = split(exact_pi() * multiple, x.format)
    return high - (x - low)


def _small_atan(x: Lanes) -> Lanes:
    square = x * x
    return multiply_add(x * square, polynomial("atan", square), x)


def atan(x: Lanes) -> Lanes:
    size = abs(x)
    angle = _small_atan(select(size > 1, 1 / size, size))
    return select(size > 1, _from_multiple_of_pi(Fraction(1, 2), angle), angle).with_sign_of(x)


def atan2(y: Lanes, x: Lanes) -> Lanes:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = select(is_steep, run, rise) / select(is_steep, rise, run)
    angle = _small_atan(select(rise.eq(run), rise.ne(0).to(i32).to(x.format), ratio))
    angle = select(is_steep, _from_multiple_of_pi(Fraction(1, 2), angle), angle)
    return select(x.bits() < 0, _from_multiple_of_pi(Fraction(1), angle), angle).with_sign_of(y)


def _asin_parts(x: Lanes) -> Pair:
    """Whether |x| is above 1/2; and if so half of acos |x|, else asin |x|."""
    size = abs(x)
    is_large = size > 0.5
    square = select(is_large, multiply_add(size, -0.5, 0.5), x * x)
    root = select(is_large, sqrt(square), size)
    return is_large, multiply_add(root * square, polynomial("asin", square), root)


def asin(x: Lanes) -> Lanes:
    is_large, angle = _asin_parts(x)
    return select(is_large, _from_multiple_of_pi(Fraction(1, 2), angle + angle), angle).with_sign_of(x)


def acos(x: Lanes) -> Lanes:
    is_large, angle = _asin_parts(x)
    near_ends = select(x < 0, _from_multiple_of_pi(Fraction(1), angle + angle), angle + angle)
    return select(is_large, near_ends, _from_multiple_of_pi(Fraction(1, 2), angle.with_sign_of(x)))
