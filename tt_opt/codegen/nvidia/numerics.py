"""Math functions and float conversions, as accurate as Triton makes them on the same chip."""

import math as constants
from collections.abc import Callable, Sequence
from functools import partial

from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.llvm.spelling import constant, quoted
from tt_opt.codegen.nvidia import bit_fields, pairs, soft_caps, trigonometry
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import arith, libdevice, math, tt, ttg
from tt_opt.ir import markers, types
from tt_opt.ir.core import Op, Value
from tt_opt.targets.options import LINKED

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
_ON_INTEGERS = (arith.IntBinary, arith.CmpI, arith.ExtSI, tt.AddPtr)
_POWERS = ("__nv_expf", "__nv_exp2f", "__nv_fast_expf")
_FP8: dict[types.Type, str] = {types.f8e4m3: "e4m3x2", types.f8e5m2: "e5m2x2"}
_FAR_ABOVE_DENORMALS = 2.0**-100
_LOG2_E = constant(types.f32.round(constants.log2(constants.e)), types.f32)


def special_elementwise(e: Emitter, op: Op, operands: Sequence[Values]) -> Values | None:
    if isinstance(op, _ON_INTEGERS) and not isinstance(op, arith.OrI):  # Most ops.
        return None
    if isinstance(op, tt.FpToFp | arith.ExtF | arith.TruncF):
        return _convert(e, op, operands[0])
    if isinstance(op, ttg.Fp4ToFp):
        return bit_fields.widen_fp4(e, op, operands[0])
    if isinstance(op, pairs.Paired):
        return pairs.emit(e, op, operands)
    if isinstance(op, arith.SIToFP | arith.UIToFP | arith.SubF) and (converted := bit_fields.convert(e, op)):
        return converted
    if isinstance(op, arith.SIToFP | arith.UIToFP):
        return _from_small_integers(e, op, operands[0])
    if isinstance(op, arith.SubF) and _negates_an_exponent(op):
        return [e.pure(f"fneg {e.spell(op.result.type)} {value}") for value in operands[1]]
    if isinstance(op, arith.OrI) and any(map(_tests_for_nan, op.operands)):
        return [_either(e, *conditions) for conditions in zip(*operands)]
    if markers.SOFT_CAP in op.attrs and op.result.type.element is types.f32:
        return soft_caps.emit(e, operands[0])
    if isinstance(op, tt.ExternElementwise):
        return list(map(_external(e, op), *operands))
    element = op.result.type.element
    if element is types.f32 and markers.RECIPROCAL in op.attrs:
        return [e.call("float", "@llvm.nvvm.rcp.approx.ftz.f", ("float", x), pure=True) for x in operands[1]]
    if element is types.f32 and markers.SMALL_ANGLES in op.attrs:
        return trigonometry.emit(e, op, operands[0], partial(_single_precision, e))
    if type(op) not in _IN_LIBDEVICE and (type(op) not in _APPROXIMATE or element is types.f64):
        return None
    if element is types.f64:
        return list(map(_library_call(e, f"__nv_{_IN_LIBDEVICE[type(op)]}", ["double"] * len(operands)), *operands))
    spelling, function = e.spell(element), _single_precision(e, op)
    widened = [[e.cast("fpext", spelling, value, "float") for value in values] for values in operands]
    return [e.cast("fptrunc", "float", result, spelling) for result in map(function, *widened)]


def _tests_for_nan(condition: Value) -> bool:
    test = condition.defined_by(arith.CmpF)
    return test is not None and test.lhs is test.rhs


def _either(e: Emitter, first: str, second: str) -> str:
    """LLVM makes two selects of one whose condition is an `or`, though a comparison can take that in for free."""
    asm = Statement(e)
    return asm.emit(f"or.pred {asm.result('i1')}, {asm.use('i1', first)}, {asm.use('i1', second)};", pure=True)[0]


def _negates_an_exponent(op: arith.SubF) -> bool:
    """Triton writes -x as 0 - x. A negation is free, and differs only in the sign of a zero, which no power shows."""
    return arith.constant_value(op.lhs) == 0 and all(
        isinstance(user, math.Exp | math.Exp2) or (isinstance(user, tt.ExternElementwise) and user.symbol in _POWERS)
        for user in op.result.users
    )


def _single_precision(e: Emitter, op: Op) -> Callable[..., str]:
    def intrinsic(name: str) -> Callable[..., str]:
        return lambda *values: e.call("float", f"@llvm.nvvm.{name}", *(("float", x) for x in values), pure=True)

    if isinstance(op, math.Exp):
        power = intrinsic("ex2.approx.ftz.f32" if _absorbs_denormals(op.result) else "ex2.approx.f32")
        return lambda x: power(e.pure(f"fmul contract float {x}, {_LOG2_E}"))
    if name := _APPROXIMATE.get(type(op)):
        # Triton takes these from libdevice, so they flush denormals only if that does.
        return intrinsic(name.replace(".ftz", "") if e.module.attrs.get(markers.REFLECT_FTZ) is False else name)
    return _library_call(e, f"__nv_{_IN_LIBDEVICE[type(op)]}f", ["float"] * len(op.operands))


