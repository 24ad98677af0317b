"""Arithmetic on 16-bit floats stays in 16 bits, where one instruction takes two of them.

    %x = arith.extf %a : bf16 to f32
    %y = arith.extf %b : bf16 to f32              =>     %r = arith.addf %a, %b {tt_opt.exact} : bf16
    %s = arith.addf %x, %y : f32
    %r = arith.truncf %s : f32 to bf16

The bits are the same, but for the payload of a NaN. Comparing, selecting, negating and taking extrema round nothing.
One sum, difference or product may be among them if it is only seen rounded: an f32 has over twice the digits, so
rounding to it first changes nothing, and the other ops give the same before a rounding as after it. Small whole
numbers, such as quantised weights less their zero point, are exact in either type.
"""

from enum import IntEnum
from math import isnan
from typing import NamedTuple

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.floats import whole_number_bounds
from tt_opt.dialects import arith, math, scf, tt
from tt_opt.dialects.arith import constant_value
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import FloatType, bf16, f16, f32
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Settings

_EXTREMA = (arith.MaximumF, arith.MaxNumF, arith.MinimumF, arith.MinNumF)
_CHOOSING = (arith.Select, arith.NegF, math.AbsF, *_EXTREMA, tt.Rearrangement)
_FROM_INTEGERS = (arith.SIToFP, arith.UIToFP)
_ROUNDING = (arith.AddF, arith.SubF, arith.MulF)


class _Loss(IntEnum):
    """How the result in 16 bits differs from the one in f32."""

    NONE = 0
    DIGITS = 1  # It is rounded, but never to zero: sums near zero are exact.
    DIGITS_OR_ALL = 2


class _Group(NamedTuple):
    """Ops that hang together, operands first."""

    ops: dict[Op, _Loss]
    format: FloatType


@register_pass("narrow-floats", target="nvidia")
def run(module: Module, options: Settings) -> None:
    """Compute in pairs of f16 or bf16 what gives the same bits as in f32."""
    sources = {op.src.type.element for op in module.find(arith.ExtF)}
    whole = _small_whole_numbers(module) if sources else set()
    for format in (f16, bf16):
        groups = _groups(_narrowable(module, format, whole), format) if format in sources else []
        chosen = [group for group in groups if _saves_instructions(group)]
        for group in chosen:
            _narrow(group)
        if chosen:
            erase_dead_ops(module)


def _small_whole_numbers(module: Module) -> set[Op]:
    """The tiles of f32 that are converted from integers, and their sums. Only dots' loops repay the search."""
    loops = {loop for dot in module.find(tt.Dot) if (loop := dot.enclosing(scf.For))}
    ops = [op for loop in loops for op in loop.walk() if isinstance(op, (*_FROM_INTEGERS, arith.AddF, arith.SubF))]
    ops = [op for op in ops if op.result.type.element is f32 and op.result.type.rank > 1]
    if not any(isinstance(op, _FROM_INTEGERS) for op in ops):
        return set()
    axis = AxisAnalysis(module)
    return {op for op in ops if whole_number_bounds(op.result, lambda value: axis[value].bounds)}


def _floats(op: Op) -> list[Value]:
    return [operand for operand in op.operands if operand.type.element.is_float]


def _widens(op: Op | None, format: FloatType) -> bool:
    return isinstance(op, arith.ExtF) and op.src.type.element is format


def _rounds_to(op: Op, format: FloatType) -> bool:
    return isinstance(op, arith.TruncF) and op.result.type.element is format


def _fits(value: Value, format: FloatType) -> bool:
    number = constant_value(value)
    if number is None:
        return _widens(value.op, format)
    return isnan(number) or format.round(number) == number


