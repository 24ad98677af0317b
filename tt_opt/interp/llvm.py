"""The `llvm` dialect."""

from tt_opt.dialects import llvm
from tt_opt.interp.machine import Frame, executes
from tt_opt.interp.numbers import Array


@executes(llvm.Assume)
def assume(frame: Frame, op: llvm.Assume, condition: Array) -> None:
    if not condition.all():
        raise frame.error(op, "the assumption does not hold")
