"""Building a tensor map on the device, in the program's own part of global scratch memory."""

from tt_opt.analysis.layouts import tma_box
from tt_opt.analysis.scratch import TENSOR_MAP_BYTES
from tt_opt.dialects import arith, tt, ttg, ttng
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.types import IntType, PointerType, Type, i8, i64
from tt_opt.passes.tma.host_descriptors import leave_to_launcher
from tt_opt.targets.gpu import PADDED_FP4

# As `tensormap.replace` numbers them, which is not as the driver does.
_ELEMENT_TYPES = {"f16": 6, "f32": 7, "f64": 9, "bf16": 10, "si32": 3, "i32": 3, "si64": 5, "i64": 5}
_UNSIGNED_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLE_MODES = {0: 0, 32: 1, 64: 2, 128: 3}


def build_for_parameters(descriptors: list[tt.MakeTensorDescriptor]) -> None:
    """After --tma-lowering, for those that now stand for parameters. The launcher builds none for a fallback."""
    leave_to_launcher(descriptors)
    for op in descriptors:
        if markers.ON_HOST not in op.attrs:
            build_on_device(op)


def build_on_device(op: tt.MakeTensorDescriptor) -> None:
    b = Builder.before(op)
    type = op.result.type
    encoding = type.encoding
    if not isinstance(encoding, NvmmaShared):
        raise op.error(f"TMA cannot write the layout {encoding}; expected #ttg.nvmma_shared")
    element_bytes = arith.constant(b, type.element_bytes, i64)
    tensor_map = b(ttg.GlobalScratchAlloc, nbytes=TENSOR_MAP_BYTES, alignment=TENSOR_MAP_BYTES, type=PointerType(i8))
    box, shape = list(tma_box(encoding, type.shape)), op.shape
    if encoding.fp4_padded:  # Such a map counts halves of bytes.
        box[-1], shape = 2 * box[-1], [*shape[:-1], b(arith.AddI, shape[-1], shape[-1])]
    b.create(
        ttng.TensormapCreate,
        tensor_map,
        op.base,
        [arith.constant(b, size) for size in reversed(box)],
        shape[::-1],
        [b(arith.MulI, stride, element_bytes) for stride in op.strides[-2::-1]],
        [arith.constant(b, 1)] * type.rank,
        elem_type=PADDED_FP4 if encoding.fp4_padded else _element_type(type.element),
        interleave_layout=0,
        swizzle_mode=_SWIZZLE_MODES[encoding.swizzling_byte_width],
        fill_mode=int(op.padding == "nan"),
    )
    b.create(ttng.TensormapFenceproxyAcquire, tensor_map)
    op.replace_with(b(ttng.ReinterpretTensorDescriptor, tensor_map, type=type))


def _element_type(element: Type) -> int:
    known = _ELEMENT_TYPES.get(str(element))
    assert known is not None or isinstance(element, IntType) or element.bits == 8, element
    return _UNSIGNED_TYPES[element.element_bytes] if known is None else known
