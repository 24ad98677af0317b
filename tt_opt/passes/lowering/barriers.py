"""Putting a barrier wherever one thread may touch what another has touched since the last one."""

from collections.abc import Iterable

from tt_opt.dialects import cf, gpu, scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Region
from tt_opt.passes.lowering.hazards import Access, Hazards
from tt_opt.targets.options import Options

Pending = frozenset[Access]
_NOTHING: Pending = frozenset()


class _WouldInsert(Exception):
    pass


def run(module: Module, options: Options) -> None:
    for function in module.functions:
        if function.region.blocks:
            _Walk(Hazards(function)).function(function)


class _Walk:
    """Carries the accesses that no barrier has yet ordered through the control flow."""

    def __init__(self, hazards: Hazards) -> None:
        self.hazards = hazards
        self.is_trial = False

    def function(self, function: tt.Func) -> None:
        entries: dict[Block, Pending] = {function.body: _NOTHING}
        todo = [function.body]
        while todo:
            block = todo.pop()
            pending = self.block(block, entries[block])
            for successor in block.terminator.successors if isinstance(block.terminator, cf.BranchOp) else ():
                if successor not in entries or not pending <= entries[successor]:
                    entries[successor] = pending | entries.get(successor, _NOTHING)
                    todo.append(successor)

    def block(self, block: Block, pending: Pending) -> Pending:
        for op in block:
            if isinstance(op, gpu.Barrier | ttg.LocalBarrier):
                pending = _NOTHING
            elif isinstance(op, scf.If):
                pending = self.region(op.then_region, pending) | self.region(op.else_region, pending)
            elif isinstance(op, scf.For | scf.While):
                pending = self.loop(op, pending)
            elif isinstance(op, ttg.WarpSpecialize):
                self.step(op, pending)
                for region in (op.default_region, *op.partitions):
                    self.region(region, _NOTHING)
                pending = _NOTHING  # All warps meet at its start and at its end.
            else:
                pending = self.step(op, pending)
        return pending

    def region(self, region: Region, pending: Pending) -> Pending:
        return self.block(region.block, pending) if region.blocks else pending

    def loop(self, op: Op, pending: Pending) -> Pending:
        """A conflict with what came before the loop is settled once, before it, and not in every iteration."""
        if self.is_trial:
            return self.iterate(op.regions, pending)
        inner = self.iterate(op.regions, _NOTHING)
        self.is_trial = True
        try:
            return self.iterate(op.regions, pending) if pending else inner
        except _WouldInsert:
            Builder.before(op).create(ttg.LocalBarrier)
            return inner
        finally:
            self.is_trial = False

    def iterate(self, regions: Iterable[Region], pending: Pending) -> Pending:
        while True:
            seen = current = pending
            for region in regions:
                current = self.region(region, current)
                seen |= current
            if seen == pending:
                return pending
            pending = seen

    def step(self, op: Op, pending: Pending) -> Pending:
        conduct = self.hazards.of(op)
        if conduct is None:
            return pending
        if any(access.conflicts_with(earlier) for access in conduct.starts for earlier in pending):
            if self.is_trial:
                raise _WouldInsert
            Builder.before(op).create(ttg.LocalBarrier)
            pending = _NOTHING
        return frozenset(conduct.leaves) | (_NOTHING if conduct.has_barrier else pending)
