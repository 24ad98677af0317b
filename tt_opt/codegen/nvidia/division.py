"""Dividing several of a thread's integers by one number, as unravelling an index does.

The GPU has no instruction for it. So the divisor's reciprocal is worked out once, exactly enough that a
multiplication and a shift give every quotient (Granlund and Montgomery, 1994).
"""

from itertools import count
from math import inf
from typing import NamedTuple

from tt_opt.analysis.integers.numbers import wrapped
from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.gpu.integers import in_runs
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import arith, scf
from tt_opt.ir.types import i32

Division = arith.DivSI | arith.RemSI
Pair = tuple[str, str]  # A dividend and its divisor, or their quotient and remainder.

_MIN_DIVIDENDS = {32: 3, 64: 2}  # By their bits: from so many on, a reciprocal, or a test of their size, pays.
_MANTISSA_BITS = 23
_SPARE_ULPS = 4  # Keep the first estimate below 2^32.
_ROUNDER, _ROUNDER_BITS = "12582912.0", 0x4B400000  # Added to a small float, it leaves the nearest integer in the bits.


class _Reciprocal(NamedTuple):
    size: str  # The divisor without its sign.
    shift: str  # The largest number for which 2^shift is below `size`, or else 0.
    factor: str  # The low 32 bits of 2^(32 + shift) // size + 1.


def divide(e: Emitter, op: Division, dividends: Values, divisors: Values) -> Values | None:
    """None leaves the op to LLVM."""
    constant = e.axis[op.rhs].constant or 0
    if constant > 0 and op.result.type.shape and op.result.type.element is i32 and e.axis[op.lhs].bounds.low >= 0:
        return _by_constant(e, op, dividends, constant)
    pairs, bits = list(dict.fromkeys(zip(dividends, divisors))), op.result.type.element.bits
    # Of remainders that count up, a vector access needs only the first.
    counting = e.layout(op.result.type).registers_within(e.axis[op.result].contiguity)
    each = (len(pairs) >> counting.bit_count()) // len(set(divisors))
    pays = each >= _MIN_DIVIDENDS.get(bits, inf) or (bits == 32 and len(set(divisors)) == 1 and _is_reused(op))
    if not pays or not all(divisor.startswith("%") for divisor in divisors):
        return None
    if bits == 32:
        results = [_signed(e, *pair, e.axis[op.lhs].bounds.low < 0) for pair in pairs]
    else:
        key = ("divided", *pairs)  # One branch serves both `/` and `%`.
        results = e.known[key] = e.known.get(key) or _wide(e, pairs, each >= _MIN_DIVIDENDS[32])
    found = dict(zip(pairs, results))
    return [found[pair][isinstance(op, arith.RemSI)] for pair in zip(dividends, divisors)]


def _is_reused(op: Division) -> bool:
    """Whether an innermost loop divides by one number in all iterations, as to find the group of a weight's scale."""
    loop = op.parent_op
    return isinstance(loop, scf.For) and not loop.contains(op.rhs) and loop.find(scf.For) in ([], [loop])


def _by_constant(e: Emitter, op: Division, dividends: Values, divisor: int) -> Values:
    """LLVM would divide small numbers in 16 bits and loop counters in 64, both of which a GPU has to emulate."""

    def compute(register: int) -> str:
        dividend = dividends[register]
        if divisor.bit_count() == 1:
            return e.binary("urem" if isinstance(op, arith.RemSI) else "udiv", dividend, divisor)
        quotient = _quotient(e, dividend, e.axis[op.lhs].bounds.high, divisor)
        return e.binary("sub", dividend, e.times(quotient, divisor)) if isinstance(op, arith.RemSI) else quotient

    return in_runs(e, op.result.type, e.axis[op.result].contiguity, compute, e.add)


