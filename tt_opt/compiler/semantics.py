"""The options that change what a kernel computes or how it is launched.

They are written into the module, so that IR which is stored half-way means the same when it is compiled further.
"""

import os
import shlex
from typing import TypeVar

from tt_opt.dialects import arith
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.diagnostics import CompileError
from tt_opt.passes.registry import PipelineError
from tt_opt.targets.options import Options

OptionsT = TypeVar("OptionsT", bound=Options)

_DEFAULTS = {
    "enable_fp_fusion": True,
    "enable_reflect_ftz": True,
    "launch_cooperative_grid": False,
    "launch_pdl": False,
}
_PTX_VERSIONS = range(70, 100)


def is_set(variable: str, default: bool) -> bool:
    """As Triton reads a switch."""
    value = os.environ.get(variable)
    return default if value is None else value.lower() in ("1", "y", "yes", "on", "true")


def whole_number(variable: str) -> int:
    """Zero if it is not set."""
    given = os.environ.get(variable, "")
    if given and not given.isdecimal():
        raise CompileError(f"{variable} is '{given}'; expected a whole number")
    return int(given or 0)


def fuses(requested: bool | None) -> bool | None:
    """`enable_fp_fusion`, once Triton's variables have had their say."""
    if is_set("TRITON_FORCE_DISABLE_FP_FUSION", False):
        return False
    if requested is None and not is_set("TRITON_DEFAULT_FP_FUSION", True):
        return False
    return requested


def checked_semantics(options: OptionsT) -> OptionsT:
    switches = {name: bool(value) for name in _DEFAULTS if (value := getattr(options, name)) is not None}
    options = options._replace(**switches)  # type: ignore[arg-type]
    if options.ptx_version is not None and options.ptx_version not in _PTX_VERSIONS:
        raise PipelineError(f"--ptx-version is a number such as 87 for PTX 8.7, not {options.ptx_version!r}")
    ptx_options = os.environ.get("PTXAS_OPTIONS") if options.ptx_options is None else options.ptx_options
    try:
        shlex.split(ptx_options or "")
    except ValueError as error:
        raise PipelineError(f"--ptx-options cannot be split into words: {error}") from None
    return options._replace(
        enable_fp_fusion=fuses(options.enable_fp_fusion),
        extern_libs=tuple(map(os.path.abspath, options.extern_libs)),
        ptx_options=ptx_options,
    )


def record_semantics(module: Module, options: Options) -> Options:
    """What the options do not say, the module does. Afterwards both say the same."""
    if any(op.name == "cuda_tile.module" for op in module.body):  # In Tile IR an op flushes only if it says so.
        module.attrs.setdefault(markers.REFLECT_FTZ, False)
    for name, default in _DEFAULTS.items():
        attribute = f"tt_opt.{name.replace('_', '-')}"
        value = module.attrs.pop(attribute, default)
        if getattr(options, name) is not None:
            value = getattr(options, name)
        if bool(value) != default:
            module.attrs[attribute] = not default
            options = options._replace(**{name: not default})  # type: ignore[arg-type]
    if options.enable_fp_fusion is False:
        for op in module.walk():
            if isinstance(op, arith.AddF | arith.SubF | arith.MulF):
                op.attrs[markers.EXACT] = UNIT
    if options.extern_libs:
        from tt_opt.codegen.llvm.linking import mark_linked_calls

        mark_linked_calls(module, options.extern_libs)
    return options
