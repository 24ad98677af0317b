"""The `gpu` dialect."""

from tt_opt.dialects import gpu
from tt_opt.interp.machine import evaluates


@evaluates(gpu.Barrier)
def barrier(op: gpu.Barrier) -> None:
    """The threads of a program already move as one."""
