"""Floating-point arithmetic. The `.approx` forms give the correctly rounded result, which is within their bounds."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tt_opt.ptxsim.instructions.registry import Formula, float_formula
from tt_opt.ptxsim.operands import Modifiers
from tt_opt.ptxsim.rounding import canonical, clamp_to_unit, flush, fused_multiply_add, redirect, round_to
from tt_opt.ptxsim.types import PRED, Array, unsigned

_Function = Callable[..., Array]

_APPROXIMATED: dict[str, _Function] = {
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
    "rsqrt": lambda a: 1 / np.sqrt(a),
}
_ROUNDED: dict[str, tuple[_Function, _Function]] = {  # The function, and the sign of its exact value minus `near`.
    "div": (np.divide, lambda near, a, b: a / b - near),
    "rcp": (np.reciprocal, lambda near, a: 1 / a - near),
    "sqrt": (np.sqrt, lambda near, a: a - near * near),
    "mul": (np.multiply, lambda near, a, b: a * b - near),
}
_CLASSES: dict[str, _Function] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & (flush(a) == a),
    "subnormal": lambda a: np.isfinite(a) & (flush(a) != a),
}


def _mode(op: Modifiers) -> str:
    return op.take("rn", "rz", "rm", "rp") or "rn"


def _finish(op: Modifiers, function: _Function, arity: int) -> Formula:
    """Applies the modifiers that all of these share. Mixed-precision forms have their narrow type last."""
    flushes, saturates, rectifies = op.take("ftz"), op.take("sat"), op.take("relu")

    def compute(*values: Array) -> Array:
        result = flush(function(*map(flush, values))) if flushes else function(*values)
        if rectifies:
            result = np.where(result <= 0, result.dtype.type(0), result)
        return clamp_to_unit(result) if saturates else canonical(result)

    return Formula(compute, op.types[:1], [op.type] * (arity - 1) + op.types[:1])


@float_formula("add", "sub")
def _add(op: Modifiers) -> Formula:
    mode, type, sign = _mode(op), op.types[0], 1 if op.name == "add" else -1
    if mode == "rn" and len(op.types) == 1:
        return _finish(op, np.add if sign > 0 else np.subtract, 2)
    return _finish(op, lambda a, b: fused_multiply_add(b, np.full_like(b, sign), a, type, mode), 2)


@float_formula("fma", "mad")
def _fma(op: Modifiers) -> Formula:
    mode, type = _mode(op), op.types[0]
    return _finish(op, lambda a, b, c: fused_multiply_add(a, b, c, type, mode), 3)


@float_formula("mul", "div", "rcp", "sqrt")
def _rounded(op: Modifiers) -> Formula:
    (function, excess), arity = _ROUNDED[op.name], 2 if op.name in ("mul", "div") else 1
    approximation, mode, type = op.take("approx", "full"), _mode(op), op.type
    if approximation == "approx" and op.name == "div":
        return _finish(op, lambda a, b: np.where(np.abs(b) > 2.0**126, a * (0 / b), a / b), 2)
    if approximation and type.bits == 64:
        return _coarse_f64(op, function)
    if mode == "rn":
        return _finish(op, function, arity)
    if type.dtype == np.float64:
        return _finish(op, lambda *values: redirect(function(*values), mode, excess, *values), arity)
    return _finish(op, lambda *values: round_to(function(*(v.astype(np.float64) for v in values)), type, mode), arity)


def _coarse_f64(op: Modifiers, function: _Function) -> Formula:
    """These read and write only the upper 32 bits."""

    def upper_half(values: Array) -> Array:
        return (values.view(np.uint64) >> 32 << 32).view(np.float64)

    return _finish(op, lambda a: upper_half(function(upper_half(a))), 1)


@float_formula(*_APPROXIMATED)
def _approximated(op: Modifiers) -> Formula:
    op.require("approx")
    function, type = _APPROXIMATED[op.name], op.type
    if type.name == "f64" and "ftz" in op.left:
        return _coarse_f64(op, function)
    return _finish(op, lambda a: round_to(function(a.astype(np.float64)), type, "rn"), 1)


@float_formula("abs", "neg")
def _sign(op: Modifiers) -> Formula:
    function = np.abs if op.name == "abs" else np.negative
    if op.type.name == "f64":  # A NaN passes through as it is.
        return Formula(lambda a: np.where(a != a, a, function(a)), [op.type], [op.type])
    return _finish(op, function, 1)


@float_formula("copysign")
def _copysign(op: Modifiers) -> Formula:
    return Formula(lambda sign, magnitude: np.copysign(magnitude, sign), [op.type], [op.type, op.type])


def extreme(a: Array, b: Array, is_max: bool, keeps_nan: bool) -> Array:
    """+0 counts as greater than -0."""
    takes_a = np.where(a == b, np.signbit(a) != is_max, a > b if is_max else a < b)
    return np.where(takes_a | (a != a if keeps_nan else b != b), a, b)


@float_formula("min", "max")
def _extreme(op: Modifiers) -> Formula:
    is_max, keeps_nan, bits = op.name == "max", bool(op.take("NaN")), unsigned(op.type).dtype
    if not op.take("xorsign"):
        prepare: _Function = np.abs if op.take("abs") else np.asarray
        choose = partial(extreme, is_max=is_max, keeps_nan=keeps_nan)
        return _finish(op, lambda *values: reduce(choose, map(prepare, values)), 2)._replace(may_repeat_last=True)
    op.require("abs")

    def of_magnitudes(a: Array, b: Array) -> Array:
        sign = (a.view(bits) ^ b.view(bits)) & (1 << (bits.itemsize * 8 - 1))
        return (extreme(np.abs(a), np.abs(b), is_max, keeps_nan).view(bits) | sign).view(a.dtype)

    return _finish(op, of_magnitudes, 2)


@float_formula("testp")
def _testp(op: Modifiers) -> Formula:
    return Formula(_CLASSES[op.require("|".join(_CLASSES))[0]], [PRED], [op.type])
