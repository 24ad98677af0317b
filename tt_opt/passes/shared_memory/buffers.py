"""For how long each allocation of shared or tensor memory is in use."""

from functools import cache
from typing import NamedTuple

from tt_opt.analysis.origins import roots_of
from tt_opt.dialects import cf, scf, tt, ttg
from tt_opt.ir.core import Op
from tt_opt.ir.traits import MBARRIER_PHASE
from tt_opt.ir.types import MemDescType


class Interval(NamedTuple):
    """Positions of ops in program order, both included."""

    first: int
    last: int

    def overlaps(self, other: "Interval") -> bool:
        return self.first <= other.last and other.first <= self.last

    def join(self, other: "Interval") -> "Interval":
        return Interval(min(self.first, other.first), max(self.last, other.last))


class Lifetimes:
    """`of[allocation]` for every allocation in a function, of shared or of tensor memory."""

    def __init__(self, function: tt.Func) -> None:
        self.ops = function.walk()
        self._positions = {op: position for position, op in enumerate(self.ops)}
        self.of: dict[Op, Interval] = {}
        roots = cache(roots_of)
        for op in self.ops:
            for value in (*op.operands, *op.results) if op.allocates else op.operands:
                if isinstance(value.type, MemDescType) and not isinstance(op, ttg.MemDescView):
                    for allocation in (root.op for root in roots(value) if root.op):
                        self._use(allocation, op)

    def extent(self, op: Op) -> Interval:
        last = op
        while blocks := [block for region in last.regions for block in region.blocks if block.last]:
            last = blocks[-1].terminator
        return Interval(self._positions[op], self._positions[last])

    def _use(self, allocation: Op, user: Op) -> None:
        if user is allocation and not user.operands:
            return  # Without a source, it holds nothing yet.
        interval = self._while(allocation, user)
        if not any(isinstance(other, ttg.LocalDealloc) for other in allocation.result.users):
            interval = interval.join(self._while(allocation, self._completion(user)))
        self.of[allocation] = interval.join(self.of.get(allocation, interval))

    def _while(self, allocation: Op, user: Op) -> Interval:
        """A use in a loop that the buffer enters or leaves, or is carried around, lasts for the whole loop."""
        outer = user.ancestor_in(allocation.block)
        is_later = outer is not None and self._positions[outer] >= self._positions[allocation]
        if outer and is_later and not isinstance(outer, scf.Yield | cf.BranchOp):
            return self.extent(outer)
        holder = allocation.parent_op
        assert holder is not None
        while holder.parent_op and not (holder.contains(user) or holder.parent_op.contains(user)):
            holder = holder.parent_op
        beside = user.ancestor_in(holder.block) if holder.parent and not holder.contains(user) else None
        return self.extent(holder).join(self.extent(beside or holder))

    def _completion(self, op: Op) -> Op:
        """An asynchronous op uses its buffers until a wait leaves nothing in flight.

        A copy may be named by an earlier wait. One that ends at an mbarrier has its buffers named by the wait
        there, or freed after it.
        """
        if not op.is_asynchronous() or op.completion == MBARRIER_PHASE:
            return op
        if isinstance(op, ttg.AsyncCopyGlobalToLocal) and (wait := _wait_for(op)):
            return wait
        later = self.ops[self._positions[op] :]
        waits = [wait for wait in later if wait.awaits == op.completion and not wait.groups_left_in_flight()]
        return next((wait for wait in waits if op.ancestor_in(wait.block)), self.ops[-1])


def _wait_for(copy: Op) -> Op | None:
    """The wait of its own block that takes its group's token."""
    commits = [user for user in copy.result.users if isinstance(user, ttg.AsyncCommitGroup)]
    waits = [user for commit in commits for user in commit.result.users if isinstance(user, ttg.AsyncWait)]
    return next((wait for wait in waits if wait.block is copy.block), None)
