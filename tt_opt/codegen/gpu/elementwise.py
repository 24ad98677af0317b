"""Ops that work on each element by itself."""

from collections.abc import Callable, Sequence

from tt_opt.codegen.gpu.distances import keeps_distances, with_distances
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.integers import counted_addresses
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.llvm.arith import instruction
from tt_opt.codegen.llvm.spelling import constant
from tt_opt.dialects import arith, math, tt, ub
from tt_opt.ir.core import Op
from tt_opt.ir.types import TOKEN, MemDescType, pointee

_REINTERPRETING = (arith.Bitcast, tt.Bitcast, tt.IntToPtr, tt.PtrToInt)
_PAIRED = (arith.AddF, arith.SubF, arith.MulF, math.Fma, arith.MinNumF, arith.MaxNumF, arith.NegF, math.AbsF)


@lowers(arith.Constant)
def _constant(e: Emitter, op: arith.Constant) -> Values:
    type = op.result.type
    if not isinstance(op.value, tuple):
        return [constant(op.value, type)] * e.count(type)
    spelling, layout, name = e.spell(type), e.layout(type), f"@tt$table{len(e.globals)}"
    entries = ", ".join(f"{spelling} {constant(value, type)}" for value in op.value)
    e.globals[name] = f"{name} = private addrspace(1) constant [{len(op.value)} x {spelling}] [{entries}]"
    bases = layout.thread + layout.block
    indices = e.xor_each(e.linear(bases, e.position()), bases, layout.register_elements)
    pointers = [e.pure(f"getelementptr {spelling}, {GLOBAL_POINTER} {name}, i32 {index}") for index in indices]
    return [e.pure(f"load {spelling}, {GLOBAL_POINTER} {pointer}") for pointer in pointers]


@lowers(ub.Poison)
def _poison(e: Emitter, op: ub.Poison) -> Values:
    """Undefined rather than poison, which would spread through a mask's `and` to the lanes that matter."""
    type = op.result.type
    if type is TOKEN:
        return []
    return ["undef", "0"] if isinstance(type, MemDescType) else ["undef"] * e.count(type)


@lowers(arith.Select)
def _select(e: Emitter, op: arith.Select) -> Values:
    type, conditions = op.result.type, e[op.condition]
    if type is TOKEN:
        return []
    spelling = "i32" if isinstance(type, MemDescType) else e.spell(type)
    pairs = list(zip(e[op.true_value], e[op.false_value]))
    conditions = conditions if len(conditions) == len(pairs) else conditions * len(pairs)
    if type.is_tensor and (special := e.special_elementwise(op, [conditions, e[op.true_value], e[op.false_value]])):
        return special
    return [e.select(condition, spelling, *pair) for condition, pair in zip(conditions, pairs)]


@lowers(arith.Unary, arith.Binary, arith.Cast, arith.Compare, math.Fma, tt.ClampF, tt.AddPtr, tt.ExternElementwise)
def _elementwise(e: Emitter, op: Op) -> Values:
    count = e.count(op.result.type)
    operands = [values if len(values := e.values[operand]) == count else values * count for operand in op.operands]
    if count > 1 and (repeats := _repeating_registers(e, op)):
        operands = [[values[index & ~repeats] for index in range(count)] for values in operands]
    special = e.special_elementwise(op, operands)
    if special is None and isinstance(op, tt.AddPtr):
        special = counted_addresses(e, op, operands, _scalar_function(e, op))
    if special is not None:
        return special
    if keeps_distances(op):
        return with_distances(e, op, operands, _scalar_function(e, op))
    if count > 1 and isinstance(op, _PAIRED) and (spelling := e.spell(op.result.type)) in ("half", "bfloat"):
        return in_pairs(e, op, spelling, operands)
    return list(map(_scalar_function(e, op), *operands))


def _repeating_registers(e: Emitter, op: Op) -> int:
    """The bits of a register's number that the result does not depend on, as for a mask over an aligned size."""
    type = op.result.type
    if type.element.is_float and type.element.bits < 32:  # Those stay in their words.
        return 0
    return e.layout(type).registers_within(e.axis[op.result].constancy)


