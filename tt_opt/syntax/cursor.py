"""Reading the pieces of an op's text one after another."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

from tt_opt.ir.attributes import Dictionary, SymbolRef
from tt_opt.ir.core import Value
from tt_opt.ir.diagnostics import CompileError, suggestion
from tt_opt.ir.limits import MAX_ALIAS_CHARACTERS, MAX_NESTING
from tt_opt.ir.locations import UNKNOWN, CallSiteLocation, FileLocation, Location, NameLocation, Position, Source
from tt_opt.ir.types import Type
from tt_opt.syntax.grammar import FileOutline, GrammarError, Statement, parse_rule, parse_short
from tt_opt.syntax.literals import Literals, as_attribute, as_type
from tt_opt.syntax.numbers import LiteralError, read_integer
from tt_opt.syntax.releases import Evidence

T = TypeVar("T")

VALUE = re.compile(r"(%[\w$.-]+(?:#[0-9]+)?)")
WORD = re.compile(r"[A-Za-z_][\w$.]*")
STRING = re.compile(r'"(?>[^"\\\n]|\\.)*+"')
_skip_space = re.compile(r"\s*+(?>//[^\n]*+\s*+)*+").match
_INTEGER = re.compile(r"-?[0-9]+")
_ATOM = re.compile(rf"@?{STRING.pattern}|[#!@]?[\w$.+-]*")
_BRACKETS = re.compile(rf"{STRING.pattern}|//[^\n]*|->|[][(){{}}<>]")
_SHALLOW_TYPE = re.compile(r"[!\w.]++(?:<(?>[^<>]++|<(?>[^<>]++|<[^<>]*+>)*+>)*+>)?")
# These mean the same in every file, and say nothing of the release that wrote it.
_COMMON_TYPE = re.compile(r"\w+|!tt\.ptr<\w+>|tensor<\w+(?:!tt\.ptr<\w+>)?>")
_common_types: dict[str, Type] = {}
_MAX_COMMON_TYPES = 10_000
_ALIAS_HEAD = re.compile(r"([#!][\w$.-]+)\s*=")
_FLAT_LOCATION = re.compile(
    r'loc\((?:("[^"\\\n]*+")(?::([0-9]{1,9}):([0-9]{1,9})|\((#\w+)\))?|callsite\((#\w+) at (#\w+)\)|(#\w+)|unknown)\)'
)
_FLAT_ALIAS = re.compile(r"(#\w+) = " + _FLAT_LOCATION.pattern)
_MAX_FORWARD_CHAIN = 20
_ALIAS_NAME = re.compile(r"[#!][\w$.-]+")
_TYPED_NUMBER = re.compile(r"(dense<)?(-?[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)(?(1)>) :")
_NEXT = re.compile(r"[%#!@^]?[\w$.]{1,40}|.")


Definition = Statement | list[str]  # Where an alias is defined, or the parts of a flat location.
Named = dict[int, list[Value]]  # For the offset of each name that is defined, the values that it stands for.


class Use(NamedTuple):
    """A value's name, where it is written."""

    name: str
    offset: int


