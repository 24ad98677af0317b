"""Shared and tensor memory, and the asynchronous ops that are at work on them.

An asynchronous op does its work at once, and then holds its buffers for as long as the hardware might: until a wait
forces it to land. Touching them meanwhile is an error, so nobody can tell that the work was done early.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from tt_opt.analysis.layouts import UnsupportedEncoding, layout_of, padding_of
from tt_opt.dialects.encodings import Shared
from tt_opt.interp.machine import Frame
from tt_opt.interp.numbers import Array, dtype_of
from tt_opt.ir.core import Op
from tt_opt.ir.types import Type
from tt_opt.layout.gf2 import all_combinations


@cache
def gpu_cells(type: Type) -> np.ndarray | None:
    """Where each element of a whole buffer lies in a GPU's shared memory, if it is dense there and in one CTA."""
    if not isinstance(type.encoding, Shared) or getattr(type, "alloc_shape", None) not in (None, (), type.shape):
        return None
    if padding_of(type):
        return None
    try:
        layout = layout_of(type)
    except UnsupportedEncoding:
        return None
    size = math.prod(layout.shape)
    if 1 << len(layout.offset) != size or layout.offset_span.rank != len(layout.offset) or type.size % size:
        return None
    offsets = np.argsort(all_combinations(layout.offset))
    return (np.arange(0, type.size, size)[:, None] + offsets).reshape(type.shape)


def cells_of(type: Type) -> np.ndarray:
    cells = gpu_cells(type)
    return np.arange(type.size).reshape(type.shape) if cells is None else cells


class Allocation:
    def __init__(self, data: np.ndarray, lies_as_on_gpu: bool) -> None:
        self.data, self.lies_as_on_gpu = data, lies_as_on_gpu  # Bytes. Otherwise they are in row-major order.
        self.holds: list[tuple[Flight, View, bool]] = []  # Who is at work where, and whether it writes.
        self.freed_by: Op | None = None


class View:
    """`cells` gives, for each element of a memory descriptor, which element of the allocation it is."""

    def __init__(self, allocation: Allocation, cells: np.ndarray, dtype: np.dtype) -> None:
        self.allocation, self.cells, self.dtype = allocation, cells, dtype

    @staticmethod
    def of(type: Type, contents: Array | None = None) -> View:
        """A new buffer. Bytes that nothing has written read as NaN in every float type."""
        dtype, cells = dtype_of(type), cells_of(type)
        data = np.full(type.size * dtype.itemsize, 0xFF, np.uint8)
        if contents is not None:
            data.view(dtype)[cells.ravel()] = np.ravel(contents)
        return View(Allocation(data, gpu_cells(type) is not None), cells, dtype)

    def select(self, cells: np.ndarray) -> View:
        return View(self.allocation, cells, self.dtype)

    @cached_property
    def byte_range(self) -> tuple[int, int]:
        return int(self.cells.min()) * self.dtype.itemsize, (int(self.cells.max()) + 1) * self.dtype.itemsize

    def overlaps(self, other: View) -> bool:
        (start, end), (other_start, other_end) = self.byte_range, other.byte_range
        if self.allocation is not other.allocation or end <= other_start or other_end <= start:
            return False
        return start == other_start or self.dtype != other.dtype or bool(np.isin(self.cells, other.cells).any())

    def read(self, frame: Frame, op: Op, queue: Queue | None = None) -> Array:
        self.claim(frame, op, False, queue)
        return self._elements()[self.cells]

    def write(self, frame: Frame, op: Op, values: Array, queue: Queue | None = None) -> None:
        self.claim(frame, op, True, queue)
        self._elements()[self.cells] = values.reshape(self.cells.shape)

    def _elements(self) -> np.ndarray:
        data = self.allocation.data
        return data[: data.size - data.size % self.dtype.itemsize].view(self.dtype)

    def claim(self, frame: Frame, op: Op, writes: bool, queue: Queue | None = None, verb: str = "") -> None:
        """Check that the op may touch this memory now. Ops of `queue` run in order, so they do not race with it."""
        verb = verb or ("writes" if writes else "reads")
        if culprit := self.allocation.freed_by:
            error = frame.error(op, f"'{op.name}' {verb} a buffer that has been freed")
            raise error.note("it was freed here", culprit.loc, culprit.position)
        for flight, view, holder_writes in self.allocation.holds:
            if (writes or holder_writes) and flight not in (queue or ()) and self.overlaps(view):
                doing = "writing" if holder_writes else "reading"
                error = frame.error(op, f"'{op.name}' {verb} a buffer that '{flight.op.name}' may still be {doing}")
                raise error.note("a wait for this op is missing or comes too late", flight.op.loc, flight.op.position)


class Flight:
    """An asynchronous op that may not have finished."""

    def __init__(self, op: Op, reads: Sequence[View] = (), writes: Sequence[View] = ()) -> None:
        self.op, self.has_landed = op, False
        self._allocations = [view.allocation for view in (*reads, *writes)]
        for views, is_written in ((reads, False), (writes, True)):
            for view in views:
                view.allocation.holds.append((self, view, is_written))

    def land(self) -> None:
        self.has_landed = True
        for allocation in self._allocations:
            allocation.holds = [hold for hold in allocation.holds if hold[0] is not self]


class Queue(list[Flight]):
    """Flights that land in the order in which they started."""

    def land_all_but(self, newest: int) -> None:
        while len(self) > newest:
            self.pop(0).land()

    def land_through(self, flight: Flight) -> None:
        while not flight.has_landed:
            self.pop(0).land()


class UnfencedWrites(list[tuple[View, Op]]):
    """A program's ordinary writes to shared memory that TMA and the tensor cores cannot see yet."""

    @staticmethod
    def add(frame: Frame, op: Op, view: View) -> None:
        if frame.launch.check_fences:
            frame.program.state(UnfencedWrites).append((view, op))

    @staticmethod
    def check(frame: Frame, op: Op, view: View) -> None:
        for written, writer in frame.program.state(UnfencedWrites):
            if view.overlaps(written):
                error = frame.error(op, f"'{op.name}' reads shared memory without a 'ttng.fence_async_shared' before")
                raise error.note("it was written here", writer.loc, writer.position)
