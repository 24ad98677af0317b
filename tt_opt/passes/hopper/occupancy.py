"""Sharing a multiprocessor's registers and shared memory among CTAs, and a CTA's among its warp groups."""

from typing import NamedTuple

from tt_opt.dialects import scf, ttng
from tt_opt.passes.hopper.channels import Plan
from tt_opt.passes.loops.transport import registers_of, target_of

_REGISTERS_PER_LANE = 512  # 64K registers, over the 128 threads of a warp group.
_MOST_REGISTERS = 240
_STEP = 8  # `setmaxnreg` takes multiples of this.
_PRODUCER_REGISTERS, _FEWEST_REGISTERS = 40, 24
_OVERHEAD_REGISTERS = 48  # Addresses, cursors and temporaries.
_RESERVED_BYTES = 1024  # What the driver takes for each CTA.
_MOST_CTAS = 3


class Share(NamedTuple):
    ctas: int
    consumer_registers: int
    producer_registers: int
    spare_bytes: int


def registers_needed(loop: scf.For) -> int:
    """An estimate: what the loop carries, the results of the dots that it does not carry, and operands in registers."""
    dots = loop.find(ttng.WarpGroupDot)
    sums = {dot.c for dot in dots}
    values = [*loop.yielded, *(dot.result for dot in dots if dot.result not in sums), *(dot.a for dot in dots)]
    carried = set(loop.carried)
    return _OVERHEAD_REGISTERS + sum(registers_of(v.type) for v in set(values) - carried if v.type.is_tensor)


def most_registers(groups: int, ctas: int = 1, producer: int = _FEWEST_REGISTERS) -> int:
    """What each consumer can have, when all groups start with as many as fit and the producer gives some up."""
    at_launch = _REGISTERS_PER_LANE // ctas // (groups + 1) // _STEP * _STEP
    return min((at_launch * (groups + 1) - producer) // groups // _STEP * _STEP, _MOST_REGISTERS)


def share_out(plan: Plan, groups: int) -> Share:
    """As many CTAs as fit, since one's epilogue then overlaps another's dots."""
    needed = max(map(registers_needed, plan.loops))
    total_bytes = target_of(plan.loops[0]).shared_bytes + _RESERVED_BYTES
    for ctas in range(_MOST_CTAS, 0, -1):
        spare_bytes = total_bytes // ctas - _RESERVED_BYTES - plan.least_bytes
        if spare_bytes >= 0 and most_registers(groups, ctas) >= needed:
            break
    is_roomy = most_registers(groups, ctas, _PRODUCER_REGISTERS) >= needed + _STEP
    producer = _PRODUCER_REGISTERS if is_roomy else _FEWEST_REGISTERS
    consumer = most_registers(groups, ctas, producer)
    # The groups hand over exactly what they started with, so the producer keeps what is left.
    at_launch = -(-(consumer * groups + producer) // (groups + 1) // _STEP) * _STEP
    return Share(ctas, consumer, at_launch * (groups + 1) - consumer * groups, spare_bytes)
