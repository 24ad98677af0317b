"""The short way for most instructions: one result, no guard, and registers of just their types' sizes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tt_opt.ptxsim.instructions.registry import Formula
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Scope
from tt_opt.ptxsim.parser import Statement
from tt_opt.ptxsim.program import EXIT, Step
from tt_opt.ptxsim.special import CLOCKS
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import STORAGE, Type


class Plan(NamedTuple):
    """`run` takes the numbers of the result's register and of the operands', and then what an action takes."""

    run: Callable[..., None]
    types: tuple[Type, ...]  # In that order.


def bind(plan: Plan, statement: Statement, scope: Scope) -> Step | None:
    """None if this statement has to go the long way."""
    run, types = plan
    operands, names, sizes = statement.operands, scope.names, scope.program.register_bits
    places: list[int] = []
    if len(operands) != len(types):
        return None
    for name, type in zip(operands, types):
        index = names.get(name)
        if index is None:
            if not places:
                index = scope.find(name)
            elif name[0] not in "!_{" and name not in CLOCKS:
                index = scope.register(name, type)
        if not isinstance(index, int) or sizes[index] != type.bits:
            return None
        places.append(index)
    return Step(statement, partial(run, *places), EXIT, None, False, None, places[1:], places[:1], run is _copy, True)


def _copy(target: int, source: int, cta: Cta, active: Threads) -> None:
    registers = cta.registers
    value = registers[source]
    registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])


def plan_of_copy(type: Type) -> Plan:
    return Plan(_copy, (type, type))


def plan_of(formula: Formula) -> Plan | None:
    function, storage = formula.function, STORAGE[formula.results[0].bits]
    if len(formula.results) > 1 or formula.reads_carry or len(formula.operands) > 3:
        return None
    a_type, b_type, c_type, *_ = [type.dtype for type in formula.operands] * 3

    def unary(target: int, a: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a].view(a_type)).view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def binary(target: int, a: int, b: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a].view(a_type), registers[b].view(b_type))
        value = value if value.dtype is storage else value.view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def binary_on_bits(target: int, a: int, b: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a], registers[b])
        value = value if value.dtype is storage else value.view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def ternary(target: int, a: int, b: int, c: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a].view(a_type), registers[b].view(b_type), registers[c].view(c_type)).view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def ternary_on_bits(target: int, a: int, b: int, c: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a], registers[b], registers[c])
        value = value if value.dtype is storage else value.view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    plans: list[Callable[..., None]] = [unary, binary, ternary]
    if all(type.dtype is STORAGE[type.bits] for type in formula.operands):
        plans[1:] = binary_on_bits, ternary_on_bits
    return Plan(plans[len(formula.operands) - 1], (*formula.results, *formula.operands))
