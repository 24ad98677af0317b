"""The few calls of NVIDIA's driver that a launch needs."""

import ctypes
import sys
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache, lru_cache

from tt_opt.analysis.scratch import TENSOR_MAP_BYTES
from tt_opt.codegen.nvidia.launch_plan import Encoding
from tt_opt.runtime.arguments import LaunchError
from tt_opt.targets.cuda_driver import DRIVER_FILE, L2_PROMOTION_128_BYTES, SMALL_TENSOR_BYTE, SMALL_TENSOR_MASK

INVALID_CONTEXT = 201
_MAP_ALIGNMENT = 64


@cache
def library() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else DRIVER_FILE)
    except OSError:
        raise LaunchError("no NVIDIA driver was found; the device 'sim' runs GPU code without one") from None
    if not hasattr(driver, "cuLibraryLoadData"):
        raise LaunchError("the NVIDIA driver is too old: it must support CUDA 12")
    if driver.cuInit(0):
        raise LaunchError("the NVIDIA driver found no usable GPU; the device 'sim' runs GPU code without one")
    return driver


def check(status: int, doing: str) -> None:
    if status:
        reason = ctypes.c_char_p()
        library().cuGetErrorString(status, byref(reason))
        raise LaunchError(f"{doing}: {(reason.value or b'unknown error').decode()} (CUDA error {status})")


def call(name: str, *arguments: object) -> None:
    check(getattr(library(), name)(*arguments), name)


def query(kind: type[c_int | c_uint64 | c_void_p], name: str, *arguments: object) -> int:
    """For the calls whose first parameter receives the answer."""
    answer = kind()
    call(name, byref(answer), *arguments)
    return int(answer.value or 0)


def current_device(preferred: int = 0) -> int:
    """The device of this thread's context. A thread without one gets the primary context of `preferred`."""
    if not query(c_void_p, "cuCtxGetCurrent"):
        call("cuCtxSetCurrent", c_void_p(query(c_void_p, "cuDevicePrimaryCtxRetain", preferred)))
    return query(c_int, "cuCtxGetDevice")


class Current:
    """Where launches go: to the `stream` if one is given, else to PyTorch's current one, else to the default stream."""

    def __init__(self, stream: int | None = None) -> None:
        torch = sys.modules.get("torch")
        self.torch = torch if stream is None and torch and torch.cuda.is_available() else None
        if self.torch:
            self.torch.cuda.init()
        self.device = self.torch._C._cuda_getDevice if self.torch else current_device
        self.stream = self.torch._C._cuda_getCurrentRawStream if self.torch else lambda device: stream or 0


def cuda_version() -> int:
    """The major version of CUDA that the driver is for."""
    version = c_int()
    call("cuDriverGetVersion", byref(version))
    return version.value // 1000


def allocate(size: int, stream: int = 0) -> int:
    return query(c_uint64, "cuMemAllocAsync", c_size_t(max(size, 1)), c_void_p(stream))


def zero(address: int, size: int, device: int, stream: int) -> None:
    if size:
        current_device(device)  # A new thread has no context.
        call("cuMemsetD8Async", c_uint64(address), 0, c_size_t(size), c_void_p(stream))


def free(address: int, stream: int = 0) -> None:
    call("cuMemFreeAsync", c_uint64(address), c_void_p(stream))


@lru_cache(maxsize=4096)
def encode(tensor_map: Encoding[int], needs_mending: bool) -> bytes:
    rank, space = len(tensor_map.sizes), ctypes.create_string_buffer(TENSOR_MAP_BYTES + _MAP_ALIGNMENT)
    start = -ctypes.addressof(space) % _MAP_ALIGNMENT
    name, steps = "cuTensorMapEncodeTiled", (1,) * rank
    boxes: list[object] = [(c_uint32 * rank)(*tensor_map.box)]
    if tensor_map.pixel_box:
        name, (*corners, steps) = "cuTensorMapEncodeIm2col", tensor_map.pixel_box
        boxes = [*((ctypes.c_int * rank)(*corner) for corner in corners), *tensor_map.box]
    call(
        name,
        byref(space, start),
        tensor_map.data_type,
        rank,
        c_void_p(tensor_map.address),
        (c_uint64 * rank)(*tensor_map.sizes),
        (c_uint64 * rank)(*tensor_map.strides_bytes),
        *boxes,
        (c_uint32 * rank)(*steps),
        0,
        tensor_map.swizzle,
        L2_PROMOTION_128_BYTES,
        int(tensor_map.nan_fill),
    )
    encoded = bytearray(space.raw[start : start + TENSOR_MAP_BYTES])
    if needs_mending:
        encoded[SMALL_TENSOR_BYTE] &= SMALL_TENSOR_MASK
    return bytes(encoded)
