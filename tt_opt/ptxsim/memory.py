"""The state spaces. Each takes one address for every active thread, and moves one unit of 1 to 32 bytes for each."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tt_opt.findings.views import Element, View
from tt_opt.native import Bytes, Longs, native
from tt_opt.ptxsim.checked import CheckedMemory
from tt_opt.ptxsim.faults import Fault, name_threads
from tt_opt.ptxsim.ordering import Accessor
from tt_opt.ptxsim.program import align_up
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import STORAGE, Array

if TYPE_CHECKING:
    from tt_opt.ptxsim.machine import Cluster, Cta

# Global addresses are the host's own. The generic windows lie above any that a process can have.
WINDOWS = {"global": 0, "shared": 1 << 60, "local": 2 << 60}
SHARED_BASE = 1024  # As on the hardware, which keeps the first kilobyte for itself.
RANK_SHIFT = 24  # A shared address holds the CTA's rank in its cluster above the offset.
NO_MBARRIER, FRESH_MBARRIER, USED_MBARRIER = range(3)  # One that was never used may just be overwritten.
FIRST_PAGE = 4096


class Buffer(NamedTuple):
    """Host memory that a kernel may use."""

    name: str
    array: Array


class Space(Protocol):
    def load(self, cta: Cta, active: Threads, addresses: Array, size: int) -> Array: ...

    def store(self, cta: Cta, active: Threads, addresses: Array, units: Array) -> None: ...

    def for_atomic(self, cta: Cta, active: Threads, addresses: Array, size: int) -> tuple[Array, Array]:
        """An array of units, and the place of each thread's unit in it."""


