"""`--copy-ahead`: start the loads around dots early, where no loop's pipeline does.

    %a = ttg.local_alloc (tt.load %p)             copy %p to %a;  copy %q to %b
    %x = dot %a, …                                %g = tt.load %r
    %b = ttg.local_alloc (tt.load %q)      =>     wait for %a;  %x = dot %a, …
    %g = tt.load %r                               wait for %b;  %y = dot %x * %g, %b
    %y = dot %x * %g, %b

A tile that would pass through shared memory anyway is copied there by `cp.async`, so it holds no registers on its way,
and several are in flight at once. A small vector waits in registers. A load stays in its block, and passes no op that
may change global memory, so it runs if and only if it did, and reads the same.
"""

from itertools import takewhile

from tt_opt.analysis.assertions import may_guard_loads
from tt_opt.analysis.conversion import SHARED, conversion_kind
from tt_opt.analysis.layouts import buffer_bytes
from tt_opt.analysis.registers import REGISTERS_PER_MULTIPROCESSOR, peak_registers, registers_of
from tt_opt.dialects import gpu, tt, ttg
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import MemDescType
from tt_opt.passes.layouts.blocked import order_of
from tt_opt.passes.layouts.conversions import erase_unused_conversions, unconverted
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.chains import can_move_up, is_long_loop, straight_blocks
from tt_opt.passes.pipelining.dependences import first_dot_after, in_order, may_precede, readers_of
from tt_opt.passes.pipelining.transport import (
    CP_ASYNC_MAX_BYTES,
    Transport,
    fills_with_zeros,
    in_place_buffers,
    measure_copies,
    slot_type,
    target_of,
    unbroken_run,
)
from tt_opt.passes.registry import register_pass
from tt_opt.passes.shared_memory.buffers import Lifetimes
from tt_opt.targets.options import Options

_SMALL_REGISTERS, _ALL_SMALL_REGISTERS = 2, 12  # Of one load that waits in registers, and of all.
_OTHER_BYTES = 5 << 10  # Of shared memory: the scratch of conversions, and what the driver takes for each CTA.


