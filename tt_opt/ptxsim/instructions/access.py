"""Loads, stores, atomics and address conversion."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.global_races import Order
from tt_opt.ptxsim.instructions.floating import extreme
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.memory import RANK_SHIFT, WINDOWS, Space, resolver, window_of
from tt_opt.ptxsim.operands import Instruction, Modifiers, Reader, Writer, elements
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.rounding import canonical, flush
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import PRED, STORAGE, U32, U64, Array, Type

SCOPES = ("cta", "cluster", "gpu", "sys")
SEMANTICS = ("weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "mmio")
_SPACES = {
    "global": "global",
    "const": "global",
    "local": "local",
    **dict.fromkeys(("shared", "shared::cta", "shared::cluster"), "shared"),
    **dict.fromkeys(("param", "param::entry", "param::func"), "param"),
}
_UPDATES: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.asarray(np.where(old == expected, new, old)),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}
UPDATE_NAMES = "|".join(_UPDATES)


def take_cache_hints(op: Modifiers) -> int:
    """Returns how many operands they add."""
    if not op.left:
        return 0
    has_policy = op.take("L2::cache_hint")
    while op.take_matching(r"c[agsv]|lu|nc|w[bt]|L[12]::(evict_\w+|no_allocate|\d+B)"):
        pass
    return 1 if has_policy else 0


def update_function(name: str, type: Type, flushes: bool = False) -> Callable[..., Array]:
    if not type.is_float:
        return _UPDATES[name]
    if name == "add":
        return lambda old, new: canonical(flush(flush(old) + flush(new)) if flushes else old + new)
    is_max = {"max": True, "min": False}[name]
    return lambda old, new: extreme(old, new, is_max, keeps_nan=False)


class _Form(NamedTuple):
    """What an access's modifiers say, and those of them that are `left`."""

    space: str
    polls: bool
    is_signal: bool
    order: Order
    elements: int
    left: tuple[str, ...]


@cache
def _form(name: str, *modifiers: str) -> _Form:
    op = Modifiers(name, list(modifiers))
    space = _SPACES.get(op.take(*_SPACES) or "", "generic")
    polls = bool({"volatile", "relaxed", "acquire", "cv"} & set(op.left))
    reaches_others = not {"cta", "cluster"} & set(op.left)
    acquires, releases = {"acquire", "acq_rel", "volatile", "cv"}, {"release", "acq_rel"}
    order = Order(*(reaches_others and not words.isdisjoint(op.left) for words in (acquires, releases)))
    is_atomic = name in ("atom", "red") or "release" in op.left
    op.ignore(*SCOPES, *SEMANTICS)
    take_cache_hints(op)
    vector = op.take("v2", "v4", "v8")
    return _Form(space, polls, polls or is_atomic, order, int(vector[1]) if vector else 1, tuple(op.left))


class _Access:
    """What loads, stores and atomics have in common: a space, an address and a vector of values."""

    def __init__(self, op: Modifiers, instruction: Instruction, address: str, values: str) -> None:
        self.space, self.polls, self.is_signal, self.order, self.count, left = _form(op.name, *op.left)
        self.type, op.left = op.type, list(left)
        self.symbol = place = instruction.scope.symbol(address)
        if place:
            self.space = "shared" if place[0].space == "dynamic" else place[0].space
        if len(elements(values)) != self.count:
            raise Fault("invalid", f"{self.count} values are needed, and {len(elements(values))} are given")
        self.size = self.count * op.type.bits // 8
        self.address, self.resolve = instruction.address(address), resolver(self.space)
        if self.space in ("shared", "generic"):
            instruction.accesses_shared(self.size)
        if self.space in ("global", "generic"):
            instruction.accesses_global(self.size)

    def signal(self, cta: Cta, space: Space, threads: Threads, addresses: Array, changes: Array) -> None:
        if space is cta.launch.memory:
            cta.cluster.global_races.signal(cta, threads, self.order, addresses, self.size, changes)
        else:
            cta.cluster.global_races.signal_within(cta.warps(threads))

    def join(self, readers: list[Reader], cta: Cta, threads: Threads) -> Array:
        """A unit for each thread."""
        if self.count == 1:
            return threads.pick(readers[0](cta.registers).view(STORAGE[self.size * 8]))
        rows = np.array([read(cta.registers).view(STORAGE[self.type.bits]) for read in readers]).T
        return threads.pick(rows).ravel().view(STORAGE[self.size * 8])

    def split(self, writers: list[Writer], units: Array, cta: Cta, threads: Threads) -> None:
        if self.count == 1:
            writers[0](cta.registers, units, threads)
            return
        columns = units.view(STORAGE[self.type.bits]).reshape(-1, self.count).T.copy()
        for write, values in zip(writers, columns):
            write(cta.registers, values, threads)


@decodes("ld", "ldu")
def _load(op: Modifiers, instruction: Instruction) -> Action:
    values, address, *_ = instruction.operands
    access, writers = _Access(op, instruction, address, values), instruction.writers(values, op.type)
    place, size = access.symbol, access.size
    if place and place[0].space == "param" and 0 <= place[1] <= place[0].variable.size_bytes - size:
        start = place[0].offset + place[1]

        def load_parameter(cta: Cta, active: Threads) -> None:
            loaded = cta.launch.loaded_parameters
            if (units := loaded.get((start, size))) is None:
                unit = cta.launch.parameters[start : start + size].view(STORAGE[size * 8])
                units = loaded[start, size] = unit.repeat(len(active.mask))
            access.split(writers, active.pick(units), cta, active)

        return load_parameter

    def load(cta: Cta, active: Threads) -> None:
        cta.has_polled |= access.polls
        for space, threads, addresses in access.resolve(cta, active, access.address(cta.registers)):
            access.split(writers, space.load(cta, threads, addresses, size), cta, threads)
            if access.is_signal:
                access.signal(cta, space, threads, addresses, np.zeros(threads.count, bool))
            elif space is cta.launch.memory and cta.pc not in cta.launch.program.guesses:
                cta.cluster.global_races.load(cta.accessor(threads), addresses, size)

    return load


