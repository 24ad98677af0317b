"""Compiling the IR that Triton hands over into a binary that carries its own metadata, and loading that."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from triton import knobs
from triton.runtime.errors import OutOfResources

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.cpu.backend import assembly_of
from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.compiler import run_passes
from tt_opt.compiler.compilation import Request, compile_program
from tt_opt.compiler.stages import Level, level_of
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError, OutOfChipMemory, dropped_diagnostics
from tt_opt.ir.locations import Source
from tt_opt.runtime.arguments import Dim3, FallbackNeeded
from tt_opt.runtime.racing import fingerprint
from tt_opt.syntax import parse, print_module
from tt_opt.targets.options import Options
from tt_opt.triton_plugin import BINARY, openmp, plain_launch, selected_device, tuning_warnings
from tt_opt.triton_plugin.host_descriptors import apply_modes, descriptor_parameters
from tt_opt.triton_plugin.launching import DescriptorMode
from tt_opt.triton_plugin.options import TritonOptions
from tt_opt.triton_plugin.release import installed_release
from tt_opt.triton_plugin.selection import selection, warmed_gpu

_SOURCE_NAME = "<triton>"
# A text with none of these needs no look before it is compiled. So it is not parsed if the cache has it.
_WORTH_A_LOOK = ("tensordesc", "ttg.", "inline_asm")
_NATIVE = ("cpu", "check")
_LAUNCHED = {"cpu": "so", "check": "so", "cuda": "cubin", "sim": "ptx"}
_FOR_GPUS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "keep_config"),
    *("enable_reflect_ftz", "ptx_options", "ptx_version", "launch_pdl"),
)


def _parsed(text: str) -> Module:
    """Some ops mean different things in different releases, and the text does not always say which wrote it."""
    module = parse(text, _SOURCE_NAME)
    module.release = installed_release() or module.release
    return module


def _request(device: str, given: TritonOptions, is_whole: bool) -> Request:
    options = Options(
        given.arch,
        enable_fp_fusion=given.enable_fp_fusion,
        extern_libs=tuple(path for _, path in given.extern_libs),
        launch_cooperative_grid=given.launch_cooperative_grid,
    )
    if device not in _NATIVE:
        options = options._replace(arch=f"sm_{given.arch[2:]}", **{name: getattr(given, name) for name in _FOR_GPUS})
    defers = device not in _NATIVE and not (is_whole or given.all_versions)
    return Request(options, device=device, keep_ir=True, defers_fallbacks=defers, release=installed_release())


def _compile(program: Source | Module, device: str, given: TritonOptions, is_whole: bool = False) -> Artifacts:
    request, blocks = _request(device, given, is_whole), []
    if given.plain_launch:
        program = _parsed(program.text) if isinstance(program, Source) else program
        blocks = [parameter.type.shape for parameter in descriptor_parameters(program)]
        request = request._replace(options=plain_launch.prepare(program, request.options))
    try:
        with tuning_warnings.only_for_own_kernels():
            artifacts = compile_program(program, request, cached=not knobs.compilation.always_compile)
    except OutOfChipMemory as error:  # The autotuner skips a config on this error alone.
        raise OutOfResources(error.needed, error.limit, error.memory) from error
    if device in _NATIVE:
        return artifacts
    if device == "cuda" and given.arch != given.device_arch:
        artifacts.asm["cubin"] = _assembled(artifacts, given)
    plan = LaunchPlan.from_metadata(artifacts.metadata)
    if given.plain_launch:
        plan = plain_launch.narrowed(plan, blocks)
    versions = tuple(replace(version, shared=max(version.shared, given.min_shared_mem)) for version in plan.versions)
    for_the_simulator = {key: value for key, value in artifacts.metadata.items() if key == "ttir"}
    return Artifacts(artifacts.asm, replace(plan, versions=versions).to_metadata() | for_the_simulator)


def _assembled(kernel: Artifacts, given: TritonOptions) -> bytes:
    """Its PTX, for the GPU that is there."""
    if given.arch == given.device_arch:
        return toolkit.reassembled(kernel, toolkit.chosen_ptxas())
    return toolkit.assemble(kernel.asm["ptx"], f"sm_{given.device_arch[2:]}", kernel.metadata["ptxas_flags"]).cubin


class Compilation:
    """The first of Triton's stages does all the work, and the others hand over their share.

    Triton may put the user's file in place of what a stage gave it. The work is then done again from there.
    """

    def __init__(self, given: TritonOptions, is_gluon: bool) -> None:
        self._given, self._is_gluon, self._device = given, is_gluon, selected_device() or "cpu"
        self._artifacts = Artifacts({}, {})
        self._source: str | None = None  # To compile again: for other modes of its descriptors, or with its fallbacks.
        self._ignored = ""  # A stage whose file we cannot use. That does no harm if a later stage has one too.
        self._last: tuple[str, str | bytes] = ("", "")

    def stage(self, name: str, module: object, metadata: dict[str, object]) -> str | bytes:
        previous, handed_over = self._last
        if not previous or module != handed_over:
            self._start_from(module, previous)
            own = self._artifacts.metadata
            # Programs divide by the shared bytes to estimate occupancy, so they are never zero.
            metadata.update(name=own["name"], shared=max(1, own.get("shared", 0)))
            metadata.update(cluster_dims=(self._given.num_ctas, 1, 1))
            for key in ("num_warps", "num_stages"):  # These say what runs.
                asked = getattr(self._given, key)
                metadata.update({key: own.get(key, asked), f"requested_{key}": asked})
        if name == "asm":
            self._artifacts.asm[name] = assembly_of(self._artifacts.asm["llir"]) if self._device in _NATIVE else ""
        self._last = name, self._binary() if name == BINARY else self._artifacts.asm.get(name, "")
        return self._last[1]

    def _start_from(self, module: object, stage: str) -> None:
        if stage == "ptx":
            self._artifacts, self._source = _with_ptx(self._artifacts, str(module), self._given), None
            self._ignored = ""
        elif hasattr(module, "str"):
            self._compile_text(module.str(), self._is_gluon and stage != "ttgir")
        elif stage:
            self._ignored = stage
        else:
            raise NotImplementedError("tt-opt compiles a file of ttir or ttgir, and none of a later stage")

    def _compile_text(self, text: str, is_gluon: bool) -> None:
        program: Source | Module = Source(_SOURCE_NAME, text)
        if is_gluon or any(word in text for word in _WORTH_A_LOOK):
            program = _parsed(text)
            if level_of(program) is Level.TTGIR and not program.num_warps:  # A file may leave that to the options.
                program.attrs["ttg.num-warps"] = self._given.num_warps
            if is_gluon:
                run_passes(program, ["import-gluon"])
                text = print_module(program, debuginfo=True)
            self._simulate_if_for_a_gpu(program)
        has_descriptors = isinstance(program, Module) and descriptor_parameters(program)
        if gpu := warmed_gpu():
            self._warm_cache(program.clone() if isinstance(program, Module) else program, gpu.replace("_", ""))
        self._artifacts = _compile(program, self._device, self._given)
        self._artifacts.asm.setdefault("glir", text)
        self._source = text if has_descriptors or self._artifacts.metadata.get("is_partial") else None

    def _warm_cache(self, program: Source | Module, arch: str) -> None:
        """With the very request that a real GPU will make. What does not compile for it is reported there."""
        with suppress(CompileError), dropped_diagnostics():
            compile_program(program, _request("cuda", replace(self._given, arch=arch), is_whole=False))

    def _simulate_if_for_a_gpu(self, module: Module) -> None:
        """A program that is told of a GPU may give the CPU a kernel that only a GPU can run."""
        gpu = selection().stand_in
        if self._device in _NATIVE and gpu and (module.target or module.find(tt.ElementwiseInlineAsm)):
            cause = "GPU layouts" if module.target else "inline PTX"
            module.kernel().warn(f"this kernel has {cause}, so it runs in the simulator, far slower than native code")
            self._device, self._given = "sim", replace(self._given, arch=gpu.replace("_", ""))

    def _binary(self) -> bytes:
        if self._ignored:
            raise NotImplementedError(f"a kernel's ttir, ttgir and ptx can be overridden, but not its {self._ignored}")
        code = self._artifacts.asm[_LAUNCHED[self._device]]
        header = json.dumps([self._device, self._artifacts.metadata, self._source, vars(self._given)]).encode()
        return header + b"\n" + (code.encode() if self._device == "sim" else code)


def _with_ptx(kernel: Artifacts, ptx: str, given: TritonOptions) -> Artifacts:
    """The launcher stays the one for our PTX. Fallbacks may be missing, as they are in a kernel's `asm`."""
    plan, ours, theirs = LaunchPlan.from_metadata(kernel.metadata), _entry_points(kernel.asm["ptx"]), _entry_points(ptx)
    versions = plan.versions[: len(theirs)]
    if not theirs or theirs != {version.symbol: ours[version.symbol] for version in versions}:
        raise NotImplementedError("PTX that overrides a kernel's must have the entry points of tt-opt's own PTX")
    changed = Artifacts(kernel.asm | {"ptx": ptx}, replace(plan, versions=versions).to_metadata())
    if "cubin" in changed.asm:
        changed.asm["cubin"] = _assembled(changed, given)
    return changed


