"""Dots that no matrix instruction fits, as one multiply-add after another."""

from tt_opt.analysis.operand_layouts import fma_operand_layout, lanes_along_k, uses_matrix_unit
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.shapes import operand_values, renamed
from tt_opt.codegen.gpu.shared import load_tensor, slice_at, view_of
from tt_opt.dialects import tt, ttg
from tt_opt.ir.core import Op
from tt_opt.ir.types import SHARED_MEMORY, MemDescType
from tt_opt.layout.gf2 import log2


@lowers(tt.Dot)
def dot_by_fma(e: Emitter, op: tt.Dot) -> Values:
    if uses_matrix_unit(op):
        raise op.error(f"{e.gpu.arch} has no matrix instruction for the layout of this dot")
    result, type = e.spell(op.result.type), _type_of_sums(e, op)
    totals = [e.cast("fpext", result, value, type) for value in e[op.c]]
    totals = _add_products(e, op, [operand_values(e, op, index) for index in (0, 1)], totals)
    return [e.cast("fptrunc", type, total, result) for total in totals]


@lowers(ttg.LocalDot)
def _dot_in_loop(e: Emitter, op: ttg.LocalDot) -> Values:
    result, type = e.spell(op.result.type), _type_of_sums(e, op)
    totals = [e.cast("fpext", result, value, type) for value in e[op.c]]
    places = _places_between_slices(e, op)
    body, after = e.label(["i32", *[type] * len(totals)]), e.label()
    e.jump(body, ["0", *totals])
    step, *totals = e.start(body)
    totals = _add_products(e, op, [_slice(e, op, index, places, step) for index in (0, 1)], totals)
    following = e.add(step, 1)
    goes_on = e.compare("ne", following, 1 << len(places))
    e.branch(goes_on, e.edge(body, [following, *totals]), e.edge(after))
    e.hint_loop("llvm.loop.unroll.disable")
    e.start(after)
    return [e.cast("fptrunc", type, total, result) for total in totals]


def _places_between_slices(e: Emitter, op: ttg.LocalDot) -> list[int]:
    """The bits of an index along K that the loop counts. With A in registers, an iteration takes one lane's share."""
    depth = op.a.type.shape[-1]
    if isinstance(op.a.type, MemDescType) and op.a.type.space is SHARED_MEMORY:
        return list(range(log2(op.depth), log2(depth)))
    places = list(map(log2, lanes_along_k(op, e.layout(op.a.type)).values())) if op.a.type.is_tensor else []
    if not places or op.depth << len(places) != depth:
        raise op.error(f"the first operand of {op.name} must be in shared memory, or have `depth` of K in each lane")
    return places


def _slice(e: Emitter, op: ttg.LocalDot, index: int, places: list[int], step: str) -> Values:
    operand, whole = op.operands[index], fma_operand_layout(op, index)
    type, steps = e.spell(operand.type), whole.steps_along(operand.type.rank - 1 - index)
    between = [steps[place] for place in places]
    wanted = whole.with_inputs(register=[base for base in whole.register if base not in between])
    if operand.type.is_tensor:
        held = e.layout(operand.type)
        bits = [1 << bit for bit in lanes_along_k(op, held)]
        lane = e.xor(e.binary("and", e.lane(), ~sum(bits)), e.linear(bits, step))
        return renamed(e.shuffle_elements(type, e[operand], lane), held, wanted)
    held = wanted.without_repeated_registers()
    view = slice_at(e, view_of(e, operand), whole.with_inputs(register=between), step, operand.type.element_bytes)
    return renamed(load_tensor(e, held, type, view), held, wanted)


def _type_of_sums(e: Emitter, op: Op) -> str:
    """A chain of sums in a narrow float soon stops growing, so it runs in f32 and is rounded once."""
    element = op.result.type.element
    return "float" if element.is_float and element.bits == 16 else e.spell(element)


def _add_products(e: Emitter, op: Op, operands: list[Values], totals: Values) -> Values:
    type = _type_of_sums(e, op)
    a, b = (_widened(e, op, index, values, type) for index, values in enumerate(operands))
    for start in range(0, len(a), len(totals)):
        columns = zip(a[start : start + len(totals)], b[start : start + len(totals)], totals)
        if op.result.type.element.is_int:
            totals = [e.pure(f"add {type} {e.pure(f'mul {type} {x}, {y}')}, {total}") for x, y, total in columns]
        else:
            totals = [e.value(f"call {type} @llvm.fma({type} {x}, {type} {y}, {type} {z})") for x, y, z in columns]
    return totals


def _widened(e: Emitter, op: Op, index: int, values: Values, type: str) -> Values:
    element, wide = op.operands[index].type.element, op.result.type.element
    if element is not wide and (element.bits >= wide.bits or (element.is_float and element.bits < 16)):
        raise op.error(f"a dot of {element} into {wide} needs a matrix instruction, and none fits these layouts")
    name = "sext" if element.is_int else "fpext"
    widened = {value: e.cast(name, e.spell(element), value, type) for value in dict.fromkeys(values)}
    return [widened[value] for value in values]
