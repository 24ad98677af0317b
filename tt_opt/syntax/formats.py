"""An op's `syntax` string, as the elements that read and write its text. docs/ir.md describes the notation."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from tt_opt.ir.attributes import DYNAMIC, Opaque
from tt_opt.ir.constraints import ANY_DESCRIPTOR, IN_SHARED, IN_TMEM, MBARRIER, MEMORY, POINTER
from tt_opt.ir.core import Op
from tt_opt.ir.fields import (
    Attr,
    BitsAttr,
    EnumAttr,
    FlagAttr,
    IntAttr,
    IntsAttr,
    OperandField,
    Operands,
    OptionsAttr,
    RegionField,
)
from tt_opt.ir.interning import per_class
from tt_opt.ir.types import TOKEN, Type
from tt_opt.syntax.cursor import WORD
from tt_opt.syntax.draft import Draft
from tt_opt.syntax.properties import to_plain, to_typed

if TYPE_CHECKING:
    from tt_opt.syntax.parser import Parser
    from tt_opt.syntax.printer import Printer

_PIECE = re.compile(r"( *)(\(\?|\?\)|\{attrs\}|(?:\w*type|token|barriers|bits|mixed)\([$\w]+\)|\$?\w+|->|\S)")
_IMPLIED_NAMES = {
    "type": "",
    "ptr_type": "!tt.ptr",
    "desc_type": "!tt.tensordesc",
    "memdesc_type": "!ttg.memdesc",
    "aref_type": "!nvws.aref",
}
# Triton leaves out a type's name in places that differ between releases, so it may be left out wherever it is clear.
_IMPLIED_BY = dict.fromkeys((POINTER, ANY_DESCRIPTOR), "!tt.ptr") | dict.fromkeys(
    (MEMORY, IN_SHARED, IN_TMEM, MBARRIER), "!ttg.memdesc"
)


class Element:
    space = ""  # What is written before the element, if it writes anything.

    def read(self, parser: Parser, draft: Draft) -> None:
        raise NotImplementedError

    def write(self, printer: Printer, op: Op) -> str:
        raise NotImplementedError

    def begins(self, parser: Parser) -> bool:
        """Whether the element seems to stand at the cursor."""
        return True

    def is_set(self, op: Op) -> bool:
        """Whether the op has something for the element that may not be left out."""
        return True


class Literal(Element):
    def __init__(self, text: str) -> None:
        self.text = text

    def read(self, parser: Parser, draft: Draft) -> None:
        parser.expect(self.text)

    def write(self, printer: Printer, op: Op) -> str:
        return self.text


class Values(Element):
    def __init__(self, field: OperandField) -> None:
        self.field = field

    def read(self, parser: Parser, draft: Draft) -> None:
        if isinstance(self.field, Operands):
            draft.groups[self.field.index] = parser.uses()
        elif self.field.fixed or parser.sees("%"):
            draft.groups[self.field.index] = [parser.use()]

    def write(self, printer: Printer, op: Op) -> str:
        if op.segments is None:
            return printer.names[op.operands[self.field.index]]
        return printer.values(self.field.values(op))

    def begins(self, parser: Parser) -> bool:
        return parser.sees("%")

    def is_set(self, op: Op) -> bool:
        return op.segments is None or op.segments[self.field.index] > 0


class Attribute(Element):
    def __init__(self, field: Attr) -> None:
        self.field = field

    def read(self, parser: Parser, draft: Draft) -> None:
        field, key = self.field, self.field.spelling
        if isinstance(field, FlagAttr):
            if parser.accept(field.keyword or key):
                draft.attrs[key] = True
        elif isinstance(field, OptionsAttr):
            if parser.accept(field.keyword):
                options = ", ".join(parser.enclosed(lambda: parser.take(WORD, "a flag"), "<>"))
                draft.attrs |= to_plain(draft.kind, {key: Opaque(f"#arith.{field.keyword}<{options}>")})
        elif isinstance(field, EnumAttr):
            start = parser.offset
            word = parser.string() if parser.sees('"') else parser.take(WORD, "a keyword")
            if _known(parser, field.numbers, word, start) != field.default:
                draft.attrs[key] = word
        elif isinstance(field, IntAttr):
            draft.attrs[key] = parser.integer()
        elif isinstance(field, IntsAttr):
            draft.attrs[key] = tuple(parser.enclosed(parser.integer, "[]"))
        else:
            draft.attrs |= to_plain(draft.kind, {key: parser.attribute()})

    def write(self, printer: Printer, op: Op) -> str:
        value = self.field.__get__(op)
        if isinstance(self.field, FlagAttr):
            return (self.field.keyword or self.field.spelling) if value else ""
        if isinstance(self.field, OptionsAttr):
            return "" if value is self.field.default else value.text.removeprefix("#arith.")
        if isinstance(self.field, EnumAttr | IntAttr):
            return str(value)
        if isinstance(self.field, IntsAttr):
            return str(list(value))
        return printer.spell.attribute(to_typed(op).get(self.field.spelling, value))

    def begins(self, parser: Parser) -> bool:
        return not isinstance(self.field, FlagAttr) or parser.sees(self.field.spelling)

    def is_set(self, op: Op) -> bool:
        return bool(self.field.__get__(op) != self.field.default)


class Bits(Element):
    def __init__(self, field: BitsAttr) -> None:
        self.field = field

    def read(self, parser: Parser, draft: Draft) -> None:
        value, first = 0, True
        while first or parser.accept("|"):
            start, first = parser.offset, False
            value |= self.field.numbers[_known(parser, self.field.numbers, parser.take(WORD, "a keyword"), start)]
        draft.attrs[self.field.spelling] = value

    def write(self, printer: Printer, op: Op) -> str:
        return self.field.names(self.field.__get__(op))


def _known(parser: Parser, keywords: dict[str, int], word: str, offset: int) -> str:
    if word not in keywords:
        raise parser.error(f"expected one of {', '.join(keywords)}, found '{word}'", offset)
    return word


class OtherAttributes(Element):
    """`{attrs}`: those that no other element writes."""

    def __init__(self, elsewhere: set[str]) -> None:
        self.elsewhere = elsewhere

    def read(self, parser: Parser, draft: Draft) -> None:
        parser.attributes(draft)

    def write(self, printer: Printer, op: Op) -> str:
        return printer.attributes(op, self.elsewhere)


class Body(Element):
    def __init__(self, field: RegionField) -> None:
        self.field = field

    def read(self, parser: Parser, draft: Draft) -> None:
        draft.regions.append(parser.region(draft))

    def write(self, printer: Printer, op: Op) -> str:
        return printer.region(op.regions[self.field.index])


class Types(Element):
    """The types of one operand field or, without one, of all operands."""

    def __init__(self, field: OperandField | None, implied_name: str) -> None:
        self.field, self.short = field, bool(implied_name)
        self.implied_name = implied_name or (_IMPLIED_BY.get(field.accepts, "") if field else "")

    def read(self, parser: Parser, draft: Draft) -> None:
        count = len(draft.groups[self.field.index]) if self.field else sum(map(len, draft.groups))
        types: list[Type] = []
        for index in range(count):
            if index:
                parser.expect(",")
            types.append(parser.type(self.implied_name))
        draft.typed.append((self.field.index if self.field else None, types))

    def write(self, printer: Printer, op: Op) -> str:
        values = self.field.values(op) if self.field else op.operands
        return _shortened(printer.types(values)) if self.short else printer.types(values)

    def begins(self, parser: Parser) -> bool:
        return not parser.at_end

    def is_set(self, op: Op) -> bool:
        return bool(self.field.values(op) if self.field else op.operands)


class ResultTypes(Element):
    """The type of the first result, or of all."""

    def __init__(self, every: bool, implied_name: str, copies: int = 1) -> None:
        self.every, self.implied_name, self.copies = every, implied_name, copies

    def read(self, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.types() if self.every else [parser.type(self.implied_name)] * self.copies

    def write(self, printer: Printer, op: Op) -> str:
        if self.every:
            return printer.types(op.results)
        text = printer.spell[op.results[0].type]
        return _shortened(text) if self.implied_name else text

    def is_set(self, op: Op) -> bool:
        return bool(op.results)


class DataTypes(ResultTypes):
    """`type(data)`: the types of the results other than the token."""

    def write(self, printer: Printer, op: Op) -> str:
        return printer.types(result for result in op.results if result.type is not TOKEN)


def _shortened(type: str) -> str:
    return type[type.index("<") :]


class Signature(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        draft.typed.append((None, parser.enclosed(parser.type)))
        parser.expect("->")
        draft.result_types = parser.result_types()

    def write(self, printer: Printer, op: Op) -> str:
        return printer.signature(op)


class Token(Element):
    """`token($dep)`: nothing, or brackets around the optional operand if the op gives a token."""

    def __init__(self, field: OperandField) -> None:
        self.values = Values(field)

    def read(self, parser: Parser, draft: Draft) -> None:
        if parser.accept("["):
            self.values.read(parser, draft)
            parser.expect("]")
            draft.gives_token = True

    def write(self, printer: Printer, op: Op) -> str:
        return f"[{self.values.write(printer, op)}]" if any(result.type is TOKEN for result in op.results) else ""


class Barriers(Element):
    """`barriers($barriers)`: `, %barrier[%pred]` for each. The next field holds the predicates."""

    def __init__(self, field: OperandField) -> None:
        self.field = field

    def read(self, parser: Parser, draft: Draft) -> None:
        while parser.accept(","):
            draft.groups[self.field.index].append(parser.use())
            draft.groups[self.field.index + 1] += parser.enclosed(parser.use, "[]")

    def write(self, printer: Printer, op: Op) -> str:
        pairs = zip(self.field.values(op), op.operand_fields[self.field.index + 1].values(op))
        return "".join(f", {printer.names[barrier]}[{printer.names[pred]}]" for barrier, pred in pairs)


class Mixed(Element):
    """`mixed($x)`: values and integers in one list. `static_x` has the integers, and a mark for each value."""

    def __init__(self, values: OperandField, numbers: Attr) -> None:
        self.values, self.numbers = values, numbers

    def read(self, parser: Parser, draft: Draft) -> None:
        def item() -> int:
            if not parser.sees("%"):
                return parser.integer()
            draft.groups[self.values.index].append(parser.use())
            return DYNAMIC

        draft.attrs[self.numbers.spelling] = () if parser.sees("]") else tuple(parser.separated(item))

    def write(self, printer: Printer, op: Op) -> str:
        values = iter(self.values.values(op))
        return ", ".join(printer.names[next(values)] if x == DYNAMIC else str(x) for x in self.numbers.__get__(op))


class ShortType(Types):
    """`short_type($x)`: the type of a pointer or a descriptor without its name, so that only `x` can tell which."""

    def read(self, parser: Parser, draft: Draft) -> None:
        assert self.field is not None
        is_pointer = parser.type_of(draft.groups[self.field.index][0]).is_pointer
        draft.typed.append((self.field.index, [parser.type(_IMPLIED_NAMES["ptr_type" if is_pointer else "desc_type"])]))


class Sequence(Element):
    def __init__(self, elements: list[Element]) -> None:
        self.elements = elements

    def read(self, parser: Parser, draft: Draft) -> None:
        for element in self.elements:
            element.read(parser, draft)

    def write(self, printer: Printer, op: Op) -> str:
        text = ""
        for element in self.elements:
            if piece := element.write(printer, op):
                text += element.space + piece
        return text


class Optionals(Element):
    """Neighbouring `(? … ?)` groups, which may come in any order. A group's first field decides if it is there."""

    def __init__(self) -> None:
        self.groups: list[tuple[list[str], Element, Sequence]] = []

    def add(self, group: Sequence) -> None:
        count = next(i for i, element in enumerate(group.elements) if not isinstance(element, Literal))
        opening = [element.text for element in group.elements[:count] if isinstance(element, Literal)]
        self.groups.append((opening, group.elements[count], group))

    def read(self, parser: Parser, draft: Draft) -> None:
        remaining = list(self.groups)
        while found := next((group for group in remaining if self._stands(parser, draft, *group[:2])), None):
            remaining.remove(found)
            found[2].read(parser, draft)

    def _stands(self, parser: Parser, draft: Draft, opening: list[str], anchor: Element) -> bool:
        if isinstance(anchor, Types) and anchor.field and not draft.groups[anchor.field.index]:
            return False
        start = parser.offset
        found = all(map(parser.accept, opening)) and anchor.begins(parser)
        if not opening and isinstance(anchor, Attribute) and isinstance(anchor.field, EnumAttr):
            found = parser.sees(tuple(anchor.field.numbers))
        parser.offset = start
        return found

    def write(self, printer: Printer, op: Op) -> str:
        return "".join([group.write(printer, op) for _, anchor, group in self.groups if anchor.is_set(op)])


