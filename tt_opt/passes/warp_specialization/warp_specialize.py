"""Warp specialisation: one more warp does nothing but start TMA loads, and the kernel's own warps only compute.

    for %k:                            producer:   for %k:  wait(empty[slot]);  start TMA into slot, for full[slot]
      %a = descriptor_load      =>     consumers:  for %k:  wait(full[slot]);  dot on slot;  arrive(empty[slot])
      dot %a

Each circular buffer has two mbarriers per slot. TMA completes *full*, for which the consumers wait; each consumer warp
arrives at *empty*, for which the producer waits. No barrier involves all warps, so the warp groups drift apart freely.

Tiles that `--gather-tiles` has marked go into the same slots by `cp.async`. The producer then has four warps, and each
of its threads arrives at *full* once its own copies have landed.

The producer computes the loads' positions for itself, and runs ahead. That is legal only if nothing that it overtakes
can change what it reads. `--plan-specialization` has checked that, and this pass carries out its decision.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value, ValueMap
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import CONSTANT, TERMINATOR
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.circular_buffers import Cursor
from tt_opt.passes.pipelining.dependences import first_dot_after, readers_of
from tt_opt.passes.pipelining.threaded_values import thread_values
from tt_opt.passes.pipelining.transport import in_place_buffers, target_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.tma.gathers import GATHERING, is_gathered, lay_out_for_producer
from tt_opt.passes.warp_specialization import tickets
from tt_opt.passes.warp_specialization.channels import Channel, Transfer, channels_with_slots, main_loops, slice_for
from tt_opt.passes.warp_specialization.planning import WHOLE_TILES, Decision
from tt_opt.targets.options import Options


class CircularBuffer(NamedTuple):
    buffers: list[Value]
    full: Value
    empty: Value

    @property
    def depth(self) -> int:
        return self.full.type.shape[0]

    def part(self, places: list[int]) -> "CircularBuffer":
        return self._replace(buffers=[self.buffers[place] for place in places])


@register_pass("hopper-warpspec", target="nvidia", aliases=("nvgpu-warp-specialization",), num_stages=int)
def run(module: Module, options: Options, **_shared_with_options: int) -> None:
    """Move a kernel's TMA loads and gathers to a producer, and its registers to the warps that compute."""
    for kernel in tma_kernels(module):
        if (decision := Decision.of(kernel)) and not target_of(kernel).has_tcgen05:  # That is for --warp-specialize.
            del kernel.attrs[markers.SPECIALIZATION]
            _specialize(kernel, decision, module.num_warps)


def _specialize(kernel: tt.Func, decision: Decision, warps: int) -> None:
    main_loops(kernel)[0].remark(
        f"a producer warp loads this loop's tiles into {max(decision.slots)} slots; "
        f"the consumers have {decision.consumer_registers} registers, with {decision.ctas} CTA(s) per multiprocessor"
    )
    special, _ = split_off_loads(kernel, channels_with_slots(kernel, decision.slots), warps)
    registers = decision.consumer_registers, decision.producer_registers
    if decision.teams > 1:
        special.attrs[markers.TEAMS] = registers
    elif decision.consumer_registers > decision.producer_registers:
        special.requested_registers, special.actual_registers = registers[1:], registers
    if decision.staging_bytes != WHOLE_TILES:
        special.attrs[markers.STAGING_BYTES] = decision.staging_bytes


