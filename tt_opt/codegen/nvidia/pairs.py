"""Comparisons, selects and extrema of 16-bit floats, two to an instruction.

A packed comparison can fill each half of a word with its outcome. A select is then one operation on bits.
"""

from collections.abc import Sequence

from tt_opt.codegen.gpu.elementwise import in_pairs
from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import arith
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import bf16, f16

Paired = arith.CmpF | arith.Select | arith.MaximumF | arith.MinimumF

_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
_TESTS = {"ord": "num", "uno": "nan"} | {f"o{r}": r for r in _RELATIONS} | {f"u{r}": f"{r}u" for r in _RELATIONS}
_LOGIC: dict[type[Op], str] = {arith.AndI: "and", arith.OrI: "or", arith.XOrI: "xor"}
_DEEPEST_LOGIC = 3
_BLEND, MASK_THEN_FLIP = 0xCA, 0x6A  # The tables of `a & b | ~a & c` and `a & b ^ c`.


def emit(e: Emitter, op: Paired, operands: Sequence[Values]) -> Values | None:
    if isinstance(op, arith.Select) and _chooses_a_place(e, op):
        type = e.spell(op.result.type)
        halves = ([e.resize(type, value, "i16") for value in values] for values in operands[1:])
        return [e.resize("i16", half, type) for half in _select_by_masks(e, op, "i16", *halves)]
    if not _has_pairs(e, op.operands[-1]):
        return None
    if isinstance(op, arith.Select):
        return _select(e, op, *operands)
    return _compare(e, op) if isinstance(op, arith.CmpF) else in_pairs(e, op, e.spell(op.result.type), operands)


def _has_pairs(e: Emitter, value: Value) -> bool:
    return e.gpu.has_packed_floats and value.type.element in (f16, bf16) and e.count(value.type) > 1


def _words(e: Emitter, value: Value) -> Values:
    return e.pack(e.spell(value.type), e[value])


def _compare(e: Emitter, op: arith.CmpF) -> Values:
    type = e.spell(op.lhs.type)
    pair, outcomes = f"<2 x {type}>", []
    for words in zip(_words(e, op.lhs), _words(e, op.rhs)):
        lhs, rhs = (e.cast("bitcast", "i32", word, pair) for word in words)
        outcomes += e.elements(e.pure(f"fcmp {op.predicate} {pair} {lhs}, {rhs}"), "i1", 2)
    return outcomes


def _select(e: Emitter, op: arith.Select, conditions: Values, if_true: Values, if_false: Values) -> Values | None:
    type = e.spell(op.result.type)
    if conditions[::2] == conditions[1::2]:
        choices = zip(conditions[::2], e.pack(type, if_true), e.pack(type, if_false))
        return e.unpack(type, [e.select(condition, "i32", *words) for condition, *words in choices], len(if_true))
    return _select_by_masks(e, op, type, if_true, if_false) if _can_mask(e, op.condition) else None


def _chooses_a_place(e: Emitter, op: arith.Select) -> bool:
    """Whether it is a step in a chain of selects among small numbers, as for the place of a pool's maximum."""

    def is_small(choice: Value) -> bool:
        if not (choice.type.element.is_int and isinstance(choice.op, arith.Constant | arith.Select)):
            return False
        bounds = e.axis[choice].bounds
        return choice.type.element.bits >= 8 and bounds.low >= 0 and bounds.high < 1 << 16

    return _can_mask(e, op.condition) and is_small(op.true_value) and is_small(op.false_value)


def _select_by_masks(e: Emitter, op: arith.Select, type: str, if_true: Values, if_false: Values) -> Values:
    choices = zip(_masks(e, op.condition), e.pack(type, if_true), e.pack(type, if_false), strict=True)
    return e.unpack(type, [by_table(e, _BLEND, *choice) for choice in choices], len(if_true))


def by_table(e: Emitter, table: int, *words: str) -> str:
    """A function of three words' bits, of which LLVM would make two instructions."""
    asm = Statement(e)
    operands = ", ".join(asm.use("i32", word) for word in words)
    return asm.emit(f"lop3.b32 {asm.result('i32')}, {operands}, 0x{table:X};", pure=True)[0]


def narrow_in_pairs(e: Emitter, type: str, values: Values) -> Values:
    """The instruction for a single value runs at a quarter of the rate."""
    wide = [e.vector("float", values[at : at + 2], 2) for at in range(0, len(values), 2)]
    narrow = [e.cast("fptrunc", "<2 x float>", pair, f"<2 x {type}>") for pair in wide]
    return e.unpack(type, [e.cast("bitcast", f"<2 x {type}>", pair, "i32") for pair in narrow], len(values))


def _can_mask(e: Emitter, condition: Value, depth: int = 0) -> bool:
    op = condition.op
    if isinstance(op, arith.CmpF):
        return op.predicate in _TESTS and _has_pairs(e, op.lhs)
    if op is None or type(op) not in _LOGIC or depth == _DEEPEST_LOGIC:
        return False
    return all(_can_mask(e, operand, depth + 1) for operand in op.operands)


def _masks(e: Emitter, condition: Value) -> Values:
    op = condition.op
    assert isinstance(op, arith.CmpF | arith.Binary)
    if not isinstance(op, arith.CmpF):
        return [e.binary(_LOGIC[type(op)], *pair) for pair in zip(_masks(e, op.lhs), _masks(e, op.rhs))]
    name, masks = f"set.{_TESTS[op.predicate]}.u32.{op.lhs.type.element}x2", []
    for lhs, rhs in zip(_words(e, op.lhs), _words(e, op.rhs)):
        asm = Statement(e)
        masks += asm.emit(f"{name} {asm.result('i32')}, {asm.use('i32', lhs)}, {asm.use('i32', rhs)};", pure=True)
    return masks
