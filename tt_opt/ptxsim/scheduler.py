"""Deciding which threads run next, and noticing when none can.

The threads of a CTA that are at the same step form a strand and execute it together. Strands split at branches and
waits. The one furthest behind runs first, which lets them join again.
"""

from dataclasses import dataclass

import numpy as np

from tt_opt.ptxsim.faults import Fault, name_threads
from tt_opt.ptxsim.flights import check_flights
from tt_opt.ptxsim.machine import Cluster, Cta, Launch
from tt_opt.ptxsim.ordering import KNOWN, Queue
from tt_opt.ptxsim.program import EXIT, Wait
from tt_opt.ptxsim.threads import Threads

_MAX_RESIDENT_CTAS = 1024
_MAX_WAITS_SHOWN = 8


@dataclass
class _Strand:
    threads: Threads
    wait: Wait | None = None
    is_ready: bool = True
    is_spinning: bool = False  # It went round a loop that polls memory, and nothing had changed.


class _Runner:
    """Runs one CTA."""

    def __init__(self, cta: Cta) -> None:
        self.cta = cta
        self.strands = {0: _Strand(cta.live)}
        self.changes_seen = -1

    def advance(self) -> bool:
        """Runs until every strand waits, spins or has exited. Returns whether any got further."""
        for strand in self.strands.values():
            strand.is_ready, strand.is_spinning = True, False
        has_moved = False
        while ready := [pc for pc, strand in self.strands.items() if strand.is_ready]:
            pc = min(ready)
            try:
                moved = self._run(pc, self.strands.pop(pc).threads)
            except Fault as fault:
                fault.site = fault.site or self.cta.launch.program.site(self.cta.pc)
                fault.message = f"in {self.cta}, {fault.message}"
                raise
            except (TypeError, ValueError, LookupError, ArithmeticError) as error:
                site = self.cta.launch.program.site(self.cta.pc)
                raise Fault("unsupported", "this instruction cannot run with these types or operands", site) from error
            if moved:
                has_moved = True
                for strand in self.strands.values():
                    strand.is_ready = not strand.is_spinning
        return has_moved

    def _run(self, pc: int, threads: Threads) -> bool:
        cta, others = self.cta, self.strands
        launch, registers = cta.launch, cta.registers
        steps, stats, start = launch.program.steps, launch.stats, pc
        has_moved = False
        while True:
            cta.pc = pc
            step = steps[pc]
            action = step.action
            if step.only_computes and action and not (others or stats or cta.flights):
                action(cta, threads)
                pc, has_moved = pc + 1, True
                continue
            if others and step.rendezvous and (wait := step.rendezvous(cta, threads)):
                return self._hold(pc, threads, wait, pc) or has_moved
            active = threads if step.guard is None else threads.where(registers[step.guard], step.guard_is_negated)
            if action and active.count:
                if cta.flights:
                    check_flights(cta.flights, cta.ever_flown, step, active, launch.program)
                if wait := action(cta, active):
                    return self._hold(pc, threads, wait, pc + 1) or has_moved
            if stats and step.is_counted:
                stats.instruction(pc, len(threads.warps))
            has_moved = True
            if action or not active.count:
                pc += 1
            else:
                launch.steps += pc - start + 1
                if launch.steps > launch.max_steps:
                    raise Fault("limit", f"{name_threads(threads.ids)}: still running at the limit on steps")
                spins = 0 <= step.target <= pc and self._polls_in_vain()
                if others or spins or active is not threads or step.target == EXIT:
                    self._add(pc + 1, _Strand(threads.without(active)))
                    self._add(step.target, _Strand(active, is_ready=not spins, is_spinning=spins))
                    return True
                pc = start = step.target
            if pc in others:
                self._add(pc, _Strand(threads))
                return True

    def _hold(self, pc: int, threads: Threads, wait: Wait, next_pc: int) -> bool:
        """The threads that need not wait go to `next_pc`. If that is the same step, they try it by themselves first."""
        rest = threads.without(wait.threads)
        if next_pc == pc and rest.count:
            self._run(pc, rest)
        else:
            self._add(next_pc, _Strand(rest))
        self._add(pc, _Strand(wait.threads, wait, is_ready=False))
        return rest.count > 0

    def _add(self, pc: int, strand: _Strand) -> None:
        if not strand.threads.count:
            return
        if pc == EXIT:
            _exit(self.cta, strand.threads)
        elif present := self.strands.get(pc):
            self.strands[pc] = _Strand(Threads(present.threads.mask | strand.threads.mask))
        else:
            self.strands[pc] = strand

    def _polls_in_vain(self) -> bool:
        has_polled, self.cta.has_polled = self.cta.has_polled, False
        if not has_polled:
            return False
        seen, self.changes_seen = self.changes_seen, self.cta.launch.changes
        return seen == self.changes_seen

    def fingerprint(self) -> int:
        places = tuple((pc, strand.threads.mask.tobytes()) for pc, strand in sorted(self.strands.items()))
        return hash((places, b"".join(register.tobytes() for register in self.cta.registers)))


