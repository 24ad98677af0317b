"""Races in global memory: within a cluster by barriers and waits, between clusters by releases and acquires.

A release covers only what its warps know of, and an acquire only helps the warps that come after it. So a hand-over
needs barriers on both sides. `shadow.py` finds the conflicts that barriers alone do not settle.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tt_opt.findings.ordering import History, Releases
from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.ordering import KNOWN, Accessor, Queue
from tt_opt.ptxsim.shadow import LOAD, STORE, UPDATE, Conflict, Shadow
from tt_opt.ptxsim.special import coordinates
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import Array

if TYPE_CHECKING:
    from tt_opt.ptxsim.machine import Cluster, Cta

_NEVER = 1 << 62
_NOUNS = {LOAD: "load", STORE: "store", UPDATE: "atomic"}
_VERBS = {LOAD: "reads", STORE: "overwrites", UPDATE: "atomically updates"}
_PARTICIPLES = {LOAD: "read", STORE: "written", UPDATE: "atomically updated"}


class Release(NamedTuple):
    time: int
    clocks: Array  # Up to which it covers each agent.


class Order(NamedTuple):
    """What an atomic or volatile access does for other clusters."""

    acquires: bool
    releases: bool


class Handovers:
    """The releases of one launch: the order among them, and what each covers within its cluster."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow, self.order = shadow, Releases(self._sweep)
        self._made: dict[int, list[Release]] = {}  # By cluster.

    def add(self, cluster: int, release: Release) -> None:
        self._made.setdefault(cluster, []).append(release)
        self.order.note_growth(1)

    def covering(self, cluster: int, agent: int, clock: int, time: int) -> Release | None:
        """The first release that covers this access."""
        releases = self._made.get(cluster, [])
        later = range(bisect_left(releases, time, key=lambda release: release.time), len(releases))
        return next((releases[index] for index in later if releases[index].clocks[agent] >= clock), None)

    def _sweep(self) -> tuple[Array, Array]:
        """Keeps the releases that cover a remembered access. The order is asked about both."""
        accesses = self._shadow.remembered()
        _, distinct = np.unique(accesses[:, -1] << 16 | accesses[:, 1], return_index=True)  # By time and agent.
        kept: dict[tuple[int, int], Release] = {}
        for cluster, agent, clock, time in accesses[distinct].tolist():
            if release := self.covering(cluster, agent, clock, time):
                kept[cluster, release.time] = release
        self._made = {}
        for cluster, time in sorted(kept):
            self._made.setdefault(cluster, []).append(kept[cluster, time])
        asked = np.concatenate([accesses[:, [0, -1]], np.array(list(kept), np.int64).reshape(-1, 2)])
        return asked[:, 0], asked[:, 1]


