"""Which tiles a producer warp can load, through which circular buffers, and what it has to compute for that."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from tt_opt.analysis.assertions import may_guard_loads
from tt_opt.analysis.origins import parameters_behind
from tt_opt.analysis.registers import registers_of
from tt_opt.analysis.scratch import may_need_scratch, scratch_bytes
from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.dialects.builtin import module_of
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import CTA_BARRIER, PURE
from tt_opt.ir.types import MemDescType, Type, pointee
from tt_opt.passes.layouts.recomputation import can_recompute
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.dependences import (
    LOOPS,
    first_dot_after,
    in_order,
    innermost_loops,
    may_overwrite,
    may_precede,
    readers_of,
)
from tt_opt.passes.pipelining.fed_dots import fed_dots, least_slots
from tt_opt.passes.pipelining.latencies import stages_of
from tt_opt.passes.pipelining.transport import (
    DESCRIPTOR_LOADS,
    fits_in_registers,
    in_place_buffers,
    is_too_small_for_slots,
    target_of,
    tma_buffer,
)
from tt_opt.passes.tensor_cores.tmem_buffers import mmas_in
from tt_opt.passes.tma.descriptor_encoding import DESCRIPTOR_STORES
from tt_opt.passes.tma.gathers import gather_slot, is_gathered
from tt_opt.passes.tma.store_pieces import least_staging_bytes
from tt_opt.passes.warp_specialization.tile_order import ancestors, is_search
from tt_opt.targets.options import Options

FULL_SUMS = 128  # Registers of accumulators in the largest tiles.

_BARRIER_BYTES = 768
_LEAST_SCRATCH_BYTES = 8192  # Conversions can work in rounds of this much.
_READ_SHARED = (ttng.WarpGroupDot, ttng.TcGen5Mma, ttng.TcGen5MmaScaled)
_SMALL_TILE_BYTES = 1024  # Not worth mbarriers of its own.
_AMPLE_SLOTS = 3  # A recurrence gains more from a producer with these than from the ordinary pipeline with more.
_CONSUMER_WARPS = (4, 8, 16)
_MAX_SUMS_OF_FOUR_GROUPS = 64  # Registers of accumulators, of the 112 that each thread then has.


class Declined(Exception):
    """Says why a kernel is not specialised."""


class Transfer(NamedTuple):
    """Loads that the consumers need together, and so share a pair of mbarriers."""

    loads: list[Op]
    slots: tuple[MemDescType, ...]
    first_use: Op
    last_use: Op

    @property
    def descriptors(self) -> list[Value | None]:
        return [None if is_gathered(load) else load.operands[0] for load in self.loads]


class Channel(NamedTuple):
    """Transfers that take turns in one circular buffer."""

    transfers: list[Transfer]
    depth: int

    @property
    def slots(self) -> list[MemDescType]:
        """Room for the tiles of any one transfer."""
        return list(reduce(or_, (Counter(transfer.slots) for transfer in self.transfers)).elements())

    def places(self, transfer: Transfer) -> list[int]:
        """Which of the `slots` each of a transfer's tiles takes."""
        slots = self.slots
        return [slots.index(slot) + transfer.slots[:index].count(slot) for index, slot in enumerate(transfer.slots)]

    @property
    def bytes(self) -> int:
        return self.depth * sum(map(circular_buffers.tile_bytes, self.slots))


class Plan(NamedTuple):
    loops: list[scf.For]  # The main loops.
    channels: list[Channel]
    other_bytes: int  # The shared memory needed beside the circular buffers and the staging of stores.
    staging_bytes: int  # The least that the stores can do with.

    @property
    def least_bytes(self) -> int:
        return self.other_bytes + self.staging_bytes + sum(channel.bytes for channel in self.channels)


def main_loops(kernel: tt.Func) -> list[scf.For]:
    loops = [loop for loop in innermost_loops(kernel) if any(map(can_produce, loop.find(tt.Load, tt.DescriptorLoad)))]
    return [loop for loop in loops if fed_dots(loop) or mmas_in(loop.walk())]


def can_produce(op: Op) -> bool:
    return is_gathered(op) or (isinstance(op, tt.DescriptorLoad) and not is_too_small_for_slots(op))


