"""Branches between the blocks of a function. Triton writes them for an early `return`."""

from tt_opt.ir.constraints import I1, require_types
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Operand, Operands
from tt_opt.ir.traits import PURE, TERMINATOR


class BranchOp(Op):
    traits = PURE | TERMINATOR
    gives = ()

    def arguments_for(self, successor: int) -> list[Value]:
        """The values passed to `successors[successor]`: the last operand fields hold them, in order."""
        return self.operand_fields[successor - len(self.successors)].values(self)

    def verify(self) -> None:
        for number, block in enumerate(self.successors):
            require_types(self, "arguments", self.arguments_for(number), [value.type for value in block.args])


class Branch(BranchOp):
    name = "cf.br"
    values = Operands()
    successor_count = 1


class CondBranch(BranchOp):
    name = "cf.cond_br"
    condition = Operand(I1)
    true_values = Operands()
    false_values = Operands()
    successor_count = 2
