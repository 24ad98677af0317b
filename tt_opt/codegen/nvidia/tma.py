"""Copies by the tensor memory accelerator, and tensor maps that a kernel makes for itself."""

from collections.abc import Iterator, Sequence
from itertools import product

from tt_opt.analysis.layouts import copying_ctas, layout_of, tma_box
from tt_opt.analysis.scratch import TENSOR_MAP_BYTES
from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.shared import register_groups
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.mbarriers import address_of, cta_mask, is_first_of, require_hopper, sharers, signalled_at
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.codegen.nvidia.ragged_rows import RaggedEdge
from tt_opt.dialects import arith, ttng
from tt_opt.dialects import encodings as enc
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import STORE_GROUP
from tt_opt.ir.types import Shape, Type
from tt_opt.layout.gf2 import redundant_mask
from tt_opt.layout.tiling import shape_per_cta

BlockCopy = ttng.AsyncTmaCopyGlobalToLocal | ttng.TmaBlockStore

_REPORTING = "mbarrier::complete_tx::bytes"
_GATHERED_ROWS = 4
_MAX_PIXELS = 1024
_BOTH_CTAS = "3"

_INTEGERS = ("i32", "ui32", "i64", "ui64")
_REDUCED_TYPES = {
    "add": ("i32", "ui32", "ui64", "f16", "bf16", "f32"),
    **dict.fromkeys(("min", "max"), (*_INTEGERS, "f16", "bf16")),
    **dict.fromkeys(("inc", "dec"), ("ui32",)),
    **dict.fromkeys(("and", "or", "xor"), _INTEGERS),
}


def box_of(op: Op, block: Type) -> Shape:
    """What one instruction moves of a descriptor's block, or of a buffer."""
    encoding = block.encoding
    if isinstance(encoding, enc.SwizzledShared) and encoding.max_phase == 1:
        is_transposed = encoding.order[0] != len(encoding.order) - 1
        encoding = enc.NvmmaShared(0, is_transposed, block.element.bits, cga=encoding.cga)
    # Triton calls a vector transposed, since its innermost dimension is its first.
    if not isinstance(encoding, enc.NvmmaShared) or (encoding.transposed and block.rank > 1):
        raise op.error(f"TMA needs a row-major #ttg.nvmma_shared layout, which {block} does not have")
    return tma_box(encoding, block.shape)


def pixels_and_channels(op: Op, block: Type) -> Shape:
    """What one im2col instruction moves. The hardware walks from pixel to pixel, so it has to take them all."""
    if block.rank != 2 or _share_of(block)[0] != block.shape[0] or block.shape[0] > _MAX_PIXELS:
        raise op.error(f"an im2col copy takes up to {_MAX_PIXELS} pixels, all into one CTA, and so not {block}")
    return block.shape[0], box_of(op, block)[1]


def _share_of(buffer: Type) -> Shape:
    return shape_per_cta(buffer.shape, getattr(buffer.encoding, "cga", ()))


def _starts(e: NvidiaEmitter, op: Op, buffer: Value, coords: Sequence[Value]) -> Values:
    """Where in the tensor this CTA's part of a buffer starts."""
    require_hopper(e, op)
    type, layout = buffer.type, layout_of(buffer.type)
    starts = [e.scalar(coord) for coord in coords]
    for dim in range(-min(type.rank, len(starts)), 0) if any(layout.block) else ():
        starts[dim] = e.add(starts[dim], e.linear([layout.coords(base)[dim] for base in layout.block], e.cta_rank()))
    return starts


def _boxes(e: NvidiaEmitter, op: BlockCopy, buffer: Value, starts: Values) -> Iterator[tuple[int, int, Values]]:
    """For each box of this CTA's part of a buffer: its offset in bytes, its column there, and its coordinates."""
    type, layout = buffer.type, layout_of(buffer.type)
    box = pixels_and_channels(op, type) if getattr(op, "im2col_offsets", None) else box_of(op, type)
    for corner in product(*(range(0, size, step) for size, step in zip(_share_of(type), box))):
        offset = layout.offset_span.solve(layout.element(corner)) * type.element_bytes
        moved = ((0,) * len(starts) + corner)[-len(starts) :]
        *outer, column = (e.add(start, step) for start, step in zip(starts, moved))
        yield offset, corner[-1], [_column(e, op, buffer, op.coords[-1], column), *outer[::-1]]


