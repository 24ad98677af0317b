"""What a launcher works out before a kernel starts: the tensor maps to build, and the conditions to check.

Both are *launch expressions*: text such as `arg3 % 8 == 0`, over the kernel's parameters (`arg0`, …; a pointer is its
address), the user's grid (`grid0` to `grid2`) and integers, with + - * // % min max, comparisons, `and` and `or`.
Nothing overflows, and what is divided is never negative, so they mean the same in Python and in 64-bit C.
"""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import module_of
from tt_opt.ir.attributes import SymbolRef
from tt_opt.ir.core import Value
from tt_opt.ir.types import pointee

ON_HOST = "tt_opt.on_host"  # On a `tt.make_tensor_descriptor` that the launcher builds.
REQUIRES = "tt_opt.requires"  # On a kernel: conditions, to be tested in order.
FALLBACK = "tt_opt.fallback"  # On a kernel: the function to launch if one fails.
PLAIN = "tt_opt.plain"  # On that function.
PERSISTENT = "tt_opt.persistent"
GRID_SIZE = "tt_opt.grid_size"  # On the three parameters of a persistent kernel that receive the user's grid.
CLUSTER = "tt_opt.cluster"  # On a kernel: how many CTAs, each with programs of its own, share their loads.

_INFIX = {arith.AddI: "+", arith.SubI: "-", arith.MulI: "*"}
_DIVISIONS = {arith.DivSI: "//", arith.DivUI: "//", arith.RemSI: "%", arith.RemUI: "%"}
_CALLS = {arith.MinSI: "min", arith.MaxSI: "max"}
_C_OPERATORS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%", ast.And: "&&", ast.Or: "||"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_NAME = re.compile(r"(arg)(\d+)|(grid)([012])")


def launch_expression(value: Value) -> str | None:
    """A scalar that is the same in all programs of a launch, as an expression; None for any other value."""
    op, type = value.op, value.type
    if not (type.is_pointer or (type.is_int and type.bits >= 32)):
        return None
    if op is None:
        kernel = value.block.parent_op
        if not (isinstance(kernel, tt.Func) and kernel.is_public and value.block is kernel.body):
            return None
        is_grid_size = GRID_SIZE in kernel.param_attrs(value.index)
        return f"grid{value.index - len(kernel.params) + 3}" if is_grid_size else f"arg{value.index}"
    if isinstance(op, arith.Constant):
        return str(op.value)
    kind = op.__class__
    if not (kind in _INFIX or kind in _DIVISIONS or kind in _CALLS or kind in _UNCHANGED or kind is tt.AddPtr):
        return None
    parts = [launch_expression(operand) for operand in op.operands]
    if None in parts:
        return None
    if kind in _UNCHANGED:
        return parts[0]
    lhs, rhs = parts
    if kind in _DIVISIONS:
        divisor = rhs if (arith.constant_value(op.operands[1]) or 0) > 0 else f"max({rhs}, 1)"
        return f"(max({lhs}, 0) {_DIVISIONS[kind]} {divisor})"
    if kind is tt.AddPtr:
        return f"({lhs} + {rhs} * {pointee(type).element_bytes})"
    return f"{_CALLS[kind]}({lhs}, {rhs})" if kind in _CALLS else f"({lhs} {_INFIX[kind]} {rhs})"


_UNCHANGED = (arith.ExtSI, arith.TruncI, tt.Bitcast)


def host_tensor_maps(kernel: tt.Func) -> list[tuple[tt.MakeTensorDescriptor, dict[str, Any]]]:
    """In the order of their hidden parameters. Shape and strides are in elements, outermost first."""
    maps = []
    for op in kernel.find(tt.MakeTensorDescriptor):
        if ON_HOST in op.attrs:
            base, *sizes = expressions = [launch_expression(operand) for operand in op.operands]
            if None in expressions:
                raise op.error(f"a descriptor marked {ON_HOST} must be made of the kernel's parameters and constants")
            rank = len(op.shape)
            maps.append((op, {"base": base, "shape": sizes[:rank], "strides": sizes[rank:], "padding": op.padding}))
    return maps


def launch_conditions(kernel: tt.Func) -> list[str]:
    conditions = list(kernel.attrs.get(REQUIRES, ()))
    try:
        for condition in conditions:
            to_c(condition)
    except ValueError as failure:
        raise kernel.error(f"{REQUIRES}: {failure}") from None
    return conditions


def fallback_of(kernel: tt.Func) -> tt.Func | None:
    reference = kernel.attrs.get(FALLBACK)
    if reference is None:
        return None
    plain = module_of(kernel).function(reference.name) if isinstance(reference, SymbolRef) else None
    if plain is None:
        raise kernel.error(f"{FALLBACK} must name a function of this module")
    return plain


def evaluator(expressions: Sequence[str]) -> Callable[[Sequence[Any], Sequence[int]], tuple[int, ...]]:
    """A function from the parameters (as numbers) and the grid (three sizes) to the value of each expression."""
    for expression in expressions:
        to_c(expression)  # Lets nothing through but arithmetic.
    body = _NAME.sub(
        lambda name: f"{name[1] or name[3]}[{int(name[2] or name[4])}]", "".join(f"{e}, " for e in expressions)
    )
    return eval(f"lambda arg, grid: ({body})", {"__builtins__": {}, "min": min, "max": max})


def to_c(expression: str) -> str:
    """For C in which the names are `int64_t`. Raises ValueError if the text is no launch expression."""
    try:
        return _c_text(ast.parse(expression, mode="eval").body)
    except (SyntaxError, KeyError, TypeError):
        raise ValueError(f"'{expression}' is not a launch expression") from None


def _c_text(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=int(number)):
            return f"{int(number)}LL"
        case ast.Name(id=name) if _NAME.fullmatch(name):
            return name
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return f"(-{_c_text(operand)})"
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            return f"({_c_text(left)} {_C_OPERATORS[type(operator)]} {_c_text(right)})"
        case ast.BoolOp(connective, values):
            return "(" + f" {_C_OPERATORS[type(connective)]} ".join(map(_c_text, values)) + ")"
        case ast.Call(ast.Name(id="min" | "max" as name), [left, right], []):
            lhs, rhs = _c_text(left), _c_text(right)
            return f"({lhs} {'<' if name == 'min' else '>'} {rhs} ? {lhs} : {rhs})"
    raise KeyError(node)
