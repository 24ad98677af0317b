"""What an instruction's decoder works with: the modifiers of its opcode, and accessors for its operands."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from operator import itemgetter

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.parser import Statement, literal_bits, parse_integer, split_operands
from tt_opt.ptxsim.program import Action, Program, Registers, Step, Symbol
from tt_opt.ptxsim.special import SPECIAL_REGISTERS
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import PRED, STORAGE, TYPES, Array, Type

Reader = Callable[[Registers], Array]
Writer = Callable[[Registers, Array, Threads], None]

CARRY_FLAG = "%carry.flag"

_ADDRESS_TYPE = np.dtype(np.int64)
_ADDRESS = re.compile(r"\[?\s*([\w$%]+)\s*(?:(?:\+|(?=-))\s*(-?\s*\w+))?\s*\]?")


class Scope:
    """The names declared between a pair of braces. A register gets its number when it is first used."""

    def __init__(self, program: Program, parent: Scope | None = None) -> None:
        self.program, self.parent = program, parent
        self.names: dict[str, int | Symbol] = {}
        self.ranges: dict[str, tuple[int, int]] = {}

    def find(self, name: str) -> int | Symbol | None:
        found = self.names.get(name)
        if found is not None:
            return found
        if self.ranges and (prefix := name.rstrip("0123456789")) != name:
            count, bits = self.ranges.get(prefix, (0, 0))
            if int(name[len(prefix) :]) < count:
                found = self.names[name] = self.program.new_register(bits)
                return found
        return self.parent.find(name) if self.parent else None

    def symbol(self, operand: str) -> tuple[Symbol, int] | None:
        """The variable and the offset in `[name+4]`, unless the address is in a register."""
        base, offset = _base_and_offset(operand)
        found = self.find(base)
        return (found, offset) if isinstance(found, Symbol) else None

    def register(self, name: str, type: Type) -> int:
        """The number of the register that holds an operand."""
        program = self.program
        if name[0] in "-0123456789" or name == "WARP_SZ":
            return self._numbered(program.constants, _constant(name, type.name), type.bits)
        found = self.find(name)
        if isinstance(found, int):
            return found
        if name in SPECIAL_REGISTERS:
            return self._numbered(program.special_registers, name, SPECIAL_REGISTERS[name][0])
        if place := self.symbol(name):
            symbol = place[0]._replace(offset=place[0].offset + place[1])
            return self._numbered(program.addresses, (symbol, type.bits), type.bits)
        raise Fault("unsupported", f"unknown name {name}")

    def _numbered(self, table: dict, key: object, bits: int) -> int:
        index = table.get(key)
        if index is None:
            index = table[key] = self.program.new_register(bits)
        return index


@lru_cache(4096)
def _constant(text: str, type_name: str) -> tuple[int, int]:
    """Its bits, and how many they are."""
    type = TYPES[type_name]
    return 32 if text == "WARP_SZ" else literal_bits(text, type), type.bits


@cache
def _split_types(*parts: str) -> tuple[list[Type], list[str]]:
    return [TYPES[part] for part in parts if part in TYPES], [part for part in parts if part not in TYPES]


@cache
def _matcher(pattern: str) -> Callable[[str], re.Match[str] | None]:
    return cache(re.compile(pattern).fullmatch)


class Modifiers:
    """The parts of an opcode after its name. A decoder takes those it knows; any left over is an error."""

    def __init__(self, name: str, rest: list[str]) -> None:
        self.name = name
        self.types, left = _split_types(*rest)
        self.left = left.copy()

    @property
    def type(self) -> Type:
        return self.types[-1]

    def take(self, *choices: str) -> str | None:
        for part in self.left:
            if part in choices:
                self.left.remove(part)
                return part
        return None

    def take_matching(self, pattern: str) -> re.Match[str] | None:
        matches = _matcher(pattern)
        for part in self.left:
            if match := matches(part):
                self.left.remove(part)
                return match
        return None

    def require(self, pattern: str) -> re.Match[str]:
        match = self.take_matching(pattern)
        if match is None:
            raise Fault("unsupported", f"unknown form of {self.name}")
        return match

    def expect(self, *parts: str) -> None:
        for part in parts:
            self.require(part)

    def ignore(self, *choices: str) -> None:
        self.left = [part for part in self.left if part not in choices]

    def finish(self) -> None:
        if self.left:
            raise Fault("unsupported", f"unknown modifier .{self.left[0]} of {self.name}")


class Instruction:
    """A statement being decoded. Each accessor notes on the step which registers it touches."""

    def __init__(self, statement: Statement, scope: Scope) -> None:
        self.operands, self.scope, self.program = statement.operands, scope, scope.program
        self.step = Step(statement)
        if statement.guard:
            self.step.guard = self.scope.register(statement.guard.lstrip("! "), PRED)
            self.step.guard_is_negated = statement.guard[0] == "!"
        self.steps = [self.step]

    def then(self, action: Action) -> None:
        """Add a second step. The part of an instruction that may have to be tried again goes there."""
        first = self.step
        self.steps.append(Step(first.statement, action, 0, first.guard, first.guard_is_negated, is_counted=False))

    def accesses_shared(self, size_bytes: int) -> None:
        self.program.smallest_shared_access_bytes = min(self.program.smallest_shared_access_bytes, size_bytes)

    def accesses_global(self, size_bytes: int) -> None:
        self.program.smallest_global_access_bytes = min(self.program.smallest_global_access_bytes, size_bytes)

    def reader(self, operand: str, type: Type) -> Reader:
        if operand[0] == "!":
            plain = self.reader(operand[1:].strip(), type)
            return lambda registers: ~plain(registers)
        index = self.scope.register(operand, type)
        self.step.reads.append(index)
        bits, dtype = self.program.register_bits[index], type.dtype
        if bits == type.bits:
            return itemgetter(index) if dtype == STORAGE[bits] else partial(_read_as, index, dtype)
        if bits < type.bits:
            raise Fault("invalid", f"{operand} has {bits} bits, too few for .{type.name}")
        return partial(_read_narrowed, index, type)

    def writer(self, operand: str, type: Type) -> Writer:
        """It takes a value for every thread of the CTA, or only for the active ones."""
        if operand == "_":
            return lambda registers, value, active: None
        index = self.scope.find(operand)
        if not isinstance(index, int):
            raise Fault("invalid", f"{operand} is not a declared register")
        self.step.writes.append(index)
        bits = self.program.register_bits[index]
        storage = STORAGE[bits]

        if bits == type.bits:
            return partial(_write, index, storage)
        if bits < type.bits:
            raise Fault("invalid", f"{operand} has {bits} bits, too few for .{type.name}")
        return partial(_write_widened, index, storage, type)

    def readers(self, operand: str, type: Type) -> list[Reader]:
        return [self.reader(part, type) for part in elements(operand)]

    def writers(self, operand: str, type: Type) -> list[Writer]:
        return [self.writer(part, type) for part in elements(operand)]

    def vector_writer(self, operand: str, type: Type) -> Writer:
        """For `{a, b}`. It takes a row of plain bits for each."""
        first = len(self.step.writes)
        writers, places = self.writers(operand, type), self.step.writes[first:]
        is_plain = [self.program.register_bits[index] for index in places] == [type.bits] * len(writers)

        def write(registers: Registers, rows: Array, active: Threads) -> None:
            if is_plain and active.is_all:
                for index, row in zip(places, rows):
                    registers[index] = row
            else:
                for write_one, row in zip(writers, rows):
                    write_one(registers, row, active)

        return write

    def is_predicate(self, operand: str) -> bool:
        index = self.scope.find(operand)
        return isinstance(index, int) and self.program.register_bits[index] == 1

    def integer(self, operand: str) -> int:
        return parse_integer(operand)

    def address(self, operand: str) -> Reader:
        """Reads `[base+offset]` as int64. A 32-bit base wraps at 32 bits."""
        base, offset = _base_and_offset(operand)
        index = self.scope.register(base, TYPES["u64"])
        self.step.reads.append(index)
        added = np.array(offset % (1 << 64), np.uint64) if offset else None  # NumPy adds an array sooner than a number.
        if self.program.register_bits[index] == 64:
            return partial(_read_address, index, added)
        return partial(_read_short_address, index, added if added is None else added.astype(np.uint32))


def _write(index: int, storage: np.dtype, registers: Registers, value: Array, active: Threads) -> None:
    if value.dtype is not storage:
        value = value.view(storage)
    if active.is_all:
        registers[index] = value
    elif len(value) == len(active.mask):
        registers[index] = np.where(active.mask, value, registers[index])
    else:
        registers[index] = merged = registers[index].copy()
        merged[active.ids] = value


def _read_address(index: int, offset: Array | None, registers: Registers) -> Array:
    return (registers[index] if offset is None else registers[index] + offset).view(_ADDRESS_TYPE)


def _read_short_address(index: int, offset: Array | None, registers: Registers) -> Array:
    return (registers[index] if offset is None else registers[index] + offset).astype(_ADDRESS_TYPE)


def _read_as(index: int, dtype: np.dtype, registers: Registers) -> Array:
    return registers[index].view(dtype)


def _read_narrowed(index: int, type: Type, registers: Registers) -> Array:
    return registers[index].astype(STORAGE[type.bits]).view(type.dtype)


def _write_widened(
    index: int, storage: np.dtype, type: Type, registers: Registers, value: Array, active: Threads
) -> None:
    narrow = type.dtype if type.is_signed else STORAGE[type.bits]
    _write(index, storage, registers, value.view(narrow).astype(storage), active)


def elements(operand: str) -> list[str]:
    """The parts of `{a, b}`, `(a, b)` or `[a, b]`. Anything else is its own only part."""
    return split_operands(operand[1:-1]) if operand[0] in "{([" else [operand]


@lru_cache(4096)
def _base_and_offset(operand: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(operand)
    if match is None:
        raise Fault("unsupported", f"cannot read the operand {operand}")
    return match[1], parse_integer(match[2].replace(" ", "")) if match[2] else 0