def _column(e: NvidiaEmitter, op: Op, buffer: Value, given: Value, column: str) -> str:
    """A column as the hardware counts it, which for padded fp4 is in halves of bytes. So did Triton's op before 3.7."""
    if not getattr(buffer.type.encoding, "fp4_padded", False):
        return column
    if op.completion == STORE_GROUP:
        raise op.error("TMA can load padded fp4, but cannot store it")
    return e.times(column, 2) if e.module.release >= (3, 7) else e.binary("sub", e.times(column, 2), e.scalar(given))


def _tensor(e: NvidiaEmitter, asm: Statement, descriptor: Value, coords: Values) -> str:
    return f"[{asm.use('ptr', e.scalar(descriptor))}, {asm.uses('i32', coords)}]"


def _pairing(e: NvidiaEmitter, op: Op, barrier: Value) -> str:
    """The qualifier that lets a copy report to the other CTA of a pair."""
    bits = sharers(e, barrier)
    if bits > 1 or (bits and not e.gpu.has_tcgen05):
        raise op.error("a copy reports to an mbarrier in its own CTA, or from sm_100 on to that of a pair of CTAs")
    return ".cta_group::2" if bits else ""


@nvidia_lowers(ttng.AsyncTmaCopyGlobalToLocal)
def _load(e: NvidiaEmitter, op: ttng.AsyncTmaCopyGlobalToLocal) -> None:
    receivers = copying_ctas(op.dst.type) if op.attrs.get("multicast") else int(markers.MULTICAST in op.attrs)
    acts = e.both(e.leader(e.scalar(op.pred)), is_first_of(e, receivers))
    # On sm_120, a copy that may go to another CTA is a call into the driver.
    barrier, space = signalled_at(e, op.barrier)
    space, pairing = "shared::cluster" if receivers else space, _pairing(e, op, op.barrier)
    starts, address = _starts(e, op, op.dst, op.coords), address_of(e, op.dst)
    for offset, _, coords in _boxes(e, op, op.dst, starts):
        asm = Statement(e)
        hint, policy = e.cache_hint(asm, op.evict)
        hint = pairing + hint
        if receivers:
            mask = _BOTH_CTAS if markers.MULTICAST in op.attrs else cta_mask(e, receivers)
            hint, policy = f".multicast::cluster{hint}", f", {asm.use('i16', mask)}{policy}"
        operands = f"{asm.at(address, offset)}, {_tensor(e, asm, op.desc, coords)}, {asm.at(barrier)}"
        name = f"cp.async.bulk.tensor.{len(coords)}d.{space}.global"
        if op.im2col_offsets:
            shifts = [e.resize(e.spell(shift.type), e.scalar(shift), "i16") for shift in op.im2col_offsets]
            name, operands = f"{name}.im2col", f"{operands}, {asm.uses('i16', shifts[::-1])}"
        asm.emit(f"{asm.guard(acts)}{name}.{_REPORTING}{hint} {operands}{policy};")


def _check_reduction(op: ttng.AsyncTmaReduce) -> None:
    """The type is in the tensor map, so ptxas cannot object, and the GPU would stop at an illegal instruction."""
    element, allowed = str(op.desc.type.element).replace("si", "i"), _REDUCED_TYPES[op.kind]
    if element not in allowed:
        raise op.error(f"TMA has '{op.kind}' for {', '.join(allowed)}, but not for {element}; use a pointer's atomic")


