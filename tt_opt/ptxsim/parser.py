"""PTX text as functions, variables and statements. Operands stay text until an instruction says what they mean."""

from __future__ import annotations

import os
import re
import struct
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from tt_opt.ptxsim.faults import Fault, Site, SourceLine
from tt_opt.ptxsim.types import TYPES, Type

_LINKAGE = r"(?:\.(?:visible|extern|weak|common)\s+)*"
# Each choice starts with a plain character, which lets the search skip all others quickly.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?\*/', re.S)
_STATEMENT = re.compile(
    rf"""\s*+(?>(?P<loc>\.loc\s[^\n]*+)\s*+)*+(?:
      (?P<brace>[{{}}])
    | (?P<label>[\w$%]++)\s*+:(?!:)
    | (?P<instruction>(?:@\s*(?P<guard>!?\s*[\w$%]+)\s+)?(?P<opcode>[a-z][\w.:]*+)(?P<operands>[^;]*+));
    | (?P<line>\.(?:file|version|target|address_size)\s[^\n]*)
    | (?P<section>\.section\s[^{{]*\{{[^}}]*\}})
    | (?P<function>{_LINKAGE}\.(?:entry|func)\b[^{{;]*[{{;])
    | (?P<plain>[^;\s][^;]*|);
    | (?P<stray>\S[^\n]*)
    )""",
    re.X,
)
_HEADER = re.compile(r"\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$%]+)\s*(?:\(([^)]*)\))?(.*)", re.S)
_DECLARATION = re.compile(
    rf"{_LINKAGE}\.(reg|param|local|shared|global|const)\b((?:\s*\.[\w:]+(?:\s+\d+\b)?)*)(.*)", re.S
)
_DECLARATOR = re.compile(r"\s*([\w$%]+)\s*(?:<(\d+)>|((?:\[\s*\d*\s*\])*))\s*")
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s]++(?>\s++[^,\s]++)*+")
_OUTERMOST_FRAME = re.compile(r"([^\s\[]+):(\d+):(\d+)[\s\]]*$")


class Variable(NamedTuple):
    """`count` is that of a register range such as `%r<9>`. An array declared with `[]` has no size."""

    name: str
    space: str
    type: Type
    size_bytes: int
    alignment: int
    count: int | None = None  # type: ignore[assignment]
    initial: bytes = b""


@dataclass(slots=True)
class Statement:
    guard: str | None
    opcode: str
    operands: list[str]
    line: int
    text: str
    location: str | None  # The `.loc` directive in force.


@dataclass
class Block:
    """The contents of a pair of braces. A string among `items` is a label."""

    items: list[Statement | Block | str] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)


class Function(NamedTuple):
    name: str
    is_entry: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, tuple[int, ...]]
    body: Block | None


@dataclass
class Module:
    path: str
    target: str = ""
    functions: dict[str, Function] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    def site(self, statement: Statement) -> Site:
        return Site(self.path, statement.line, statement.text, self._source(statement.location))

    def _source(self, location: str | None) -> SourceLine | None:
        """Inlined code is charged to the kernel's own line, which LLVM leaves in a comment."""
        numbers = re.findall(r"\s(\d+)\s+(\d+)\s+(\d+)", location or "")
        if not location or not numbers or numbers[-1][0] not in self.files:
            return None
        number, line, column = numbers[-1]
        file = self.files[number]
        if frame := _OUTERMOST_FRAME.search(location):
            name, line, column = frame.groups()
            file = next((path for path in self.files.values() if os.path.basename(path) == name), name)
        return SourceLine(file, int(line), int(column)) if int(line) else None


def parse(text: str, path: str) -> Module:
    text = _STRING_OR_COMMENT.sub(_unless_comment, text)
    module = Module(path)
    blocks: list[Block] = []
    line, counted, location = 1, 0, None
    for match in _STATEMENT.finditer(text.rstrip()):
        kind, location = match.lastgroup or "", match["loc"] or location
        body, start = match[kind], match.start(kind)
        line += text.count("\n", counted, start)
        counted = start
        try:
            if kind == "instruction":
                guard, opcode, operands = match.group("guard", "opcode", "operands")
                blocks[-1].items.append(Statement(guard, opcode, _OPERAND.findall(operands), line, body, location))
            elif kind == "plain":
                _directive(body, module, blocks)
            elif kind == "line":
                _module_directive(body, module)
            elif kind == "label":
                blocks[-1].items.append(body)
            elif body == "{":
                blocks[-1].items.append(inner := Block())
                blocks.append(inner)
            elif body == "}":
                blocks.pop()
            elif kind == "function":
                function, location = _function(body), None
                if function.body or function.name not in module.functions:
                    module.functions[function.name] = function
                blocks += [function.body] if function.body else []
            elif kind == "stray":
                raise ValueError
        except (ValueError, LookupError, struct.error):
            raise Fault("unsupported", "cannot read this as PTX", Site(path, line, body)) from None
    if blocks:
        raise Fault("invalid", "the text ends inside a function", Site(path, line, ""))
    return module


