"""The kernel author's own PTX."""

import re

from tt_opt.analysis.layouts import layout_of, with_repeated_registers
from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.shared import origin_of
from tt_opt.codegen.gpu.words import bits_of
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.dialects import tt, ttg
from tt_opt.ir.types import MemDescType, Type

Asm = tt.ElementwiseInlineAsm | ttg.InlineAsm

_REGISTER_BITS = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64}


@nvidia_lowers(tt.ElementwiseInlineAsm)
def _inline_asm(e: NvidiaEmitter, op: tt.ElementwiseInlineAsm) -> None:
    """Each statement works on `packed_element` elements; those below 32 bits share a register."""
    pack, count = op.packed_element, e.count(op.result.type)
    inputs, outputs = ([_register(e.spell(v.type), pack) for v in values] for values in (op.operands, op.results))
    widths = [[bits for bits, repeat in registers for _ in range(repeat)] for registers in (outputs, inputs)]
    constraints, holders = _integer_constraints(op, *widths)
    result_holders, results = holders[: len(widths[0])], [Values() for _ in op.results]
    for start in range(0, count, pack):
        integers = []
        for operand, (bits, repeat) in zip(op.operands, inputs):
            type, values = e.spell(operand.type), [e[operand][(start + at) % len(e[operand])] for at in range(pack)]
            words = [e.to_integer(type, value) for value in values] if repeat == pack else e.pack(type, values)
            integers += [(f"i{bits}" if repeat == pack else "i32", word) for word in words]
        arguments = [(to, e.resize(type, x, to)) for to, (type, x) in zip(holders[len(result_holders) :], integers)]
        returned = zip(result_holders, e.asm(op.asm_string, constraints, result_holders, arguments, op.pure))
        for result, values, (bits, repeat) in zip(op.results, results, outputs):
            type, holder = e.spell(result.type), f"i{bits}" if repeat == pack else "i32"
            words = [e.resize(*next(returned), holder) for _ in range(repeat)]
            values += [e.from_integer(type, word) for word in words] if repeat == pack else e.unpack(type, words, pack)
    e.values.update((result, values[:count]) for result, values in zip(op.results, results))


@nvidia_lowers(ttg.InlineAsm)
def _asm_of_thread(e: NvidiaEmitter, op: ttg.InlineAsm) -> None:
    """One statement takes all that a thread holds, a register for each element. A buffer is its address."""
    inputs: list[tuple[str, str]] = []
    for value in op.arguments:
        if isinstance(value.type, MemDescType):
            inputs.append(("i32", origin_of(e, value)))
        else:
            type = e.spell(value.type)
            inputs += [(f"i{bits_of(type)}", e.to_integer(type, e[value][index])) for index in _as_listed(value.type)]
    outputs = [bits_of(e.spell(result.type)) for result in op.results for _ in _as_listed(result.type)]
    constraints, holders = _integer_constraints(op, outputs, [bits_of(type) for type, _ in inputs])
    arguments = [(to, e.resize(type, x, to)) for to, (type, x) in zip(holders[len(outputs) :], inputs)]
    returned = zip(holders, e.asm(op.asm_string, constraints, holders[: len(outputs)], arguments, op.pure))
    for result in op.results:
        type = e.spell(result.type)
        words = {index: e.resize(*next(returned), f"i{bits_of(type)}") for index in _as_listed(result.type)}
        e.values[result] = [e.from_integer(type, words[index]) for index in range(len(words))]


def _as_listed(type: Type) -> list[int]:
    """Our register for each of Triton's, who also counts those that repeat an element."""
    if not (type.shape and type.encoding):
        return [0]
    elements = layout_of(type).register_elements
    return [elements.index(each) for each in with_repeated_registers(type.encoding, type.shape).register_elements]


def _integer_constraints(op: Asm, outputs: list[int], inputs: list[int]) -> tuple[str, list[str]]:
    """The constraints with integer registers in place of all others, and the type of each."""
    constraints = op.constraints.replace(" ", "").split(",")
    holders = [f"i{bits}" for bits in _checked_register_bits(op, constraints, outputs, inputs)]
    return re.sub("[fdc]", lambda m: {"f": "r", "d": "l", "c": "h"}[m[0]], ",".join(constraints)), holders


def _register(type: str, pack: int) -> tuple[int, int]:
    """The bits that one register holds of such an operand, and how many registers it takes."""
    together = min(pack, max(1, 32 // bits_of(type))) if type != "i1" else 1
    return together * bits_of(type), pack // together


def _checked_register_bits(op: Asm, constraints: list[str], outputs: list[int], inputs: list[int]) -> list[int]:
    """LLVM ends the process on a statement that does not add up, so it is checked here."""
    operands = [constraint for constraint in constraints if constraint and not constraint.startswith("~{")]
    if [c.startswith("=") for c in operands] != [True] * len(outputs) + [False] * len(inputs):
        raise op.error(
            f"the constraints '{op.constraints}' must name {len(outputs)} outputs, then {len(inputs)} inputs"
        )
    found: list[int] = []
    for constraint, needed in zip(operands, outputs + inputs):
        is_tied = constraint.isdigit() and int(constraint) < len(outputs)
        bits = found[int(constraint)] if is_tied else _REGISTER_BITS.get(constraint.lstrip("=&"), 0)
        if bits < needed:
            raise op.error(f"the constraint '{constraint}' does not give a register of {needed} bits")
        found.append(bits)
    for reference in re.findall(r"\$(\$|\{:uid\}|\{\d+\}|\d+|)", op.asm_string):
        if not reference or (reference.strip("{}").isdigit() and int(reference.strip("{}")) >= len(operands)):
            raise op.error(f"the assembly refers to ${reference}, but its operands are $0 to ${len(operands) - 1}")
    return found
