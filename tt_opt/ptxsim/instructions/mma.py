"""The matrix instructions of a warp: `mma.sync`, `ldmatrix`, `stmatrix` and `movmatrix`."""

from functools import cache

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions.matrices import accumulate, as_numbers, left_matrix, to_fragments
from tt_opt.ptxsim.instructions.mbarriers import SHARED_SPACES, shared_address
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.instructions.warp import converges, require_whole
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers, Reader
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.threads import WARP, Threads
from tt_opt.ptxsim.types import TYPES, U32, Array, Type

_ROW_BYTES = 16


def register_type(element: Type) -> Type:
    """Elements narrower than a register are packed in one."""
    packed = TYPES["f16x2"] if element.name == "f16" else U32
    return element if element.bits >= 32 else packed


def gather(readers: list[Reader], cta: Cta, threads: Threads) -> Array:
    """[register, thread × element]"""
    values = np.array([read(cta.registers) for read in readers])
    if threads.is_all:
        return values
    return values.reshape(len(readers), len(threads.mask), -1).take(threads.ids, 1).reshape(len(readers), -1)


@decodes("mma.sync")
def _mma(op: Modifiers, instruction: Instruction) -> Action:
    rows, depth = map(int, op.require(r"m(8|16)n8k(\d+)").groups())
    op.expect("aligned", "row", "col")
    saturates, (result, left, right, addend) = bool(op.take("satfinite")), op.types
    writers = instruction.writers(instruction.operands[0], register_type(result))
    a, b, c = (
        instruction.readers(name, register_type(type)) for name, type in zip(instruction.operands[1:], op.types[1:])
    )
    width = max(32 // left.bits, 1)
    if (len(a), len(b)) != (rows * depth // (WARP * width), 8 * depth // (WARP * width)) or result is not addend:
        raise Fault("unsupported", "this shape of mma, or the wrong number of registers for it")
    converges(instruction)

    def run(cta: Cta, active: Threads) -> None:
        require_whole(active)
        lhs = left_matrix(as_numbers(gather(a, cta, active), left).reshape(len(a), -1, 8, 4, width), rows // 8)
        rhs = left_matrix(as_numbers(gather(b, cta, active), right).reshape(len(b), -1, 8, 4, width), 1)
        product = lhs @ rhs.transpose(0, 2, 1)
        fragments = to_fragments(product, len(c), result.bits == 16)
        for write, values in zip(writers, accumulate(fragments, gather(c, cta, active), result, saturates)):
            write(cta.registers, values, active)

    return run


@decodes("ldmatrix", "stmatrix")
def _move_matrices(op: Modifiers, instruction: Instruction) -> Action:
    """Each of the first lanes names a row of 16 bytes, and a group of four lanes holds a row."""
    op.expect("sync", "aligned")
    op.ignore(*SHARED_SPACES)
    is_load, count, transposes = op.name == "ldmatrix", int(op.require("x([124])")[1]), op.take("trans")
    shape_of_bytes = "m16n16" if is_load else "m16n8"
    shape = op.require("m8n8" if op.type.bits == 16 else shape_of_bytes)[0]
    values, place = instruction.operands if is_load else instruction.operands[::-1]
    address, rows = shared_address(instruction, place), count * (16 if shape == "m16n16" else 8)
    order = _byte_order(shape, bool(transposes), rows)
    writers, readers = (instruction.writers(values, U32), []) if is_load else ([], instruction.readers(values, U32))
    if len(writers or readers) != rows // 8:
        raise Fault("invalid", f"this needs {rows // 8} registers")
    converges(instruction)

    def run(cta: Cta, active: Threads) -> None:
        require_whole(active)
        lanes = active if rows == WARP else active.where(_first_lanes(rows, len(active.mask)))
        addresses, who = lanes.pick(address(cta.registers)), cta.accessor(lanes, as_warps=True)
        cta.count_banks(lanes.ids, addresses, _ROW_BYTES)
        if is_load:
            data = cta.shared.read(lanes.ids, addresses, _ROW_BYTES, who).view(np.uint8).reshape(-1, len(order))
            words = (data.take(order, 1) if transposes else data).view(np.uint32).reshape(len(data), -1, WARP)
            for write, register in zip(writers, words.transpose(1, 0, 2).copy()):
                write(cta.registers, register.reshape(-1), active)
        else:
            words = gather(readers, cta, active).reshape(len(readers), -1, WARP).transpose(1, 0, 2).copy()
            data = words.view(np.uint8).reshape(len(words), -1)
            cta.shared.write(lanes.ids, addresses, data.take(order.argsort(), 1) if transposes else data, who)

    return run


@cache
def _first_lanes(count: int, threads: int) -> Array:
    return np.arange(threads) % WARP < count


@cache
def _byte_order(shape: str, transposes: bool, rows: int) -> Array:
    """For each byte of a warp's registers, [register, lane, byte], its place among the rows in memory."""
    if shape != "m8n8" and not transposes:
        raise Fault("invalid", f"the shape {shape} needs .trans")
    register, group, lane, byte = np.ogrid[: rows // 8, :8, :4, :4]
    if shape == "m16n16":
        row, column = register // 2 * 16 + lane * 4 + register % 2 * 2 + byte % 2, group + byte // 2 * 8
    elif shape == "m16n8":
        row, column = register * 8 + lane * 2 + byte % 2, group + byte // 2 * 8
    else:
        row, column = register * 8 + lane * 2 + byte // 2, group * 2 + byte % 2
    return (row * _ROW_BYTES + column).ravel()


@decodes("movmatrix")
def _movmatrix(op: Modifiers, instruction: Instruction) -> Action:
    op.expect("sync", "aligned", "m8n8", "trans")
    write, read = instruction.writer(instruction.operands[0], U32), instruction.reader(instruction.operands[1], U32)
    converges(instruction)

    def run(cta: Cta, active: Threads) -> None:
        require_whole(active)
        write(cta.registers, read(cta.registers).view(np.uint16).reshape(-1, 8, 8).transpose(0, 2, 1).ravel(), active)

    return run
