"""Dots by `tcgen05.mma`, copies by `tcgen05.cp`, and the commits that report their end. One thread issues them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tt_opt.analysis.layouts import copying_ctas, layout_of
from tt_opt.analysis.tensor_memory import ROW, address_in, is_tmem, tmem_layout
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.matrix_descriptors import CHUNK_BYTES, MatrixLayout, byte_offset, matrix_layout
from tt_opt.codegen.nvidia.mbarriers import address_of, cta_mask, sharers
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.codegen.nvidia.tmem import AFTER_SYNC, cta_group, set_tokens
from tt_opt.dialects import ttng
from tt_opt.dialects.encodings import NvmmaShared, TensorMemory
from tt_opt.ir import markers, types
from tt_opt.ir.core import Op, Value
from tt_opt.layout.gf2 import all_combinations, powers_of_two

Mma = ttng.TcGen5Mma | ttng.TcGen5MmaScaled

_K_BYTES = 32
_DESCRIPTOR_VERSION = 1 << 46
_SWIZZLE_MODES = {CHUNK_BYTES: 0, 128: 2, 64: 4, 32: 6}
# The instruction's kind, and each type's number in its descriptor.
_KINDS = {
    types.f16: ("f16", 0),
    types.bf16: ("f16", 1),
    types.f32: ("tf32", 2),
    types.i8: ("i8", 1),
    types.f8e4m3: ("f8f6f4", 0),
    types.f8e5m2: ("f8f6f4", 1),
}
_SCALED_FORMATS = {"e4m3": 0, "e5m2": 1, "e2m1": 5}
# By whether the second and the third quarter of the rows differ from the first.
_COPY_SHAPES = {
    (True, True): "128x128b",
    (True, False): "64x128b.warpx2::02_13",
    (False, True): "64x128b.warpx2::01_23",
    (False, False): "32x128b.warpx4",
}
_ACCUMULATORS = {types.f16: 0, types.f32: 1, types.i32: 2}


class _Descriptor:
    """The high word is constant, and the address never carries out of its field, so only the low word is summed."""

    def __init__(self, e: NvidiaEmitter, asm: Statement, buffer: Value, layout: MatrixLayout) -> None:
        fields = layout.fields() | _DESCRIPTOR_VERSION | _SWIZZLE_MODES[layout.swizzle_bytes] << 61
        start = e.binary("lshr", address_of(e, buffer), 4)
        if e.module.num_ctas > 1 or any(markers.CTAS_PER_CLUSTER in function.attrs for function in e.module.functions):
            start = e.binary("and", start, 0x3FFF)  # The upper bits of an address name its CTA.
        self.low, self.high = asm.use("i32", e.add(start, fields & 0xFFFFFFFF)), fields >> 32

    def set(self, register: str, offset_bytes: int) -> str:
        return f"add.s32 low, {self.low}, {offset_bytes // CHUNK_BYTES}; mov.b64 {register}, {{low, {self.high:#x}}};"


class _Operand:
    """A or B, in shared or in tensor memory. K is counted in instructions."""

    def __init__(self, e: NvidiaEmitter, asm: Statement, op: Mma, index: int, extent: int) -> None:
        value = op.operands[index]
        self.type, self.k_dim, self.register = _unpadded(value.type), 1 - index, "ab"[index]
        self.k_size = _K_BYTES // self.type.element_bytes
        self.steps, rest = divmod(self.type.shape[self.k_dim], self.k_size)
        self.is_transposed = False
        if rest or not self.steps:
            raise op.error(f"tcgen05.mma needs K to be a multiple of {self.k_size}")
        if is_tmem(self.type):
            self.address = asm.use("i32", e.scalar(value))
            return
        layout = matrix_layout(self.type, self.k_dim, extent, self.k_size)
        is_packed = isinstance(op, ttng.TcGen5MmaScaled) and (op.a_type, op.b_type)[index] == "e2m1"
        if layout is None or (not layout.is_k_major and (self.type.element.bits == 32 or is_packed)):
            raise op.error(f"tcgen05.mma cannot read operand {'AB'[index]} from {value.type}")
        self.is_transposed, self.descriptor = not layout.is_k_major, _Descriptor(e, asm, value, layout)

    def tmem_offset(self, mn: int, step: int) -> int:
        layout = tmem_layout(self.type)
        return address_in(layout, layout.element((mn, step * self.k_size)))

    def at(self, mn: int, step: int, lines: list[str]) -> str:
        if is_tmem(self.type):
            return f"[{self.address}+{self.tmem_offset(mn, step)}]"
        lines.append(self.descriptor.set(self.register, byte_offset(self.type, self.k_dim, mn, step * self.k_size)))
        return self.register


def _unpadded(type: types.Type) -> types.Type:
    """Padded fp4 has the bytes of an ordinary operand whose K is twice as long."""
    encoding = type.encoding
    if not isinstance(encoding, NvmmaShared) or not encoding.fp4_padded:
        return type
    assert isinstance(type, types.MemDescType)
    dim = 0 if encoding.transposed else type.rank - 1
    shape = tuple(size * 2 if at == dim else size for at, size in enumerate(type.shape))
    return type.replace(shape=shape, encoding=encoding.replace(fp4_padded=False))


def _plain_kind(op: ttng.TcGen5Mma) -> tuple[str, int]:
    a, b, d = (value.type.element for value in op.operands[:3])
    if a not in _KINDS or b not in _KINDS or _KINDS[a][0] != _KINDS[b][0] or d not in _ACCUMULATORS:
        raise op.error(f"tcgen05.mma cannot add products of {a} and {b} to {d}")
    return _KINDS[a][0], _ACCUMULATORS[d] << 4 | _KINDS[a][1] << 7 | _KINDS[b][1] << 10


def _scaled_kind(op: ttng.TcGen5MmaScaled, scales_per_step: int) -> tuple[str, int]:
    formats, is_e8m0 = (op.a_type, op.b_type), op.a_scale.type.element.is_int
    if formats == ("e2m1", "e2m1") and (scales_per_step, is_e8m0) in ((2, True), (4, True), (4, False)):
        kind, numbers = "mxf4" if scales_per_step == 2 else "mxf4nvf4", [1, 1]
    elif all(format in _SCALED_FORMATS for format in formats) and scales_per_step == 1 and is_e8m0:
        kind, numbers = "mxf8f6f4", [_SCALED_FORMATS[format] for format in formats]
    else:
        raise op.error(f"tcgen05.mma has no form for {formats[0]} and {formats[1]} with these scales")
    return f"{kind}.block_scale.scale_vec::{scales_per_step}X", numbers[0] << 7 | numbers[1] << 10 | is_e8m0 << 23


@contextmanager
def _issuing(e: NvidiaEmitter, condition: str, is_paired: bool = False) -> Iterator[None]:
    """Of a pair of CTAs, the even one issues for both."""
    if is_paired:
        condition = e.both(condition, e.has_no_bits(e.cta_rank(), 1))
    with e.only_if(e.leader(condition)):
        yield


@nvidia_lowers(ttng.TcGen5Mma, ttng.TcGen5MmaScaled)
def _mma(e: NvidiaEmitter, op: Mma) -> None:
    if not op.is_async:
        raise op.error("this dot is still synchronous; run --lower-mma, or all of --make-ttgir")
    set_tokens(e, op)
    is_paired = bool(op.attrs.get("two_ctas"))
    if is_paired and markers.COOPERATING not in e.module.attrs:  # It reads the other CTA's operands too.
        e.cluster_barrier()
    with _issuing(e, e.scalar(op.pred), is_paired):
        _multiply(e, op, 1 + is_paired)
        read = [op.a, op.b, *((op.a_scale, op.b_scale) if isinstance(op, ttng.TcGen5MmaScaled) else ())]
        for barrier, condition in zip(op.barriers, op.barrier_preds):
            _commit(e, op, barrier, e.scalar(condition), is_paired, read if op.attrs.get("multicast") else ())


def _multiply(e: NvidiaEmitter, op: Mma, ctas: int) -> None:
    encoding, memory, asm = op.d.type.encoding, tmem_layout(op.d.type), Statement(e)
    assert isinstance(encoding, TensorMemory)
    rows, columns = encoding.block_m, min(encoding.block_n, memory.shape[1])
    if columns > 256 or columns % (8 if rows * ctas == 64 else 16) or memory.shape[0] < rows:
        raise op.error(f"tcgen05.mma has no shape with M = {min(rows, memory.shape[0]) * ctas} and N = {columns}")
    a, b = _Operand(e, asm, op, 0, rows), _Operand(e, asm, op, 1, columns // ctas)
    if a.steps != b.steps:
        raise op.error("an fp4 operand beside an fp8 one must be padded in shared memory (fp4Padded)")
    scaled = op if isinstance(op, ttng.TcGen5MmaScaled) else None
    if scaled and not (is_tmem(scaled.a_scale.type) and is_tmem(scaled.b_scale.type)):
        raise op.error("the scales of tcgen05.mma must be in tensor memory; copy them there with ttng.tmem_copy")
    per_step = scaled.a_scale.type.shape[1] // a.steps if scaled else 0
    kind, bits = _scaled_kind(op, per_step) if isinstance(op, ttng.TcGen5MmaScaled) else _plain_kind(op)
    if kind == "i8" and not e.gpu.has_int8_tcgen05:
        raise op.error(f"tcgen05.mma takes no integers on {e.gpu.arch}; start from TTIR")
    bits |= a.is_transposed << 15 | b.is_transposed << 16 | columns >> 3 << 17 | rows * ctas >> 4 << 24
    scales = [
        (asm.use("i32", e.scalar(s)), tmem_layout(s.type)) for s in ((scaled.a_scale, scaled.b_scale) if scaled else ())
    ]
    d, keeps = asm.use("i32", e.scalar(op.d)), asm.use("i1", e.scalar(op.use_d))
    lines = ["{ .reg .b32 low; .reg .b64 a, b; .reg .pred yes; setp.eq.u32 yes, 0, 0;", AFTER_SYNC]
    for m in range(0, memory.shape[0], rows):
        for n in range(0, memory.shape[1], columns):
            offset = address_in(memory, memory.element((m, n)))
            if is_tmem(a.type) and a.tmem_offset(m, 0) // ROW != offset // ROW:
                raise op.error("operand A must lie in the same rows of tensor memory as the accumulator")
            for step in range(a.steps):
                first = step * per_step  # Of the scales. A column has four; the descriptor says where to start in it.
                operands = [f"[{d}+{offset}]", a.at(m, step, lines), b.at(n, step, lines)]
                operands.append(f"{bits | first % 4 << 29 | first % 4 << 4:#x}")
                for (address, layout), mn in zip(scales, (m, n)):
                    operands.append(f"[{address}+{address_in(layout, layout.element((mn, first)))}]")
                operands.append("yes" if step else keeps)
                lines.append(f"tcgen05.mma.{cta_group(e, op)}.kind::{kind} {', '.join(operands)};")
    asm.emit("\n\t".join(lines) + " }")


def _commit(e: NvidiaEmitter, op: Op, barrier: Value, condition: str, is_paired: bool, read: Sequence[Value]) -> None:
    """It arrives in both CTAs of a pair, and in all that hold a copy of one of the buffers that have been `read`."""
    if sharers(e, barrier):
        raise op.error("the tensor core reports to an mbarrier in each CTA, so they cannot share one")
    asm = Statement(e)
    guard, name = asm.guard(condition), f"tcgen05.commit.{cta_group(e, op)}.mbarrier::arrive::one.shared::cluster"
    operands = asm.at(address_of(e, barrier))
    groups = [copying_ctas(buffer.type) | is_paired for buffer in read if not is_tmem(buffer.type)] or [int(is_paired)]
    if any(groups):
        name, operands = f"{name}.multicast::cluster", f"{operands}, {asm.use('i16', cta_mask(e, *groups))}"
    asm.emit(f"{guard}{name}.b64 {operands};")


@nvidia_lowers(ttng.TcGen5Commit)
def _commit_op(e: NvidiaEmitter, op: ttng.TcGen5Commit) -> None:
    is_paired = op.two_ctas or _works_in_pairs(e, op)
    with _issuing(e, e.scalar(op.pred), is_paired):
        _commit(e, op, op.barrier, "true", is_paired, op.descs)


def _works_in_pairs(e: NvidiaEmitter, op: Op) -> bool:
    """If the CTAs cooperate, what holds for one dot holds for all that the tensor core does."""
    return markers.COOPERATING in e.module.attrs and cta_group(e, op) == "cta_group::2"


@nvidia_lowers(ttng.TmemCopy)
def _copy(e: NvidiaEmitter, op: ttng.TmemCopy) -> None:
    """In pieces of 16 or 32 bytes per row. Quarters of tensor memory that hold copies are written at once."""
    memory, source = tmem_layout(op.dst.type), layout_of(op.src.type)
    rows, chunk = [base for base in memory["row"] if base], [*memory["slot"], *memory["col"][:2]]
    if len(source.shape) != 2 or len(memory["col"]) < 2 or not all((*memory["row"][:5], *chunk)):
        raise op.error("tcgen05.cp needs a buffer that fills 32, 64 or 128 rows, and 16 bytes of each")

    def offset_of(element: int) -> int:
        """In bytes. The source may be a slice of something larger, or this CTA's part of it."""
        return source.offset_span.solve(source.element(memory.coords(element))) * op.src.type.element_bytes

    by_row, size = list(map(offset_of, rows)), op.src.type.element_bytes
    width = by_row[0] & ~CHUNK_BYTES or CHUNK_BYTES  # The widest swizzle moves the second row's first chunk.
    layout = MatrixLayout(True, width, CHUNK_BYTES, by_row[3])
    is_readable = width in _SWIZZLE_MODES and list(map(offset_of, chunk)) == [*powers_of_two(size, CHUNK_BYTES)]
    if not is_readable or by_row != [layout.offset(1 << bit, 0, size) for bit in range(len(rows))]:
        raise op.error(f"tcgen05.cp cannot read {op.src.type}")
    shape, pieces = _COPY_SHAPES[bool(memory["row"][5]), bool(memory["row"][6])], memory["col"][2:]
    if len(rows) == 7 and width > CHUNK_BYTES and pieces and offset_of(pieces[0]) == CHUNK_BYTES:
        shape, pieces = "128x256b", pieces[1:]
    is_paired = _works_in_pairs(e, op)
    with _issuing(e, "true", is_paired):
        asm = Statement(e)
        descriptor, target = _Descriptor(e, asm, op.src, layout), asm.use("i32", e.scalar(op.dst))
        lines = ["{ .reg .b32 low; .reg .b64 a;", AFTER_SYNC]
        for element in all_combinations(pieces):
            lines.append(descriptor.set("a", offset_of(element)))
            lines.append(f"tcgen05.cp.{cta_group(e, op)}.{shape} [{target}+{address_in(memory, element)}], a;")
        asm.emit("\n\t".join(lines) + " }")
        if op.barrier:
            _commit(e, op, op.barrier, "true", is_paired, ())