def _exit(cta: Cta, threads: Threads) -> None:
    cta.live = cta.live.without(threads)
    cta.barriers.warps_exited(len(cta.live.warps))
    warps = np.arange(cta.launch.warps_per_cta) + cta.first_warp
    cta.cluster.barrier.has_exited[warps] = cta.live.lane_bits == 0
    if cta.live.count:
        return
    cta.shared.has_exited[cta.rank] = True
    if "tensor_memory" in vars(cta):
        cta.tensor_memory.check_all_freed()
    # The memory goes to another CTA, so nothing but this one's own threads may still be using it.
    ordering = cta.ordering
    matters = np.zeros(ordering.agents, bool)
    matters[1 : 1 + ordering.warps] = matters[ordering.first_mbarrier :] = True
    matters[ordering.agent(Queue.THREADS, warps)] = False
    matters[ordering.agent(Queue.BULK_STORES, warps)] = True
    known = ordering.knowledge[warps, KNOWN].max(0)
    if cta.launch.ctas_per_cluster > 1 or ordering.mbarriers or ordering.issued[matters].any():
        cta.shared.checked.check_quiet(cta.shared.cells_of(cta.rank), known, matters, "the last thread exits")


def run(launch: Launch) -> None:
    """Clusters run one after another. The next starts early only if those before it wait for something."""
    runners: list[_Runner] = []
    states_seen: set[int] = set()
    idle_rounds = 0
    while True:
        changes = launch.changes
        moved = [runner.advance() for runner in runners]
        count, runners = len(runners), [runner for runner in runners if runner.strands]
        launch.is_timing_out = False
        if runners and (launch.changes != changes or len(runners) < count):
            idle_rounds, states_seen = 0, set()
            continue
        spins = any(strand.is_spinning for runner in runners for strand in runner.strands.values())
        if any(moved) and runners and not spins and not idle_rounds:
            continue
        may_start = not runners or (spins and len(runners) < _MAX_RESIDENT_CTAS)
        if may_start and (index := next(launch.unstarted, None)) is not None:
            runners += [_Runner(cta) for cta in Cluster(launch, index).ctas]
            idle_rounds, states_seen = 0, set()
            continue
        if not runners:
            launch.bulk_stores.finish()
            return
        idle_rounds += 1
        launch.is_timing_out = not any(moved)
        if idle_rounds > 4 and (spins or not any(moved)):
            state = hash(tuple(runner.fingerprint() for runner in runners))
            if state in states_seen:
                raise _deadlock(launch, runners)
            states_seen.add(state)


def _deadlock(launch: Launch, runners: list[_Runner]) -> Fault:
    launch.is_timing_out = False
    for runner in runners * 2:  # This takes those whose `try_wait` has given up back to it.
        runner.advance()
    waits = [
        (
            f"in {runner.cta}, {name_threads(strand.threads.ids)}: "
            + (f"waiting for {strand.wait.reason()}" if strand.wait else "polling memory that nothing changes"),
            launch.program.site(pc),
        )
        for runner in runners
        for pc, strand in sorted(runner.strands.items())
    ]
    fault = Fault("deadlock", f"no thread can go on; {waits[0][0]}", waits[0][1])
    fault.notes = waits[1:_MAX_WAITS_SHOWN]
    return fault
