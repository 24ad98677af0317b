"""Errors, warnings and remarks, each tied to a place in the user's program."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from tt_opt.ir.locations import UNKNOWN, FileLocation, Location, Position

if TYPE_CHECKING:
    from tt_opt.ir.core import Op

_LONGEST_QUOTE = 200


class Diagnostic:
    """`severity` is "error", "warning", "remark" or "note"."""

    def __init__(self, severity: str, message: str, loc: Location = UNKNOWN, position: Position | None = None) -> None:
        self.severity, self.message, self.loc, self.position = severity, message, loc, position
        self.notes: list[Diagnostic] = []

    def __str__(self) -> str:
        """The message at the program's own source line if that is known, else at the line of IR."""
        frames = self.loc.frames()
        lines = []
        if frames:
            lines += _at(frames[0], self.severity, self.message, linecache.getline(frames[0].file, frames[0].line))
            lines += [f"{frame}: note: called from here" for frame in frames[1:]]
        if self.position and not frames:
            lines += _at(self.position.location, self.severity, self.message, self.position.line_text)
        elif self.position and self.severity == "error":
            lines += _at(self.position.location, "note", "in this operation", self.position.line_text)
        return "\n".join([*(lines or [f"{self.severity}: {self.message}"]), *map(str, self.notes)])


class Remark(Diagnostic):
    """What an optimisation did in `function`, an op of the module's own block."""

    def __init__(self, message: str, loc: Location, position: Position | None, function: Op, overrules: bool) -> None:
        super().__init__("remark", message, loc, position)
        self.function, self.overrules = function, overrules


def _at(place: FileLocation, severity: str, message: str, line: str) -> list[str]:
    heading = f"{place}: {severity}: {message}"
    if not line.strip():
        return [heading]
    column = max(place.column - 1, 0)
    start = max(0, column - _LONGEST_QUOTE // 2)
    quote = line.rstrip()[start : start + _LONGEST_QUOTE].replace("\t", " ")
    return [heading, quote, " " * min(column - start, len(quote)) + "^"]


class CompileError(Exception):
    """The input is at fault: it is malformed, or asks for something that the target cannot do."""

    def __init__(self, message: str, loc: Location = UNKNOWN, position: Position | None = None) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic("error", message, loc, position)

    def note(self, message: str, loc: Location = UNKNOWN, position: Position | None = None) -> CompileError:
        self.diagnostic.notes.append(Diagnostic("note", message, loc, position))
        return self

    def __str__(self) -> str:
        return str(self.diagnostic)


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """The end of a message about a misspelt word, or nothing if no known one is near."""
    from difflib import get_close_matches

    words, letters = list(known), sorted(word)  # In a short word, two swapped letters are too much for difflib.
    nearest = get_close_matches(word[:100], words, 1, 0.7) or [other for other in words if sorted(other) == letters]
    return f"; did you mean '{prefix}{nearest[0]}'?" if nearest else ""


class OutOfChipMemory(CompileError):
    """A kernel needs more shared memory or tensor memory than the GPU has."""

    def __init__(self, memory: str, unit: str, needed: int, limit: int, arch: str, op: Op) -> None:
        super().__init__(f"the kernel needs {needed} {unit} of {memory}; {arch} allows {limit}", op.loc, op.position)
        self.memory, self.unit, self.needed, self.limit = memory, unit, needed, limit


def _print_unless_remark(diagnostic: Diagnostic) -> None:
    if diagnostic.severity != "remark":
        print(diagnostic, file=sys.stderr)


_handler: ContextVar[Callable[[Diagnostic], None]] = ContextVar("handler", default=_print_unless_remark)


def report(diagnostic: Diagnostic) -> None:
    _handler.get()(diagnostic)


@contextmanager
def handle_diagnostics(handler: Callable[[Diagnostic], None]) -> Iterator[None]:
    """Send warnings, remarks and notes to `handler` instead of standard error."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def dropped_diagnostics() -> AbstractContextManager[None]:
    return handle_diagnostics(lambda diagnostic: None)


@contextmanager
def held_diagnostics() -> Iterator[list[Diagnostic]]:
    """Collect what is reported in a list, and report what is still in it at the end."""
    held: list[Diagnostic] = []
    try:
        with handle_diagnostics(held.append):
            yield held
    finally:
        for diagnostic in held:
            report(diagnostic)
