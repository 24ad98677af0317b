"""Reading a program: IR of any stage, or Python source."""

import re
from importlib import import_module

from tt_opt.dialects.builtin import Module
from tt_opt.ir.locations import Source
from tt_opt.syntax import parse

SPLIT_MARKER = "// -----"


def is_python(source: Source, signature: str | None) -> bool:
    return source.name.endswith(".py") or signature is not None


def load_module(
    source: Source, kernel: str | None = None, signature: str | None = None, *, allow_unregistered: bool = False
) -> Module:
    if is_python(source, signature):
        return import_module("tt_opt.frontend").load_kernel(source, kernel, signature)
    padding = "\n" * (source.first_line - 1)  # A part of a split file keeps its line numbers.
    return parse(padding + source.text, source.name, allow_unregistered=allow_unregistered)


def split_source(source: Source) -> list[Source]:
    parts, line = [], source.first_line
    for text in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}[ \t\r]*$", source.text):
        parts.append(Source(source.name, text, line))
        line += text.count("\n")
    return parts
