"""How far apart two results of one computation may lie."""

import numpy as np

from tt_opt.dialects.builtin import Module
from tt_opt.ir.types import FloatType

_ROUNDINGS = 16  # How many roundings of the coarsest kind in the function a result may be off by.
_FINEST_TOLERANCE = {32: 1e-4, 64: 1e-11}  # A long sum in another order.
_COARSEST_TOLERANCE = 0.25
_TF32_MANTISSA_BITS = 10
_FILLER_SHARE = 0.25
_MIN_DISTINCT = 4
_EXACT_OPS = ("arith.constant", "arith.select", "arith.extf", "arith.bitcast", "arith.negf", "math.absf")


def tolerance_of(module: Module) -> float:
    """A pass may reorder or fuse float arithmetic, which moves a result by a few of the module's coarsest roundings."""
    tolerance = 0.0
    for op in module.walk():
        rounds = op.name.startswith(("arith.", "math.")) or any(word in op.name for word in ("dot", "mma", "fp_to_fp"))
        for result in op.results if rounds and op.name not in _EXACT_OPS else ():
            if isinstance(element := result.type.element, FloatType):
                is_tf32 = str(op.attrs.get("inputPrecision")) == "tf32" and op.operands[0].type.element.bits == 32
                bits = min(element.mantissa_bits, _TF32_MANTISSA_BITS) if is_tf32 else element.mantissa_bits
                tolerance = max(tolerance, tolerance_for(element, bits))
    return tolerance


def tolerance_for(type: FloatType, mantissa_bits: int) -> float:
    return min(max(_ROUNDINGS / 2 ** (mantissa_bits + 1), _FINEST_TOLERANCE.get(type.bits, 0)), _COARSEST_TOLERANCE)


def far_apart(old: np.ndarray, new: np.ndarray, initial: np.ndarray | None, tolerance: float) -> np.ndarray:
    """A sum may cancel, so the error allowed also grows with the size of a typical result."""
    if old.dtype.kind in "biu":
        return np.asarray(old != new)
    with np.errstate(all="ignore"):
        want, got = old.astype(np.float64), new.astype(np.float64)
        written = np.isfinite(want) if initial is None else np.isfinite(want) & (old != initial)
        typical = _typical(np.abs(want[written]))
        return np.asarray(~np.isclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True))


def _typical(sizes: np.ndarray) -> float:
    """A number that fills much of an array, such as 0 or -1e6 under a mask, says nothing of the computed ones."""
    distinct, counts = np.unique(sizes, return_counts=True)
    is_computed = counts <= _FILLER_SHARE * sizes.size
    if is_computed.sum() >= _MIN_DISTINCT:
        sizes = np.repeat(distinct[is_computed], counts[is_computed])
    return float(np.median(sizes)) if sizes.size else 0.0
