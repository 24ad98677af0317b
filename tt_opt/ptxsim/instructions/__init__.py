"""The instruction set. Importing a module of it fills the tables in `registry`."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions import (  # noqa: F401
    access,
    barriers,
    bits,
    bulk_copies,
    comparison,
    conversion,
    copies,
    floating,
    integer,
    launch_control,
    mbarriers,
    mma,
    system,
    tcgen05_memory,
    tcgen05_mma,
    warp,
    wgmma,
)
from tt_opt.ptxsim.instructions.registry import DECODERS, FLOAT_FORMULAS, FORMULAS, Formula
from tt_opt.ptxsim.instructions.single import usual_form
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import CARRY_FLAG, Instruction, Modifiers
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import STORAGE


def decode_instruction(instruction: Instruction) -> None:
    opcode = instruction.step.statement.opcode
    meaning = _look_up(opcode)
    if isinstance(meaning, Formula):
        instruction.step.action = _bind_plainly(meaning, instruction) or _bind(meaning, instruction)
        return
    modifiers = Modifiers(meaning, opcode[len(meaning) :].split(".")[1:])
    instruction.step.action = DECODERS[meaning](modifiers, instruction)
    modifiers.finish()


@cache
def _look_up(opcode: str) -> Formula | str:
    """The opcode's formula, or else the longest start of it that has a decoder."""
    parts = opcode.split(".")
    for length in range(len(parts), 0, -1):
        name = ".".join(parts[:length])
        if name in DECODERS:
            return name
        modifiers = Modifiers(name, parts[length:])
        is_float = bool(modifiers.types) and modifiers.type.is_float
        if decoder := (FLOAT_FORMULAS.get(name) if is_float else None) or FORMULAS.get(name):
            meaning = usual_form(modifiers) or decoder(modifiers)
            modifiers.finish()
            return meaning
    raise Fault("unsupported", f"unknown instruction {opcode}")


def _bind_plainly(formula: Formula, instruction: Instruction) -> Action | None:
    """Most instructions have one result, and registers of just their types' sizes. Those need no accessors."""
    operands, step = instruction.operands, instruction.step
    plan = _plain_plan(step.statement.opcode)
    if plan is None or len(operands) != len(formula.operands) + 1:
        return None
    names, sizes, reads = instruction.scope.names, instruction.program.register_bits, []
    for name, type in zip(operands[1:], formula.operands):
        index = names.get(name)
        if not isinstance(index, int):
            if name[0] in "!_":
                return None
            index = instruction.register(name, type)
        if sizes[index] != type.bits:
            return None
        reads.append(index)
    target = instruction.scope.find(operands[0])
    if not isinstance(target, int) or sizes[target] != formula.results[0].bits:
        return None
    step.reads, step.writes = reads, [target]
    return partial(plan, *reads, target)


@cache
def _plain_plan(opcode: str) -> Callable[..., None] | None:
    """It takes the numbers of the operands' registers and of the result's, and then what an action takes."""
    formula = _look_up(opcode)
    assert isinstance(formula, Formula)
    function, storage = formula.function, STORAGE[formula.results[0].bits]
    if len(formula.results) > 1 or formula.reads_carry or len(formula.operands) > 3:
        return None
    a_type, b_type, c_type, *_ = [type.dtype for type in formula.operands] * 3

    def unary(a: int, target: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a].view(a_type)).view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def binary(a: int, b: int, target: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a].view(a_type), registers[b].view(b_type)).view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def binary_on_bits(a: int, b: int, target: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a], registers[b])
        value = value if value.dtype is storage else value.view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def ternary(a: int, b: int, c: int, target: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a].view(a_type), registers[b].view(b_type), registers[c].view(c_type)).view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    def ternary_on_bits(a: int, b: int, c: int, target: int, cta: Cta, active: Threads) -> None:
        registers = cta.registers
        value = function(registers[a], registers[b], registers[c])
        value = value if value.dtype is storage else value.view(storage)
        registers[target] = value if active.is_all else np.where(active.mask, value, registers[target])

    plans: list[Callable[..., None]] = [unary, binary, ternary]
    if all(type.dtype is STORAGE[type.bits] for type in formula.operands):
        plans[1:] = binary_on_bits, ternary_on_bits
    return plans[len(formula.operands) - 1]


def _bind(formula: Formula, instruction: Instruction) -> Action:
    function = formula.function
    targets, *sources = instruction.operands
    names = [name.strip() for name in targets.split("|")]
    if formula.writes_carry:
        names.append(CARRY_FLAG)
    if formula.reads_carry:
        sources.append(CARRY_FLAG)
    repeats_last = formula.may_repeat_last and len(sources) > 2
    types = [*formula.operands, formula.operands[-1]] if repeats_last else formula.operands
    readers = [instruction.reader(name, type) for name, type in zip(sources, types, strict=True)]
    writers = [instruction.writer(name, type) for name, type in zip(names, formula.results)]
    write = writers[0]
    if len(formula.results) > 1:

        def run(cta: Cta, active: Threads) -> None:
            for write, value in zip(writers, function(*[read(cta.registers) for read in readers])):
                write(cta.registers, value, active)

        return run
    return lambda cta, active: write(cta.registers, function(*[read(cta.registers) for read in readers]), active)