def least_plan(kernel: tt.Func, options: Options, stores_in_pieces: bool = False) -> Plan:
    """What a producer needs with the stages that were asked for. Raises `Declined` if there cannot be one."""
    module, loops, ops = module_of(kernel), main_loops(kernel), kernel.walk()
    stages = min(least_slots(loop, options) for loop in loops)
    if stages < 2:
        raise Declined("it has fewer than two stages")
    if module.num_warps not in _CONSUMER_WARPS or module.num_ctas > 1 or module.maxnreg:
        raise Declined("that needs 4, 8 or 16 warps, one CTA per program, and no --maxnreg")
    sums = [sum(registers_of(dot.result.type) for dot in loop.find(ttng.WarpGroupDot)) for loop in loops]
    if module.num_warps == max(_CONSUMER_WARPS) and max(sums) > _MAX_SUMS_OF_FOUR_GROUPS:
        raise Declined("16 warps have no registers to spare for a producer; use 8")
    if len(kernel.region.blocks) > 1 or kernel.find(tt.Call, ttg.WarpSpecialize, ttng.BarrierOp):
        raise Declined("the kernel returns early, calls a function or has mbarriers of its own")
    if any(op.observes_hardware() for op in ops):
        raise Declined("its inline PTX or external functions may count the warps, or wait for all of them")
    loads = _producer_loads(kernel)
    producer = slice_for(loads)
    writers = [op for op in ops if not op.regions and not op.traits & PURE]
    for read in [op for op in ops if op in producer and isinstance(op, tt.Load | tt.DescriptorLoad)]:
        if any(may_overwrite(writer, read.operands[0]) and may_precede(writer, read) for writer in writers):
            raise Declined("a barrier, a store or a wait comes before a load that the producer would start early")
        if any(may_guard_loads(op) and may_precede(op, read) for op in writers):
            raise Declined("an assertion comes before a load that the producer would start early")
    if _may_disagree_on_path(producer, ops):
        raise Declined("it may overwrite a value that decides which loads it makes")
    transfers = _transfers(loads)
    in_place = {v.op for t in transfers for load, slot in zip(t.loads, t.slots) for v in in_place_buffers(load, slot)}
    others = [op for op in ops if op not in in_place and op not in loads]
    staging = least_staging_bytes(kernel, stores_in_pieces)
    plan = Plan(loops, _channels(transfers, loops, stages, ops), _other_bytes(others, options), staging)
    limit = target_of(kernel).shared_bytes
    while plan.least_bytes - staging > limit and stages > _AMPLE_SLOTS and loops[0].find(tt.Store):
        stages -= 1
        plan = plan._replace(channels=_channels(transfers, loops, stages, ops))
    # Without a producer, stores and loops that follow one another would take the same memory in turn.
    if stages > 2 and limit < plan.least_bytes and (plan.least_bytes - staging <= limit or len(loops) > 1):
        plan = plan._replace(channels=_channels(transfers, loops, stages - 1, ops))
    if plan.least_bytes > limit:
        raise Declined(f"it would need {plan.least_bytes} bytes of shared memory")
    return plan


def _may_disagree_on_path(producer: set[Op | Value], ops: list[Op]) -> bool:
    """Each partition loads the bounds and conditions for itself, perhaps after another has finished the program."""
    control = [value for op in ops if op in producer and isinstance(op, scf.For) for value in op.operands[:3]]
    control += [op.condition for op in ops if op in producer and isinstance(op, scf.If)]
    return may_be_written(control, ops[0])


def may_be_written(values: list[Value], kernel: Op) -> bool:
    """Whether the kernel may store to what these are loaded from: through that parameter, or numbers of that type.

    A view of another type may reach it too. But each warp loads these for itself, so without a barrier between the
    load and the store, that is a race in the kernel as it is written.
    """
    reads = [op for op in ancestors(values) if isinstance(op, tt.Load)]
    ops = kernel.walk()
    stores = [op for op in ops if isinstance(op, tt.Store | tt.Atomic) and markers.TICKETS not in op.attrs]
    written: dict[Op, Type] = {op: pointee(op.ptr.type) for op in stores}
    written |= {op: op.src.type.element for op in ops if isinstance(op, DESCRIPTOR_STORES)}
    barriers = [op for op in ops if op.traits & CTA_BARRIER]
    return any(
        pointee(read.ptr.type) is element
        or not set(parameters_behind(read.ptr) or ()).isdisjoint(parameters_behind(store.operands[0]) or ())
        or any(may_precede(read, barrier) and may_precede(barrier, store) for barrier in barriers)
        for read in reads
        for store, element in written.items()
    )


