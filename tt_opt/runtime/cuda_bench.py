"""Running and timing candidates for the tuner on a GPU."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

import numpy as np

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.runtime import cuda_driver as driver
from tt_opt.runtime import dlpack
from tt_opt.runtime.arguments import ArgumentError, Dim3, Signature
from tt_opt.runtime.cuda import Launcher, copied_to_gpu
from tt_opt.targets.cuda_driver import CAPABILITY_MAJOR, CAPABILITY_MINOR, MULTIPROCESSOR_COUNT

_COMPUTE_CAPABILITY = (CAPABILITY_MAJOR, CAPABILITY_MINOR)
_CACHE_FLUSH_BYTES = 128 << 20
_RUNS = 9


class _Buffer(NamedTuple):
    position: int
    address: int
    size_bytes: int
    backup: int


def current_arch() -> str:
    device = driver.current_device()
    return "sm_{}{}".format(*(driver.query(c_int, "cuDeviceGetAttribute", n, device) for n in _COMPUTE_CAPABILITY))


@contextmanager
def gpu_bench(grid: Dim3, args: Sequence[object]) -> Iterator["_GpuBench"]:
    """NumPy arrays are copied to the GPU. Tensors that are there are used in place, and left as they were."""
    with ExitStack() as cleanup:
        on_gpu = cleanup.enter_context(copied_to_gpu(args))
        driver.call("cuCtxSynchronize")

        def allocate(size: int) -> int:
            address = driver.allocate(size)
            cleanup.callback(driver.free, address)
            return address

        buffers = []
        for position, (arg, there) in enumerate(zip(args, on_gpu)):
            if isinstance(arg, c_void_p):
                raise ArgumentError(f"argument {position} is a bare address; tuning must know the size of each buffer")
            if hasattr(arg, "__dlpack__"):
                address, size = (there.value, arg.nbytes) if isinstance(arg, np.ndarray) else _extent(arg)
                buffers.append(_Buffer(position, address, size, allocate(size)))
                _copy(buffers[-1].backup, address, size)
        events = [c_void_p(driver.query(c_void_p, "cuEventCreate", 0)) for _ in range(2)]
        for event in events:
            cleanup.callback(driver.call, "cuEventDestroy_v2", event)
        bench = _GpuBench(grid, on_gpu, buffers, allocate(_CACHE_FLUSH_BYTES), events)
        cleanup.callback(driver.call, "cuCtxSynchronize")
        cleanup.callback(bench.restore)
        yield bench


def _extent(arg: object) -> tuple[int, int]:
    tensor = dlpack.describe(arg)
    if tensor.strides is None or 0 in tensor.shape:
        return tensor.address, int(np.prod(tensor.shape)) * tensor.item_bytes
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides))
    return tensor.address, (last + 1) * tensor.item_bytes


def _copy(target: int, source: int, size: int) -> None:
    driver.call("cuMemcpy", c_uint64(target), c_uint64(source), c_size_t(size))


class _GpuBench:
    def __init__(
        self, grid: Dim3, args: list[object], buffers: list[_Buffer], spare: int, events: list[c_void_p]
    ) -> None:
        self.grid, self.args, self.buffers, self.spare, self.events = grid, args, buffers, spare, events
        sizes = {buffer.position: buffer.size_bytes for buffer in buffers}
        count = driver.query(c_int, "cuDeviceGetAttribute", MULTIPROCESSOR_COUNT, driver.current_device())
        self.identity: object = [count, grid, [sizes[at] if at in sizes else str(arg) for at, arg in enumerate(args)]]

    def restore(self) -> None:
        for buffer in self.buffers:
            _copy(buffer.address, buffer.backup, buffer.size_bytes)

    def results(self, artifacts: Artifacts) -> list[np.ndarray]:
        self.restore()
        Launcher(artifacts, stream=0)(self.grid, self.args)
        parameters, results = Signature(artifacts.metadata).parameters, []
        for buffer in self.buffers:
            dtype = parameters[buffer.position].dtype
            results.append(np.empty(buffer.size_bytes // dtype.itemsize, dtype))
            _copy(results[-1].ctypes.data, buffer.address, results[-1].nbytes)
        return results

    def seconds(self, artifacts: Artifacts, hopeless: float) -> float:
        """Emptying the cache also keeps the GPU busy while the launch is queued."""
        launch, (start, end), times = Launcher(artifacts, stream=0), self.events, []
        for _ in range(_RUNS):
            self.restore()
            driver.call("cuMemsetD8_v2", c_uint64(self.spare), 0, c_size_t(_CACHE_FLUSH_BYTES))
            driver.call("cuEventRecord", start, None)
            launch(self.grid, self.args)
            driver.call("cuEventRecord", end, None)
            driver.call("cuEventSynchronize", end)
            milliseconds = c_float()
            driver.call("cuEventElapsedTime", byref(milliseconds), start, end)
            times.append(milliseconds.value / 1e3)
            if len(times) > 1 and min(times) > hopeless:  # The first run also loads the kernel.
                break
        return statistics.median(times)
