"""The arguments of a fuzzed kernel follow from its parameters' names, so its text alone reproduces a run.

`%n_37` is 37. `%small3_512_0` points to 512 whole numbers from -3 to 3, `%index9_…` to numbers from 0 to 9, and
`%any_…` to any bits. The last number only tells parameters apart.
"""

import re
import zlib

import numpy as np

from tt_opt import ptxsim
from tt_opt.interp.numbers import dtype_of

MARGIN_BYTES = 256
MARGIN = 0xA5


class NotAFuzzedKernel(Exception):
    pass


def arguments(module):
    kernel = module.kernel(None)
    return [_argument(param, "tt.divisibility" in kernel.param_attrs(param.index)) for param in kernel.params]


def _argument(param, is_aligned):
    if match := re.fullmatch(r"n_(\d+)(_u)?", param.name or ""):
        return int(match[1])
    match = re.fullmatch(r"(small|index|any)(\d*)_(\d+)_\d+", param.name or "")
    if not match:
        raise NotAFuzzedKernel(f"the parameter {param.name} says nothing of its value")
    kind, bound, count = match[1], int(match[2] or 0), int(match[3])
    dtype, rng = np.dtype(dtype_of(param.type.pointee)), np.random.default_rng(zlib.crc32(param.name.encode()))
    if kind != "any":
        values = rng.integers(-bound if kind == "small" else 0, bound + 1, count)
    elif param.type.pointee.is_float:
        specials = rng.choice([np.nan, np.inf, -np.inf, 0.0, 0.5, 448, 65520, 1e-6, 1e-40], count)
        values = np.where(
            rng.random(count) < 0.03, specials, rng.normal(size=count) * 4.0 ** rng.integers(-3, 5, count)
        )
    else:
        values = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count)
    start = MARGIN_BYTES + (0 if is_aligned else dtype.itemsize)
    memory = ptxsim.allocate(start + count * dtype.itemsize + MARGIN_BYTES)
    memory[:] = MARGIN
    buffer = memory[start:-MARGIN_BYTES].view(dtype)
    with np.errstate(all="ignore"):
        buffer[:] = values.astype(dtype)
    return buffer


def is_overrun(buffer):
    start = buffer.ctypes.data - buffer.base.ctypes.data
    before, after = buffer.base[start - MARGIN_BYTES : start], buffer.base[start + buffer.nbytes :][:MARGIN_BYTES]
    return bool(np.any(before != MARGIN) or np.any(after != MARGIN))
