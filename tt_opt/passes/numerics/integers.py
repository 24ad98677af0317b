"""libdevice's functions of integers."""

from tt_opt.dialects import math
from tt_opt.ir.types import i32, i64
from tt_opt.passes.numerics.lanes import Lanes, select


def find_first_set(x: Lanes) -> Lanes:
    return select(x.eq(0), 0, x.apply(math.Cttz) + 1)


def reverse_bits(x: Lanes) -> Lanes:
    bits = x.element.bits
    for step in (1 << level for level in range(bits.bit_length() - 1)):
        lower_halves = ((1 << bits) - 1) // ((1 << step) + 1)
        x = (x & lower_halves) << step | x.shift_right_unsigned(step) & lower_halves
    return x


def permute_bytes(low: Lanes, high: Lanes, selector: Lanes) -> Lanes:
    result = low.like(0)
    for byte in range(4):
        choice = selector >> 4 * byte
        result |= (select((choice & 4).eq(0), low, high) >> ((choice & 3) << 3) & 0xFF) << 8 * byte
    return result


def _halve(x: Lanes, unsigned: bool) -> Lanes:
    return x.shift_right_unsigned(1) if unsigned else x >> 1


def multiply_high(x: Lanes, y: Lanes, unsigned: bool) -> Lanes:
    if x.element is i32:
        return (x.to(i64, unsigned) * y.to(i64, unsigned) >> 32).to(i32)
    (x_high, x_low), (y_high, y_low) = ((v.shift_right_unsigned(32), v & 0xFFFFFFFF) for v in (x, y))
    middle = x_high * y_low + (x_low * y_low).shift_right_unsigned(32)
    carry = (x_low * y_high + (middle & 0xFFFFFFFF)).shift_right_unsigned(32)
    high = x_high * y_high + middle.shift_right_unsigned(32) + carry
    return high if unsigned else high - (x >> 63 & y) - (y >> 63 & x)


def multiply_24(x: Lanes, y: Lanes, unsigned: bool) -> Lanes:
    return (x & 0xFFFFFF) * (y & 0xFFFFFF) if unsigned else (x << 8 >> 8) * (y << 8 >> 8)


def add_absolute_difference(x: Lanes, y: Lanes, z: Lanes, unsigned: bool) -> Lanes:
    return select(x.below_unsigned(y) if unsigned else x < y, y - x, x - y) + z


def average_down(x: Lanes, y: Lanes, unsigned: bool) -> Lanes:
    return (x & y) + _halve(x ^ y, unsigned)


def average_up(x: Lanes, y: Lanes, unsigned: bool) -> Lanes:
    return (x | y) - _halve(x ^ y, unsigned)
