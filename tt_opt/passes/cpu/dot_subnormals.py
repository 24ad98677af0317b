"""AMX and AVX512-BF16 take subnormal numbers for zero, as operands and as results. This finds where none can occur.

A bf16 has 7 bits after its leading one. So if the least exponents of A and B add up to -112 or more, every product is a
multiple of 2^-126, the least normal f32. So is an accumulator of 2^-103 or more, and then so is every sum.

One test serves a whole chunk. If it fails, each sum is judged by its own row and column.
"""

from math import prod

from tt_opt.dialects import arith, ttc
from tt_opt.ir.core import Value
from tt_opt.ir.types import IntType, i16, i32, i64, pointee
from tt_opt.passes.cpu.lanes import shuffle
from tt_opt.passes.cpu.scalars import Int, Scalars

_BIAS = 127
MIN_FP8_EXPONENT = _BIAS - 17
_MIN_EXPONENT_SUM, _MIN_ACCUMULATOR_EXPONENT = 2 * _BIAS - 112, _BIAS - 103
_STEP_BYTES = 256


def stays_normal(b: Scalars, dot: ttc.Dot, least_of_a: Int, least_of_b: Int) -> Int:
    least = _MIN_ACCUMULATOR_EXPONENT if dot.overwrites else min_exponent(b, dot.acc, 1, 0, 1, prod(dot.shape[:2]))
    return _are_large(b, least_of_a, least_of_b, least)


def _are_large(b: Scalars, of_a: Int, of_b: Int, of_sum: Int) -> Int:
    tests = [b.compare("sgt", least, 0) for least in (of_a, of_b)]
    tests.append(b.compare("sge", b.add(of_a, of_b), _MIN_EXPONENT_SUM))
    return b.all([*tests, b.compare("sge", of_sum, _MIN_ACCUMULATOR_EXPONENT)])


def take_where_flushed(b: Scalars, dot: ttc.Dot, rows: Value, columns: Value, before: Value, exact: Value) -> None:
    """Replace the sums that may have met a subnormal number by those in `exact`. They started as in `before`."""
    body = b.nest(dot.shape[:2], independent=True, cold=True)
    of_a, of_b = (body.load(body.offset(least, index)) for least, index in zip((rows, columns), body.args))
    cell, start, other = (body.cell(buffer, body.args, dot.shape[:2]) for buffer in (dot.acc, before, exact))
    of_sum = _exponent(body, _key(body, body(arith.Bitcast, body.load(start), type=i32)))
    body.store(cell, body.value(body.select(_are_large(body, of_a, of_b, of_sum), body.load(cell), body.load(other))))


def least_of_rows(b: Scalars, start: Value, rows: int, stride: Int, parts: Int, part_size: int) -> Value:
    """A buffer with the `min_exponent` of each."""
    least, each = b.alloc(i32, rows), b.loop(0, rows)
    row = each.offset(start, each.mul(each.resize(each.args[0], i64), stride))
    each.store(each.offset(least, each.args[0]), min_exponent(each, row, 1, 0, parts, part_size))
    return least


def least_of_columns(b: Scalars, panels: Value, columns: int, width: int, panel_size: int, depth: Int) -> Value:
    """The same, for panels of `width` columns, in which a word holds two bf16."""
    least, each = b.alloc(i32, columns), b.loop(0, columns // width)
    panel, vector = each.offset(panels, each.mul(each.args[0], panel_size)), i16.with_shape((2 * width,))
    body = each.loop(0, each.div(depth, 2), 1, [each.value(-1, vector)])
    bits = body(ttc.Load, body.reinterpret(body.offset(panel, body.mul(body.args[0], width)), i16), type=vector)
    (keys,) = body.finish([body(arith.MinUI, body.args[1], _key(body, bits))])
    keys = each(arith.MinUI, *(shuffle(each, range(half, 2 * width, 2), keys) for half in (0, 1)))
    each.create(ttc.Store, each.offset(least, each.mul(each.args[0], width)), _exponent(each, keys))
    return least


def _key(b: Scalars, bits: Value) -> Value:
    """Doubling drops the sign, and taking one away makes a zero the largest of all."""
    return b(arith.SubI, b(arith.AddI, bits, bits), b.value(1, bits.type))


def _exponent(b: Scalars, key: Value) -> Value:
    top = b(arith.ShRUI, key, b.value(key.type.element.bits - 8, key.type))
    return top if top.type.element is i32 else b(arith.ExtUI, top, type=top.type.with_element(i32))


def min_exponent(b: Scalars, start: Value, rows: int, stride: Int, parts: Int, part_size: int) -> Value:
    """At most the biased exponent of any bf16 or f32 that is not zero, in rows of `parts * part_size` numbers."""
    element = IntType(pointee(start.type).bits)
    vector = element.with_shape((min(part_size, _STEP_BYTES // element.element_bytes),))
    each_row = b.loop(0, rows, 1, [b.value(-1, vector)])
    row = each_row.offset(
        each_row.reinterpret(start, element), each_row.mul(each_row.resize(each_row.args[0], i64), stride)
    )
    body = each_row.loop(0, each_row.mul(parts, part_size), vector.size, each_row.args[1:])
    bits = body(ttc.Load, body.offset(row, body.args[0]), type=vector)
    (least,) = each_row.finish(body.finish([body(arith.MinUI, body.args[1], _key(body, bits))]))
    while (size := least.type.size) > 1:
        least = b(arith.MinUI, shuffle(b, range(size // 2), least), shuffle(b, range(size // 2, size), least))
    return _exponent(b, b.extract(least, [0]))
