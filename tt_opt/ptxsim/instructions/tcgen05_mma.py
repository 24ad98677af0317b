"""The fifth-generation tensor core's own work: `tcgen05.mma`, `tcgen05.cp`, and the commit that reports their end."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions.bulk_copies import Issuer, by_each_thread, in_rank
from tt_opt.ptxsim.instructions.matrices import Descriptor, accumulate, as_numbers
from tt_opt.ptxsim.instructions.mbarriers import release_with_queue, shared_address, use_mbarrier
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers
from tt_opt.ptxsim.ordering import KNOWN, Accessor, Queue
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.tensor_memory import LANES
from tt_opt.ptxsim.types import PRED, TYPES, U16, U32, U64, Array, Type, split_nibbles

_SWIZZLE_BYTES = {0: 16, 2: 128, 4: 64, 6: 32}
_NARROW_FLOATS = {0: "e4m3", 1: "e5m2", 5: "e2m1"}
_OPERAND_TYPES = {
    "f16": {0: "f16", 1: "bf16"},
    "tf32": {2: "tf32"},
    "i8": {0: "u8", 1: "s8"},
    "f8f6f4": _NARROW_FLOATS,
    "mxf8f6f4": _NARROW_FLOATS,
    "mxf4": {1: "e2m1"},
    "mxf4nvf4": {1: "e2m1"},
}
_ACCUMULATOR_TYPES = {0: "f16", 1: "f32", 2: "s32"}
# For each shape and multicast of `tcgen05.cp`, the source row of each quarter of the lanes.
_COPY_ROWS = {
    ("128", None): (0, 32, 64, 96),
    ("64", "warpx2::02_13"): (0, 32, 0, 32),
    ("64", "warpx2::01_23"): (0, 0, 32, 32),
    ("32", "warpx4"): (0, 0, 0, 0),
}


class _Operand(NamedTuple):
    type: Type
    sign: int
    is_mn_major: bool
    is_padded: bool  # Sixteen 4-bit elements, then 8 unused bytes.
    first_scale: int


class _Problem(NamedTuple):
    """An instruction descriptor, read."""

    rows: int
    columns: int
    result: Type
    saturates: bool
    a: _Operand
    b: _Operand
    scale_type: Type


def _problem(bits: int, kind: str, ctas: int) -> _Problem:
    is_scaled, names = kind.startswith("mx"), _OPERAND_TYPES[kind]
    rows, columns = (bits >> 27 & 3) << 7 if is_scaled else (bits >> 24 & 31) << 4, (bits >> 17 & 63) << 3
    a, b, result = names.get(bits >> 7 & 7), names.get(bits >> 10 & 7), _ACCUMULATOR_TYPES.get(bits >> 4 & 3)
    result = "f32" if is_scaled else result
    if bits & 4 or not (a and b and result) or (result == "s32") != (kind == "i8"):
        raise Fault("unsupported", f"the instruction descriptor {bits:#x} is sparse, 6-bit or not one for kind::{kind}")
    if rows // ctas not in (64, 128) or not 8 <= columns <= 256 or columns % (8 * ctas):
        raise Fault("invalid", f"tcgen05.mma.cta_group::{ctas} has no shape with M = {rows} and N = {columns}")
    left, right = (
        _Operand(
            TYPES[name],
            -1 if bits >> (13 + side) & 1 else 1,
            bool(bits >> (15 + side) & 1),
            name == "e2m1" and kind.endswith("f8f6f4"),
            bits >> (4 if side else 29) & 3,
        )
        for side, name in enumerate((a, b))
    )
    scale_type = TYPES["ue8m0" if bits >> 23 & 1 else "e4m3"]
    return _Problem(rows, columns, TYPES[result], bool(bits & 8), left, right, scale_type)


def _descriptor(bits: int, rank: int, issuer: Issuer) -> Descriptor:
    if bits >> 46 & 7 != 1 or bits >> 52 & 1 or bits >> 61 not in _SWIZZLE_BYTES:
        raise Fault("unsupported", f"the matrix descriptor {bits:#x} lacks its fixed bits, or has an unknown mode")
    return Descriptor(bits, _SWIZZLE_BYTES[bits >> 61], rank, issuer.thread)


def _group(op: Modifiers) -> int:
    return int(op.require("cta_group::([12])")[1])


def _members(issuer: Issuer, size: int) -> list[Cta]:
    ctas = issuer.cta.cluster.ctas[issuer.cta.rank // size * size :][:size]
    if len(ctas) != size:
        raise Fault("invalid", "cta_group::2 is used in a CTA that has no peer")
    return ctas


def _in_pipeline(issuer: Issuer) -> tuple[Accessor, Accessor]:
    """The accessors for shared and for tensor memory. A thread's operations follow one another in the pipeline."""
    who = issuer.enqueue(Queue.TENSOR_CORE)
    who.knowledge[0, KNOWN, who.agent] = who.clocks[0]
    return who, replace(who, is_async_proxy=False)


