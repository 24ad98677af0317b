"""What the simulator reports, and where."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

from tt_opt.findings.views import Element

Kind = Literal[
    "unsupported",
    "invalid",
    "out-of-bounds",
    "misaligned",
    "uninitialized",
    "race",
    "in-flight",
    "proxy-fence",
    "deadlock",
    "assert",
    "limit",
]

_MAX_QUOTE_LENGTH = 160
_MAX_RANGES = 6


class SourceLine(NamedTuple):
    file: str
    line: int
    column: int


class Site(NamedTuple):
    """A PTX statement, and the line of the user's program that it came from."""

    path: str
    line: int
    text: str
    source: SourceLine | None = None

    def describe(self, severity: str, message: str) -> str:
        text = " ".join(self.text.split())
        if len(text) > _MAX_QUOTE_LENGTH:
            text = f"{text[: _MAX_QUOTE_LENGTH // 2]} … {text[-_MAX_QUOTE_LENGTH // 2 :]}"
        if self.source is None:
            return f"{self.path}:{self.line}:1: {severity}: {message}\n{text}\n^"
        file, line, column = self.source
        lines = [f"{file}:{line}:{column}: {severity}: {message}"]
        if quote := linecache.getline(file, line).rstrip():
            lines += [quote, " " * min(max(column - 1, 0), len(quote)) + "^"]
        return "\n".join([*lines, f"  {self.path}:{self.line}: {text}"])


class Fault(Exception):
    """The kernel did something wrong, or uses something that the simulator does not know."""

    def __init__(self, kind: Kind, message: str, site: Site | None = None) -> None:
        super().__init__(kind, message)
        self.kind, self.message, self.site = kind, message, site
        self.notes: list[tuple[str, Site]] = []
        self.element: Element | None = None  # That of a race in global memory.

    def note(self, message: str, site: Site) -> Fault:
        self.notes.append((message, site))
        return self

    def __str__(self) -> str:
        return self.describe("error")

    def describe(self, severity: str) -> str:
        message = f"{self.message} [{self.kind}]"
        first = self.site.describe(severity, message) if self.site else f"{severity}: {message}"
        return "\n".join([first, *(site.describe("note", text) for text, site in self.notes)])


def name_threads(threads: Iterable[int]) -> str:
    """`thread 3`, or `threads 0-31, 64`."""
    numbers = sorted({int(thread) for thread in threads})
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    ranges = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    more = ", …" if len(ranges) > _MAX_RANGES else ""
    return f"{'threads' if len(numbers) > 1 else 'thread'} {', '.join(ranges[:_MAX_RANGES])}{more}"
