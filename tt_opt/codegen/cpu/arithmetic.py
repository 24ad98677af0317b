"""Elementwise ops, and the ops on the lanes of a vector."""

from tt_opt.codegen.cpu.emitter import Emitter, emits, number, spell, vector_of
from tt_opt.codegen.llvm.arith import instruction
from tt_opt.codegen.llvm.spelling import overload, scalar_type
from tt_opt.dialects import arith, tt, ttc, ub
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.types import Type, f32, f64, pointee

_WIDTH_SUFFIXES = {4: "128", 8: "256", 16: "512"}
_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


@emits(Op)
def _one_instruction(e: Emitter, op: Op) -> str:
    text = instruction(op, spell)
    if text is None:
        raise op.error(f"'{op.name}' cannot be compiled for a CPU")
    return e.code.pure(text.format(*[e.names[operand] for operand in op.operands]))


@emits(arith.Select)
def _select(e: Emitter, op: arith.Select) -> str:
    """LLVM looks through no fence, and makes no instruction of one."""
    type, chosen = spell(op.result.type), _one_instruction(e, op)
    if markers.EXACT not in op.attrs or op.result.type.element not in (f32, f64):
        return chosen
    return e.code.call(type, f"@llvm.arithmetic.fence.{overload(type)}", (type, chosen), pure=True)


@emits(arith.Constant)
def _constant(e: Emitter, op: arith.Constant) -> str:
    type = op.result.type
    element = spell(type.element)
    if isinstance(op.value, tuple):
        return f"<{', '.join(f'{element} {number(value, type)}' for value in op.value)}>"
    return f"splat ({element} {number(op.value, type)})" if type.is_tensor else number(op.value, type)


@emits(ub.Poison)
def _poison(e: Emitter, op: ub.Poison) -> str:
    return "zeroinitializer"


def _like(type: Type, element: str) -> str:
    return vector_of(type.size, element) if type.is_tensor else element


@emits(arith.ExtF, arith.TruncF)
def _float_cast(e: Emitter, op: arith.Cast) -> str:
    source, target = (_like(type, scalar_type(type)) for type in (op.src.type, op.result.type))
    verb = "fpext" if isinstance(op, arith.ExtF) else "fptrunc"
    result = e.code.pure(f"{verb} {source} {e.bitcast(*e.typed(op.src), source)} to {target}")
    return e.bitcast(target, result, spell(op.result.type))


@emits(arith.Bitcast, tt.Bitcast)
def _bitcast(e: Emitter, op: arith.Cast) -> str:
    return e.bitcast(*e.typed(op.src), spell(op.result.type))


@emits(arith.IndexCast)
def _index_cast(e: Emitter, op: arith.IndexCast) -> str:
    (source, value), target = e.typed(op.src), spell(op.result.type)
    verb = "sext" if op.result.type.element.bits > op.src.type.element.bits else "trunc"
    return value if source == target else e.code.pure(f"{verb} {source} {value} to {target}")


@emits(tt.MulHiUI)
def _multiply_high(e: Emitter, op: tt.MulHiUI) -> str:
    type, bits = op.result.type, op.result.type.element.bits
    wide = _like(type, f"i{2 * bits}")
    x, y = (e.code.pure(f"zext {spell(type)} {e[operand]} to {wide}") for operand in op.operands)
    shift = f"splat (i{2 * bits} {bits})" if type.is_tensor else bits
    high = e.code.pure(f"lshr {wide} {e.code.pure(f'mul {wide} {x}, {y}')}, {shift}")
    return e.code.pure(f"trunc {wide} {high} to {spell(type)}")


@emits(tt.AddPtr)
def _add_pointer(e: Emitter, op: tt.AddPtr) -> str:
    operands = ", ".join(" ".join(e.typed(operand)) for operand in op.operands)
    return e.code.pure(f"getelementptr i{8 * pointee(op.result.type).element_bytes}, {operands}")


@emits(tt.Splat)
def _splat(e: Emitter, op: tt.Splat) -> str:
    return e.splat(*e.typed(op.src), op.result.type.size)


@emits(ttc.Extract)
def _extract(e: Emitter, op: ttc.Extract) -> str:
    return e.code.pure(f"extractelement {spell(op.src.type)} {e[op.src]}, i32 {e[op.indices[0]]}")


