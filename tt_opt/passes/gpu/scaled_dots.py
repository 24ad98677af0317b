"""`--decompose-scaled-dots`: where no instruction applies scales, widen and scale the operands before a plain dot."""

from math import nan

from tt_opt.dialects import arith, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Value
from tt_opt.ir.types import FloatType, bf16, f8e4m3, f8e5m2, f16, f32, i16
from tt_opt.passes.gpu.plain_ops import repeat_elements, replacing
from tt_opt.passes.gpu.tcgen05_dots import block_scaling_obstacle
from tt_opt.passes.gpu.to_ttgpuir import target_of
from tt_opt.targets.options import Options

_FORMATS = {"e4m3": f8e4m3, "e5m2": f8e5m2, "bf16": bf16, "fp16": f16}
_NAN_SCALE = 0xFF
_SMALLEST_SCALE_AS_BF16 = 0x40  # 2^-127, a subnormal.


def run(module: Module, options: Options) -> None:
    has_block_scaling = target_of(module, options).has_tcgen05
    for dot in module.find(tt.DotScaled):
        if not has_block_scaling:
            _decompose(dot, "no instruction applies scales")
        elif obstacle := block_scaling_obstacle(dot):
            _decompose(dot, f"tcgen05.mma {obstacle}")


def _decompose(dot: tt.DotScaled, reason: str) -> None:
    formats = (dot.a_elem_type, dot.b_elem_type)
    for format in formats:
        if format not in (*_FORMATS, "e2m1"):
            raise dot.error(f"{format} operands are not supported; use e4m3, e5m2, e2m1, bf16 or fp16")
    wide = f16 if "fp16" in formats else bf16
    dot.remark(f"the operands are widened to {wide} and scaled first: {reason}")
    rank = dot.c.type.rank
    with replacing(dot) as (b, operands, results):
        scales, factors = iter(operands[3:]), []
        for index, (scale, packed_along_k) in enumerate(((dot.a_scale, dot.lhs_k_pack), (dot.b_scale, dot.rhs_k_pack))):
            k_dim, other_dim = rank - 1 - index, rank - 2 + index
            factor = _widened(b, operands[index], formats[index], wide, k_dim if packed_along_k else other_dim)
            if scale is not None:
                factor = _scaled(b, factor, _scale_values(b, next(scales), wide, dot.fast_math), k_dim)
            factors.append(factor)
        results.append(b(tt.Dot, *factors, operands[2]))


def _widened(b: Builder, value: Value, format: str, wide: FloatType, packed_dim: int) -> Value:
    if format == "e2m1":
        shape = tuple(size * 2 if dim == packed_dim else size for dim, size in enumerate(value.type.shape))
        return b(ttg.Fp4ToFp, value, axis=packed_dim, type=wide.with_shape(shape))
    if value.type.element.is_int:
        value = b(tt.Bitcast, value, type=value.type.with_element(_FORMATS[format]))
    return _cast(b, value, wide)


def _cast(b: Builder, value: Value, element: FloatType) -> Value:
    type = value.type.with_element(element)
    if value.type is type:
        return value
    if value.type.element.bits == 8:
        return b(tt.FpToFp, value, type=type)
    return b(arith.TruncF, b(arith.ExtF, value, type=type.with_element(f32)), type=type)


def _scale_values(b: Builder, scale: Value, wide: FloatType, fast_math: bool) -> Value:
    """An e8m0 byte is the exponent field of a bf16, except at both ends of its range."""
    if scale.type.element.is_float:
        return _cast(b, scale, wide)
    type = scale.type.with_element(i16)
    exponent = b(arith.ExtUI, scale, type=type)
    bits = b(arith.ShLI, exponent, arith.constant(b, bf16.mantissa_bits, type))
    bits = b(arith.MaxUI, bits, arith.constant(b, _SMALLEST_SCALE_AS_BF16, type))
    values = b(tt.Bitcast, bits, type=type.with_element(bf16))
    if not fast_math:
        is_nan = b(arith.CmpI, exponent, arith.constant(b, _NAN_SCALE, type), predicate="eq")
        values = b(arith.Select, is_nan, arith.constant(b, nan, values.type), values)
    return _cast(b, values, wide)


def _scaled(b: Builder, factor: Value, scale: Value, k_dim: int) -> Value:
    """Scales have K as their last dimension, also those of B."""
    rank = factor.type.rank
    if k_dim != rank - 1:
        scale = b(tt.Trans, scale, order=(*range(rank - 2), rank - 1, rank - 2))
    return b(arith.MulF, factor, repeat_elements(b, scale, k_dim, factor.type.shape[k_dim] // scale.type.shape[k_dim]))