def split_off_loads(
    kernel: tt.Func, channels: list[Channel], warps: int
) -> tuple[ttg.WarpSpecialize, list[CircularBuffer]]:
    work, loop = _gather_work(kernel), main_loops(kernel)[0]
    loads = [load for channel in channels for transfer in channel.transfers for load in transfer.loads]
    for_producer = slice_for(loads)
    b = Builder.before(kernel.body.terminator).located_at(loop)
    gathered = [load for load in loads if is_gathered(load)]
    producers = GATHERING.warps if gathered else 1
    allocated = [_allocate(b, channel, warps, GATHERING.total if gathered else 0) for channel in channels]
    draws = tickets.draws_in(kernel)
    mailboxes = [_allocate_mailbox(b, producers, warps) for _ in draws]
    special = b.located_at(loop).create(ttg.WarpSpecialize, partition_num_warps=(producers,))
    for circular in allocated + mailboxes:  # The kernel ends here, so its mbarriers need not be invalidated.
        for buffer in (circular.full, circular.empty, *circular.buffers):
            b.create(ttg.LocalDealloc, buffer)

    Builder.at_end(special.holder.add_block()).create(ttg.WarpSpecializePartitions)
    producer, consumer = special.add_partition(), special.default_region.add_block()
    copies: dict[Op, Op] = {}
    copy_slice(work, Builder.at_end(producer), for_producer, {}, copies)
    Builder.at_end(producer).create(ttg.WarpReturn)
    lay_out_for_producer([copies[load] for load in gathered])
    for op in work:
        consumer.insert(op.detach())
    Builder.at_end(consumer).create(ttg.WarpYield)

    for channel, circular in zip(channels, allocated):
        parts = [(transfer, circular.part(channel.places(transfer))) for transfer in channel.transfers]
        starts = {copies[t.loads[-1]]: _producing(t, part, copies, bool(gathered)) for t, part in parts}
        thread_cursor(producer, first_cursor(producer, phase=1), circular.depth, starts)
        uses = {t.loads[0]: _consuming(t, part, _releases(channel, warps), warps) for t, part in parts}
        thread_cursor(consumer, first_cursor(consumer, phase=0), circular.depth, uses)
    for draw, mailbox in zip(draws, mailboxes):
        sends = {copies[draw]: _sending(copies[draw], mailbox, producers)}
        thread_cursor(producer, first_cursor(producer, phase=1), 1, sends)
        thread_cursor(consumer, first_cursor(consumer, phase=0), 1, {draw: _receiving(draw, mailbox, warps)})
        draw.erase()
    for load in loads:
        load.erase()
        copies[load].erase()
    capture(special)
    erase_dead_values(kernel)
    erase_dead_ops(kernel)
    return special, allocated


def _gather_work(kernel: tt.Func) -> list[Op]:
    """The ops of the kernel, but for the guards and descriptors that concern the launcher, and what they need."""
    shared: set[Op] = set()
    for op in reversed(kernel.body.without_terminator()):
        feeds_shared = any(user in shared for result in op.results for user in result.users)
        if markers.ON_HOST in op.attrs or markers.GUARD in op.attrs or feeds_shared:
            shared.add(op)
    return [op for op in kernel.body.without_terminator() if op not in shared]


def _allocate(b: Builder, channel: Channel, warps: int, gathering_threads: int) -> CircularBuffer:
    loads = {place: op for t in reversed(channel.transfers) for place, op in zip(channel.places(t), t.loads)}
    buffers = [
        circular_buffers.allocate_slots(b.located_at(loads[place]), slot, channel.depth)
        for place, slot in enumerate(channel.slots)
    ]
    return CircularBuffer(
        buffers,
        circular_buffers.allocate_barriers(b, channel.depth, any(channel.transfers[0].descriptors) + gathering_threads),
        circular_buffers.allocate_barriers(b, channel.depth, _releases(channel, warps)),
    )


def _releases(channel: Channel, warps: int) -> int:
    """One lane arrives for its warp. But compute-sanitizer does not see that, where threads read what threads wrote."""
    for transfer in channel.transfers:
        for load, slot in zip(transfer.loads, transfer.slots):
            buffers = in_place_buffers(load, slot)
            is_read = len(buffers) < len(load.result.users)
            is_read |= any(isinstance(op, ttg.LocalLoad) for buffer in buffers for op in readers_of(buffer))
            if is_gathered(load) and is_read and target_of(load).has_wgmma:
                return tickets.LANES * warps
    return warps


