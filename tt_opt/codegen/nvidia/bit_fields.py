"""Turning the bit fields of quantised weights into 16-bit floats, two to an instruction.

    float((word >> shift & 15) - zero)     =>     (1024 | field) - (1024 + zero)

A field that is put into the mantissa of a power of two, at the place that counts ones, adds itself to that power. So
no field is isolated or converted by itself. Only the last subtraction can round, as the conversion would have.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tt_opt.analysis.integers.bounds import Bounds, fitted
from tt_opt.analysis.integers.floats import whole_number_bounds
from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.gpu.words import Index
from tt_opt.codegen.llvm.spelling import constant
from tt_opt.codegen.nvidia.pairs import MASK_THEN_FLIP, by_table, narrow_in_pairs
from tt_opt.dialects import arith, ttg
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import FloatType, Type, bf16, f4e2m1, f8e4m3, f8e5m2, f16

_BOTH_HALVES = 0x10001  # Times this, 16 bits fill a word twice.
_RESIZING = (arith.ExtSI, arith.ExtUI, arith.TruncI)


class _Field(NamedTuple):
    """Each element is `bits` bits of an element of `source`."""

    source: Value
    start: Value | int
    bits: int
    is_signed: bool


def convert(e: Emitter, op: Op) -> Values | None:
    """A conversion from integers, or a difference of floats that begins with one. None if there is no field in it."""
    type = op.result.type
    if type.element not in (f16, bf16) or e.count(type) < 2 or (type.element is bf16 and not e.gpu.has_packed_floats):
        return None
    cast = op.lhs.op if isinstance(op, arith.SubF) else op
    if not isinstance(cast, arith.SIToFP | arith.UIToFP):
        return None
    assert isinstance(type.element, FloatType)
    for number, zero in [(cast.src, op.rhs)] if isinstance(op, arith.SubF) else _as_differences(cast):
        field, bounds = _field_of(e, number, isinstance(cast, arith.SIToFP)), _bounds(e, zero)
        if not (field and bounds and _has_room(field, bounds, type.element)):
            continue
        if number is cast.src or not _may_wrap(field, bounds, number.type):
            return e.unpack(e.spell(type), _differences(e, field, zero, type.element), e.count(type))
    return None


def _as_differences(cast: arith.SIToFP | arith.UIToFP) -> Iterator[tuple[Value, Value | int]]:
    """Ways to read what it converts as a number minus a zero point, the best first."""
    op = cast.src.op
    if isinstance(cast, arith.SIToFP) and isinstance(op, arith.SubI):
        yield op.lhs, op.rhs
    if isinstance(cast, arith.SIToFP) and isinstance(op, arith.AddI) and (addend := arith.constant_value(op.rhs)):
        yield op.lhs, -addend
    yield cast.src, 0


def _has_room(field: _Field, zero: Bounds, element: FloatType) -> bool:
    """Whether the sum of the power and the zero point is exact."""
    limit = 64 if element is bf16 and field.bits < 8 else 256
    return -limit // 2 <= zero.low and zero.high <= limit


def _may_wrap(field: _Field, zero: Bounds, type: Type) -> bool:
    low = -(1 << field.bits - 1) if field.is_signed else 0
    difference = Bounds(low - zero.high, low + (1 << field.bits) - 1 - zero.low)
    return fitted(type, *difference) != difference


def _bounds(e: Emitter, zero: Value | int) -> Bounds | None:
    if isinstance(zero, int):
        return Bounds(zero, zero)
    return whole_number_bounds(zero, lambda value: e.axis[value].bounds)


def _field_of(e: Emitter, value: Value, is_signed: bool) -> _Field | None:
    """The field that `value` equals, if its bits are read with or without a sign."""
    op, width = value.op, value.type.element.bits
    field = None
    if isinstance(op, arith.ExtUI) or (isinstance(op, arith.ExtSI) and is_signed):
        field = _field_of(e, op.src, isinstance(op, arith.ExtSI))
    elif isinstance(op, arith.TruncI):
        field = _field_of(e, op.src, is_signed)
        field = field if field and field.bits < width else None
    elif isinstance(op, arith.AndI):
        mask = arith.constant_value(op.rhs) or 0
        field = _low_bits(e, op.lhs, mask.bit_length()) if mask > 0 and not mask & mask + 1 else None
    elif isinstance(op, arith.ShRUI) or (isinstance(op, arith.ShRSI) and is_signed):
        field = _high_bits(op)
    if field and field.bits <= 8 and field.source.type.element.bits in (8, 16, 32):
        return field
    if width != 8:
        return None
    low, high = e.axis[value].bounds
    if low >= 0:
        return _Field(value, 0, max(high.bit_length(), 1), False)
    return _Field(value, 0, max(high, ~low).bit_length() + 1 if is_signed else 8, is_signed)


def _low_bits(e: Emitter, value: Value, bits: int) -> _Field:
    value = _same_low_bits(value, bits)
    if isinstance(value.op, arith.ShRSI | arith.ShRUI):
        start, known = value.op.rhs, e.axis[value.op.rhs].tight_bounds
        if known.low >= 0 and known.high + bits <= value.type.element.bits:  # No bit that was shifted in counts.
            source = _same_low_bits(value.op.lhs, known.high + bits)
            return _Field(source, known.low if known.low == known.high else start, bits, False)
    return _Field(value, 0, bits, False)


def _same_low_bits(value: Value, bits: int) -> Value:
    while isinstance(value.op, _RESIZING) and bits <= value.op.src.type.element.bits <= 32:
        value = value.op.src
    return value


def _high_bits(op: arith.ShRSI | arith.ShRUI) -> _Field | None:
    """`x >> 4`, and `x << 4 >> 4` for a field below the top."""
    source, right, left = op.lhs, arith.constant_value(op.rhs), 0
    if isinstance(source.op, arith.ShLI) and (amount := arith.constant_value(source.op.rhs)) is not None:
        source, left = source.op.lhs, amount
    width = source.type.element.bits
    if right is None or not (0 <= left <= right and 0 < right < width):
        return None
    return _Field(source, right - left, width - right, isinstance(op, arith.ShRSI))


def _differences(e: Emitter, field: _Field, zero: Value | int, element: FloatType) -> Values:
    """A word for each pair of elements."""
    power = (element.bias + element.mantissa_bits) << element.mantissa_bits
    top, ones = 1 << field.bits - 1, (1 << field.bits) - 1
    pairs = _field_pairs(e, field, may_stay=element is f16)
    words = []
    for (pair, low, high), point in zip(pairs, _zero_points(e, zero, element, len(pairs))):
        if field.bits > element.mantissa_bits:
            words.append(_byte_minus_zero(e, pair, field.is_signed, point))
            continue
        # A field that stays further up needs a smaller power. With its sign flipped, a signed one is larger by `top`.
        unit = e.add(e.binary("shl", 1, low), e.binary("shl", 1 << 16, high))
        lowered = e.times(e.add(low, e.times(high, 1 << 16)), 1 << element.mantissa_bits)
        base = e.add(e.binary("sub", power * _BOTH_HALVES, lowered), e.times(unit, top * field.is_signed))
        raised = by_table(e, MASK_THEN_FLIP, pair, e.times(unit, ones), base)
        words.append(_in_halves(e, "fsub", element, raised, _in_halves(e, "fadd", element, base, point)))
    return words


def _byte_minus_zero(e: Emitter, pair: str, is_signed: bool, point: str) -> str:
    """A bf16 holds seven of the bits. The eighth lands in the exponent of a second number, which is 128 or 256."""
    raised = by_table(e, MASK_THEN_FLIP, pair, str(0x7F * _BOTH_HALVES), str(0x4300 * _BOTH_HALVES))
    flipped = str((0x4300 if is_signed else 0x4380) * _BOTH_HALVES)
    signed = _in_halves(e, "fsub", bf16, raised, by_table(e, MASK_THEN_FLIP, pair, str(0x80 * _BOTH_HALVES), flipped))
    if not is_signed:  # It has come out 128 too low.
        point = _in_halves(e, "fsub", bf16, point, str(0x4300 * _BOTH_HALVES))
    return _in_halves(e, "fsub", bf16, signed, point)


def _zero_points(e: Emitter, zero: Value | int, element: FloatType, count: int) -> Values:
    type = e.spell(element)
    if isinstance(zero, int):
        return e.pack(type, [constant(float(zero), element)] * 2) * count
    if zero.type.element.is_float:
        return e.pack(type, e[zero])
    return e.pack(type, narrow_in_pairs(e, type, [e.cast("sitofp", e.spell(zero.type), x, "float") for x in e[zero]]))


def _field_pairs(e: Emitter, field: _Field, may_stay: bool) -> list[tuple[str, str, str]]:
    """Words with a field in the low byte of each half, and the bits at which the two start there."""
    type, sources = e.spell(field.source.type), e[field.source]
    if isinstance(field.start, int):
        starts, in_one_byte = [str(field.start)] * len(sources), field.start % 8 + field.bits <= 8
    else:
        starts = [e.resize(e.spell(field.start.type), start, "i32") for start in e[field.start]]
        in_one_byte = min(e.axis[field.start].element_divisibility, 8) >= field.bits
    pairs = []
    for at in range(0, len(sources), 2):
        if sources[at] == sources[at + 1] and e.is_lone_byte(type, sources[at]):
            pairs.append((_twice(e, sources[at], starts[at], starts[at + 1]), "0", "0"))
            continue
        words, indices, rests = [], [], []
        for source, start in zip(sources[at : at + 2], starts[at : at + 2]):
            word, byte = e.place_in_word(type, source)
            words.append(word)
            indices.append(e.add(e.binary("lshr", start, 3) if in_one_byte else 0, byte))
            rests.append(e.binary("and", start, 7) if in_one_byte else start)
        if in_one_byte and may_stay:
            pairs.append((_bytes_side_by_side(e, words, indices), rests[0], rests[1]))
        elif in_one_byte and rests[0] == rests[1]:
            pairs.append((e.binary("lshr", _bytes_side_by_side(e, words, indices), rests[0]), "0", "0"))
        else:
            shifted = [e.binary("lshr", word, rest) for word, rest in zip(words, rests)]
            pairs.append((_bytes_side_by_side(e, shifted, indices), "0", "0"))
    return pairs


def _twice(e: Emitter, byte: str, low: Index, high: Index) -> str:
    """The byte from bit `low` on in one half, and from bit `high` on in the other. The copies do not meet."""
    factor = e.add(e.binary("shl", 1, e.binary("sub", e.add(low, 16), high)), 1)
    return e.binary("lshr", e.binary("mul", e.resize("i8", byte, "i32"), factor), low)


def _bytes_side_by_side(e: Emitter, words: Sequence[str], indices: Sequence[Index]) -> str:
    """A byte of each word, in the two halves. Above each comes its top bit, eight times."""
    selector = e.add(e.add(e.times(indices[0], 0x11), e.times(indices[1], 0x1100)), 0xC480)
    return e.call("i32", "@llvm.nvvm.prmt", *(("i32", operand) for operand in (*words, selector)), pure=True)


def _nibbles_side_by_side(e: Emitter, byte: str) -> str:
    """With zeros above each."""
    if e.is_lone_byte("i8", byte):
        return e.binary("and", _twice(e, byte, 0, 4), 0xF * _BOTH_HALVES)
    word, index = e.place_in_word("i8", byte)
    nibbles = [e.binary("and", part, 0x0F0F0F0F) for part in (word, e.binary("lshr", word, 4))]
    return _bytes_side_by_side(e, nibbles, (index, index))


def _in_halves(e: Emitter, name: str, element: Type, lhs: str, rhs: str) -> str:
    pair = f"<2 x {e.spell(element)}>"
    operands = ", ".join(e.cast("bitcast", "i32", word, pair) for word in (lhs, rhs))
    return e.cast("bitcast", pair, e.pure(f"{name} {pair} {operands}"), "i32")


def widen_fp8(e: Emitter, source: Type, values: Values) -> Values:
    """To f16, for a chip without that instruction. An e5m2 is the upper half of its f16."""
    words = []
    for at in range(0, len(values), 2):
        sources, indices = zip(*(e.place_in_word("i8", value) for value in (values[at : at + 2] * 2)[:2]))
        pair = _bytes_side_by_side(e, sources, indices)
        words.append(_masked(e, pair, 8, 0xFF00) if source is f8e5m2 else _widen_e4m3(e, pair))
    return e.unpack("half", words, len(values))


def _widen_e4m3(e: Emitter, pair: str) -> str:
    """Its bits, read as an f16, differ by a factor. Adding 1 carries into the exponent's top bit only for a NaN."""
    bits = _masked(e, pair, 7, 0xBF80)
    with_nans = by_table(e, MASK_THEN_FLIP, e.add(bits, 0x80 * _BOTH_HALVES), str(0x4000 * _BOTH_HALVES), bits)
    factor = e.pack("half", [constant(2.0 ** (f16.bias - f8e4m3.bias), f16)] * 2)[0]
    return _in_halves(e, "fmul", f16, with_nans, factor)