def _narrowable(module: Module, format: FloatType, whole: set[Op]) -> dict[Op, _Loss]:
    """An op whose loss could be seen stays in f32. So does what follows from it, which may show the loss of others."""
    kinds = (*_CHOOSING, *_ROUNDING, arith.CmpF)
    candidates = [
        op for op in module.walk() if op in whole or (isinstance(op, kinds) and op.operands[-1].type.element is f32)
    ]
    while True:
        found: dict[Op, _Loss] = {}
        for op in candidates:
            if op.result.type.is_tensor and (loss := _loss(op, found, format)) is not None:
                found[op] = _Loss.NONE if op in whole else loss
        candidates = [
            op
            for op, loss in found.items()
            if loss is _Loss.NONE or all(user in found or _rounds_to(user, format) for user in op.result.users)
        ]
        if len(candidates) == len(found):
            return found


def _loss(op: Op, found: dict[Op, _Loss], format: FloatType) -> _Loss | None:
    """None if it cannot be computed from its operands in 16 bits."""
    floats = _floats(op)
    if not all(operand.op in found or _fits(operand, format) for operand in floats):
        return None
    inherited = max((found[operand.op] for operand in floats if operand.op in found), default=_Loss.NONE)
    if isinstance(op, (*_CHOOSING, *_FROM_INTEGERS)):
        return inherited
    if isinstance(op, arith.CmpF):
        tests_sign = inherited is _Loss.DIGITS and 0 in map(constant_value, floats)
        return _Loss.NONE if inherited is _Loss.NONE or tests_sign or op.lhs is op.rhs else None
    if inherited is not _Loss.NONE:
        return None
    if isinstance(op, arith.MulF):
        return _Loss.DIGITS_OR_ALL
    return _Loss.NONE if 0 in map(constant_value, floats) else _Loss.DIGITS  # Triton writes -x as 0 - x.


def _groups(found: dict[Op, _Loss], format: FloatType) -> list[_Group]:
    """Ops hang together if one reads the other, or both read one extension. A group is narrowed whole or not at all."""
    first_of: dict[Op, Op] = {}
    groups: dict[Op, _Group] = {}
    for op, loss in found.items():
        pending = [op]
        while pending:
            reached = pending.pop()
            if reached not in first_of and (reached in found or _widens(reached, format)):
                first_of[reached] = op
                pending += [user for user in reached.result.users if user in found]
                pending += [operand.op for operand in reached.operands if operand.op and reached in found]
        groups.setdefault(first_of[op], _Group({}, format)).ops[op] = loss
    return list(groups.values())


def _saves_instructions(group: _Group) -> bool:
    """For two elements, extending takes two instructions, rounding one, and other ops one in place of two."""
    ops, format = group
    extensions = {operand for op in ops for operand in op.operands if _widens(operand.op, format)}
    saved = 2 * sum(all(user in ops for user in value.users) for value in extensions)
    for op in ops:
        outside = [user for user in op.result.users if user not in ops]
        roundings = sum(_rounds_to(user, format) for user in outside)
        saved += roundings + isinstance(op, (*_ROUNDING, *_EXTREMA, arith.CmpF))
        if len(outside) > roundings and not isinstance(op, arith.CmpF):
            saved -= 2
    return saved > 0


def _narrow(group: _Group) -> None:
    ops, format = group
    narrowed: dict[Value, Value] = {}

    def operand(b: Builder, value: Value) -> Value:
        if value in narrowed or not value.type.element.is_float:
            return narrowed.get(value, value)
        if isinstance(value.op, arith.ExtF):
            return value.op.src
        return arith.constant(b, constant_value(value), value.type.with_element(format))

    for op in ops:
        b, is_comparison = Builder.before(op), isinstance(op, arith.CmpF)
        type = op.result.type if is_comparison else op.result.type.with_element(format)
        copy = b.rebuild(op, [operand(b, value) for value in op.operands], [type])
        if isinstance(op, _ROUNDING):
            copy.attrs[markers.EXACT] = UNIT  # It was rounded before any other op on 16 bits read it.
        narrowed[op.result] = copy.result
    for op in ops:
        result = narrowed[op.result]
        for rounding in [user for user in op.result.users if _rounds_to(user, format)]:
            rounding.replace_with(result)
        if result.type is not op.result.type:
            result = Builder.before(op)(arith.ExtF, result, type=op.result.type)
        op.result.replace_uses(result)
    op.remark(f"this is computed in pairs of {format}, with the same bits")
