"""Two teams of consumers that take a persistent kernel's tiles in turn: one's epilogue falls into the other's dots.

    dots 0 | store 0 | dots 1 | store 1     =>     team 0:   dots 0 | store 0 | dots 2 | store 2
                                                   team 1:            dots 1  | store 1 | dots 3

Legal because the tiles are different programs, which are in no order. It is done where the plan has left room for it.

Both teams read the same circular buffers. A team steps its cursors over the other's tile, and must then not look at a
slot before the other has seen all of its own filled, because a phase bit cannot tell laps apart. So they hand over at
an mbarrier.
"""

from tt_opt.dialects import arith, scf, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value, ValueMap
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.warp_specialization.channels import slice_for
from tt_opt.passes.warp_specialization.warp_specialize import capture, copy_slice
from tt_opt.targets.options import Options


@register_pass("alternate-tiles", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Give a persistent product a second team of consumers, whose dots run during the first one's epilogue."""
    for special in module.find(ttg.WarpSpecialize):
        if not (registers := special.attrs.pop(markers.TEAMS, None)):
            continue
        handover = circular_buffers.allocate_barriers(Builder.before(special), 2, module.num_warps)
        circular_buffers.free_barriers(Builder.after(special), handover)
        first = special.default_region.block
        second = special.add_partition()
        mapping: ValueMap = {}
        for op in first.without_terminator():
            Builder.at_end(second).clone(op, mapping)
        Builder.at_end(second).create(ttg.WarpReturn)
        for team, block in enumerate((first, second)):
            _take_every_other(block, team, handover, module.num_warps)
        special.partition_num_warps = (*special.partition_num_warps, module.num_warps)
        consumer, producer = registers
        special.requested_registers, special.actual_registers = (producer, consumer), (consumer, producer, consumer)
        capture(special)
        erase_dead_values(special)
        special.remark("two teams of warps take the tiles in turn, so that epilogues overlap dots")


def _take_every_other(block: Block, team: int, handover: Value, warps: int) -> None:
    programs = next(op for op in block if isinstance(op, scf.For) and markers.PROGRAM_LOOP in op.attrs)
    (loop,) = innermost_loops(programs)
    work, end = programs.body.without_terminator(), programs.body.terminator
    cursors = list(programs.yielded)
    stepping = slice_for([], cursors)

    b = Builder.before(end)
    count = programs.add_carried(arith.constant(Builder.before(programs), 0))
    one = arith.constant(b, 1)
    programs.set_yielded(count.index - 1, b(arith.AddI, count, one))
    is_mine = b(arith.CmpI, b(arith.AndI, count, one), arith.constant(b, team), predicate="eq")
    branch = b.create(scf.If, is_mine, types=[value.type for value in cursors])
    mapping: ValueMap = {}
    skipping = Builder.at_end(branch.else_region.add_block())
    copy_slice(work, skipping, stepping, mapping, {})
    skipping.create(scf.Yield, [mapping.get(value, value) for value in cursors])
    working = branch.then_region.add_block()
    for op in work:
        working.insert(op.detach())
    Builder.at_end(working).create(scf.Yield, cursors)
    for result in branch.results:
        programs.set_yielded(result.index, result)

    # The first team's first wait is for the phase before the first, and passes at once.
    b = Builder.at_start(working)
    phase = b(arith.AndI, b(arith.AddI, b(arith.ShRUI, count, one), arith.constant(b, 1 - team)), one)
    ours, theirs = (circular_buffers.slot_at(b, handover, index) for index in (team, 1 - team))
    Builder.before(loop).create(ttng.WaitBarrier, ours, phase)
    _hand_over_in_last_iteration(loop, theirs, warps)
    for arm in _arms_that_skip(loop, working):
        b = Builder.at_start(arm)
        b.create(ttng.WaitBarrier, ours, phase)
        b.create(ttng.ArriveBarrier, theirs, count=warps)


def _arms_that_skip(op: Op, program: Block) -> list[Block]:
    """A program that does not reach `op` takes exactly one of these. Each exists, since it passes the cursors on."""
    branch = op.parent_op
    if op.block is program or branch is None:
        return []
    others = [region.block for region in branch.regions if region.block is not op.block]
    return others + _arms_that_skip(branch, program)


def _hand_over_in_last_iteration(loop: scf.For, barrier: Value, warps: int) -> None:
    """Just before the last dot, so that the tensor cores find the other team's first one waiting."""
    b = Builder.before(loop)
    b.create(ttng.ArriveBarrier, barrier, b(arith.CmpI, loop.lower, loop.upper, predicate="sge"), count=warps)
    last_wait: Op = loop.find(ttng.WaitBarrier)[-1]
    is_fenced = last_wait.next and markers.OWN_FENCE in last_wait.next.attrs
    b = Builder.after(last_wait.next if last_wait.next and is_fenced else last_wait)
    is_last = b(arith.CmpI, b(arith.SubI, loop.upper, loop.induction), loop.step, predicate="ule")
    b.create(ttng.ArriveBarrier, barrier, is_last, count=warps).attrs[markers.SIGNAL] = UNIT