@per_class
def compile_syntax(kind: type[Op], syntax: str) -> Sequence:
    pieces = iter(_PIECE.findall(syntax if syntax.startswith("(") else " " + syntax))
    return _sequence(kind, pieces, set())


@cache
def writes_results(syntax: str) -> bool:
    """Whether the text has the result types, which otherwise are inferred."""
    return any(piece in syntax for piece in ("$result)", "(results)", "(halves)", "(data)", "signature", "token("))


def _sequence(kind: type[Op], pieces: Iterator[tuple[str, str]], written: set[str]) -> Sequence:
    elements: list[Element] = []
    for space, piece in pieces:
        if piece == "?)":
            break
        if piece == "(?":
            if not (elements and isinstance(elements[-1], Optionals)):
                elements.append(Optionals())
            assert isinstance(elements[-1], Optionals)
            elements[-1].add(_sequence(kind, pieces, written))
        else:
            elements.append(_element(kind, piece, written))
            elements[-1].space = "" if isinstance(elements[-1], Token | Barriers) else space
    return Sequence(elements)


def _element(kind: type[Op], piece: str, written: set[str]) -> Element:
    fields = {field.name: field for field in (*kind.operand_fields, *kind.attr_fields.values(), *kind.region_fields)}
    if piece == "{attrs}":
        return OtherAttributes(written)
    if piece == "type(halves)":
        return ResultTypes(False, "", copies=2)
    if piece == "type(data)":
        return DataTypes(True, "")
    if piece == "signature":
        return Signature()
    if piece[0] == "$":
        field = fields[piece[1:]]
        if isinstance(field, Attr):
            written.add(field.spelling)
            return Attribute(field)
        if isinstance(field, RegionField):
            return Body(field)
        assert isinstance(field, OperandField)
        return Values(field)
    directive, _, subject = piece.rstrip(")").partition("(")
    if not subject:
        return Literal(piece)
    if directive == "bits":
        field = fields[subject[1:]]
        assert isinstance(field, BitsAttr)
        written.add(field.spelling)
        return Bits(field)
    if subject in ("$result", "results"):
        return ResultTypes(subject == "results", _IMPLIED_NAMES[directive])
    operands = {f"${field.name}": field for field in kind.operand_fields}
    if directive == "mixed":
        numbers = kind.attr_fields[f"static_{subject[1:]}"]
        written.add(numbers.spelling)
        return Mixed(operands[subject], numbers)
    if directive == "short_type":
        return ShortType(operands[subject], _IMPLIED_NAMES["ptr_type"])
    if directive in ("token", "barriers"):
        return (Token if directive == "token" else Barriers)(operands[subject])
    return Types(None if subject == "operands" else operands[subject], _IMPLIED_NAMES[directive])
