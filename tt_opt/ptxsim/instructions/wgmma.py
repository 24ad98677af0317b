"""The asynchronous matrix instructions of a warpgroup."""

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.flights import Flight
from tt_opt.ptxsim.instructions.matrices import Descriptor, accumulate, as_numbers, left_matrix, to_fragments
from tt_opt.ptxsim.instructions.mma import gather, register_type
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.instructions.warp import converges_as_warpgroup, require_whole
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers, Reader
from tt_opt.ptxsim.ordering import WHOLE_WARP, Queue
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.threads import WARPGROUP, Threads, is_uniform
from tt_opt.ptxsim.types import PRED, U32, U64, Array

_SWIZZLE_BYTES = (16, 128, 64, 32)
_ROWS = 64


def _warps(cta: Cta, group: int) -> Array:
    return np.arange(4) + (cta.first_warp + 4 * group)


def _begin(op: Modifiers, instruction: Instruction) -> None:
    op.expect("sync", "aligned")
    converges_as_warpgroup(instruction)


def _descriptor(read: Reader, cta: Cta, group: int) -> Descriptor:
    """The hardware takes it from each warp by itself. All that the manual defines is for them to agree."""
    values = read(cta.registers)[group * WARPGROUP :][:WARPGROUP]
    if not is_uniform(values):
        raise Fault("invalid", f"the threads of warpgroup {group} give different matrix descriptors")
    bits = int(values[0])
    return Descriptor(bits, _SWIZZLE_BYTES[bits >> 62], cta.rank, group * WARPGROUP)


@decodes("wgmma.mma_async")
def _wgmma(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)
    columns, depth = map(int, op.require(r"m64n(\d+)k(\d+)").groups())
    saturates, (result, left, right), step = bool(op.take("satfinite")), op.types, instruction.step
    if depth * left.bits != 256 or columns % 8 or not 8 <= columns <= 256:
        raise Fault("unsupported", "this shape of wgmma")
    accumulator, a_operand, b_operand, keep_operand, *flags = instruction.operands
    a_in_registers = a_operand[0] == "{"
    a = instruction.readers(a_operand, U32 if a_in_registers else U64)
    a_registers = set(step.reads[-len(a) :] if a_in_registers else ())
    b, keeps = instruction.reader(b_operand, U64), instruction.reader(keep_operand, PRED)
    readers, element = instruction.readers(accumulator, U32), register_type(result).dtype
    write = instruction.vector_writer(accumulator, U32)
    numbers = [instruction.integer(flag) for flag in flags]
    sign, transposed = numbers[0] * numbers[1] if numbers else 1, [0, 0, *numbers[2:]][-2:]
    if any(transposed) and left.bits != 16:
        raise Fault("invalid", "wgmma transposes only 16-bit operands")

    def multiply(cta: Cta, group: int, fragments: Array | None) -> Array:
        if not cta.fenced_wgmma_warps >> (4 * group) & 1:
            raise Fault("proxy-fence", f"warpgroup {group} starts a wgmma with no wgmma.fence before it")
        who = cta.ordering.enqueue(Queue.WGMMA, _warps(cta, group), WHOLE_WARP, cta.pc)
        if fragments is None:
            data = _descriptor(a[0], cta, group).read(cta, who, _ROWS, left.bits // 8, bool(transposed[0]))
            lhs = as_numbers(data, left)
        else:
            lhs = left_matrix(as_numbers(fragments, left).reshape(len(a), 4, 8, 4, -1), 2).reshape(_ROWS, depth)
        data = _descriptor(b, cta, group).read(cta, who, columns, right.bits // 8, bool(transposed[1]))
        cta.flights.append(Flight(cta.pc, 15 << 4 * group, int(who.clocks[0]), set(step.writes), a_registers))
        return (lhs if sign == 1 else lhs * sign) @ as_numbers(data, right).T

    def run(cta: Cta, active: Threads) -> None:
        require_whole(active, WARPGROUP)
        groups = active.warpgroups
        cta.ever_flown.update(step.writes, a_registers)
        parts = (
            gather(a, cta, active).reshape(len(a), len(groups), -1).swapaxes(0, 1)
            if a_in_registers
            else [None] * len(groups)
        )
        products = np.array([multiply(cta, group, None if p is None else p.copy()) for group, p in zip(groups, parts)])
        fragments = to_fragments(products.reshape(-1, 16, columns), len(readers), result.bits == 16)
        kept = active.pick(keeps(cta.registers)).repeat(fragments.shape[1] // active.count)
        keepers = np.count_nonzero(kept)
        addend = gather(readers, cta, active).view(element) if keepers else None
        addend = addend if addend is None or keepers == len(kept) else np.where(kept, addend, 0)
        write(cta.registers, accumulate(fragments, addend, result, saturates).view(np.uint32), active)

    return run


@decodes("wgmma.fence")
def _fence(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)

    def run(cta: Cta, active: Threads) -> None:
        cta.fenced_wgmma_warps |= active.warp_bits

    return run


@decodes("wgmma.commit_group")
def _commit(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)

    def run(cta: Cta, active: Threads) -> None:
        for group in active.warpgroups:
            cta.ordering.commit_group(int(cta.ordering.agent(Queue.WGMMA, cta.first_warp + 4 * group)))

    return run


@decodes("wgmma.wait_group")
def _wait(op: Modifiers, instruction: Instruction) -> Action:
    _begin(op, instruction)
    pending = instruction.integer(instruction.operands[0])

    def run(cta: Cta, active: Threads) -> None:
        for group in active.warpgroups:
            warps = _warps(cta, group)
            done = cta.ordering.wait_group(int(cta.ordering.agent(Queue.WGMMA, warps[0])), warps.tolist(), pending)
            cta.flights = [f for f in cta.flights if f.clock > done or not f.warp_bits >> (4 * group) & 1]

    return run