@nvidia_lowers(ttng.AsyncTmaCopyLocalToGlobal, ttng.AsyncTmaReduce)
def _store(e: NvidiaEmitter, op: ttng.AsyncTmaCopyLocalToGlobal | ttng.AsyncTmaReduce) -> None:
    is_first_copy = is_first_of(e, redundant_mask(layout_of(op.src.type).block))
    acts = e.leader(is_first_copy)
    name, kind = ("cp.reduce", f".{op.kind}") if isinstance(op, ttng.AsyncTmaReduce) else ("cp", "")
    if isinstance(op, ttng.AsyncTmaReduce):
        _check_reduction(op)
    starts, address = _starts(e, op, op.src, op.coords), address_of(e, op.src)
    edge = RaggedEdge(e, op, starts[-1], _share_of(op.src.type), box_of(op, op.src.type)[-1])
    for offset, column, coords in _boxes(e, op, op.src, starts):
        asm = Statement(e)
        guard = asm.guard(e.both(acts, edge.spares(column)))
        operands = f"{_tensor(e, asm, op.desc, coords)}, {asm.at(address, offset)}"
        asm.emit(f"{guard}{name}.async.bulk.tensor.{len(coords)}d.global.shared::cta{kind}.bulk_group {operands};")
    e.ptx("cp.async.bulk.commit_group;")
    edge.store_block(starts[:-1], is_first_copy)


@nvidia_lowers(ttng.BoundedDescriptor)
def _bounded(e: NvidiaEmitter, op: ttng.BoundedDescriptor) -> Values:
    return e[op.desc]


@nvidia_lowers(ttng.AsyncTmaStoreWait)
def _store_wait(e: NvidiaEmitter, op: ttng.AsyncTmaStoreWait) -> None:
    require_hopper(e, op)
    if markers.UNTIL_WRITTEN in op.attrs:
        e.ptx(f"cp.async.bulk.wait_group {op.pendings}; fence.proxy.async.global;")
    else:
        e.ptx(f"cp.async.bulk.wait_group.read {op.pendings};")


@nvidia_lowers(ttng.AsyncTmaGather, ttng.AsyncTmaScatter)
def _by_rows(e: NvidiaEmitter, op: ttng.AsyncTmaGather | ttng.AsyncTmaScatter) -> None:
    """An instruction moves four rows, whose numbers one thread must hold."""
    buffer = op.dst if isinstance(op, ttng.AsyncTmaGather) else op.src
    rows, shared, size = e.layout(op.x_offsets.type), layout_of(buffer.type), buffer.type.element_bytes
    if not (e.gpu.has_tma_gather if isinstance(op, ttng.AsyncTmaGather) else e.gpu.has_tcgen05):
        raise op.error(f"{op.name} needs sm_100 or sm_103, not {e.gpu.arch}")
    if any(rows.block) or any(shared.block) or op.attrs.get("multicast") or sharers(e, getattr(op, "barrier", None)):
        raise op.error(f"{op.name} cannot be spread over several CTAs")
    if rows.run_length(0) < _GATHERED_ROWS or any(rows.lane):
        raise op.error("all lanes of a warp must hold the same row numbers, in runs of four")
    width = box_of(op, buffer.type)[-1]
    is_first_copy = e.has_no_bits(e.warp(), redundant_mask(rows.warp, rows.register))
    acts = e.both(is_first_copy, e.one_lane())
    first_rows = e.coordinates(rows, 0)
    numbers = [e.resize(e.spell(op.x_offsets.type), number, "i32", signed=True) for number in e[op.x_offsets]]
    edge = None
    if isinstance(op, ttng.AsyncTmaScatter):
        edge = RaggedEdge(e, op, e.scalar(op.y_offset), buffer.type.shape, width)
    for (registers, _), column in product(register_groups(rows, [1, 2]), range(0, buffer.type.shape[1], width)):
        asm = Statement(e)
        start = e.add(address_of(e, buffer), e.times(first_rows[registers[0]], width * size))
        place = asm.at(start, shared.offset_span.solve(column) * size)
        coords = [
            _column(e, op, buffer, op.y_offset, e.add(e.scalar(op.y_offset), column)),
            *(numbers[index] for index in registers),
        ]
        tensor = _tensor(e, asm, op.desc, coords)
        if isinstance(op, ttng.AsyncTmaGather):
            guard, barrier = asm.guard(e.both(acts, e.scalar(op.pred))), asm.at(address_of(e, op.barrier))
            name = f"cp.async.bulk.tensor.2d.tile::gather4.shared::cta.global.{_REPORTING}"
            asm.emit(f"{guard}{name} {place}, {tensor}, {barrier};")
        elif edge:
            name = "cp.async.bulk.tensor.2d.tile::scatter4.global.shared::cta.bulk_group"
            asm.emit(f"{asm.guard(e.both(acts, edge.spares(column)))}{name} {tensor}, {place};")
    if edge:
        e.ptx("cp.async.bulk.commit_group;")
        edge.store_rows(first_rows, numbers, is_first_copy)


