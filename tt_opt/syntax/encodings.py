"""Layout encodings as text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tt_opt.dialects import encodings
from tt_opt.ir.attributes import Dictionary, Number
from tt_opt.ir.types import Encoding
from tt_opt.syntax.numbers import LiteralError
from tt_opt.syntax.releases import Evidence, Release

# For each encoding: its alias, and its parameters in the order they are written. One in brackets is left out when it
# has its default.
_FORMS: dict[type[Encoding], tuple[str, str]] = {
    encodings.Blocked: ("blocked", "sizePerThread threadsPerWarp warpsPerCTA order [CGALayout]"),
    encodings.Slice: ("", "dim parent"),
    encodings.Linear: ("linear", "register lane warp block"),
    encodings.NvidiaMma: ("mma", "versionMajor versionMinor warpsPerCTA [CGALayout] instrShape"),
    encodings.AmdMfma: (
        "mma",
        "version warpsPerCTA instrShape isTransposed [CGALayout] [tilesPerWarp] [elementBitWidth]",
    ),
    encodings.AmdWmma: ("mma", "version isTranspose [CGALayout] [tilesPerWarp] warpsPerCTA [instrShape]"),
    encodings.DotOperand: ("", "opIdx parent [kWidth]"),
    encodings.SwizzledShared: ("shared", "vec perPhase maxPhase order [CGALayout]"),
    encodings.NvmmaShared: (
        "shared",
        "swizzlingByteWidth transposed elementBitWidth [fp4Padded] [rank] [CGALayout]",
    ),
    encodings.SharedLinear: ("shared", "offset [block] alignment"),
    encodings.TensorMemory: ("tmem", "blockM blockN colStride [CTASplitM] [CTASplitN] [twoCTAs]"),
    encodings.TensorMemoryScales: ("tmem_scales", "[CTASplitM] [CTASplitN]"),
}
_BY_NAME = {kind.name: kind for kind in _FORMS}
_IRREGULAR_FIELDS = {"cgalayout": "cga", "istranspose": "is_transposed"}


def _field(kind: type[Encoding], parameter: str) -> str | None:
    fields = {name.replace("_", ""): name for name in kind.field_names} | _IRREGULAR_FIELDS
    name = fields.get(parameter.lower())
    return name if name in kind.field_names else None


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.pattern if isinstance(value, Number) and value.type.is_int else value


def read_encoding(name: str, parameters: tuple[Any, ...], evidence: Evidence) -> Encoding:
    kind = _BY_NAME.get(name)
    if kind is None:
        raise LiteralError(f"unknown attribute '#{name}'")
    given = {key: _plain(value) for part in parameters for key, value in part.entries.items()}
    return kind(**{_field(kind, key) or key: value for key, value in given.items()})


def alias_of(encoding: Encoding) -> str:
    return _FORMS[type(encoding)][0]


def spell_encoding(encoding: Encoding, nested: Callable[[Any], str], release: Release) -> str:
    def spell(value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(spell, value))}]"
        return nested(value) if isinstance(value, Encoding | bool | Dictionary) else str(value)

    parts = []
    for written in _FORMS[type(encoding)][1].split():
        parameter = written.strip("[]")
        field = _field(type(encoding), parameter) or ""
        value = getattr(encoding, field)
        if written == parameter or value != encoding.field_defaults[field]:
            parts.append(f"{parameter} = {spell(value)}")
    if isinstance(encoding, encodings.SharedLinear):
        return f"#{encoding.name}<{{{', '.join(parts[:-1])}}}, {parts[-1]}>"
    body = ", ".join(parts)
    return f"#{encoding.name}<{body}>" if encoding.name.startswith("ttng.") else f"#{encoding.name}<{{{body}}}>"
