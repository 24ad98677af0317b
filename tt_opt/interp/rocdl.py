"""The `rocdl` dialect."""

from tt_opt.dialects import rocdl
from tt_opt.interp.machine import evaluates
from tt_opt.ir.core import Op


@evaluates(rocdl.SetPriority, rocdl.SchedBarrier, rocdl.Barrier, rocdl.WaitCount)
def hint(op: Op) -> None:
    """The waves of a program already move as one."""
