"""Functions and globals of MLIR's LLVM dialect, with which Triton's logs end. They are kept as text.

Only aliases and locations are read, so that the text can be printed under other aliases, and without locations.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from tt_opt.dialects.builtin import Verbatim
from tt_opt.ir.locations import UNKNOWN, Location, Position
from tt_opt.syntax.cursor import STRING

if TYPE_CHECKING:
    from tt_opt.syntax.parser import Parser
    from tt_opt.syntax.printer import Printer

START = re.compile(r"llvm\.(?:func|mlir\.global|mlir\.alias|comdat|module_flags)\b")
_REFERENCE = re.compile(rf"{STRING.pattern}|//[^\n]*|( loc\(|(?<![\w$.])[#!][A-Za-z_][\w$-]*+(?![.<]))")
_END = re.compile(r"(?:\s*//[^\n]*)*\s*\Z")


def read_verbatim(parser: Parser, start: int, end: int) -> Verbatim:
    text, op = parser.text, Verbatim(position=Position(parser.source, start))
    indent = "\n" + " " * (start - text.rfind("\n", 0, start) - 1)
    pieces: list[object] = []
    copied = searched = start
    parser.end = end
    while found := _REFERENCE.search(text, searched, end):
        searched = found.end()
        if found[1]:
            pieces.append(text[copied : found.start()].replace(indent, "\n"))
            is_location = found[1] == " loc("
            parser.offset = found.start() + is_location
            copied = searched = parser.group_end(found.end() - 1) if is_location else found.end()
            pieces.append(parser.location() if is_location else parser.attribute())
    rest = _END.sub("", text[copied:end], 1).replace(indent, "\n")
    if not rest and isinstance(last := pieces[-1], Location):
        op.loc, op.pieces = last, tuple(pieces[:-1])
    else:
        op.pieces = (*pieces, rest)
    return op


def write_verbatim(printer: Printer, op: Verbatim, debuginfo: bool) -> str:
    def spell(index: int, piece: object) -> str:
        if index % 2 == 0:
            return str(piece).replace("\n", "\n" + printer.indent)
        if isinstance(piece, Location):
            return f" loc({printer.spell[piece]})" if debuginfo and op.loc is not UNKNOWN else ""
        return printer.spell.attribute(piece)

    return "".join([spell(index, piece) for index, piece in enumerate(op.pieces)])
