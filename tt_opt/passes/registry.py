"""Declaring passes, and finding them by flag.

A pass declares itself with `@register_pass`, be it ours or a user's. Importing all of ours would take longer than most
commands do, so their files are only searched for that decorator, and a file is imported when its pass is wanted.
"""

import os
import re
from collections.abc import Callable
from functools import cache
from glob import glob
from importlib import import_module
from typing import NamedTuple, TypeVar

from tt_opt.ir.diagnostics import suggestion
from tt_opt.passes.joining import Place, anchors_of, families_of, version_of
from tt_opt.pipelines import STAGES, Stage

PassFunction = Callable[..., None]
FunctionT = TypeVar("FunctionT", bound=PassFunction)

_DECLARATION = re.compile(r'register_pass\(\s*"([\w-]+)"(.*?)\ndef ', re.DOTALL)
_ALIASES = re.compile(r"aliases=\((.*?)\)", re.DOTALL)


class PipelineError(ValueError):
    """A list of passes, or an option for it, is misspelt."""


class PassOption(NamedTuple):
    """A keyword argument of a pass."""

    kind: type
    help: str = ""
    choices: tuple[str, ...] = ()


class PassInfo(NamedTuple):
    """What `register_pass` was told."""

    flag: str
    summary: str
    target: str
    needs: tuple[str, ...]
    aliases: tuple[str, ...]
    options: dict[str, PassOption]  # By their names with dashes.
    function: PassFunction
    place: Place | None = None  # Only for a user's pass.


class _Home(NamedTuple):
    flag: str
    module: str


_stages = {stage.flag: stage for stage in STAGES}
_imported_passes: dict[str, PassInfo] = {}
_user_passes: dict[str, PassInfo] = {}


def register_pass(
    flag: str,
    *,
    needs: tuple[str, ...] = (),
    target: str = "any",
    aliases: tuple[str, ...] = (),
    before: str | None = None,
    after: str | None = None,
    optional: bool = False,
    **options: type | PassOption,
) -> Callable[[FunctionT], FunctionT]:
    """Make `function(module, options, **pass_options)` available as `--flag`, with its docstring's first line as help.

    needs    What runs first on TTIR. Only for a pass that is in no pipeline; a pipeline says that itself.
    target   "gpu", "nvidia", "amd" or "cpu": on other targets the pass is skipped with a warning.
    aliases  The flags of `triton-opt` whose work it does. Only for passes of ours.
    before   With this or `after`, a user's pass joins every compilation, next to that pass or stage of ours.
    optional It then runs only with `--enable`.
    options  The type of each. The first also takes `--flag=VALUE`. A final `_` in a name is dropped.
    """

    def register(function: FunctionT) -> FunctionT:
        home = _homes().get(flag)
        if flag in _stages or (home and home.module != function.__module__):
            raise PipelineError(f"--{flag} is a built-in pass; choose another name")
        summary = (function.__doc__ or "").strip().partition("\n")[0]
        declared = {
            name.rstrip("_").replace("_", "-"): option if isinstance(option, PassOption) else PassOption(option)
            for name, option in options.items()
        }
        passes = _imported_passes if home else _user_passes
        place = None
        if before is not None or after is not None or optional:
            if home or (before is None) == (after is None):
                raise PipelineError(f"--{flag} takes its place by one of before= and after=, if it is not built in")
            anchor, families = _anchor(flag, before or after or "", target)
            place = Place(anchor, after is not None, optional, families, version_of(function))
        passes[flag] = PassInfo(flag, summary, target, needs, aliases, declared, function, place)
        return function

    return register


def _anchor(flag: str, spelling: str, target: str) -> tuple[str, tuple[str, ...]]:
    """Our flag for a place, and the families of the target whose pipelines have it."""
    name = spelling.lstrip("-")
    name = _homes()[name].flag if name in _homes() else name
    if families := tuple(family for family in families_of(target) if name in anchors_of(family)):
        return name, families
    known = [anchor for family in families_of(target) for anchor in anchors_of(family)]
    hint = suggestion(name, known) or "; `tt-opt --make-ttgir --print-pipeline` lists places"
    raise PipelineError(f"--{flag} cannot be placed: no pipeline for the target '{target}' has '{name}'{hint}")


def user_places() -> list[tuple[str, Place]]:
    return [(flag, info.place) for flag, info in _user_passes.items() if info.place]


@cache
def _homes() -> dict[str, _Home]:
    """For each spelling of a built-in pass, where it is declared."""
    homes: dict[str, _Home] = {}
    folder = os.path.dirname(__file__)
    for path in sorted(glob("*/*.py", root_dir=folder)):
        with open(os.path.join(folder, path), encoding="utf-8") as file:
            declarations = _DECLARATION.findall(file.read())
        for flag, keywords in declarations:
            aliases = re.findall(r"[\w-]+", "".join(_ALIASES.findall(keywords)))
            module = f"tt_opt.passes.{path.removesuffix('.py').replace(os.sep, '.')}"
            homes |= dict.fromkeys([flag, *aliases], _Home(flag, module))
    return homes


def spellings() -> list[str]:
    return [*_stages, *_homes(), *_user_passes]


def flag_of(spelling: str) -> str:
    """Our flag for a pass or stage. This imports nothing."""
    if spelling in _stages or spelling in _user_passes:
        return spelling
    if spelling not in _homes():
        raise PipelineError(f"no pass is called '{spelling}'{suggestion(spelling, spellings())}")
    return _homes()[spelling].flag


def find(spelling: str) -> PassInfo | Stage:
    flag = flag_of(spelling)
    if entry := _imported_passes.get(flag) or _stages.get(flag) or _user_passes.get(flag):
        return entry
    import_module(_homes()[flag].module)
    return _imported_passes[flag]


def built_in_passes() -> list[PassInfo]:
    """All of them, in the order of their files. This imports them."""
    for home in _homes().values():
        import_module(home.module)
    return [_imported_passes[home.flag] for spelling, home in _homes().items() if spelling == home.flag]


def user_passes() -> list[PassInfo]:
    return list(_user_passes.values())
