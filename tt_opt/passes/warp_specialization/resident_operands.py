"""Keeping in registers the left operand that every iteration of a loop multiplies, as attention's queries.

    for …:                                  %a = ttg.local_load %q
      dot %q, %k, …              =>         for …:
                                              dot %a, %k, …

A narrow `wgmma` with both operands in shared memory reads them more slowly than it multiplies. Legal because nothing
writes the buffer during the loop: it is the consumers' until they release it.
"""

from tt_opt.analysis.registers import registers_needed, registers_of
from tt_opt.dialects import ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import DotOperand
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value
from tt_opt.ir.types import Type
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_NARROW = 64  # Columns of a result.


@register_pass("keep-operands", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Keep in registers the left operand of a wgmma that is the same in every iteration, if there is room."""
    for special in module.find(ttg.WarpSpecialize):
        # Only of the slots that `--hopper-warpspec` has made is it known how long they stay as they are.
        if special.actual_registers and any(markers.RELEASE in op.attrs for op in special.walk()):
            _keep_operands(special, special.actual_registers[0])


def _keep_operands(special: ttg.WarpSpecialize, registers: int) -> None:
    spare = {loop: registers - registers_needed(loop) for loop in innermost_loops(special)}
    readers: dict[tuple[Value, Type], list[ttng.WarpGroupDot]] = {}
    for dot in special.find(ttng.WarpGroupDot):
        operand, mma = dot.a.type, dot.result.type.encoding
        if mma and not operand.is_tensor and operand.element.bits == 16 and dot.result.type.shape[1] <= _NARROW:
            type = operand.element.with_shape(operand.shape, DotOperand(0, mma, 2))
            readers.setdefault((dot.a, type), []).append(dot)
    for (buffer, type), dots in readers.items():
        first, last = (dot.ancestor_in(buffer.block) or dot for dot in (dots[0], dots[-1]))
        holders = {loop: loop.ancestor_in(buffer.block) for loop in spare}
        spanned = [loop for loop, op in holders.items() if op and not op.is_before(first) and not last.is_before(op)]
        if not any(loop.contains(dot) for loop in spanned for dot in dots):
            continue
        if any(spare[loop] < registers_of(type) for loop in spanned):
            dots[0].remark("this dot's left operand stays in shared memory, for want of registers")
            continue
        for loop in spanned:
            spare[loop] -= registers_of(type)
        resident = Builder.before(first).located_at(dots[0])(ttg.LocalLoad, buffer, type=type)
        for dot in dots:
            dot.a = resident
        dots[0].remark("this dot's left operand stays in registers")