def channels_with_slots(kernel: tt.Func, slots: Sequence[int]) -> list[Channel]:
    """The channels of a kernel whose plan has been recorded."""
    channels = _channels(_transfers(_producer_loads(kernel)), main_loops(kernel), 1, kernel.walk())
    return [channel._replace(depth=depth) for channel, depth in zip(channels, slots, strict=True)]


def _producer_loads(kernel: tt.Func) -> list[Op]:
    loops = main_loops(kernel)
    return [op for op in kernel.walk() if can_produce(op) and _is_for_producer(op, loops)]


def _is_for_producer(load: Op, loops: list[scf.For]) -> bool:
    if not load.result.users:
        return False
    buffers = [user.result for user in load.result.users if isinstance(user, ttg.LocalAlloc)]
    is_operand = any(isinstance(op, _READ_SHARED) for buffer in buffers for op in readers_of(buffer))
    # A first iteration that has been taken out of its loop still loads as the others do.
    twins = [op for op in load.operands[0].users if isinstance(op, tt.DescriptorLoad)]
    return is_operand or is_gathered(load) or any(loop.contains(twin) for loop in loops for twin in twins)


def slice_for(roots: Sequence[Op], values: Sequence[Value] = (), given: Sequence[Value] = ()) -> set[Op | Value]:
    """These ops and values, what says where and whether they happen, and the control flow around them."""
    needed: set[Op | Value] = {*given}
    pending: list[Op | Value] = [*roots, *values]
    is_gathering = any(map(is_gathered, roots))
    while pending:
        item = pending.pop()
        if item in needed or isinstance(item, tt.Func | ttg.WarpSpecialize | ttg.WarpSpecializePartitions):
            continue
        needed.add(item)
        if isinstance(item, Value):
            owner = item.op or item.block.parent_op
            assert owner is not None
            if item.type.is_tensor and not (is_gathering and can_recompute(owner)):
                raise Declined(f"the position of a tile comes from a tensor that {owner.name} makes")
            if is_gathered(owner):
                raise Declined("the position of a tile comes from another tile")
            if markers.ON_HOST not in owner.attrs and not isinstance(owner, ttg.LocalAlloc | ttng.TmemAlloc):
                pending += [owner, *_sources(item, owner)]
        elif isinstance(item, scf.For | scf.If):
            pending += [*item.operands[: 3 if isinstance(item, scf.For) else 1], item.block.parent_op or item]
        elif is_search(item):  # It is repeated whole.
            needed.update(item.walk())
            pending += [*item.free_values(), item.block.parent_op or item]
        elif isinstance(item, tt.MakeTensorDescriptor) and (item.enclosing(scf.For) or item.enclosing(scf.While)):
            raise Declined("a descriptor is made inside a loop")
        elif isinstance(item, tt.Unsplat):
            raise Declined("the position of a tile comes from a tensor")
        elif (
            item in roots
            or markers.TICKETS in item.attrs
            or isinstance(item, tt.Load | tt.DescriptorLoad)
            or (item.traits & PURE and not item.regions)
        ):
            pending += [*item.operands, item.block.parent_op or item]
        else:
            raise Declined(f"a load depends on {item.name}")
    return needed


def _sources(value: Value, owner: Op) -> list[Value]:
    if isinstance(owner, scf.If):
        return [region.block.terminator.operands[value.index] for region in owner.regions]
    if not isinstance(owner, scf.For) or value is owner.induction:
        return []
    index = value.index - (value.op is None)
    return [owner.inits[index], owner.yielded[index], owner.carried[index]]


def _slot_of(load: Op) -> MemDescType:
    return gather_slot(load) if is_gathered(load) else tma_buffer(load.operands[0], load.result.type, load)


def _transfers(loads: list[Op]) -> list[Transfer]:
    transfers: list[Transfer] = []
    for load in loads:
        slot = _slot_of(load)
        in_place = in_place_buffers(load, slot)
        first = circular_buffers.first_uses(load, in_place)
        readers = [op for buffer in in_place for reader in readers_of(buffer) if (op := reader.ancestor_in(load.block))]
        if (dot := first_dot_after(load)) and not isinstance(dot, LOOPS):
            readers.append(dot)  # By then every thread has what it read.
        previous = transfers[-1] if transfers else None
        if previous and _joins(previous, load):
            uses = in_order(load.block, [previous.first_use, previous.last_use, *first[:1], *readers])
            transfers[-1] = Transfer([*previous.loads, load], (*previous.slots, slot), uses[0], uses[-1])
        else:
            uses = in_order(load.block, [*first[:1], *readers]) or [load.next or load]
            transfers.append(Transfer([load], (slot,), uses[0], uses[-1]))
    return transfers


