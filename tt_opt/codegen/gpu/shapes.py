"""Ops that make, repeat or rearrange elements. With the layouts that they ask for, that only renames registers."""

from tt_opt.analysis.operand_layouts import needed_layouts
from tt_opt.codegen.gpu.distances import note_range
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.llvm.spelling import constant
from tt_opt.dialects import tt, ttg
from tt_opt.ir import types
from tt_opt.ir.core import Op, Value
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import all_combinations


def renamed(values: Values, held: LinearLayout, wanted: LinearLayout) -> Values:
    if held.register == wanted.register:
        return values
    return [values[index] for index in all_combinations(map(held.register_span.solve, wanted.register))]


def operand_values(e: Emitter, op: Op, index: int) -> Values:
    """An operand's elements in the order of its needed layout."""
    operand: Value = op.operands[index]
    needed = needed_layouts(op).get(index)
    return renamed(e[operand], e.layout(operand.type), needed) if needed else e[operand] * e.count(op.result.type)


def _has_bit(e: Emitter, layout: LinearLayout, dim: int, bit: int) -> Values:
    """For each register, whether its element's index along `dim` has this bit."""
    mask = bit << layout.shifts[dim]
    if not any(base & mask for base in layout.thread + layout.block):
        return ["true" if element & mask else "false" for element in layout.register_elements]
    return [e.negate(e.has_no_bits(index, bit)) for index in e.coordinates(layout, dim)]


@lowers(tt.MakeRange)
def _range(e: Emitter, op: tt.MakeRange) -> Values:
    layout = e.layout(op.result.type)
    values = [e.add(index, op.start) for index in e.coordinates(layout, 0)]
    note_range(e, values, layout)
    return values


@lowers(tt.Splat)
def _splat(e: Emitter, op: tt.Splat) -> Values:
    return e[op.src] * e.count(op.result.type)


@lowers(tt.ExpandDims, tt.Broadcast, tt.Reshape, tt.Trans, tt.Unsplat)
def _rearrange(e: Emitter, op: Op) -> Values:
    return operand_values(e, op, 0)


@lowers(tt.Join, tt.Cat)
def _join(e: Emitter, op: tt.Join | tt.Cat) -> Values:
    layout, type = e.layout(op.result.type), e.spell(op.result.type)
    dim, bit = (op.lhs.type.rank, 1) if isinstance(op, tt.Join) else (0, op.lhs.type.shape[0])
    columns = zip(_has_bit(e, layout, dim, bit), operand_values(e, op, 1), operand_values(e, op, 0))
    return [e.select(is_second, type, second, first) for is_second, second, first in columns]


@lowers(tt.Split)
def _split(e: Emitter, op: tt.Split) -> None:
    values = operand_values(e, op, 0)
    e.values.update(zip(op.results, (values[::2], values[1::2])))


@lowers(ttg.Fp4ToFp)
def _widen_fp4(e: Emitter, op: ttg.Fp4ToFp) -> Values:
    """With its bits at the bottom of the wide type's exponent, a number is right but for a power of two."""
    element, packed = op.result.type.element, operand_values(e, op, 0)
    if special := e.special_elementwise(op, [packed]):
        return special
    assert isinstance(element, types.FloatType)
    type, integer = e.spell(element), f"i{element.bits}"
    scale = constant(2.0 ** (element.bias - types.f4e2m1.bias), element)
    results = []
    for byte, is_high in zip(packed, _has_bit(e, e.layout(op.result.type), op.axis, 1)):
        nibble = e.resize("i8", e.select(is_high, "i8", e.pure(f"lshr i8 {byte}, 4"), byte), integer)
        magnitude = e.pure(f"shl {integer} {e.pure(f'and {integer} {nibble}, 7')}, {element.mantissa_bits - 1}")
        sign = e.pure(f"shl {integer} {e.pure(f'and {integer} {nibble}, 8')}, {element.bits - 4}")
        results.append(
            e.pure(f"fmul {type} {e.from_integer(type, e.pure(f'or {integer} {sign}, {magnitude}'))}, {scale}")
        )
    return results
