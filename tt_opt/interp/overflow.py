"""Finding the integer overflow behind a bad address."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from tt_opt.dialects import arith
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import PURE

_EXACT = {arith.AddI: ("+", operator.add), arith.SubI: ("-", operator.sub), arith.MulI: ("*", operator.mul)}


def find_overflow(address: Value, values: Mapping[Value, Any]) -> tuple[Op, str] | None:
    """An op that wrapped around on the way to `address`, and what happened there."""
    pending, seen = [address], {address}
    while pending:
        op = pending.pop().op
        if op is None or not op.traits & PURE or not all(operand in values for operand in op.operands):
            continue
        if type(op) in _EXACT and 1 < op.result.type.element.bits <= 32:
            sign, function = _EXACT[type(op)]  # type: ignore[index]
            lhs, rhs, result = (np.ravel(values[value]).astype(np.int64) for value in (*op.operands, op.result))
            for i in np.flatnonzero(function(lhs, rhs) != result)[:1]:
                type_name = op.result.type.element
                return op, f"{lhs[i]} {sign} {rhs[i]} overflows {type_name} and gives {result[i]}; widen to i64 first"
        fresh = [operand for operand in op.operands if operand not in seen]
        seen.update(fresh)
        pending += fresh
    return None
