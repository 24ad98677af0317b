"""Reading a program: IR of any stage, or Python source."""

from tt_opt.dialects.builtin import Module
from tt_opt.ir.locations import Source
from tt_opt.syntax import parse


def load_module(
    source: Source, kernel: str | None = None, signature: str | None = None, *, allow_unregistered: bool = False
) -> Module:
    padding = "\n" * (source.first_line - 1)  # A part of a split file keeps its line numbers.
    return parse(padding + source.text, source.name, allow_unregistered=allow_unregistered)