def _absorbs_denormals(value: Value) -> bool:
    """Whether it is only ever added to numbers that a denormal cannot change, as in a sigmoid."""
    if not all(isinstance(user, arith.AddF) for user in value.users):
        return False
    others = [arith.constant_value(user.operands[1 - index]) for user, index in value.uses()]
    return all(number is not None and abs(number) > _FAR_ABOVE_DENORMALS for number in others)


def _library_call(
    e: Emitter, symbol: str, parameters: Sequence[str], result: str = "", pure: bool = True
) -> Callable[..., str]:
    result = result or parameters[0]
    e.globals[f"@{symbol}"] = f"declare {result} @{quoted(symbol)}({', '.join(parameters)})"
    return lambda *values: e.call(result, f"@{quoted(symbol)}", *zip(parameters, values), pure=pure)


def _external(e: Emitter, op: tt.ExternElementwise) -> Callable[..., str]:
    parameters, wanted = [e.spell(operand.type) for operand in op.operands], e.spell(op.result.type)
    if op.symbol.startswith(LINKED):
        return _library_call(e, op.symbol.removeprefix(LINKED), parameters, wanted, op.pure)
    function = libdevice.lookup(op.symbol, [operand.type.element for operand in op.operands])
    if function is None:
        raise op.error(f"'{op.symbol}' is not a libdevice function for these types, and none of extern_libs defines it")
    result = e.spell(libdevice.TYPES[function.result])
    call = _library_call(e, function.symbol, parameters, result)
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
        # On the way to f32 it does not matter which two share an instruction, so those do that share a word.
        order = list(values) if target is types.f16 else e.word_by_word(values)
        halves = dict(zip(order, _widen_fp8(e, source, order)))
        values, source = [halves[value] for value in values], types.f16
    if op.attrs.get("rounding") == "rtz" and target.bits < source.bits:
        return [_toward_zero(e, source, target, value) for value in values]
    if source.bits == target.bits and source is not target:
        values, source = [e.cast("fpext", e.spell(source), value, "float") for value in values], types.f32
    if (source, target) == (types.bf16, types.f32):
        return [wide for at in range(0, len(values), 2) for wide in _widen_bf16(e, values[at : at + 2])]
    if source is types.f32 and target.bits == 16 and len(values) > 1:
        return pairs.narrow_in_pairs(e, e.spell(target), values)
    name = "fpext" if source.bits < target.bits else "fptrunc"
    return [e.cast(name, e.spell(source), value, e.spell(target)) for value in values]


def _from_small_integers(e: Emitter, op: arith.Cast, values: Values) -> Values | None:
    """Only a conversion from 32 bits to f32 runs at full speed. Quantised weights need one for each element."""
    source, target, is_signed = op.src.type.element, op.result.type.element, isinstance(op, arith.SIToFP)
    if not (8 <= source.bits <= 32 and min(source.bits, target.bits) <= 16 and target.bits <= 32 and len(values) > 1):
        return None
    bounds = e.axis[op.src].bounds
    # Through f32 nothing is rounded twice: what f32 cannot hold exactly is infinite as f16.
    if source.bits > 16 and target is not types.f16 and not (is_signed and max(-bounds.low, bounds.high) <= 1 << 24):
        return None
    floats = []
    for value in values:
        asm, wide = Statement(e), e.resize(e.spell(source), value, "i32", is_signed)
        floats += asm.emit(f"cvt.rn.f32.{'us'[is_signed]}32 {asm.result('float')}, {asm.use('i32', wide)};", pure=True)
    return floats if target is types.f32 else pairs.narrow_in_pairs(e, e.spell(target), floats)


def _widen_bf16(e: Emitter, pair: Values) -> Values:
    """One instruction for each half of a word, where LLVM takes two for the upper."""
    if not (word := e.word_of(pair)):
        return [e.cast("fpext", "bfloat", value, "float") for value in pair]
    halves = e.binary("shl", word, 16), e.binary("and", word, -1 << 16)
    return [e.from_integer("float", half) for half in halves]


def _toward_zero(e: Emitter, source: types.Type, target: types.Type, value: str) -> str:
    asm = Statement(e)
    code = f"cvt.rz.{target}.{source} {asm.result(e.spell(target))}, {asm.use(e.spell(source), value)};"
    return asm.emit(code, pure=True)[0]


def _widen_fp8(e: Emitter, source: types.Type, values: Values) -> Values:
    if not e.gpu.has_fp8:
        return bit_fields.widen_fp8(e, source, values)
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
