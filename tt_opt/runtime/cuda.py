"""Launching a cubin. A launch never waits, so it can be captured in a CUDA graph."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_int, c_size_t, c_void_p
from itertools import accumulate, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from tt_opt.analysis.scratch import TENSOR_MAP_BYTES
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.launch_plan import Configuration, LaunchPlan, Version
from tt_opt.runtime import cuda_driver as driver
from tt_opt.runtime.arguments import Dim3, Direct, LaunchError, Signature, grid_xyz
from tt_opt.runtime.direct import Memory, NativePlan
from tt_opt.runtime.launches import Device, Resolver
from tt_opt.targets.cuda_driver import MULTIPROCESSOR_COUNT, turned_on

_NO_BINARY_FOR_GPU = 209
_CONFIG = struct.Struct("=7I4xQQI4x")  # CUlaunchConfig: grid, block, shared bytes, stream, attributes, their number.
_GRID = struct.Struct("=I4xI4xI4x")
_MAX_REMEMBERED = 4096
# Native code takes some milliseconds to build, and most candidates of a tuner are never launched often enough to gain.
# So it waits for more launches than the first two rounds of a race have.
_LAUNCHES_BEFORE_NATIVE = 7


class _LoadedVersion:
    """A version on one device, with a buffer in which one `pack_into` lays out a whole launch.

    The buffer holds the CUlaunchConfig and then the values of `LaunchPlan.parameter_order`, each in whole words.
    """

    def __init__(self, library: int, plan: LaunchPlan, version: Version, codes: Sequence[str], device: int) -> None:
        self._version, self._device, symbol = version, driver.current_device(device), version.symbol
        self._kernel = c_void_p(driver.query(c_void_p, "cuLibraryGetKernel", c_void_p(library), symbol.encode()))
        for attribute, value in version.function_attributes.items():
            status = driver.library().cuKernelSetAttribute(attribute, value, self._kernel, device)
            if status == _NO_BINARY_FOR_GPU:
                raise LaunchError(f"{symbol} was compiled for another architecture than this GPU's")
            driver.check(status, f"loading {symbol}, which needs {version.max_shared_bytes} bytes of shared memory")
        multiprocessors = driver.query(c_int, "cuDeviceGetAttribute", MULTIPROCESSOR_COUNT, device)
        self.facts = Device(multiprocessors, self._resident_clusters(multiprocessors) if version.persistent else 0)
        self.handle = self._kernel.value or 0

        self._attributes = ctypes.create_string_buffer(turned_on(plan.attributes))
        own = [f"{code}{-struct.calcsize(code) % 8}x" for code in codes]
        added = [8, 8, 8, *(TENSOR_MAP_BYTES for _ in version.tensor_maps)]
        layout = struct.Struct(f"={_CONFIG.size}s{''.join(own)}{sum(added)}sQ")
        self._pack, self._buffer = layout.pack_into, ctypes.create_string_buffer(layout.size)
        starts = [*accumulate([8] * len(own) + added, initial=ctypes.addressof(self._buffer) + _CONFIG.size)]
        order = plan.parameter_order(version)
        self._pointers, self._lock = (c_void_p * len(order))(*(starts[index] for index in order)), threading.Lock()
        self._launch = driver.library().cuLaunchKernelEx

    def _resident_clusters(self, multiprocessors: int) -> int:
        version, function = self._version, c_void_p(driver.query(c_void_p, "cuKernelGetFunction", self._kernel))
        if version.cluster[0] > 1:
            config = _CONFIG.pack(*version.cluster, version.threads, 1, 1, version.shared, 0, 0, 0)
            return driver.query(c_int, "cuOccupancyMaxActiveClusters", function, config)
        name = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return multiprocessors * driver.query(c_int, name, function, version.threads, c_size_t(version.shared))

    def prepare(self, launch: Configuration[int], stream: int, grid: Dim3, tensor_maps: Iterable[bytes]) -> "_Prepared":
        _, x, y, z, shared_bytes, attribute_count, scratch_bytes, zeroed_bytes = launch
        threads, attributes = self._version.threads, ctypes.addressof(self._attributes)
        config = _CONFIG.pack(x, y, z, threads, 1, 1, shared_bytes, stream, attributes, attribute_count)
        return self, config, _GRID.pack(*grid) + b"".join(tensor_maps), scratch_bytes, zeroed_bytes

    def start(self, config: bytes, numbers: Sequence[float], added: bytes, scratch: int) -> None:
        with self._lock:
            self._pack(self._buffer, 0, config, *numbers, added, scratch)
            status = self._launch(self._buffer, self._kernel, self._pointers, None)
            if status == driver.INVALID_CONTEXT:  # The first call of a new thread.
                driver.current_device(self._device)
                status = self._launch(self._buffer, self._kernel, self._pointers, None)
        if status:
            driver.check(status, f"launching {self._version.symbol} on a grid of {_CONFIG.unpack(config)[:3]}")


# All of a launch but its arguments: the CUlaunchConfig, the grid and the tensor maps, the bytes of scratch memory, and
# how many of those to zero.
_Prepared = tuple[_LoadedVersion, bytes, bytes, int, int]


class Launcher:
    """Unless a stream is given, launches on PyTorch's current one, or without PyTorch on the default stream.

    Programs launch the same thing again and again. So the plan is evaluated once for each grid and each choice of the
    arguments that it reads, and the outcome is remembered. A kernel that is launched often gets `direct`, which does
    all that in native code.
    """

    def __init__(self, artifacts: Artifacts, stream: int | None = None) -> None:
        self._metadata = artifacts.metadata
        self._resolver = Resolver(LaunchPlan.from_metadata(artifacts.metadata))
        self._inputs_of = itemgetter(*self._resolver.inputs) if self._resolver.inputs else lambda numbers: ()
        self._cubin = _loadable_cubin(artifacts)
        self._library = driver.query(c_void_p, "cuLibraryLoadData", self._cubin, None, None, 0, None, None, 0)
        self._loaded: dict[tuple[int, int], _LoadedVersion] = {}
        self._converters: dict[tuple[int, int], Callable[[Sequence[object]], list[float]]] = {}
        self._prepared: dict[tuple[int, int, Dim3, object], _Prepared] = {}
        current = driver.Current(stream)
        self._torch, self._device, self._stream = current.torch, current.device, current.stream
        self._native: NativePlan | None = None
        self._slow_launches = 0
        self.direct: Direct = lambda *_: False

    def __call__(self, grid: Dim3, args: Sequence[object], stream: int | None = None) -> None:
        device = self._device()
        if stream is None:
            stream = self._stream(device)
        if self.direct(grid[0], grid[1], grid[2], stream, args):
            return
        numbers = (self._converters.get((device, stream)) or self._new_converter(device, stream))(args)
        prepared = self._prepared.get((device, stream, grid, self._inputs_of(numbers)))
        if not prepared and 0 in grid:
            return
        self._slow_launches += 1
        if self._slow_launches > _LAUNCHES_BEFORE_NATIVE and not self._native:
            self._go_native(device, stream, args)
        # Triton hands over whatever the user's grid holds, perhaps a tensor that will change. Only ints may be keys.
        prepared = prepared or self._prepare(device, stream, grid_xyz(grid), numbers)
        loaded, config, added, scratch_bytes, zeroed_bytes = prepared
        if not scratch_bytes:
            loaded.start(config, numbers, added, 0)
        elif (scratch := self._from_torch(scratch_bytes, stream)) is not None:
            driver.zero(scratch.data_ptr(), zeroed_bytes, device, stream)
            loaded.start(config, numbers, added, scratch.data_ptr())
        else:
            address = driver.allocate(scratch_bytes, stream)
            try:
                driver.zero(address, zeroed_bytes, device, stream)
                loaded.start(config, numbers, added, address)
            finally:
                driver.free(address, stream)

    def _from_torch(self, size: int, stream: int) -> Memory | None:
        """Like the driver's allocator, PyTorch's hands memory on in stream order, but only on its current stream."""
        if not self._torch or stream != self._stream(self._device()):
            return None
        return self._torch.empty(size, dtype=self._torch.uint8, device="cuda")

    def _go_native(self, device: int, stream: int, args: Sequence[object]) -> None:
        self._native = NativePlan(self._resolver.plan, Signature(self._metadata, "cuda", device, stream), device)
        for loaded_on, index in list(self._loaded):
            self._load(loaded_on, index)
        self.direct = self._native.direct(args, stream, self._device, self._from_torch)

    def _new_converter(self, device: int, stream: int) -> Callable[[Sequence[object]], list[float]]:
        if len(self._converters) >= _MAX_REMEMBERED:
            self._converters.clear()
        convert = self._converters[device, stream] = Signature(self._metadata, "cuda", device, stream).convert
        return convert

    def _load(self, device: int, index: int) -> _LoadedVersion:
        if (device, index) not in self._loaded:
            plan, codes = self._resolver.plan, [parameter.code for parameter in Signature(self._metadata).parameters]
            self._loaded[device, index] = _LoadedVersion(self._library, plan, plan.versions[index], codes, device)
        loaded = self._loaded[device, index]
        if self._native and self._native.gpu == device:
            self._native.add(index, loaded.handle, loaded.facts)
        return loaded

    def _prepare(self, device: int, stream: int, grid: Dim3, numbers: list[float]) -> _Prepared:
        index, launch, maps = self._resolver.resolve(grid, numbers, lambda index: self._load(device, index).facts)
        if maps or launch.scratch_bytes:  # A new thread has no context for the calls that these need.
            driver.current_device(device)
        prepared = self._loaded[device, index].prepare(launch, stream, grid, starmap(driver.encode, maps))
        if len(self._prepared) >= _MAX_REMEMBERED:
            self._prepared.clear()
        self._prepared[device, stream, grid, self._inputs_of(numbers)] = prepared
        return prepared


def _loadable_cubin(artifacts: Artifacts) -> bytes:
    """Code that was compiled away from this driver may be too new for it."""
    needed, present = toolkit.cuda_needed(artifacts), driver.cuda_version()
    if needed <= present:
        return bytes(artifacts.asm["cubin"])
    if "ptx" in artifacts.asm and (ptxas := toolkit.best_ptxas(present)):
        with suppress(toolkit.Rejected):
            return toolkit.reassembled(artifacts, ptxas)
    raise LaunchError(
        f"{artifacts.metadata['name']} needs a driver for CUDA {needed}, and this one is for CUDA {present}"
    )


@contextmanager
def copied_to_gpu(args: Sequence[object]) -> Iterator[list[Any]]:
    """The arguments, with the address of a copy in place of each NumPy array."""
    driver.current_device()
    arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}
    copies = {key: c_void_p(driver.allocate(array.nbytes)) for key, array in arrays.items()}
    try:
        for key, array in arrays.items():
            driver.call("cuMemcpyHtoD_v2", copies[key], c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        yield [copies.get(id(arg), arg) for arg in args]
    finally:
        for copy in copies.values():
            driver.library().cuMemFreeAsync(copy, None)


def launch_with_copies(artifacts: Artifacts, grid: Dim3, args: Sequence[object]) -> None:
    """Run on NumPy arrays, which are copied to the GPU and back."""
    Signature(artifacts.metadata).convert(args)
    with copied_to_gpu(args) as on_gpu:
        launch = Launcher(artifacts, stream=0)
        launch(grid, on_gpu)
        driver.check(driver.library().cuCtxSynchronize(), f"running {artifacts.metadata['name']}")
        for array, copy in zip(args, on_gpu):
            if isinstance(array, np.ndarray) and array.flags.writeable:
                driver.call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), copy, c_size_t(array.nbytes))
