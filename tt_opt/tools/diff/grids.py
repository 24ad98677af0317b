"""A grid as a formula in the kernel's parameters, so that it follows the sizes that are made up."""

import ast
import operator
from collections.abc import Callable, Mapping

from tt_opt.passes.registry import PipelineError
from tt_opt.runtime.arguments import Dim3, grid_xyz

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"cdiv": lambda a, b: -(-a // b), "min": min, "max": max}


class GridFormula:
    def __init__(self, text: str) -> None:
        self._text = text
        try:
            whole = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error("is no formula such as 8,4 or 'cdiv(n, 1024)'") from None
        self._sizes = whole.elts if isinstance(whole, ast.Tuple) else [whole]
        if not 1 <= len(self._sizes) <= 3:
            raise self._error("must have one to three sizes")

    def at(self, numbers: Mapping[str, int]) -> Dim3:
        return grid_xyz([max(self._value(size, numbers), 0) for size in self._sizes])

    def _value(self, node: ast.expr, numbers: Mapping[str, int]) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                if name not in numbers:
                    raise self._error(f"names {name}; the integer parameters are: {', '.join(numbers) or 'none'}")
                return numbers[name]
            case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
                function = _OPERATORS[type(kind)]
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [left, right]) if name in _FUNCTIONS:
                function = _FUNCTIONS[name]
            case _:
                raise self._error("may have only integers, parameters, + - * //, cdiv, min and max")
        try:
            return function(self._value(left, numbers), self._value(right, numbers))
        except ZeroDivisionError:
            return 0

    def _error(self, problem: str) -> PipelineError:
        return PipelineError(f"--grid '{self._text}' {problem}")
