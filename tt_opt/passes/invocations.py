"""A pass with values for its options, as a command line or one of MLIR's pipelines spells it."""

from collections.abc import Iterable
from typing import NamedTuple

from tt_opt.passes.registry import PassInfo, PassOption, PipelineError, find

TRUTH = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}


class Invocation(NamedTuple):
    flag: str
    options: tuple[tuple[str, object], ...] = ()  # By their names with dashes.

    def __str__(self) -> str:
        """The command-line flag that `parse_flag` reads back."""
        settings = " ".join(_spell_setting(name, value) for name, value in self.options)
        if len(self.options) == 1 and not isinstance(self.options[0][1], bool):
            settings = settings.removeprefix(f"{next(iter(options_of(self.flag)))}=")
        return f"--{self.flag}={settings}" if settings else f"--{self.flag}"


def _spell_setting(name: str, value: object) -> str:
    if isinstance(value, bool):
        return name if value else f"{name}=false"
    return f"{name}={value}"


def options_of(flag: str) -> dict[str, PassOption]:
    entry = find(flag)
    return entry.options if isinstance(entry, PassInfo) else {}


def parse_flag(text: str) -> Invocation:
    """Read `pipeline`, `--pipeline=3` or `-tritongpu-pipeline=num-stages=3`."""
    return invocation_of(*split_flag(text))


def split_flag(text: str) -> tuple[str, list[str]]:
    """Its spelling, and a word for each option."""
    spelling, _, settings = text.lstrip("-").partition("=")
    return spelling, settings.strip().removeprefix("{").removesuffix("}").split()


def invocation_of(spelling: str, words: Iterable[str]) -> Invocation:
    flag = find(spelling).flag
    return Invocation(flag, tuple(_parse_setting(flag, options_of(flag), word) for word in words))


def _parse_setting(flag: str, declared: dict[str, PassOption], word: str) -> tuple[str, object]:
    if not declared:
        raise PipelineError(f"--{flag} takes no options, but was given '{word}'")
    name, equals, value = word.partition("=")
    name = name.replace("_", "-")
    if not equals:
        is_switch = name in declared and declared[name].kind is bool
        name, value = (name, "true") if is_switch else (next(iter(declared)), word)
    if name not in declared:
        raise PipelineError(f"--{flag} has no option '{name}'; it has: {', '.join(declared)}")
    option = declared[name]
    value = value.strip("'\"")
    if option.choices and value not in option.choices:
        raise PipelineError(f"--{flag}: {name} must be one of {', '.join(option.choices)}, not '{value}'")
    try:
        return name, TRUTH[value.lower()] if option.kind is bool else option.kind(value)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "an integer"}.get(option.kind, f"a {option.kind.__name__}")
        raise PipelineError(f"--{flag}: {name} must be {wanted}, not '{value}'") from None


def pipeline_flags(text: str) -> list[str]:
    """The flags for MLIR's `builtin.module(inline, tt.func(cse), tritongpu-pipeline{num-stages=3})`.

    Our passes take the whole module, so the names of the ops that passes are nested under carry no meaning.
    """
    flags, word, parentheses, braces = [], "", 0, 0
    for character in f"{text},":
        braces += (character == "{") - (character == "}")
        if braces or character not in "(),":
            word += character
            continue
        parentheses += (character == "(") - (character == ")")
        if parentheses < 0:
            break
        if character != "(" and word.strip():
            name, brace, settings = word.strip().partition("{")
            flags.append(f"{name.strip()}={{{settings}" if brace else name)
        word = ""
    if parentheses or braces:
        raise PipelineError(f"the brackets of the pipeline '{text}' do not match")
    return flags
