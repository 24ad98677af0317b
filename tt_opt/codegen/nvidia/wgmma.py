"""Dots by `wgmma`.

A dot's fence, instructions and commit are one asm statement, so that LLVM cannot move arithmetic in between.
"""

from functools import reduce

from tt_opt.analysis.operand_layouts import needed_layouts
from tt_opt.codegen.gpu.control import carrier_types, from_carriers, to_carriers
from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.shapes import operand_values
from tt_opt.codegen.gpu.shared import register_groups
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.matrix_descriptors import CHUNK_BYTES, byte_offset, matrix_layout
from tt_opt.codegen.nvidia.mma import from_registers, to_registers, type_names
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.codegen.nvidia.warp_groups import pass_turn, take_turn
from tt_opt.dialects import arith, ttng
from tt_opt.dialects import encodings as enc
from tt_opt.ir import markers, types
from tt_opt.layout.gf2 import powers_of_two

_SWIZZLE_MODES = {CHUNK_BYTES: 0, 128: 1, 64: 2, 32: 3}
_ROWS = 64


class _SharedOperand:
    def __init__(self, e: NvidiaEmitter, op: ttng.WarpGroupDot, index: int, mn_size: int, k_size: int) -> None:
        self.type, self.k_dim = op.operands[index].type, 1 - index
        layout = matrix_layout(self.type, self.k_dim, mn_size, k_size)
        if layout is None or not (layout.is_k_major or self.type.element.bits == 16):
            raise op.error(f"wgmma cannot read operand {'AB'[index]} from {self.type}")
        self.is_transposed = int(not layout.is_k_major)
        result = e.layout(op.result.type)
        by_group = [byte_offset(self.type, self.k_dim, result.coords(base)[index], 0) for base in result.warp[2:]]
        start = e.add(*e[op.operands[index]])
        start = e.add(start, e.linear([0, 0, *by_group], e.warp()) if any(by_group) else 0)
        # The high word is constant, and the address never carries out of its field, so only the low word is summed.
        fields = layout.fields() | _SWIZZLE_MODES[layout.swizzle_bytes] << 62
        self.low = e.add(e.binary("and", e.binary("lshr", start, 4), 0x3FFF), fields & 0xFFFFFFFF)
        self.high = fields >> 32

    def set_descriptor(self, register: str, low: str, mn: int, k: int) -> str:
        offset = byte_offset(self.type, self.k_dim, mn, k) // CHUNK_BYTES
        return f"add.s32 low, {low}, {offset}; mov.b64 {register}, {{low, {self.high:#x}}};"


