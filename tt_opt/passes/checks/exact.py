"""Offsets and addresses as they would be if their 32-bit sums and products had been computed in 64 bits.

Only the linear way to an address counts. A remainder, a bit operation or a cast to an unsigned or narrower type ends
it, so a hash may wrap as it likes.
"""

from collections.abc import Sequence

from tt_opt.dialects import arith, tt
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import Type, i32, i64
from tt_opt.passes.checks.companions import Companions
from tt_opt.passes.cpu.scalars import Scalars

_WRAPPING = arith.AddI | arith.SubI | arith.MulI | arith.ShLI


class Exact(Companions):
    def is_seed(self, op: Op) -> bool:
        return isinstance(op, _WRAPPING) and op.result.type.element is i32

    def followed(self, op: Op) -> Sequence[Value]:
        if isinstance(op, _WRAPPING | arith.ExtSI | arith.Select | tt.AddPtr | tt.Rearrangement):
            return op.operands
        return op.operands if isinstance(op, tt.Bitcast) and op.result.type.element.is_pointer else []

    def type_for(self, type: Type) -> Type:
        return type.with_element(i64) if type.element is i32 else type

    def plain(self, b: Scalars, value: Value) -> Value:
        if value.type.element is not i32:
            return value
        if (number := arith.constant_value(value)) is not None:
            return b.value(number, self.type_for(value.type))
        return b.emit(arith.ExtSI, value, type=self.type_for(value.type))

    def derive(self, b: Scalars, op: Op, result: Value) -> Value:
        operands = [self.of(b, operand) for operand in op.operands]
        if isinstance(op, arith.ExtSI):
            return operands[0]
        return b.rebuild(op, operands, [self.type_for(result.type)]).result

    def suspects(self, pointer: Value) -> list[Op]:
        """The 32-bit products on the way to a pointer, or else the sums."""
        ops = [value.op for value in reachable([pointer], self.sources) if value.op and self.is_seed(value.op)]
        return [op for op in ops if isinstance(op, arith.MulI | arith.ShLI)] or ops