class Cursor:
    """Always rests on the next piece, with white space and comments skipped. It does not look past `end`."""

    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.offset, self.end = 0, len(source.text)
        self.evidence = Evidence()
        self.named: Named | None = None
        self._literals = Literals(self._alias, self.evidence)
        self._meanings: dict[str, object] = {}
        self._definitions: dict[str, Definition] = {}
        self._aliases: dict[str, object] = {}
        self._extents: dict[str, tuple[int, int]] = {}  # Depth and length.
        self._resolving: list[str] = []

    # Errors.

    def error(self, message: str, offset: int | None = None) -> CompileError:
        return CompileError(message, position=Position(self.source, self.offset if offset is None else offset))

    def expected(self, what: str) -> CompileError:
        if found := _NEXT.match(self.text, self.offset, self.end):
            return self.error(f"expected {what}, found '{found[0]}'")
        return self.error(f"expected {what}", len(self.text[: self.end].rstrip()))

    def unexpected(self) -> CompileError:
        found = _NEXT.match(self.text, self.offset)
        return self.error(f"unexpected '{found[0] if found else ''}'")

    # Punctuation and words.

    def move(self, offset: int) -> None:
        self.offset = _skip_space(self.text, offset, self.end).end()  # type: ignore[union-attr]

    @property
    def at_end(self) -> bool:
        return self.offset >= self.end

    def sees(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.offset, self.end)

    def accept(self, literal: str) -> bool:
        after = self.offset + len(literal)
        if not self.text.startswith(literal, self.offset, self.end):
            return False
        if literal[-1].isalnum() and WORD.match(self.text, self.offset).end() != after:  # type: ignore[union-attr]
            return False
        self.move(after)
        return True

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            raise self.expected(f"'{literal}'")

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        found = pattern.match(self.text, self.offset, self.end)
        if not found:
            raise self.expected(what)
        self.move(found.end())
        return found[0]

    def separated(self, read: Callable[[], T]) -> list[T]:
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def enclosed(self, read: Callable[[], T], brackets: str = "()") -> list[T]:
        self.expect(brackets[0])
        items = [] if self.sees(brackets[1]) else self.separated(read)
        self.expect(brackets[1])
        return items

    def integer(self) -> int:
        return read_integer(self.take(_INTEGER, "an integer"))

    def use(self) -> Use:
        offset = self.offset
        return Use(self.take(VALUE, "a value, such as %x"), offset)

    def uses(self) -> list[Use]:
        """Any number of values, leaving a comma that something else follows."""
        found = []
        resume = self.offset
        while self.sees("%"):
            found.append(self.use())
            resume = self.offset
            if not self.accept(","):
                break
        self.offset = resume
        return found

    # Types, attributes and locations: find where one ends, and have the grammar parse it.

    def type(self, implied_name: str = "") -> Type:
        """`implied_name` is that of a type which may be written from its `<` on."""
        if found := _SHALLOW_TYPE.match(self.text, self.offset, self.end):
            known = self._meanings.get(found[0]) or _common_types.get(found[0])
            if isinstance(known, Type) and not self.text.startswith("<", found.end()):
                self.move(found.end())
                return known
        prefix, start, end = implied_name if self.sees("<") else "", self.offset, self._type_end()
        type = self._literal("attribute", end, "a type", as_type, prefix)
        if _COMMON_TYPE.fullmatch(self.text, start, end) and len(_common_types) < _MAX_COMMON_TYPES:
            _common_types[self.text[start:end]] = type
        return type

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        return self.enclosed(self.type) if self.sees("(") else [self.type()]

    def attribute(self) -> object:
        start = self.offset
        if found := _TYPED_NUMBER.match(self.text, start, self.end):  # Too many differ for any to be remembered.
            self.move(found.end())
            try:
                return (self._literals.dense if found[1] else self._literals.number)(found[2], self.type())
            except LiteralError as error:
                raise self.error(str(error), start) from None
        typed = self.sees(("dense", "-", *"0123456789"))
        end = self._type_end()
        self.move(end)
        if typed and self.accept(":"):
            end = self._type_end()
        self.offset = start
        return self._literal("attribute", end, "an attribute value", as_attribute)

    def string(self) -> str:
        """For a caller that has seen the quote, as `symbol` is for one that has seen the `@`."""
        return cast(str, self.attribute())

    def symbol(self) -> str:
        return cast(SymbolRef, self.attribute()).name

    def dictionary(self) -> dict[str, object]:
        """The dictionary that stands here, if any."""
        if not self.sees("{"):
            return {}
        found = self._literal("attribute", self.group_end(self.offset), "a dictionary", as_attribute)
        assert isinstance(found, Dictionary)
        return found.entries

    def location(self) -> Location:
        """The `loc(…)` that stands here, if any."""
        if found := _FLAT_LOCATION.match(self.text, self.offset, self.end):
            try:
                location = self._flat_location(*found.groups())
            except LiteralError as error:
                raise self.error(str(error)) from None
            self.move(found.end())
            return location
        if not self.accept("loc"):
            return UNKNOWN
        if not self.sees("("):
            raise self.expected("'('")
        end = self.group_end(self.offset)
        self.offset += 1
        location = cast(Location, self._literal("location", end - 1, "a location", as_attribute))
        self.move(end)
        return location

    def _flat_location(
        self, name: str, line: str, column: str, child: str, callee: str, caller: str, alias: str
    ) -> Location:
        aliased = self._literals.aliased_location
        if line:
            return FileLocation(name[1:-1], int(line), int(column))
        if name:
            return NameLocation(name[1:-1], aliased(child) if child else UNKNOWN)
        if callee:
            return CallSiteLocation(aliased(callee), aliased(caller))
        return aliased(alias) if alias else UNKNOWN

    def _type_end(self) -> int:
        start = self.offset
        if self.sees("("):
            self.move(self.group_end(start))
            self.expect("->")
            end = self.group_end(self.offset) if self.sees("(") else self._type_end()
            self.offset = start
            return end
        if self.sees(("[", "{")):
            return self.group_end(start)
        end = _ATOM.match(self.text, start, self.end).end()  # type: ignore[union-attr]
        if self.text.startswith("->", end - 1):
            return end - 1
        return self.group_end(end) if self.text.startswith("<", end, self.end) else end

    def group_end(self, start: int) -> int:
        depth = 0
        for found in _BRACKETS.finditer(self.text, start, self.end):
            if len(found[0]) == 1:
                depth += 1 if found[0] in "([{<" else -1
                if depth == 0:
                    return found.end()
                if depth > MAX_NESTING:
                    raise self.error(f"this is nested more than {MAX_NESTING} deep", found.start())
        raise self.error(f"this '{self.text[start]}' is never closed", start)

    def _literal(self, rule: str, end: int, what: str, check: Callable[[object], T], prefix: str = "") -> T:
        start = self.offset
        if end == start:
            raise self.expected(what)
        text = prefix + self.text[start:end]
        key = text if rule == "attribute" else f"loc({text})"
        try:
            if key not in self._meanings:
                tree = parse_short(rule, text) if len(text) < 256 else parse_rule(rule, text)
                self._meanings[key] = self._literals.evaluate(tree)
            meaning = check(self._meanings[key])
        except GrammarError as error:
            found = f"unexpected '{error.found}'" if error.found else "something is missing"
            raise self.error(f"{found} in {what}", start + max(error.offset - len(prefix), 0)) from None
        except LiteralError as error:
            raise self.error(str(error), start) from None
        self.move(end)
        return meaning

    # Aliases. A location's may be defined after its use, so all are looked up on demand.

    def define_aliases(self, outline: FileOutline) -> None:
        flat = [parts for run in outline.location_aliases for parts in _FLAT_ALIAS.findall(run)]
        definitions: list[tuple[str, Definition]] = [(name, parts) for name, *parts in flat]
        definitions += [(_ALIAS_HEAD.match(self.text, alias.start)[1], alias) for alias in outline.aliases]  # type: ignore[index]
        for name, definition in definitions:
            if self._definitions.setdefault(name, definition) is not definition:
                raise self.error(f"the alias {name} is defined twice", self._definition_offsets(name)[-1])
        for name in self._definitions:
            try:
                self._alias(name)
            except LiteralError as error:
                raise self.error(str(error), self._definition_offsets(name)[0]) from None

    def _definition_offsets(self, name: str) -> list[int]:
        return [found.start() for found in re.finditer(rf"{re.escape(name)}\s*=", self.text)]

    def _alias(self, name: str) -> object:
        if name in self._aliases:
            return self._aliases[name]
        if name not in self._definitions:
            raise LiteralError(f"the alias {name} is not defined{suggestion(name, self._definitions)}")
        if name in self._resolving:
            raise LiteralError(f"the alias {name} is defined in terms of itself")
        if len(self._resolving) > _MAX_FORWARD_CHAIN:
            raise LiteralError(f"{name} ends too long a chain of aliases that are used before they are defined")
        self._resolving.append(name)
        definition = self._definitions[name]
        if isinstance(definition, Statement):
            value = self._read_alias(name, definition)
        else:
            value = self._flat_location(*definition)
            if used := [part for part in definition[3:] if part]:
                self._measure(name, used, 1, len(definition[0]))
        self._aliases[self._resolving.pop()] = value
        return value

    def _read_alias(self, name: str, definition: Statement) -> object:
        resume = self.offset, self.end
        self.end = definition.end
        self.move(self.text.index("=", definition.start) + 1)
        read = self.location if self.sees("loc(") else self.attribute
        value = self.type() if name[0] == "!" else read()
        if not self.at_end:
            raise self.expected("the end of the alias")
        self.offset, self.end = resume
        text = self.text[definition.start + len(name) : definition.end]
        if used := [word for word in _ALIAS_NAME.findall(text) if word in self._aliases]:
            self._measure(name, used, sum(map(text.count, "<[({")), len(text))
        return value

    def _measure(self, name: str, used: list[str], depth: int, length: int) -> None:
        """A few short aliases can stand for something too deep or too large to handle."""
        deepest = 0
        for other in used:
            extent = self._extents.get(other, (1, 20))
            deepest, length = max(deepest, extent[0]), length + extent[1]
        if deepest + depth > MAX_NESTING:
            raise LiteralError(f"the alias {name} is nested more than {MAX_NESTING} deep")
        if length > MAX_ALIAS_CHARACTERS:
            raise LiteralError(f"the alias {name} is too large when written out")
        self._extents[name] = deepest + depth, length
