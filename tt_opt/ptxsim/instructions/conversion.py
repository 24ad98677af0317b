"""`cvt`: conversions between number types."""

from collections.abc import Callable

import numpy as np

from tt_opt.ptxsim.instructions.registry import Formula, formula
from tt_opt.ptxsim.operands import Modifiers
from tt_opt.ptxsim.rounding import TO_INTEGER, canonical, clamp_to_unit, flush, round_to
from tt_opt.ptxsim.types import TYPES, U32, Array, Type, split_nibbles

_Conversion = Callable[[Array], Array]
_E2M1 = TYPES["e2m1"]


@formula("cvt")
def _cvt(op: Modifiers) -> Formula:
    target, source = op.types
    if not target.is_float:
        return Formula(_float_to_integer(op) if source.is_float else _integer_to_integer(op), [target], [source])
    convert = _to_float(op)
    if target.is_packed and not source.is_packed:
        return Formula(lambda upper, lower: convert(np.array([lower, upper]).T.ravel()), [target], [source, source])
    return Formula(convert, [target], [source])


@formula("cvt.pack")
def _cvt_pack(op: Modifiers) -> Formula:
    op.require("sat")
    narrow, source, *rest = op.types
    limits, mask = np.iinfo(narrow.dtype), (1 << narrow.bits) - 1

    def compute(upper: Array, lower: Array, *above: Array) -> Array:
        high, low = (np.clip(half, limits.min, limits.max).view(np.uint32) & mask for half in (upper, lower))
        return low | high << narrow.bits | (above[0] << 2 * narrow.bits if above else 0)

    return Formula(compute, [U32], [source, source, *rest])


def _integer_to_integer(op: Modifiers) -> _Conversion:
    dtype = op.types[0].dtype
    if not op.take("sat"):
        return lambda a: a.astype(dtype)
    target, source = np.iinfo(dtype), np.iinfo(op.type.dtype)
    return lambda a: np.clip(a, max(target.min, source.min), min(target.max, source.max)).astype(dtype)


def _float_to_integer(op: Modifiers) -> _Conversion:
    (target, source), flushes = op.types, op.take("ftz")
    to_integer, limits = TO_INTEGER[op.require("(r[nzmp])i")[1]], np.iinfo(target.dtype)
    op.ignore("sat")
    from_nan = np.array(1 << (target.bits - 1) if 64 in (target.bits, source.bits) else 0, np.uint64).astype(
        target.dtype
    )

    def convert(a: Array) -> Array:
        whole = to_integer((flush(a) if flushes else a).astype(np.float64))
        result = np.maximum(whole, float(limits.min)).astype(target.dtype)
        result[whole >= float(limits.max)] = limits.max
        result[whole != whole] = from_nan
        return result

    return convert


def _to_float(op: Modifiers) -> _Conversion:
    target, source = op.types
    integral, mode = op.take_matching("(r[nzmp])i"), op.take(*TO_INTEGER) or "rn"
    flushes, saturates, rectifies, stays_finite = (op.take(name) for name in ("ftz", "sat", "relu", "satfinite"))
    element = _E2M1 if target.name == "e2m1x2" else target
    widen = _widening(source)
    if (target.name, source.name) == ("f32", "bf16") and not flushes:  # A shift, which keeps a NaN's payload.
        return lambda a: a.astype(np.float32)

    is_plain = mode == "rn" and not (integral or flushes or saturates or rectifies or stays_finite)
    if is_plain and {target.name.removesuffix("x2"), source.name} in ({"f32", "f16"}, {"f32", "bf16"}):
        return lambda a: canonical(a.astype(target.dtype))  # NumPy rounds these once, to nearest even.

    def convert(a: Array) -> Array:
        exact = widen(flush(a) if flushes and a.dtype == np.float32 else a)
        if integral:
            exact = TO_INTEGER[integral[1]](exact)
        if rectifies:
            exact = np.where(exact <= 0, 0, exact)
        is_scale = "ue8m0" in target.name
        result = _to_scale(exact, mode, stays_finite) if is_scale else _round(exact, element, mode, stays_finite)
        if source.name != "f64" and target.name != "ue8m0x2":  # From f64 a NaN keeps its payload.
            result = canonical(result)
        if target.name == "tf32":
            return result.view(np.uint32) & 0xFFFFE000
        if flushes and result.dtype == np.float32:
            result = flush(result)
        if element is _E2M1:
            return result.view(np.uint8)[::2] | result.view(np.uint8)[1::2] << 4
        return clamp_to_unit(result) if saturates else result

    return convert


def _widening(source: Type) -> _Conversion:
    if source.name == "e2m1x2":
        return lambda a: split_nibbles(a).view(_E2M1.dtype).astype(np.float64)
    wide = np.longdouble if source.bits == 64 and not source.is_float else np.float64
    return lambda a: a.astype(wide)


def _round(exact: Array, type: Type, mode: str, stays_finite: str | None) -> Array:
    if type.name.startswith(("e2", "e3")):  # These have no NaN, and give their largest number for one.
        exact = np.where(exact != exact, np.inf, exact)
    return round_to(exact, type, mode, bool(stays_finite))


def _to_scale(exact: Array, mode: str, stays_finite: str | None) -> Array:
    """ue8m0 is the exponent of an f32 alone."""
    bits = np.abs(exact).astype(np.float32).view(np.uint32)
    exponent = np.minimum((bits + (0x7FFFFF if mode == "rp" else 0)) >> 23, 254 if stays_finite else 255)
    return np.where(exact != exact, 255, exponent).astype(np.uint8)
