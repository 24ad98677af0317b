"""A decoded kernel: a flat list of steps over numbered registers, with every call inlined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tt_opt.ptxsim.faults import Site
from tt_opt.ptxsim.parser import Function, Module, Statement, Variable
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import Array

if TYPE_CHECKING:
    from tt_opt.ptxsim.machine import Cta

Registers = list[Array]
EXIT = -1


class Wait(NamedTuple):
    """These threads cannot finish the step yet, and will try it again."""

    threads: Threads
    reason: Callable[[], str]


Action = Callable[["Cta", Threads], Wait | None]


@dataclass(slots=True)
class Step:
    """Runs `action`, or else jumps to `target`. `rendezvous` holds threads back until those they need have come."""

    statement: Statement
    action: Action | None = None
    target: int = EXIT
    guard: int | None = None
    guard_is_negated: bool = False
    rendezvous: Action | None = None
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    is_copy: bool = False
    only_computes: bool = False  # From registers to a register, in all threads that come here.
    is_counted: bool = True


class Symbol(NamedTuple):
    """A variable's place. The parameters of calls are `local`; `dynamic` is the shared memory sized at launch."""

    space: str
    offset: int
    variable: Variable


@dataclass
class Program:
    module: Module
    entry: Function
    steps: list[Step] = field(default_factory=list)
    register_bits: list[int] = field(default_factory=list)
    # Whatever else an operand can name also gets a register, filled before the first step.
    constants: dict[tuple[int, int], int] = field(default_factory=dict)
    special_registers: dict[str, int] = field(default_factory=dict)
    addresses: dict[tuple[Symbol, int], int] = field(default_factory=dict)
    symbols: list[Symbol] = field(default_factory=list)
    space_bytes: dict[str, int] = field(default_factory=dict)
    expected_registers: list[int] = field(default_factory=list)  # The first operands of `atom.cas`.
    smallest_shared_access_bytes: int = 8
    smallest_global_access_bytes: int = 16

    @cached_property
    def read_registers(self) -> set[int]:
        """Once all is decoded."""
        return {register for step in self.steps for register in step.reads}

    @cached_property
    def guesses(self) -> set[int]:
        """The loads that give a compare-and-swap the value that it expects. It checks that, so they may be stale."""
        makers: dict[int, list[int]] = {}
        for number, step in enumerate(self.steps if self.expected_registers else ()):
            for register in step.writes:
                makers.setdefault(register, []).append(number)
        loads, seen, pending = set(), set(self.expected_registers), list(self.expected_registers)
        while pending:
            for number in makers.get(pending.pop(), ()):
                step = self.steps[number]
                if step.statement.opcode.startswith(("ld.", "atom.")):
                    loads.add(number)
                else:
                    pending += set(step.reads) - seen
                    seen.update(step.reads)
        return loads

    def new_register(self, bits: int) -> int:
        self.register_bits.append(bits)
        return len(self.register_bits) - 1

    def allocate(self, space: str, variable: Variable) -> Symbol:
        offset = align_up(self.space_bytes.get(space, 0), variable.alignment)
        self.space_bytes[space] = offset + variable.size_bytes
        self.symbols.append(Symbol(space, offset, variable))
        return self.symbols[-1]

    def site(self, step: int) -> Site:
        return self.module.site(self.steps[step].statement)


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment
