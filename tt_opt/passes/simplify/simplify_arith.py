"""Identities of arithmetic. Each holds for every input, with wrapping integers, NaNs and signed zeros."""

import math

from tt_opt.analysis.hints import has_hints
from tt_opt.dialects import arith, tt
from tt_opt.dialects.arith import constant, constant_value
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import Outcome, Rewriter, pattern
from tt_opt.ir.traits import COMMUTATIVE, ELEMENTWISE, PURE
from tt_opt.passes.simplify.folding import fold

_ALL_ONES = -1
_NEUTRAL: dict[type[Op], int] = {
    **dict.fromkeys((arith.AddI, arith.SubI, arith.OrI, arith.XOrI, arith.MaxUI), 0),
    **dict.fromkeys((arith.ShLI, arith.ShRSI, arith.ShRUI), 0),
    **dict.fromkeys((arith.MulI, arith.DivSI, arith.DivUI, arith.CeilDivSI, arith.CeilDivUI, arith.FloorDivSI), 1),
    **dict.fromkeys((arith.AndI, arith.MinUI), _ALL_ONES),
}
# The right operand that decides the result, and that result.
_DECIDING: dict[type[Op], tuple[int, int]] = {
    **dict.fromkeys((arith.MulI, arith.AndI, arith.MinUI, tt.MulHiUI), (0, 0)),
    **dict.fromkeys((arith.RemSI, arith.RemUI), (1, 0)),
    **dict.fromkeys((arith.OrI, arith.MaxUI), (_ALL_ONES, _ALL_ONES)),
}
_IDEMPOTENT = (arith.AndI, arith.OrI, arith.MinSI, arith.MaxSI, arith.MinUI, arith.MaxUI)
_ASSOCIATIVE = (*_IDEMPOTENT, arith.AddI, arith.MulI, arith.XOrI)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_NEGATED = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le", "eq": "ne", "ne": "eq"}


def _equals(value: Value, number: int) -> bool:
    held = constant_value(value)
    return held is not None and (held - number) % (1 << value.type.element.bits) == 0


def negated(condition: Value) -> Value | None:
    """c, if `condition` is `c xor true`."""
    op = condition.defined_by(arith.XOrI)
    return op.lhs if op and condition.type.element.bits == 1 and constant_value(op.rhs) == 1 else None


@pattern(traits=PURE | ELEMENTWISE)
def fold_constants(op: Op, rw: Rewriter) -> Outcome:
    if not op.operands or type(op.operands[0].op) is not arith.Constant:
        return None
    numbers = [constant_value(value) for value in op.operands]
    result = None if None in numbers or len(op.results) != 1 else fold(op, numbers)
    return None if result is None else constant(rw, result, op.result.type)


@pattern(arith.Binary, traits=COMMUTATIVE)
def put_constant_on_the_right(op: arith.Binary, rw: Rewriter) -> Outcome:
    lhs, rhs = op.operands
    if not isinstance(lhs.op, arith.Constant) or isinstance(rhs.op, arith.Constant):
        return None
    op.operands.reverse()
    return True


@pattern(arith.IntBinary)
def drop_trivial_integer_op(op: arith.IntBinary, rw: Rewriter) -> Outcome:
    kind, (lhs, rhs) = type(op), op.operands
    if lhs is rhs:
        if isinstance(op, _IDEMPOTENT):
            return lhs
        return constant(rw, 0, lhs.type) if isinstance(op, arith.SubI | arith.XOrI) else None
    if isinstance(rhs.op, arith.Constant):
        if kind in _NEUTRAL and _equals(rhs, _NEUTRAL[kind]):
            return lhs
        if kind in _DECIDING and _equals(rhs, _DECIDING[kind][0]):
            return constant(rw, _DECIDING[kind][1], lhs.type)
    return None


@pattern(*_ASSOCIATIVE)
def merge_constants(op: arith.IntBinary, rw: Rewriter) -> Outcome:
    """(x * 3) * 5 is x * 15."""
    inner = op.operands[0].op
    if not isinstance(inner, type(op)) or (outer_number := constant_value(op.rhs)) is None or has_hints(inner):
        return None
    inner_number = constant_value(inner.rhs)
    merged = None if inner_number is None else fold(op, [inner_number, outer_number])
    return None if merged is None else rw(type(op), inner.lhs, constant(rw, merged, op.result.type))


@pattern(arith.AddI, arith.SubI)
def merge_added_and_subtracted(op: arith.IntBinary, rw: Rewriter) -> Outcome:
    """(x + 64) - 1 is x + 63, (x - y) + y and (x + y) - y are x."""
    is_sum = isinstance(op, arith.AddI)
    for left, right in (op.operands, op.operands[::-1]) if is_sum else (op.operands,):
        inner = left.op
        if not isinstance(inner, arith.AddI | arith.SubI) or has_hints(inner):
            continue
        inner_is_sum = isinstance(inner, arith.AddI)
        if inner_is_sum != is_sum and inner.rhs is right:
            return inner.lhs
        if inner_is_sum and not is_sum and inner.lhs is right:
            return inner.rhs
        first, second = constant_value(inner.rhs), constant_value(right)
        if first is not None and second is not None:
            total = (first if inner_is_sum else -first) + (second if is_sum else -second)
            return rw(arith.AddI, inner.lhs, constant(rw, total, left.type))
    return None


@pattern(arith.SubI)
def find_remainder(op: arith.SubI, rw: Rewriter) -> Outcome:
    """x - x / n * n is x % n, of which the analyses know the range."""
    product = op.rhs.defined_by(arith.MulI)
    for quotient, factor in (product.operands, product.operands[::-1]) if product else ():
        if isinstance(quotient.op, arith.DivSI) and quotient.op.operands == [op.lhs, factor]:
            return rw(arith.RemSI, op.lhs, factor)
    return None


