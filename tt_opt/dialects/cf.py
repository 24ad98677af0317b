"""Branches between the blocks of a function. Triton writes them for an early `return`."""

from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Operand, Operands
from tt_opt.ir.traits import PURE, TERMINATOR


class BranchOp(Op):
    traits = PURE | TERMINATOR

    def arguments_for(self, successor: int) -> list[Value]:
        """The values passed to `successors[successor]`: the last operand fields hold them, in order."""
        return self.operand_fields[successor - len(self.successors)].values(self)


class Branch(BranchOp):
    name = "cf.br"
    values = Operands()


class CondBranch(BranchOp):
    name = "cf.cond_br"
    condition = Operand()
    true_values = Operands()
    false_values = Operands()
