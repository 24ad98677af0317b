"""`cp.async`: each thread's own asynchronous copies from global to shared memory."""

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions.access import take_cache_hints
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.memory import check_alignment
from tt_opt.ptxsim.operands import Instruction, Modifiers
from tt_opt.ptxsim.ordering import Queue
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import PRED, STORAGE, U32


@decodes("cp.async.ca", "cp.async.cg")
def _copy(op: Modifiers, instruction: Instruction) -> Action:
    op.expect("shared(::cta)?", "global")
    operands = instruction.operands[: len(instruction.operands) - take_cache_hints(op)]
    target, source, size = instruction.address(operands[0]), instruction.address(operands[1]), int(operands[2], 0)
    if size not in ((16,) if op.name.endswith("cg") else (4, 8, 16)):
        raise Fault("invalid", f"{op.name} cannot copy {size} bytes")
    instruction.accesses_shared(size)
    instruction.accesses_global(size)
    is_flag = instruction.is_predicate(operands[-1])  # The last operand says how many bytes to read, or to read none.
    limit = instruction.reader(operands[-1], PRED if is_flag else U32)

    def run(cta: Cta, active: Threads) -> None:
        registers, memory = cta.registers, cta.launch.memory
        sizes, sources = ~limit(registers) * size if is_flag else limit(registers), source(registers)
        whole = active.where(sizes == size)
        who = cta.ordering.enqueue_each(Queue.COPIES, cta.warps(active), cta.slots(active.slots), cta.pc)
        races = cta.cluster.global_races
        if whole is active:
            units = memory.load(cta, active, active.pick(sources), size)
        else:
            units = np.zeros(len(active.mask), STORAGE[size * 8])
            if whole.count:
                units[whole.ids] = memory.load(cta, whole, whole.pick(sources), size)
            for thread in ((sizes != 0) & (active.mask > whole.mask)).nonzero()[0].tolist():
                address, count = int(sources[thread]), int(sizes[thread])
                check_alignment(np.array([thread]), np.array([address]), size, "global")
                if count > size:
                    raise Fault("invalid", f"thread {thread} reads {count} bytes for a copy of {size}")
                units.view(np.uint8)[thread * size :][:count] = memory.bytes_at(thread, address, count)
                races.load(who.with_threads(who.threads[active.ids == thread]), np.array([address]), count)
            units = active.pick(units)
        if whole.count:
            races.load(who.with_threads(cta.slots(whole.slots)), whole.pick(sources), size)
        targets = active.pick(target(registers))
        cta.count_banks(active.ids, targets, size)
        cta.shared.write(active.ids, targets, units, who)

    return run


@decodes("cp.async.commit_group", "cp.async.bulk.commit_group")
def _commit(op: Modifiers, instruction: Instruction) -> Action:
    queue = Queue.BULK_STORES if "bulk" in op.name else Queue.COPIES

    def run(cta: Cta, active: Threads) -> None:
        for agent in cta.ordering.agent(queue, cta.warps(active)).tolist():
            cta.ordering.commit_group(agent)
        if queue is Queue.BULK_STORES:
            cta.launch.bulk_stores.commit(cta.id, active)

    return run


@decodes("cp.async.wait_group", "cp.async.bulk.wait_group")
def _wait_group(op: Modifiers, instruction: Instruction) -> Action:
    queue = Queue.BULK_STORES if "bulk" in op.name else Queue.COPIES
    pending = instruction.integer(instruction.operands[0])
    until_written = queue is Queue.BULK_STORES and not op.take("read")

    def run(cta: Cta, active: Threads) -> None:
        warps = cta.warps(active)
        for warp, agent in zip(warps.tolist(), cta.ordering.agent(queue, warps).tolist()):
            cta.ordering.wait_group(agent, [warp], pending)
        if until_written:
            cta.launch.changes += cta.launch.bulk_stores.wait(cta.id, active, pending)

    return run


@decodes("cp.async.wait_all")
def _wait_all(op: Modifiers, instruction: Instruction) -> Action:
    return lambda cta, active: cta.ordering.wait_all(Queue.COPIES, cta.warps(active))