def _unless_comment(match: re.Match[str]) -> str:
    """Lines keep their numbers, and a `.loc` keeps the comment that says where its code was inlined."""
    text = match[0]
    if text[0] == '"':
        return text
    if text[1] == "*":
        return "\n" * text.count("\n")
    if "@[" not in text:
        return ""
    before = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    return text if ".loc" in before.split() else ""


def split_operands(text: str) -> list[str]:
    return _OPERAND.findall(text)


def literal_bits(text: str, type: Type) -> int:
    """The bit pattern of a constant used as `type`. Raises ValueError if the text is no constant."""
    prefix = text[:2].lower()
    if prefix in ("0f", "0d"):
        size = 32 if prefix == "0f" else 64
        if size == type.bits or not type.is_float:
            return int(text[2:], 16) & ((1 << type.bits) - 1)
        value = struct.unpack(">f" if size == 32 else ">d", bytes.fromhex(text[2:]))[0]
    elif type.name in ("f32", "f64") and prefix != "0x":
        value = float(text)
    else:
        number = parse_integer(text)
        return int(number != 0) if type.bits == 1 else number & ((1 << type.bits) - 1)
    return int.from_bytes(type.dtype.type(value).tobytes(), "little")


def parse_integer(text: str) -> int:
    text = text.removesuffix("U")
    return int(text, 8) if text[:1] == "0" and text.isdigit() else int(text, 0)


def _matched(match: re.Match[str] | None) -> re.Match[str]:
    if match is None:
        raise ValueError
    return match


def _directive(text: str, module: Module, blocks: list[Block]) -> None:
    if text.startswith(".branchtargets"):
        label = blocks[-1].items.pop()
        blocks[-1].branch_tables[str(label)] = split_operands(text.removeprefix(".branchtargets"))
    elif text and not text.startswith(".pragma"):
        (blocks[-1].variables if blocks else module.variables).extend(_variables(text))


def _module_directive(text: str, module: Module) -> None:
    if text.startswith(".file"):
        number, name = _matched(re.match(r'\.file\s+(\d+)\s+"((?:[^"\\]|\\.)*)"', text)).groups()
        module.files[number] = name
    elif text.startswith(".target"):
        module.target = text.split()[1].rstrip(",")


def _function(text: str) -> Function:
    kind, results, name, parameters, rest = _matched(_HEADER.search(text)).groups("")
    directives = {
        directive: tuple(map(int, re.findall(r"\d+", numbers)))
        for directive, numbers in re.findall(r"\.(\w+)([\s\d,]*)", rest)
    }
    declared = [
        [_variables(one.strip())[0] for one in part.split(",") if one.strip()] for part in (results, parameters)
    ]
    return Function(name, kind == "entry", declared[0], declared[1], directives, Block() if text[-1] == "{" else None)


@lru_cache(1024)
def _variables(text: str) -> tuple[Variable, ...]:
    text, _, initializer = text.partition("=")
    space, qualifiers, names = _matched(_DECLARATION.match(text)).groups()
    qualifiers = qualifiers.partition(".ptr")[0]  # What follows describes the memory pointed to.
    words = qualifiers.replace(".", " ").split()
    (type,) = [TYPES[word] for word in words if word in TYPES]
    element_bytes = max(type.bits // 8, 1)
    if {"v2", "v4"} & set(words):
        raise ValueError
    alignment = int(words[words.index("align") + 1]) if "align" in words else element_bytes
    values = re.findall(r"[^\s{},]+", initializer)
    initial = b"".join(literal_bits(value, type).to_bytes(element_bytes, "little") for value in values)
    variables = []
    for declarator in names.split(","):
        name, count, dimensions = _matched(_DECLARATOR.fullmatch(declarator)).groups()
        size_bytes = element_bytes
        for dimension in re.findall(r"\[\s*(\d*)", dimensions or ""):
            size_bytes *= int(dimension or 0)
        size_bytes = max(size_bytes, len(initial))
        variables.append(Variable(name, space, type, size_bytes, alignment, int(count) if count else None, initial))
    return tuple(variables)
