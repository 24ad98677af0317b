"""The instruction set. Importing a module of it fills the tables in `registry`."""

from functools import cache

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
    plain,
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


def decode_instruction(instruction: Instruction) -> None:
    opcode = instruction.step.statement.opcode
    meaning = _look_up(opcode)
    if isinstance(meaning, Formula):
        instruction.step.action = _bind(meaning, instruction)
        return
    modifiers = _modifiers(opcode, meaning)
    instruction.step.action = DECODERS[meaning](modifiers, instruction)
    modifiers.finish()


def _modifiers(opcode: str, name: str) -> Modifiers:
    return Modifiers(name, opcode[len(name) :].split(".")[1:])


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


@cache
def plain_plan(opcode: str) -> plain.Plan | None:
    meaning = _look_up(opcode)
    if isinstance(meaning, Formula):
        return plain.plan_of(meaning)
    modifiers = _modifiers(opcode, meaning)
    if meaning == "mov" and not modifiers.left:
        return plain.plan_of_copy(modifiers.type)
    test = comparison.single_test(modifiers) if meaning == "setp" else None
    return test and plain.plan_of(test)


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
