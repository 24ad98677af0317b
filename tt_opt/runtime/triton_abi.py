"""How Triton's launcher calls a kernel, so that the simulator can run Triton's PTX from the arguments of its TTIR."""

import struct
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tt_opt import ptxsim
from tt_opt.analysis.scratch import TENSOR_MAP_BYTES
from tt_opt.codegen.artifacts import Metadata
from tt_opt.runtime.arguments import ArgumentError, Dim3, LaunchError

_SCRATCH_KEYS = ("global_scratch_size", "profile_scratch_size")
_TO_DRIVER_TYPE = {8: 10, 9: 8, 10: 9}
_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}


def check_metadata(metadata: Metadata) -> None:
    numbers = {"num_warps": None, "shared": None} | dict.fromkeys(("num_ctas", *_SCRATCH_KEYS), 1)
    for key, default in numbers.items():
        if not isinstance(number := metadata.get(key, default), int) or not 0 <= number < 1 << 24:
            raise LaunchError(f"the metadata's '{key}' must be a size, not {number}")
    for meta in metadata.get("tensordesc_meta") or ():
        if not isinstance(meta, dict) or not {"block_size", "elem_size", "elem_type", "swizzle"} <= meta.keys():
            raise LaunchError("the metadata's 'tensordesc_meta' is not as Triton writes it")


def scratch_buffers(metadata: Metadata, grid: Dim3) -> list[np.ndarray]:
    """They follow the kernel's own parameters. Older releases have fewer of them."""
    return [ptxsim.allocate(metadata[key] * prod(grid)) for key in _SCRATCH_KEYS if key in metadata]


def parameters(kernel: ptxsim.Kernel, metadata: Metadata, args: Sequence[object], scratch: int) -> list[bytes]:
    """All but the last `scratch` parameters."""
    sizes = kernel.parameter_sizes[: len(kernel.parameter_sizes) - scratch]
    values = _with_split_descriptors(list(args), sizes)
    if values is None:
        raise ArgumentError(f"{metadata['name']} takes {len(sizes)} arguments, not {len(args)}")
    descriptors = iter(metadata.get("tensordesc_meta") or ())
    return [
        _tensor_map(values[index:], descriptors) if size == TENSOR_MAP_BYTES else _scalar(index, value, size, type)
        for index, (value, size, type) in enumerate(zip(values, sizes, kernel.parameter_types))
    ]


def _with_split_descriptors(args: list[object], sizes: list[int]) -> list[object] | None:
    """Without TMA a descriptor is a pointer, its shape, its strides and one or two flags, before the TTIR's copies."""
    if len(args) >= len(sizes) or not args:
        return args if len(args) == len(sizes) else None
    for rank, flags in product(range(1, 6), (1, 2)) if isinstance(args[0], np.ndarray) else ():
        pattern = [8] * (1 + 2 * rank) + [1] * flags + [4] * rank + [8] * rank
        if sizes[: len(pattern)] == pattern:
            rest = _with_split_descriptors(args[1:], sizes[1 + 2 * rank + flags :])
            if rest is not None:
                return [*args[: 1 + 2 * rank], *[0] * flags, *rest]
    rest = _with_split_descriptors(args[1:], sizes[1:])
    return None if rest is None else [args[0], *rest]


def _scalar(index: int, value: Any, size: int, type: str) -> bytes:
    if isinstance(value, np.ndarray):
        if size != 8:
            raise ArgumentError(f"argument {index} must be a number of {size * 8} bits, not an array")
        return struct.pack("<Q", value.ctypes.data)
    try:
        if type.startswith("f") or isinstance(value, float | np.floating):
            return struct.pack(f"<{_FLOAT_CODES[size]}", value)
        return int(value).to_bytes(size, "little", signed=value < 0)
    except (OverflowError, KeyError, TypeError, struct.error):
        raise ArgumentError(
            f"argument {index} is {value!r}, which does not fit a parameter of {size * 8} bits"
        ) from None


def _tensor_map(values: Sequence[Any], descriptors: Iterator[Metadata]) -> bytes:
    meta = next(descriptors, None)
    if meta is None:
        raise ArgumentError("the metadata describes fewer tensor descriptors than the kernel takes")
    rank = len(meta["block_size"])
    base, shape, strides = values[0], list(values[1 : 1 + rank]), values[1 + rank : 1 + 2 * rank]
    are_integers = all(isinstance(n, int) for n in (*shape, *strides))
    if not isinstance(base, np.ndarray) or len(strides) < rank or not are_integers:
        raise ArgumentError(f"a tensor descriptor of rank {rank} takes an array, {rank} sizes and {rank} strides")
    shape[-1] *= 2 if meta.get("fp4_padded") else 1
    strides_bytes = [stride * meta["elem_size"] for stride in strides[-2::-1]]
    element: int = meta["elem_type"]
    data_type = _TO_DRIVER_TYPE.get(element, element)
    box = meta["block_size"][::-1]
    return ptxsim.TensorMap(base.ctypes.data, shape[::-1], strides_bytes, box, data_type, meta["swizzle"]).encode()
