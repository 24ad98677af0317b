"""Compiling a workload with Triton, and the TTIR that Triton made of it with tt-opt."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type
from triton.tools.tensor_descriptor import TensorDescriptor
from workloads import Workload

import tt_opt

TRITON = "Triton"


class Build(NamedTuple):
    """`compiler` is "Triton", or for tt-opt its passes to switch: "" or, say, "+multicast-loads,-make-persistent"."""

    compiler: str
    warps: int
    stages: int


def _is_constant(workload: Workload, index: int) -> bool:
    """As when Triton launches a kernel, an integer that is 1 becomes a constant."""
    arg = workload.args[index]
    return not isinstance(workload.kernel, Path) and (
        workload.kernel.params[index].is_constexpr or (type(arg) is int and arg == 1)
    )


def with_triton(workload: Workload, build: Build) -> Any:
    source: Any = str(workload.kernel)
    if not isinstance(workload.kernel, Path):
        types, constants, hints = {}, {}, {}
        for index, (name, arg) in enumerate(zip(workload.kernel.arg_names, workload.args, strict=True)):
            types[name] = "constexpr" if _is_constant(workload, index) else mangle_type(arg)
            if types[name] == "constexpr":
                constants[name] = arg
            elif isinstance(arg, torch.Tensor) or (type(arg) is int and arg % 16 == 0):
                hints[index,] = [["tt.divisibility", 16]]
        source = triton.compiler.ASTSource(workload.kernel, types, constants, hints)
    return triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": build.warps, "num_stages": build.stages})


def ttir_of(workload: Workload) -> str:
    if isinstance(workload.kernel, Path):
        return workload.kernel.read_text()
    return with_triton(workload, Build(TRITON, *workload.settings[0])).asm["ttir"]


def with_tt_opt(workload: Workload, build: Build) -> tt_opt.Kernel:
    enable, disable = ([flag[1:] for flag in build.compiler.split(",") if flag.startswith(sign)] for sign in "+-")
    options = {"num_warps": build.warps, "num_stages": build.stages, "enable": enable, "disable": disable}
    return tt_opt.compile(ttir_of(workload), arch="sm_90", **options)


def launcher(workload: Workload, build: Build) -> Callable[[], None]:
    if build.compiler == TRITON:
        run, args = with_triton(workload, build)[(*workload.grid, 1, 1)[:3]], workload.args
    else:
        run, args = with_tt_opt(workload, build)[workload.grid], []
        for index, arg in enumerate(workload.args):
            if not _is_constant(workload, index):
                args += [arg.base, *arg.shape, *arg.strides] if isinstance(arg, TensorDescriptor) else [arg]
    return lambda: run(*args)
