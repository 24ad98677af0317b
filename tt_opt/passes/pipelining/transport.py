"""How the data of a pipelined load travels, and the buffer in which it waits."""

from enum import Enum

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.layouts import layout_of
from tt_opt.dialects import arith, scf, tt, ttg
from tt_opt.dialects.builtin import module_of
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import TERMINATOR
from tt_opt.ir.types import MemDescType, Type
from tt_opt.passes.layouts.blocked import order_of
from tt_opt.passes.layouts.shared_layouts import shared_layout_for
from tt_opt.passes.pipelining.dependences import readers_of
from tt_opt.targets.gpu import DEFAULT_GPU, GpuTarget, gpu_named

DESCRIPTOR_LOADS = (tt.DescriptorLoad, tt.DescriptorGather)
LOADS = (tt.Load, *DESCRIPTOR_LOADS)
CP_ASYNC_MIN_BYTES = 4
CP_ASYNC_MAX_BYTES = 16
_MAX_ELEMENTS_AHEAD = 16  # Per thread, for a load that waits in registers.


class Transport(Enum):
    TMA = "TMA"
    CP_ASYNC = "cp.async"
    STAGED = "registers and shared memory"  # For chips without asynchronous copies.
    REGISTERS = "registers"


def target_of(op: Op) -> GpuTarget:
    return gpu_named(module_of(op).target) or DEFAULT_GPU


def transport_of(load: Op) -> Transport:
    """For a load that `measure_copies` has seen."""
    if not isinstance(load, tt.Load):
        return Transport.TMA
    type = load.result.type
    if not type.is_tensor or type.element.is_pointer or type.element.bits < 8:
        return Transport.REGISTERS
    if (loop := load.parent_op) and markers.IN_REGISTERS in loop.attrs:
        return Transport.REGISTERS
    if (fits_in_registers(type) or markers.LOOKUP in load.attrs) and load.enclosing(ttg.WarpSpecialize):
        return Transport.REGISTERS  # A copy would need barriers, and tie the warp groups together again.
    if target_of(load).has_cp_async:
        is_wide = load.attrs[markers.COPY_WIDTH] * type.element_bytes >= CP_ASYNC_MIN_BYTES
        return Transport.CP_ASYNC if is_wide else Transport.REGISTERS
    is_operand = fills_with_zeros(load) and any(isinstance(user, ttg.LocalAlloc) for user in load.result.users)
    return Transport.STAGED if is_operand else Transport.REGISTERS


def is_too_small_for_slots(load: Op) -> bool:
    type = load.result.type
    return isinstance(load, DESCRIPTOR_LOADS) and type.size_bytes < 128 * module_of(load).num_ctas


def fits_in_registers(type: Type) -> bool:
    return not type.is_tensor or 1 << len(layout_of(type).register) <= _MAX_ELEMENTS_AHEAD


def measure_copies(loads: list[Op]) -> None:
    """Note on each load how many elements a thread can copy at once, so that later passes need not analyse it again."""
    analyses: dict[Op | None, AxisAnalysis] = {}
    for load in loads:
        if isinstance(load, tt.Load) and load.ptr.type.is_tensor and markers.COPY_WIDTH not in load.attrs:
            function = load.enclosing(tt.Func)
            if function not in analyses:
                analyses[function] = AxisAnalysis(
                    function if function and not _is_called(function) else module_of(load)
                )
            type, dim = load.result.type, order_of(load.result.type)[0]
            aligned = analyses[function].vector_width(load.ptr, dim, load.mask)
            load.attrs[markers.COPY_WIDTH] = min(
                aligned, layout_of(type).run_length(dim), CP_ASYNC_MAX_BYTES // type.element_bytes
            )


def _is_called(function: tt.Func) -> bool:
    return any(call.callee == function.sym_name for call in module_of(function).find(tt.Call))


def fills_with_zeros(load: Op) -> bool:
    """Whether masked-off elements have no bit set, which is all that a copy can fill in."""
    if not isinstance(load, tt.Load) or load.other is None or load.mask is None:
        return True
    return repr(arith.constant_value(load.other)) in ("0", "0.0")


def slot_type(load: Op, transport: Transport) -> MemDescType:
    """The buffer for one tile: if the copy can write it, the very one that the tile's user wants."""
    type = load.result.type
    if transport is Transport.TMA:
        return tma_buffer(load.operands[0], type, load)
    for user in load.result.users:
        wanted = user.result.type if isinstance(user, ttg.LocalAlloc) else None
        if wanted and (transport is Transport.STAGED or _can_copy(type, wanted)):
            return MemDescType(type.shape, type.element, wanted.encoding, mutable=True)
    reader = next((user.result.type for user in load.result.users if isinstance(user, ttg.ConvertLayout)), type)
    slot = MemDescType(type.shape, type.element, shared_layout_for(type, reader), mutable=True)
    return slot if _can_copy(type, slot) else slot.replace(encoding=shared_layout_for(type, type))


def _can_copy(source: Type, slot: Type) -> bool:
    return unbroken_run(slot, order_of(source)[0]) * source.element_bytes >= CP_ASYNC_MIN_BYTES


def unbroken_run(buffer: Type, dim: int) -> int:
    """How many neighbours along `dim` stay together, and in order, wherever they lie in a buffer."""
    layout, length = layout_of(buffer), 1
    for position, step in enumerate(layout.steps_along(dim)):
        if layout.offset[position : position + 1] != (step,) or any(
            base & step for base in layout.offset[position + 1 :]
        ):
            break
        length *= 2
    return length


def tma_buffer(descriptor: Value, tile: Type, access: Op) -> MemDescType:
    """The buffer between a descriptor and a tile, which may lack leading dimensions of size 1."""
    encoding = descriptor.type.encoding
    if encoding is None:
        raise access.error("the descriptor has no shared-memory layout; run --optimize-descriptor-encoding first")
    if isinstance(encoding, NvmmaShared):
        encoding = with_rank(encoding, tile.rank)
    return MemDescType(tile.shape, tile.element, encoding, mutable=True)


def with_rank(encoding: NvmmaShared, rank: int) -> NvmmaShared:
    """The same layout with leading dimensions of size 1 added or taken away."""
    return encoding.replace(rank=rank, cga=tuple(((0,) * rank + move)[-rank:] for move in encoding.cga))


def in_place_buffers(load: Op, slot: Type) -> list[Value]:
    """The buffers made of a loaded tile that the slot it arrives in can stand for."""
    if not fills_with_zeros(load):
        return []
    copies = [user.result for user in load.result.users if isinstance(user, ttg.LocalAlloc)]
    return [copy for copy in copies if copy.type.encoding is slot.encoding and _is_only_read(copy)]


def _is_only_read(buffer: Value) -> bool:
    assert isinstance(buffer.type, MemDescType)
    escapes = any(op.traits & TERMINATOR or isinstance(op, scf.For | arith.Select) for op in readers_of(buffer))
    return not buffer.type.mutable and not escapes
