"""Warp specialisation on sm_100: one warp loads tiles, one issues the dots, and the others run the epilogue.

The loads are split off as on Hopper. If the dots then need nothing from registers, they get a partition too, and the
accumulator is handed back and forth where the kernel's own warps touch it:

    dots …   load   dots …     =>     MMA warp:  dots …   commit(full)                       wait(empty)   dots …
                                      own warps:          wait(full)   load   arrive(empty)

So the accesses to it keep their order. With room for two accumulators, and if the next dot ignores what its accumulator
held, the MMA warp waits for the other one, so the next tile's dots overlap this epilogue.
"""

from tt_opt.analysis.tensor_memory import COLUMNS, columns_of
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import Block, Builder, Op, Value, markers
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.layouts.shared_layouts import buffer_of
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.async_mma import make_mmas_async
from tt_opt.passes.pipelining.circular_buffers import Cursor
from tt_opt.passes.pipelining.dependences import innermost_loops, may_precede, readers_of
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.tensor_cores.tmem_buffers import Mma, mmas_in, operand_buffers
from tt_opt.passes.tensor_memory.tokens import remove_tokens
from tt_opt.passes.warp_specialization import warp_specialize as hopper
from tt_opt.passes.warp_specialization.channels import (
    Channel,
    Declined,
    channels_with_slots,
    least_plan,
    main_loops,
    slice_for,
)
from tt_opt.passes.warp_specialization.occupancy import KEEPS_OUT_A_CTA, alone_on_tensor_memory, has_room_for_two
from tt_opt.passes.warp_specialization.planning import WHOLE_TILES, Decision, decide
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

Visit = list[Op]  # Accesses to the accumulator, in one block and with no dot between them.


@register_pass(
    "warp-specialize",
    target="nvidia",
    aliases=("tritongpu-automatic-warp-specialization",),
    num_stages=PassOption(int, "for loops that have no tt.num_stages of their own"),
)
def run(module: Module, options: Options, num_stages: int | None = None) -> None:
    """Give TMA loads, tcgen05 dots and the epilogue each their own warps."""
    options = options if num_stages is None else options._replace(num_stages=num_stages)
    for kernel in tma_kernels(module):
        if not (loops := [loop for loop in main_loops(kernel) if mmas_in(loop.walk())]):
            continue
        remove_tokens(kernel)
        try:
            channels, staging_bytes = _channels(kernel, options)
        except Declined as reason:
            loops[0].remark(f"this loop is not warp-specialised: {reason}")
            continue
        loops[0].remark(f"a warp of its own loads this loop's tiles into {max(c.depth for c in channels)} slots")
        special, made = hopper.split_off_loads(kernel, channels, module.num_warps)
        if staging_bytes != WHOLE_TILES:
            special.attrs[markers.STAGING_BYTES] = staging_bytes
        released = [circular for circular in made if _release_by_commit(circular)]
        try:
            _split_off_dots(special, released, module.num_warps)
        except Declined as reason:
            loops[0].remark(f"the kernel's own warps issue the dots: {reason}")
            for loop in innermost_loops(kernel):
                make_mmas_async(loop)
        special.partition_num_warps = (WARPS_PER_GROUP,) * len(special.partitions)
        erase_dead_values(kernel)
        erase_dead_ops(kernel)


def _channels(kernel: tt.Func, options: Options) -> tuple[list[Channel], int]:
    """And the bytes for staging stores. The plan is made anew, since the loops have changed since it was recorded."""
    recorded = Decision.of(kernel)
    kernel.attrs.pop(markers.SPECIALIZATION, None)
    if recorded and markers.PERSISTENT in kernel.attrs:
        pieces = recorded.staging_bytes != WHOLE_TILES
        plan = least_plan(kernel, options, pieces)
        decision = decide(plan, alone_on_tensor_memory(plan), pieces)
        return channels_with_slots(kernel, decision.slots), decision.staging_bytes
    plan = least_plan(kernel, options)
    # In a kernel that was written with pointers, a producer is our own idea, and must not cost it a second CTA.
    has_pointers = any(markers.PROMOTED in op.attrs or markers.GATHERED in op.attrs for op in kernel.walk())
    if has_pointers and module_of(kernel).num_warps == WARPS_PER_GROUP and has_room_for_two(plan):
        raise Declined(KEEPS_OUT_A_CTA)
    return plan.channels, WHOLE_TILES