def _joins(transfer: Transfer, load: Op) -> bool:
    """The producer starts a transfer at its last load, so no loop that waits for the producer may come before that."""
    leader = transfer.loads[-1]
    is_small = circular_buffers.tile_bytes(_slot_of(load)) <= _SMALL_TILE_BYTES
    dots = first_dot_after(transfer.loads[0]), first_dot_after(load)
    if leader.block is not load.block or not (is_small or dots[0] is dots[1] or lie_side_by_side(*dots)):
        return False
    return next((op for op in leader.following() if op is load or isinstance(op, (*LOOPS, scf.If))), None) is load


def lie_side_by_side(first: Op | None, second: Op | None) -> bool:
    """Whether they are like `wgmma`s of one left operand that only add to their loop's sums, as if they were one."""
    if not (isinstance(first, ttng.WarpGroupDot) and isinstance(second, ttng.WarpGroupDot)) or first is second:
        return False
    loop = first.parent_op
    if not isinstance(loop, scf.For) or second.block is not first.block:
        return False
    sums = list(zip(loop.carried, loop.yielded))
    only_add = all(
        (dot.c, dot.result) in sums and len(dot.c.uses()) == len(dot.result.uses()) == 1 and not dot.use_c
        for dot in (first, second)
    )
    is_alike = first.attrs == second.attrs and first.b.type == second.b.type and first.c.type == second.c.type
    return only_add and is_alike and first.a is second.a and 2 * registers_of(first.c.type) <= FULL_SUMS


def _channels(transfers: list[Transfer], loops: list[scf.For], stages: int, ops: list[Op]) -> list[Channel]:
    """Transfers of like tiles share a channel if they are in different blocks and never hold a slot together."""
    position = {op: index for index, op in enumerate(ops)}

    def large_tiles(transfer: Transfer) -> list[MemDescType]:
        return [slot for slot in transfer.slots if circular_buffers.tile_bytes(slot) > _SMALL_TILE_BYTES]

    def repeats(transfer: Transfer) -> bool:
        return any(loop.contains(transfer.loads[0]) for loop in loops)

    def can_follow(earlier: Transfer, later: Transfer) -> bool:
        if earlier.descriptors == later.descriptors and earlier.slots == later.slots:
            is_alike = True
        elif not (any(earlier.descriptors) and any(later.descriptors)):
            is_alike = False  # An mbarrier counts on TMA's arrival in every phase, or in none.
        else:
            # As in the arms of an `if`. Not on sm_100, where the dots themselves release some circular buffers.
            is_alike = large_tiles(earlier)[:1] == large_tiles(later)[:1] and not target_of(ops[0]).has_tcgen05
        is_done = position[earlier.last_use.walk()[-1]] < position[later.loads[0]]
        return is_alike and is_done and earlier.first_use.block is not later.first_use.block

    shared: list[list[Transfer]] = []
    for transfer in transfers:
        if groups := [group for group in shared if all(can_follow(earlier, transfer) for earlier in group)]:
            min(groups, key=lambda group: group[-1].descriptors[0] is not transfer.descriptors[0]).append(transfer)
        else:
            shared.append([transfer])
    return [Channel(group, stages if any(map(repeats, group)) else 1) for group in shared]


def _other_bytes(ops: list[Op], options: Options) -> int:
    """Rather too much: the loads that stay with the consumers may get circular buffers of their own."""
    total, pipelined = _BARRIER_BYTES, innermost_loops(ops[0])
    for op in ops:
        type, loop = op.result.type if op.results else None, op.parent_op
        stages = stages_of(loop, options) if loop in pipelined else 0
        if type and isinstance(op, ttg.LocalAlloc):
            total += type.size_bytes
        elif type and isinstance(op, DESCRIPTOR_LOADS):
            total += max(stages, 1) * type.size_bytes
        elif type and isinstance(op, tt.Load) and not fits_in_registers(type) and markers.LOOKUP not in op.attrs:
            total += stages * type.size_bytes
    stored = {op.src.op for op in ops if isinstance(op, DESCRIPTOR_STORES)}
    gpu = target_of(ops[0])
    takers = set(may_need_scratch(ops[0])).intersection(ops) - stored
    return total + max((scratch_bytes(op, gpu, _LEAST_SCRATCH_BYTES) for op in takers), default=0)
