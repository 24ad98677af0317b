"""Where each name of an IR text is defined and used.

This goes by the punctuation alone and refuses nothing. So it also serves a file that is half typed, or in a dialect
that we do not read.
"""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from tt_opt.syntax.cursor import STRING

_VALUE = r"%[\w$.-]++"
_RESULTS = rf"{_VALUE}(?::\d++)?(?>[ \t]*+,[ \t]*+{_VALUE}(?::\d++)?)*+"
_KEY = rf"(?:[\w$.-]++|{STRING.pattern})"
_TOKEN = re.compile(
    rf"""(?:^|(?<=\{{)|(?=[%^#!@{{}}"/(,fe]))  # One quick test rules out most places.
    (?:(?P<results>(?:^|(?<=\{{))[ \t]*+{_RESULTS})(?=[ \t]*+=(?![ \t]*+%))
    | (?P<statement>^[ \t]*+(?="?[a-z]\w*+\.|[a-z]++[ ]%))
    | (?P<label>^[ \t]*+\^[\w$.-]++(?=[ \t]*+(?:\((?>{STRING.pattern}|[^"^\n])*?\))?[ \t]*+:))
    | (?P<result>{_VALUE})(?=[ \t]*+=(?![ \t]*+%))
    | (?P<bound>{_VALUE})(?=[ \t]*+=|[ ]in\b)
    | (?P<typed>(?:[(,]|^)[ \t]*+{_VALUE})(?=[ \t]*+:)
    | (?P<alias>^[ \t]*+[#!][\w$.-]++)(?=[ \t]*+=)
    | (?P<function>\b(?:func|entry)(?:[ ]++[a-z_]++)?[ ]++@{_KEY})
    | (?P<use>[%^#!@][\w$.-]++|@{STRING.pattern})(?P<number>(?<=[\w$.-])\#\d++)?
    | (?P<dictionary>\{{(?=\s*+{_KEY}\s*+[=,]|[ ]*+{_KEY}?[ ]*+\}}))
    | (?P<open>\{{) | (?P<close>\}}) | {STRING.pattern} | (?:"|//).*)""",
    re.MULTILINE | re.VERBOSE,
)
_NAME = re.compile(rf"[%^#!@][\w$.-]++|@{STRING.pattern}")


@dataclass
class Extent:
    """From a region's `{` to its `}`, or to the end of the text."""

    start: int
    end: int


@dataclass
class Name:
    """One mention of a value, a block, an alias or a function."""

    text: str
    start: int
    end: int  # After the `#1` of `%x#1`.
    scope: Extent | None = None  # Where it can be used, if this is its definition.


class Names:
    def __init__(self, text: str) -> None:
        self.all: list[Name] = []
        self.regions: list[Extent] = []  # Both in the order of the text.
        self._by_text: dict[str, list[Name]] = {}
        self._scan(text)

    def _scan(self, text: str) -> None:
        whole = Extent(0, len(text))
        scopes = [whole]
        braces: list[str] = []  # The kinds of those that are still to be closed.
        arguments: list[Name] = []  # They are definitions only if a region follows in the same statement.
        label_end = 0
        for token in _TOKEN.finditer(text):
            kind = token.lastgroup
            if kind in ("results", "statement", "label", "function"):
                arguments = []
            match kind:
                case "use" | "number":
                    self._add(Name(token["use"], token.start(), token.end()))
                case "results" | "result" | "function":
                    self._add_all(token, scopes[-1])
                case "label":
                    self._add_all(token, scopes[-1])
                    label_end = line_end(text, token.end())
                case "alias":
                    self._add_all(token, whole)
                case "typed" if token.start() < label_end:
                    self._add_all(token, scopes[-1])
                case "typed" | "bound":
                    arguments += self._add_all(token, None)
                case "dictionary":
                    braces.append(kind)
                case "open":
                    region = Extent(token.start(), len(text))
                    braces.append(kind)
                    scopes.append(region)
                    self.regions.append(region)
                    for argument in arguments:
                        argument.scope = region
                    arguments = []
                case "close" if braces and braces.pop() == "open":
                    scopes.pop().end = token.end()
                    arguments = []

    def _add(self, name: Name) -> Name:
        self.all.append(name)
        self._by_text.setdefault(name.text, []).append(name)
        return name

    def _add_all(self, token: re.Match[str], scope: Extent | None) -> list[Name]:
        found = _NAME.finditer(token.string, token.start(), token.end())
        return [self._add(Name(name[0], name.start(), name.end(), scope)) for name in found]

    def at(self, offset: int) -> Name | None:
        index = bisect_right(self.all, offset, key=lambda name: name.start) - 1
        return self.all[index] if index >= 0 and offset <= self.all[index].end else None

    def between(self, start: int, end: int) -> list[Name]:
        first, last = (bisect_left(self.all, offset, key=lambda name: name.start) for offset in (start, end))
        return self.all[first:last]

    def spelt_like(self, name: Name) -> list[Name]:
        return self._by_text[name.text]

    def definition(self, name: Name) -> Name | None:
        return _innermost(name, self._definitions(name))

    def mentions(self, definition: Name) -> list[Name]:
        """The definition and its uses."""
        own = definition.scope
        assert own is not None
        nested = [other for other in self._definitions(definition) if _covers(own, other.scope)]
        return [name for name in self.spelt_like(definition) if _innermost(name, nested) is definition]

    def _definitions(self, name: Name) -> list[Name]:
        return [other for other in self.spelt_like(name) if other.scope]


def _covers(outer: Extent, inner: Extent | None) -> bool:
    return inner is not None and outer.start <= inner.start and inner.end <= outer.end


def _innermost(name: Name, definitions: list[Name]) -> Name | None:
    if name.scope:
        return name
    found, depth = None, -1
    for definition in definitions:
        if (scope := definition.scope) and depth < scope.start <= name.start < scope.end:
            found, depth = definition, scope.start
    return found


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    end = text.find("\n", offset)
    return end if end >= 0 else len(text)
