"""The `llvm` dialect."""

from tt_opt.dialects import llvm
from tt_opt.interp.machine import Frame, executes
from tt_opt.interp.numbers import Array
from tt_opt.ir import markers


class GuardFailed(Exception):
    """The arguments do not suit a specialised kernel, so its fallback must run."""


@executes(llvm.Assume)
def assume(frame: Frame, op: llvm.Assume, condition: Array) -> None:
    if not condition.all():
        if markers.GUARD in op.attrs:
            raise GuardFailed
        raise frame.error(op, "the assumption does not hold", "broken-promise")