def _allocate_mailbox(b: Builder, senders: int, receivers: int) -> CircularBuffer:
    barriers = (circular_buffers.allocate_barriers(b, 1, tickets.LANES * warps) for warps in (senders, receivers))
    return CircularBuffer([circular_buffers.allocate_slots(b, tickets.SLOT, 1)], *barriers)


def copy_slice(ops: list[Op], b: Builder, needed: set[Op | Value], mapping: ValueMap, copies: dict[Op, Op]) -> None:
    def mapped(values: list[Value]) -> list[Value]:
        return [mapping.get(value, value) for value in values]

    def copy_block(source: Block, target: Block, kept: list[int]) -> None:
        copy_slice(source.without_terminator(), Builder.at_end(target), needed, mapping, copies)
        Builder.at_end(target).create(scf.Yield, mapped([source.terminator.operands[index] for index in kept]))

    for op in ops:
        if op not in needed:
            continue
        b.located_at(op)
        if isinstance(op, scf.For):
            kept = [index for index, argument in enumerate(op.carried) if argument in needed]
            lower, upper, step = mapped(op.operands[:3])
            copy: Op = scf.for_loop(b, lower, upper, step, mapped([op.inits[index] for index in kept]))
            mapping |= zip([op.induction, *(op.carried[index] for index in kept)], copy.regions[0].block.args)
            copy_block(op.body, copy.regions[0].block, kept)
        elif isinstance(op, scf.If):
            kept = [result.index for result in op.results if result in needed]
            copy = b.create(scf.If, mapped(op.operands)[0], types=[op.results[index].type for index in kept])
            for source, target in zip(op.regions, copy.regions):
                if source.blocks:
                    copy_block(source.block, target.add_block(), kept)
        else:
            copies[op] = b.clone(op, mapping)
            continue
        copy.attrs |= op.attrs
        mapping |= zip([op.results[index] for index in kept], copy.results)


def capture(special: ttg.WarpSpecialize) -> None:
    """A partition sees nothing from outside but its arguments, which are the same for all."""
    holder, partitions = special.holder.block.terminator, [region.block for region in special.partitions]
    for value in holder.free_values():
        is_constant = value.op and value.op.traits & CONSTANT
        if not is_constant and value not in special.captures:
            special.captures = [*special.captures, value]
            for partition in partitions:
                partition.add_arg(value.type)
        for partition in partitions:
            if users := [user for user in value.users if user.ancestor_in(partition)]:
                copy = value.op and is_constant and Builder.at_start(partition).clone(value.op)
                value.replace_uses(copy.result if copy else partition.args[special.captures.index(value)], users)


Site = Callable[[Cursor], None]


def first_cursor(block: Block, phase: int) -> Cursor:
    """The producer starts in phase 1: on a fresh mbarrier that wait passes at once, as it should for an unused slot."""
    b = Builder.at_start(block)
    return Cursor(arith.constant(b, 0), arith.constant(b, phase))


def thread_cursor(
    block: Block, cursor: Cursor, depth: int, sites: dict[Op, Site], onlookers: dict[Op, Site] | None = None
) -> Cursor:
    """Give each site the next slot. The cursor runs on through all loops, and so from tile to tile.

    Onlookers are shown the slot that the next site will get.
    """

    def visit(op: Op, state: Sequence[Value]) -> Cursor:
        here = Cursor(*state)
        if onlookers and op in onlookers:
            onlookers[op](here)
            return here
        sites[op](here)
        return here.advanced(Builder.after(op), depth)

    return Cursor(*thread_values(block, cursor, {op: partial(visit, op) for op in (*sites, *(onlookers or ()))}))


