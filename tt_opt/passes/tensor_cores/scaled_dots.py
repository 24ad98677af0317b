"""`--decompose-scaled-dots`: where no instruction applies scales, widen and scale the operands before a plain dot.

    tt.dot_scaled %a scale %s, %b scale %t, %c     =>     tt.dot (widen(%a) * repeat(%s)), (widen(%b) * repeat(%t)), %c

The wide type has the digits of both operands and the range of their scales, and an e8m0 scale is a power of two, so
such a product is exact unless it leaves that range. Triton's own TTGIR for AMD has ops that do the widening and
scaling. They are spelt out here too.
"""

from math import nan

from tt_opt.dialects import amdg, arith, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Slice
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.types import FloatType, Type, bf16, f8e4m3, f8e5m2, f16, f32, i8, i16
from tt_opt.passes.layouts.conversions import convert
from tt_opt.passes.layouts.plain_ops import repeat_elements, replacing
from tt_opt.passes.layouts.propagation import reshaped, transposed
from tt_opt.passes.layouts.to_ttgpuir import target_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tensor_cores.tcgen05_dots import block_scaling_obstacle
from tt_opt.targets.options import Options

_FORMATS = {"e4m3": f8e4m3, "e5m2": f8e5m2, "bf16": bf16, "fp16": f16}
_NAN_SCALE = 0xFF
_SMALLEST_SCALE_AS_BF16 = 0x40  # 2^-127, a subnormal.


@register_pass("decompose-scaled-dots", target="gpu")
def run(module: Module, options: Options) -> None:
    """Widen and scale the operands of a microscaled dot, where no instruction does that."""
    gpu = target_of(module, options)
    for dot in module.find(tt.DotScaled):
        if not gpu.has_tcgen05:
            _decompose(dot, "no instruction applies scales", gpu.shared_bytes)
        elif obstacle := block_scaling_obstacle(dot, gpu):
            _decompose(dot, f"tcgen05.mma {obstacle}", gpu.shared_bytes)
    for upcast in module.find(ttg.UpcastMxfp):
        _spell_out_mxfp(upcast)
    for elementwise in module.find(amdg.ScaledUpcast):
        _spell_out_elementwise(elementwise)


def _decompose(dot: tt.DotScaled, reason: str, room: int) -> None:
    formats = (dot.a_elem_type, dot.b_elem_type)
    _require_formats(dot, *formats)
    wide = _common_type(dot)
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
        total, parts = operands[2], [factors]
        # As tf32 they take twice the room that their author reckoned with, so they may have to take turns.
        if wide is f32 and sum(4 * factor.type.size for factor in factors) > room:
            parts = [[*pair] for pair in zip(_halves(b, factors[0], rank - 1), _halves(b, factors[1], rank - 2))]
        for part in parts:
            total = b(tt.Dot, *part, total, input_precision="tf32" if wide is f32 else None)
        results.append(total)


def _halves(b: Builder, value: Value, dim: int) -> list[Value]:
    shape = value.type.shape
    pairs = b(tt.Reshape, value, type=value.type.with_shape((*shape[:dim], 2, shape[dim] // 2, *shape[dim + 1 :])))
    order = (*range(dim), *range(dim + 1, len(shape) + 1), dim)
    return b.create(tt.Split, b(tt.Trans, pairs, order=order)).results


def _require_formats(op: Op, *formats: str) -> None:
    for format in formats:
        if format not in (*_FORMATS, "e2m1"):
            raise op.error(f"{format} operands are not supported; use e4m3, e5m2, e2m1, bf16 or fp16")


def _common_type(dot: tt.DotScaled) -> FloatType:
    """A bf16 lacks the digits of an f16, and an f16 the range of a scale or a bf16. A tf32 has both."""
    formats = (dot.a_elem_type, dot.b_elem_type)
    if "fp16" not in formats:
        return bf16
    return f32 if dot.a_scale or dot.b_scale or "bf16" in formats else f16


def _spell_out_mxfp(op: ttg.UpcastMxfp) -> None:
    _require_formats(op, op.fp_type)
    b, type, source = Builder.before(op), op.result.type, op.src
    if op.fp_type == "e2m1":
        source = b(ttg.Fp4ToFp, source, axis=op.k_dim, type=type.with_element(bf16))
    elif source.type.element.is_int:
        source = b(tt.Bitcast, source, type=source.type.with_element(_FORMATS[op.fp_type]))
    _replace_by_product(b, op, source, _spread_scales(b, op.scale, type, op.k_dim))


def _spread_scales(b: Builder, scale: Value, type: Type, k_dim: int) -> Value:
    """A scale for each element of `type`, in its layout. Only the few scales move between threads."""
    assert type.encoding is not None and scale.type.encoding is not None
    if k_dim != type.rank - 1:
        order = (*range(type.rank - 2), type.rank - 1, type.rank - 2)
        shape = tuple(scale.type.shape[dim] for dim in order)
        turned = scale.type.with_shape(shape, transposed(scale.type.encoding, scale.type.shape, order))
        scale = b(tt.Trans, scale, order=order, type=turned)
    groups = scale.type.shape[k_dim]
    shape = (*type.shape[:k_dim], groups, type.shape[k_dim] // groups, *type.shape[k_dim + 1 :])
    encoding = reshaped(type.encoding, type.shape, shape)
    thin = b(tt.ExpandDims, convert(b, scale, Slice(k_dim + 1, encoding)), axis=k_dim + 1)
    copies = b(tt.Broadcast, thin, type=scale.type.with_shape(shape, encoding))
    return b(tt.Reshape, copies, type=type.with_element(scale.type.element))


def _spell_out_elementwise(op: amdg.ScaledUpcast) -> None:
    b, source, scale = Builder.before(op), op.src, op.scale
    if isinstance(op, amdg.ScaledUpcastFp4):
        source = b(ttg.Fp4ToFp, source, axis=op.axis, type=op.result.type.with_element(bf16))
    if scale.type.element is bf16:
        bits = b(tt.Bitcast, scale, type=scale.type.with_element(i16))
        bits = b(arith.ShRUI, bits, arith.constant(b, bf16.mantissa_bits, bits.type))
        scale = b(arith.TruncI, bits, type=scale.type.with_element(i8))
    _replace_by_product(b, op, source, scale)


def _replace_by_product(b: Builder, op: Op, values: Value, scales: Value) -> None:
    """In f32, because the product may fit the result's type where the scale alone does not."""
    type = op.result.type
    values, scales = (convert(b, value, type.encoding) for value in (values, scales))
    product = b(arith.MulF, _cast(b, values, f32), _scale_values(b, scales, f32, fast_math=False))
    op.replace_with(_cast(b, product, type.element))


def _widened(b: Builder, value: Value, format: str, wide: FloatType, packed_dim: int) -> Value:
    if format == "e2m1":
        shape = tuple(size * 2 if dim == packed_dim else size for dim, size in enumerate(value.type.shape))
        half = f16 if wide is f16 else bf16
        return _cast(b, b(ttg.Fp4ToFp, value, axis=packed_dim, type=half.with_shape(shape)), wide)
    if value.type.element.is_int:
        value = b(tt.Bitcast, value, type=value.type.with_element(_FORMATS[format]))
    return _cast(b, value, wide)


def _cast(b: Builder, value: Value, element: Type) -> Value:
    type = value.type.with_element(element)
    if value.type is type:
        return value
    if value.type.element.bits == 8:
        return b(tt.FpToFp, value, type=type)
    single = value if value.type.element is f32 else b(arith.ExtF, value, type=type.with_element(f32))
    return single if element is f32 else b(arith.TruncF, single, type=type)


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
