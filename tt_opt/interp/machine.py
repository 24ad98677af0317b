"""Running blocks of ops, and the table that gives each op its meaning.

`interp/DIALECT.py` holds the semantics of a dialect, and is imported when its first op is met. A semantic function gets
one argument per operand field: a value, None for an absent one, or a list. It returns the result, a sequence of them if
the op has several, or nothing.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

from tt_opt.dialects.builtin import Module
from tt_opt.dialects.gpu import Fence
from tt_opt.findings.reports import Event, Finding
from tt_opt.interp.memory import AccessError, Memory
from tt_opt.interp.numbers import NotRepresentable
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.traits import CONSTANT, TERMINATOR

T = TypeVar("T")
FunctionT = TypeVar("FunctionT", bound=Callable[..., object])
# What a value holds follows from its type, which the verifier has checked: an array for numbers and pointers, a `View`
# for on-chip memory, a `Descriptor` or a `BlockPointer`, and None for a token.
Contents = Any
Observer = Callable[[Value, Contents], None]


class ExecutionError(CompileError):
    """The kernel went wrong on these arguments: a bad access, a failed assertion, a race or a deadlock."""

    kind: str | None = "invalid"  # As in a finding. None where the interpreter only gave up.
    program: tuple[int, int, int] | None = None
    race: Finding | None = None

    def finding(self, kernel: str) -> Finding | None:
        if self.race or not self.kind:
            return self.race and self.race._replace(kernel=kernel)
        error = self.diagnostic
        events = [Event(error.message, error.loc, self.program), *(Event(x.message, x.loc) for x in error.notes)]
        return Finding(self.kind, kernel, error.message, events)


class Wait(NamedTuple):
    """Why a thread cannot go on."""

    frame: Frame
    op: Op
    reason: str


# A thread of control. It yields what it is waiting for, or nothing if it merely lets others run.
Running = Generator[Sequence[Wait], None, T]


class Semantics(NamedTuple):
    function: Callable[..., Contents]
    takes_frame: bool
    may_wait: bool


_SEMANTICS: dict[type[Op], Semantics] = {}


def evaluates(*kinds: type[Op]) -> Callable[[FunctionT], FunctionT]:
    """Declare `function(op, *operands)` as the meaning of these ops and their subclasses."""
    return _registration(kinds, takes_frame=False)


def executes(*kinds: type[Op]) -> Callable[[FunctionT], FunctionT]:
    """Declare `function(frame, op, *operands)`. One that runs regions or waits is a generator: see `Running`."""
    return _registration(kinds, takes_frame=True)


def _registration(kinds: Iterable[type[Op]], takes_frame: bool) -> Callable[[FunctionT], FunctionT]:
    def register(function: FunctionT) -> FunctionT:
        for kind in kinds:
            _SEMANTICS[kind] = Semantics(function, takes_frame, inspect.isgeneratorfunction(function))
        return function

    return register


@evaluates(Fence)
def _nothing(op: Fence, *operands: Contents) -> None:
    """The threads, warps and CTAs of a program already move as one, and launches never overlap."""


def semantics_of(kind: type[Op]) -> Semantics | None:
    if kind not in _SEMANTICS:
        dialect = kind.name.partition(".")[0]
        if dialect.isidentifier() and find_spec(f"tt_opt.interp.{dialect}"):
            import_module(f"tt_opt.interp.{dialect}")
    return next((_SEMANTICS[base] for base in kind.__mro__ if base in _SEMANTICS), None)


Group = Value | list[Value] | None


class _Step(NamedTuple):
    op: Op
    function: Callable[..., Contents]
    takes_frame: bool
    may_wait: bool
    groups: list[Group] | None  # A value, a list or None for each field; None if all fields are single values.


@dataclass
class Launch:
    """What all programs of a grid share."""

    module: Module
    grid: tuple[int, int, int]
    memory: Memory
    observe: Observer | None = None
    iterations_left: float = float("inf")
    check_fences: bool = False
    check_claims: Callable[[Value, dict[Value, Contents]], None] | None = None
    events: int = 0  # Counts what may end a wait, other than changes to global memory.
    polls: int = 0  # Counts atomics and volatile loads.
    tickets: Contents | None = None  # The address of the counter that hands out programs.
    plans: dict[Block, list[_Step]] = field(default_factory=dict)

    @property
    def progress(self) -> int:
        return self.events + self.memory.changes

    def plan(self, block: Block) -> list[_Step]:
        if block not in self.plans:
            self.plans[block] = [self._step(op) for op in block if not op.traits & TERMINATOR]
        return self.plans[block]

    def _step(self, op: Op) -> _Step:
        semantics = semantics_of(type(op))
        if semantics is None:
            raise op.error(f"the interpreter cannot run '{op.name}'")
        groups = [getattr(op, field.name) for field in op.operand_fields] if op.has_segments else None
        if op.traits & CONSTANT and not semantics.takes_frame:
            value = semantics.function(op)
            return _Step(op, lambda _: value, False, False, None)
        return _Step(op, *semantics, groups)


class Scope:
    """Holds state that a dialect keeps for one program or for one group of warps."""

    def __init__(self) -> None:
        self._states: dict[type, Any] = {}

    def state(self, kind: type[T]) -> T:
        if kind not in self._states:
            self._states[kind] = kind()
        return self._states[kind]


class Program(Scope):
    def __init__(self, id: tuple[int, int, int]) -> None:
        super().__init__()
        self.id = id
        self.at_exit: list[Callable[[], None]] = []


class Warps(Scope):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count


class Frame:
    """One activation of a function, or of a partition."""

    def __init__(self, launch: Launch, program: Program, warps: Warps, depth: int = 0) -> None:
        self.launch, self.program, self.warps, self.depth = launch, program, warps, depth
        self.memory = launch.memory
        self.observe: Observer | None = self._observe_and_check if launch.check_claims else launch.observe
        self.screen: Callable[[Frame, Op], None] | None = None  # Sees each op before it runs.
        self.values: dict[Value, Contents] = {}

    def run(self, block: Block, arguments: Sequence[Contents] = ()) -> Running[list[Contents]]:
        """Run a block, and return the values of its terminator's operands."""
        values, observe = self.values, self.observe
        values.update(zip(block.args, arguments, strict=True))
        if observe:
            for argument in block.args:
                observe(argument, values[argument])
        for op, function, takes_frame, may_wait, groups in self.launch.plan(block):
            if self.screen:
                self.screen(self, op)
            if takes_frame and self.memory.races:
                self.memory.races.before(self, op)
            if groups is None:
                operands = [values[operand] for operand in op.operands]
            else:
                operands = [[values[v] for v in g] if isinstance(g, list) else g and values[g] for g in groups]
            try:
                outcome = function(self, op, *operands) if takes_frame else function(op, *operands)
                if may_wait:
                    outcome = yield from outcome
            except AccessError as error:
                raise self._bad_access(op, error) from None
            except NotRepresentable as error:
                raise op.error(str(error)) from None
            results = op.results
            if len(results) == 1 and type(outcome) is not list:
                values[results[0]] = outcome
            elif results:
                values.update(zip(results, outcome, strict=True))
            if observe:
                for result in results:
                    observe(result, values[result])
        return [values[operand] for operand in block.terminator.operands]

    def _observe_and_check(self, value: Value, contents: Contents) -> None:
        for observer, seen in ((self.launch.observe, contents), (self.launch.check_claims, self.values)):
            if observer:
                observer(value, seen)

    def error(self, op: Op, message: str, kind: str | None = "invalid") -> ExecutionError:
        error = ExecutionError(f"{message} (program id {self.program.id})", op.loc, op.position)
        error.kind, error.program = kind, self.program.id
        return error

    def count_iteration(self, op: Op) -> None:
        self.launch.iterations_left -= 1
        if self.launch.iterations_left < 0:
            raise self.error(op, "stopped: the launch has used up its limit of loop iterations", None)

    def _bad_access(self, op: Op, cause: AccessError) -> ExecutionError:
        from tt_opt.interp.overflow import find_overflow

        error = self.error(op, f"'{op.name}' {cause}", cause.kind)
        if op.operands and (overflow := find_overflow(op.operands[0], self.values)):
            culprit, message = overflow
            error.kind = "overflow"
            error.note(message, culprit.loc, culprit.position)
        return error


def interleave(launch: Launch, threads: Iterable[Running[None]]) -> Running[None]:
    """Run threads in turn, each until it yields. Yields after a round that some survive: all their waits, if stuck."""
    turn: Iterable[Running[None]] = threads
    while True:
        survivors: list[Running[None]] = []
        waits: list[Wait] = []
        before, is_stuck = launch.progress, True
        for thread in turn:
            waiting = next(thread, None)
            if waiting is not None:
                survivors.append(thread)
                waits += waiting
            is_stuck = is_stuck and bool(waiting)
        if not survivors:
            return
        yield waits if is_stuck and launch.progress == before else ()
        turn = survivors
