"""Noticing, in the interpreter, that made-up inputs have led to something that the language leaves open."""

from typing import Any

import numpy as np

from tt_opt import interp
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value

_DIVISIONS = arith.DivSI | arith.DivUI | arith.RemSI | arith.RemUI
_SHIFTS = arith.ShLI | arith.ShRSI | arith.ShRUI


class Watch:
    """Of one run. A single element may be one that a mask discards, so only a divisor for all of them ends the run."""

    def __init__(self, module: Module) -> None:
        self.has_met_undefined, self.computed = False, set[Value]()
        ops = list(module.walk())
        divisors = (op.rhs for op in ops if isinstance(op, _DIVISIONS))
        self._divisors = {value for value in divisors if not value.type.is_tensor or value.defined_by(tt.Splat)}
        partial_ops = [op for op in ops if isinstance(op, _SHIFTS | tt.ClampF)]
        self._results = {op.result: op for op in partial_ops}
        self._operands: dict[Value, Any] = {value: None for op in partial_ops for value in op.operands}

    def observe(self, value: Value, contents: Any) -> None:
        self.computed.add(value)
        if value in self._divisors and not np.any(contents):
            error = interp.ExecutionError("this is zero, and an integer is divided by it", value.loc)
            error.kind = "undefined"
            raise error
        if value in self._operands:
            self._operands[value] = contents
        if op := self._results.get(value):
            self.has_met_undefined |= not _is_defined(op, *(self._operands[each] for each in op.operands[1:]))


def _is_defined(op: Op, *limits: Any) -> bool:
    """`limits` are the bounds of a clamp, or the distance of a shift."""
    if isinstance(op, tt.ClampF):
        return bool(np.all(limits[0] <= limits[1]))
    return bool(np.all((limits[0] >= 0) & (limits[0] < op.result.type.element.bits)))
