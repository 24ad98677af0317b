"""Estimates of the registers that each thread needs."""

from tt_opt.analysis.layouts import layout_of
from tt_opt.dialects import scf, tt, ttng
from tt_opt.ir.types import Type

MOST_REGISTERS = 248

_OVERHEAD_REGISTERS = 48  # Addresses, cursors and temporaries.


def registers_of(type: Type) -> int:
    """How many 32-bit registers of each thread a tensor takes, if narrow elements are packed."""
    return max(1, (type.element_bytes << len(layout_of(type).register)) // 4)


def registers_needed(loop: scf.For) -> int:
    """What the loop carries, the results of the dots that it does not carry, and their left operands in registers."""
    dots = [op for op in loop.walk() if isinstance(op, tt.Dot | ttng.WarpGroupDot)]
    sums = {dot.c for dot in dots}
    values = [*loop.yielded, *(dot.result for dot in dots if dot.result not in sums), *(dot.a for dot in dots)]
    carried = set(loop.carried)
    return _OVERHEAD_REGISTERS + sum(registers_of(v.type) for v in set(values) - carried if v.type.is_tensor)
