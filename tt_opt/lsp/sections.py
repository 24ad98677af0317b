"""One module's text: a whole file, a section of a log, or a part between `// -----` lines. Offsets count within it."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.compiler.inputs import holds_only_comments
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op
from tt_opt.ir.diagnostics import CompileError, Diagnostic, handle_diagnostics
from tt_opt.ir.locations import UNKNOWN, Location, Source
from tt_opt.ir.types import Type
from tt_opt.lsp.names import Name, Names, line_end, line_start
from tt_opt.syntax import parse
from tt_opt.syntax.cursor import Cursor, Named

_SHAPED_TYPE = re.compile(r"(?<![\w.])(?:tensor|![\w.]+\.memdesc)(?=<)")
_LOCATION = re.compile(r"(?<![\w.#%])loc(?=\()")
_MAX_ALIASES = 200  # That one type or location is made of.


class Reading:
    """What the parser made of a section. After an error there is no module, but there are the values before it."""

    def __init__(self, source: Source, allows_unregistered: bool) -> None:
        self.named: Named = {}
        self.module: Module | None = None
        self.messages: list[Diagnostic] = []
        try:
            with handle_diagnostics(self.messages.append):
                self.module = parse(source.text, source.name, allows_unregistered, named=self.named)
        except CompileError as error:
            self.messages.append(error.diagnostic)

    @cached_property
    def facts(self) -> AxisAnalysis | None:
        return AxisAnalysis(self.module) if self.module else None


class Span(NamedTuple):
    start: int
    end: int


class Section:
    def __init__(self, name: str, text: str, allows_unregistered: bool) -> None:
        self.source, self.text, self.allows_unregistered = Source(name, text), text, allows_unregistered

    @property
    def reading(self) -> Reading:
        return _reading_of(self)

    @property
    def names(self) -> Names:
        return _names_of(self)

    @cached_property
    def messages(self) -> list[Diagnostic]:
        return [] if holds_only_comments(self.source) else self.reading.messages

    def line_at(self, offset: int) -> Span:
        return Span(line_start(self.text, offset), line_end(self.text, offset))

    def op_at(self, offset: int) -> Op | None:
        """The op whose name begins here."""
        ops = self.reading.module.walk() if self.reading.module else []
        return next((op for op in ops if op.position and op.position.offset == offset), None)

    def shaped_type_at(self, offset: int) -> Span | None:
        """The `tensor<…>` or `memdesc<…>` around an offset."""
        return self._group_at(_SHAPED_TYPE, offset)

    def written_location_at(self, offset: int) -> Span | None:
        return self._group_at(_LOCATION, offset)

    def type_in(self, span: Span) -> Type | None:
        op = self._read_alone(f"%0 = ub.poison : {self.text[span.start : span.end]}", span)
        return op.result.type if op else None

    def location_at(self, offset: int) -> Location:
        """The `loc(…)` around an offset, or else that of the op on its line, which follows the op's regions."""
        span = self.written_location_at(offset) or self._last_location(self.line_at(offset))
        op = span and self._read_alone(f"%0 = ub.poison : i32 {self.text[span.start : span.end]}", span)
        return op.loc if op else UNKNOWN

    def _last_location(self, line: Span) -> Span | None:
        for region in self.names.regions:
            if line.start <= region.start < line.end < region.end:
                line = self.line_at(region.end)
        return next(reversed(self._groups(_LOCATION, line)), None)

    def _group_at(self, head: re.Pattern[str], offset: int) -> Span | None:
        return next(
            (span for span in self._groups(head, self.line_at(offset)) if span.start <= offset < span.end), None
        )

    def _groups(self, head: re.Pattern[str], line: Span) -> list[Span]:
        """Each match on a line, with the brackets that follow it."""
        cursor, spans = Cursor(self.source), []
        cursor.offset, cursor.end = line
        while found := head.search(self.text, cursor.offset, line.end):
            try:
                cursor.offset = cursor.group_end(found.end())
            except CompileError:
                break
            spans.append(Span(found.start(), cursor.offset))
        return spans

    def _end_of_alias(self, definition: Name) -> int:
        """An encoding that was written by hand may take several lines."""
        end = line_end(self.text, definition.start)
        if (bracket := self.text.find("<", definition.end, end)) >= 0:
            with suppress(CompileError):
                return max(end, Cursor(self.source).group_end(bracket))
        return end

    def _read_alone(self, statement: str, part: Span) -> Op | None:
        """With no more than the aliases that `part` needs, so that an error elsewhere does not matter."""
        lines: dict[str, str] = {}
        waiting: list[Name] = self.names.between(*part)
        while waiting and len(lines) < _MAX_ALIASES:
            name = waiting.pop()
            if name.text not in lines and name.text[0] in "#!" and (definition := self.names.definition(name)):
                end = self._end_of_alias(definition)
                lines[name.text] = self.text[definition.start : end]
                waiting += self.names.between(definition.end, end)
        module = Reading(Source(self.source.name, "\n".join([*lines.values(), statement])), False).module
        return module.body.first if module else None


# A log may have hundreds of sections. Of most, only the messages are kept.
@lru_cache(maxsize=4)
def _reading_of(section: Section) -> Reading:
    return Reading(section.source, section.allows_unregistered)


@lru_cache(maxsize=4)
def _names_of(section: Section) -> Names:
    return Names(section.text)
