"""Global memory with its bounds, and LDS with its races. An access has an address and a row of bytes per thread."""

from bisect import bisect_right

import numpy as np

from tt_opt.amdsim.faults import Fault
from tt_opt.amdsim.values import Array

_NOBODY, _SEVERAL = -1, -2


class GlobalMemory:
    """Addresses are those of the host's arrays."""

    def __init__(self, buffers: list[tuple[str, Array]]) -> None:
        spans = [(_bytes_of(array), name) for name, array in buffers if array.size]
        self._buffers = sorted(
            ((data.ctypes.data, data, name) for data, name in spans), key=lambda b: (b[0], b[1].size)
        )
        self._starts = [start for start, _, _ in self._buffers]

    def _pieces(self, addresses: Array, size: int) -> list[tuple[Array, Array, Array]]:
        """For each buffer that is touched: its bytes, the rows that go there, and their indices into it."""
        pieces, rows = [], np.arange(len(addresses))
        while len(rows):
            first = int(addresses[rows[0]])
            below = self._buffers[: bisect_right(self._starts, first)]
            holder = next((buffer for buffer in reversed(below) if first + size <= buffer[0] + buffer[1].size), None)
            if holder is None:
                raise Fault("bounds", f"{size} bytes at {self._describe(first)} are out of bounds")
            offsets = (addresses[rows] - np.uint64(holder[0])).view(np.int64)
            inside = (offsets >= 0) & (offsets <= holder[1].size - size)
            pieces.append((holder[1], rows[inside], offsets[inside, None] + np.arange(size)))
            rows = rows[~inside]
        return pieces

    def _describe(self, address: int) -> str:
        if not self._buffers:
            return f"{address:#x}"
        start, data, name = min(self._buffers, key=lambda b: max(b[0] - address, address - b[0] - b[1].size))
        return f"offset {address - start} of {name}, which has {data.size} bytes,"

    def read(self, addresses: Array, size: int, waves: Array | None) -> Array:
        found = np.empty((len(addresses), size), np.uint8)
        for data, rows, indices in self._pieces(addresses, size):
            found[rows] = data[indices]
        return found

    def write(self, addresses: Array, given: Array, waves: Array | None) -> None:
        for data, rows, indices in self._pieces(addresses, given.shape[1]):
            if not data.flags.writeable:
                raise Fault("bounds", f"the memory at {self._describe(int(addresses[rows[0]]))} is read-only")
            data[indices] = given[rows]


def _bytes_of(array: Array) -> Array:
    """From the lowest element to the highest, also for a view with gaps."""
    forward = np.atleast_1d(array)[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
    size = sum((length - 1) * stride for length, stride in zip(forward.shape, forward.strides)) + array.itemsize
    first = forward[(slice(1),) * forward.ndim].reshape(1).view(np.uint8)
    return np.lib.stride_tricks.as_strided(first, (size,), (1,))


class Lds:
    """Waves meet only at barriers. Between two, no wave may read or change a byte that another changes.

    `waves` is None for an atomic access, which races with no other atomic one.
    """

    def __init__(self, size: int) -> None:
        self._data = np.full(size, 0xFF, np.uint8)
        self._reader, self._writer = np.full((2, size), _NOBODY, np.int8)

    def pass_barrier(self) -> None:
        self._reader[:] = self._writer[:] = _NOBODY

    def _indices(self, addresses: Array, size: int) -> Array:
        if len(addresses) and int(addresses.max()) + size > len(self._data):
            raise Fault("bounds", f"{size} bytes at {addresses.max()} lie outside the {len(self._data)} bytes of LDS")
        return addresses.astype(np.intp)[:, None] + np.arange(size)

    def read(self, addresses: Array, size: int, waves: Array | None) -> Array:
        indices = self._indices(addresses, size)
        if waves is not None:
            writers = self._writer[indices]
            _refuse(indices, (writers >= 0) & (writers != waves[:, None]), "reads", "wrote")
            _mark(self._reader, indices, waves[:, None])
        return self._data[indices]

    def write(self, addresses: Array, given: Array, waves: Array | None) -> None:
        indices = self._indices(addresses, given.shape[1])
        changes = self._data[indices] != given
        self._data[indices] = given
        if waves is not None:
            for owners, deed in ((self._reader, "read"), (self._writer, "wrote")):
                others = owners[indices]
                _refuse(indices, changes & (others != _NOBODY) & (others != waves[:, None]), "writes", deed)
            _refuse(indices, self._data[indices] != given, "writes", "gave another value")
            _mark(self._writer, indices, waves[:, None])


def _mark(owners: Array, indices: Array, waves: Array) -> None:
    before = owners[indices]
    owners[indices] = waves
    owners[indices[(owners[indices] != waves) | (before != _NOBODY) & (before != waves)]] = _SEVERAL


def _refuse(indices: Array, clashes: Array, deed: str, other_deed: str) -> None:
    if clashes.any():
        byte = indices[clashes][0]
        raise Fault(
            "race", f"a wave {deed} byte {byte} of LDS, which another {other_deed} with no barrier between them"
        )
