"""The ops of MLIR's `llvm` dialect that Triton's front end writes."""

from collections.abc import Iterable

from tt_opt.ir.constraints import I1
from tt_opt.ir.core import Op
from tt_opt.ir.fields import Operand
from tt_opt.ir.traits import OUTSIDE, WRITE, Effect


class Assume(Op):
    name = "llvm.intr.assume"
    syntax = "$condition : type($condition) {attrs}"
    condition = Operand(I1)

    def effects(self) -> Iterable[Effect]:
        return [Effect(WRITE, OUTSIDE)]
