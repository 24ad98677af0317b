"""The lists of passes and ops, made from the code. `python -m tt_opt.tools.reference docs` writes the pages."""

import inspect
import os
import sys
from collections.abc import Iterator
from itertools import groupby

from tt_opt.compiler.files import write_files
from tt_opt.compiler.planning import expand
from tt_opt.compiler.stages import serves
from tt_opt.dialects import find_op, op_names
from tt_opt.ir import Op, markers, traits
from tt_opt.ir.fields import Operands, OptionalOperand
from tt_opt.passes import registry, triton_flags
from tt_opt.passes.registry import PassInfo
from tt_opt.pipelines import STAGES
from tt_opt.pipelines.steps import Step
from tt_opt.targets.options import Settings, family_of

_GENERATED = "<!-- Made from the code by `python -m tt_opt.tools.reference docs`. -->"
_EXAMPLE_ARCHS = ("sm_80", "sm_90", "sm_100", "gfx942", "x86-64-v3", "sapphirerapids")
_TRAITS = {traits.ELEMENTWISE: "elementwise", traits.TERMINATOR: "terminator", traits.IMPORTED: "imported"}
_EFFECT_TRAITS = """PURE RECURSIVE_EFFECTS BY_ELEMENT ONE_THREAD ASYNC_PROXY TENSORMAP_PROXY CTA_BARRIER PROGRAM_BARRIER
    HANDS_OVER EXCHANGES"""
_EFFECT_METHODS = ("effects", "ordering", "observes_other_programs", "observes_hardware")


def pass_listing() -> str:
    """For `--list-passes`."""
    lines = ["stages:", *(f"  --{stage.flag:<34} {stage.summary}" for stage in STAGES)]
    for folder, passes in {**_passes_by_folder(), "loaded": registry.user_passes()}.items():
        lines += [f"{folder}:"] if passes else []
        for info in passes:
            lines.append(f"  {_usage(info):<36} {info.summary}")
            lines += [f"{'':<39}{name}: {option.help}" for name, option in info.options.items() if option.help]
            lines += [f"{'':<39}also -{', -'.join(info.aliases)}"] if info.aliases else []
    return "".join(f"{line}\n" for line in lines)


def _passes_by_folder() -> dict[str, list[PassInfo]]:
    groups = groupby(registry.built_in_passes(), lambda info: info.function.__module__.split(".")[-2])
    return {folder: list(passes) for folder, passes in groups}


def _usage(info: PassInfo) -> str:
    if not info.options:
        return f"--{info.flag}"
    name, first = next(iter(info.options.items()))
    return f"--{info.flag}[={'|'.join(first.choices) or name.upper()}]"


def pages() -> dict[str, str]:
    contents = {"passes.md": _passes(), "ops.md": _ops(), "attributes.md": _attributes()}
    return {name: "\n".join(lines) + "\n" for name, lines in contents.items()}


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _table(*headings: str) -> list[str]:
    return ["", _row(*headings), _row(*["---"] * len(headings))]


def _passes() -> Iterator[str]:
    yield from ["# Passes", "", _GENERATED, ""]
    yield "[Commands](commands.md) says how to run them. `tt_opt/pipelines/` gives the reason for each place."
    yield from ["", "## Stages"]
    for stage in STAGES:
        yield from ["", f"### `--{stage.flag}`", "", stage.summary, *_table("for", "runs")]
        archs: dict[str, list[str]] = {}
        for arch in (arch for arch in _EXAMPLE_ARCHS if serves(stage.target, family_of(arch))):
            flags = " ".join(f"`{run.label}`" for run in expand([Step(stage.flag)], Settings(arch)))
            archs.setdefault(flags, []).append(f"`{arch}`")
        yield from (_row(", ".join(names), flags) for flags, names in archs.items())
    for folder, passes in _passes_by_folder().items():
        yield from ["", f"## `passes/{folder}`", *_table("flag", "what it does", "targets", "`triton-opt` spelling")]
        for info in passes:
            options = "".join(f"<br>`{name}`: {option.help}" for name, option in info.options.items() if option.help)
            aliases = " ".join(f"`-{alias}`" for alias in info.aliases)
            yield _row(f"`{_usage(info)}`", info.summary + options, info.target, aliases)
    yield from _other_flags()


