"""Two teams of consumers that take a persistent kernel's tiles in turn: one's epilogue falls into the other's dots.

    dots 0 | store 0 | dots 1 | store 1     =>     team 0:   dots 0 | store 0 | dots 2 | store 2
                                                   team 1:            dots 1  | store 1 | dots 3

Legal because the tiles are different programs, which are in no order. It is done where the plan has left room for it.

Both teams read the same circular buffers. A team steps its cursors over the other's tile, and must then not look at a
slot before the other has seen all of its own filled, because a phase bit cannot tell laps apart. So they hand over at
an mbarrier. Where programs are drawn from a counter, both teams receive every number.
"""

from functools import partial

from tt_opt.dialects import arith, scf, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value, ValueMap
from tt_opt.passes.layouts.shared_layouts import buffer_of
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.circular_buffers import Cursor
from tt_opt.passes.pipelining.dependences import innermost_loops, readers_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.warp_specialization.channels import slice_for
from tt_opt.passes.warp_specialization.persistence import programs_in
from tt_opt.passes.warp_specialization.warp_specialize import Site, capture, copy_slice, first_cursor, thread_cursor
from tt_opt.targets.options import Options

_TEAMS = 2


@register_pass("alternate-tiles", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Give a persistent product a second team of consumers, whose dots run during the first one's epilogue."""
    for special in module.find(ttg.WarpSpecialize):
        if not (registers := special.attrs.pop(markers.TEAMS, None)):
            continue
        handover = circular_buffers.allocate_barriers(Builder.before(special), _TEAMS, module.num_warps)
        circular_buffers.free_barriers(Builder.after(special), handover)
        first = special.default_region.block
        for arrival in _receipts(first):  # Both teams hear of every program that is drawn.
            for init in readers_of(buffer_of(arrival.barrier)):
                if isinstance(init, ttng.InitBarrier):
                    init.count *= _TEAMS
        loops = innermost_loops(_programs(first))
        turns: dict[Op, Site] = {loop: partial(_take_turn, loop, handover, module.num_warps) for loop in loops}
        thread_cursor(first, first_cursor(first, phase=0), _TEAMS, turns)
        second = special.add_partition()
        mapping: ValueMap = {}
        for op in first.without_terminator():
            Builder.at_end(second).clone(op, mapping)
        Builder.at_end(second).create(ttg.WarpReturn)
        for team, block in enumerate((first, second)):
            _run_own_programs(_programs(block), team)
        special.partition_num_warps = (*special.partition_num_warps, module.num_warps)
        consumer, producer = registers
        special.requested_registers, special.actual_registers = (producer, consumer), (consumer, producer, consumer)
        capture(special)
        erase_dead_values(special)
        special.remark("two teams of warps take the tiles in turn, so that epilogues overlap dots")


def _programs(block: Block) -> scf.For:
    programs = programs_in(block)
    assert programs is not None  # Only persistent kernels get teams.
    return programs


def _receipts(block: Block) -> list[ttng.ArriveBarrier]:
    return [op for op in _programs(block).find(ttng.ArriveBarrier) if markers.TICKETS in op.attrs]


def _take_turn(loop: scf.For, handover: Value, warps: int, turn: Cursor) -> None:
    """The first team's first wait is for the phase before the first, and passes at once."""
    b = Builder.before(loop)
    other = b(arith.XOrI, turn.slot, arith.constant(b, 1))
    b.create(ttng.WaitBarrier, circular_buffers.slot_at(b, handover, turn.slot), b(arith.XOrI, turn.phase, other))
    _hand_over_in_last_iteration(loop, circular_buffers.slot_at(b, handover, other), warps)


def _run_own_programs(programs: scf.For, team: int) -> None:
    """The loop's last cursor says whose turn it is. A program that skips its loop does not end the turn."""
    body = programs.body
    end = next((op.ancestor_in(body) for op in _receipts(programs.block)), None) or body.terminator
    work = [op for op in body if op.is_before(end)]
    later = {user for op in (end, *end.following()) for user in op.walk()}
    cursors = [value for op in work for value in op.results if not later.isdisjoint(value.users)]
    stepping = slice_for([], cursors, given=programs.carried)
    b = Builder.before(end)
    is_mine = b(arith.CmpI, Cursor(*programs.carried[-2:]).slot, arith.constant(b, team), predicate="eq")
    branch = b.create(scf.If, is_mine, types=[value.type for value in cursors])
    mapping: ValueMap = {}
    skipping = Builder.at_end(branch.else_region.add_block())
    copy_slice(work, skipping, stepping, mapping, {})
    skipping.create(scf.Yield, [mapping.get(value, value) for value in cursors])
    working = branch.then_region.add_block()
    for op in work:
        working.insert(op.detach())
    Builder.at_end(working).create(scf.Yield, cursors)
    for cursor, result in zip(cursors, branch.results):
        cursor.replace_uses(result, [user for user in cursor.users if user in later])


def _hand_over_in_last_iteration(loop: scf.For, barrier: Value, warps: int) -> None:
    """Just before the last dot, so that the tensor cores find the other team's first one waiting."""
    b = Builder.before(loop)
    b.create(ttng.ArriveBarrier, barrier, b(arith.CmpI, loop.lower, loop.upper, predicate="sge"), count=warps)
    last_wait: Op = loop.find(ttng.WaitBarrier)[-1]
    is_fenced = last_wait.next and markers.OWN_FENCE in last_wait.next.attrs
    b = Builder.after(last_wait.next if last_wait.next and is_fenced else last_wait)
    is_last = b(arith.CmpI, b(arith.SubI, loop.upper, loop.induction), loop.step, predicate="ule")
    b.create(ttng.ArriveBarrier, barrier, is_last, count=warps).attrs[markers.SIGNAL] = UNIT
