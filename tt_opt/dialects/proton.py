"""The marks of Triton's profiler, which the logs of an instrumented kernel hold. They are never compiled."""

from tt_opt.dialects.tt import Func
from tt_opt.ir.core import Op
from tt_opt.ir.fields import FlagAttr, StrAttr
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import OUTSIDE


class Record(Op):
    """Starts or ends a scope. Those of one name pair up in the order in which they are written."""

    name = "proton.record"
    orders = OUTSIDE
    is_start = FlagAttr("isStart")
    scope = StrAttr("name")
    gives = ()

    def verify(self) -> None:
        function = self.enclosing(Func)
        if function is None:
            raise self.error(f"{self.name} must stand in a function")
        records = [op for op in function.find(Record) if op.scope == self.scope]
        starts, ends = [op for op in records if op.is_start], [op for op in records if not op.is_start]
        if self.is_start:
            if starts.index(self) >= len(ends):
                raise self.error(f"the scope '{self.scope}' is never ended")
            return
        start = starts[ends.index(self)] if ends.index(self) < len(starts) else None
        if start is None or not _leads_to(start, self, records, function):
            raise self.error(f"the scope '{self.scope}' is not started before this end")


def _leads_to(start: Record, end: Record, in_order: list[Record], function: Func) -> bool:
    first, last = (next(block for block in function.region.blocks if op.ancestor_in(block)) for op in (start, end))
    if first is last:
        return in_order.index(start) < in_order.index(end)
    return last in reachable([first], lambda block: block.last.successors if block.last else ())
