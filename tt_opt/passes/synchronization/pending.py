"""Carrying the accesses that nothing has yet ordered through a function, and separating those that conflict.

    local_store %a       pending: write a
    local_load %b        pending: write a, read b
    local_load %a        conflicts with "write a", so a barrier goes before it; pending: read a

This one walk places barriers, the fences before TMA refills a buffer, and the waits for TMA stores. The caller says
what each op does, as a `Conduct`, and what separates two accesses. Each loop is worked through once, from the inside
out, and then counts as one op, so the work grows with the size of the function and not with the depth of its loops.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, Protocol

from tt_opt.analysis.scratch import SIZE
from tt_opt.dialects import cf, scf, tt, ttg
from tt_opt.ir.core import Block, Op, Region
from tt_opt.ir.traits import PURE, READ

EVERYTHING: tuple[int, int] = (0, 1 << 60)


class Pending(Protocol):
    def conflicts_with(self, earlier: object) -> bool: ...

    def in_next_iteration(self, loop: Op) -> "Pending | None":
        """The same access as later iterations see it, or None if it is nothing to them."""


class Access(NamedTuple):
    """Of a range of bytes or columns."""

    kind: str
    memory: str
    start: int = EVERYTHING[0]
    end: int = EVERYTHING[1]
    owner: Hashable = None  # Two accesses with the same owner are, byte for byte, by the same thread.

    def conflicts_with(self, earlier: object) -> bool:
        if not isinstance(earlier, Access) or self.memory != earlier.memory or self.kind == earlier.kind == READ:
            return False
        is_same_thread = self.owner is not None and self.owner == earlier.owner
        return self.start < earlier.end and earlier.start < self.end and not is_same_thread

    def in_next_iteration(self, loop: Op) -> "Access":
        return self


class Conduct(NamedTuple):
    """What an op is to the walk."""

    starts: Sequence[Pending] = ()  # Must not conflict with anything pending.
    leaves: Sequence[Pending] = ()  # Pending afterwards.
    separates: bool = False  # Nothing that was pending before still is.


SEPARATES = Conduct(separates=True)
_State = frozenset[Pending]
_NOTHING: _State = frozenset()
# Stands for whatever came before the loop: it is pending for as long as some path has met no separator.
_BEFORE_LOOP = Access(READ, "before the loop")


class Walk:
    """`separate_before(op)` must insert an op whose own conduct is to separate."""

    def __init__(self, conduct_of: Callable[[Op], Conduct | None], separate_before: Callable[[Op], object]) -> None:
        self._conduct_of, self._separate_before = conduct_of, separate_before
        self._loops: dict[Op, Conduct] = {}
        self._exposed: dict[Pending, None] = {}  # What the current loop may start before its first separator.

    def function(self, function: tt.Func, pending: Iterable[Pending] = ()) -> None:
        order = {block: number for number, block in enumerate(function.region.blocks)}
        entries: dict[Block, _State] = {function.body: frozenset(pending)}
        changed = {function.body}
        while changed:
            block = min(changed, key=order.__getitem__)
            changed.remove(block)
            leaving = self._block(block, entries[block])
            for successor in block.terminator.successors if isinstance(block.terminator, cf.BranchOp) else ():
                # Every cycle has an edge that does not lead forward.
                arriving = leaving if order[successor] > order[block] else _in_next_iteration(leaving, function)
                if successor not in entries or not arriving <= entries[successor]:
                    entries[successor] = arriving | entries.get(successor, _NOTHING)
                    changed.add(successor)

    def loop(self, op: scf.For | scf.While) -> Conduct:
        """A conflict with what came before the loop is thus settled once, before it, and not in every iteration."""
        if op not in self._loops:
            outer, self._exposed = self._exposed, {}
            entering: _State = frozenset([_BEFORE_LOOP])
            _, repeating = self._iteration(op, entering)
            self._exposed = {}
            leaving, _ = self._iteration(op, entering | _in_next_iteration(repeating, op))
            self._loops[op] = Conduct(list(self._exposed), list(leaving - entering), _BEFORE_LOOP not in leaving)
            self._exposed = outer
        return self._loops[op]

    def _iteration(self, op: scf.For | scf.While, pending: _State) -> tuple[_State, _State]:
        """What is pending where the loop may end, and where it goes round."""
        if isinstance(op, scf.While):
            tested = self._region(op.before, pending)
            return tested, self._region(op.after, tested)
        repeating = self._block(op.body, pending)
        return repeating | {_BEFORE_LOOP}, repeating  # It may make no iteration at all.

    def _region(self, region: Region, pending: _State) -> _State:
        return self._block(region.block, pending) if region.blocks else pending

    def _block(self, block: Block, pending: _State) -> _State:
        for op in block:
            if op.traits & PURE and not op.regions and SIZE not in op.attrs:  # Most ops: they touch only registers.
                continue
            conduct = self.loop(op) if op.regions and isinstance(op, scf.For | scf.While) else self._conduct_of(op)
            if conduct:
                pending = self._step(op, conduct, pending)
            if not op.regions:
                continue
            if isinstance(op, scf.If) and not conduct:
                pending = self._region(op.then_region, pending) | self._region(op.else_region, pending)
            elif isinstance(op, ttg.WarpSpecialize):
                ends = [self._region(region, pending) for region in (op.default_region, *op.partitions)]
                pending = _NOTHING if conduct and conduct.separates else _NOTHING.union(*ends)
        return pending

    def _step(self, op: Op, conduct: Conduct, pending: _State) -> _State:
        if any(access.conflicts_with(earlier) for access in conduct.starts for earlier in pending):
            self._separate_before(op)
            pending = _NOTHING
        if _BEFORE_LOOP in pending:
            self._exposed.update(dict.fromkeys(conduct.starts))
        return (_NOTHING if conduct.separates else pending).union(conduct.leaves)


def _in_next_iteration(pending: _State, loop: Op) -> _State:
    return frozenset(later for access in pending if (later := access.in_next_iteration(loop)) is not None)