def _producing(transfer: Transfer, circular: CircularBuffer, copies: dict[Op, Op], is_gathering: bool) -> Site:
    def emit(cursor: Cursor) -> None:
        b = Builder.before(copies[transfer.loads[-1]])
        b.create(ttng.WaitBarrier, circular_buffers.slot_at(b, circular.empty, cursor.slot), cursor.phase)
        full = circular_buffers.slot_at(b, circular.full, cursor.slot)
        if boxes := [type for load, type in zip(transfer.loads, transfer.slots) if not is_gathered(load)]:
            circular_buffers.expect_tiles(b, full, boxes)
        for load, buffer in sorted(zip(transfer.loads, circular.buffers), key=lambda pair: is_gathered(pair[0])):
            slot = circular_buffers.slot_at(b.located_at(load), buffer, cursor.slot)
            if is_gathered(load):
                circular_buffers.start_copy(b, copies[load], slot, load.attrs[markers.GATHERED])
            else:
                circular_buffers.start_tma_load(b.located_at(load), copies[load], slot, full)
        if is_gathering:  # Also where it has copied nothing: a warp that nobody waits for could fall a lap behind.
            b.create(ttng.AsyncCopyMbarrierArrive, full, no_increment=True)

    return emit


def _sending(draw: Op, mailbox: CircularBuffer, warps: int) -> Site:
    def emit(cursor: Cursor) -> None:
        b = Builder.after(draw)
        slot, full, empty = (circular_buffers.slot_at(b, part, 0) for part in (*mailbox.buffers, *mailbox[1:]))
        b.create(ttng.WaitBarrier, empty, cursor.phase)
        tickets.send(b, draw.result, slot, full, warps)

    return emit


def _receiving(draw: Op, mailbox: CircularBuffer, warps: int) -> Site:
    def emit(cursor: Cursor) -> None:
        b = Builder.before(draw)
        slot, full, empty = (circular_buffers.slot_at(b, part, 0) for part in (*mailbox.buffers, *mailbox[1:]))
        b.create(ttng.WaitBarrier, full, cursor.phase)
        draw.result.replace_uses(tickets.receive(b, slot, empty, warps))

    return emit


def _consuming(transfer: Transfer, circular: CircularBuffer, releases: int, warps: int) -> Site:
    def emit(cursor: Cursor) -> None:
        start = Builder.before(transfer.first_use)
        start.create(ttng.WaitBarrier, circular_buffers.slot_at(start, circular.full, cursor.slot), cursor.phase)
        if any(
            is_gathered(load) and in_place_buffers(load, type) for load, type in zip(transfer.loads, transfer.slots)
        ):
            # Unlike TMA, `cp.async` does not take the path by which the tensor cores read.
            start.create(ttng.FenceAsyncShared, cluster=False).attrs[markers.OWN_FENCE] = UNIT
        slots = [circular_buffers.slot_at(start, buffer, cursor.slot) for buffer in circular.buffers]
        is_yielded = transfer.last_use.traits & TERMINATOR
        end = Builder.before(transfer.last_use) if is_yielded else Builder.after(transfer.last_use)
        for load, type, slot in zip(transfer.loads, transfer.slots, slots):
            # Threads read a tile into their registers only when they need it.
            in_place = in_place_buffers(load, type)
            reader = Builder.before(next(iter(circular_buffers.first_uses(load, in_place)), transfer.first_use))
            circular_buffers.deliver(reader.located_at(load), load, in_place, slot)
        fence = end.create(ttng.FenceAsyncShared, cluster=False)
        release = end.create(
            ttng.ArriveBarrier, circular_buffers.slot_at(end, circular.empty, cursor.slot), count=releases
        )
        if releases > warps:
            release.attrs[markers.EACH_THREAD] = UNIT
        release.attrs[markers.RELEASE] = circular.depth - 1
        # TMA must not overtake a read. One that a dot has since consumed is certainly over, but an `mma.sync` is
        # mere arithmetic, which ptxas moves past the release.
        from_tma = [slot for slot, descriptor in zip(slots, transfer.descriptors) if descriptor]
        reads = [op for slot in from_tma for op in readers_of(slot) if isinstance(op, ttg.LocalLoad)]
        if all((dot := first_dot_after(op)) and dot.is_before(fence) and not dot.find(tt.Dot) for op in reads):
            fence.erase()
        elif target_of(fence).has_wgmma:
            fence.attrs[markers.OWN_FENCE] = UNIT  # Each warp arrives for itself.

    return emit