@decodes("st")
def _store(op: Modifiers, instruction: Instruction) -> Action:
    address, values, *_ = instruction.operands
    access, readers = _Access(op, instruction, address, values), instruction.readers(values, op.type)

    def store(cta: Cta, active: Threads) -> None:
        for space, threads, addresses in access.resolve(cta, active, access.address(cta.registers)):
            units = access.join(readers, cta, threads)
            if space is not cta.launch.memory:
                space.store(cta, threads, addresses, units)
                if access.is_signal:
                    cta.cluster.global_races.signal_within(cta.warps(threads))
                continue
            memory, places = space.for_atomic(cta, threads, addresses, access.size)
            cta.launch.changes += 1
            if access.is_signal:
                changes, memory[places] = memory[places] != units, units
                access.signal(cta, space, threads, addresses, changes)
            else:
                cta.cluster.global_races.store(cta.accessor(threads), addresses, units.view(np.uint8))

    return store


@decodes("atom", "red")
def _atomic(op: Modifiers, instruction: Instruction) -> Action:
    results, address, *rest = instruction.operands if op.name == "atom" else ["_", *instruction.operands]
    name, dtype = op.require(UPDATE_NAMES)[0], op.type.dtype
    op.ignore("noftz")
    access, writers = _Access(op, instruction, address, rest[0]), instruction.writers(results, op.type)
    operands = [instruction.readers(values, op.type) for values in rest[: 2 if name == "cas" else 1]]
    if name == "cas":
        instruction.program.expected_registers.append(instruction.step.reads[-2])
    update = update_function(name, op.type, flushes=op.type.name == "f32" and access.space != "shared")

    def run(cta: Cta, active: Threads) -> None:
        cta.has_polled = True
        for space, threads, addresses in access.resolve(cta, active, access.address(cta.registers)):
            memory, places = space.for_atomic(cta, threads, addresses, access.size)
            values = [access.join(readers, cta, threads) for readers in operands]
            before, found = memory[places], np.empty(threads.count, memory.dtype)
            for turn in _turns(places):
                found[turn] = old = memory[places[turn]]
                memory[places[turn]] = update(old.view(dtype), *(v[turn].view(dtype) for v in values)).view(old.dtype)
            changes = before != memory[places]
            cta.launch.changes += bool(np.count_nonzero(changes))
            access.split(writers, found, cta, threads)
            access.signal(cta, space, threads, addresses, changes)

    return run


def _turns(places: Array) -> list[Array]:
    """The threads in groups that each touch no place twice."""
    if len(places) == 1:
        return [np.zeros(1, np.intp)]
    order = places.argsort(kind="stable")
    ordered = places[order]
    turn = np.arange(len(places)) - ordered.searchsorted(ordered)
    return [order[turn == number] for number in range(turn.max() + 1)]


@decodes("cvta")
def _cvta(op: Modifiers, instruction: Instruction) -> Action:
    sign, space = -1 if op.take("to") else 1, _SPACES[op.take(*_SPACES) or ""]
    target, source = instruction.operands
    read, write = instruction.address(source), instruction.writer(target, U64)
    return lambda cta, active: write(cta.registers, read(cta.registers) + sign * window_of(space, cta), active)


@decodes("isspacep")
def _isspacep(op: Modifiers, instruction: Instruction) -> Action:
    window = WINDOWS[_SPACES[op.take(*_SPACES) or ""]] >> 60
    write, read = instruction.writer(instruction.operands[0], PRED), instruction.address(instruction.operands[1])
    return lambda cta, active: write(cta.registers, read(cta.registers) >> 60 == window, active)


@decodes("mapa")
def _mapa(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("shared::cluster")
    target, source, rank = instruction.operands
    write = instruction.writer(target, op.type)
    address = instruction.address(source)
    ranks = instruction.reader(rank, U32)

    def run(cta: Cta, active: Threads) -> None:
        wanted = ranks(cta.registers)
        if (highest := active.pick(wanted).max()) >= len(cta.cluster.ctas):
            raise Fault("out-of-bounds", f"there is no rank {highest} in a cluster of {len(cta.cluster.ctas)}")
        mapped = address(cta.registers) & ~(0xFF << RANK_SHIFT) | wanted << RANK_SHIFT
        write(cta.registers, mapped.astype(op.type.dtype), active)

    return run


@decodes("getctarank")
def _getctarank(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("shared::cluster")
    write, read = instruction.writer(instruction.operands[0], U32), instruction.address(instruction.operands[1])
    return lambda cta, active: write(
        cta.registers, (read(cta.registers) >> RANK_SHIFT & 0xFF).astype(np.uint32), active
    )


@decodes("createpolicy")
def _createpolicy(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("fractional", "range", "cvt", "L2", "global")
    take_cache_hints(op)
    write = instruction.writer(instruction.operands[0], U64)
    return lambda cta, active: write(cta.registers, np.zeros(active.count, np.uint64), active)