class _Dot:
    def __init__(self, e: NvidiaEmitter, op: ttng.WarpGroupDot) -> None:
        self.e, self.op, self.layout = e, op, e.layout(op.result.type)
        mma = op.result.type.encoding
        if not e.gpu.has_wgmma:
            raise op.error(f"wgmma exists only on sm_90, not on {e.gpu.arch}")
        self.k_size = 256 // op.a.type.element.bits
        rows = tuple(self.layout.element((row, 0)) for row in (16, 32))
        if not isinstance(mma, enc.NvidiaMma) or self.layout.warp[:2] != rows or not all(rows):
            raise op.error("wgmma needs an MMA layout in which four warps hold 64 rows")
        if op.a.type.shape[1] % self.k_size or op.result.type.shape[1] < 8:
            raise op.error(f"wgmma needs K to be a multiple of {self.k_size}, and N of 8")
        self.columns = 8
        while self.columns < mma.instr_shape[1] and self.columns in self.layout.register:
            self.columns *= 2
        result, a, b = type_names(op)
        self.name = f"wgmma.mma_async.sync.aligned.m{_ROWS}n{self.columns}k{self.k_size}.{result}.{a}.{b}"
        self.a = None if op.a.type.is_tensor else _SharedOperand(e, op, 0, _ROWS, self.k_size)
        self.b = _SharedOperand(e, op, 1, self.columns, self.k_size)
        self.options = "" if result == "s32" else ", 1, 1"
        if op.a.type.element.bits == 16:
            self.options += "".join(f", {operand.is_transposed}" for operand in (self.a, self.b) if operand)

    def issue(self, ks: range, totals: Values | None, use_totals: str) -> Values:
        """Add the products over these K to `totals`, or to zero."""
        e, layout, element, asm = self.e, self.layout, self.op.result.type.element, Statement(self.e)
        tiles = list(register_groups(layout, [1, layout.element((8, 0)), *powers_of_two(8, self.columns)]))
        accumulators = []
        for places, _ in tiles:
            type, registers = to_registers(e, element, [totals[place] if totals else "undef" for place in places])
            accumulators.append(asm.results(type, registers if totals else [None] * len(registers)))
        a_low, b_low = asm.use("i32", self.a.low) if self.a else "", asm.use("i32", self.b.low)
        first_scale = "0"
        if totals:
            first_scale = "1" if use_totals == "true" else asm.use("i1", use_totals)
        lines = ["{ .reg .b32 low; .reg .b64 a, b;", "wgmma.fence.sync.aligned;"]
        for k in ks:
            for (_, corner), accumulator in zip(tiles, accumulators):
                m, n = layout.coords(corner)
                lines += [self.a.set_descriptor("a", a_low, m, k)] if self.a else []
                lines.append(self.b.set_descriptor("b", b_low, n, k))
                a = "a" if self.a else asm.uses("i32", self._a_registers(m, k))
                lines.append(f"{self.name} {accumulator}, {a}, b, {first_scale if k == ks[0] else 1}{self.options};")
        results = from_registers(e, element, asm.emit("\n\t".join([*lines, "wgmma.commit_group.sync.aligned; }"])))
        return [value for _, value in sorted(zip((place for places, _ in tiles for place in places), results))]

    def _a_registers(self, m: int, k: int) -> Values:
        layout, values = needed_layouts(self.op)[0], operand_values(self.e, self.op, 0)
        corners = [(m + row, k + half) for half in (0, self.k_size // 2) for row in (0, 8)]
        elements = [layout.element((row, at + step)) for row, at in corners for step in range(self.k_size // 8)]
        return self.e.pack(self.e.spell(self.op.a.type), [values[layout.register_span.solve(x)] for x in elements])


@nvidia_lowers(ttng.WarpGroupDot)
def _dot(e: NvidiaEmitter, op: ttng.WarpGroupDot) -> Values:
    dot, k_total, use_totals = _Dot(e, op), op.a.type.shape[1], e.scalar(op.use_c)
    is_fp8 = op.a.type.element.is_float and op.a.type.element.bits == 8 and op.result.type.element is types.f32
    in_steps = is_fp8 and op.max_num_imprecise_acc <= k_total
    if markers.TAKE_TURN in op.attrs:
        take_turn(e)
    if in_steps:
        results = _with_precise_sums(e, op, dot)
    else:
        starts_at_zero = arith.constant_value(op.c) == 0 or use_totals == "false"
        results = dot.issue(range(0, k_total, dot.k_size), None if starts_at_zero else e[op.c], use_totals)
    if markers.PASS_TURN in op.attrs:
        pass_turn(e)
    return results if op.is_async or in_steps else _wait(e, 0, [op.result.type], [results])[0]


def _with_precise_sums(e: NvidiaEmitter, op: ttng.WarpGroupDot, dot: _Dot) -> Values:
    """The tensor cores add fp8 products with fewer bits than f32, so only short sums are left to them."""
    length, k_total = max(dot.k_size, op.max_num_imprecise_acc // dot.k_size * dot.k_size), op.a.type.shape[1]
    totals = [e.select(e.scalar(op.use_c), "float", total, "0.0") for total in e[op.c]]
    for start in range(0, k_total, length):
        part = dot.issue(range(start, min(start + length, k_total), dot.k_size), None, "false")
        (part,) = _wait(e, 0, [op.result.type], [part])
        totals = [e.pure(f"fadd float {total}, {value}") for total, value in zip(totals, part)]
    return totals


def _wait(e: NvidiaEmitter, pending: int, kinds: list[types.Type], tensors: list[Values]) -> list[Values]:
    """The registers pass through the statement, so that nothing reads them before it."""
    asm = Statement(e)
    for kind, values in zip(kinds, tensors):
        for type, value in zip(carrier_types(e, kind), to_carriers(e, kind, values)):
            asm.result(type, value)
    waited = iter(asm.emit(f"wgmma.wait_group.sync.aligned {pending};"))
    return [from_carriers(e, kind, [next(waited) for _ in carrier_types(e, kind)]) for kind in kinds]


@nvidia_lowers(ttng.AnyInWarp)
def _any_in_warp(e: NvidiaEmitter, op: ttng.AnyInWarp) -> Values:
    asm = Statement(e)
    outcome, own = asm.result("i1"), reduce(lambda one, other: e.pure(f"or i1 {one}, {other}"), e[op.src])
    return asm.emit(f"vote.sync.any.pred {outcome}, {asm.use('i1', own)}, 0xffffffff;")


@nvidia_lowers(ttng.WarpGroupDotWait)
def _dot_wait(e: NvidiaEmitter, op: ttng.WarpGroupDotWait) -> None:
    tensors = list(dict.fromkeys(value for value in op.operands if value.type.is_tensor))
    waited = dict(zip(tensors, _wait(e, op.pendings, [value.type for value in tensors], [e[v] for v in tensors])))
    e.values.update((result, waited.get(value, e[value])) for result, value in zip(op.results, op.operands))
