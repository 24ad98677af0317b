"""The options of a compilation, as Triton names them."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from triton import knobs
from triton.backends.compiler import GPUTarget

from tt_opt.targets.gpu import GPU_TARGETS
from tt_opt.triton_plugin.selection import warmed_gpu

# Triton's sanitizers. The first changes results, and a run without the others would pass for a clean one.
_SANITIZERS = ("fpsan", "consan", "gsan")


@dataclass(frozen=True)
class TritonOptions:
    """What a launch may name, and what Triton's front end reads."""

    arch: str = ""
    device_arch: str = ""  # Differs from `arch` if the code is to use no more than an older GPU has.
    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    maxnreg: int | None = None
    enable_fp_fusion: bool = True
    enable_reflect_ftz: bool = True
    extern_libs: tuple[tuple[str, str], ...] = ()
    ptx_version: int | None = None
    ptx_options: str = ""
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    min_shared_mem: int = 0
    ir_override: str | None = None
    debug: bool = False
    sanitize_overflow: bool = True
    warp_size: int = 32
    backend_name: str = "cuda"
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4b15", "fp8e4b8", "fp8e4nv", "fp8e5", "fp8e5b16")
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    default_dot_input_precision: str = "tf32"
    allowed_dot_input_precisions: tuple[str, ...] = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0
    instrumentation_mode: str = ""
    fpsan_homomorphic_casts: bool = False
    # These steer Triton's own scheduling, and change no result.
    sched4reg: bool = False
    clc: bool = False
    # These are for AMD's GPUs. None asks for another result: the last only allows one.
    waves_per_eu: int = 0
    matrix_instr_nonkdim: int = 0
    kpack: int = 1
    schedule_hint: str = ""
    wgp_cu_mode: str = ""
    allow_flush_denorm: bool = False
    # Our own.
    keep_config: bool = False
    all_versions: bool = False  # Whether fallbacks are built before a launch needs them.
    plain_launch: bool = False  # For a launcher that knows only Triton's convention.

    @property
    def enable_iisan(self) -> bool:
        """Triton's front end then asserts what TMA needs of its operands."""
        return "iisan" in self.instrumentation_mode

    def hash(self) -> str:
        from tt_opt.compiler.cache import file_digest

        files = [path for _, path in self.extern_libs] + ([self.ir_override] if self.ir_override else [])
        return hashlib.sha256(repr([self, *map(file_digest, files)]).encode()).hexdigest()


def _architectures(target: GPUTarget, asked: str | None) -> dict[str, str]:
    """A GPU's name says nothing of code for a CPU. For one older than any that we know, our oldest stands in."""
    if target.backend != "cuda":
        return {"arch": asked if asked and not asked.startswith(("sm", "gfx")) else target.arch}
    if asked and not re.fullmatch(r"sm\d+", asked):
        raise ValueError(f"the option arch and TRITON_OVERRIDE_ARCH name a GPU as in sm80, not as '{asked}'")
    oldest = min(gpu.capability for gpu in GPU_TARGETS.values() if gpu.is_nvidia)
    return {"arch": f"sm{max(int(asked[2:]), oldest) if asked else target.arch}", "device_arch": f"sm{target.arch}"}


def parse_options(target: GPUTarget, given: Mapping[str, Any]) -> TritonOptions:
    """Triton's knobs are read here, so that they are part of the hash. Older releases lack some."""
    from tt_opt.compiler.semantics import fuses, is_set

    values = {each.name: given[each.name] for each in fields(TritonOptions) if given.get(each.name) is not None}
    values.update(_architectures(target, values.get("arch") or knobs.runtime.override_arch))
    values.setdefault("backend_name", target.backend)
    is_for_hopper = values["arch"] == "sm90" or warmed_gpu() == "sm_90"
    values.setdefault("max_num_imprecise_acc_default", 1 << 30 if is_for_hopper else 0)

    values.setdefault("keep_config", is_set("TT_KEEP_CONFIG", False))
    uses_files = values.get("ir_override") or knobs.compilation.override or knobs.compilation.dump_ir
    values["all_versions"] = bool(uses_files or values.get("all_versions", is_set("TT_ALL_VERSIONS", False)))

    wants_fusion = values.get("enable_fp_fusion", knobs.language.default_fp_fusion)
    is_forbidden = getattr(knobs.language, "force_disable_fp_fusion", False)
    values["enable_fp_fusion"] = bool(fuses(wants_fusion)) and not is_forbidden

    values.setdefault("ptx_options", getattr(knobs.nvidia, "ptxas_options", None) or "")
    if knobs.nvidia.disable_ptxas_opt:
        values["ptx_options"] = f"--opt-level 0 {values['ptx_options']}".strip()
    if knobs.compilation.disable_line_info:
        values["ptx_options"] = f"-suppress-debug-info {values['ptx_options']}".strip()

    libraries = dict(values.get("extern_libs", ()))
    libraries["libdevice"] = libraries.get("libdevice") or knobs.nvidia.libdevice_path
    values["extern_libs"] = tuple((name, os.fspath(path)) for name, path in libraries.items() if path)

    if mode := next((name for name in _SANITIZERS if name in values.get("instrumentation_mode", "")), None):
        raise NotImplementedError(f"tt-opt has no {mode}; the device 'sim' checks for races and stray accesses")
    if "iisan" in values.get("instrumentation_mode", ""):
        values.update(debug=True, sanitize_overflow=False)
    return TritonOptions(**values)
