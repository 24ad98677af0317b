"""How a pass is described to the registry."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tt_opt.targets.options import Options


class PassOption(NamedTuple):
    """A keyword argument of a pass. `name` is spelt with dashes; the first option also takes `--flag=VALUE`."""

    name: str
    kind: type = str
    help: str = ""
    choices: tuple[str, ...] = ()


class PassInfo(NamedTuple):
    """`entry` names, as "module:function" below `tt_opt.passes`, a `function(module, options, **pass_options)`."""

    flag: str  # Without the dashes.
    entry: str
    help: str
    aliases: tuple[str, ...] = ()  # triton-opt's spellings.
    options: tuple[PassOption, ...] = ()
    needs: tuple[str, ...] = ()  # Passes or stages that run first, if the input was of an earlier stage.
    target: str = "any"  # Or "gpu", "nvidia", "amd" or "cpu": on another kind it is skipped with a warning.


class Step(NamedTuple):
    """One run of a pass."""

    flag: str
    options: tuple[tuple[str, Any], ...] = ()


class Stage(NamedTuple):
    """A flag that stands for a list of passes. `steps` gets options whose `arch` is settled."""

    flag: str
    steps: Callable[[Options], list[str | Step]]
    help: str
    needs: tuple[str, ...] = ()
    target: str = "any"
