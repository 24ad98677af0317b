"""Elementwise ops that TTIR spells otherwise, and reductions."""

import ast
import re
from collections.abc import Sequence

from tt_opt.dialects import affine, arith, libdevice, math, triton_cpu, tt, vector
from tt_opt.dialects.builtin import UnrealizedConversionCast
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type, f32, f64, i64
from tt_opt.ir.vector_types import MemRefType
from tt_opt.passes.cpu.scalars import Int, Scalars, folded
from tt_opt.passes.triton_cpu.tensors import Rules, resized

_SLEEF_SYMBOL = re.compile(r"Sleef_([a-z0-9]+)[fd]%\(numel\)(?:_u[0-9]+)?")
_ROUNDINGS = {"to_nearest_even": "rtne", "toward_zero": "rtz"}
_INT_COMBINERS: dict[str, type[Op]] = {
    "add": arith.AddI,
    "mul": arith.MulI,
    "minui": arith.MinUI,
    "minsi": arith.MinSI,
    "maxui": arith.MaxUI,
    "maxsi": arith.MaxSI,
    "and": arith.AndI,
    "or": arith.OrI,
    "xor": arith.XOrI,
}
_FLOAT_COMBINERS: dict[str, type[Op]] = {
    "add": arith.AddF,
    "mul": arith.MulF,
    "minnumf": arith.MinNumF,
    "maxnumf": arith.MaxNumF,
    "minimumf": arith.MinimumF,
    "maximumf": arith.MaximumF,
}


def converted(b: Scalars, op: Op, value: Value, type: Type) -> Value:
    """A vector holds pointers as i64."""
    if value.type is type:
        return value
    if value.type.element.is_pointer and type is value.type.with_element(i64):
        return b(tt.PtrToInt, value, type=type)
    if type.element.is_pointer and value.type is type.with_element(i64):
        return b(tt.IntToPtr, value, type=type)
    raise op.error(f"{value.type} cannot be converted to {type}")


def _cast(b: Scalars, op: UnrealizedConversionCast) -> list[Value] | None:
    """In IR from between triton-cpu's passes, these join the ops on tensors to those on vectors."""
    if any(isinstance(result.type, MemRefType) for result in op.results) or len(op.inputs) != len(op.results):
        return None
    return [converted(b, op, value, result.type) for value, result in zip(op.inputs, op.results)]


def _rounded(b: Scalars, op: arith.TruncF) -> list[Value] | None:
    if not op.rounding:
        return None
    if op.rounding not in _ROUNDINGS:
        raise op.error(f"rounding '{op.rounding}' cannot be compiled; {' and '.join(_ROUNDINGS)} can")
    return [b(tt.FpToFp, op.src, rounding=_ROUNDINGS[op.rounding], type=op.result.type)]


def _library_call(b: Scalars, op: Op, name: str) -> list[Value]:
    """Our formulas for these go by libdevice's names. It has none for types narrower than f32."""
    type = op.result.type
    wide, symbol = (f64, f"__nv_{name}") if type.element is f64 else (f32, f"__nv_{name}f")
    is_uniform = type.element.is_float and all(operand.type is type for operand in op.operands)
    if not is_uniform or libdevice.lookup(symbol, [wide] * len(op.operands)) is None:
        raise op.error(f"no math function '{name}' takes these operands")
    operands = [resized(b, operand, wide) for operand in op.operands]
    result = b(tt.ExternElementwise, operands, symbol=symbol, libname="", libpath="", pure=True, type=operands[0].type)
    return [result if result.type is type else b(arith.TruncF, result, type=type)]


def _extern(b: Scalars, op: triton_cpu.ExternElementwise) -> list[Value]:
    found = _SLEEF_SYMBOL.fullmatch(op.symbol)
    return _library_call(b, op, found[1] if found else op.symbol)


def _reduce(b: Scalars, op: vector.Reduction | vector.MultiReduction) -> list[Value]:
    """The order of a sum is ours, as it was in the `tt.reduce` that this was made from."""
    total, element = op.src, op.src.type.element
    combine = (_INT_COMBINERS if element.is_int else _FLOAT_COMBINERS)[op.kind]
    for dim in sorted(set(op.dims), reverse=True):
        reduction = b.create(tt.Reduce, [total], axis=dim)
        body = b.enter(reduction.region, [element] * 2, tt.ReduceReturn)
        [total] = body.finish([body(combine, *body.args)])
    return [b(combine, op.acc, total) if op.acc else total]


def _apply(b: Scalars, op: affine.Apply) -> list[Value]:
    names, [result] = affine.read_map(op, op.map)

    def floor_quotient(x: Int, y: Int) -> Int:
        if not isinstance(divisor := folded(y), int) or divisor <= 0:
            raise op.error("an affine map must divide by a positive constant")
        return b(arith.FloorDivSI, b.value(x, i64), b.value(divisor, i64))

    def evaluate(node: ast.expr) -> Int:
        if isinstance(node, ast.Name):
            return op.operands[names.index(node.id)]
        if isinstance(node, ast.UnaryOp):
            return b.sub(0, evaluate(node.operand))
        if not isinstance(node, ast.BinOp):
            return int(ast.literal_eval(node))
        x, y = evaluate(node.left), evaluate(node.right)
        match node.op:
            case ast.FloorDiv():
                return floor_quotient(x, y)
            case ast.MatMult():  # `ceildiv`
                return b.sub(0, floor_quotient(b.sub(0, x), y))
            case ast.Mod():
                return b.sub(x, b.mul(floor_quotient(x, y), y))
        return {ast.Add: b.add, ast.Sub: b.sub, ast.Mult: b.mul}[type(node.op)](x, y)

    return [b.value(evaluate(result), i64)]


def _wide_product(b: Scalars, op: triton_cpu.MulUIExtended) -> Sequence[Value]:
    return b(arith.MulI, op.lhs, op.rhs), b(tt.MulHiUI, op.lhs, op.rhs)


RULES: Rules = {
    UnrealizedConversionCast: _cast,
    arith.IndexCast: lambda b, op: [resized(b, op.src, op.result.type.element)],
    arith.IndexCastUI: lambda b, op: [resized(b, op.src, op.result.type.element, is_signed=False)],
    arith.TruncF: _rounded,
    affine.Apply: _apply,
    vector.Fma: lambda b, op: [b(math.Fma, *op.operands)],
    vector.Reducing: _reduce,
    triton_cpu.MulUIExtended: _wide_product,
    triton_cpu.MathFunction: lambda b, op: _library_call(b, op, op.name.removeprefix("math.")),
    triton_cpu.ExternElementwise: _extern,
    triton_cpu.Assert: lambda b, op: b.create(tt.Assert, op.condition, message=op.message).results,
}
