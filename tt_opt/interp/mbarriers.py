"""Mbarriers. What an asynchronous op owes to a barrier is paid only when someone waits and cannot go on otherwise."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tt_opt.dialects import ttng
from tt_opt.interp.machine import Frame, Running, Wait, executes
from tt_opt.interp.numbers import Array
from tt_opt.interp.on_chip import Allocation, Flight, Queue, View
from tt_opt.ir.core import Op


class Barrier:
    def __init__(self, count: int) -> None:
        self.count = self.missing_arrivals = count
        self.missing_bytes = self.completed_phases = 0
        self.owed: list[tuple[Flight, Callable[[], None]]] = []  # Each with the way to make it land.

    def advance(self, frame: Frame, op: Op, arrivals: int = 0, received_bytes: int = 0) -> None:
        if arrivals > self.missing_arrivals:
            raise frame.error(op, f"'{op.name}' arrives {arrivals} time(s) at a barrier that {self.describe()}")
        self.missing_arrivals -= arrivals
        self.missing_bytes -= received_bytes
        if not self.missing_arrivals and not self.missing_bytes:
            self.completed_phases += 1
            self.missing_arrivals = self.count
        frame.launch.events += 1

    def describe(self) -> str:
        missing = f"{self.missing_arrivals} of {self.count} arrivals and {self.missing_bytes} bytes"
        return f"has completed {self.completed_phases} phases and lacks {missing}"


class Barriers(dict[tuple[Allocation, int], Barrier]):
    """A program's initialised barriers, by their place."""


def _place(view: View) -> tuple[Allocation, int]:
    return view.allocation, view.byte_range[0]


def barrier_at(frame: Frame, op: Op, view: View) -> Barrier:
    view.claim(frame, op, False, verb="uses a barrier in")
    barrier = frame.program.state(Barriers).get(_place(view))
    if barrier is None:
        raise frame.error(op, f"'{op.name}' uses a barrier that is not initialised")
    return barrier


class Signal(Flight):
    """A flight that tells a barrier when it lands. One in a queue lands after all before it."""

    def __init__(self, frame: Frame, op: Op, barrier: Barrier, writes: Sequence[View] = (), **payment: int) -> None:
        super().__init__(op, writes=writes)
        self._frame, self._barrier, self._payment = frame, barrier, payment

    def start(self, queue: Queue | None = None) -> None:
        if queue is not None:
            queue.append(self)
        self._barrier.owed.append((self, self.land if queue is None else lambda: queue.land_through(self)))
        self._frame.launch.events += 1

    def land(self) -> None:
        super().land()
        self._barrier.owed = [debt for debt in self._barrier.owed if debt[0] is not self]
        self._barrier.advance(self._frame, self.op, **self._payment)


def holds(predicate: Array | None) -> bool:
    return predicate is None or bool(predicate)


@executes(ttng.InitBarrier)
def init_barrier(frame: Frame, op: ttng.InitBarrier, view: View) -> None:
    view.claim(frame, op, True)
    frame.program.state(Barriers)[_place(view)] = Barrier(op.count)


@executes(ttng.InvalBarrier)
def invalidate_barrier(frame: Frame, op: Op, view: View) -> None:
    """Signals may still be on their way: Triton's own warp-specialised loops leave their last ones unawaited."""
    barrier_at(frame, op, view)
    del frame.program.state(Barriers)[_place(view)]


@executes(ttng.BarrierExpect)
def expect_bytes(frame: Frame, op: ttng.BarrierExpect, view: View, predicate: Array) -> None:
    if predicate:
        barrier_at(frame, op, view).advance(frame, op, arrivals=1, received_bytes=-op.size)


@executes(ttng.ArriveBarrier)
def arrive(frame: Frame, op: ttng.ArriveBarrier, view: View, predicate: Array | None) -> None:
    if holds(predicate):
        barrier_at(frame, op, view).advance(frame, op, arrivals=op.count)


@executes(ttng.WaitBarrier)
def wait(frame: Frame, op: Op, view: View, parity: Array, predicate: Array | None, _: list[View]) -> Running[None]:
    if not holds(predicate):
        return
    barrier = barrier_at(frame, op, view)
    while barrier.completed_phases % 2 == parity % 2:
        if barrier.owed:
            barrier.owed[0][1]()
        else:
            yield [Wait(frame, op, f"this waits for parity {parity} of a barrier that {barrier.describe()}")]
