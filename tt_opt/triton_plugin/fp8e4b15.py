"""Casts from and to `tl.float8e4b15`, which Triton's front end holds as bytes and leaves to the back end.

Such a byte is an f16 without the top bit of its exponent and the last seven of its mantissa. It has no NaN.
"""

from typing import Any

import triton.language as tl

_SIGN, _MAGNITUDE, _DROPPED_BITS = 0x80, 0x7F, 7
_LARGEST = 0x3F00  # 1.75 as an f16. Anything larger becomes this, and so does a NaN.


def convert(x: tl.tensor, target: tl.dtype, rounding: object = None, *, _semantic: Any) -> tl.tensor:
    """`_semantic` builds the ops. As in Triton, narrowing has one way to round: ties go away from zero."""
    s = _semantic

    def number(value: int) -> tl.tensor:
        return s.scalar_constant(value, tl.uint16)

    if x.dtype.is_fp8e4b15():
        byte = s.cast(s.bitcast(x, tl.uint8), tl.uint16)
        sign, magnitude = s.and_(byte, number(_SIGN)), s.and_(byte, number(_MAGNITUDE))
        bits = s.or_(s.shl(sign, number(8)), s.shl(magnitude, number(_DROPPED_BITS)))
        return s.cast(s.bitcast(bits, tl.float16), target.scalar)
    bits = s.bitcast(x if x.dtype.is_fp16() else s.cast(s.cast(x, tl.float32), tl.float16, "rtz"), tl.uint16)
    magnitude = s.minimum(s.and_(bits, number(0x7FFF)), number(_LARGEST), tl.PropagateNan.NONE)
    rounded = s.lshr(s.add(magnitude, number(1 << _DROPPED_BITS - 1), False), number(_DROPPED_BITS))
    sign = s.and_(s.lshr(bits, number(8)), number(_SIGN))
    return s.bitcast(s.cast(s.or_(sign, rounded), tl.uint8), tl.float8e4b15)