class GlobalRaces:
    """For one cluster."""

    def __init__(self, cluster: Cluster, number: int) -> None:
        self._launch, self._ordering, self._number = cluster.launch, cluster.ordering, number
        self._shadow, self._history = self._launch.shadow, History(number, self._launch.handovers.order)
        self._acquires: list[tuple[Array, Array, int]] = []  # The warps, their clocks, and the time.
        self._polled: set[int] = set()  # The addresses that a fence would acquire.
        self._has_fenced = False

    def load(self, who: Accessor, addresses: Array, size: int, warp: int | None = None) -> None:
        """`warp` issues the access, if that is not the accessor's row."""
        for conflict in self._shadow.access(LOAD, self._number, who, addresses, size):
            self._settle(conflict, LOAD, warp)

    def store(self, who: Accessor, addresses: Array, data: Array, warp: int | None = None) -> None:
        """This also writes the data, which is divided evenly among the addresses."""
        for conflict in self._shadow.access(STORE, self._number, who, addresses, data.nbytes // len(addresses), data):
            self._settle(conflict, STORE, warp)

    def update(self, who: Accessor, addresses: Array, size: int, warp: int | None = None) -> None:
        for conflict in self._shadow.access(UPDATE, self._number, who, addresses, size):
            self._settle(conflict, UPDATE, warp)

    def signal(self, cta: Cta, active: Threads, order: Order, addresses: Array, size: int, changes: Array) -> None:
        """An atomic or volatile access. `changes` says for each thread whether it has changed memory."""
        warps = cta.warps(active)
        places, program = addresses.tolist(), self._launch.program
        # An update whose result nobody looks at cannot know whom it comes after, unless a poll has shown that.
        is_blind = program.read_registers.isdisjoint(program.steps[cta.pc].writes) and changes.any()
        acquires = order.acquires and (not is_blind or not self._polled.isdisjoint(places))
        self._acquire(warps, places if acquires else ())
        self._polled.update(() if order.acquires or is_blind else places)
        if np.count_nonzero(changes):
            who = cta.accessor(active)
            self.update(who.with_threads(who.threads[changes]), addresses[changes], size)
            self._release(warps)
            if order.releases or self._has_fenced:
                self._history.release(np.unique(addresses[changes]).tolist(), self._shadow.time)

    def signal_within(self, warps: Array) -> None:
        """An atomic or volatile access to shared memory."""
        self._acquire(warps, ())
        self._release(warps)

    def fence(self, warps: Array) -> None:
        """It turns earlier atomics into acquires, and later ones into releases."""
        self._acquire(warps, self._polled)
        self._polled.clear()
        self._release(warps)
        self._has_fenced = True

    def _acquire(self, warps: Array, addresses: Iterable[int]) -> None:
        """Within a cluster any signal orders both ways, as memory is sequentially consistent here."""
        self._shadow.time += 1
        clocks = self._ordering.issued[warps + 1] + 1
        if self._acquires and np.array_equal(self._acquires[-1][:2], (warps, clocks)):
            self._acquires.pop()  # A loop that polls must not fill the list.
        self._acquires.append((warps, clocks, self._shadow.time))
        for address in addresses:
            self._history.acquire(address)

    def _release(self, warps: Array) -> None:
        self._shadow.time += 1
        agents_in_use = self._ordering.first_mbarrier + len(self._ordering.mbarriers)
        clocks = self._ordering.knowledge[warps, KNOWN, :agents_in_use].max(0)
        clocks[warps + 1] = self._ordering.issued[warps + 1] + 1
        self._launch.handovers.add(self._number, Release(self._shadow.time, clocks))

    def _settle(self, earlier: Conflict, kind: int, warp: int | None) -> None:
        warp = earlier.row if warp is None else warp
        release = self._launch.handovers.covering(earlier.owner, earlier.agent, earlier.clock, earlier.time)
        released, is_ours = release.time if release else _NEVER, earlier.owner == self._number
        is_handed_over = is_ours or self._history.comes_after(earlier.owner, released)
        if is_handed_over and self._acquired_since(warp, released):
            return
        if is_ours:
            other, missing = self._name(earlier.agent)
        else:
            other = f"cluster {coordinates(earlier.owner, self._launch.clusters)}"
            missing = "release and acquire between"
            if is_handed_over:
                missing = f"barrier between the acquire and this {_NOUNS[kind]}"
            elif self._history.comes_after(earlier.owner, earlier.time):
                missing = f"barrier between that {_NOUNS[earlier.kind]} and the release"
        did, place = _PARTICIPLES[earlier.kind], self._launch.memory.name_element(earlier.address)
        fault = Fault("race", f"warp {warp} {_VERBS[kind]} global memory, {did} by {other}, with no {missing}: {place}")
        fault.element = self._launch.memory.element_at(earlier.address)
        raise fault.note(f"{did} here", self._launch.program.site(earlier.step))

    def _name(self, agent: int) -> tuple[str, str]:
        """An agent of this cluster, and what would order its access."""
        if agent >= self._ordering.first_mbarrier:
            return "a bulk copy", "wait on its mbarrier between"
        queue, warp = self._ordering.queue_and_warp(agent)
        if queue == Queue.THREADS:
            return f"warp {warp}", "barrier between"
        return f"an asynchronous copy of warp {warp}", "wait for it and barrier between"

    def _acquired_since(self, warp: int, time: int) -> bool:
        for acquirers, clocks, acquired in reversed(self._acquires):
            if acquired < time:
                break
            if warp in acquirers or (self._ordering.knowledge[warp, KNOWN, acquirers + 1] >= clocks).any():
                return True
        return False
