"""`tt-opt --ir-dump`: listing, choosing and comparing the sections of a log."""

from typing import Any

import click

from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import Position, Source
from tt_opt.syntax.files import list_dumps


class Sections(click.ParamType):
    """The numbers of one section or two, or none for `list`."""

    name = "N|N,M|list"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, ...]:
        words = [] if value == "list" else value.split(",")
        if len(words) > 2:
            self.fail("give one section to read, or two to compare", param, ctx)
        return tuple(click.INT.convert(word, param, ctx) for word in words)


def listing(log: Source) -> str:
    if not (headings := list_dumps(log)):
        raise CompileError("the file has no 'IR Dump' sections", position=Position(log, 0))
    return "".join(f"{number:4}  {heading}\n" for number, heading in enumerate(headings, 1))


def difference(sections: list[Source], texts: list[str]) -> str:
    """Empty if the two differ only in the names of values and aliases."""
    from tt_opt.tools.changes import unified

    lines = list(unified(*(text.splitlines() for text in texts)))
    headings = [f"{sign} {list_dumps(section)[0]}" for sign, section in zip(("---", "+++"), sections)]
    return "".join(f"{line}\n" for line in [*headings, *lines]) if lines else ""
