"""Exact floating-point rounding in each of PTX's modes: rn, rz, rm, rp, and rna for ties away from zero."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tt_opt.native import Longs, Units, fma_f64, native
from tt_opt.ptxsim.types import STORAGE, Array, Type

TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}
_F32_LARGEST_SUBNORMAL = 0x007FFFFF
_INFINITIES = {np.dtype(np.float32): 0x7F800000, np.dtype(np.float16): 0x7C00, np.dtype(ml_dtypes.bfloat16): 0x7F80}
_NATIVE = (np.float16, np.float32, np.float64)


class Format(NamedTuple):
    fraction_bits: int
    min_exponent: int
    largest: float


@cache
def format_of(type: Type) -> Format:
    if type.name == "tf32":
        return Format(10, -126, (2 - 2.0**-10) * 2.0**127)
    info = ml_dtypes.finfo(type.dtype)
    return Format(info.nmant, info.minexp, float(info.max))


def round_to(exact: Array, type: Type, mode: str, saturates: bool = False) -> Array:
    """`exact` is of a NumPy float type, and is either the true result or that result rounded to odd."""
    if mode == "rn" and not saturates and type.dtype in _NATIVE and type.name != "tf32" and exact.itemsize <= 8:
        return exact.astype(type.dtype)
    bits, least, largest = format_of(type)
    exact = exact if exact.itemsize >= 8 else exact.astype(np.float64)
    scale = np.maximum(np.frexp(exact)[1] - 1, least) - bits
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(exact, -scale)), scale)
    overflows = np.abs(rounded) > largest
    if np.count_nonzero(overflows):
        stays_finite = saturates | (
            np.isfinite(exact) & {"rz": True, "rm": exact > 0, "rp": exact < 0}.get(mode, False)
        )
        rounded = np.where(overflows, np.copysign(np.where(stays_finite, largest, np.inf), exact), rounded)
    return rounded.astype(np.float64).astype(type.dtype)


def fused_multiply_add(a: Array, b: Array, c: Array, type: Type, mode: str) -> Array:
    if mode == "rm":  # This also gives an exact zero its sign.
        return _negated(fused_multiply_add(_negated(a), b, _negated(c), type, "rp"))
    if type.dtype == np.float64:
        _fuse_f64(a, b, c, nearest := np.empty_like(c))
        return redirect(nearest, mode, lambda near, a, b, c: a * b + c - near, a, b, c)
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = product + addend
    share = total - product
    error = (product - (total - share)) + (addend - share)
    inexact = np.abs(error) > 0
    if np.count_nonzero(inexact):
        bits = total.view(np.int64)
        bits -= inexact & (np.signbit(error) != np.signbit(total))
        bits |= inexact
    return round_to(total, type, mode)


def _negated(values: Array) -> Array:
    return np.where(values != values, values, -values)


def redirect(nearest: Array, mode: str, excess: Callable[..., Fraction | Array], *operands: Array) -> Array:
    """Turns f64 results rounded to nearest into another mode's. `excess` has the sign of true minus nearest."""
    if mode == "rn":
        return nearest
    results = nearest.tolist()
    for index, (near, *values) in enumerate(zip(results, *(operand.tolist() for operand in operands))):
        if math.isnan(near) or not all(map(math.isfinite, values)):
            continue
        try:
            above = excess(
                Fraction(near if math.isfinite(near) else 2**1024 * int(np.sign(near))), *map(Fraction, values)
            )
        except ZeroDivisionError:
            continue
        above = -near if math.isinf(near) else above
        direction = {"rp": 1, "rm": -1}.get(mode) or -np.sign(near)
        if above and (above > 0) == (direction > 0) and direction:
            results[index] = math.nextafter(near, direction * math.inf)
    return np.array(results)


def flush(values: Array) -> Array:
    """Subnormal numbers become zeros of the same sign."""
    if values.itemsize == 4 and not _has_magnitude(values, 4, 1, _F32_LARGEST_SUBNORMAL):
        return values
    tiny = np.abs(values) < ml_dtypes.finfo(values.dtype).smallest_normal
    return np.where(tiny, values * values.dtype.type(0), values) if np.count_nonzero(tiny) else values


def canonical(values: Array) -> Array:
    """Every NaN that the GPU computes, but for f64, has all bits but the sign set."""
    infinity = _INFINITIES.get(values.dtype)
    if values.itemsize == 8 or (infinity and not _has_magnitude(values, values.itemsize, infinity + 1, 1 << 32)):
        return values
    is_nan = values != values
    if not np.count_nonzero(is_nan):
        return values
    bits = values.view(STORAGE[values.itemsize * 8]).copy()
    bits[is_nan] = (1 << (values.itemsize * 8 - 1)) - 1
    return bits.view(values.dtype)


def clamp_to_unit(values: Array) -> Array:
    return np.where(values > 0, np.minimum(values, 1), 0).astype(values.dtype)


@native
def _has_magnitude(values: Units, item_bytes: int, least: int, greatest: int) -> int:
    for index in range(len(values)):
        magnitude = values[index] & ((1 << 8 * item_bytes - 1) - 1)
        if magnitude >= least and magnitude <= greatest:
            return 1
    return 0


@native
def _fuse_f64(a: Longs, b: Longs, c: Longs, result: Longs) -> int:
    for index in range(len(result)):
        result[index] = fma_f64(a[index], b[index], c[index])
    return 0
