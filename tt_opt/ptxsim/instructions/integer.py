"""Integer arithmetic."""

from collections.abc import Callable

import numpy as np

from tt_opt.ptxsim.instructions.registry import Formula, formula
from tt_opt.ptxsim.operands import Modifiers
from tt_opt.ptxsim.types import PRED, S32, TYPES, U32, Array, Type, unsigned

_Binary = Callable[[Array, Array], Array]


def _saturate(wide: Array) -> Array:
    return np.clip(wide, -(2**31), 2**31 - 1).astype(np.int32)


def _with_carry(op: Modifiers, terms: Callable[..., tuple[Array, Array]], operands: list[Type]) -> Formula | None:
    """The extended-precision forms. `terms` turns the operands into the two numbers to add or subtract."""
    reads, writes = op.name.endswith("c"), bool(op.take("cc"))
    if not reads and not writes:
        return None
    bits, subtracts = unsigned(op.type), op.name.startswith("sub")

    def compute(*values: Array) -> Array | tuple[Array, Array]:
        a, b = (term.view(bits.dtype) for term in terms(*values[: len(operands)]))
        carry = values[-1] if reads else False
        if subtracts:
            result, carries = a - b - carry, (a < b) | (carry & (a == b))
        else:
            result = a + b + carry
            carries = (result < a) | (carry & (result == a))
        return (result, carries) if writes else result

    return Formula(compute, [bits] + [PRED] * writes, operands + [PRED] * reads, reads, writes)


@formula("add", "sub", "addc", "subc")
def _add(op: Modifiers) -> Formula:
    ufunc, bits = np.add if op.name == "add" else np.subtract, unsigned(op.type)
    if op.take("sat"):
        return Formula(lambda a, b: _saturate(ufunc(a, b, dtype=np.int64)), [S32], [S32, S32])
    return _with_carry(op, lambda a, b: (a, b), [bits, bits]) or Formula(ufunc, [bits], [bits, bits])


def _high_product_64(a: Array, b: Array) -> Array:
    x, y = a.view(np.uint64), b.view(np.uint64)
    x0, x1, y0, y1 = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    middle = x1 * y0 + (x0 * y0 >> 32)
    high = x1 * y1 + (middle >> 32) + ((x0 * y1 + (middle & 0xFFFFFFFF)) >> 32)
    return (high - (a < 0) * y - (b < 0) * x).view(a.dtype)


def _product(op: Modifiers) -> tuple[_Binary, Type]:
    half, type = op.require("lo|hi|wide")[0], op.type
    if op.name.endswith("24"):
        shift = 16 * (half == "hi")
        return lambda a, b: (np.multiply(a << 8 >> 8, b << 8 >> 8, dtype=np.int64) >> shift).astype(type.dtype), type
    if half == "lo":
        return np.multiply, type
    if type.bits == 64 and half == "hi":
        return _high_product_64, type
    wide = TYPES[f"{type.name[0]}{type.bits * 2}"]
    if half == "wide":
        return lambda a, b: a.astype(wide.dtype) * b.astype(wide.dtype), wide
    return lambda a, b: (np.multiply(a, b, dtype=wide.dtype) >> type.bits).astype(type.dtype), type


@formula("mul", "mul24")
def _mul(op: Modifiers) -> Formula:
    product, result = _product(op)
    return Formula(product, [result], [op.type, op.type])


@formula("mad", "madc", "mad24")
def _mad(op: Modifiers) -> Formula:
    product, result = _product(op)
    operands = [op.type, op.type, result]
    if op.take("sat"):
        return Formula(lambda a, b, c: _saturate(product(a, b).astype(np.int64) + c), [S32], operands)
    extended = _with_carry(op, lambda a, b, c: (product(a, b), c), operands)
    return extended or Formula(lambda a, b, c: product(a, b) + c, [result], operands)


@formula("div", "rem")
def _divide(op: Modifiers) -> Formula:
    """Both truncate. The manual leaves division by zero open; the hardware gives all ones."""
    is_remainder = op.name == "rem"

    def compute(a: Array, b: Array) -> Array:
        remainder = np.fmod(a, b)
        return np.where(b == 0, ~b, remainder if is_remainder else (a - remainder) // b)

    return Formula(compute, [op.type], [op.type, op.type])


@formula("abs", "neg")
def _sign(op: Modifiers) -> Formula:
    return Formula(np.abs if op.name == "abs" else np.negative, [op.type], [op.type])


@formula("min", "max")
def _extreme(op: Modifiers) -> Formula:
    ufunc = np.minimum if op.name == "min" else np.maximum
    return Formula((lambda a, b: np.maximum(ufunc(a, b), 0)) if op.take("relu") else ufunc, [op.type], [op.type] * 2)


@formula("sad")
def _sad(op: Modifiers) -> Formula:
    return Formula(lambda a, b, c: c + np.maximum(a, b) - np.minimum(a, b), [op.type], [op.type] * 3)


@formula("dp4a", "dp2a")
def _dot_product(op: Modifiers) -> Formula:
    halves = {"lo": slice(2), "hi": slice(2, 4)}
    a_bits, part = (8, slice(4)) if op.name == "dp4a" else (16, halves[op.require("lo|hi")[0]])
    a_dtype, b_dtype = (TYPES[f"{type.name[0]}{bits}"].dtype for type, bits in zip(op.types, (a_bits, 8), strict=True))

    def compute(a: Array, b: Array, c: Array) -> Array:
        products = a.view(a_dtype).reshape(len(c), -1).astype(np.int64) * b.view(b_dtype).reshape(-1, 4)[:, part]
        return products.sum(1).astype(np.uint32) + c

    return Formula(compute, [U32], [U32] * 3)
