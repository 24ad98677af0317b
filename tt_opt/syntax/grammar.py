"""The lark parser for grammar/mlir.lark, and the outline of a file that it finds."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from lark import Lark

_PACKAGE = Path(__file__).parent.parent
# The checkout comes first, because an editable install keeps a stale copy in the package.
_GRAMMARS = (_PACKAGE.parent / "grammar" / "mlir.lark", _PACKAGE / "_grammar" / "mlir.lark")


class Statement(NamedTuple):
    """Where an op stands in the text. Its regions are keyed by the offset of their opening brace."""

    start: int
    end: int
    regions: dict[int, RegionOutline] | None = None


class BlockOutline(NamedTuple):
    label: Statement | None
    statements: list[Statement]


class RegionOutline(NamedTuple):
    start: int
    end: int
    blocks: list[BlockOutline]


class FileOutline(NamedTuple):
    aliases: list[Statement]
    statements: list[Statement]


class GrammarError(Exception):
    """`expected` names terminals; `found` is empty at the end of the text."""

    def __init__(self, offset: int, found: str, expected: set[str]) -> None:
        self.offset, self.found, self.expected = offset, found, expected


class _Alias(Statement):
    pass


class _Outliner:
    """Builds the outline while lark parses. Types, attributes and locations stay trees."""

    def file(self, parts: list[Any]) -> FileOutline:
        aliases: list[Statement] = [part for part in parts if type(part) is _Alias]
        return FileOutline(aliases, [part for part in parts if type(part) is Statement])

    def alias(self, parts: list[Any]) -> Statement:
        return _Alias(parts[0].start_pos, parts[0].end_pos)

    def operation(self, parts: list[Any]) -> Statement:
        first, last = parts[0], parts[-1]
        if first is last:
            return Statement(first.start_pos, first.end_pos)
        regions = {part.start: part for part in parts if isinstance(part, RegionOutline)}
        return Statement(first.start_pos, last.end if isinstance(last, RegionOutline) else last.end_pos, regions)

    def block(self, parts: list[Any]) -> BlockOutline:
        return BlockOutline(Statement(parts[0].start_pos, parts[0].end_pos), parts[1:])

    def region(self, parts: list[Any]) -> RegionOutline:
        entry = [part for part in parts if isinstance(part, Statement)]
        blocks = [BlockOutline(None, entry)] if entry else []
        return RegionOutline(parts[0].start_pos, parts[-1].end_pos, blocks + parts[1 + len(entry) : -1])


@cache
def _parser() -> Lark:
    from lark import Lark

    grammar = next(path for path in _GRAMMARS if path.exists()).read_text(encoding="utf-8")
    starts = ["file", "region", "attribute", "location"]
    return Lark(grammar, parser="lalr", start=starts, transformer=_Outliner())  # type: ignore[arg-type]


def parse_rule(rule: str, text: str) -> Any:
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        return _parser().parse(text, rule)
    except UnexpectedCharacters as error:
        raise GrammarError(error.pos_in_stream or 0, error.char, set(error.allowed or ())) from None
    except UnexpectedToken as error:
        offset = len(text.rstrip()) if error.token.type == "$END" else error.token.start_pos
        raise GrammarError(offset, str(error.token), set(error.expected)) from None
