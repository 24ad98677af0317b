"""The part of `--accelerate-matmul` for sm_100: a dot becomes a `tcgen05.mma` into a fresh buffer of tensor memory.

    %d, %t0 = ttng.tmem_alloc %c
    %t1 = ttng.tc_gen5_mma %a, %b, %d[%t0], %true, %true
    %r, %t2 = ttng.tmem_load %d[%t1]

That is right wherever the dot stands. The later passes keep the accumulator there, and make the dot asynchronous.
"""

from collections.abc import Sequence

from tt_opt.analysis.tensor_memory import COLUMNS
from tt_opt.dialects import arith, tt, ttng
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.types import TOKEN, f8e4m3, f32, f64, i1
from tt_opt.passes.layouts.blocked import threads_of
from tt_opt.passes.layouts.conversions import convert, unconverted
from tt_opt.passes.layouts.dots import INSTRUCTION_K_BITS, behind_views, share_of, shared_operand
from tt_opt.passes.layouts.shared_layouts import in_shared_memory, nvmma_layout
from tt_opt.passes.tensor_cores.tmem_buffers import (
    MAX_COLUMNS_PER_MMA,
    in_tensor_memory,
    matrix_buffer,
    scales_buffer,
    tensor_for,
)
from tt_opt.targets.gpu import WARPS_PER_GROUP, GpuTarget

_NATIVE_FORMATS = ("e4m3", "e5m2", "e2m1")
_PADDED_ROW_BYTES = 64  # With its padding, a row of fp4 must fill the widest swizzle.


def tcgen05_obstacle(dot: tt.Dot | tt.DotScaled, gpu: GpuTarget) -> str | None:
    shape = share_of(dot.result)
    if len(shape) != 2:
        return "takes no batches"
    if dot.a.type.element is f64:
        return "takes no f64"
    if dot.result.type.element.is_int and not gpu.has_int8_tcgen05:
        return f"takes no integers on {gpu.arch}"
    if threads_of(dot.result.type).warps % WARPS_PER_GROUP:
        return "needs a multiple of 4 warps"
    if shape[0] < 64 or shape[1] < (8 if shape[0] == 64 else 16):
        return "needs a tile of at least 64x8 or 128x16"
    if dot.a.type.shape[1] * dot.a.type.element.bits < INSTRUCTION_K_BITS:
        return "needs 32 bytes along K"
    if max(shape[0], 128) * shape[1] > 128 * COLUMNS:
        return "has no room for this accumulator in tensor memory"
    return None


def block_scaling_obstacle(dot: tt.DotScaled, gpu: GpuTarget) -> str | None:
    formats, scales = (dot.a_elem_type, dot.b_elem_type), (dot.a_scale, dot.b_scale)
    if obstacle := tcgen05_obstacle(dot, gpu):
        return obstacle
    if not all(format in _NATIVE_FORMATS for format in formats) or not (scales[0] and scales[1]):
        return "scales only fp8 and fp4, and both operands"
    rows, columns = share_of(dot.result)
    if rows < 128 or rows * columns == 128 * COLUMNS or dot.c.type.element is not f32:
        return "scales only tiles of at least 128 rows that leave room in tensor memory"
    if not (dot.lhs_k_pack and dot.rhs_k_pack):
        return "takes fp4 only if it is packed along K"
    k = dot.a.type.shape[1] * (2 if formats[0] == "e2m1" else 1)
    groups = {(k // scale.type.shape[1], scale.type.element is f8e4m3) for scale in scales if scale}
    if groups != {(32, False)} and not (formats == ("e2m1", "e2m1") and groups in ({(16, False)}, {(16, True)})):
        return "takes a scale per 32 elements, or for fp4 per 16"
    if formats.count("e2m1") == 1:
        packed = dot.operands[formats.index("e2m1")]
        if k // 2 < _PADDED_ROW_BYTES or isinstance(behind_views(packed).op, tt.DescriptorLoad):
            return "takes fp4 beside fp8 only with K of at least 128, and not from a descriptor"
    return None


def use_tcgen05(dot: tt.Dot) -> None:
    any_order = dot.a.type.element.bits < 32
    extents = min(share_of(dot.result)[0], 128), MAX_COLUMNS_PER_MMA
    operands = [shared_operand(dot, index, extents[index], any_order) for index in (0, 1)]
    _replace(dot, ttng.TcGen5Mma, operands, [])


def use_block_scaling(dot: tt.DotScaled) -> None:
    formats, b, threads = (dot.a_elem_type, dot.b_elem_type), Builder.before(dot), threads_of(dot.result.type)
    operands = []
    for index, (format, extent) in enumerate(zip(formats, (128, MAX_COLUMNS_PER_MMA))):
        operand = dot.operands[index]
        if format != "e2m1":
            operands.append(shared_operand(dot, index, extent, any_order=True))
            continue
        encoding = nvmma_layout(operand.type, (1 - index, index))
        if formats[1 - index] != "e2m1":
            encoding = encoding.replace(swizzling_byte_width=2 * _PADDED_ROW_BYTES, fp4_padded=True)
        operands.append(in_shared_memory(unconverted(operand), encoding))
    scales = [
        in_tensor_memory(b, scale, scales_buffer(scale.type, cga), threads._replace(cga=cga)).result
        for scale in dot.operands[3:]
        for cga in [threads_of(scale.type).cga]
    ]
    _replace(dot, ttng.TcGen5MmaScaled, operands, scales, a_type=formats[0], b_type=formats[1])


def _replace(
    dot: tt.Dot | tt.DotScaled, kind: type[Op], operands: Sequence[Value], scales: Sequence[Value], **attrs: str
) -> None:
    b, threads = Builder.before(dot), threads_of(dot.result.type)
    buffer = matrix_buffer(dot.result.type, threads.cga, is_accumulator=True)
    accumulator, token = in_tensor_memory(b, dot.c, buffer, threads, TOKEN).results
    accumulator.name, always = dot.result.name, arith.constant(b, 1, i1)
    token = b(kind, *operands, accumulator, token, *scales, always, always, type=TOKEN, **attrs)
    load = b.create(ttng.TmemLoad, accumulator, token, types=(tensor_for(buffer, threads), TOKEN))
    dot.remark(f"on tensor cores, by tcgen05.mma{' with block scaling' if scales else ''}, into tensor memory")
    dot.replace_with(convert(b, load.result, dot.result.type.encoding))