def _quotient(e: Emitter, dividend: str, highest: int, divisor: int) -> str:
    """Of a dividend from 0 to `highest`. The smaller that is, the rougher a reciprocal will do."""
    for shift in count():
        factor = -(-(1 << shift) // divisor)
        # The product exceeds the true quotient by dividend * excess / (divisor * 2^shift). Under 1 / divisor is unseen.
        excess = factor * divisor - (1 << shift)
        if excess * highest < 1 << shift and (shift >= 32 or factor * highest < 1 << 32):
            break
    if shift < 32:
        return e.binary("lshr", e.times(dividend, factor), shift)
    high = e.call("i32", "@llvm.nvvm.mulhi.ui", ("i32", dividend), ("i32", str(wrapped(factor, 32))), pure=True)
    return e.binary("lshr", high, shift - 32)


def _signed(e: Emitter, dividend: str, divisor: str, may_be_negative: bool) -> Pair:
    reciprocal = _reciprocal(e, divisor)
    factors = (e.resize("i32", value, "i64", signed=True) for value in (reciprocal.factor, dividend))
    product = e.pure(f"mul i64 {', '.join(factors)}")
    high = e.add(e.resize("i64", e.pure(f"lshr i64 {product}, 32"), "i32"), dividend)
    quotient = e.binary("ashr", high, reciprocal.shift)
    if may_be_negative:
        quotient = e.add(quotient, e.binary("lshr", dividend, 31))
    remainder = e.binary("sub", dividend, e.binary("mul", quotient, reciprocal.size))
    return e.binary("mul", quotient, e.binary("or", e.binary("ashr", divisor, 31), 1)), remainder


def _plain(e: Emitter, name: str, type: str, dividend: str, divisor: str) -> Pair:
    quotient = e.pure(f"{name} {type} {dividend}, {divisor}")
    return quotient, e.pure(f"sub {type} {dividend}, {e.pure(f'mul {type} {quotient}, {divisor}')}")


def _wide(e: Emitter, pairs: list[Pair], by_reciprocal: bool) -> list[Pair]:
    """Most 64-bit indices are small. A thread whose numbers all fit 31 bits divides them as 32-bit ones."""

    def narrow(dividend: str, divisor: str) -> Pair:
        pair = e.resize("i64", dividend, "i32"), e.resize("i64", divisor, "i32")
        quotient, remainder = _signed(e, *pair, False) if by_reciprocal else _plain(e, "udiv", "i32", *pair)
        return e.resize("i32", quotient, "i64"), e.resize("i32", remainder, "i64")

    def divide(are_small: bool) -> list[str]:
        found = [narrow(*pair) if are_small else _plain(e, "sdiv", "i64", *pair) for pair in pairs]
        return [number for pair in found for number in pair]

    all_bits = "0"
    for number in dict.fromkeys(number for pair in pairs for number in pair):
        frozen = e.pure(f"freeze i64 {number}")  # An element that nothing uses may be poison.
        all_bits = e.pure(f"or i64 {all_bits}, {frozen}")
    results = e.either(e.pure(f"icmp ult i64 {all_bits}, {1 << 31}"), ["i64"] * 2 * len(pairs), divide)
    return list(zip(results[::2], results[1::2]))


def _reciprocal(e: Emitter, divisor: str) -> _Reciprocal:
    """A float estimate is right to 20 bits, one correction to within a half, and the sign of what is left decides."""
    size = e.call("i32", "@llvm.abs.i32", ("i32", divisor), ("i1", "false"), pure=True)
    asm, below = Statement(e), e.binary("or", e.binary("sub", size, 1), 1)
    (shift,) = asm.emit(f"bfind.u32 {asm.result('i32')}, {asm.use('i32', below)};", pure=True)
    rounded = _of_floats(e, "fabs.f32", e.cast("sitofp", "i32", divisor, "float"))
    inverse = _of_floats(e, "nvvm.rcp.approx.ftz.f", rounded)
    raised = e.add(e.to_integer("float", inverse), e.binary("shl", shift, _MANTISSA_BITS))
    raised = e.add(raised, (32 << _MANTISSA_BITS) - _SPARE_ULPS)
    estimate = e.cast("fptoui", "float", e.from_integer("float", raised), "i32")
    reached = e.pure(f"mul i64 {e.resize('i32', estimate, 'i64')}, {e.resize('i32', size, 'i64')}")
    (power,) = e.unpack("i64", ["0", e.binary("shl", 1, shift)], 1)
    missing = e.cast("sitofp", "i64", e.pure(f"sub i64 {power}, {reached}"), "float")
    step = _of_floats(e, "fma.f32", missing, inverse, _ROUNDER)
    nearest = e.add(estimate, e.binary("sub", e.to_integer("float", step), _ROUNDER_BITS))
    is_rounded_down = e.compare("sle", e.binary("mul", nearest, size), 0)
    return _Reciprocal(size, shift, e.add(nearest, e.resize("i1", is_rounded_down, "i32")))


def _of_floats(e: Emitter, intrinsic: str, *values: str) -> str:
    return e.call("float", f"@llvm.{intrinsic}", *(("float", value) for value in values), pure=True)