def _release_by_commit(circular: hopper.CircularBuffer) -> bool:
    """Where only dots read a slot, the tensor core itself hands it back, and no warp has to wait for that."""
    readers = [op for buffer in circular.buffers for op in readers_of(buffer)]
    releases = [op for op in readers_of(circular.empty) if isinstance(op, ttng.ArriveBarrier)]
    if not all(isinstance(op, Mma | ttg.LocalDealloc | ttg.WarpSpecialize) for op in readers):
        return False
    if len(releases) == 1 and not releases[0].enclosing(scf.For):
        releases[0].erase()  # Nothing will want the slot again.
        return True
    dots = [_dot_before(release) for release in releases]
    for dot, release in zip(dots, releases) if all(dots) else ():
        assert dot is not None and release.barrier.op is not None
        b = Builder.before(dot)
        barrier = circular_buffers.slot_at(b, circular.empty, release.barrier.op.operands[1])
        dot.barriers, dot.barrier_preds = [*dot.barriers, barrier], [*dot.barrier_preds, dot.pred]
        release.erase()
    for op in readers_of(circular.empty) if all(dots) else ():
        if isinstance(op, ttng.InitBarrier):
            op.count = 1
    return all(dots)


def _dot_before(release: Op) -> Mma | None:
    op = next((op for op in release.preceding() if not isinstance(op, ttg.MemDescView | ttng.ArriveBarrier)), None)
    return op if isinstance(op, Mma) and arith.constant_value(op.pred) else None


def _split_off_dots(special: ttg.WarpSpecialize, released: list[hopper.CircularBuffer], warps: int) -> None:
    own = special.default_region.block
    ops = [inner for op in own for inner in op.walk()]
    dots, tiles = mmas_in(ops), {buffer for circular in released for buffer in circular.buffers}
    if not all(buffer_of(view) in tiles for dot in dots for view in operand_buffers(dot)):
        raise Declined("an operand passes through their registers")
    accumulator = dots[0].d
    if any(dot.d is not accumulator for dot in dots) or not isinstance(accumulator.op, ttng.TmemAlloc):
        raise Declined("they have several accumulators")
    if accumulator.op.src or any(dot.enclosing(scf.While) for dot in dots):
        raise Declined("the accumulator does not stay in tensor memory")
    filled = {circular.full for circular in released}
    waits: list[Op] = [op for op in ops if isinstance(op, ttng.WaitBarrier) and buffer_of(op.barrier) in filled]
    waits += [wait.next for wait in waits if wait.next and markers.OWN_FENCE in wait.next.attrs]
    _clear_after_loops(accumulator)
    visits = _visits(accumulator)
    if not visits or any(visit[0].enclosing(scf.While) or visit[0].block is dots[0].block for visit in visits):
        raise Declined("they touch the accumulator in every iteration")
    marks = [Builder.before(visit[0]).create(ttng.FenceAsyncShared, cluster=False) for visit in visits]
    try:
        needed = slice_for([*dots, *waits, *marks])
        depth = 2 if _can_alternate(dots, visits) else 1
        dots[0].remark(f"a warp of its own issues this dot, into {('one accumulator', 'two in turn')[depth - 1]}")
        circular = _allocate(special, accumulator, depth, warps)
        block, copies = _add_partition(special, needed)
        _hand_over(block, [copies[mark] for mark in marks], [copies[dot] for dot in dots], circular)
    finally:
        for mark in marks:
            mark.erase()
    for op in (*dots, *waits):
        op.erase()
    _take_over(own, visits, accumulator, circular, warps)
    hopper.capture(special)


def _clear_after_loops(accumulator: Value) -> None:
    """A store that happens only if the next loop makes no iteration can as well follow that loop."""
    for store in [user for user in accumulator.users if isinstance(user, ttng.TmemStore)]:
        test = store.pred.defined_by(arith.CmpI)
        loop = next((op for op in store.following() if op.regions or op.effects()), None)
        if test and test.predicate == "sge" and isinstance(loop, scf.For) and test.operands == loop.operands[:2]:
            store.move_after(loop)


def _visits(accumulator: Value) -> list[Visit]:
    accesses = {op for op in readers_of(accumulator) if not isinstance(op, Mma)}
    visits: list[Visit] = []
    for block in dict.fromkeys(op.block for op in readers_of(accumulator) if op in accesses):
        visits.append([])
        for op in block:
            if op in accesses:
                visits[-1].append(op)
            elif any(isinstance(inner, Mma) or inner in accesses for inner in op.walk()):
                visits.append([])
    return [visit for visit in visits if visit]


