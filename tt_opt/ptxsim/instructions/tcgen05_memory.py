"""Tensor memory: allocation, loads and stores by warps, and their waits."""

from functools import cache

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions.barriers import no_effect
from tt_opt.ptxsim.instructions.mbarriers import SHARED_SPACES, shared_address
from tt_opt.ptxsim.instructions.mma import gather
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.instructions.warp import converges, require_whole
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers
from tt_opt.ptxsim.ordering import Queue
from tt_opt.ptxsim.program import Action, Wait
from tt_opt.ptxsim.threads import WARP, Threads
from tt_opt.ptxsim.types import U32, Array

_REGISTERS_PER_REPEAT = {"32x32b": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4, "16x32bx2": 1}


def _begin(op: Modifiers, instruction: Instruction) -> None:
    op.expect("sync", "aligned")
    op.ignore("cta_group::1", "cta_group::2")
    converges(instruction)


def _only_warp(cta: Cta, active: Threads) -> int:
    require_whole(active)
    if len(active.warps) != 1:
        raise Fault("invalid", f"{len(active.warps)} warps execute an instruction that is for a single warp")
    return int(cta.warps(active)[0])


@decodes("tcgen05.alloc")
def _alloc(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)
    op.ignore(*SHARED_SPACES)
    address = shared_address(instruction, instruction.operands[0])
    size = instruction.reader(instruction.operands[1], U32)
    instruction.accesses_shared(4)

    def run(cta: Cta, active: Threads) -> Wait | None:
        _only_warp(cta, active)
        first = active.ids[:1]
        columns = int(size(cta.registers)[first[0]])
        start = cta.tensor_memory.allocate(columns, cta.pc)
        if start is None:
            return Wait(active, lambda: f"{columns} free columns of tensor memory")
        cta.shared.write(first, address(cta.registers)[first], np.array([start], np.uint32), cta.warp_accessor(active))
        return None

    return run


@decodes("tcgen05.dealloc")
def _dealloc(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)
    readers = [instruction.reader(operand, U32) for operand in instruction.operands]

    def run(cta: Cta, active: Threads) -> None:
        address, columns = (int(read(cta.registers)[active.ids[0]]) for read in readers)
        cta.tensor_memory.free(address, columns, _only_warp(cta, active))

    return run


@decodes("tcgen05.relinquish_alloc_permit")
def _relinquish(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)

    def run(cta: Cta, active: Threads) -> None:
        cta.tensor_memory.may_allocate = False

    return run


@cache
def _places(shape: str, registers: int) -> tuple[Array, Array]:
    """The lane and the column of each [thread, register] of a warp."""
    thread, register = np.ogrid[:WARP, :registers]
    lanes, columns = {
        "32x32b": (thread, register),
        "16x32bx2": (thread % 16, register),
        "16x64b": (thread // 4 + thread % 2 * 8, thread // 2 % 2 + register * 2),
        "16x128b": (thread // 4 + register % 2 * 8, thread % 4 + register // 2 * 4),
        "16x256b": (thread // 4 + register // 2 % 2 * 8, thread % 4 * 2 + register % 2 + register // 4 * 8),
    }[shape]
    return np.broadcast_to(lanes, (WARP, registers)), np.broadcast_to(columns, (WARP, registers))


@decodes("tcgen05.ld", "tcgen05.st")
def _load_or_store(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)
    is_load, shape = op.name == "tcgen05.ld", op.require("|".join(_REGISTERS_PER_REPEAT))[0]
    count = int(op.require(r"x(\d+)")[1]) * _REGISTERS_PER_REPEAT[shape]
    halves = op.take("pack::16b" if is_load else "unpack::16b")  # Each half of a register has a column to itself.
    values, place, *split = instruction.operands if is_load else [instruction.operands[-1], *instruction.operands[:-1]]
    address = instruction.address(place)
    writers, readers = (instruction.writers(values, U32), []) if is_load else ([], instruction.readers(values, U32))
    if len(writers or readers) != count or len(split) != (shape == "16x32bx2"):
        raise Fault("invalid", f"this needs {count} registers, and an offset only for the shape 16x32bx2")
    lanes, columns = _places(shape, count)
    if halves:
        lanes, columns = lanes.repeat(2, 1), columns.repeat(2, 1) * 2 + np.arange(2 * count) % 2
    if split:
        columns = columns + (np.arange(WARP)[:, None] >= 16) * instruction.integer(split[0])

    def run(cta: Cta, active: Threads) -> None:
        require_whole(active)
        starts = active.pick(address(cta.registers)).reshape(-1, WARP, 1)
        rows = (starts >> 16) + lanes
        wrong = (rows >> 5 != active.warps[:, None, None] % 4).any((1, 2)) | (starts != starts[:, :1]).any((1, 2))
        if wrong.any():
            warp, start = active.warps[wrong][0], starts[wrong][0, 0, 0]
            rule = f"all its threads must name one address, in lanes {warp % 4 * 32} to {warp % 4 * 32 + 31}"
            raise Fault("out-of-bounds", f"warp {warp} accesses tensor memory at {start:#x}; {rule}")
        memory = cta.tensor_memory
        cells = memory.cells(rows, (starts & 0xFFFF) + columns).reshape(active.count, -1)
        queue = Queue.TMEM_LOADS if is_load else Queue.TMEM_STORES
        who = cta.ordering.enqueue_each(queue, cta.warps(active), cta.slots(active.slots), cta.pc)
        if is_load:
            data = memory.checked.read(cells, who)
            for write, register in zip(writers, (data.astype(np.uint16).view(np.uint32) if halves else data).T.copy()):
                write(cta.registers, register, active)
        else:
            data = gather(readers, cta, active).T.copy()
            memory.checked.write(cells, data.view(np.uint16).astype(np.uint32) if halves else data, who)

    return run


@decodes("tcgen05.wait::ld", "tcgen05.wait::st")
def _wait(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)
    queue = Queue.TMEM_LOADS if op.name.endswith("ld") else Queue.TMEM_STORES
    return lambda cta, active: cta.ordering.wait_all(queue, cta.warps(active))


@decodes("tcgen05.fence::before_thread_sync", "tcgen05.fence::after_thread_sync")
def _fence(op: Modifiers, instruction: Instruction) -> Action:
    return no_effect
