"""What each op does to shared and tensor memory, as far as the threads of one program must order it with a barrier.

All of it follows from what the op declares: its effects give the bytes, and its traits the threads that touch them.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache

from tt_opt.analysis.layouts import buffer_bytes, layout_of
from tt_opt.analysis.origins import roots_of
from tt_opt.analysis.scratch import OFFSET, SIZE, copy_bits, warps_at
from tt_opt.analysis.shared_access import plan_access
from tt_opt.analysis.tensor_memory import COLUMN_OFFSET, columns_of
from tt_opt.dialects import arith, tt, ttg, ttng
from tt_opt.dialects.ttg import partition_of
from tt_opt.ir import markers, traits
from tt_opt.ir.core import Op, Region, Value
from tt_opt.ir.traits import ALLOCATE, READ, RESET, SHARED, SIGNAL, TMEM, WRITE
from tt_opt.ir.types import SHARED_MEMORY, MemDescType, Type
from tt_opt.passes.synchronization.pending import EVERYTHING, Access, Conduct
from tt_opt.targets.gpu import WARPS_PER_GROUP

_LEADER = "leader"  # The one thread that issues TMA copies and sets up mbarriers.
_PROXY = "proxy"  # A stand-in for the order between a proxy fence and the asynchronous units.
_PLACE_BYTES = 1 << 40  # Until buffers have their offsets, each has a place of its own.
# What each kind of effect counts as. Signals are in order with each other, like reads, but not with a reset.
_COUNTS_AS = {READ: READ, WRITE: WRITE, ALLOCATE: WRITE, SIGNAL: READ, RESET: WRITE}
DATA = (READ, WRITE, ALLOCATE)


class Hazards:
    """An asynchronous op is checked when it is issued, and counts as done, by each thread, at the wait for it."""

    def __init__(self, function: tt.Func) -> None:
        self._roots, self._spans, self._accesses = cache(roots_of), cache(self._find_spans), cache(self._find_accesses)
        self._places: dict[Op, int] = {}
        self._reports = function.find(ttng.AsyncCopyMbarrierArrive)
        self._issued: defaultdict[tuple[Region | None, str | None], list[Op]] = defaultdict(list)
        for op in function.walk():
            if op.completion and op.is_asynchronous() and op.completion != traits.MBARRIER_PHASE:
                self._issued[partition_of(op), op.completion].append(op)

    def of(self, op: Op) -> Conduct:
        if op.is_opaque:
            accesses = [Access(WRITE, SHARED)] if SIZE in op.attrs or any(map(is_shared, op.operands)) else []
            return Conduct(accesses, accesses)
        if SIZE in op.attrs:  # It writes its scratch first, and reads it last.
            span: tuple[int, int] = op.attrs[OFFSET], op.attrs[OFFSET] + op.attrs[SIZE]
            return Conduct([*self.accesses(op, *DATA), Access(WRITE, SHARED, *span)], [Access(READ, SHARED, *span)])
        if op.traits & traits.PURE or op.regions:
            return Conduct()
        if fenced_space(op) == SHARED:
            return Conduct((), [Access(WRITE, _PROXY)])
        accesses = self.accesses(op, *_COUNTS_AS)
        starts = list(accesses)
        if is_async_reader(op):  # Each thread fences only its own writes, so all must have done so.
            starts.append(Access(READ, _PROXY))
        if isinstance(op, ttng.ArriveBarrier) and op.count % warps_at(op):  # The leader arrives for all.
            starts += [Access(WRITE, memory, owner=_LEADER) for memory in (SHARED, TMEM)]
        # A thread that waits for a group knows only of its own share. An mbarrier tells all that wait at it.
        awaited = self._data_of(self._issued[partition_of(op), op.awaits]) if op.awaits else []
        return Conduct(starts, awaited if op.is_asynchronous() else [*accesses, *awaited])

    def accesses(self, op: Op, *kinds: str) -> list[Access]:
        """Those of its effects of these kinds that are on chip. An allocation writes its operand, if it has one."""
        return [access for kind, access in self._accesses(op) if kind in kinds]

    def _find_accesses(self, op: Op) -> list[tuple[str, Access]]:
        found = []
        for kind, space, buffer in op.effects():
            if buffer and kind in _COUNTS_AS and space in (SHARED, TMEM) and (kind != ALLOCATE or op.operands):
                spans = self._spans(buffer) if space == SHARED else self._columns(buffer)
                threads = self._threads(op, kind, buffer)
                found += [(kind, Access(_COUNTS_AS[kind], space, *span, threads)) for span in dict.fromkeys(spans)]
        return found

    def copies_completed(self, wait: Op) -> list[Access]:
        """What `cp.async` may have written by the end of an op, unless that has a fence of its own."""
        issuers = [wait] if wait.awaits == traits.COPY_GROUP else []
        if wait.awaits == traits.MBARRIER_PHASE and not (wait.next and markers.OWN_FENCE in wait.next.attrs):
            barriers = {root for barrier in wait.accessed(SHARED, SIGNAL) for root in self._roots(barrier)}
            issuers = [op for op in self._reports if barriers.intersection(self._roots(op.barrier))]
        return self._data_of(copy for op in issuers for copy in self._issued[partition_of(op), traits.COPY_GROUP])

    def _data_of(self, ops: Iterable[Op]) -> list[Access]:
        return list(dict.fromkeys(access for op in ops for access in self.accesses(op, *DATA)))

    def _threads(self, op: Op, kind: str, buffer: Value) -> Hashable:
        """The owner of an access, or None if any thread may touch any of its bytes."""
        if kind in (SIGNAL, RESET):
            return _LEADER if op.traits & traits.ONE_THREAD else None
        if not op.traits & traits.BY_ELEMENT:
            return None
        tensor = next(value for value in (*op.operands, *op.results) if value.type.is_tensor)
        if not is_shared(buffer):
            # A warp reaches only its own rows of tensor memory, which it shares with no other if there are just four.
            return "warp" if warps_at(op) == WARPS_PER_GROUP else (buffer, tensor.type)
        owner = self._owner(tensor, buffer)
        # Copies into one circular buffer go to different slots, unless a read, and so a barrier, comes between them.
        return tuple(self._roots(buffer)) if op.is_asynchronous() and not owner else owner

    def _columns(self, buffer: Value) -> list[tuple[int, int]]:
        starts = {root: root.op.attrs.get(COLUMN_OFFSET) if root.op else None for root in self._roots(buffer)}
        return [EVERYTHING if at is None else (at, at + columns_of(root.type)) for root, at in starts.items()]

    def _owner(self, tensor: Value, buffer: Value) -> Hashable:
        """Names which thread touches which byte of a buffer, if no two threads touch the same."""
        shares = _shares_of_threads(tensor.type, buffer.type)
        return shares and (tuple(self._roots(buffer)), shares)

    def shared(self, kind: str, values: Iterable[Value]) -> list[Access]:
        spans = [span for value in values if is_shared(value) for span in self._spans(value)]
        return [Access(kind, SHARED, *span) for span in dict.fromkeys(spans)]

    def _find_spans(self, value: Value) -> list[tuple[int, int]]:
        slot = value.defined_by(ttg.MemDescIndex)
        if slot and slot.src.defined_by(ttg.LocalAlloc) and (index := arith.constant_value(slot.index)) is not None:
            ((start, end),) = self._spans(slot.src)
            size = (end - start) // slot.src.type.shape[0]
            return [(start + index * size, start + (index + 1) * size)]
        allocations = [root.defined_by(ttg.LocalAlloc) for root in self._roots(value)]
        return [self._span(op) if op else EVERYTHING for op in allocations]

    def _span(self, op: ttg.LocalAlloc) -> tuple[int, int]:
        start = op.attrs.get(OFFSET, self._places.setdefault(op, len(self._places) * _PLACE_BYTES))
        return start, start + buffer_bytes(op.result.type)


@cache
def _shares_of_threads(tensor: Type, buffer: Type) -> Hashable:
    layout, shared = layout_of(tensor), layout_of(buffer)
    if copy_bits(layout) or layout.shape != shared.shape or layout.block != shared.block:
        return None
    offset_of = shared.offset_span.solve
    if plan_access(layout, offset_of, buffer.element_bytes, matrices=True).kind != "vector":
        return None  # With ldmatrix and stmatrix, lanes touch each other's bytes.
    registers, threads = frozenset(map(offset_of, layout.register)), tuple(map(offset_of, layout.thread))
    return registers, threads, tensor.size, buffer.element_bytes


def is_shared(value: Value) -> bool:
    return isinstance(value.type, MemDescType) and value.type.space is SHARED_MEMORY


def is_async_reader(op: Op) -> bool:
    """Whether TMA or a tensor core reads shared memory for it."""
    return bool(op.traits & traits.ASYNC_PROXY and op.accessed(SHARED, READ))


def fenced_space(op: Op) -> str | None:
    """For a proxy fence: the memory whose accesses it orders."""
    space = traits.GLOBAL if markers.GLOBAL_FENCE in op.attrs else SHARED
    return space if isinstance(op, ttng.FenceAsyncShared) and markers.OWN_FENCE not in op.attrs else None
