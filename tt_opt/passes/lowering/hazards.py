"""What each op does to memory, as far as the threads of one program must order it with a barrier."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.scratch import OFFSET, SIZE, copy_bits, layout_at, warps_at
from tt_opt.analysis.shared_access import plan_access
from tt_opt.analysis.tensor_memory import COLUMN_OFFSET, WARPS_PER_GROUP, columns_of, is_tmem
from tt_opt.dialects import arith, tt, ttg, ttng
from tt_opt.ir import traits
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import SHARED_MEMORY, MemDescType
from tt_opt.layout.gf2 import Span
from tt_opt.passes.lowering.allocation import buffer_bytes
from tt_opt.passes.lowering.buffers import Roots

READ, WRITE = "read", "write"
_ALL: tuple[int, int] = (0, 1 << 30)
_LEADER = "leader"  # The one thread that issues TMA copies and sets up mbarriers.
_PROXY = "proxy"  # A stand-in for the order between a proxy fence and the asynchronous units.

_TMA_STORES = (ttng.AsyncTmaCopyLocalToGlobal, ttng.AsyncTmaReduce, ttng.AsyncTmaScatter)
_TMA_LOADS = (ttng.AsyncTmaCopyGlobalToLocal, ttng.AsyncTmaGather)


class Access(NamedTuple):
    kind: str
    memory: Any  # traits.SHARED, or the parameter that a global pointer stems from.
    start: int
    end: int
    owner: Any = None  # Two accesses with the same owner are, byte for byte, by the same thread.

    def conflicts_with(self, other: "Access") -> bool:
        if self.memory != other.memory or self.kind == other.kind == READ:
            return False
        return self.start < other.end and other.start < self.end and (self.owner is None or self.owner != other.owner)


class Conduct(NamedTuple):
    starts: Sequence[Access] = ()  # Must not conflict with anything pending.
    leaves: Sequence[Access] = ()  # Pending afterwards.
    has_barrier: bool = False


class Hazards:
    """An asynchronous op is checked when it is issued, and counts as done, by each thread, at the wait for it."""

    def __init__(self, function: tt.Func) -> None:
        self._ops = function.walk()
        self._roots = Roots()
        self._known: dict[Op, Conduct | None] = {}

    def of(self, op: Op) -> Conduct | None:
        if op not in self._known:
            self._known[op] = self._conduct(op)
        return self._known[op]

    def _conduct(self, op: Op) -> Conduct | None:
        if isinstance(op, tt.Call):
            return self._call(op)
        if SIZE in op.attrs:
            span: tuple[int, int] = op.attrs[OFFSET], op.attrs[OFFSET] + op.attrs[SIZE]
            starts = [Access(WRITE, traits.SHARED, *span), *self._global(op)]
            return Conduct(starts, [Access(READ, traits.SHARED, *span)], not isinstance(op, ttng.TensormapCreate))
        if op.traits & traits.PURE:
            return None
        return self._tensor_core(op) or self._asynchronous(op) or self._mbarrier(op) or self._ordinary(op)

    def _call(self, op: tt.Call) -> Conduct:
        accesses = [Access(WRITE, traits.SHARED, *_ALL)] * bool(SIZE in op.attrs or any(map(_is_shared, op.operands)))
        pointers = [value for value in op.operands if value.type.element.is_pointer]
        accesses += [Access(WRITE, root, *_ALL) for value in pointers for root in self._roots[value]]
        return Conduct(accesses, accesses)

    def _ordinary(self, op: Op) -> Conduct:
        if isinstance(op, ttg.LocalLoad):
            accesses = self._shared(READ, [op.src], self._owner(op.result, op.src))
        elif isinstance(op, ttg.LocalStore | ttg.LocalAlloc) and op.src:
            buffer = op.dst if isinstance(op, ttg.LocalStore) else op.result
            accesses = self._shared(WRITE, [buffer], self._owner(op.src, buffer))
        else:
            accesses = self._global(op)
        return Conduct(accesses, accesses)

    def _asynchronous(self, op: Op) -> Conduct | None:
        fenced = Access(READ, _PROXY, *_ALL)
        if isinstance(op, ttg.AsyncCopyGlobalToLocal):
            return Conduct(self._copied(op) + self._global(op))
        if isinstance(op, ttg.AsyncWait):
            return Conduct((), [a for c in self._beside(op, ttg.AsyncCopyGlobalToLocal) for a in self._copied(c)])
        if isinstance(op, ttng.FenceAsyncShared):
            return Conduct((), [fenced._replace(kind=WRITE)])
        if isinstance(op, ttng.WarpGroupDot):
            reads = self._shared(READ, op.operands)
            return Conduct([*reads, fenced], () if op.is_async else reads)
        if isinstance(op, ttng.WarpGroupDotWait):
            dots = self._beside(op, ttng.WarpGroupDot)
            return Conduct((), self._shared(READ, [value for dot in dots if dot.is_async for value in dot.operands]))
        if isinstance(op, _TMA_STORES):
            return Conduct([*self._shared(READ, [op.src]), fenced])
        if isinstance(op, ttng.AsyncTmaStoreWait):
            return Conduct((), self._shared(READ, [store.src for store in self._beside(op, _TMA_STORES)]))
        if isinstance(op, _TMA_LOADS):
            return Conduct(self._shared(WRITE, [op.dst]) + self._shared(READ, [op.barrier], _LEADER))
        return None

    def _tensor_core(self, op: Op) -> Conduct | None:
        """Every thread waits for a dot at its mbarrier, and must have done so before the next is reported there."""
        if isinstance(op, ttng.TmemLoad | ttng.TmemStore | ttng.TmemAlloc) and op.src:
            buffer = op.result if isinstance(op, ttng.TmemAlloc) else op.operands[0]
            tensor, kind = (op.result, READ) if isinstance(op, ttng.TmemLoad) else (op.src, WRITE)
            # A warp reaches only its own rows, which it shares with no other if there are just four.
            owner = "warp" if warps_at(op) == WARPS_PER_GROUP else (buffer, tensor.type)
            accesses = self._tensor_memory(kind, [buffer], owner)
            return Conduct(accesses, accesses)
        if isinstance(op, ttng.TcGen5Commit):
            return Conduct(self._shared(WRITE, [op.barrier], _LEADER))
        if not isinstance(op, ttng.TcGen5Mma | ttng.TcGen5MmaScaled | ttng.TmemCopy):
            return None
        barriers = op.operands[2:] if isinstance(op, ttng.TmemCopy) else op.barriers
        reads = self._shared(READ, [value for value in op.operands if value not in barriers])
        starts = [*reads, *self._shared(WRITE, barriers, _LEADER), *self._tensor_memory(WRITE, op.operands)]
        return Conduct([*starts, Access(READ, _PROXY, *_ALL)])

    def _tensor_memory(self, kind: str, values: Iterable[Value], owner: Any = None) -> list[Access]:
        roots = [root for value in values if is_tmem(value.type) for root in self._roots[value]]
        starts = [root.op.attrs.get(COLUMN_OFFSET) if root.op else None for root in roots]
        spans = [
            _ALL if start is None else (start, start + columns_of(root.type)) for root, start in zip(roots, starts)
        ]
        return [Access(kind, traits.TMEM, start, end, owner) for start, end in spans]

    def _mbarrier(self, op: Op) -> Conduct | None:
        """Arrivals and waits order themselves. Only setting up and taking down count as writes."""
        if not isinstance(op, ttng.BarrierOp):
            return None
        kind = WRITE if isinstance(op, ttng.InitBarrier | ttng.InvalBarrier) else READ
        by_leader = kind == WRITE or isinstance(op, ttng.BarrierExpect)
        accesses = self._shared(kind, [op.barrier], _LEADER if by_leader else None)
        if isinstance(op, ttng.ArriveBarrier) and op.count % warps_at(op):  # The leader arrives for all.
            on_chip = [Access(WRITE, memory, *_ALL, _LEADER) for memory in (traits.SHARED, traits.TMEM)]
            return Conduct([*accesses, *on_chip], accesses)
        return Conduct(accesses, accesses)

    def _beside(self, op: Op, kinds: Any) -> list[Any]:
        """The ops of these kinds that the same warps run."""
        partitions = op.enclosing(ttg.WarpSpecializePartitions)
        block = partitions and next(region.block for region in partitions.regions if op.ancestor_in(region.block))
        return [
            other
            for other in self._ops
            if isinstance(other, kinds)
            and (other.ancestor_in(block) if block else not other.enclosing(ttg.WarpSpecializePartitions))
        ]

    def _copied(self, op: ttg.AsyncCopyGlobalToLocal) -> list[Access]:
        return self._shared(WRITE, [op.dst], self._owner(op.src, op.dst) or tuple(self._roots[op.dst]))

    def _owner(self, tensor: Value, buffer: Value) -> Any:
        """Names which thread touches which byte of a buffer, if no two threads touch the same."""
        layout, shared = layout_of(tensor.type), layout_of(buffer.type)
        if copy_bits(layout) or layout.shape != shared.shape or any(layout.block):
            return None
        offset_of = shared.offset_span.solve
        if plan_access(layout, offset_of, buffer.type.element_bytes, matrices=True).kind != "vector":
            return None  # With ldmatrix and stmatrix, lanes touch each other's bytes.
        registers, threads = frozenset(map(offset_of, layout.register)), tuple(map(offset_of, layout.thread))
        return tuple(self._roots[buffer]), registers, threads, tensor.type.size, buffer.type.element_bytes

    def _shared(self, kind: str, values: Iterable[Value], owner: Any = None) -> list[Access]:
        spans = [span for value in values if _is_shared(value) for span in self._spans(value)]
        return [Access(kind, traits.SHARED, *span, owner) for span in dict.fromkeys(spans)]

    def _spans(self, value: Value) -> list[tuple[int, int]]:
        slot = value.defined_by(ttg.MemDescIndex)
        if slot and slot.src.defined_by(ttg.LocalAlloc) and (index := arith.constant_value(slot.index)) is not None:
            ((start, end),) = self._spans(slot.src)
            size = (end - start) // slot.src.type.shape[0]
            return [(start + index * size, start + (index + 1) * size)]
        allocations = [root.defined_by(ttg.LocalAlloc) for root in self._roots[value]]
        return [
            (op.attrs[OFFSET], op.attrs[OFFSET] + buffer_bytes(op.result.type)) if op else _ALL for op in allocations
        ]

    def _global(self, op: Op) -> list[Access]:
        """A program sees its own stores, whichever thread made them.

        Accesses of one shape and layout are taken to be in place, or apart. Distinct parameters are taken to be apart.
        """
        if not isinstance(op, tt.Load | tt.Store | tt.Atomic | ttg.AsyncCopyGlobalToLocal):
            return []
        pointer = op.operands[0]
        layout = layout_at(op, pointer.type)
        kind = WRITE if isinstance(op, tt.Store | tt.Atomic) else READ
        is_shared_out = kind == READ and Span(layout.register + layout.thread).rank < (
            Span(layout.register + layout.lane).rank + len(layout.warp)
        )
        owner = None if is_shared_out else (layout.shape, layout.thread)
        return [Access(kind, root, *_ALL, owner) for root in self._roots[pointer]]


def _is_shared(value: Value) -> bool:
    return isinstance(value.type, MemDescType) and value.type.space is SHARED_MEMORY
