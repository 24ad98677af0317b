"""Moves, logic, shifts and bit fields."""

import numpy as np

from tt_opt.native import Units, Words, native
from tt_opt.ptxsim.instructions.registry import Formula, decodes, formula
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers, elements
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.special import CLOCKS
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import STORAGE, TYPES, U32, Array, Type, unsigned

_LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
# For each mode of `prmt`, the selector that the two low bits of its last operand choose.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@decodes("mov")
def _mov(op: Modifiers, instruction: Instruction) -> Action:
    target, source = instruction.operands
    if target[0] != "{" != source[0] and source not in CLOCKS:
        return _copy(instruction, op.type)
    parts = max(len(elements(target)), len(elements(source)))
    part = op.type if parts == 1 else TYPES[f"b{op.type.bits // parts}"]
    if target[0] == "{":
        whole, writers = instruction.reader(source, op.type), instruction.writers(target, part)

        def unpack(cta: Cta, active: Threads) -> None:
            for write, values in zip(writers, whole(cta.registers).view(part.dtype).reshape(-1, parts).T.copy()):
                write(cta.registers, values, active)

        return unpack
    write = instruction.writer(target, op.type)
    if source in CLOCKS:
        dtype = op.type.dtype
        return lambda cta, active: write(cta.registers, np.full(active.count, cta.launch.steps).astype(dtype), active)
    readers, storage = instruction.readers(source, part), STORAGE[op.type.bits]

    def pack(cta: Cta, active: Threads) -> None:
        write(cta.registers, np.array([read(cta.registers) for read in readers]).T.ravel().view(storage), active)

    return pack


def _copy(instruction: Instruction, type: Type) -> Action:
    instruction.step.is_copy, (target, source) = True, instruction.operands
    write, read = instruction.writer(target, type), instruction.reader(source, type)
    return lambda cta, active: write(cta.registers, read(cta.registers), active)


@formula("and", "or", "xor")
def _logic(op: Modifiers) -> Formula:
    return Formula(_LOGIC[op.name], [op.type], [op.type, op.type])


@formula("not", "cnot")
def _not(op: Modifiers) -> Formula:
    return Formula(np.invert if op.name == "not" else lambda a: (a == 0).astype(a.dtype), [op.type], [op.type])


@formula("lop3")
def _lop3(op: Modifiers) -> Formula:
    def compute(a: Array, b: Array, c: Array, table: Array) -> Array:
        result = np.zeros_like(a)
        for row in range(8):
            if table[0] >> row & 1:
                result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return Formula(compute, [U32], [U32] * 4)


@formula("shl", "shr")
def _shift(op: Modifiers) -> Formula:
    """NumPy, like PTX, lets an amount past the width shift everything out."""
    ufunc, dtype = np.left_shift if op.name == "shl" else np.right_shift, op.type.dtype
    if dtype in (np.uint32, np.uint64):
        return Formula(ufunc, [op.type], [op.type, U32])
    return Formula(lambda a, amount: ufunc(a, np.minimum(amount, 64).astype(dtype)), [op.type], [op.type, U32])


@formula("shf")
def _funnel_shift(op: Modifiers) -> Formula:
    is_left, wraps = op.require("l|r")[0] == "l", op.require("wrap|clamp")[0] == "wrap"

    def compute(low: Array, high: Array, amount: Array) -> Array:
        amount = amount & 31 if wraps else np.minimum(amount, 32)
        return high << amount | low >> (32 - amount) if is_left else low >> amount | high << (32 - amount)

    return Formula(compute, [U32], [U32] * 3)