def _can_alternate(dots: list[Mma], visits: list[Visit]) -> bool:
    """Whether the first dot after each visit ignores what the accumulator held, so that it may use another."""
    dot, (first, *_), loop = dots[0], visits[0], dots[0].parent_op
    if len(visits) > 1 or not first.enclosing(scf.For) or 2 * columns_of(dot.d.type) > COLUMNS:
        return False
    are_in_one_loop = all(other.parent_op is loop for other in dots)
    if not isinstance(loop, scf.For) or dot.use_d not in loop.carried or not are_in_one_loop:
        return False
    index, branch = dot.use_d.index - 1, first.parent_op
    if first.block is loop.block:
        return loop.is_before(first) and arith.constant_value(loop.inits[index]) == 0
    again = loop.yielded[index].defined_by(arith.XOrI)
    if not (again and isinstance(branch, scf.If) and branch.block is loop.body and dots[-1].is_before(branch)):
        return False
    is_negation = again.lhs is branch.condition and arith.constant_value(again.rhs) == 1
    return is_negation and first.block is branch.then_region.block and not loop.enclosing(scf.For)


def _allocate(special: ttg.WarpSpecialize, accumulator: Value, depth: int, warps: int) -> hopper.CircularBuffer:
    b, after = Builder.before(special), Builder.after(special)
    buffers = b(ttng.TmemAlloc, type=accumulator.type.replace(shape=(depth, *accumulator.type.shape)))
    circular = hopper.CircularBuffer(
        [buffers], circular_buffers.allocate_barriers(b, depth, 1), circular_buffers.allocate_barriers(b, depth, warps)
    )
    for barriers in (circular.full, circular.empty):
        circular_buffers.free_barriers(after, barriers)
    return circular


def _add_partition(special: ttg.WarpSpecialize, needed: set[Op | Value]) -> tuple[Block, dict[Op, Op]]:
    block = special.add_partition()
    copies: dict[Op, Op] = {}
    hopper.copy_slice(special.default_region.block.without_terminator(), Builder.at_end(block), needed, {}, copies)
    Builder.at_end(block).create(ttg.WarpReturn)
    return block, copies


def _hand_over(block: Block, marks: list[Op], dots: list[Op], circular: hopper.CircularBuffer) -> None:
    def hand_over_at(mark: Op) -> hopper.Site:
        def emit(cursor: Cursor) -> None:
            b = Builder.before(mark)
            b.create(ttng.TcGen5Commit, circular_buffers.slot_at(b, circular.full, cursor.slot))
            if mark.enclosing(scf.For) or any(may_precede(mark, dot) for dot in dots):
                slot, phase = cursor.advanced(b, circular.depth)
                b.create(
                    ttng.WaitBarrier,
                    circular_buffers.slot_at(b, circular.empty, slot),
                    b(arith.XOrI, phase, arith.constant(b, 1)),
                )

        return emit

    def accumulate_at(dot: Op) -> hopper.Site:
        def emit(cursor: Cursor) -> None:
            assert isinstance(dot, Mma)
            dot.d, dot.is_async = circular_buffers.slot_at(Builder.before(dot), circular.buffers[0], cursor.slot), True

        return emit

    sites, onlookers = {mark: hand_over_at(mark) for mark in marks}, {dot: accumulate_at(dot) for dot in dots}
    hopper.thread_cursor(block, hopper.first_cursor(block, phase=0), circular.depth, sites, onlookers)
    for mark in marks:
        mark.erase()


def _take_over(
    own: Block, visits: list[Visit], accumulator: Value, circular: hopper.CircularBuffer, warps: int
) -> None:
    def visit_at(visit: Visit) -> hopper.Site:
        def emit(cursor: Cursor) -> None:
            b, end = Builder.before(visit[0]), Builder.after(visit[-1])
            b.create(ttng.WaitBarrier, circular_buffers.slot_at(b, circular.full, cursor.slot), cursor.phase)
            views = {accumulator: circular_buffers.slot_at(b, circular.buffers[0], cursor.slot)}
            for access in visit:
                view = access.operands[0]
                if view not in views and view.op:
                    b.clone(view.op, views)
                access.set_operand(0, views[view])
            end.create(ttng.ArriveBarrier, circular_buffers.slot_at(end, circular.empty, cursor.slot), count=warps)

        return emit

    sites = {visit[0]: visit_at(visit) for visit in visits}
    hopper.thread_cursor(own, hopper.first_cursor(own, phase=0), circular.depth, sites)
