"""Sharing a multiprocessor's registers and shared memory among CTAs, and a CTA's among its warp groups."""

from itertools import combinations
from typing import NamedTuple

from tt_opt.analysis.registers import MAX_REGISTERS, registers_needed, registers_of, registers_to_hold
from tt_opt.analysis.tuning_hints import hint
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import module_of
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.passes.layouts.dots import DEQUANTISING
from tt_opt.passes.pipelining.chains import is_short
from tt_opt.passes.pipelining.dependences import consumers, may_precede
from tt_opt.passes.pipelining.fed_dots import fed_dots
from tt_opt.passes.pipelining.transport import fits_in_registers, target_of
from tt_opt.passes.tensor_cores.accelerate_matmul import WGMMA_ROWS
from tt_opt.passes.tma.gathers import gathers_only_vectors, registers_to_gather
from tt_opt.passes.warp_specialization.channels import FULL_SUMS, Declined, Plan
from tt_opt.passes.warp_specialization.tickets import draws_in
from tt_opt.passes.warp_specialization.tile_order import ancestors
from tt_opt.targets.gpu import RESERVED_SHARED_BYTES, WARPS_PER_GROUP

KEEPS_OUT_A_CTA = "its registers would leave no room for a second CTA, which hides more than a producer does"

_REGISTERS_PER_LANE = 512  # 64K registers, over the 128 threads of a warp group.
_STEP = 8  # `setmaxnreg` takes multiples of this.
_PRODUCER_REGISTERS, _FEWEST_REGISTERS = 40, 24
_SQUEEZED_REGISTERS = 32  # How much of the estimate ptxas can do without.
_MASK_REGISTERS = 4  # The indices and bounds of a comparison of tensors, which come out of that.
_INSTRUCTION_MARGIN = 32  # ptxas wants one wgmma to fit, with this much to spare, in what a thread has at launch.
_LONG_EPILOGUE = 96  # From here on a second team pays.
_HUGE_EPILOGUE = 800  # Each team has its own copy, and two of these overflow the instruction cache.
_MAX_CTAS = 3
_SMALL_STAGE_BYTES = 16 << 10


class Share(NamedTuple):
    ctas: int
    teams: int
    consumer_registers: int
    producer_registers: int
    spare_bytes: int


