"""What there is to say about a place in a section, as paragraphs of preformatted text."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.dialects import find_op
from tt_opt.ir.core import Value
from tt_opt.ir.types import MemDescType, TensorType, Type
from tt_opt.lsp.names import Name
from tt_opt.lsp.sections import Section, Span
from tt_opt.passes.simplify.print_facts import describe_access, describe_axes, describe_range
from tt_opt.syntax.spelling import Speller
from tt_opt.targets.gpu import DEFAULT_GPU, gpu_named
from tt_opt.tools.layouts import survey
from tt_opt.tools.layouts.pictures import Picture, terminal_lines
from tt_opt.tools.reference import op_summary

_OP_NAME = re.compile(r"(?<![\w$.%#!@^-])[a-z_]\w*\.[\w.]+")
_PICTURE_ROWS, _PICTURE_WIDTH = 16, 78  # VS Code wraps longer lines.
_MAX_QUOTE = 400


def describe(section: Section, offset: int) -> list[str]:
    name = section.names.at(offset)
    definition = section.names.definition(name) if name else None
    if name and definition and name.text[0] == "%":
        return _of_value(section, name, definition)
    if span := section.shaped_type_at(offset):
        return _of_type(section, span)
    if definition:
        return [_quote(section, definition), *_of_first_type(section, definition)]
    return _of_op(section, offset)


def op_name_at(section: Section, offset: int) -> re.Match[str] | None:
    names = _OP_NAME.finditer(section.text, *section.line_at(offset))
    return next((name for name in names if name.start() <= offset <= name.end()), None)


def _quote(section: Section, definition: Name) -> str:
    start, end = section.line_at(definition.start)
    line = section.text[start:end].strip()
    return line if len(line) <= _MAX_QUOTE else f"{line[:_MAX_QUOTE]}…"


def _labelled(section: Section, definition: Name) -> dict[str, Value]:
    values = section.reading.named.get(definition.start, [])
    if len(values) == 1:
        return {definition.text: values[0]}
    return {f"{definition.text}#{number}": value for number, value in enumerate(values)}


def _of_value(section: Section, name: Name, definition: Name) -> list[str]:
    spelling = section.text[name.start : name.end]
    values = _labelled(section, definition)
    chosen = {label: value for label, value in values.items() if spelling in (label, name.text, f"{label}#0")}
    if not chosen:
        return [_quote(section, definition)]
    spell = Speller(section.reading.module.release) if section.reading.module else Speller()
    paragraphs = [
        "\n".join([f"{label} : {spell[value.type]}", *_facts(section, value)]) for label, value in chosen.items()
    ]
    if len(chosen) == 1 and section.reading.module:  # Otherwise its layout has not been verified.
        paragraphs += _picture(next(iter(chosen.values())).type)
    return paragraphs


def _facts(section: Section, value: Value) -> Iterator[str]:
    analysis = section.reading.facts
    element = value.type.element if value.type.is_tensor else value.type
    if analysis and element.is_int:
        yield describe_range(analysis[value], value.type)
    if analysis and (element.is_int or element.is_pointer):
        yield describe_axes(analysis[value])


def _of_type(section: Section, span: Span) -> list[str]:
    type = section.type_in(span)
    return [str(type), *_picture(type)] if type else []


def _of_first_type(section: Section, alias: Name) -> list[str]:
    """An encoding has a picture only for a shape. A type that has it directly is better than one made from it."""
    uses = section.names.spelt_like(alias)
    direct_first = sorted(uses, key=lambda use: not section.text.endswith(", ", 0, use.start))
    span = next(filter(None, (section.shaped_type_at(use.start) for use in direct_first)), None)
    return _of_type(section, span) if span else []


def _picture(type: Type) -> list[str]:
    if not (isinstance(type, TensorType | MemDescType) and type.encoding and type.shape):
        return []
    parts = survey.describe_layout(type, _PICTURE_ROWS, _PICTURE_ROWS)
    if isinstance(picture := parts[-1], Picture):
        parts = survey.describe_layout(type, _PICTURE_ROWS, _PICTURE_WIDTH // (picture.cell_width + 1))
    return ["\n".join(part if isinstance(part, str) else "\n".join(terminal_lines(part, False)) for part in parts)]


def _of_op(section: Section, offset: int) -> list[str]:
    name = op_name_at(section, offset)
    kind = find_op(name[0]) if name else None
    if not (name and kind):
        return []
    paragraphs = [": ".join(filter(None, [kind.name, op_summary(kind)]))]
    is_generic = section.text.endswith('"', 0, name.start())
    if (op := section.op_at(name.start() - is_generic)) and (module := section.reading.module):
        spellings = _spellings(section)
        paragraphs.append("\n".join(survey.cost_of(op, gpu_named(module.target) or DEFAULT_GPU)))
        paragraphs.append("\n".join(describe_access(op, AccessAnalysis(symbolic=True), spellings.__getitem__)))
    return [paragraph for paragraph in paragraphs if paragraph]


def _spellings(section: Section) -> dict[Value, str]:
    """The names that the text gives its values, which the printer might not."""
    spellings: dict[Value, str] = defaultdict(lambda: "?")  # For those made in reading an older release's syntax.
    for name in section.names.all:
        spellings.update({value: label for label, value in _labelled(section, name).items()})
    return spellings
