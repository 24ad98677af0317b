"""`--verify-diagnostics`: comparing messages with the `expected-error {{…}}` comments of the input."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tt_opt.ir.diagnostics import Diagnostic
from tt_opt.ir.locations import UNKNOWN, Position, Source

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d{1,9}|above|below|unknown))? *\{\{(?P<text>.*)\}\}"
)


class _Expectation(NamedTuple):
    severity: str
    line: int | None  # None for a message with no place.
    text: str
    pattern: re.Pattern[str]
    position: Position


def mismatches(source: Source, diagnostics: Sequence[Diagnostic], *, only_expected: bool = False) -> list[Diagnostic]:
    """An error for each message that was not expected, and for each expected one that did not come.

    Passes remark and note freely, so those two kinds are held against the input only if it expects one of the kind.
    """
    try:
        expectations = list(_expectations(source))
    except re.error as error:
        return [Diagnostic("error", f"an expectation is no regular expression: {error}", UNKNOWN, Position(source, 0))]
    strict = {"error", "warning", *(expectation.severity for expectation in expectations)}
    strict = set() if only_expected else strict
    unmet = dict.fromkeys(expectations)
    problems = []
    for diagnostic in (item for outer in diagnostics for item in (outer, *outer.notes)):
        lines = _lines_of(diagnostic, source)
        matches = [expectation for expectation in expectations if _is_met(expectation, diagnostic, lines)]
        for expectation in matches:
            unmet.pop(expectation, None)
        if not matches and diagnostic.severity in strict and (lines != [None] or diagnostic.severity != "note"):
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            problems.append(
                Diagnostic("error", message, UNKNOWN if diagnostic.position else diagnostic.loc, diagnostic.position)
            )
    for expectation in unmet:
        message = f'expected {expectation.severity} "{expectation.text}" was not produced'
        problems.append(Diagnostic("error", message, UNKNOWN, expectation.position))
    return problems


def is_expected(source: Source, diagnostic: Diagnostic) -> bool:
    try:
        expectations = list(_expectations(source)) if "expected-" in source.text else []
    except re.error:
        return False
    return any(_is_met(expectation, diagnostic, _lines_of(diagnostic, source)) for expectation in expectations)


def _is_met(expectation: _Expectation, diagnostic: Diagnostic, lines: list[int | None]) -> bool:
    is_there = expectation.severity == diagnostic.severity and expectation.line in lines
    return is_there and expectation.pattern.search(diagnostic.message) is not None


def _lines_of(diagnostic: Diagnostic, source: Source) -> list[int | None]:
    places = [*diagnostic.loc.frames(), *([diagnostic.position.location] if diagnostic.position else [])]
    return [place.line for place in places if place.file == source.name] or [None]


def _expectations(source: Source) -> Iterator[_Expectation]:
    lines = source.text.split("\n")
    matches = [_EXPECTATION.search(line) for line in lines]
    offset = 0
    for index, (line, match) in enumerate(zip(lines, matches)):
        if match:
            where = match["where"] or "+0"
            target = None
            if where in ("above", "below"):
                step, target = (1 if where == "below" else -1), index
                while 0 <= target < len(lines) and matches[target]:
                    target += step
            elif where != "unknown":
                target = index + int(where)
            number = None if target is None else source.first_line + target
            position = Position(source, offset + match.start())
            yield _Expectation(match["severity"], number, match["text"], _pattern(match), position)
        offset += len(line) + 1


def _pattern(match: re.Match[str]) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
    return re.compile("".join(f"(?:{part})" if index % 2 else re.escape(part) for index, part in enumerate(parts)))
