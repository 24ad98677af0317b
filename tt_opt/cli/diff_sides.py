"""From the files and flags of `tt-diff` to its two kernels, compiled where they need to be."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from tt_opt.cli import translate
from tt_opt.cli.batch import Job
from tt_opt.cli.command import options_from
from tt_opt.codegen.artifacts import Artifacts, Metadata
from tt_opt.codegen.nvidia.toolkit import ptx_target
from tt_opt.compiler import run_passes
from tt_opt.compiler.compilation import Request
from tt_opt.compiler.inputs import is_python, load_module
from tt_opt.compiler.settings import DEFAULT_ARCH
from tt_opt.compiler.stages import IMPORTS, Level, level_of, recorded_arch
from tt_opt.ir.locations import Source
from tt_opt.runtime.sim import Launcher
from tt_opt.syntax import parse
from tt_opt.targets.gpu import gpu_named
from tt_opt.targets.options import family_of
from tt_opt.tools.diff.files import Files, find_files
from tt_opt.tools.diff.grids import GridFormula
from tt_opt.tools.diff.sides import Side

Flags = Mapping[str, Any]

_FORMATS = {"nvidia": "cubin", "amd": "amdgcn", "cpu": "so"}
_TARGETS = {Level.TRITON_CPU: "cpu", Level.TTCIR: "cpu", Level.TTGIR: "gpu"}


def load_sides(paths: Sequence[str], flags: Sequence[Flags]) -> list[Side]:
    """What one side leaves open is as in the other, so that their costs can be compared."""
    files = [find_files(path, each["kernel"], each["metadata"]) for path, each in zip(paths, flags)]
    archs, sides = list(map(_own_arch, files, flags)), []
    for label, own, other in ("A", 0, 1), ("B", 1, 0):
        if metadata := files[own].metadata:
            sides.append(_from_ptx(label, files[own], metadata, flags[own]))
        else:
            arch = archs[own] or _arch_like(archs[other], flags[own]["device"])
            sides.append(_from_source(label, files[own].source, {**flags[own], "arch": arch}, files[other].metadata))
    return sides


def _own_arch(files: Files, flags: Flags) -> str | None:
    if files.metadata:
        target = ptx_target(files.source.text).rstrip("af")  # As in sm_90a.
        return target if gpu_named(target) else None
    if (arch := options_from(flags).arch) or is_python(files.source, flags["signature"]):
        return arch
    module = load_module(files.source)
    return recorded_arch(module) or DEFAULT_ARCH.get(_TARGETS.get(level_of(module), ""))


def _arch_like(other: str | None, device: str | None) -> str:
    is_for_cpu = device == "cpu"
    if other and (device not in ("cpu", "sim") or (family_of(other) == "cpu") == is_for_cpu):
        return other
    return DEFAULT_ARCH["cpu" if is_for_cpu else "gpu"]


def _from_ptx(label: str, files: Files, metadata: Metadata, flags: Flags) -> Side:
    name = files.source.name
    if flags["device"] not in (None, "sim"):
        raise click.UsageError(f"{name} is PTX, which runs only in the simulator; give --device in --a or --b")
    module = parse(files.ttir.text, files.ttir.name) if files.ttir else None
    maker = "tt-opt" if "format_version" in metadata else f"Triton {metadata.get('triton_version', '')}".strip()
    code = Artifacts({"ptx": files.source.text, "cubin": files.cubin}, metadata)
    Launcher(code, name).read_ptx()
    function, description = module.kernel(metadata["name"]) if module else None, f"from {maker}, in the simulator"
    return Side(label, f"{name}, {description}", module, function, code, "sim", _grid(flags), name)


def _from_source(label: str, source: Source, flags: Flags, others: Metadata | None) -> Side:
    signature = flags["signature"] if is_python(source, flags["signature"]) else None  # It may be for the other side.
    original = load_module(source, options_from(flags), signature)
    level, module, family = level_of(original), original.clone(), family_of(flags["arch"])
    if step := IMPORTS.get(level):
        run_passes(module, [step.flag], options_from(flags))
    function, device = module.kernel(flags["kernel"]), flags["device"] or ("cpu" if family == "cpu" else "sim")
    if device == "interp":
        return Side(label, f"{source.name}, in the interpreter", module, function, None, device, _grid(flags))
    if others and "format_version" not in others and level is Level.TTIR:
        # With a producer, Triton gives the total of its warps, which nobody can ask for.
        warps = others.get("num_warps") if others.get("num_warps") in (1, 2, 4, 8, 16, 32) else None
        theirs = {"num_warps": warps, "num_stages": others.get("num_stages")}
        flags = {**flags, **{key: value for key, value in theirs.items() if flags[key] is None}}
    request = Request(options_from(flags), until=_FORMATS[family], device=device)
    with click.Context(translate.main) as ctx:  # If the compiler fails, this is the command that repeats it.
        ctx.params = {**flags, "format": _FORMATS[family], "signature": signature}
        code = Job(source, request, flags["explain"], original).compile()
    description = f"compiled for {flags['arch']}, {'as native code' if device == 'cpu' else 'in the simulator'}"
    return Side(label, f"{source.name}, {description}", module, function, code, device, _grid(flags))


def _grid(flags: Flags) -> GridFormula | None:
    return GridFormula(flags["grid"]) if flags["grid"] else None
