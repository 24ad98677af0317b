"""Instructions that the lanes of a warp execute together: shuffles, votes and reductions."""

from functools import lru_cache, reduce

import numpy as np

from tt_opt.ptxsim.faults import Fault, name_threads
from tt_opt.ptxsim.instructions.floating import extreme
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers, Reader, Writer
from tt_opt.ptxsim.program import Action, Wait
from tt_opt.ptxsim.rounding import canonical
from tt_opt.ptxsim.threads import WARP, WARPGROUP, Threads, ballot
from tt_opt.ptxsim.types import PRED, U32, Array, Type

_LANE_BITS = np.uint32(1) << np.arange(WARP, dtype=np.uint32)
_UNDEFINED = 0x7FCD7FCD
_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def converges(instruction: Instruction, members: str = "-1") -> Reader:
    """Makes the instruction wait for the live lanes named in a member mask. Returns the reader of that mask."""
    read = instruction.reader(members, U32)

    def rendezvous(cta: Cta, threads: Threads) -> Wait | None:
        if threads.fills(WARP):
            return None
        missing = (cta.live.lane_bits & ~threads.lane_bits).repeat(WARP) & read(cta.registers)
        held = threads.where(missing != 0)
        return Wait(held, lambda: "the other lanes of their warp") if held.count else None

    instruction.step.rendezvous = rendezvous
    return read


def converges_as_warpgroup(instruction: Instruction) -> None:
    def rendezvous(cta: Cta, threads: Threads) -> Wait | None:
        if threads.fills(WARPGROUP):
            return None
        groups = cta.thread_ids // WARPGROUP
        held = threads.where(np.isin(groups, groups[cta.live.mask > threads.mask]))
        return Wait(held, lambda: "the rest of their warpgroup") if held.count else None

    instruction.step.rendezvous = rendezvous


def require_whole(active: Threads, group_size: int = WARP) -> None:
    if not active.fills(group_size):
        group = "warp" if group_size == WARP else "warpgroup"
        raise Fault("invalid", f"only {name_threads(active.ids)} execute an instruction that needs the whole {group}")


def _results(instruction: Instruction, type: Type) -> tuple[Writer, Writer | None]:
    """The writers for `d` or `d|p`."""
    value, _, flag = instruction.operands[0].partition("|")
    return instruction.writer(value.strip(), type), instruction.writer(flag.strip(), PRED) if flag else None


def _peers(members: Reader, cta: Cta, active: Threads) -> Array:
    """For each thread, the lanes that take part with it."""
    return members(cta.registers) & active.lane_bits.repeat(WARP)


def _across_warp(values: Array) -> Array:
    """For each thread, a row with the values of all lanes of its warp."""
    return values.reshape(-1, WARP).repeat(WARP, 0)


@lru_cache(64)  # A reduction's shuffles use the same few constants.
def _sources(mode: str, amount_bytes: bytes, control_bytes: bytes) -> tuple[Array, Array]:
    """The thread that each thread reads from, and whether the one that it asked for is in range."""
    amounts, controls = np.frombuffer(amount_bytes, np.uint32) % WARP, np.frombuffer(control_bytes, np.uint32)
    threads = np.arange(len(amounts))
    lane, segment = threads & 31, controls >> 8 & 31
    bound = lane & segment | controls & 31 & ~segment
    if mode == "idx":
        source = lane & segment | amounts & ~segment
    elif mode == "bfly":
        source = lane ^ amounts
    else:
        source = lane - amounts if mode == "up" else lane + amounts
    inside = source >= bound if mode == "up" else source <= bound
    return np.where(inside, threads - lane + source, threads), inside


@decodes("shfl.sync")
def _shuffle(op: Modifiers, instruction: Instruction) -> Action:
    mode = op.require("up|down|bfly|idx")[0]
    value, amount, control = (instruction.reader(name, U32) for name in instruction.operands[1:4])
    write, write_flag = _results(instruction, U32)
    members = converges(instruction, instruction.operands[4])

    def run(cta: Cta, active: Threads) -> None:
        registers = cta.registers
        source, inside = _sources(mode, amount(registers).tobytes(), control(registers).tobytes())
        values = value(registers).take(source)
        if not active.fills(WARP) or members(registers).tobytes().strip(b"\xff"):
            values[_peers(members, cta, active) >> (source & 31) & 1 == 0] = _UNDEFINED
        write(registers, values, active)
        if write_flag:
            write_flag(registers, inside, active)

    return run


@decodes("vote.sync")
def _vote(op: Modifiers, instruction: Instruction) -> Action:
    mode = op.require("all|any|uni|ballot")[0]
    target, source, mask = instruction.operands
    write = instruction.writer(target, op.type)
    read = instruction.reader(source, PRED)
    members = converges(instruction, mask)

    def run(cta: Cta, active: Threads) -> None:
        peers = _peers(members, cta, active)
        votes = ballot(read(cta.registers)).repeat(WARP) & peers
        outcomes = {"ballot": votes, "all": votes == peers, "any": votes != 0, "uni": (votes == peers) | (votes == 0)}
        write(cta.registers, outcomes[mode], active)

    return run


@decodes("match")
def _match(op: Modifiers, instruction: Instruction) -> Action:
    op.expect("sync")
    wants_all = op.require("any|all")[0] == "all"
    write, write_flag = _results(instruction, U32)
    read = instruction.reader(instruction.operands[1], op.type)
    members = converges(instruction, instruction.operands[2])

    def run(cta: Cta, active: Threads) -> None:
        values, peers = read(cta.registers), _peers(members, cta, active)
        alike = ballot(_across_warp(values) == values[:, None]) & peers
        write(cta.registers, alike * (alike == peers) if wants_all else alike, active)
        if write_flag:
            write_flag(cta.registers, alike == peers, active)

    return run


@decodes("redux.sync")
def _redux(op: Modifiers, instruction: Instruction) -> Action:
    name, type = op.require("|".join(_REDUCTIONS))[0], op.type
    of_magnitudes, keeps_nan = op.take("abs"), bool(op.take("NaN"))
    target, source, mask = instruction.operands
    write = instruction.writer(target, type)
    read = instruction.reader(source, type)
    members = converges(instruction, mask)

    def run(cta: Cta, active: Threads) -> None:
        own = np.abs(read(cta.registers)) if of_magnitudes else read(cta.registers)
        takes_part = _peers(members, cta, active)[:, None] & _LANE_BITS != 0
        rows = np.where(takes_part, _across_warp(own), 0 if name in ("add", "xor") else own[:, None])
        if type.is_float:
            total = canonical(reduce(lambda a, b: extreme(a, b, name == "max", keeps_nan), rows.T))
        else:
            total = _REDUCTIONS[name].reduce(rows, 1, type.dtype)
        write(cta.registers, total, active)

    return run


@decodes("elect.sync")
def _elect(op: Modifiers, instruction: Instruction) -> Action:
    (write, write_flag), members = _results(instruction, U32), converges(instruction, instruction.operands[1])

    def run(cta: Cta, active: Threads) -> None:
        peers = _peers(members, cta, active)
        leader = np.bitwise_count((peers & -peers) - 1).astype(np.uint32)
        write(cta.registers, leader, active)
        if write_flag:
            write_flag(cta.registers, leader == cta.thread_ids & 31, active)

    return run


@decodes("activemask")
def _activemask(op: Modifiers, instruction: Instruction) -> Action:
    write = instruction.writer(instruction.operands[0], U32)
    return lambda cta, active: write(cta.registers, active.lane_bits.repeat(WARP), active)