@nvidia_lowers(ttng.TensormapCreate)
def _create_map(e: NvidiaEmitter, op: ttng.TensormapCreate) -> None:
    """The first warp fills the map in, in shared memory, and copies it out."""
    require_hopper(e, op)
    fields = [("global_address", "", GLOBAL_POINTER, e.scalar(op.global_address))]
    for name in ("box_dim", "global_dim", "global_stride", "element_stride"):
        for dim, value in enumerate(getattr(op, name)):
            number = arith.constant_value(value)
            fields.append((name, f"{dim}, ", e.spell(value.type), e.scalar(value) if number is None else str(number)))
    settings = {
        "rank": len(op.box_dim) - 1,
        "elemtype": op.elem_type,
        "interleave_layout": op.interleave_layout,
        "swizzle_mode": op.swizzle_mode,
        "fill_mode": op.fill_mode,
    }
    draft = e.shared_address(op)
    if e.module.find(ttng.AsyncTmaScatter):  # Every warp starts those, and has waited only for its own to read the map.
        e.barrier()
    with e.only_if(e.compare("eq", e.warp(), 0)):
        e.store_shared(e.add(draft, e.times(e.lane(), 4)), 0, 4, ["0"], "true")
        e.warp_barrier()
        asm = Statement(e)
        start, at = f"{asm.guard(e.one_lane())}tensormap.replace.tile", asm.at(draft)
        lines = [f"{start}.{name}.shared::cta.b1024.b32 {at}, {number};" for name, number in settings.items()]
        for name, which, type, setting in fields:
            bits = 32 if type == "i32" else 64
            lines.append(f"{start}.{name}.shared::cta.b1024.b{bits} {at}, {which}{asm.use(type, setting)};")
        asm.emit("\n\t".join(lines))
        e.warp_barrier()
        asm = Statement(e)
        name = "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
        asm.emit(f"{name} [{asm.use(GLOBAL_POINTER, e.scalar(op.desc_ptr))}], {asm.at(draft)}, {TENSOR_MAP_BYTES};")


@nvidia_lowers(ttng.TensormapFenceproxyAcquire)
def _acquire_map(e: NvidiaEmitter, op: ttng.TensormapFenceproxyAcquire) -> None:
    """The commit and the wait keep ptxas from letting a copy overtake the fence."""
    require_hopper(e, op)
    with e.only_if(e.compare("eq", e.warp(), 0)):
        asm = Statement(e)
        fence = f"fence.proxy.tensormap::generic.acquire.gpu [{asm.use(GLOBAL_POINTER, e.scalar(op.desc_ptr))}]"
        asm.emit(f"{fence}, {TENSOR_MAP_BYTES}; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;")
    e.barrier()


@nvidia_lowers(ttng.ReinterpretTensorDescriptor)
def _as_descriptor(e: NvidiaEmitter, op: ttng.ReinterpretTensorDescriptor) -> Values:
    return [e.cast("addrspacecast", GLOBAL_POINTER, e.scalar(op.raw_desc), "ptr")]
