"""Launching GPU code in a simulator, from this compiler's metadata or from Triton's."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from tt_opt import ptxsim
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.runtime import triton_abi
from tt_opt.runtime.arguments import LaunchError, host_array

Dim3 = tuple[int, int, int]


class SimulationError(LaunchError):
    """The simulator found a fault. `kind` names the check, such as "race" or "deadlock"."""

    def __init__(self, fault: ptxsim.Fault) -> None:
        super().__init__(str(fault))
        self.fault, self.kind = fault, fault.kind


class Launcher:
    """`stats`, if set, collects the counts of every launch. `max_steps` bounds a launch that might never end."""

    def __init__(self, artifacts: Artifacts, path: str | None = None) -> None:
        self.metadata, self.ptx = artifacts.metadata, artifacts.asm["ptx"]
        self.path = path or f"{self.metadata['name']}.ptx"
        self.stats: ptxsim.Stats | None = None
        self.max_steps: int | None = None
        self._kernels: dict[str, ptxsim.Kernel] = {}

    def __call__(self, grid: Dim3, args: Sequence[Any]) -> None:
        args = [host_array(arg) if hasattr(arg, "__dlpack__") else arg for arg in args]
        try:
            self._launch_tritons(grid, args)
        except ptxsim.Fault as fault:
            raise SimulationError(fault) from None

    def _kernel(self, name: str) -> ptxsim.Kernel:
        if name not in self._kernels:
            self._kernels[name] = ptxsim.Kernel(self.ptx, name, self.path)
        return self._kernels[name]

    def _launch_tritons(self, grid: Dim3, args: Sequence[Any]) -> None:
        metadata, kernel = self.metadata, self._kernel(self.metadata["name"])
        ctas = metadata.get("num_ctas", 1)
        grid = (grid[0] * ctas, grid[1], grid[2])
        scratch = triton_abi.scratch_buffers(metadata, grid)
        parameters = triton_abi.parameters(kernel, metadata, args, len(scratch))
        parameters += [struct.pack("<Q", buffer.ctypes.data) for buffer in scratch]
        buffers = [ptxsim.Buffer(f"argument {i}", arg) for i, arg in enumerate(args) if isinstance(arg, np.ndarray)]
        buffers += [ptxsim.Buffer("the scratch memory", buffer) for buffer in scratch]
        block = kernel.required_block or (32 * metadata["num_warps"], 1, 1)
        kernel.launch(
            grid, block, parameters, buffers, shared_bytes=metadata["shared"], cluster=(ctas, 1, 1), stats=self.stats,
            max_steps=self.max_steps,
        )  # fmt: skip