@emits(ttc.Shuffle)
def _shuffle(e: Emitter, op: ttc.Shuffle) -> str:
    return e.shuffle(*e.typed(op.lhs), e[op.rhs], op.lanes)


@emits(ttc.AnyLane)
def _any_lane(e: Emitter, op: ttc.AnyLane) -> str:
    return e.code.call("i1", f"@llvm.vector.reduce.or.{overload(spell(op.mask.type))}", e.typed(op.mask), pure=True)


@emits(ttc.Scale)
def _scale(e: Emitter, op: ttc.Scale) -> str:
    if not e.target.has("avx512f"):
        raise op.error("ttc.scale needs AVX-512; run --inline-math for the CPU that the code is for")
    size, register = op.result.type.size, "<16 x float>"
    type, pieces = vector_of(size, "float"), []
    operands = [e.bitcast(*e.typed(value), type) for value in op.operands]
    for start in range(0, size, 16):
        x, n = ((register, e.shuffle(type, v, "poison", [(start + i) % size for i in range(16)])) for v in operands)
        rest = (register, "poison"), ("i16", "-1"), ("i32", "4")
        pieces.append(e.code.call(register, "@llvm.x86.avx512.mask.scalef.ps.512", x, n, *rest, pure=True))
    lanes = 16
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2])
        pieces, lanes = [e.shuffle(vector_of(lanes, "float"), *pair, range(2 * lanes)) for pair in pairs], 2 * lanes
    scaled = e.shuffle(vector_of(lanes, "float"), pieces[0], "poison", range(size))
    return e.bitcast(type, scaled, spell(op.result.type))


@emits(ttc.DotLanes)
def _dot_lanes(e: Emitter, op: ttc.DotLanes) -> str:
    (type, acc), lanes, target = e.typed(op.acc), op.acc.type.size, e.target

    def factors(element: str, count: int) -> list[tuple[str, str]]:
        parts = vector_of(lanes * count, element)
        return [(parts, e.bitcast(*e.typed(value), parts)) for value in (op.a, op.b)]

    def call(name: str, *arguments: tuple[str, str]) -> str:
        return e.code.call(type, f"@llvm.{name}", *arguments, pure=True)

    if lanes == target.lanes:
        if op.kind == "bf16" and target.has("avx512bf16"):
            return call("x86.avx512bf16.dpbf16ps.512", (type, acc), *factors("bfloat", 2))
        if op.kind == "u8i8" and target.has("avx512vnni" if lanes == 16 else "avxvnni"):
            return call(f"x86.avx512.vpdpbusd.{_WIDTH_SUFFIXES[lanes]}", (type, acc), *factors("i8", 4))
        if op.kind == "i8" and target.has("dotprod"):
            return call("aarch64.neon.sdot.v4i32.v16i8", (type, acc), *factors("i8", 4))
        if op.kind == "i16" and target.is_x86:
            return e.code.pure(f"add {type} {acc}, {call(f'x86.{_PMADDWD[lanes]}', *factors('i16', 2))}")
    return _dot_lanes_anywhere(e, op)


def _dot_lanes_anywhere(e: Emitter, op: ttc.DotLanes) -> str:
    """For TTCIR that was lowered for another CPU."""
    (type, total), words, bits = e.typed(op.acc), spell(op.a.type), 8 if op.kind.endswith("i8") else 16
    for position in range(0, 32, bits):
        x, y = (e.code.pure(f"shl {words} {e[value]}, splat (i32 {32 - bits - position})") for value in (op.a, op.b))
        if op.kind == "bf16":
            x, y = (e.bitcast(words, e.code.pure(f"and {words} {word}, splat (i32 -65536)"), type) for word in (x, y))
            total = e.code.pure(f"fadd {type} {total}, {e.code.pure(f'fmul {type} {x}, {y}')}")
        else:
            x = e.code.pure(f"{'lshr' if op.kind == 'u8i8' else 'ashr'} {words} {x}, splat (i32 {32 - bits})")
            y = e.code.pure(f"ashr {words} {y}, splat (i32 {32 - bits})")
            total = e.code.pure(f"add {type} {total}, {e.code.pure(f'mul {type} {x}, {y}')}")
    return total