def _masked(e: Emitter, pair: str, shift: int, mask: int) -> str:
    return e.binary("and", e.binary("shl", pair, shift), mask * _BOTH_HALVES)


def widen_fp4(e: Emitter, op: ttg.Fp4ToFp, packed: Values) -> Values | None:
    """As on every GPU, but for both numbers of a byte at once."""
    element, layout = op.result.type.element, e.layout(op.result.type)
    assert isinstance(element, FloatType)
    is_paired = layout.register[:1] == tuple(layout.steps_along(op.axis)[:1])
    if not (is_paired and element in (f16, bf16) and e.gpu.has_packed_floats):
        return None
    type, place = e.spell(element), element.mantissa_bits - 1
    scale = e.pack(type, [constant(2.0 ** (element.bias - f4e2m1.bias), element)] * 2)[0]
    words = []
    for value in packed[::2]:
        pair = _nibbles_side_by_side(e, value)
        if element is bf16:  # The copy for the magnitude and that for the sign do not meet, so a product makes both.
            copies = e.times(pair, 1 << place | 1 << 12)
        else:
            copies = e.binary("or", e.binary("shl", pair, place), e.binary("shl", pair, 12))
        bits = e.binary("and", copies, (7 << place | 0x8000) * _BOTH_HALVES)
        words.append(_in_halves(e, "fmul", element, bits, scale))
    return e.unpack(type, words, 2 * len(words))