def _at_launch(groups: int, ctas: int) -> int:
    return min(_REGISTERS_PER_LANE // ctas // (groups + 1) // _STEP * _STEP, MAX_REGISTERS)


def max_registers(groups: int, ctas: int = 1, producer: int = _FEWEST_REGISTERS) -> int:
    """What each consumer can have, when all groups start with as many as fit and the producer gives some up."""
    return min((_at_launch(groups, ctas) * (groups + 1) - producer) // groups // _STEP * _STEP, MAX_REGISTERS)


def plan_that_pays(kernel: tt.Func, plan: Plan) -> Plan:
    """A CTA alone on a multiprocessor leaves the tensor cores idle while its warps do other work."""
    groups = module_of(kernel).num_warps // WARPS_PER_GROUP
    if hint(kernel, "occupancy"):
        return plan
    is_brief = all(is_short(loop) and _stores_an_operand(loop) for loop in plan.loops)
    if groups == 1 and (is_brief or _waits_outside_loops(kernel, plan)):
        wants_company = True
    elif groups == 1 and not _only_sums(plan):
        for depth in range(max(channel.depth for channel in plan.channels), 1, -1):
            leaner = plan._replace(channels=[old._replace(depth=min(old.depth, depth)) for old in plan.channels])
            if share_out(leaner, groups, allow_teams=False).ctas > 1:
                return leaner
        # With loaded trip counts there will be no persistence to make up for it.
        wants_company = any(map(_has_loaded_bounds, plan.loops))
    elif groups == 1:
        wants_company = any(_has_loaded_bounds(loop) and _stores_an_operand(loop) for loop in plan.loops)
    else:
        is_small = all(_dequantises_a_small_tile(loop) or _is_short_and_low(loop) for loop in plan.loops)
        wants_company = groups == 2 and _only_sums(plan) and is_small
    if wants_company and has_room_for_two(plan):
        raise Declined(KEEPS_OUT_A_CTA)
    return plan


def _has_loaded_bounds(loop: scf.For) -> bool:
    return any(isinstance(op, tt.Load) for op in ancestors(loop.operands[:3]))


def _is_short_and_low(loop: scf.For) -> bool:
    """With the rows of one `wgmma`, which two warp groups have to share."""
    return is_short(loop) and {dot.result.type.shape[0] for dot in loop.find(ttng.WarpGroupDot)} == {WGMMA_ROWS}


def _waits_outside_loops(kernel: tt.Func, plan: Plan) -> bool:
    """Whether the consumers load a tile for a dot outside the loops, which no producer would hide."""
    leftovers = [loop for loop in kernel.find(scf.For) if markers.LEFTOVER in loop.attrs]  # These seldom run.
    dots = [dot for dot in fed_dots(kernel) if not any(loop.contains(dot) for loop in (*plan.loops, *leftovers))]
    loads = [op for op in ancestors(dot.b for dot in dots) if isinstance(op, tt.Load)]
    return any(load.result.type.rank > 1 and markers.GATHERED not in load.attrs for load in loads)


def _stores_an_operand(loop: scf.For) -> bool:
    """Whether the consumers compute a tile and put it in shared memory, while the tensor cores wait for it."""
    sources = [op.src.op for op in loop.find(ttg.LocalAlloc) if op.src]
    return any(source and source.traits & ELEMENTWISE for source in sources)


def _dequantises_a_small_tile(loop: scf.For) -> bool:
    """Small enough for two CTAs of two warp groups, if there is no producer."""
    casts = [op.result.type for op in loop.body if isinstance(op, DEQUANTISING)]
    sums = sum(registers_of(dot.result.type) for dot in fed_dots(loop))
    return sums <= _REGISTERS_PER_LANE // 8 and not all(map(fits_in_registers, casts))


def share_out(plan: Plan, groups: int, allow_teams: bool) -> Share:
    """A plain product gets the multiprocessor and many slots. Else CTAs share it, and fill each other's pauses."""
    dots = [dot for loop in plan.loops for dot in fed_dots(loop)]
    needed = max(map(registers_needed, plan.loops))
    widest = max(_instruction_registers(dot) for dot in dots) + _INSTRUCTION_MARGIN
    masks = max(sum(test.result.type.is_tensor for test in loop.find(arith.CmpI)) for loop in plan.loops)
    total_bytes = target_of(plan.loops[0]).shared_bytes + RESERVED_SHARED_BYTES
    gathering = max(map(registers_to_gather, plan.loops))
    fewest, ample = max(gathering, _FEWEST_REGISTERS), max(gathering, _PRODUCER_REGISTERS)
    if all(map(gathers_only_vectors, plan.loops)):
        fewest = _FEWEST_REGISTERS  # Such a producer has time for a few spills, and the consumers do not.
    is_sum = _only_sums(plan)
    epilogue = _epilogue_size(plan.loops[0])
    is_product = is_sum and not any(dot.a.type.is_tensor for dot in dots) and epilogue < _HUGE_EPILOGUE
    if groups == 1 and any(
        is_short(loop) or _has_loaded_bounds(loop) or _stores_an_operand(loop) for loop in plan.loops
    ):
        is_product = False
    if groups == 1 and gathering:
        # One producer is too slow with a small tile's addresses, and has to wait for each program that it draws.
        is_small = sum(channel.bytes // channel.depth for channel in plan.channels) <= _SMALL_STAGE_BYTES
        fits_thrice = needed <= max_registers(groups, _MAX_CTAS, fewest) and epilogue < 2 * _LONG_EPILOGUE
        is_product &= not (is_small and fits_thrice) and not draws_in(module_of(plan.loops[0]))
    choices = [(ctas, 1) for ctas in range(1 if is_product else _MAX_CTAS, 0, -1)]
    if is_sum and allow_teams and _has_simple_programs(plan) and epilogue >= _LONG_EPILOGUE:
        choices.insert(-1, (1, 2))
    if wanted := hint(plan.loops[0].enclosing(tt.Func) or plan.loops[0], "occupancy"):
        choices = [choice for choice in choices if choice[0] == wanted] + [(ctas, 1) for ctas in range(wanted, 0, -1)]
    for ctas, teams in choices:
        spare_bytes = total_bytes // ctas - RESERVED_SHARED_BYTES - plan.least_bytes
        spare_bytes -= (teams - 1) * (plan.other_bytes + plan.staging_bytes)
        # Two groups alone leave the multiprocessor idle too often if their tiles are so small.
        squeeze = max(0, _SQUEEZED_REGISTERS - _MASK_REGISTERS * masks) if (groups, ctas) == (2, 2) else 0
        most = max_registers(groups * teams, ctas, fewest)
        fits = most + squeeze >= needed - (_STEP if gathering else 0) and _at_launch(groups * teams, ctas) >= widest
        if fits and spare_bytes >= 0:
            break
    groups *= teams
    is_roomy = max_registers(groups, ctas, ample) >= needed + _STEP
    consumer = max_registers(groups, ctas, ample if is_roomy else fewest)
    # The groups hand over exactly what they started with, so the producer keeps what is left.
    return Share(ctas, teams, consumer, _at_launch(groups, ctas) * (groups + 1) - consumer * groups, spare_bytes)


def alone_on_tensor_memory(plan: Plan) -> Share:
    """The dots take no registers, so there are none to trade, and the slots get all of the shared memory."""
    return Share(1, 1, 0, 0, target_of(plan.loops[0]).shared_bytes - plan.least_bytes)


def has_room_for_two(plan: Plan) -> bool:
    """Whether two CTAs without a producer would fit in shared memory."""
    plain_bytes = sum(channel.bytes for channel in plan.channels) + RESERVED_SHARED_BYTES
    return 2 * plain_bytes <= target_of(plan.loops[0]).shared_bytes


def fits_at_launch(special: ttg.WarpSpecialize, instruction_registers: int) -> bool:
    """Whether one `wgmma` may take so many. All threads start with the mean of what they have later."""
    if not (registers := special.attrs.get(markers.TEAMS) or special.actual_registers):
        return False
    groups = module_of(special).num_warps // WARPS_PER_GROUP * (2 if markers.TEAMS in special.attrs else 1)
    return instruction_registers + _INSTRUCTION_MARGIN <= (groups * registers[0] + registers[1]) // (groups + 1)


def _instruction_registers(dot: Op) -> int:
    columns = getattr(dot.result.type.encoding, "instr_shape", (0, 0))[1]
    return columns * dot.result.type.element_bytes // 8


def _only_sums(plan: Plan) -> bool:
    dots = [op for loop in plan.loops for op in loop.walk() if isinstance(op, tt.Dot | ttng.WarpGroupDot)]
    return all(isinstance(user, scf.Yield | tt.Dot | ttng.WarpGroupDot) for dot in dots for user in dot.result.users)


def has_room_for_pairs(loop: scf.For) -> bool:
    """Whether two programs make a tile as large as two warp groups can hold, with epilogues that need no team."""
    sums = sum(registers_of(dot.result.type) for dot in fed_dots(loop))
    is_half = module_of(loop).num_warps == 2 * WARPS_PER_GROUP and 2 * sums == FULL_SUMS
    return is_half and 2 * _epilogue_size(loop) < _HUGE_EPILOGUE


def _epilogue_size(loop: scf.For) -> int:
    """Registers of results, summed over the loop and the ops that follow from it."""
    return registers_to_hold(value for op in (loop, *consumers(loop)) for value in op.results)


def _has_simple_programs(plan: Plan) -> bool:
    """Whether a program is at most one loop, which makes all of its loads, and an epilogue."""
    programs = plan.loops[0].enclosing(scf.For)
    if programs is None or markers.PROGRAM_LOOP not in programs.attrs or programs.find(scf.For)[1:] != plan.loops:
        return False
    if draws_in(programs) and module_of(programs).num_warps == WARPS_PER_GROUP:  # Several CTAs hide their draws too.
        return False
    if any(may_precede(first, second) for first, second in combinations(plan.loops, 2)):
        return False
    return all(transfer.loads[0].parent_op in plan.loops for channel in plan.channels for transfer in channel.transfers)