def in_pairs(e: Emitter, op: Op, type: str, operands: Sequence[Values]) -> Values:
    """An op on 16-bit floats, as one instruction for each word."""
    pair = f"<2 x {type}>"
    template = instruction(op, lambda _: pair)
    assert template is not None
    vectors = [[e.cast("bitcast", "i32", word, pair) for word in e.pack(type, values)] for values in operands]
    words = [e.cast("bitcast", pair, e.pure(template.format(*row)), "i32") for row in zip(*vectors)]
    return e.unpack(type, words, len(operands[0]))


def _scalar_function(e: Emitter, op: Op) -> Callable[..., str]:
    source, type = e.spell(op.operands[0].type), e.spell(op.result.type)
    if source == type and isinstance(op, _REINTERPRETING):
        return lambda value: value
    if isinstance(op, tt.AddPtr):
        index = e.spell(op.offset.type)
        template = f"getelementptr i{8 * pointee(op.ptr.type).element_bytes}, {type} {{}}, {index} {{}}"
    elif type == "i1" and isinstance(op, arith.FPToUI | arith.FPToSI):  # LLVM's GPU back ends get this cast wrong.
        template = f"fcmp oge {source} {{}}, 1.0" if isinstance(op, arith.FPToUI) else f"fcmp ole {source} {{}}, -1.0"
    elif not (template := instruction(op, e.spell) or ""):
        return _composite(e, op, source, type)
    return lambda *values: e.pure(template.format(*values))


def _composite(e: Emitter, op: Op, source: str, type: str) -> Callable[..., str]:
    """The ops that take several instructions."""

    def binary(name: str, lhs: str, rhs: str | int) -> str:
        return e.pure(f"{name} {type} {lhs}, {rhs}")

    def rounded_division(lhs: str, rhs: str) -> str:
        sign, down = "u" if isinstance(op, arith.CeilDivUI) else "s", isinstance(op, arith.FloorDivSI)
        quotient = binary(f"{sign}div", lhs, rhs)
        inexact = binary("icmp ne", binary("mul", quotient, rhs), lhs)
        if sign == "s":
            inexact = e.both(inexact, binary("icmp slt" if down else "icmp sge", binary("xor", lhs, rhs), 0))
        return binary("sub" if down else "add", quotient, e.resize("i1", inexact, type))

    def high_product(lhs: str, rhs: str) -> str:
        bits = op.result.type.element.bits
        wide = f"i{2 * bits}"
        product = e.pure(f"mul {wide} {e.resize(type, lhs, wide)}, {e.resize(type, rhs, wide)}")
        return e.resize(wide, e.pure(f"lshr {wide} {product}, {bits}"), type)

    def clamp(value: str, low: str, high: str) -> str:
        suffix = "imum" if op.attrs.get("propagateNan") == "all" else "num"
        value = e.call(type, f"@llvm.max{suffix}", (type, value), (type, low), pure=True)
        return e.call(type, f"@llvm.min{suffix}", (type, value), (type, high), pure=True)

    if isinstance(op, arith.CeilDivSI | arith.CeilDivUI | arith.FloorDivSI):
        return rounded_division
    if isinstance(op, tt.MulHiUI):
        return high_product
    if isinstance(op, tt.ClampF):
        return clamp
    if isinstance(op, arith.IndexCast):
        return lambda value: e.resize(source, value, type, signed=True)
    name = op.symbol if isinstance(op, tt.ExternElementwise) else op.name
    operand, result = op.operands[0].type.element, op.result.type.element
    raise op.error(f"{name} from {operand} to {result} cannot be compiled for {e.gpu.arch}")


@lowers(tt.MapElementwise)
def _map(e: Emitter, op: tt.MapElementwise) -> None:
    if len(op.region.blocks) > 1:
        raise op.error("a mapped function must not return early; use an if with an else")
    results: list[Values] = [[] for _ in op.results]
    count = e.count(op.result.type)
    for start in range(0, count, op.pack):
        arguments = [[e[source][(start + at) % count]] for source in op.sources for at in range(op.pack)]
        for index, (value,) in enumerate(e.emit_body(op.region.block, arguments)):
            results[index // op.pack].append(value)
    e.values.update((result, values[:count]) for result, values in zip(op.results, results))
