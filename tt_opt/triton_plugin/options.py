"""The options of a compilation, as Triton names them."""

import hashlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TritonOptions:
    """What a launch may name, and what Triton's front end reads."""

    arch: str = ""
    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    maxnreg: int | None = None
    enable_fp_fusion: bool = True
    debug: bool = False
    sanitize_overflow: bool = True
    warp_size: int = 32
    backend_name: str = "cuda"
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4nv", "fp8e5")
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    default_dot_input_precision: str = "tf32"
    allowed_dot_input_precisions: tuple[str, ...] = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0
    ir_override: str | None = None
    # Accepted, as programs pass them, but without effect.
    extern_libs: Any = None
    ptx_version: int | None = None
    ptx_options: str | None = None
    enable_reflect_ftz: bool = True
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    instrumentation_mode: str = ""
    fpsan_homomorphic_casts: bool = False

    def hash(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()
