"""One launch: what the native code cannot decide. That is the order between programs, waiting, and every report."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tt_opt.codegen.cpu.statuses import OK
from tt_opt.findings.ordering import History, Releases
from tt_opt.findings.reports import Finding
from tt_opt.findings.sites import ATOMIC, Site
from tt_opt.runtime.check.memory import Pages, Shadow, reserve
from tt_opt.runtime.check.reporter import Reporter
from tt_opt.runtime.check.state import CONFLICT, SETTLED, SIGNAL, STOP, STRAY, Launch, Program
from tt_opt.runtime.check.turns import Turns

_RUN = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4, ctypes.c_int32)
_BATCH = 4096  # Programs between two chances for Ctrl-C.
_ITERATIONS_PER_TURN = 1024  # Of a loop that counts its attempts, and so is never idle.

Reads = dict[int, bytes]  # By address.


@dataclass
class _Running:
    history: History
    iterations: int = 0
    reads: dict[int, Reads] = field(default_factory=dict)  # By loop: what it has found in this iteration.
    releasing: Reads = field(default_factory=dict)  # What memory held before the atomic that is under way.


class Session:
    def __init__(self, launch: Launch, sites: Sequence[Site], reporter: Reporter, arena: Pages, shadow: Shadow) -> None:
        self.launch, self.sites, self.reporter = launch, sites, reporter
        self.finding: Finding | None = None
        self.status = OK
        self._arenas = [arena]  # For the first thread.
        self._releases = Releases(shadow.remembered)
        self._latest: _Running | None = None
        self._waiting: dict[int, tuple[int, Reads]] = {}  # By program: the loop, and what it has found.
        batch = 1 if any(site.role == "loop" for site in sites) else _BATCH
        self.turns = Turns(launch.job.programs, batch, self._new_worker, self._report_deadlock)

    def _new_worker(self) -> Callable[[int, int], None]:
        function, is_first = _RUN(self.launch.job.run), True
        arena = self._arenas.pop() if self._arenas else reserve(self.launch.job.arena_bytes)

        def run(begin: int, end: int) -> None:
            nonlocal is_first
            status = function(ctypes.addressof(self.launch), ctypes.addressof(arena), begin, end, is_first)
            is_first = False
            if status != OK:
                self.status, self.turns.is_stopped = status, True

        return run

    @property
    def _running(self) -> _Running:
        number = self.launch.program.now.program
        if self._latest is None or self._latest.history.program != number:
            self._latest = _Running(History(number, self._releases))
        return self._latest

    def _stop(self, finding: Finding) -> int:
        self.finding = self.finding or finding
        return STOP

    def ask(self, question: int, site: int, address: int, x: int, y: int) -> int:
        now = self.launch.program.now
        if question == STRAY:
            return self._stop(self.reporter.stray(site, now.program, address, root=x))
        if question == CONFLICT:
            if x != now.program and self._running.history.comes_after(program=x, time=y):
                return SETTLED
            return self._stop(self.reporter.race(now.site, now.program, site, x, address))
        if question == SIGNAL:
            self._before_signal(self.sites[site - 1], address, size=x)
        else:
            self._after_signal(now.time)
        return SETTLED

    def _before_signal(self, site: Site, start: int, size: int) -> None:
        running = self._running
        for reads in running.reads.values():
            reads[start] = max(reads.get(start, b""), ctypes.string_at(start, size), key=len)
        if site.kind != ATOMIC and not self._releases.latest:
            return
        for address in range(start, start + size, site.item_bytes):
            if site.acquires:
                running.history.acquire(address)
            if site.releases:
                running.releasing[address] = ctypes.string_at(address, site.item_bytes)

    def _after_signal(self, time: int) -> None:
        """An atomic that changes nothing, such as a poll or a failed attempt at a lock, tells nobody anything."""
        running = self._running
        if changed := _changed(running.releasing):
            running.history.release(changed, time)
        running.releasing = {}

    def fault(self, launch: int, site: int, position: int, mark: int, x: int, y: int) -> int:
        return self._stop(self.reporter.fault(site, self.launch.program.now.program, position, mark, x, y))

    def wait(self, launch: int, loop: int, is_idle: int) -> int:
        """At the end of an iteration. The reads of a program's first one are not known."""
        running = self._running
        reads, running.reads[loop] = running.reads.get(loop), {}
        running.iterations += 1
        if reads is not None and is_idle and not _changed(reads):
            self._waiting[running.history.program] = loop, reads
            self._give_way(running, lambda: bool(_changed(reads)))
            del self._waiting[running.history.program]
        elif running.iterations % _ITERATIONS_PER_TURN == 0:
            self._give_way(running, lambda: True)
        return STOP if self.turns.is_stopped else SETTLED

    def _give_way(self, running: _Running, can_go_on: Callable[[], bool]) -> None:
        saved = Program.from_buffer_copy(self.launch.program)
        self.turns.wait(can_go_on)
        self.launch.program, self._latest = saved, running

    def _report_deadlock(self) -> None:
        self._stop(self.reporter.deadlock(self._waiting, len(self.turns.unstarted)))


def _changed(reads: Reads) -> list[int]:
    return [address for address, held in reads.items() if ctypes.string_at(address, len(held)) != held]
