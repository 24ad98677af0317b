"""Math functions and float conversions, as accurate as Triton makes them on the same chip."""

import math as constants
from collections.abc import Callable, Sequence

from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.llvm.spelling import constant
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import arith, libdevice, math, tt
from tt_opt.ir import types
from tt_opt.ir.core import Op

_APPROXIMATE: dict[type[Op], str] = {
    math.Exp2: "ex2.approx.ftz.f32",
    math.Sqrt: "sqrt.approx.ftz.f",
    math.Rsqrt: "rsqrt.approx.ftz.f",
    arith.DivF: "div.full",
    tt.ApproxDivF: "div.approx.f",
}
_IN_LIBDEVICE: dict[type[Op], str] = {
    **{kind: kind.name.removeprefix("math.") for kind in (math.Exp, math.Exp2, math.ExpM1, math.Log, math.Log2)},
    **{kind: kind.name.removeprefix("math.") for kind in (math.Log10, math.Log1p, math.Sin, math.Cos, math.Tan)},
    **{kind: kind.name.removeprefix("math.") for kind in (math.Tanh, math.Erf, math.Atan2, math.Rsqrt)},
    math.PowF: "pow",
    arith.RemF: "fmod",
}
_FP8: dict[types.Type, str] = {types.f8e4m3: "e4m3x2", types.f8e5m2: "e5m2x2"}
_LOG2_E = constant(types.f32.round(constants.log2(constants.e)), types.f32)


def special_elementwise(e: Emitter, op: Op, operands: Sequence[Values]) -> Values | None:
    if isinstance(op, tt.FpToFp | arith.ExtF | arith.TruncF):
        return _convert(e, op, operands[0])
    if isinstance(op, tt.ExternElementwise):
        return list(map(_external(e, op), *operands))
    element = op.result.type.element
    if type(op) not in _IN_LIBDEVICE and (type(op) not in _APPROXIMATE or element is types.f64):
        return None
    if element is types.f64:
        return list(map(_library_call(e, f"__nv_{_IN_LIBDEVICE[type(op)]}", ["double"] * len(operands)), *operands))
    spelling, function = e.spell(element), _single_precision(e, op)
    widened = [[e.cast("fpext", spelling, value, "float") for value in values] for values in operands]
    return [e.cast("fptrunc", "float", result, spelling) for result in map(function, *widened)]


def _single_precision(e: Emitter, op: Op) -> Callable[..., str]:
    def intrinsic(name: str) -> Callable[..., str]:
        return lambda *values: e.call("float", f"@llvm.nvvm.{name}", *(("float", x) for x in values), pure=True)

    if isinstance(op, math.Exp):
        return lambda x: intrinsic("ex2.approx.f32")(e.pure(f"fmul contract float {x}, {_LOG2_E}"))
    if type(op) in _APPROXIMATE:
        return intrinsic(_APPROXIMATE[type(op)])
    return _library_call(e, f"__nv_{_IN_LIBDEVICE[type(op)]}f", ["float"] * len(op.operands))


def _library_call(e: Emitter, symbol: str, parameters: Sequence[str], result: str = "") -> Callable[..., str]:
    result = result or parameters[0]
    e.globals[f"@{symbol}"] = f"declare {result} @{symbol}({', '.join(parameters)})"
    return lambda *values: e.call(result, f"@{symbol}", *zip(parameters, values), pure=True)


def _external(e: Emitter, op: tt.ExternElementwise) -> Callable[..., str]:
    function = libdevice.lookup(op.symbol, [operand.type.element for operand in op.operands])
    if function is None:
        raise op.error(f"'{op.symbol}' is not a libdevice function for these types, and no other library is linked")
    result, wanted = e.spell(libdevice.TYPES[function.result]), e.spell(op.result.type)
    call = _library_call(e, function.symbol, [e.spell(operand.type) for operand in op.operands], result)
    if result != wanted and not (result[0] == wanted[0] == "i"):
        raise op.error(f"'{op.symbol}' returns {libdevice.TYPES[function.result]}, not {op.result.type.element}")
    if wanted == "i1":
        return lambda *values: e.pure(f"icmp ne {result} {call(*values)}, 0")
    return lambda *values: e.resize(result, call(*values), wanted, signed=True)


def _convert(e: Emitter, op: arith.Cast, values: Values) -> Values:
    """`--expand-unsupported-ops` has left only the conversions that the chip has."""
    source, target = op.src.type.element, op.result.type.element
    if target in _FP8:
        return _narrow_to_fp8(e, source, target, values)
    if source in _FP8:
        values, source = _widen_fp8(e, source, values), types.f16
    if op.attrs.get("rounding") == "rtz" and target.bits < source.bits:
        return [_toward_zero(e, source, target, value) for value in values]
    if source.bits == target.bits and source is not target:
        values, source = [e.cast("fpext", e.spell(source), value, "float") for value in values], types.f32
    name = "fpext" if source.bits < target.bits else "fptrunc"
    return [e.cast(name, e.spell(source), value, e.spell(target)) for value in values]


def _toward_zero(e: Emitter, source: types.Type, target: types.Type, value: str) -> str:
    asm = Statement(e)
    code = f"cvt.rz.{target}.{source} {asm.result(e.spell(target))}, {asm.use(e.spell(source), value)};"
    return asm.emit(code, pure=True)[0]


def _widen_fp8(e: Emitter, source: types.Type, values: Values) -> Values:
    words = []
    for word in e.pack("i8", values):
        for half in e.unpack("i16", [word], 2)[: (len(values) + 1) // 2]:
            asm = Statement(e)
            words += asm.emit(f"cvt.rn.f16x2.{_FP8[source]} {asm.result('i32')}, {asm.use('i16', half)};", pure=True)
    return e.unpack("half", words, len(values))


def _narrow_to_fp8(e: Emitter, source: types.Type, target: types.Type, values: Values) -> Values:
    halves = []
    for start in range(0, len(values), 2):
        asm, pair = Statement(e), (values[start : start + 2] * 2)[:2]
        if source is types.f16:
            operands = f"f16x2 {asm.result('i16')}, {asm.use('i32', e.pack('half', pair)[0])}"
        else:
            low, high = (asm.use("float", e.cast("fpext", e.spell(source), value, "float")) for value in pair)
            operands = f"f32 {asm.result('i16')}, {high}, {low}"
        halves += asm.emit(f"cvt.rn.satfinite.{_FP8[target]}.{operands};", pure=True)
    return e.unpack("i8", e.pack("i16", halves), len(values))
