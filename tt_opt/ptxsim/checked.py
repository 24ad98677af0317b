"""Memory that remembers who used each cell, and reports accesses that nothing orders."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tt_opt.ptxsim import cells as loops
from tt_opt.ptxsim.faults import Fault, Kind
from tt_opt.ptxsim.ordering import KNOWN, WHOLE_WARP, Accessor, Ordering, Queue, unstamp
from tt_opt.ptxsim.types import Array

if TYPE_CHECKING:
    from tt_opt.ptxsim.machine import Launch

_LATEST = 1 << 32  # No clock gets so far.
_COMPLETION = {
    Queue.COPIES: "cp.async.wait_group",
    Queue.BULK_STORES: "cp.async.bulk.wait_group",
    Queue.WGMMA: "wgmma.wait_group",
    Queue.TENSOR_CORE: "tcgen05.commit and a wait on its mbarrier",
    Queue.TMEM_LOADS: "tcgen05.wait::ld",
    Queue.TMEM_STORES: "tcgen05.wait::st",
}


class _Clash(NamedTuple):
    cell: int
    agent: int
    stamp: int


class CheckedMemory:
    """An access takes `width` cells from each of `starts` on. Those are divided evenly among the accessor's threads.

    A store that leaves a cell as it was races with nothing: layouts that replicate data make such stores all the time.
    """

    def __init__(self, values: Array, ordering: Ordering, launch: "Launch", name_cell: Callable[[int], str]) -> None:
        self.values, self.ordering, self.name_cell = values, ordering, name_cell
        self.site, self._found = launch.program.site, launch.found
        self._table = np.zeros((len(values), loops.CELL_SIZE), np.int64)
        self._pool = np.zeros(loops.HEADER_SIZE, np.int64)
        # Threads store through the generic proxy, and so does `cp.async`.
        self._generic_agents = 1 + (Queue.COPIES + 1) * ordering.warps

    def read(self, starts: Array, who: Accessor, width: int = 1, is_atomic: bool = False) -> Array:
        """The result has a row for each row of `starts`. An atomic's caller changes the values."""
        result = np.empty((len(starts), starts.size // len(starts) * width), self.values.dtype)
        flags = loops.ATOMIC * is_atomic
        if problem := self._access(loops.read, starts, width, result, who, flags):
            self._found(self._report(problem, who, "updates" if is_atomic else "reads"), who.step)
            self._access(loops.read, starts, width, result, who, flags | loops.IS_REPORTED)
        return result

    def write(self, starts: Array, values: Array, who: Accessor, width: int = 1, always_changes: bool = False) -> None:
        values, flags = np.ascontiguousarray(values), loops.ALWAYS_CHANGES * always_changes
        if problem := self._access(loops.write, starts, width, values, who, flags):
            is_tie = problem == loops.LANES_DIFFER
            fault = self._tie(starts, width, values, who) if is_tie else self._report(problem, who, "overwrites")
            self._found(fault, who.step)
            self._access(loops.write, starts, width, values, who, flags | loops.IS_REPORTED)

    def _tie(self, starts: Array, width: int, values: Array, who: Accessor) -> Fault:
        cell, thread = self._pool[[loops.CELL, loops.OWN_THREAD]].tolist()
        cells = starts.reshape(-1, 1) + np.arange(width)
        wins = (cells.ravel() == cell) & (values.ravel() == self.values[cell])
        winner = int(who.threads[wins.reshape(len(who.threads), -1).any(1).argmax()])
        names = " and ".join(self._name(_own(cell, who, one)) for one in (thread, winner))
        return Fault("race", f"{names} store different values to {self.name_cell(cell)} at once")

    def forget(self, cells: slice) -> None:
        self._table[cells] = 0

    def check_quiet(self, cells: slice, known: Array, matters: Array, event: str) -> None:
        """Reports an access to `cells`, by one of the agents that `matters` marks, that is not in `known`."""
        known = np.where(matters, known, np.int64(_LATEST))
        if loops.find_pending(self._table, self._pool, cells.start, cells.stop, known):
            clash = self._clash()
            raise self._fault("in-flight", f"{event} while {self.name_cell(clash.cell)} may be in use", clash, "used")

    def _access(
        self, loop: Callable[..., int], starts: Array, width: int, data: Array, who: Accessor, flags: int
    ) -> int:
        flags |= loops.ASYNC * who.is_async | loops.ASYNC_PROXY * who.is_async_proxy
        while True:
            problem = loop(
                self._table, self._pool, self.values, np.ascontiguousarray(starts), width, data, flags, who.knowledge,
                self.ordering.agents, who.threads, who.agent, who.clocks, who.step, self._generic_agents,
            )  # fmt: skip
            if problem != loops.POOL_IS_FULL:
                return problem
            used = self._pool[: loops.HEADER_SIZE + self._pool[loops.TOP]]
            self._pool = np.empty(4 * (len(used) + data.size * loops.NODE_SIZE), np.int64)
            self._pool[: len(used)] = used

    def _clash(self) -> _Clash:
        return _Clash(*self._pool[[loops.CELL, loops.AGENT, loops.AGENTS_STAMP]].tolist())

    def _report(self, problem: int, who: Accessor, does: str) -> Fault:
        clash = self._clash()
        own = _own(clash.cell, who, int(self._pool[loops.OWN_THREAD]))
        reads = f"{self._name(own)} reads {self.name_cell(clash.cell)}"
        if problem == loops.UNWRITTEN:
            return Fault("uninitialized", f"{reads} before it is written")
        if problem == loops.UNFENCED:
            message = f"{reads} through the async proxy, with no fence.proxy.async since its store"
            return self._fault("proxy-fence", message, clash, "written")
        did = {loops.WAS_WRITTEN: "written", loops.WAS_USED: "used", loops.WAS_UPDATED: "updated"}[problem]
        return self._race(own, clash, does, did)

    def _race(self, own: _Clash, clash: _Clash, does: str, did: str) -> Fault:
        problem = f"{self._name(own)} {does} {self.name_cell(clash.cell)}"
        if clash.agent >= self.ordering.first_mbarrier:
            return self._fault("in-flight", f"{problem} without a wait on the mbarrier of the copy to it", clash, did)
        queue, warp = self.ordering.queue_and_warp(clash.agent)
        if queue != Queue.THREADS and self.ordering.knowledge[:, KNOWN, clash.agent].max() < clash.stamp >> 32:
            return self._fault("in-flight", f"{problem} before {_COMPLETION[queue]}", clash, did)
        barrier = "bar.warp.sync" if own.agent == clash.agent == warp + 1 else "barrier"
        return self._fault("race", f"{problem}, {did} by {self._name(clash)}, with no {barrier} between", clash, did)

    def _fault(self, kind: Kind, message: str, clash: _Clash, did: str) -> Fault:
        return Fault(kind, message).note(f"{did} here by {self._name(clash)}", self.site(unstamp(clash.stamp)[0]))

    def _name(self, clash: _Clash) -> str:
        if clash.agent >= self.ordering.first_mbarrier:
            return "a bulk copy"
        queue, warp = self.ordering.queue_and_warp(clash.agent)
        rank, warp = divmod(warp, self.ordering.warps_per_cta)
        lane = unstamp(clash.stamp)[1]
        name = f"warp {warp}" if lane & WHOLE_WARP else f"thread {warp * 32 + lane}"
        name = f"warpgroup {warp // 4}" if queue == Queue.WGMMA else name
        return f"{name} of cluster rank {rank}" if self.ordering.warps > self.ordering.warps_per_cta else name


def _own(cell: int, who: Accessor, thread: int) -> _Clash:
    return _Clash(cell, who.agent + (thread >> 6), thread & 63)
