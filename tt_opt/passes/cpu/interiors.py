"""A formula as it reads inside a tensor, away from all edges: masks are true, nothing wraps, addresses are linear.

    tt.load %w + %k / 8 * %stride + %n % %size, mask %k < %depth     =>     tt.load %first + (%k >> 3) * %stride + %n

One test for the whole box of indices says whether the two are the same. `--optimize-masks` has one for each row, which
costs as much as a short row does.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tt_opt.analysis.integers import divisibility
from tt_opt.analysis.integers.affine import DIVISIONS, QUOTIENTS
from tt_opt.analysis.integers.nests import Linear, Linearizer, conjuncts, dependences
from tt_opt.dialects import arith, tt
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.types import i1, i32, i64
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.scalars import Int, Scalars, folded, needed_ops

_CUTS = (*DIVISIONS, *QUOTIENTS, arith.AndI)


def mask_parts(block: Block) -> list[Value]:
    masks = [op.mask for op in block if isinstance(op, tt.Load | tt.Store) and op.mask]
    return list(dict.fromkeys(part for mask in masks for part in conjuncts(mask)))


def assume_interior(b: Scalars, block: Block, extents: Mapping[Value, Int], lanes: Value) -> Int:
    """Simplify the block for indices below `extents`, which are positive. Returns the condition, computed at `b`.

    A stride along the index `lanes` that is known only at run time is taken to be 1.
    """
    indices, origin = dict(extents), dict[Value, Int]()
    conditions: list[Int] = []
    for op in [op for op in block if op.results and op.result.type is i32 and isinstance(op, _CUTS)]:
        # Such a result is not linear in the indices, but it has a range. So it counts as one more index.
        if cut := _cut(Linearizer(b, block, indices, origin), op):
            origin[cut.value], indices[cut.value] = cut.first, cut.extent
            conditions.append(cut.holds)
    linear = Linearizer(b, block, indices, origin)
    margins = {part: linear.margin(part) for part in mask_parts(block) if part in linear.varying}
    true = [part for part in mask_parts(block) if margins.get(part) or part not in linear.varying]
    conditions += [linear.holds([], [m]) if (m := margins.get(part)) else linear.invariant(part) for part in true]
    forms = _outermost_forms(linear, block, indices, true)
    conditions.append(linear.holds(forms.values()))
    for value, form in forms.items():
        strides, place = list(form.strides), list(indices).index(lanes)
        if value.type.is_pointer and isinstance(folded(strides[place]), Value):
            conditions.append(b.compare("eq", strides[place], 1))
            strides[place] = 1
        value.replace_uses(_evaluated(value, form.start, strides, list(indices), origin))
    for part in true:
        part.replace_uses(Scalars(block, block.first, block.parent_op).value(True, i1), _users_in(block, part))
    _drop_true_masks(block)
    return b.all(conditions)


def _users_in(block: Block, value: Value) -> list[Op]:
    return [user for user in value.users if user.ancestor_in(block)]


class _Cut(NamedTuple):
    value: Value
    first: Int
    extent: Int
    holds: Int


def _cut(linear: Linearizer, op: Op) -> _Cut | None:
    """A quotient, or the low bits of a number: what picks one of the weights in a word, or the scale they share.

    Any other remainder is left to the linearizer, which takes it not to wrap.
    """
    b, inner, (x, y) = linear.b, Scalars.ahead_of(op), op.operands
    if x not in linear.varying or y in linear.varying or linear.form(x) is None:
        return None
    divisor = linear.invariant(y)
    if isinstance(op, arith.ShRSI | arith.ShRUI | arith.AndI):
        if not isinstance(divisor, int) or not 0 <= divisor < (1 << 30 if isinstance(op, arith.AndI) else 31):
            return None
        divisor = divisor + 1 if isinstance(op, arith.AndI) else 1 << divisor
    is_power_of_two = isinstance(divisor, int) and divisor > 0 and divisor & (divisor - 1) == 0
    if not isinstance(op, QUOTIENTS) and not is_power_of_two:
        return None
    dividend = linear.widened(x, is_signed=False)
    holds = b.all([linear.holds([dividend]), b.compare("sgt", divisor, 0)])
    if isinstance(op, QUOTIENTS):
        low, high = (b.quotient(b.resize(end(dividend), i32), divisor) for end in (linear.lowest, linear.highest))
        value, first, count = inner.div(x, divisor), low, b.add(b.sub(high, low), 1)
    else:
        value, first, count = inner.bit_and(x, inner.sub(divisor, 1)), 0, divisor
    if not isinstance(value, Value) or value is x:
        return None
    op.replace_with(value)
    return _Cut(value, first, count, holds)


def _live_ops(block: Block, ignored: list[Value]) -> set[Op]:
    effects = [op for op in block if not op.results or op.regions]
    return {*effects, *needed_ops(block, [value for op in effects for value in op.operands], ignored)}


def _outermost_forms(
    linear: Linearizer, block: Block, indices: Mapping[Value, Int], ignored: list[Value]
) -> dict[Value, Linear]:
    """Of the linear values that go into something that is not linear."""
    needed, sources = _live_ops(block, ignored), dependences(block)

    def is_linear(op: Op) -> bool:
        return len(op.results) == 1 and op.result not in indices and linear.form(op.result) is not None

    used = [value for op in block if op in needed and not is_linear(op) for value in op.operands]
    # An address in a buffer is plain already, and must stay one whose buffer can be told.
    used = [value for value in used if not value.type.is_pointer or memory_of(value) is None]
    return {x: form for x in used if sources.get(x) and x not in indices and (form := linear.form(x))}


def _evaluated(
    value: Value, start: Int, strides: list[Int], indices: list[Value], origin: Mapping[Value, Int]
) -> Value:
    assert value.op is not None
    b, type = Scalars.behind(value.op), i64 if value.type.is_pointer else value.type
    if isinstance(start, Value) and not value.type.is_pointer and (multiple := divisibility.of_scalar(start)) > 1:
        start = b.bit_and(start, -multiple)  # This changes nothing, but lets LLVM see which indices share a word.
    total = start
    for index, stride in zip(indices, strides):
        if folded(stride) != 0:
            total = b.add(total, b.mul(b.sub(b.resize(index, type), b.resize(origin.get(index, 0), type)), stride))
    return b.value(total, value.type)


def _drop_true_masks(block: Block) -> None:
    for op in block:
        if isinstance(op, tt.Load | tt.Store) and op.mask and all(folded(part) == 1 for part in conjuncts(op.mask)):
            if isinstance(op, tt.Load):
                op.other = None
            op.mask = None
    needed = _live_ops(block, [])
    for op in reversed(list(block)):
        if op not in needed:
            op.erase()
