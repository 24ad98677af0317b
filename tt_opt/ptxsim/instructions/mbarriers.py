"""The mbarrier instructions."""

from collections.abc import Callable, Iterator

import numpy as np

from tt_opt.ptxsim.faults import Fault, name_threads
from tt_opt.ptxsim.instructions.access import SCOPES, SEMANTICS
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.memory import FRESH_MBARRIER, NO_MBARRIER, RANK_SHIFT, SHARED_BASE, USED_MBARRIER, WINDOWS
from tt_opt.ptxsim.operands import Instruction, Modifiers, Reader
from tt_opt.ptxsim.ordering import KNOWN, Queue
from tt_opt.ptxsim.program import Action, Wait
from tt_opt.ptxsim.synchronization import Mbarrier
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import PRED, U32, U64, Array

SHARED_SPACES = ("shared", "shared::cta", "shared::cluster")
_SIZE_BYTES = 8

Finder = Callable[[Cta, Threads], Iterator[tuple[Mbarrier, Threads]]]


def shared_address(instruction: Instruction, operand: str) -> Reader:
    """Takes a generic address as well: ptxas keeps only the low half of one that can only be shared."""
    read = instruction.address(operand)
    return lambda registers: read(registers) & ~WINDOWS["shared"]


def _cells(cta: Cta, threads: Threads, address: int) -> Array:
    """A row for each warp of `threads`."""
    return cta.shared.cells(threads.ids[:1], np.array([address]), _SIZE_BYTES).repeat(len(threads.warps), 0)


def use_mbarrier(cta: Cta, threads: Threads, address: int) -> Mbarrier:
    """Each use counts as a read, so it has to be ordered after `init` and before `inval`."""
    cells, barrier = _cells(cta, threads, address), cta.cluster.mbarriers.get(address)
    if barrier is None or NO_MBARRIER in cta.shared.mbarrier_state[cells[0]]:
        raise Fault("uninitialized", f"{name_threads(threads.ids)}: {_name(cta, address)} is not initialized")
    cta.shared.mbarrier_state[cells] = USED_MBARRIER
    cta.shared.checked.read(cells, cta.warp_accessor(threads))
    return barrier


def _name(cta: Cta, address: int) -> str:
    rank, offset = divmod(address - SHARED_BASE, 1 << RANK_SHIFT)
    return f"the mbarrier at byte {offset}" + (f" of cluster rank {rank}" if len(cta.cluster.ctas) > 1 else "")


def _address(op: Modifiers, instruction: Instruction, operand: str) -> Reader:
    op.ignore(*SHARED_SPACES, *SCOPES, *SEMANTICS)
    return shared_address(instruction, operand)


def _finder(op: Modifiers, instruction: Instruction, operand: str) -> Finder:
    address = _address(op, instruction, operand)

    def find(cta: Cta, active: Threads) -> Iterator[tuple[Mbarrier, Threads]]:
        cta.launch.changes += 1
        for place, threads in active.group_by(address(cta.registers)):
            yield use_mbarrier(cta, threads, place), threads

    return find


@decodes("mbarrier.init", "mbarrier.inval")
def _init(op: Modifiers, instruction: Instruction) -> Action:
    address = _address(op, instruction, instruction.operands[0])
    count = instruction.reader(instruction.operands[1], U32) if op.name == "mbarrier.init" else None

    def run(cta: Cta, active: Threads) -> None:
        shared, ordering = cta.shared, cta.ordering
        for place, threads in active.group_by(address(cta.registers)):
            cells = _cells(cta, threads, place)
            shared.checked.write(cells, shared.checked.values[cells], cta.warp_accessor(threads), always_changes=True)
            shared.mbarrier_state[cells] = FRESH_MBARRIER if count else NO_MBARRIER
            cta.cluster.mbarriers.pop(place, None)
            if count:
                arrivals, agent = int(count(cta.registers)[threads.ids[0]]), ordering.mbarrier_agent(place)
                cta.cluster.mbarriers[place] = Mbarrier(ordering, agent, arrivals, _name(cta, place))

    return run


@decodes("mbarrier.arrive", "mbarrier.arrive_drop")
def _arrive(op: Modifiers, instruction: Instruction) -> Action:
    state, address, *rest = instruction.operands
    expects, drops = op.take("expect_tx"), op.name.endswith("drop")
    op.ignore("noComplete")
    find, write = _finder(op, instruction, address), instruction.writer(state, U64)
    amount = instruction.reader(rest[0] if rest else "1", U32)

    def run(cta: Cta, active: Threads) -> None:
        for barrier, threads in find(cta, active):
            phase = np.full(threads.count, barrier.phase, np.uint64)
            barrier.collect(cta.ordering.release(cta.warps(threads)))
            for number in threads.pick(amount(cta.registers)).tolist():
                if expects:
                    barrier.expect(number)
                count = 1 if expects else number
                barrier.expected -= count * drops
                barrier.arrive(count)
            write(cta.registers, phase, threads)

    return run


@decodes("mbarrier.expect_tx", "mbarrier.complete_tx")
def _transaction(op: Modifiers, instruction: Instruction) -> Action:
    find, amount = _finder(op, instruction, instruction.operands[0]), instruction.reader(instruction.operands[1], U32)
    sign = 1 if op.name == "mbarrier.expect_tx" else -1

    def run(cta: Cta, active: Threads) -> None:
        for barrier, threads in find(cta, active):
            barrier.expect(sign * int(threads.pick(amount(cta.registers)).sum()))

    return run


@decodes("cp.async.mbarrier.arrive")
def _arrive_after_copies(op: Modifiers, instruction: Instruction) -> Action:
    counts = op.take("noinc")
    find = _finder(op, instruction, instruction.operands[0])

    def run(cta: Cta, active: Threads) -> None:
        for barrier, threads in find(cta, active):
            barrier.collect(release_with_queue(cta, threads, Queue.COPIES))
            for _ in range(threads.count if counts else 0):
                barrier.arrive(1)

    return run


def release_with_queue(cta: Cta, threads: Threads, queue: Queue) -> Array:
    """What an arrival tells that is made once the work now in these warps' queues is complete."""
    warps = cta.warps(threads)
    released, agents = cta.ordering.release(warps), cta.ordering.agent(queue, warps)
    released[KNOWN, agents] = cta.ordering.issued[agents]
    return released


@decodes("mbarrier.try_wait", "mbarrier.test_wait")
def _wait(op: Modifiers, instruction: Instruction) -> Action:
    """`try_wait` blocks for as long as any other thread can run."""
    target, operand, phase, *_ = instruction.operands
    state = instruction.reader(phase, U32 if op.take("parity") else U64)
    address, write = _address(op, instruction, operand), instruction.writer(target, PRED)
    blocks = op.name == "mbarrier.try_wait"

    def run(cta: Cta, active: Threads) -> Wait | None:
        parities, passes = state(cta.registers) & 1, np.zeros(len(active.mask), bool)
        reasons = []
        for place, group in active.group_by(address(cta.registers)):
            barrier = cta.cluster.mbarriers.get(place) or use_mbarrier(cta, group, place)
            threads = group.where(parities != barrier.phase & 1)
            if threads.count:
                use_mbarrier(cta, threads, place)
                cta.ordering.acquire(cta.warps(threads), barrier.released)
                passes |= threads.mask
            if threads is not group:
                reasons.append(barrier)
        write(cta.registers, passes, active)
        if reasons and blocks and not cta.launch.is_timing_out:
            return Wait(active.where(passes, negated=True), lambda: str(reasons[0]))
        cta.has_polled |= bool(reasons)
        return None

    return run