@register_pass("copy-ahead", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Copy the tiles outside loops to shared memory asynchronously, and start small loads early."""
    for function in module.functions:
        # Beside a producer warp, the shared memory is already shared out.
        can_copy = target_of(function).has_cp_async and module.num_ctas == 1 and not function.find(ttg.WarpSpecialize)
        for block in straight_blocks(function):
            _start_small_loads(block)
            if can_copy:
                _copy_tiles(function, block)


def _loads_of(block: Block) -> list[tt.Load]:
    return [op for op in block if isinstance(op, tt.Load) and not op.observes_other_programs() and op.result.users]


def _start_small_loads(block: Block) -> None:
    room = _ALL_SMALL_REGISTERS
    for load in _loads_of(block):
        size = registers_of(load.result.type) if load.result.type.is_tensor else 1
        passed = list(takewhile(lambda op: not is_long_loop(op), _passable(load)))
        if size <= min(room, _SMALL_REGISTERS) and any(map(has_dot, passed)):
            room -= size
            load.remark("this load starts before the dots above it")
            _move_up(load, passed)


def _passable(load: Op) -> list[Op]:
    """The ops before a load that it may overtake, from the nearest."""
    needed = _address_ops(load)
    return list(takewhile(lambda op: not _is_fence(op) and (op not in needed or can_move_up(op)), load.preceding()))


def _is_fence(op: Op) -> bool:
    """An assertion may be what keeps a load in bounds. A barrier matters only if there is something to order."""
    if isinstance(op, gpu.Barrier) and (function := op.enclosing(tt.Func)):
        others = [other for other in function.walk() if not (other.regions or isinstance(other, gpu.Barrier))]
        return any(_is_fence(other) and may_precede(other, op) for other in others)
    waits = any(inner.observes_other_programs() for inner in op.walk())
    return waits or may_guard_loads(op) or op.may_change_global_memory()


def _address_ops(load: Op) -> set[Op]:
    def sources(value: Value) -> list[Value]:
        return value.op.operands if value.op and value.block is load.block and can_move_up(value.op) else []

    return {value.op for value in reachable(load.operands, sources) if value.op and value.block is load.block}


def _move_up(load: Op, passed: list[Op]) -> None:
    """Above the ops of `passed`, with those among them that it needs."""
    needed = _address_ops(load)
    if anchor := next((op for op in reversed(passed) if op not in needed), None):
        for op in [*(op for op in reversed(passed[: passed.index(anchor)]) if op in needed), load]:
            op.move_before(anchor)


def _copy_tiles(function: tt.Func, block: Block) -> None:
    for alloc in [op for op in block if isinstance(op, ttg.LocalAlloc)]:
        if alloc.src and isinstance(unconverted(alloc.src).op, tt.Load):
            alloc.src = unconverted(alloc.src)
    erase_unused_conversions(function)
    loads: list[Op] = [load for load in _loads_of(block) if _goes_through_shared(load)]
    measure_copies(loads)
    widths = {load: load.attrs.pop(markers.COPY_WIDTH) for load in loads}
    slots = {load: slot for load in loads if (slot := _slot_for(load, widths[load]))}
    budget = _budget(function) if slots else 0
    dots: dict[Op, Op | None] = {}  # For each copy, the first dot that needs it.
    for load, slot in slots.items():
        used, room = _bytes_in_use(function), budget - buffer_bytes(slot)
        # Copies keep their order, which is mostly the one in which they are needed.
        passed = _passable(load)
        stops = [at for at, op in enumerate(passed) if op in dots or op.regions or used[op] > room]
        load.remark("this tile is copied to shared memory asynchronously")
        dot = first_dot_after(load)
        dots[_copy(load, slot, widths[load], passed[: min(stops, default=None)])] = dot
    _wait_for(dots)


def _goes_through_shared(load: tt.Load) -> bool:
    type = load.result.type
    if type.rank < 2 or type.element.is_pointer or type.element.bits < 8 or not fills_with_zeros(load):
        return False
    conversions = [user.result.type for user in load.result.users if isinstance(user, ttg.ConvertLayout)]
    is_buffered = any(isinstance(user, ttg.LocalAlloc) for user in load.result.users)
    return is_buffered or any(conversion_kind(type, wanted) == SHARED for wanted in conversions)


def _slot_for(load: Op, width: int) -> MemDescType | None:
    """Only copies of whole vectors pay."""
    type, slot = load.result.type, slot_type(load, Transport.CP_ASYNC)
    is_whole = min(width, unbroken_run(slot, order_of(type)[0])) * type.element_bytes >= CP_ASYNC_MAX_BYTES
    return slot if is_whole else None


def _copy(load: Op, slot: MemDescType, width: int, passed: list[Op]) -> Op:
    in_place, b = in_place_buffers(load, slot), Builder.before(load)
    alloc = b.create(ttg.LocalAlloc, type=slot)
    copy = circular_buffers.start_copy(b, load, alloc.result, width).op
    assert copy is not None
    for conversion in [user for user in load.result.users if isinstance(user, ttg.ConvertLayout)]:
        conversion.replace_with(Builder.before(conversion)(ttg.LocalLoad, alloc.result, type=conversion.result.type))
    first_use = next(iter(circular_buffers.first_uses(load, in_place)), load)
    circular_buffers.deliver(Builder.before(first_use), load, in_place, alloc.result)
    load.erase()
    _move_up(copy, [alloc, *passed])
    alloc.move_before(copy)
    return copy


def _wait_for(dots: dict[Op, Op | None]) -> None:
    """A wait costs a barrier, so the copies that one dot needs share theirs."""
    groups: list[list[Op]] = []
    for copy, dot in dots.items():
        if groups and dots[groups[-1][-1]] is dot and copy.is_before(_deadline(groups[-1])):
            groups[-1].append(copy)
        else:
            groups.append([copy])
    commits = [Builder.after(group[-1]).create(ttg.AsyncCommitGroup, [op.result for op in group]) for group in groups]
    wait = None
    for group, commit in zip(reversed(groups), reversed(commits)):
        deadline = _deadline(group)
        if wait and wait.is_before(deadline):  # Groups arrive in the order in which they start.
            wait.tokens = [commit.result, *wait.tokens]
        else:
            later = sum(op in commits for op in deadline.preceding(since=commit))
            wait = Builder.before(deadline).create(ttg.AsyncWait, [commit.result], num=later)


def _deadline(copies: list[Op]) -> Op:
    """The first op that reads one of their buffers, or that may overwrite what they read."""
    block = copies[0].block
    readers = [op for copy in copies for op in readers_of(copy.operands[1]) if op is not copy]
    fence = next(filter(_is_fence, copies[0].following()), block.terminator)
    return in_order(block, [fence, *(op for reader in readers if (op := reader.ancestor_in(block)))])[0]


def _bytes_in_use(function: tt.Func) -> dict[Op, int]:
    lifetimes = Lifetimes(function)
    used = [0] * len(lifetimes.ops)
    for allocation, (first, last) in lifetimes.of.items():
        size = buffer_bytes(allocation.result.type) if isinstance(allocation, ttg.LocalAlloc) else 0
        used[first : last + 1] = [so_far + size for so_far in used[first : last + 1]]
    return dict(zip(lifetimes.ops, used))


def _budget(function: tt.Func) -> int:
    """As much shared memory as keeps no further CTA off the multiprocessor, less what the L1 cache should keep.

    The two share their bytes, and a tile on its way to registers needs room in the cache until it has arrived.
    """
    total, threads = target_of(function).shared_bytes, 32 * module_of(function).num_warps
    by_registers = REGISTERS_PER_MULTIPROCESSOR // (threads * peak_registers(function))
    by_memory = total // (max(_bytes_in_use(function).values()) + _OTHER_BYTES)
    in_flight = [load.result.type.size_bytes for load in function.find(tt.Load) if not _goes_through_shared(load)]
    return total // max(1, min(by_registers, by_memory)) - _OTHER_BYTES - max(in_flight, default=0)
