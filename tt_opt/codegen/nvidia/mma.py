"""Dots by `mma.sync`."""

from itertools import product

from tt_opt.analysis.operand_layouts import MMA_OPERANDS, uses_matrix_unit
from tt_opt.codegen.gpu.dot import dot_by_fma
from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.shared import register_groups
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import encodings as enc
from tt_opt.dialects import tt
from tt_opt.ir import types
from tt_opt.ir.core import Op
from tt_opt.ir.types import Type
from tt_opt.layout.gf2 import all_combinations

_ACCUMULATORS = {
    "f32": {"f16", "bf16", "tf32", "e4m3", "e5m2"},
    "f16": {"f16", "e4m3", "e5m2"},
    "f64": {"f64"},
    "s32": {"s8"},
}


def type_names(op: Op) -> tuple[str, str, str]:
    """PTX's names for the result and the two operands of a matrix instruction."""
    a, b, result = (value.type.element for value in (op.operands[0], op.operands[1], op.result))
    names = "s32" if result is types.i32 else str(result), MMA_OPERANDS.get(a, ""), MMA_OPERANDS.get(b, "")
    if not {names[1], names[2]} <= _ACCUMULATORS.get(names[0], set()) or (a is not b and not a.bits == b.bits == 8):
        raise op.error(f"the tensor cores cannot multiply {a} by {b} into {result}")
    return names


def to_registers(e: NvidiaEmitter, element: Type, values: Values) -> tuple[str, Values]:
    """An accumulator's registers, and their type."""
    return ("i32", e.pack("half", values)) if element is types.f16 else (e.spell(element), values)


def from_registers(e: NvidiaEmitter, element: Type, registers: Values) -> Values:
    return e.unpack("half", registers, 2 * len(registers)) if element is types.f16 else registers


class _Operand:
    """Both operands spread K in the same way, and a sum does not care in which order, so any `kWidth` serves."""

    def __init__(self, e: NvidiaEmitter, op: tt.Dot, index: int) -> None:
        value = op.operands[index]
        self.e, self.layout, self.type, self.values = e, e.layout(value.type), e.spell(value.type), e[value]
        self.k_dim = value.type.rank - 1 - index
        self.along_k = all_combinations(sorted(b for b in self.layout.register if b & self.layout.dim_mask(self.k_dim)))
        self.in_word = max(1, 32 // value.type.element.bits)
        repeating = sum(1 << bit for bit, base in enumerate(self.layout.lane[:2]) if not base)
        if repeating:  # K is so short that lanes hold copies, which must count once.
            counts = e.has_no_bits(e.lane(), repeating)
            self.values = [e.select(counts, self.type, value, "zeroinitializer") for value in self.values]

    def register(self, coords: list[int], number: int) -> str:
        """The `number`th register along K, of the row or column at `coords`; zero beyond the end of K."""
        first = self.layout.element([0 if dim == self.k_dim else at for dim, at in enumerate(coords)])
        steps = self.along_k[number * self.in_word : (number + 1) * self.in_word]
        values = [self.values[self.layout.register_span.solve(first ^ step)] for step in steps]
        values += ["zeroinitializer"] * (self.in_word - len(values))
        return values[0] if self.type == "double" else self.e.pack(self.type, values)[0]


@nvidia_lowers(tt.Dot)
def _dot(e: NvidiaEmitter, op: tt.Dot) -> Values:
    if not uses_matrix_unit(op) or not isinstance(op.result.type.encoding, enc.NvidiaMma):
        return dot_by_fma(e, op)
    result_name, a_name, b_name = type_names(op)
    if not (shape := e.gpu.mma_for(a_name)):
        kind = "fp8" if a_name in ("e4m3", "e5m2") else a_name
        raise op.error(f"{e.gpu.arch} has no tensor-core instruction for {kind}")
    if op.result.type.encoding.instr_shape[-2] == 8:  # Triton 3.8's layout for f64: a warp's next rows are another's.
        shape = shape._replace(rows=8, depth=4)
    element, layout, totals = op.result.type.element, e.layout(op.result.type), list(e[op.c])
    a, b = _Operand(e, op, 0), _Operand(e, op, 1)
    # One register of a warp holds 8 rows, each spread along K over 4 lanes. Every shape is made of such pieces.
    rows, halves = range(0, shape.rows, 8), shape.depth // (4 * a.in_word)
    # Without Triton's .satfinite: integer sums wrap on every target, and --combine moves additions into them.
    name = f"mma.sync.aligned.m{shape.rows}n8k{shape.depth}.row.col.{result_name}.{a_name}.{b_name}.{result_name}"
    batch = [0] * (op.result.type.rank - 2)
    inside = [layout.element([*batch, row, column]) for row in rows for column in (0, 1)]
    tiles = [corner for _, corner in register_groups(layout, [base for base in layout.register if base in inside])]
    operand_type = "double" if element is types.f64 else "i32"
    for k, corner in product(range(0, -(-len(a.along_k) // a.in_word), halves), tiles):
        *outer, m, n = layout.coords(corner)
        places = [layout.register_span.solve(corner ^ step) for step in inside]
        asm, (type, registers) = Statement(e), to_registers(e, element, [totals[place] for place in places])
        a_part = [a.register([*outer, m + row, 0], k + half) for half in range(halves) for row in rows]
        b_part = [b.register([*outer, 0, n], k + half) for half in range(halves)]
        operands = [asm.uses(operand_type, a_part), asm.uses(operand_type, b_part), asm.uses(type, registers)]
        results = asm.emit(f"{name} {asm.results(type, [None] * len(registers))}, {', '.join(operands)};")
        for place, value in reversed(list(zip(places, from_registers(e, element, results)))):
            totals[place] = value
    return totals
