"""The answers for a file of IR, in the protocol's terms."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lsprotocol import types
from pygls.uris import from_fs_path

from tt_opt.compiler.inputs import split_source
from tt_opt.ir.diagnostics import Diagnostic
from tt_opt.ir.locations import Position, Source
from tt_opt.lsp import hovers, origins
from tt_opt.lsp.documents import SEVERITIES, SOURCE, Document
from tt_opt.lsp.explaining import with_notes
from tt_opt.lsp.names import Name
from tt_opt.lsp.sections import Section
from tt_opt.syntax.files import split_log
from tt_opt.tools.expectations import is_expected

_WORD = re.compile(r'"?[%#!@^]?[\w$.]+"?|.?')
_FUNCTION = re.compile(r"(?m)^[^/\n]*?\b(?:func|entry)(?: ++[a-z_]++)? ++(@[\w$.-]++)")
_HEADING = re.compile(r"// -+// (?:\w+ internal )?IR Dump (\w+:? \S+)")


class _Placed(NamedTuple):
    """A section, and the row of the file at which it starts."""

    section: Section
    row: int


class IrFile:
    def __init__(self, document: Document, workspace: Sequence[str], previous: "IrFile | None") -> None:
        self.document = document
        self._folders = [os.path.dirname(document.path), *workspace]
        source = Source(document.path, document.text)
        dumps = split_log(source)
        allows = "allow-unregistered-dialect" in document.text  # As a test's RUN line says.
        # An edit changes one section. The others need not be read again.
        known = {(old.text, old.allows_unregistered): old for old, _ in previous._placed} if previous else {}
        self._placed: list[_Placed] = [
            _Placed(known.get((part.text, allows)) or Section(source.name, part.text, allows), part.first_line - 1)
            for part in dumps or split_source(source)
        ]

    def diagnostics(self) -> Iterator[list[types.Diagnostic]]:
        """Section by section, so that the caller can answer questions in between."""
        for placed in self._placed:
            section = placed.section
            yield [self._diagnostic(placed, each) for each in section.messages if not is_expected(section.source, each)]

    def _diagnostic(self, placed: _Placed, said: Diagnostic) -> types.Diagnostic:
        text = placed.section.text
        word = _WORD.match(text, min(said.position.offset if said.position else 0, len(text)))
        assert word is not None
        return types.Diagnostic(
            self._range(placed, *word.span()), with_notes(said), SEVERITIES[said.severity], source=SOURCE
        )

    def hover(self, position: types.Position) -> list[str]:
        placed, offset = self._locate(position)
        section = placed.section
        paragraphs = hovers.describe(section, offset)
        name = section.names.at(offset)
        definition = section.names.definition(name) if name else None
        if paragraphs and not section.shaped_type_at(offset):
            location = section.location_at(definition.start if definition else offset)
            paragraphs.insert(1, origins.quote(location, self._folders))  # A picture would push it out of sight.
        return [paragraph for paragraph in paragraphs if paragraph]

    def definition(self, position: types.Position) -> list[types.Location]:
        """Of a name, or else the Python line: a location's alias says less than the line that it stands for."""
        placed, offset = self._locate(position)
        name = placed.section.names.at(offset)
        definition = placed.section.names.definition(name) if name else None
        is_location = placed.section.written_location_at(offset)
        if (is_location or hovers.op_name_at(placed.section, offset)) and (lines := self.python_lines(position)):
            return lines
        return [self._location(placed, definition)] if definition else []

    def python_lines(self, position: types.Position) -> list[types.Location]:
        placed, offset = self._locate(position)
        locations = []
        for frame in origins.frames_here(placed.section.location_at(offset), self._folders):
            start = types.Position(min(max(frame.line - 1, 0), 2**31 - 1), 0)  # The protocol has no larger numbers.
            locations.append(types.Location(from_fs_path(frame.file) or "", types.Range(start, start)))
        return locations

    def mentions(self, position: types.Position, *, with_definition: bool) -> list[types.Location]:
        placed, offset = self._locate(position)
        names = placed.section.names
        definition = names.definition(name) if (name := names.at(offset)) else None
        found = names.mentions(definition) if definition else []
        return [self._location(placed, name) for name in found if with_definition or name is not definition]

    def outline(self) -> list[types.DocumentSymbol]:
        """The functions; in a log, under each section with the number that `--ir-dump` takes."""
        symbols = []
        for number, placed in enumerate(self._placed, 1):
            text, functions = placed.section.text, []
            for found in _FUNCTION.finditer(text):
                extent = self._range(placed, *found.span(1))
                functions.append(types.DocumentSymbol(found[1], types.SymbolKind.Function, extent, extent))
            if heading := _HEADING.match(text):
                whole, title = self._range(placed, 0, len(text)), self._range(placed, *heading.span(1))
                name = f"{number}: {heading[1]}"
                functions = [types.DocumentSymbol(name, types.SymbolKind.Module, whole, title, children=functions)]
            symbols += functions
        return symbols

    def _locate(self, position: types.Position) -> tuple[_Placed, int]:
        placed = self._placed[max(bisect_right(self._placed, position.line, key=lambda each: each.row) - 1, 0)]
        starts, row = placed.section.source.line_starts, position.line - placed.row
        if not 0 <= row < len(starts):
            return placed, len(placed.section.text)
        return placed, min(starts[row] + self.document.column_at(position), len(placed.section.text))

    def _range(self, placed: _Placed, start: int, end: int) -> types.Range:
        places = (Position(placed.section.source, offset).location for offset in (start, end))
        return types.Range(*(self.document.position(placed.row + at.line - 1, at.column - 1) for at in places))

    def _location(self, placed: _Placed, name: Name) -> types.Location:
        return types.Location(self.document.uri, self._range(placed, name.start, name.end))
