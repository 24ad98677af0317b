"""Global memory. Each buffer gets addresses of its own, far from all others, so that no stray access goes unseen."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from types import EllipsisType
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tt_opt.interp.numbers import BOOL, Array, unsigned

if TYPE_CHECKING:
    from tt_opt.interp.races import Races

Lanes = np.ndarray | EllipsisType  # As an index: a mask, or `...` for all.

_WINDOW_BITS = 44
_FIRST_WINDOW = 1 << 12  # Above every address that the host hands out.


class AccessError(Exception):
    """Continues a sentence that starts with the name of the op."""

    def __init__(self, message: str, kind: str = "out-of-bounds") -> None:
        super().__init__(message)
        self.kind = kind


class Buffer:
    def __init__(self, name: str, array: np.ndarray, window: int) -> None:
        self.name, self.array = name, array
        self.host_start, host_end = byte_bounds(array)
        self.size = host_end - self.host_start if array.size else 0
        self.start = (window << _WINDOW_BITS) + (1 << (_WINDOW_BITS - 1))
        self.origin = self.start + array.ctypes.data - self.host_start  # Of element 0: strides may be negative.
        self._bytes = np.frombuffer(memoryview((ctypes.c_char * self.size).from_address(self.host_start)), np.uint8)
        self._views: dict[np.dtype, np.ndarray] = {}

    def overlaps(self, other: Buffer) -> bool:
        return max(self.host_start, other.host_start) < min(self.host_start + self.size, other.host_start + other.size)

    def elements(self, dtype: np.dtype) -> np.ndarray:
        if dtype not in self._views:
            self._views[dtype] = self._bytes[: self.size - self.size % dtype.itemsize].view(dtype)
        return self._views[dtype]


class Footprint:
    """What a launch has touched of its arrays."""

    def __init__(self) -> None:
        self.loaded_bytes = self.stored_bytes = 0
        self._ends: dict[int, int] = {}  # By the array's identity.

    def note(self, buffer: Buffer, end: int, size_bytes: int, verb: str) -> None:
        self._ends[id(buffer.array)] = max(end - buffer.origin, self.reach_bytes(buffer.array))
        self.loaded_bytes += 0 if verb == "writes" else size_bytes
        self.stored_bytes += 0 if verb == "reads" else size_bytes

    def reach_bytes(self, array: np.ndarray) -> int:
        """From its first element to the end of the last that was touched."""
        return self._ends.get(id(array), 0)


class Memory:
    def __init__(self, footprint: Footprint | None = None) -> None:
        self._footprint = footprint
        self._buffers: dict[int, Buffer] = {}
        self._next_window = _FIRST_WINDOW
        self.changes = 0
        self.races: Races | None = None

    @property
    def buffers(self) -> list[Buffer]:
        return list(self._buffers.values())

    def map(self, array: np.ndarray, name: str) -> np.int64:
        """Make an array addressable. Returns the address of its first element."""
        buffer = next((buffer for buffer in self._buffers.values() if buffer.array is array), None)
        return np.int64((buffer or self._add(array, name)).origin)

    def allocate(self, size: int, name: str, byte: int = 0xFF) -> np.int64:
        """Fresh bytes, which by default read as NaN in every float type."""
        return np.int64(self._add(np.full(size, byte, np.uint8), name).origin)

    def free(self, address: Array) -> None:
        del self._buffers[int(address) >> _WINDOW_BITS]

    def _add(self, array: np.ndarray, name: str) -> Buffer:
        buffer = self._buffers[self._next_window] = Buffer(name, array, self._next_window)
        self._next_window += 1
        return buffer

    def to_integers(self, addresses: Array) -> Array:
        """Arrays that share memory give the host's addresses, so that a kernel which compares them finds that out."""
        for window, buffer in self._buffers.items():
            if any(other is not buffer and other.overlaps(buffer) for other in self._buffers.values()):
                inside = addresses >> _WINDOW_BITS == window
                addresses = np.where(inside, addresses - buffer.start + buffer.host_start, addresses)[()]
        return addresses

    def from_integers(self, addresses: Array) -> Array:
        """Pointers for integers. A table of pointers holds the host's own addresses of the mapped arrays."""
        if np.min(addresses) >> _WINDOW_BITS < _FIRST_WINDOW:
            for buffer in sorted(self._buffers.values(), key=lambda buffer: -buffer.size):
                offsets = addresses - buffer.host_start
                addresses = np.where((offsets >= 0) & (offsets < buffer.size), offsets + buffer.start, addresses)
        return addresses

    def load(self, addresses: Array, dtype: np.dtype, mask: Array | None = None, other: Array | None = None) -> Array:
        """Masked-off elements touch no memory, and give `other` or zero."""
        if dtype == BOOL:
            return self.load(addresses, np.dtype(np.uint8), mask, other) != 0
        result = np.zeros(np.shape(addresses), dtype)
        if other is not None:
            result[...] = other
        for buffer, lanes, indices in self._locate(addresses, dtype, mask, "reads"):
            result[lanes] = buffer.elements(dtype)[indices]
            if self.races:
                self.races.load(buffer, indices, dtype.itemsize)
        return result

    def store(self, addresses: Array, values: Array, mask: Array | None = None) -> None:
        values = np.broadcast_to(values, np.shape(addresses))
        for buffer, lanes, indices in self._locate(addresses, values.dtype, mask, "writes"):
            if self.races:
                self.races.store(buffer, indices, values[lanes])
            buffer.elements(values.dtype)[indices] = values[lanes]
        self.changes += 1

    def update(self, addresses: Array, mask: Array | None, combine: Callable[..., Array], *operands: Array) -> Array:
        """Replace each element by `combine(old, *operands)`, one lane after another. Returns what each lane found."""
        dtype, shape = operands[0].dtype, np.shape(addresses)
        found = np.zeros(shape, dtype)
        for buffer, lanes, indices in self._locate(addresses, dtype, mask, "updates"):
            cells, flat = buffer.elements(dtype), np.ravel(indices)
            inputs = [np.ravel(np.broadcast_to(operand, shape)[lanes]) for operand in operands]
            old = np.empty(flat.size, dtype)
            for turn in _turns(flat):
                old[turn] = cells[flat[turn]]
                cells[flat[turn]] = combine(old[turn], *(column[turn] for column in inputs))
            self.changes += not np.array_equal(unsigned(cells[flat]), unsigned(old))
            if self.races:
                self.races.update(buffer, flat, dtype.itemsize, unsigned(cells[flat]) != unsigned(old))
            found[lanes] = old.reshape(np.shape(indices))
        return found

    def _locate(
        self, addresses: Array, dtype: np.dtype, mask: Array | None, verb: str
    ) -> list[tuple[Buffer, Lanes, Array]]:
        """For each buffer touched: which lanes go there, and to which of its elements."""
        addresses = np.asarray(addresses)
        lanes: Lanes = ...
        if mask is not None and not mask.all():
            lanes = np.broadcast_to(mask, addresses.shape)
        active = addresses[lanes]
        if not active.size:
            return []
        low, high = int(active.min()), int(active.max())
        if low >> _WINDOW_BITS != high >> _WINDOW_BITS:
            windows, enabled = addresses >> _WINDOW_BITS, True if lanes is ... else lanes
            masks = [(windows == window) & enabled for window in np.unique(windows[lanes])]
            return [place for part in masks for place in self._locate(addresses, dtype, part, verb)]
        buffer, size = self._buffers.get(low >> _WINDOW_BITS), dtype.itemsize
        if buffer is None:
            index, address = _first(addresses, lanes, True)
            raise AccessError(f"{verb} the address {address % (1 << 64):#x}{index}, which is in no buffer")
        if low < buffer.start or high + size > buffer.start + buffer.size:
            outside = (addresses < buffer.start) | (addresses + size > buffer.start + buffer.size)
            index, address = _first(addresses, lanes, outside)
            element, count = (address - buffer.origin) // size, buffer.size // size
            raise AccessError(f"{verb} out of bounds{index}: element {element} of {buffer.name}, which has {count}")
        if np.bitwise_or.reduce(active, axis=None) & (size - 1):
            index, address = _first(addresses, lanes, addresses % size != 0)
            byte = address - buffer.origin
            raise AccessError(f"{verb} {size} bytes{index} at the unaligned byte {byte} of {buffer.name}", "misaligned")
        if verb != "reads" and not buffer.array.flags.writeable:
            raise AccessError(f"{verb} {buffer.name}, which is read-only")
        if self._footprint:
            self._footprint.note(buffer, high + size, active.size * size, verb)
        return [(buffer, lanes, (active - buffer.start) >> (size.bit_length() - 1))]


def _first(addresses: np.ndarray, lanes: Lanes, is_bad: Array) -> tuple[str, int]:
    """The index, as text, and the address of the first bad lane."""
    bad = np.broadcast_to(is_bad & (True if lanes is ... else lanes), addresses.shape)
    index = np.unravel_index(np.argmax(bad), addresses.shape)
    return f" at index {list(map(int, index))}" if index else "", int(addresses[index])


def _turns(indices: np.ndarray) -> Iterator[np.ndarray]:
    """Split lanes into successive groups, in none of which two lanes share a cell."""
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    rank = np.arange(indices.size) - np.searchsorted(ordered, ordered)
    by_rank = np.argsort(rank, kind="stable")
    return iter(np.split(order[by_rank], np.cumsum(np.bincount(rank))[:-1]))
