"""Races between programs in global memory, by the rules of the `check` device."""

from dataclasses import replace

import numpy as np

from tt_opt.dialects import tt
from tt_opt.findings import reports
from tt_opt.findings.ordering import History, Releases
from tt_opt.interp.machine import ExecutionError, Frame, Program
from tt_opt.interp.memory import Buffer, Memory
from tt_opt.interp.numbers import Array
from tt_opt.ir.core import Op
from tt_opt.ptxsim.memory import Buffer as HostBuffer
from tt_opt.ptxsim.memory import GlobalMemory
from tt_opt.ptxsim.ordering import Accessor
from tt_opt.ptxsim.shadow import LOAD, STORE, UPDATE, Conflict, Shadow
from tt_opt.ptxsim.special import coordinates

_VERBS = {LOAD: reports.LOADS, STORE: reports.STORES, UPDATE: reports.UPDATES}
# A program is one agent, whose ops are all in order.
_WHOLE_PROGRAM = Accessor(np.zeros((1, 2, 1), np.int32), np.zeros(1, np.int64), 0, np.ones(1, np.int64), 0)


class Races:
    """Watches the arrays that are mapped by now, by the host's addresses, so that it sees where they overlap."""

    def __init__(self, memory: Memory, grid: tuple[int, int, int], granule_bytes: int) -> None:
        self._host = GlobalMemory([HostBuffer(buffer.name, buffer.array) for buffer in memory.buffers])
        self._shadow, self._grid = Shadow(*self._host.writable, granule_bytes), grid
        self._releases = Releases(self._remembered)
        self._steps: dict[Op, int] = {}
        self._running: dict[Program, History] = {}

    def before(self, frame: Frame, op: Op) -> None:
        """The accesses that follow are this op's."""
        if frame.program not in self._running:
            (x, y, z), (width, height, _) = frame.program.id, self._grid
            self._running[frame.program] = History(x + width * (y + height * z), self._releases)
            frame.program.at_exit.append(lambda: self._forget(frame.program))
        self._frame, self._op = frame, op

    def _remembered(self) -> tuple[Array, Array]:
        programs, _, _, times = self._shadow.remembered().T
        return programs, times

    def _forget(self, program: Program) -> None:
        del self._running[program]

    def load(self, buffer: Buffer, indices: Array, size: int) -> None:
        addresses = _addresses(buffer, indices, size)
        if isinstance(self._op, tt.Load) and self._op.observes_other_programs():
            self._acquire(addresses)
        elif isinstance(self._op, tt.AtomicLoad | tt.AtomicPoll):
            self.update(buffer, indices, size, np.zeros(len(addresses), bool))
        else:
            self._access(LOAD, addresses, size)

    def store(self, buffer: Buffer, indices: Array, values: Array) -> None:
        """This comes before the store."""
        values, size = np.ascontiguousarray(values).ravel(), values.itemsize
        if isinstance(self._op, tt.AtomicStore):
            before = buffer.elements(np.dtype(f"u{size}"))[np.ravel(indices)]
            self.update(buffer, indices, size, before != values.view(before.dtype))
        else:
            self._access(STORE, _addresses(buffer, indices, size), size, values.view(np.uint8))

    def update(self, buffer: Buffer, indices: Array, size: int, changes: Array) -> None:
        addresses, op = _addresses(buffer, indices, size), self._op
        semantics = getattr(op, "sem", "relaxed") if getattr(op, "scope", "gpu") != "cta" else "relaxed"
        if semantics in ("acquire", "acq_rel") and (isinstance(op, tt.AtomicPoll) or any(r.users for r in op.results)):
            self._acquire(addresses)
        if changes.any():
            self._access(UPDATE, addresses[changes], size)
            if semantics in ("release", "acq_rel"):
                self._running[self._frame.program].release(np.unique(addresses[changes]).tolist(), self._shadow.time)

    def _acquire(self, addresses: Array) -> None:
        for address in np.unique(addresses).tolist():
            self._running[self._frame.program].acquire(address)

    def _access(self, kind: int, addresses: Array, size: int, *data: Array) -> None:
        history = self._running[self._frame.program]
        who = replace(_WHOLE_PROGRAM, step=self._steps.setdefault(self._op, len(self._steps)))
        for earlier in self._shadow.access(kind, history.program, who, addresses, size, *data):
            if earlier.owner == history.program or not history.comes_after(earlier.owner, earlier.time):
                raise self._report(kind, earlier)

    def _report(self, kind: int, earlier: Conflict) -> ExecutionError:
        other, does = list(self._steps)[earlier.step], _VERBS[earlier.kind]
        program = coordinates(earlier.owner, self._grid)
        access = f"'{self._op.name}' {_VERBS[kind]} {self._host.name_element(earlier.address)}"
        if program == self._frame.program.id:
            error = self._frame.error(self._op, f"race: {access} twice, with different values")
        else:
            message = f"race: {access}, which program {program} {does}, with no release and acquire between"
            error = self._frame.error(self._op, message)
            error.note(f"program {program} {does} it here", other.loc, other.position)
        own = reports.Event(_VERBS[kind], self._op.loc, self._frame.program.id)
        error.race = reports.race(
            "", own, reports.Event(does, other.loc, program), self._host.element_at(earlier.address)
        )
        return error


def _addresses(buffer: Buffer, indices: Array, size: int) -> Array:
    return np.ravel(indices) * size + buffer.host_start
