"""The elementwise ops that are one LLVM instruction on every target, for scalars and vectors alike."""

from collections.abc import Callable

from tt_opt.codegen.llvm.spelling import overload
from tt_opt.dialects import arith, math, tt
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.types import Type

_BINARY = {
    arith.AddI: "add",
    arith.SubI: "sub",
    arith.MulI: "mul",
    arith.DivSI: "sdiv",
    arith.DivUI: "udiv",
    arith.RemSI: "srem",
    arith.RemUI: "urem",
    arith.AndI: "and",
    arith.OrI: "or",
    arith.XOrI: "xor",
    arith.ShLI: "shl",
    arith.ShRSI: "ashr",
    arith.ShRUI: "lshr",
    arith.AddF: "fadd contract",
    arith.SubF: "fsub contract",
    arith.MulF: "fmul contract",
    arith.DivF: "fdiv",
    tt.PreciseDivF: "fdiv",
    tt.ApproxDivF: "fdiv",
}
_CASTS = {
    arith.ExtSI: "sext",
    arith.ExtUI: "zext",
    arith.TruncI: "trunc",
    arith.ExtF: "fpext",
    arith.TruncF: "fptrunc",
    arith.SIToFP: "sitofp",
    arith.UIToFP: "uitofp",
    arith.FPToSI: "fptosi",
    arith.FPToUI: "fptoui",
    arith.Bitcast: "bitcast",
    tt.Bitcast: "bitcast",
    tt.IntToPtr: "inttoptr",
    tt.PtrToInt: "ptrtoint",
}
_INTRINSICS = {
    arith.MinSI: "smin",
    arith.MinUI: "umin",
    arith.MaxSI: "smax",
    arith.MaxUI: "umax",
    arith.MinNumF: "minnum",
    arith.MaxNumF: "maxnum",
    arith.MinimumF: "minimum",
    arith.MaximumF: "maximum",
    math.AbsI: "abs",
    math.Ctlz: "ctlz",
    math.Cttz: "cttz",
    math.CtPop: "ctpop",
    math.AbsF: "fabs",
    math.Ceil: "ceil",
    math.Floor: "floor",
    math.Trunc: "trunc",
    math.Round: "round",
    math.RoundEven: "roundeven",
    math.Sqrt: "sqrt",
    tt.PreciseSqrt: "sqrt",
    math.CopySign: "copysign",
    math.Fma: "fma",
}
_DEFINED_FOR_ALL_INPUTS = {"abs", "ctlz", "cttz"}  # They take a flag that would make one input poison.


def instruction(op: Op, spell: Callable[[Type], str]) -> str | None:
    """A format string with one `{}` for each operand. `spell` gives the LLVM type that stands for a type of the IR."""
    kind = type(op)
    if kind in _BINARY:
        name = _BINARY[kind].removesuffix(" contract") if markers.EXACT in op.attrs else _BINARY[kind]
        return f"{name} {spell(op.operands[0].type)} {{}}, {{}}"
    types = [spell(operand.type) for operand in op.operands]
    if kind in _CASTS:
        return f"{_CASTS[kind]} {types[0]} {{}} to {spell(op.result.type)}"
    if kind in _INTRINSICS:
        name = _INTRINSICS[kind]
        arguments = [f"{type} {{}}" for type in types]
        if name in _DEFINED_FOR_ALL_INPUTS:
            arguments.append("i1 false")
        return f"call {types[0]} @llvm.{name}.{overload(types[0])}({', '.join(arguments)})"
    if isinstance(op, arith.CmpI | arith.CmpF):
        return f"{'icmp' if kind is arith.CmpI else 'fcmp'} {op.predicate} {types[0]} {{}}, {{}}"
    if kind is arith.Select:
        return "select " + ", ".join(f"{type} {{}}" for type in types)
    if kind is arith.NegF:
        return f"fneg {types[0]} {{}}"
    return None
