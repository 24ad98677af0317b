"""Finding passes by flag. Each folder's `catalog.py` lists its own; a pass is imported only when it runs."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from tt_opt.ir.diagnostics import suggestion
from tt_opt.passes.info import PassInfo, PassOption, Stage, Step

PassFunction = Callable[..., None]
FunctionT = TypeVar("FunctionT", bound=PassFunction)

_TRUTH = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}

# Pipelines that Triton writes spell out every option. These only tune its own algorithms, or repeat the target.
_TRITONS_OWN_OPTIONS = (
    *(
        "max-iterations",
        "max-num-rewrites",
        "region-simplify",
        "test-convergence",
        "top-down",
        "cse-between-iterations",
    ),
    *("default-pipeline", "inlining-threshold", "op-pipelines", "dump-intermediate-steps", "enable-source-remat"),
    *("emu-tf32", "hoist-layout-conversion", "hoist-out-of-if", "compute-capability", "arch-generation-name"),
    *("kPack", "matrix-instruction-size", "use-async-copy", "use-pingpong", "disable-remat-splitting", "post-pipeline"),
)
# Triton's passes whose work one of ours does along with its own.
_COVERED_BY = {
    "sccp": "canonicalize",
    "triton-loop-aware-cse": "cse",
    "tritonamdgpu-optimize-dot-operands": "optimize-dot-operands",
    "tritonamdgpu-pipeline": "pipeline",
    "tritonamdgpu-reorder-instructions": "reorder-instructions",
}

_user_passes: dict[str, PassInfo] = {}
_user_functions: dict[str, PassFunction] = {}


class PipelineError(ValueError):
    """A list of passes, or an option for it, is misspelt."""


@cache
def catalogs() -> dict[str, tuple[PassInfo | Stage, ...]]:
    """The built-in stages and passes, by the folder that holds them."""
    folder = os.path.dirname(__file__)
    areas = sorted(area for area in os.listdir(folder) if os.path.isfile(os.path.join(folder, area, "catalog.py")))
    modules = {area: import_module(f"tt_opt.passes.{area}.catalog") for area in areas}
    return {area: (*getattr(module, "STAGES", ()), *module.PASSES) for area, module in modules.items()}


@cache
def _by_spelling() -> dict[str, PassInfo | Stage]:
    entries = [entry for catalog in catalogs().values() for entry in catalog]
    aliases = {alias.lstrip("-"): entry for entry in entries if isinstance(entry, PassInfo) for alias in entry.aliases}
    flags = {entry.flag: entry for entry in entries}
    return {theirs: flags[ours] for theirs, ours in _COVERED_BY.items()} | aliases | flags


def user_passes() -> list[PassInfo]:
    return list(_user_passes.values())


def spellings() -> list[str]:
    return [*_by_spelling(), *_user_passes]


def lookup(spelling: str) -> PassInfo | Stage | None:
    return _user_passes.get(spelling) or _by_spelling().get(spelling)


def find(spelling: str) -> PassInfo | Stage:
    entry = lookup(spelling)
    if entry is None:
        raise PipelineError(f"no pass is called '{spelling}'{suggestion(spelling, spellings())}")
    return entry


def load(info: PassInfo) -> PassFunction:
    if info.flag in _user_functions:
        return _user_functions[info.flag]
    module, _, function = info.entry.partition(":")
    return getattr(import_module(f"tt_opt.passes.{module}"), function or "run")


def register_pass(
    flag: str, *, needs: tuple[str, ...] = (), target: str = "any", **options: type
) -> Callable[[FunctionT], FunctionT]:
    """Make `function(module, options, **pass_options)` available as `--flag`. Keywords give its options' types."""

    def register(function: FunctionT) -> FunctionT:
        if flag in _by_spelling():
            raise PipelineError(f"--{flag} is a built-in pass; choose another name")
        declared = tuple(PassOption(name.replace("_", "-"), kind) for name, kind in options.items())
        summary = (function.__doc__ or "").strip().partition("\n")[0]
        _user_passes[flag] = PassInfo(flag, "", summary, options=declared, needs=needs, target=target)
        _user_functions[flag] = function
        return function

    return register


def parse_step(text: str | Step) -> Step:
    """Read `pipeline`, `--pipeline=3` or `-tritongpu-pipeline=num-stages=3`."""
    if isinstance(text, Step):
        return text
    spelling, _, settings = text.lstrip("-").partition("=")
    entry = find(spelling)
    declared = entry.options if isinstance(entry, PassInfo) else ()
    words = settings.strip().removeprefix("{").removesuffix("}").split()
    ignored = set(_TRITONS_OWN_OPTIONS) - {option.name for option in declared}
    words = [word for word in words if word.partition("=")[0].replace("_", "-") not in ignored]
    return Step(entry.flag, tuple(_parse_setting(entry.flag, declared, word) for word in words))


def spell_step(step: Step) -> str:
    """The command-line flag that `parse_step` reads back."""
    settings = " ".join(
        f"{name.replace('_', '-')}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in step.options
    )
    entry = find(step.flag)
    if len(step.options) == 1 and isinstance(entry, PassInfo) and entry.options:
        settings = settings.removeprefix(f"{entry.options[0].name}=")
    return f"--{step.flag}={settings}" if settings else f"--{step.flag}"


def _parse_setting(flag: str, declared: tuple[PassOption, ...], word: str) -> tuple[str, Any]:
    if not declared:
        raise PipelineError(f"--{flag} takes no options, but was given '{word}'")
    by_name = {option.name: option for option in declared}
    name, equals, value = word.partition("=")
    if not equals:
        is_switch = name in by_name and by_name[name].kind is bool
        name, value = (name, "true") if is_switch else (declared[0].name, word)
    if name not in by_name:
        raise PipelineError(f"--{flag} has no option '{name}'; it has: {', '.join(by_name)}")
    option = by_name[name]
    value = value.strip("'\"")
    if option.choices and value not in option.choices:
        raise PipelineError(f"--{flag}: {name} must be one of {', '.join(option.choices)}, not '{value}'")
    try:
        return name, _TRUTH[value.lower()] if option.kind is bool else option.kind(value)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "an integer"}.get(option.kind, f"a {option.kind.__name__}")
        raise PipelineError(f"--{flag}: {name} must be {wanted}, not '{value}'") from None


def parse_pipeline(text: str) -> list[Step]:
    """Read MLIR's `builtin.module(inline, tt.func(cse), tritongpu-pipeline{num-stages=3})`.

    Our passes take the whole module, so the names of the ops that passes are nested under carry no meaning.
    """
    steps, word, parentheses, braces = [], "", 0, 0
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
            steps.append(parse_step(f"{name.strip()}={{{settings}" if brace else name))
        word = ""
    if parentheses or braces:
        raise PipelineError(f"the brackets of the pipeline '{text}' do not match")
    return steps
