"""Checking the options of a compilation, and filling in those that were not given.

Options are `checked` at the doors: the command line, `run_passes` and `compile_program`. That needs no module, so the
cache can be asked before anything is parsed. Once there is a module, `settle` makes the `Settings` that all else reads.
"""

from collections.abc import Sequence
from typing import Any

from tt_opt.compiler.semantics import OptionsT, checked_semantics, record_semantics
from tt_opt.compiler.stages import Level, recorded_arch
from tt_opt.dialects import ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import suggestion
from tt_opt.passes import registry
from tt_opt.passes.loading import load_installed_passes
from tt_opt.passes.registry import PipelineError
from tt_opt.targets.cpu import CPU_NAMES
from tt_opt.targets.gpu import DEFAULT_GPU, GPU_TARGETS, MAX_THREADS, gpu_named, is_gpu_arch
from tt_opt.targets.options import Options, Settings, family_of

DEFAULT_ARCH = {"gpu": DEFAULT_GPU.arch, "nvidia": DEFAULT_GPU.arch, "amd": "gfx942", "cpu": "native"}

_TUNED = ("num_warps", "num_stages", "num_ctas")
_RANGES = {"num_warps": (1, 32), "num_stages": (0, 64), "num_ctas": (1, 16), "maxnreg": (16, 256)}


def checked(options: OptionsT) -> OptionsT:
    """The same options in their canonical spelling; raises `PipelineError` if one makes no sense."""
    load_installed_passes()
    for name, (least, most) in _RANGES.items():
        value, flag = getattr(options, name), f"--{name.replace('_', '-')}"
        if value is not None and not (isinstance(value, int) and least <= value <= most):
            raise PipelineError(f"{flag} must be between {least} and {most}, not {value!r}")
        if value and name in ("num_warps", "num_ctas") and value & (value - 1):
            raise PipelineError(f"{flag} must be a power of two, not {value}")
    arch = options.arch and checked_arch(options.arch)
    enable, disable = (
        frozenset(registry.flag_of(flag.lstrip("-")) for flag in flags) for flags in (options.enable, options.disable)
    )
    if own := next((info.flag for info in registry.user_passes() if info.flag in enable and not info.place), None):
        raise PipelineError(
            f"--enable {own} would do nothing: the pass has no place in a stage. "
            f"Give it one with register_pass(..., after=PASS), or run it by name: `tt-opt FILE --make-ttir --{own}`"
        )
    keep_config = options.keep_config or options.for_triton is not None  # Triton's launcher knows no other.
    return checked_semantics(options._replace(arch=arch, enable=enable, disable=disable, keep_config=keep_config))


def checked_arch(arch: str) -> str:
    if target := gpu_named(arch):
        return target.arch
    if is_gpu_arch(arch) or arch.lower().startswith(("sm", "cuda", "hip")):
        raise PipelineError(f"unknown GPU '{arch}'; the GPUs are {', '.join(GPU_TARGETS)}")
    if arch not in CPU_NAMES:
        hint = suggestion(arch, [*CPU_NAMES, *GPU_TARGETS])
        listing = f"; the GPUs are {', '.join(GPU_TARGETS)}, and the CPUs {', '.join(CPU_NAMES)}"
        raise PipelineError(f"unknown architecture '{arch}'{hint or listing}")
    return arch


def settle(module: Module, level: Level, options: Options, wanted: Sequence[str]) -> Settings:
    """Decide the architecture: the option, else the module's, else the default for the `wanted` kinds of target."""
    module.refuse_llvm_dialect()
    own, options = recorded_arch(module), record_semantics(module, options)
    if level <= Level.TTIR:  # The front end records the configuration of an autotuned kernel.
        tuned: dict[str, Any] = {name: module.attrs.get(f"tt_opt.{name.replace('_', '-')}") for name in _TUNED}
        options = options._replace(**{name: value for name, value in tuned.items() if getattr(options, name) is None})
    if level >= Level.TTGIR:
        gpu = "amd" if module.threads_per_warp == 64 else "gpu"
        own = own or options.arch or DEFAULT_ARCH["cpu" if level is Level.TTCIR else gpu]
    if level is Level.TTGIR:
        for op in module.find(ttg.WarpSpecialize):
            op.refuse_branches()
        options = _agree_with_layouts(module, options, own or DEFAULT_GPU.arch)
    kinds = [kind for kind in wanted if kind != "any"] or ["gpu"]
    if kinds[0] == "gpu":  # A later pass may say whose GPU.
        kinds = [kind for kind in kinds if kind in ("nvidia", "amd")] or kinds
    settings = Settings(*options._replace(arch=options.arch or own or DEFAULT_ARCH[kinds[0]]))
    return _with_warps_that_fit(module, settings) if level <= Level.TTIR and settings.family != "cpu" else settings


def takes_hints(module: Module, options: Options) -> bool:
    """Whether TTIR may get other warps and stages than were asked. Only code that looks at the hardware can tell."""
    return not (options.keep_config or any(op.observes_hardware() for op in module.walk()))


def _with_warps_that_fit(module: Module, settings: Settings) -> Settings:
    most = MAX_THREADS // settings.gpu.warp_size
    if (settings.num_warps or 0) <= most:
        return settings
    if not takes_hints(module, settings):
        raise PipelineError(f"--num-warps is at most {most} on {settings.arch}")
    module.remark(f"a CTA has {most} warps in place of {settings.num_warps}, as {settings.arch} allows no more")
    return settings._replace(num_warps=most)


def _agree_with_layouts(module: Module, options: Options, own: str) -> Options:
    """Layouts fix the numbers of warps and CTAs for good; the architecture may change within its family."""
    for name in ("num_warps", "num_ctas"):
        given, fixed = getattr(options, name), getattr(module, name)
        if given and fixed and given != fixed:
            flag = name.replace("_", "-")
            module.warn(f"--{flag} {given} is ignored: the module's layouts are for {fixed}")
            options = options._replace(**{name: fixed})
    target = gpu_named(options.arch or own)
    if target and module.target and target.arch != own:
        if family_of(own) != target.vendor or target.warp_size != module.threads_per_warp:
            raise module.error(f"the module's layouts are for {own}; to compile for {target.arch}, start from its TTIR")
        module.target = target.attribute
    return options