def _numbers(data: Array, operand: _Operand) -> Array:
    data = split_nibbles(data.view(np.uint8)) if operand.type.name == "e2m1" else data
    return as_numbers(data, operand.type) * operand.sign


def _from_shared(descriptor: Descriptor, cta: Cta, who: Accessor, rows: int, operand: _Operand) -> Array:
    if operand.is_mn_major and operand.type.name in ("e2m1", "tf32"):
        raise Fault("unsupported", f"a transposed {operand.type.name} operand")
    if operand.is_padded:
        return _numbers(descriptor.read_k_major(cta, who, rows, used_bytes=8), operand)
    return _numbers(descriptor.read(cta, who, rows, operand.type.bits // 8, operand.is_mn_major), operand)


def _cells(cta: Cta, address: int, lanes: Array, columns: Array) -> Array:
    return cta.tensor_memory.cells((address >> 16) + lanes, (address & 0xFFFF) + columns)


def _scales(cta: Cta, who: Accessor, address: int, rows: int, problem: _Problem, first: int, count: int) -> Array:
    """[row, block of K]. Every 32 rows take a column, which each quarter of the lanes has a copy of."""
    row = np.arange(rows)
    copies = cta.tensor_memory.checked.read(
        _cells(cta, address, np.arange(0, LANES, 32)[:, None] + row % 32, row // 32), who
    )
    scales = copies.view(np.uint8).reshape(4, rows, 4)[:, :, first : first + count]
    if first + count > 4 or np.count_nonzero(scales != scales[0]):
        raise Fault("invalid", "the scale factors are not the same in each quarter of the lanes, or pass their column")
    return scales[0].view(problem.scale_type.dtype).astype(np.float64)


@decodes("tcgen05.mma")
def _mma(op: Modifiers, instruction: Instruction) -> Action:
    group, kind = _group(op), op.require(f"kind::({'|'.join(_OPERAND_TYPES)})")[1]
    is_scaled, vector = op.take("block_scale"), op.take_matching(r"scale_vec::([124])X|block(16|32)")
    depth = 64 if kind.startswith("mxf4") else 32
    blocks = int(vector[1] or depth // int(vector[2])) if vector else depth // 32
    op.take_matching(r"collector::a::\w+")
    target, a_operand, b_operand, shape, *rest = instruction.operands
    a_in_tmem, accumulator = a_operand[0] == "[", instruction.address(target)
    a = instruction.address(a_operand) if a_in_tmem else instruction.reader(a_operand, U64)
    b, descriptor = instruction.reader(b_operand, U64), instruction.reader(shape, U32)
    scales = [instruction.address(rest.pop(0)) for _ in range(2 if is_scaled else 0)]
    disabled_lanes = instruction.readers(rest.pop(0), U32) if rest[0][0] == "{" else []
    keeps, halvings = instruction.reader(rest[0], PRED), instruction.integer(rest[1]) if rest[1:] else 0

    def issue(issuer: Issuer) -> None:
        if any(issuer(mask) for mask in disabled_lanes):
            raise Fault("unsupported", "tcgen05.mma with disabled output lanes")
        problem, ctas = _problem(issuer(descriptor), kind, group), _members(issuer, group)
        in_shared, in_tmem = _in_pipeline(issuer)
        rows, share = problem.rows // group, problem.columns // group
        lanes, columns = _accumulator_places(rows, problem.columns, group)
        halves = [_descriptor(issuer(b), cta.rank, issuer) for cta in ctas]
        right = np.concatenate([_from_shared(half, issuer.cta, in_shared, share, problem.b) for half in halves])
        for cta in ctas:
            memory, rhs = cta.tensor_memory.checked, right
            if a_in_tmem and not problem.a.is_padded:
                lhs = _numbers(memory.read(_cells(cta, issuer(a), lanes[:, :1], np.arange(8)), in_tmem), problem.a)
            elif a_in_tmem:
                raise Fault("unsupported", "a padded 4-bit operand in tensor memory")
            else:
                lhs = _from_shared(_descriptor(issuer(a), cta.rank, issuer), issuer.cta, in_shared, rows, problem.a)
            if scales:
                lhs, rhs = (
                    x
                    * _scales(cta, in_tmem, issuer(at), len(x), problem, side.first_scale, blocks).repeat(
                        depth // blocks, 1
                    )
                    for x, at, side in zip((lhs, rhs), scales, (problem.a, problem.b))
                )
            cells, addend, result = _cells(cta, issuer(accumulator), lanes, columns), None, problem.result
            if issuer(keeps):
                old = memory.read(cells, in_tmem)
                addend = (old.astype(np.uint16) if result.bits == 16 else old).view(result.dtype)
                addend = addend * 0.5**halvings if halvings else addend
            total = accumulate(lhs @ rhs.T, addend, result, problem.saturates)
            memory.write(cells, total.view(f"u{total.itemsize}").astype(np.uint32), in_tmem, always_changes=True)

    return by_each_thread(issue)


def _accumulator_places(rows: int, columns: int, group: int) -> tuple[Array, Array]:
    """The lane and the column of each element of a CTA's part of the accumulator."""
    row, column = np.ogrid[:rows, :columns]
    if rows == LANES:
        return row, column
    if group == 1:
        return row // 16 * 32 + row % 16, column
    return row + column // (columns // 2) * 64, column % (columns // 2)


@decodes("tcgen05.cp")
def _copy(op: Modifiers, instruction: Instruction) -> Action:
    group, (rows, bits) = _group(op), op.require(r"(128|64|32)x(128|256)b").groups()
    starts = _COPY_ROWS[rows, op.take("warpx2::02_13", "warpx2::01_23", "warpx4")]
    source_rows = (np.array(starts)[:, None] + np.arange(32)).ravel()
    target, source = instruction.address(instruction.operands[0]), instruction.reader(instruction.operands[1], U64)

    def issue(issuer: Issuer) -> None:
        in_shared, in_tmem = _in_pipeline(issuer)
        for cta in _members(issuer, group):
            descriptor = _descriptor(issuer(source), cta.rank, issuer)
            words = descriptor.read_k_major(issuer.cta, in_shared, int(rows), int(bits) // 128).view(np.uint32)
            cells = _cells(cta, issuer(target), np.arange(LANES)[:, None], np.arange(words.shape[1]))
            cta.tensor_memory.checked.write(cells, words[source_rows], in_tmem)

    return by_each_thread(issue)


@decodes("tcgen05.commit")
def _commit(op: Modifiers, instruction: Instruction) -> Action:
    _group(op)
    op.expect("mbarrier::arrive::one")
    op.ignore("shared::cluster")
    address = shared_address(instruction, instruction.operands[0])
    mask = instruction.reader(instruction.operands[1], U16) if op.take("multicast::cluster") else None

    def issue(issuer: Issuer) -> None:
        named = issuer(address)
        places = [int(in_rank(named, rank)) for rank in issuer.ranks_in(issuer(mask))] if mask else [named]
        barriers = [use_mbarrier(issuer.cta, issuer.threads, place) for place in places]
        released = release_with_queue(issuer.cta, issuer.threads, Queue.TENSOR_CORE)
        for barrier in barriers:
            barrier.collect(released)
            barrier.arrive(1)

    return by_each_thread(issue)