def _entry_points(ptx: str) -> dict[str, int]:
    """How many parameters each has."""
    return {name: listed.count(".param") for name, listed in re.findall(r"\.entry\s+(\w+)\s*\(([^)]*)\)", ptx)}


def fingerprint_of(binary: bytes) -> str:
    header, _, code = binary.partition(b"\n")
    return fingerprint(code, json.loads(header)[1])


class Function:
    """A loaded binary."""

    def __init__(self, binary: bytes) -> None:
        if not binary.startswith(b"["):  # Triton does not know how to read it.
            raise NotImplementedError(f"a kernel's {BINARY} cannot be overridden; delete that file")
        header, _, self.code = binary.partition(b"\n")
        self.device, self.metadata, self._source, self._given = json.loads(header)
        asm = {_LAUNCHED[self.device]: self.code.decode() if self.device == "sim" else self.code}
        self.launcher = self._launcher_of(Artifacts(asm, self.metadata))
        if self.device == "cpu":
            openmp.share_threads()
        self._versions: dict[Sequence[DescriptorMode], Callable[..., None]] = {}
        self.needed_fallbacks = False

    def _launcher_of(self, artifacts: Artifacts) -> Callable[..., None]:
        return import_module(f"tt_opt.runtime.{self.device}").Launcher(artifacts)

    def launch(self, grid: Dim3, args: Sequence[object], stream: int, modes: tuple[DescriptorMode, ...]) -> None:
        given = (grid, args, stream) if self.device == "cuda" else (grid, args)
        try:
            self._launcher_for(modes)(*given)
        except FallbackNeeded:
            self.build_fallbacks()
            self._launcher_for(modes)(*given)

    def _launcher_for(self, modes: tuple[DescriptorMode, ...]) -> Callable[..., None]:
        if modes not in self._versions and set(modes) <= {DescriptorMode()}:
            self._versions[modes] = self.launcher
        if modes not in self._versions:
            if self._source is None:
                raise NotImplementedError("a descriptor that pads with NaN or rounds cannot go to overridden PTX")
            module = _parsed(self._source)
            apply_modes(module, modes)
            artifacts = _compile(module, self.device, TritonOptions(**self._given), is_whole=True)
            self._versions[modes] = self._launcher_of(artifacts)
        return self._versions[modes]

    def build_fallbacks(self) -> None:
        """From here on, launches go to a build with all versions. The first build has given its warnings."""
        if self.needed_fallbacks or not (self._source and self.metadata.get("is_partial")):
            return
        with dropped_diagnostics():
            source, given = Source(_SOURCE_NAME, self._source), TritonOptions(**self._given)
            self.launcher = self._launcher_of(_compile(source, self.device, given, is_whole=True))
        self._versions, self.needed_fallbacks = {}, True