@pattern(arith.XOrI)
def cancel_xor(op: arith.XOrI, rw: Rewriter) -> Outcome:
    for left, right in (op.operands, op.operands[::-1]):
        inner = left.defined_by(arith.XOrI)
        if inner and right in inner.operands:
            return inner.lhs if inner.rhs is right else inner.rhs
    condition = negated(op.result)
    compare = condition.defined_by(arith.CmpI) if condition else None
    if compare:
        predicate = compare.predicate[:-2] + _NEGATED[compare.predicate[-2:]]
        return rw(arith.CmpI, compare.lhs, compare.rhs, predicate=predicate)
    return None


@pattern(arith.AndI, arith.OrI, arith.XOrI)
def extend_after_logic(op: arith.IntBinary, rw: Rewriter) -> Outcome:
    left, right = op.lhs.op, op.rhs.op
    if not isinstance(left, arith.ExtSI | arith.ExtUI) or not isinstance(right, type(left)):
        return None
    if left.src.type is not right.src.type or len(op.lhs.users) + len(op.rhs.users) > 2:
        return None
    return rw(type(left), rw(type(op), left.src, right.src), type=op.result.type)


@pattern(arith.CmpI)
def simplify_comparison(op: arith.CmpI, rw: Rewriter) -> Outcome:
    lhs, rhs, relation = op.lhs, op.rhs, op.predicate[-2:]
    if lhs is rhs:
        return constant(rw, relation in ("eq", "le", "ge"), op.result.type)
    if isinstance(lhs.op, arith.Constant) and not isinstance(rhs.op, arith.Constant):
        return rw(arith.CmpI, rhs, lhs, predicate=op.predicate[:-2] + _MIRRORED[relation])
    if relation == "ne" and constant_value(rhs) == 0:
        if lhs.type is op.result.type:
            return lhs
        if isinstance(lhs.op, arith.ExtSI | arith.ExtUI) and lhs.op.src.type is op.result.type:
            return lhs.op.src
    if isinstance(lhs.op, arith.ExtSI) and isinstance(rhs.op, arith.ExtSI) and lhs.op.src.type is rhs.op.src.type:
        return rw(arith.CmpI, lhs.op.src, rhs.op.src, predicate=op.predicate)
    return None


@pattern(arith.Select)
def simplify_select(op: arith.Select, rw: Rewriter) -> Outcome:
    condition, on_true, on_false = op.operands
    if on_true is on_false:
        return on_true
    if (known := constant_value(condition)) is not None:
        return on_true if known else on_false
    if opposite := negated(condition):
        return rw(arith.Select, opposite, on_false, on_true)
    if condition.type is op.result.type and (constant_value(on_true), constant_value(on_false)) == (1, 0):
        return condition
    for arm in (1, 2):
        inner = op.operands[arm].defined_by(arith.Select)
        if inner and inner.condition is condition:
            op.set_operand(arm, inner.operands[arm])
            return True
    return None


@pattern(arith.FloatBinary)
def drop_trivial_float_op(op: arith.FloatBinary, rw: Rewriter) -> Outcome:
    """x + 0.0 stays: it turns -0.0 into 0.0."""
    if op.lhs is op.rhs and isinstance(op, arith.MinimumF | arith.MaximumF | arith.MinNumF | arith.MaxNumF):
        return op.lhs
    number = constant_value(op.rhs)
    if number == 1 and isinstance(op, arith.MulF | arith.DivF | tt.PreciseDivF):
        return op.lhs
    if number == 0 and isinstance(op, arith.AddF if math.copysign(1, number) < 0 else arith.SubF):
        return op.lhs
    return None


@pattern(arith.NegF)
def cancel_negations(op: arith.NegF, rw: Rewriter) -> Outcome:
    return op.src.op.src if isinstance(op.src.op, arith.NegF) else None


@pattern(arith.Cast)
def merge_casts(op: arith.Cast, rw: Rewriter) -> Outcome:
    target, inner = op.result.type, op.src.op
    if op.src.type is target:
        return op.src
    if not isinstance(inner, arith.Cast):
        return None
    source, kinds = inner.src, (type(inner), type(op))
    if kinds in ((arith.ExtSI, arith.TruncI), (arith.ExtUI, arith.TruncI), (arith.ExtF, arith.TruncF)):
        if source.type is target:
            return source
        if kinds[1] is arith.TruncF:
            return None
        return rw(kinds[source.type.element.bits > target.element.bits], source, type=target)
    if kinds in ((tt.PtrToInt, tt.IntToPtr), (tt.IntToPtr, tt.PtrToInt)):
        return source if source.type is target else None
    is_chain = kinds[0] is kinds[1] and isinstance(op, arith.ExtSI | arith.ExtUI | arith.ExtF | arith.TruncI)
    if is_chain or kinds in ((arith.ExtUI, arith.ExtSI), (arith.Bitcast, arith.Bitcast), (tt.Bitcast, tt.Bitcast)):
        return rw(kinds[0], source, type=target)
    return None


PATTERNS = [
    fold_constants,
    put_constant_on_the_right,
    drop_trivial_integer_op,
    merge_constants,
    merge_added_and_subtracted,
    find_remainder,
    cancel_xor,
    extend_after_logic,
    simplify_comparison,
    simplify_select,
    drop_trivial_float_op,
    cancel_negations,
    merge_casts,
]
