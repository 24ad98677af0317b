"""The driver half: which device there is, and loading and timing kernels on it."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from tt_opt.targets.gpu import gpu_named
from tt_opt.triton_plugin import host, on_import, selected_device
from tt_opt.triton_plugin.launching import Launch
from tt_opt.triton_plugin.selection import selection

if TYPE_CHECKING:
    import torch

_BENCHMARK_FLUSH_BYTES = 256 << 20
_NO_LIMIT = 1 << 30


def _target(arch: str) -> GPUTarget:
    gpu = gpu_named(arch)
    return GPUTarget("cuda", gpu.capability, 32) if gpu else GPUTarget("cpu", arch, 32)


def compiled_for(asked: GPUTarget) -> GPUTarget | None:
    """The target that we compile for when Triton asks for this one, if we do.

    Inductor names the CPU for all tensors in host memory, and a program names the GPU that it was told of.
    """
    chosen = selection()
    if asked.backend == "cuda" and chosen.traits.runs_gpu_code:
        return asked
    is_ours = chosen.traits.has_host_memory if asked.backend == "cpu" else asked.backend == "cuda" and chosen.stand_in
    return _target(chosen.arch) if is_ours else None


class _CapturableLaunch(Launch):
    def __call__(self, *args: object) -> None:
        launch: Callable[..., None] = super().__call__
        if note := host.capture.note_launch:
            note(partial(launch, *args), args)
        launch(*args)


class Driver(DriverBase):
    def __init__(self) -> None:
        self.selection, self.utils = selection(), self
        self.has_gpu = not self.selection.traits.has_host_memory
        self.seems_to_have_gpu = self.has_gpu or bool(self.selection.stand_in)
        self.launcher_cls = _CapturableLaunch if self.selection.stand_in else Launch
        if self.has_gpu:
            import torch

            self.get_current_device, self.set_current_device = self._start_cuda, torch.cuda.set_device
            self.get_current_stream = torch._C._cuda_getCurrentRawStream
            self.get_device_capability = torch.cuda.get_device_capability
        else:
            self.get_current_device, self.get_current_stream = host.current_device, lambda device=0: 0

    def _start_cuda(self) -> int:
        """Every launch asks for the device, and only the first needs the check that CUDA has been started."""
        import torch

        device = torch.cuda.current_device()
        self.get_current_device = torch._C._cuda_getDevice
        return device

    @classmethod
    def is_active(cls) -> bool:
        return selected_device() is not None

    def get_current_target(self) -> GPUTarget:
        """What the program is told. Programs choose their kernels by it, and few know a CPU."""
        if not self.has_gpu:
            return _target(self.selection.stand_in or self.selection.arch)
        major, minor = self.get_device_capability(self.get_current_device())
        return GPUTarget("cuda", 10 * major + minor, 32)

    def get_active_torch_device(self) -> "torch.device":
        import torch

        return torch.device("cuda", self.get_current_device()) if self.seems_to_have_gpu else torch.device("cpu")

    def get_device_interface(self) -> ModuleType:
        return import_module("torch.cuda") if self.seems_to_have_gpu else host

    def get_device_properties(self, device: int) -> dict[str, int]:
        cores, shared = len(os.sched_getaffinity(0)), _NO_LIMIT
        clocks = {"sm_clock_rate": 0, "mem_clock_rate": 0, "mem_bus_width": 0}
        if self.seems_to_have_gpu:
            gpu = self.get_device_interface().get_device_properties(device)
            cores, shared = gpu.multi_processor_count, gpu.shared_memory_per_block_optin
            spelled = zip(clocks, ("clock_rate", "memory_clock_rate", "memory_bus_width"))
            clocks = {ours: getattr(gpu, theirs, 0) for ours, theirs in spelled}
        return {
            "multiprocessor_count": cores,
            "max_shared_mem": shared,
            "max_num_regs": 65536,
            "warpSize": 32,
            **clocks,
        }

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[object, object, int, int, int]:
        """The module, the function, its registers, its spilled words and the most threads it can have."""
        from tt_opt.triton_plugin.translation import Function

        function = Function(binary)
        registers, spilled_bytes = (function.metadata.get(key) or 0 for key in ("registers", "spills"))
        return function, function, max(registers, 1), spilled_bytes // 4, _NO_LIMIT

    def unload_module(self, module: object) -> None:
        """A launcher goes with its last reference."""

    def map_python_to_cpp_type(self, ty: str) -> str:
        raise NotImplementedError("to call a kernel from C, build a library with `tt-translate so`")

    def get_benchmarker(self) -> Callable[..., object]:
        from triton.testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> "torch.Tensor | None":
        """On a CPU the caches stay warm: flushing them takes far longer than most kernels."""
        if not self.has_gpu:
            return None
        import torch

        return torch.empty(_BENCHMARK_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")

    def clear_cache(self, cache: "torch.Tensor | None") -> None:
        if cache is not None:
            cache.zero_()


on_import()
