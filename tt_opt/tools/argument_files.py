"""The values of `--arg`: numbers, and buffers in `.npy` files."""

import ctypes
import io
import mmap
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tt_opt.ir.diagnostics import CompileError
from tt_opt.runtime.arguments import ArgumentError

_ALIGNMENT_BYTES = 256  # What a GPU's allocator gives.
_MARGIN_BYTES = 1 << 16
_GUARD_BYTES = (1 << 35, 1 << 24)  # As far as a 32-bit offset reaches; or less, where address space is short.
_UNTOUCHED = 0xA5
_TRUTH = {"true": 1, "false": 0}


def read_values(words: Sequence[str]) -> list[Any]:
    """A number or a fresh array for each word. The same file twice is the same array."""
    buffers: dict[str, np.ndarray] = {}
    values: list[Any] = []
    for word in words:
        if (number := _number(word)) is not None:
            values.append(number)
        elif word.lower().endswith(".npy") or os.path.exists(word):
            path = os.path.realpath(word)
            if path not in buffers:
                buffers[path] = _load(word)
            values.append(buffers[path])
        else:
            raise ArgumentError(f"--arg={word} is neither a number nor an .npy file")
    return values


def read_some_values(words: Sequence[str]) -> list[Any]:
    """None for each `_`, which stands for a value to make up."""
    values = iter(read_values([word for word in words if word != "_"]))
    return [None if word == "_" else next(values) for word in words]


def _number(word: str) -> int | float | None:
    for read in (int, lambda text: int(text, 0), float):
        try:
            return read(word)
        except ValueError:
            continue
    return _TRUTH.get(word.lower())


def _load(path: str) -> np.ndarray:
    with open(path, "rb") as file:
        try:
            stored = np.lib.format.read_array(file if file.seekable() else io.BytesIO(file.read()))
        except (ValueError, EOFError, MemoryError) as error:
            raise CompileError(f"{path} is not an .npy file of numbers: {error}") from None
    if stored.dtype.kind == "V" and stored.itemsize in (1, 2):  # How NumPy saves the types of ml_dtypes.
        stored = stored.view(f"u{stored.itemsize}")
    return _aligned_copy(stored)


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    """A row-major copy in the machine's byte order, between margins that show a stray store."""
    memory = _guarded(array.nbytes + 2 * _MARGIN_BYTES)
    memory[...] = _UNTOUCHED
    start = _MARGIN_BYTES - memory.ctypes.data % _ALIGNMENT_BYTES
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    copy = memory[start : start + array.nbytes].view(dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _guarded(size_bytes: int) -> np.ndarray:
    """Bytes between pages that cannot be touched, so that an access far outside faults, and damages nothing."""
    if sys.platform != "linux":  # No kernel runs natively there.
        return np.empty(size_bytes, np.uint8)
    import resource

    is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    for guard_bytes in _GUARD_BYTES[1:] if is_limited else _GUARD_BYTES:
        try:
            pages = mmap.mmap(-1, size_bytes + 2 * guard_bytes, mmap.MAP_PRIVATE, prot=0)
        except OSError:
            continue
        start, protection = np.frombuffer(pages, np.uint8).ctypes.data + guard_bytes, mmap.PROT_READ | mmap.PROT_WRITE
        if ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(size_bytes), protection) == 0:
            window: Any = (ctypes.c_uint8 * size_bytes).from_address(start)
            window.owner = pages
            return np.frombuffer(window, np.uint8)
    raise CompileError(f"there is no memory for a buffer of {size_bytes} bytes")


def is_overrun(buffer: np.ndarray) -> bool:
    """Whether something was written just outside an array that `read_values` made."""
    memory = buffer.base
    assert isinstance(memory, np.ndarray)
    start = _MARGIN_BYTES - memory.ctypes.data % _ALIGNMENT_BYTES
    return bool((memory[:start] != _UNTOUCHED).any() or (memory[start + buffer.nbytes :] != _UNTOUCHED).any())


def npy_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
