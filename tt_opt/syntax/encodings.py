"""Layout encodings as text."""

from __future__ import annotations

from collections.abc import Callable, Container

from tt_opt.dialects import encodings
from tt_opt.dialects.encodings import Bases, Ints
from tt_opt.ir.attributes import Dictionary, Number
from tt_opt.ir.diagnostics import suggestion
from tt_opt.ir.types import Encoding
from tt_opt.syntax.layout_rules import encoding_fault
from tt_opt.syntax.numbers import LiteralError
from tt_opt.syntax.old_encodings import downgrade_parameters, upgrade_parameters
from tt_opt.syntax.releases import Evidence, Release, name_in
from tt_opt.syntax.strictness import IS_STRICT

# For each encoding: its alias, and its parameters in the order they are written. One in brackets is left out when it
# has its default.
_FORMS: dict[type[Encoding], tuple[str, str]] = {
    encodings.Blocked: ("blocked", "sizePerThread threadsPerWarp warpsPerCTA order [CGALayout]"),
    encodings.Auto: ("", ""),
    encodings.Coalesced: ("", ""),
    encodings.Slice: ("", "dim parent"),
    encodings.Linear: ("linear", "register lane warp block"),
    encodings.GenericLinear: ("generic_linear", "register lane warp block"),
    encodings.NvidiaMma: ("mma", "versionMajor versionMinor warpsPerCTA [CGALayout] instrShape"),
    encodings.AmdMfma: (
        "mma",
        "version warpsPerCTA instrShape isTransposed [CGALayout] [tilesPerWarp] [elementBitWidth]",
    ),
    encodings.AmdWmma: ("mma", "version isTranspose warpsPerCTA [warpBases] [CGALayout] [tilesPerWarp] [instrShape]"),
    encodings.DotOperand: ("", "opIdx parent [kWidth]"),
    encodings.SwizzledShared: ("shared", "vec perPhase maxPhase order [CGALayout]"),
    encodings.AmdRotatingShared: ("shared", "vec perPhase maxPhase order [CGALayout]"),
    encodings.NvmmaShared: ("shared", "swizzlingByteWidth transposed elementBitWidth [fp4Padded] [rank] [CGALayout]"),
    encodings.SharedLinear: ("shared", "offset [block] alignment"),
    encodings.PaddedShared: ("shared", "intervals paddings [order] [shape] [offset] [block] [CGALayout]"),
    encodings.PartitionedShared: ("shared", "numPartitions numGroups partitionDim partitionLayout"),
    encodings.TensorMemory: (
        "tmem",
        "blockM blockN colStride [CTASplitM] [CTASplitN] [CGALayout] [twoCTAs] [fp4Padded]",
    ),
    encodings.TensorMemoryScales: ("tmem_scales", "[CTASplitM] [CTASplitN] [CGALayout] [blockRepOrder]"),
}
_BY_NAME = {kind.name: kind for kind in _FORMS}
_IRREGULAR_FIELDS = {"CGALayout": "cga", "isTranspose": "is_transposed"}
_EXPECTED = {
    int: "a number",
    bool: "true or false",
    str: "a keyword",
    Encoding: "an encoding",
    Ints: "a list of numbers",
}


def _fields(kind: type[Encoding]) -> dict[str, str]:
    """The Python name of each parameter."""
    names = {name.replace("_", ""): name for name in kind.field_names}
    parameters = [written.strip("[]") for written in _FORMS[kind][1].split()]
    return {key: _IRREGULAR_FIELDS.get(key) or names[key.lower()] for key in parameters}


def _plain(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, Dictionary):
        return {key: _plain(part) for key, part in value.entries.items()}
    return value.pattern if isinstance(value, Number) and value.type.is_int else value


def _fits(value: object, annotation: type) -> bool:
    if annotation in (Ints, Bases):
        return isinstance(value, tuple) and all(_fits(part, int if annotation == Ints else Ints) for part in value)
    return type(value) is int and 0 <= value < 1 << 31 if annotation is int else isinstance(value, annotation)


def read_encoding(name: str, parameters: tuple[object, ...], evidence: Evidence) -> Encoding:
    parts = [part for part in parameters if isinstance(part, Dictionary)]
    if len(parts) < len(parameters):
        raise LiteralError(f"the parameters of #{name} are written as `name = value`")
    given = {key: _plain(value) for part in parts for key, value in part.entries.items()}
    name = upgrade_parameters(name, given, evidence)
    if name not in _BY_NAME:
        raise LiteralError(f"unknown attribute '#{name}'{suggestion(name, _BY_NAME)}")
    kind = _BY_NAME[name]
    fields = _fields(kind)
    annotations = {key: hint for base in kind.__mro__ for key, hint in getattr(base, "__annotations__", {}).items()}
    for key, value in given.items():
        if key not in fields:
            raise LiteralError(f"#{name} has no parameter '{key}'{suggestion(key, fields)}")
        if not _fits(value, hint := annotations[fields[key]]):
            raise LiteralError(f"'{key}' of #{name} must be {_EXPECTED.get(hint, 'a list of lists of numbers')}")
    for key, field in fields.items():
        if key not in given and field not in kind.field_defaults:
            raise LiteralError(f"#{name} needs the parameter '{key}'")
    if kind is encodings.PaddedShared and ("offset" in given) != ("block" in given):
        raise LiteralError(f"#{name} needs both 'offset' and 'block', or neither")
    encoding = kind(**{fields[key]: value for key, value in given.items()})
    if fault := encoding_fault(encoding):
        raise LiteralError(fault)
    if IS_STRICT.get():
        _refuse_as_triton_does(encoding, parts[0].entries if parts else ())
    return encoding


def _refuse_as_triton_does(encoding: Encoding, first_keys: Container[str]) -> None:
    match encoding:
        case encodings.SharedLinear() if "alignment" in first_keys and "offset" in first_keys:
            raise LiteralError(f"the alignment of #{encoding.name} stands after the braces")
        case encodings.DotOperand(op_idx=1, parent=encodings.NvidiaMma(version_major=3)):
            raise LiteralError("wgmma takes only its first operand from registers, so its #ttg.dot_op has opIdx = 0")


def alias_of(encoding: Encoding) -> str:
    return _FORMS[type(encoding)][0]


def spell_encoding(encoding: Encoding, nested: Callable[[object], str], release: Release) -> str:
    def spell(value: object) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(spell, value))}]"
        if isinstance(value, dict):
            return f"{{{listed(value)}}}"
        return nested(value) if isinstance(value, Encoding | bool) else str(value)

    def listed(parameters: dict[str, object]) -> str:
        return ", ".join(f"{key} = {spell(value)}" for key, value in parameters.items())

    if isinstance(encoding, encodings.Open):
        return f"#{encoding.name}"
    kind = type(encoding)
    given = {
        key: getattr(encoding, field)
        for key, field in _fields(kind).items()
        if f"[{key}]" not in _FORMS[kind][1] or getattr(encoding, field) != encoding.field_defaults[field]
    }
    name, given = downgrade_parameters(encoding.name, given, release)
    if isinstance(encoding, encodings.SharedLinear):
        alignment = given.pop("alignment")
        body = f"{spell(given)}, alignment = {alignment}"
    elif isinstance(encoding, encodings.PaddedShared):
        pairs = ", ".join(map("{}:+{}".format, given.pop("intervals"), given.pop("paddings")))
        body = f"[{pairs}] {spell(given | {'block': encoding.block} if encoding.offset else given)}"
    else:
        body = listed(given) if name.startswith("ttng.") else spell(given)
    return f"#{name_in(release, name)}<{body}>"
