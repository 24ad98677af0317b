"""Which checks the device `check` makes."""

import os

from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.passes.registry import PipelineError
from tt_opt.pipelines.cpu import CHECKS
from tt_opt.targets.options import Options

_DEFAULTS = {"races": True, "undefined": True, "promises": True, "finite": False}
_PASSES = ("undefined", "promises", "finite")


def wanted_checks() -> set[str]:
    """The usual ones, as TT_CHECKS changes them."""
    chosen = dict(_DEFAULTS)
    for word in os.environ.get("TT_CHECKS", "").replace(",", " ").split():
        if (name := word.removeprefix("no-")) not in chosen:
            raise PipelineError(f"TT_CHECKS has '{word}'; it takes {', '.join(chosen)}, each also with 'no-' before it")
        chosen[name] = name == word
    return {name for name, is_on in chosen.items() if is_on}


def has_checks(module: Module, options: Options) -> bool:
    return markers.CHECK_SITES in module.attrs or any(step.flag in options.enable for step in CHECKS)


def with_checks(options: Options) -> Options:
    flags = {"check-accesses", *(f"check-{name}" for name in wanted_checks().intersection(_PASSES))}
    return options._replace(enable=options.enable | flags, disable=options.disable - {"check-accesses"})
