"""`tt_opt.compile` and `tt_opt.tune`, and the kernel that they return."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Protocol

from tt_opt.codegen.artifacts import Artifacts, Metadata
from tt_opt.compiler.compilation import Request, compile_checked, compile_program
from tt_opt.compiler.inputs import is_python, load_module
from tt_opt.compiler.semantics import is_set
from tt_opt.compiler.settings import checked
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import dropped_diagnostics
from tt_opt.ir.locations import Source
from tt_opt.runtime.arguments import ArgumentError, Dim3, FallbackNeeded, Launcher, grid_xyz, in_order
from tt_opt.syntax import read_source
from tt_opt.targets.options import Options

Path = str | os.PathLike[str]
Grid = int | Sequence[int]


class Decorated(Protocol):
    """What `triton.jit` gives, or a decorator around that."""

    fn: object


Program = Path | Module | Decorated


class _Outputs(dict[str, Any]):
    def __missing__(self, key: str) -> str:
        """Assembly for a CPU or for AMD takes as long to make as the binary, so it waits until it is asked for."""
        if key == "asm" and "so" in self:
            from tt_opt.codegen.cpu.backend import assembly_of
        elif key == "amdgcn" and "hsaco" in self:
            from tt_opt.codegen.amd.backend import assembly_of
        else:
            raise KeyError(key)
        return str(self.setdefault(key, assembly_of(self["llir"])))


class Kernel:
    """A compiled kernel: `kernel[grid](arguments…)` launches it.

    If `artifacts` lack fallbacks or IR, `build_whole` is called when a launch needs one, or when the user looks.
    """

    def __init__(self, artifacts: Artifacts, device: str, build_whole: Callable[[], Artifacts] | None = None) -> None:
        self._artifacts, self._build_whole = artifacts, build_whole
        self.device = device

    @cached_property
    def asm(self) -> dict[str, Any]:
        return _Outputs(self._whole(with_ir=True).asm)

    @cached_property
    def metadata(self) -> Metadata:
        return self._whole().metadata

    def _whole(self, with_ir: bool = False) -> Artifacts:
        lacks_ir = with_ir and "llir" not in self._artifacts.asm
        if self._build_whole and (lacks_ir or self._artifacts.metadata.get("is_partial")):
            with dropped_diagnostics():  # The first build has given its warnings.
                self._artifacts = self._build_whole()
            vars(self).pop("_launcher", None)
        return self._artifacts

    @property
    def name(self) -> str:
        return str(self._artifacts.metadata["name"])

    def __repr__(self) -> str:
        return f"<tt_opt.Kernel {self.name} on {self.device}>"

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        return partial(self._launch, grid_xyz(grid))

    def __call__(self, *args: object, **named: object) -> None:
        raise ArgumentError(f"a launch needs a grid: {self.name}[grid](arguments…)")

    @cached_property
    def _launcher(self) -> Launcher:
        return import_module(f"tt_opt.runtime.{self.device}").Launcher(self._artifacts)

    def _launch(self, grid: Dim3, /, *args: object, **named: object) -> None:
        ordered = in_order(self._artifacts.metadata, args, named) if named else args
        try:
            self._launcher(grid, ordered)
        except FallbackNeeded:
            self._whole()
            self._launcher(grid, ordered)


def compile(
    program: Program,
    *,
    arch: str | None = None,
    num_warps: int | None = None,
    num_stages: int | None = None,
    num_ctas: int | None = None,
    maxnreg: int | None = None,
    kernel: str | None = None,
    signature: str | None = None,
    enable: Iterable[str] = (),
    disable: Iterable[str] = (),
    keep_config: bool = False,
    device: str | None = None,
    enable_fp_fusion: bool | None = None,
    enable_reflect_ftz: bool | None = None,
    extern_libs: Mapping[str, Path] | Iterable[Path] | None = None,
    ptx_options: str | None = None,
    ptx_version: int | None = None,
    launch_cooperative_grid: bool | None = None,
    launch_pdl: bool | None = None,
) -> Kernel:
    """Compile IR of any stage, given as text, a path or a module, or a `.py` file with `kernel` and `signature`.

    With Triton installed, it may also be a `@triton.jit` function, with `signature`.
    Without `arch` the module's own attributes decide, and failing that the code is for this CPU. Warps and stages are
    hints, unless `keep_config` is set. `device="sim"` makes launches of GPU code run in the simulator, and with
    `device="cuda"` a kernel's fallbacks and `asm` are built only once they are needed. `device="check"` gives CPU
    code that looks for bugs as it runs. The keywords after it are Triton's.
    """
    options = Options(arch, num_warps, num_stages, num_ctas, maxnreg, kernel, frozenset(enable), frozenset(disable))
    options = options._replace(
        enable_fp_fusion=enable_fp_fusion,
        enable_reflect_ftz=enable_reflect_ftz,
        extern_libs=_library_paths(extern_libs or ()),
        ptx_options=ptx_options,
        ptx_version=ptx_version,
        launch_cooperative_grid=launch_cooperative_grid,
        launch_pdl=launch_pdl,
        keep_config=bool(keep_config),
    )
    if device not in (None, "cpu", "check", "cuda", "sim"):
        raise ArgumentError(f"a device is 'cpu', 'check', 'cuda' or 'sim', not {device!r}")
    default_target = "gpu" if device in ("sim", "cuda") else "cpu"
    source: Source | Module
    if isinstance(program, Module):
        source = program.clone()
    elif hasattr(program, "fn"):
        from tt_opt.frontend.decorated import load_decorated

        source, signature = load_decorated(program, signature, options), None
    else:
        source = _source_of(program)
    request = Request(options, signature, None, default_target, device, keep_ir=True)
    if device == "cuda" and not is_set("TT_ALL_VERSIONS", False):
        return _without_fallbacks(source, request)
    artifacts = compile_program(source, request)
    return Kernel(artifacts, device or ("cpu" if "so" in artifacts.asm else "cuda"))


def _without_fallbacks(program: Source | Module, request: Request) -> Kernel:
    """The variables, and what a Python file imports, are read now: they may change before the second build."""
    request = request._replace(options=checked(request.options))
    if isinstance(program, Source) and is_python(program, request.signature):
        program = load_module(program, request.options, request.signature)

    def build(request: Request) -> Artifacts:
        return compile_checked(program.clone() if isinstance(program, Module) else program, request)

    lean = request._replace(defers_fallbacks=True, keep_ir=False, backend_options={"keep_llir": False})
    # By the time of a second build, the files of libraries may have gone.
    return Kernel(build(request if request.options.extern_libs else lean), "cuda", partial(build, request))


def tune(program: Program, grid: Grid, *args: object, progress: bool = True, **fixed: Any) -> Kernel:
    """Compile with the warps, stages and passes that make this launch fastest on the current GPU.

    `fixed` takes the keywords of `compile`; what they set is not varied. The arguments are left as they were.
    """
    from tt_opt.runtime import cuda_bench, tuning

    def build(options: Options) -> Kernel:
        varied = {name: getattr(options, name) for name in tuning.VARIED}
        return compile(program, **{"arch": cuda_bench.current_arch(), **fixed, **varied, "device": None})

    def report(line: str) -> None:
        if progress:
            print(line, file=sys.stderr)

    enable, disable = (frozenset(fixed.get(name, ())) for name in ("enable", "disable"))
    given = Options(None, fixed.get("num_warps"), fixed.get("num_stages"), enable=enable, disable=disable)
    given = given._replace(keep_config=bool(fixed.get("keep_config")))
    with cuda_bench.gpu_bench(grid_xyz(grid), args) as bench:
        return build(tuning.best_options(lambda options: build(options)._artifacts, given, bench, report))


def _library_paths(libraries: Mapping[str, Path] | Iterable[Path]) -> tuple[str, ...]:
    """Triton's form has a name for each, which means nothing."""
    if isinstance(libraries, str | os.PathLike):
        return (os.fspath(libraries),)
    paths: Iterable[Path] = libraries.values() if isinstance(libraries, Mapping) else libraries
    return tuple(os.fspath(path) for path in paths if path)


def _source_of(program: str | os.PathLike[str]) -> Source:
    is_text = isinstance(program, str) and ("\n" in program or ("{" in program and not os.path.exists(program)))
    return Source("<input>", str(program)) if is_text else read_source(os.fspath(program))
