"""Evaluating the launch expressions of `analysis.launch_values`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tt_opt.dialects.arith import truncating_divide

Evaluator = Callable[[Sequence[int], Sequence[int]], int]  # From the parameters, as signed numbers, and the grid.

_OPERATIONS: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "eq", "ne", "lt", "le", "gt", "ge")},
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
    "div": truncating_divide,
    "rem": lambda lhs, rhs: lhs - truncating_divide(lhs, rhs) * rhs,
    "ceildiv": lambda lhs, rhs: -(-lhs // rhs),
    "select": lambda condition, if_true, if_false: if_true if condition else if_false,
}


def evaluator(expression: Any) -> Evaluator:
    if isinstance(expression, int):
        return lambda parameters, grid: expression
    name, number, *rest = expression
    if name == "parameter":
        return lambda parameters, grid: parameters[number]
    if name == "grid":
        return lambda parameters, grid: grid[number]
    operation, operands = _OPERATIONS[name], [evaluator(operand) for operand in rest]
    sign, mask = (1 << number - 1) * (number > 1), (1 << number) - 1
    return lambda parameters, grid: (operation(*[f(parameters, grid) for f in operands]) + sign & mask) - sign
