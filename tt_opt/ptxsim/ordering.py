"""Which accesses happen before which, by vector clocks.

An agent is something that accesses memory in order: a warp, one of its queues of asynchronous work, or the bulk copies
that report to one mbarrier. An access is stamped with its agent's clock, and is ordered before whatever a warp does
once that warp knows of this clock. Synchronisation is the only way to learn. The simulator performs asynchronous work
at once, so it is this bookkeeping, not the data, that shows a missing wait, whatever order the warps ran in.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tt_opt.native import Longs, Words, native
from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.types import Array

NOBODY = 0
KNOWN, FENCED = 0, 1  # What happened before, and the part of it that a proxy fence has followed.
WHOLE_WARP = 32  # In place of a lane.
_MBARRIERS_PER_CTA = 192


class Queue(IntEnum):
    THREADS = 0
    COPIES = 1
    BULK_STORES = 2
    WGMMA = 3
    TENSOR_CORE = 4
    TMEM_LOADS = 5
    TMEM_STORES = 6


@dataclass(slots=True)
class Accessor:
    """Who makes an access. Each of `threads` is 64 times a row plus a lane.

    The row picks from `knowledge` and `clocks`, and is added to `agent`. It is a warp, or 0 if there is just one agent.
    """

    knowledge: Array
    threads: Array
    agent: int
    clocks: Array
    step: int
    is_async: bool = False
    is_async_proxy: bool = False

    def with_threads(self, threads: Array) -> "Accessor":
        return Accessor(self.knowledge, threads, self.agent, self.clocks, self.step, self.is_async, self.is_async_proxy)


def unstamp(value: int) -> tuple[int, int]:
    """The step and the lane. The clock lies above them."""
    return (value & 0xFFFFFFFF) >> 6, value & 63


def _tick_warp(knowledge: Words, issued: Longs, next_clocks: Longs, warp: int) -> None:
    issued[warp + 1] += 1
    next_clocks[warp] += 1
    knowledge[(2 * warp + KNOWN) * len(issued) + warp + 1] = issued[warp + 1]


@native
def _tick(knowledge: Words, issued: Longs, next_clocks: Longs, warps: Longs, first_queue: int) -> int:
    """Unless `first_queue` is NOBODY, each warp also adds an operation to its own among the queues from there on."""
    for index in range(len(warps)):
        _tick_warp(knowledge, issued, next_clocks, warps[index])
        if first_queue != NOBODY:
            issued[first_queue + warps[index]] += 1
    return 0


@native
def _meet(knowledge: Words, issued: Longs, next_clocks: Longs, first_warp: int, count: int) -> int:
    for warp in range(first_warp, first_warp + count):
        _tick_warp(knowledge, issued, next_clocks, warp)
    for agent in range(len(issued)):
        if issued[agent]:  # Nobody knows anything of the others.
            for kind in range(2):
                latest = 0
                for warp in range(first_warp, first_warp + count):
                    latest = max(latest, knowledge[(2 * warp + kind) * len(issued) + agent])
                for warp in range(first_warp, first_warp + count):
                    knowledge[(2 * warp + kind) * len(issued) + agent] = latest
    return 0


class Ordering:
    """The clocks of one cluster, whose warps are numbered through. A warp knows its own past up to its last tick."""

    def __init__(self, ctas: int, warps_per_cta: int) -> None:
        self.warps_per_cta, self.warps = warps_per_cta, ctas * warps_per_cta
        self.first_mbarrier = 1 + len(Queue) * self.warps
        self.agents = self.first_mbarrier + ctas * _MBARRIERS_PER_CTA
        self.knowledge = np.zeros((self.warps, 2, self.agents), np.int32)
        self.issued = np.zeros(self.agents, np.int64)
        self._next_clocks = np.ones(self.warps, np.int64)  # Those of what each warp does now.
        self.committed: dict[int, list[int]] = {}
        self.mbarriers: dict[int, int] = {}

    def agent(self, queue: Queue, warps: Array | int) -> Array:
        return warps + (1 + queue * self.warps)  # type: ignore[return-value]

    def queue_and_warp(self, agent: int) -> tuple[Queue, int]:
        queue, warp = divmod(agent - 1, self.warps)
        return Queue(queue), warp

    def mbarrier_agent(self, address: int) -> int:
        agent = self.mbarriers.setdefault(address, self.first_mbarrier + len(self.mbarriers))
        if agent >= self.agents:
            raise Fault("limit", f"the simulator follows at most {_MBARRIERS_PER_CTA} mbarriers for each CTA")
        return agent

    def nothing(self) -> Array:
        return np.zeros((2, self.agents), np.int32)

    def tick(self, warps: Array) -> None:
        """Orders the lanes of each warp among themselves."""
        _tick(self.knowledge, self.issued, self._next_clocks, warps, NOBODY)

    def release(self, warps: Array) -> Array:
        self.tick(warps)
        return self.knowledge.take(warps, 0).max(0)

    def acquire(self, warps: Array, released: Array) -> None:
        self.knowledge[warps] = np.maximum(self.knowledge[warps], released)

    def proxy_fence(self, warps: Array) -> None:
        self.tick(warps)
        self.knowledge[warps, FENCED] = self.knowledge[warps, KNOWN]

    def meet(self, first_warp: int, count: int) -> None:
        """These warps all release and then all acquire."""
        _meet(self.knowledge, self.issued, self._next_clocks, first_warp, count)

    def threads(self, threads: Array, step: int) -> Accessor:
        """It holds until the next tick."""
        return Accessor(self.knowledge, threads, 1, self._next_clocks, step)

    def enqueue_each(self, queue: Queue, warps: Array, threads: Array, step: int) -> Accessor:
        """Each of `warps` adds an operation to its own queue."""
        first = 1 + queue * self.warps
        _tick(self.knowledge, self.issued, self._next_clocks, warps, first)
        return Accessor(self.knowledge, threads, first, self.issued[first : first + self.warps].copy(), step, True)

    def enqueue(self, queue: Queue, warps: Array, lane: int, step: int) -> Accessor:
        """`warps` together add one operation of the async proxy to the queue of the first of them."""
        agent = int(self.agent(queue, warps[0]))
        self.issued[agent] += 1
        return self.on_behalf(warps, agent, int(self.issued[agent]), lane, step)

    def on_behalf(self, warps: Array, agent: int, clock: int, lane: int, step: int) -> Accessor:
        self.tick(warps)
        common = self.knowledge.take(warps, 0)
        common = common.min(0, keepdims=True) if len(warps) > 1 else common
        return Accessor(common, np.array([lane]), agent, np.array([clock]), step, is_async=True, is_async_proxy=True)

    def commit_group(self, agent: int) -> None:
        self.committed.setdefault(agent, []).append(int(self.issued[agent]))

    def wait_group(self, agent: int, warps: list[int], pending: int) -> int:
        """Returns the clock up to which the queue is now complete."""
        groups = self.committed.get(agent, [])
        if len(groups) <= pending:
            return 0
        del groups[: -pending - 1]
        for warp in warps:
            self.knowledge[warp, KNOWN, agent] = max(self.knowledge[warp, KNOWN, agent], groups[0])
        return groups[0]

    def wait_all(self, queue: Queue, warps: Array) -> None:
        agents = self.agent(queue, warps)
        self.knowledge[warps, KNOWN, agents] = self.issued[agents]
