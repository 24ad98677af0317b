"""The objects that threads wait on: named barriers, the cluster's barrier and mbarriers."""

from dataclasses import dataclass, field

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.ordering import KNOWN, Ordering
from tt_opt.ptxsim.types import Array

NAMED_BARRIERS = 16
_LARGEST_COUNT = (1 << 20) - 1


@dataclass
class _Meeting:
    """The arrivals so far at a named barrier. With no `expected_warps` it takes every warp that has not exited."""

    expected_warps: int | None
    released: Array
    arrived: int = 0
    waiting: list[int] = field(default_factory=list)
    votes: int = 0


class Barriers:
    """The named barriers of a CTA. They count warps."""

    def __init__(self, ordering: Ordering, first_warp: int) -> None:
        self.ordering, self.first_warp = ordering, first_warp
        self.live_warps = ordering.warps_per_cta
        self.meetings: dict[int, _Meeting] = {}
        self.waiting_at: dict[int, int] = {}
        self.outcomes: dict[int, tuple[int, int]] = {}  # For `bar.red`: each warp's count of votes and of threads.

    def arrive(self, name: int, threads: int | None, warps: list[int], waits: bool, votes: list[int] | None) -> None:
        if name >= NAMED_BARRIERS or (threads is not None and (threads % 32 or not threads)):
            raise Fault("invalid", f"barrier {name} for {threads} threads: there are 16, each for a multiple of 32")
        expected = threads and threads // 32
        whole = self.ordering.warps_per_cta
        if waits and votes is None and name not in self.meetings and len(warps) == whole == (expected or whole):
            self.ordering.meet(self.first_warp, whole)  # The usual case, in which nobody has to wait.
            return
        while warps:
            meeting = self.meetings.get(name) or _Meeting(expected, self.ordering.nothing())
            self.meetings[name] = meeting
            if (expected or self.live_warps) != self._expected(meeting):
                counts = (
                    f"{32 * (expected or self.live_warps)} threads, and by others for {32 * self._expected(meeting)}"
                )
                raise Fault("invalid", f"barrier {name} is used here for {counts} at the same time")
            room = max(self._expected(meeting) - meeting.arrived, 1)
            now, warps = warps[:room], warps[room:]
            np.maximum(meeting.released, self.ordering.release(np.array(now) + self.first_warp), out=meeting.released)
            meeting.arrived += len(now)
            meeting.votes += sum(votes[warp] for warp in now) if votes else 0
            if waits:
                meeting.waiting += now
                self.waiting_at |= dict.fromkeys(now, name)
            self._open_if_full(name)

    def warps_exited(self, live_warps: int) -> None:
        self.live_warps = live_warps
        for name in list(self.meetings):
            self._open_if_full(name)

    def describe(self, name: int) -> str:
        meeting = self.meetings[name]
        return f"barrier {name}, which has {32 * meeting.arrived} of {32 * self._expected(meeting)} threads"

    def _expected(self, meeting: _Meeting) -> int:
        return meeting.expected_warps or self.live_warps

    def _open_if_full(self, name: int) -> None:
        meeting = self.meetings[name]
        if meeting.arrived < self._expected(meeting):
            return
        del self.meetings[name]
        self.ordering.acquire(np.array(meeting.waiting, int) + self.first_warp, meeting.released)
        for warp in meeting.waiting:
            del self.waiting_at[warp]
            self.outcomes[warp] = meeting.votes, 32 * meeting.arrived


class ClusterBarrier:
    def __init__(self, ordering: Ordering) -> None:
        self.ordering = ordering
        self.arrivals = np.zeros(ordering.warps, int)
        self.waits = np.zeros(ordering.warps, int)
        self.has_exited = np.zeros(ordering.warps, bool)
        self.released: dict[int, Array] = {}

    def arrive(self, warps: Array) -> None:
        if np.any(self.arrivals[warps] != self.waits[warps]):
            raise Fault("invalid", "a second barrier.cluster.arrive comes before barrier.cluster.wait")
        self.arrivals[warps] += 1
        for phase in np.unique(self.arrivals[warps]).tolist():
            released = self.ordering.release(warps[self.arrivals[warps] == phase])
            self.released[phase] = np.maximum(self.released.get(phase, released), released)
            self.released.pop(phase - 2, None)

    def try_wait(self, warps: Array) -> Array:
        """Returns the warps that must go on waiting."""
        passes = self.waits[warps] < self.arrivals[~self.has_exited].min()
        for warp in warps[passes]:
            self.waits[warp] += 1
            self.ordering.acquire(warp, self.released[int(self.waits[warp])])
        return warps[~passes]


class Mbarrier:
    """Bulk copies that report here are stamped with `agent`, whose clock counts phases even across `init`."""

    def __init__(self, ordering: Ordering, agent: int, count: int, name: str) -> None:
        if not 1 <= count <= _LARGEST_COUNT:
            raise Fault("invalid", f"an mbarrier cannot expect {count} arrivals")
        self.ordering, self.agent, self.name = ordering, agent, name
        self.expected = self.pending = count
        self.phase = self.pending_bytes = 0
        self.collected, self.released = ordering.nothing(), ordering.nothing()

    def __str__(self) -> str:
        arrivals = f"{self.pending} of {self.expected} arrivals"
        return f"{self.name}, whose phase {self.phase} lacks {arrivals} and {self.pending_bytes} bytes"

    @property
    def clock(self) -> int:
        """That of the phase in progress."""
        return int(self.ordering.issued[self.agent]) + 1

    def collect(self, released: Array) -> None:
        np.maximum(self.collected, released, out=self.collected)

    def arrive(self, count: int) -> None:
        if count > self.pending:
            raise Fault("invalid", f"{count} more arrive at {self}")
        self.pending -= count
        self._advance()

    def expect(self, size_bytes: int) -> None:
        """A negative size is bytes that have come."""
        self.pending_bytes += size_bytes
        if abs(self.pending_bytes) > _LARGEST_COUNT:
            raise Fault("invalid", f"the count of bytes overflows at {self}")
        self._advance()

    def _advance(self) -> None:
        if self.pending or self.pending_bytes:
            return
        self.collected[KNOWN, self.agent] = self.ordering.issued[self.agent] = self.clock
        self.released = self.collected.copy()
        self.phase, self.pending = self.phase + 1, self.expected