def poison(size_bytes: int) -> Array:
    """What unwritten storage holds: a NaN as f32, f16 and bf16."""
    return np.frombuffer(bytearray(b"\xcd\x7f") * (align_up(size_bytes, 32) // 2), np.uint8)


def check_alignment(threads: Array, addresses: Array, alignment: int, space: str) -> None:
    wrong = addresses & (alignment - 1)
    if np.count_nonzero(wrong):
        address = addresses[wrong != 0][0]
        problem = f"{space} address {address:#x} is not a multiple of {alignment}"
        raise Fault("misaligned", f"{name_threads(threads[wrong != 0])}: {problem}")


@cache
def host_memory(size: int) -> Array:
    """All of the process's memory from its second page on. Only checked places are ever touched."""
    interface = {
        "version": 3,
        "data": (FIRST_PAGE, False),
        "typestr": STORAGE[size * 8].str,
        "shape": (2**57 // size,),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


@native
def _locate_global(addresses: Longs, places: Longs, size_shift: int, starts: Longs, ends: Longs) -> int:
    """Fills in each unit's place in the host's memory. Returns whether one is misaligned or in none of the spans."""
    span = 0
    for index in range(len(addresses)):
        address = addresses[index]
        while span + 1 < len(starts) and address >= starts[span + 1]:
            span += 1
        while address < starts[span]:
            span -= 1
        if not span or address > ends[span] - (1 << size_shift) or address & ((1 << size_shift) - 1):
            return 1
        places[index] = (address - FIRST_PAGE) >> size_shift
    return 0


class GlobalMemory:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.buffers = sorted((buffer for buffer in buffers if buffer.array.size), key=lambda b: byte_bounds(b.array))
        self.readable = _spans(self.buffers)
        self.writable = _spans([buffer for buffer in self.buffers if buffer.array.flags.writeable])

    def check(self, threads: Array, addresses: Array, size: int, is_store: bool) -> None:
        starts, ends = self.writable if is_store else self.readable
        spans = starts.searchsorted(addresses, "right") - 1
        outside = (spans == 0) | (addresses > ends[spans] - size)
        if np.count_nonzero(outside):
            first = outside.argmax()
            access = f"{'store' if is_store else 'load'} of {size} bytes"
            place = self._describe(int(addresses[first]), is_store)
            raise Fault("out-of-bounds", f"{name_threads(threads[outside])}: {access} at {place}")

    def bytes_at(self, thread: int, address: int, size: int, is_store: bool = False) -> Array:
        starts, ends = self.writable if is_store else self.readable
        span = bisect_right(starts, address) - 1
        if not span or address + size > ends[span]:
            self.check(np.array([thread]), np.array([address]), size, is_store)
        return host_memory(1)[address - FIRST_PAGE :][:size]

    def string_at(self, thread: int, address: int) -> str:
        self.bytes_at(thread, address, 1)
        starts, ends = self.readable
        rest = self.bytes_at(thread, address, int(ends[starts.searchsorted(address, "right") - 1]) - address)
        return rest.tobytes().partition(b"\0")[0].decode(errors="replace")

    def load(self, cta: Cta, active: Threads, addresses: Array, size: int) -> Array:
        return host_memory(size).take(self.places(cta, active, addresses, size, False))

    def store(self, cta: Cta, active: Threads, addresses: Array, units: Array) -> None:
        host_memory(units.itemsize)[self.places(cta, active, addresses, units.itemsize, True)] = units
        cta.launch.changes += 1

    def for_atomic(self, cta: Cta, active: Threads, addresses: Array, size: int) -> tuple[Array, Array]:
        return host_memory(size), self.places(cta, active, addresses, size, True)

    def places(self, cta: Cta, active: Threads, addresses: Array, size: int, is_store: bool) -> Array:
        places, (starts, ends) = np.empty(len(addresses), np.int64), self.writable if is_store else self.readable
        if _locate_global(addresses, places, size.bit_length() - 1, starts, ends):
            self.check(active.ids, addresses, size, is_store)
            check_alignment(active.ids, addresses, size, "global")
        if cta.launch.stats:
            # A GPU's allocations start on a sector, while the host's need not.
            starts = self.readable[0]
            skew = starts[starts.searchsorted(addresses, "right") - 1] & 31
            cta.launch.stats.global_access(cta.pc, active.ids, addresses - skew, size)
        return places

    def element_at(self, address: int) -> Element:
        """In the first array that holds it."""
        views = [View(name, x.ctypes.data, x.shape, x.strides, x.itemsize) for name, x in self.buffers]
        elements = [view.element_at(address) for view in views if view.low <= address < view.high]
        return next((element for element in elements if element.index is not None), elements[0])

    def name_element(self, address: int) -> str:
        element = self.element_at(address)
        return str(element) if element.index is None else f"element {list(element.index)} of {element.tensor}"

    def _describe(self, address: int, is_store: bool) -> str:
        def distance(buffer: Buffer) -> int:
            start, end = byte_bounds(buffer.array)
            return max(start - address, address - end + 1, 0)

        nearest = min(self.buffers, key=distance, default=None)
        if nearest is None or distance(nearest) > 1 << 36:
            return f"{address & (2**64 - 1):#x}, which is near no buffer"
        start, end = byte_bounds(nearest.array)
        state = "is read-only" if is_store and not nearest.array.flags.writeable else f"has {end - start} bytes"
        return f"offset {address - start} of {nearest.name}, which {state}"


def _spans(buffers: Sequence[Buffer]) -> tuple[Array, Array]:
    """The starts and ends of sorted buffers, overlapping ones joined, after an empty span below every address."""
    spans = [[-(2**63), -(2**63)]]
    for buffer in buffers:
        start, end = byte_bounds(buffer.array)
        if start < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    starts, ends = np.array(spans).T.copy()
    return starts, ends


@native
def _locate_shared(
    addresses: Longs, starts: Longs, size: int, size_bytes: int, stride_bytes: int, cell_shift: int,
    has_exited: Bytes, mbarrier_state: Bytes, is_store: int,
) -> int:  # fmt: skip
    """Returns whether one of the accesses is wrong."""
    for index in range(len(addresses)):
        rank = addresses[index] >> RANK_SHIFT
        offset = addresses[index] - SHARED_BASE - (rank << RANK_SHIFT)
        if rank < 0 or rank >= len(has_exited) or has_exited[rank]:
            return 1
        if offset < 0 or offset + size > size_bytes or offset & (size - 1) & 15:
            return 1
        starts[index] = (rank * stride_bytes + offset) >> cell_shift
        if is_store:
            for cell in range(starts[index], starts[index] + (size >> cell_shift)):
                if mbarrier_state[cell] == USED_MBARRIER:
                    return 1
                mbarrier_state[cell] = NO_MBARRIER
    return 0


class SharedMemory:
    """That of all CTAs of a cluster, one after the other. A cell is as large as the kernel's smallest access."""

    def __init__(self, cluster: Cluster) -> None:
        launch = cluster.launch
        self.ctas, self.size_bytes = launch.ctas_per_cluster, launch.shared_bytes
        self.stride_bytes = align_up(max(self.size_bytes, 1), 128)
        self.cell_bytes = launch.program.smallest_shared_access_bytes
        self.bytes = poison(self.ctas * self.stride_bytes)
        values = self.bytes.view(STORAGE[self.cell_bytes * 8])
        self.checked = CheckedMemory(values, cluster.ordering, launch, self._name_cell)
        self.mbarrier_state = np.full(len(values), NO_MBARRIER, np.int8)
        self.has_exited = np.zeros(self.ctas, bool)

    def first_cells(self, threads: Array, addresses: Array, size: int, is_store: bool = False) -> Array:
        """Where each access starts. A store does away with an mbarrier that was never used."""
        starts, addresses = np.empty(len(addresses), np.int64), np.ascontiguousarray(addresses)
        sizes = size, self.size_bytes, self.stride_bytes, self.cell_bytes.bit_length() - 1
        if _locate_shared(addresses, starts, *sizes, self.has_exited, self.mbarrier_state, is_store):
            self._refuse(np.broadcast_to(threads, addresses.shape), addresses, size)
        return starts

    def _refuse(self, threads: Array, addresses: Array, size: int) -> None:
        ranks = np.clip(addresses >> RANK_SHIFT, 0, self.ctas - 1)
        offsets = addresses - SHARED_BASE - (ranks << RANK_SHIFT)
        if np.count_nonzero(outside := (offsets < 0) | (offsets > self.size_bytes - size)):
            place = f"offset {offsets[outside][0]} of shared memory, which has {self.size_bytes} bytes"
            raise Fault("out-of-bounds", f"{name_threads(threads[outside])}: access to {size} bytes at {place}")
        check_alignment(threads, addresses, min(size, 16), "shared")
        if np.count_nonzero(gone := self.has_exited[ranks]):
            names = name_threads(threads[gone])
            raise Fault("race", f"{names}: access to the shared memory of rank {ranks[gone][0]}, which has exited")
        cells = self.cells(threads, addresses, size)
        place = self._name_cell(int(cells[self.mbarrier_state[cells] == USED_MBARRIER][0]))
        raise Fault("invalid", f"a store to {place}, which holds an mbarrier that has not been invalidated")

    def cells(self, threads: Array, addresses: Array, size: int) -> Array:
        first = self.first_cells(threads, addresses, size)
        return first[:, None] if size == self.cell_bytes else first[:, None] + np.arange(size // self.cell_bytes)

    def cells_of(self, rank: int) -> slice:
        return slice(rank * self.stride_bytes // self.cell_bytes, (rank + 1) * self.stride_bytes // self.cell_bytes)

    def read(self, threads: Array, addresses: Array, size: int, who: Accessor) -> Array:
        """A row of cells for each address."""
        return self.checked.read(self.first_cells(threads, addresses, size), who, size // self.cell_bytes)

    def write(self, threads: Array, addresses: Array, data: Array, who: Accessor) -> None:
        """`data` is contiguous, and is divided evenly among the addresses."""
        size = data.nbytes // len(addresses)
        starts, values = self.first_cells(threads, addresses, size, True), data.ravel().view(self.checked.values.dtype)
        self.checked.write(starts, values, who, size // self.cell_bytes)

    def load(self, cta: Cta, active: Threads, addresses: Array, size: int) -> Array:
        cta.count_banks(active.ids, addresses, size)
        return self.read(active.ids, addresses, size, cta.accessor(active)).reshape(-1).view(STORAGE[size * 8])

    def store(self, cta: Cta, active: Threads, addresses: Array, units: Array) -> None:
        cta.count_banks(active.ids, addresses, units.itemsize)
        self.write(active.ids, addresses, units, cta.accessor(active))

    def for_atomic(self, cta: Cta, active: Threads, addresses: Array, size: int) -> tuple[Array, Array]:
        cta.count_banks(active.ids, addresses, size)
        cells = self.cells(active.ids, addresses, size)
        self.checked.read(cells, cta.accessor(active), is_atomic=True)
        return self.bytes.view(STORAGE[size * 8]), cells[:, 0] * self.cell_bytes // size

    def _name_cell(self, cell: int) -> str:
        rank, offset = divmod(cell * self.cell_bytes, self.stride_bytes)
        return f"byte {offset} of shared memory" + (f" in cluster rank {rank}" if self.ctas > 1 else "")


class LocalMemory:
    def __init__(self, threads: int, size_bytes: int) -> None:
        self.size_bytes, self.stride_bytes = size_bytes, align_up(size_bytes, 32)
        self.bytes = poison(threads * self.stride_bytes)

    def load(self, cta: Cta, active: Threads, addresses: Array, size: int) -> Array:
        units, places = self.for_atomic(cta, active, addresses, size)
        return units[places]

    def store(self, cta: Cta, active: Threads, addresses: Array, units: Array) -> None:
        memory, places = self.for_atomic(cta, active, addresses, units.itemsize)
        memory[places] = units

    def for_atomic(self, cta: Cta, active: Threads, addresses: Array, size: int) -> tuple[Array, Array]:
        outside = (addresses < 0) | (addresses + size > self.size_bytes)
        if np.count_nonzero(outside):
            place = f"offset {addresses[outside][0]} of local memory, which has {self.size_bytes} bytes"
            raise Fault("out-of-bounds", f"{name_threads(active.ids[outside])}: access to {size} bytes at {place}")
        check_alignment(active.ids, addresses, size, "local")
        return self.bytes.view(STORAGE[size * 8]), (active.ids * self.stride_bytes + addresses) // size


Parts = Iterable[tuple[Space, Threads, Array]]


def window_of(space: str, cta: Cta) -> int:
    """The generic address at which a space starts. The kernel's parameters lie in global memory."""
    return cta.launch.parameters.ctypes.data if space == "param" else WINDOWS[space]


@cache
def resolver(space: str) -> Callable[[Cta, Threads, Array], Parts]:
    """Splits an access by the memory that it falls in, with each part's threads and their addresses there."""

    def fixed(cta: Cta, active: Threads, addresses: Array) -> Parts:
        return [(cta.spaces[space], active, active.pick(addresses))]

    def generic(cta: Cta, active: Threads, addresses: Array) -> Parts:
        for window, threads in active.group_by(addresses >> 60):
            name = next((name for name, start in WINDOWS.items() if start >> 60 == window), "global")
            yield cta.spaces[name], threads, threads.pick(addresses) - WINDOWS[name]

    def parameter(cta: Cta, active: Threads, addresses: Array) -> Parts:
        yield cta.launch.memory, active, active.pick(addresses) + window_of("param", cta)

    return {"generic": generic, "param": parameter}.get(space, fixed)