def _other_flags() -> Iterator[str]:
    yield from ["", "## Other flags of `triton-opt`", "", "No pass of ours matches these, and each says so."]
    yield from _table("flag", "here it", "since")
    for flags, other in triton_flags.GROUPS.items():
        outcome = " ".join([other.outcome.value, *(f"`--{flag}`" for flag in other.passes)])
        yield _row(" ".join(f"`-{flag}`" for flag in flags.split()), outcome, other.instead)
    targets = ", ".join(f"`{name}`" for name in triton_flags.TARGET_OPTIONS)
    yield from ["", f"The options {targets} set `--arch`, and `ftz` sets `--reflect-ftz`. These are ignored:"]
    yield from _table("option", "with a note, unless it is", "since")
    for name, ignored in triton_flags.IGNORED_OPTIONS.items():
        yield _row(f"`{name}`", ", ".join(ignored.harmless), ignored.instead)


def _ops() -> Iterator[str]:
    yield from ["# Ops", "", _GENERATED, ""]
    yield "Each op with its class in `tt_opt.dialects`, and the Python names of its operands and attributes."
    yield "`x?` may be absent, and `x*` is a list. [IR as text](ir.md#effects) explains the effects."
    yield "Where they name a method, it decides op by op."
    kinds = [kind for name in sorted(op_names()) if "." in name and (kind := find_op(name))]
    for dialect, members in groupby(kinds, lambda kind: kind.name.partition(".")[0]):
        yield from ["", f"## `{dialect}`", *_table("op", "class", "operands", "attributes", "effects", "notes")]
        yield from map(_op_row, members)


def _attributes() -> Iterator[str]:
    yield from ["# Attributes", "", _GENERATED, ""]
    yield "By these, passes tell later passes and the back ends what they have decided. The verifier checks each."
    yield from _table("attribute", "is", "sits on", "means")
    for marker in markers.MARKERS.values():
        places = ", ".join(place if place == markers.PARAMETER else f"`{place}`" for place in marker.ops)
        yield _row(f"`{marker.name}`", marker.kind.value, places or "any op", marker.meaning)


def op_summary(kind: type[Op]) -> str:
    return " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())


def _op_row(kind: type[Op]) -> str:
    marks = {OptionalOperand: "?", Operands: "*"}
    operands = ", ".join(f"`{field.name}{marks.get(type(field), '')}`" for field in kind.operand_fields)
    attributes = ", ".join(f"`{name}`" for name in kind.attr_fields)
    facts = ", ".join(word for trait, word in _TRAITS.items() if kind.traits & trait)
    notes = " ".join(filter(None, [op_summary(kind), facts and f"({facts})"]))
    return _row(
        f"`{kind.name}`", f"`{kind.__name__}`", operands, attributes, "; ".join(_effects(kind)) or "anything", notes
    )


def _effects(kind: type[Op]) -> Iterator[str]:
    for field in kind.operand_fields:
        yield from (f"{effect.kind}s {effect.space} `{field.name}`" for effect in field.declared)
    for verb in ("allocates", "orders", "completion", "awaits"):
        yield from [f"{verb}: {word}"] if (word := getattr(kind, verb)) else []
    yield from (f"`{name}`" for name in _EFFECT_TRAITS.split() if kind.traits & getattr(traits, name))
    yield from (f"`{name}()`" for name in _EFFECT_METHODS if getattr(kind, name) is not getattr(Op, name))


if __name__ == "__main__":
    write_files({os.path.join(sys.argv[1], name): text for name, text in pages().items()})