def _bit_length(a: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.bitwise_count(a).astype(np.uint32)


@formula("popc")
def _popc(op: Modifiers) -> Formula:
    return Formula(lambda a: np.bitwise_count(a).astype(np.uint32), [U32], [op.type])


@formula("clz")
def _clz(op: Modifiers) -> Formula:
    return Formula(lambda a: a.itemsize * 8 - _bit_length(a), [U32], [op.type])


@formula("bfind")
def _bfind(op: Modifiers) -> Formula:
    as_shift = op.take("shiftamt")

    def compute(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length == 0, length - 1, a.itemsize * 8 - length) if as_shift else length - 1

    return Formula(compute, [U32], [op.type])


@formula("fns")
def _fns(op: Modifiers) -> Formula:
    def find(mask: int, base: int, offset: int) -> int:
        onward = range(base, 32) if offset > 0 else range(base, -1, -1)
        places = onward if offset else [base]
        found = [place for place in places if mask >> place & 1][max(abs(offset) - 1, 0) :]
        return found[0] if found else 0xFFFFFFFF

    def compute(*operands: Array) -> Array:
        return np.array(list(map(find, *(operand.tolist() for operand in operands))), np.uint32)

    return Formula(compute, [U32], [U32, TYPES["u8"], TYPES["s32"]])


@formula("brev")
def _brev(op: Modifiers) -> Formula:
    def compute(a: Array) -> Array:
        return np.packbits(np.unpackbits(a.view(np.uint8)), bitorder="little").view(a.dtype).byteswap()

    return Formula(compute, [op.type], [op.type])


def _ones(count: Array, dtype: np.dtype) -> Array:
    return (dtype.type(1) << count.astype(dtype)) - 1


@formula("bfe")
def _bfe(op: Modifiers) -> Formula:
    bits, is_signed = unsigned(op.type), op.type.is_signed

    def compute(a: Array, start: Array, length: Array) -> Array:
        _extract(a, start, length, bits.bits, is_signed, field := np.empty(len(a), bits.dtype))
        return field

    return Formula(compute, [bits], [bits, U32, U32])


@native
def _extract(a: Units, starts: Words, lengths: Words, bits: int, is_signed: int, fields: Units) -> int:
    for index in range(len(fields)):
        start, length = starts[index] & 255, lengths[index] & 255
        end = start + length - max(start + length - bits, 0)
        fill = 0 - (is_signed and length != 0 and a[index] >> end - 1 & 1)
        if end > start:
            mask = (2 << end - start - 1) - 1
            fill = a[index] >> start & mask | fill ^ fill & mask
        fields[index] = fill
    return 0


@formula("bfi")
def _bfi(op: Modifiers) -> Formula:
    def compute(field: Array, base: Array, start: Array, length: Array) -> Array:
        mask = _ones(length & 255, base.dtype) << (start & 255)
        return base & ~mask | field << (start & 255) & mask

    return Formula(compute, [op.type], [op.type, op.type, U32, U32])


@formula("bmsk")
def _bmsk(op: Modifiers) -> Formula:
    limit = 31 if op.require("wrap|clamp")[0] == "wrap" else 0xFFFFFFFF
    return Formula(lambda start, length: _ones(length & limit, U32.dtype) << (start & limit), [U32], [U32, U32])


@formula("szext")
def _szext(op: Modifiers) -> Formula:
    wraps = op.require("wrap|clamp")[0] == "wrap"

    def compute(a: Array, length: Array) -> Array:
        spare = (32 - (length & 31 if wraps else np.minimum(length, 32))).astype(a.dtype)
        return a << spare >> spare

    return Formula(compute, [op.type], [op.type, U32])


@formula("prmt")
def _prmt(op: Modifiers) -> Formula:
    mode = op.take(*_PERMUTATIONS)

    def compute(low: Array, high: Array, selector: Array) -> Array:
        if mode:
            selector = np.array(_PERMUTATIONS[mode], np.uint32)[selector & 3]
        _permute(low, high, selector, result := np.empty(len(low), np.uint32))
        return result

    return Formula(compute, [U32], [U32] * 3)


@native
def _permute(low: Words, high: Words, selector: Words, result: Words) -> int:
    for index in range(len(result)):
        word = 0
        for position in range(4):
            choice = selector[index] >> 4 * position
            byte = (high[index] << 32 | low[index]) >> 8 * (choice & 7) & 255
            if choice & 8:
                byte = (byte >> 7) * 255
            word |= byte << 8 * position
        result[index] = word
    return 0
