"""Fences between the threads' own accesses to memory and those of TMA and the tensor cores, which bypass them.

    ttg.local_store %x, %a                 ttg.local_store %x, %a
    ttng.warp_group_dot %a, …       =>     ttng.fence_async_shared
                                           ttng.warp_group_dot %a, …

PTX calls the two ways the generic proxy and the async proxy, and orders them only across a fence. One is needed where
the async proxy reads shared memory that threads wrote, overwrites what they accessed, or accesses global memory after
they wrote it. A fence for a write stands right after it, so that the barrier which hands the data over also covers it.

A fence changes no value, so adding one is always legal. The pass adds only what is missing. It runs again once buffers
have their offsets, and then sees which share bytes.
"""

from collections.abc import Sequence
from functools import cache, partial

from tt_opt.analysis.calls import may_run
from tt_opt.analysis.origins import CONTROL_FLOW
from tt_opt.analysis.scratch import SIZE
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.ttg import partition_of
from tt_opt.ir import markers, traits
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ALLOCATE, GLOBAL, READ, RESET, SHARED, WRITE
from tt_opt.passes.pipelining.dependences import LOOPS, first_dot_after, may_precede, share_a_loop
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.synchronization.hazards import DATA, Hazards, fenced_space, is_async_reader
from tt_opt.passes.synchronization.pending import SEPARATES, Access, Conduct, Pending, Walk
from tt_opt.targets.gpu import gpu_named
from tt_opt.targets.options import Options

_HANDED_BACK = "shared memory that another partition refills"


@register_pass(
    "fence-insertion",
    target="nvidia",
    aliases=("triton-nvidia-gpu-fence-insertion",),
    compute_capability=PassOption(int, "accepted for triton-opt's sake; the module's target decides"),
)
def run(module: Module, options: Options, compute_capability: int = 0) -> None:
    """Put proxy fences between the threads' accesses to shared memory and those of TMA and the tensor cores."""
    gpu = gpu_named(options.arch or module.target or "")
    if (gpu and not gpu.has_tma) or not any(map(_takes_async_proxy, module.walk())):
        return
    for function in module.definitions:
        hazards, ops = Hazards(function), [op for op in function.walk() if not op.traits & traits.PURE]
        proxied = [op for op in ops if may_run(op, _takes_async_proxy)]
        _fence_shared_writes(ops, [op for op in proxied if may_run(op, is_async_reader)], hazards)
        _fence_refills(function, [op for op in proxied if may_run(op, _refilled)], hazards)
        _fence_global_writes(ops, [op for op in proxied if may_run(op, _is_tma_copy)])


def _takes_async_proxy(op: Op) -> bool:
    return bool(op.traits & traits.ASYNC_PROXY)


def _may_follow(later: Op, op: Op) -> bool:
    """Shared memory passes from one partition to another, and from one program of a persistent CTA to the next."""
    partitions = op.enclosing(ttg.WarpSpecialize)
    return bool(partitions and partitions.contains(later)) or share_a_loop(op, later) or may_precede(op, later)


def _fence_shared_writes(ops: list[Op], readers: list[Op], hazards: Hazards) -> None:
    reads = {op: _read_by_async_proxy(op, hazards) for op in readers}

    def is_read_later(op: Op) -> bool:
        written = hazards.shared(WRITE, op.operands) if op.is_opaque else _by_threads(op, hazards, WRITE, ALLOCATE)
        return bool(written) and any(_conflict(read, written) and _may_follow(by, op) for by, read in reads.items())

    _fence_after([op for op in ops if reads and is_read_later(op)], [*reads], SHARED)


def _read_by_async_proxy(op: Op, hazards: Hazards) -> list[Access]:
    return hazards.shared(READ, op.operands if op.is_opaque else op.accessed(SHARED, READ))


def _by_threads(op: Op, hazards: Hazards, *kinds: str) -> list[Access]:
    """A copy counts where it is known to be complete: a fence before that would not cover it."""
    if op.regions or op.traits & traits.ASYNC_PROXY or op.is_asynchronous():
        return []
    return hazards.accesses(op, *kinds) + hazards.copies_completed(op)


def _conflict(later: Sequence[Access], earlier: Sequence[Access]) -> bool:
    return any(access.conflicts_with(other) for access in later for other in earlier)


def _fence_global_writes(ops: list[Op], copies: list[Op]) -> None:
    """TMA may access what this program stored, or what another stored before a signal that this one has seen."""
    writes = []
    for op in ops if copies else ():
        if may_run(op, _shows_global_write) and any(may_precede(op, copy) for copy in copies):
            while isinstance(op.parent_op, LOOPS) and not any(map(op.parent_op.contains, copies)):
                op = op.parent_op
            writes.append(op)
    _fence_after(list(dict.fromkeys(writes)), copies, GLOBAL)


def _shows_global_write(op: Op) -> bool:
    is_by_threads = not op.traits & (traits.ASYNC_PROXY | traits.TENSORMAP_PROXY)
    only_computes = op.traits & traits.ELEMENTWISE and not op.observes_hardware()  # Even if it is not called pure.
    return is_by_threads and not only_computes and any(e.changes and e.space == GLOBAL for e in op.effects())


def _is_tma_copy(op: Op) -> bool:
    return bool(op.traits & traits.ASYNC_PROXY and op.accessed(GLOBAL, READ, WRITE))


def _refilled(op: Op) -> list[Value]:
    """The buffers that the async proxy writes for it."""
    return op.accessed(SHARED, WRITE) if op.traits & traits.ASYNC_PROXY else []


def _fence_after(writes: list[Op], readers: list[Op], space: str) -> None:
    """One fence serves all the writes of a block that come before the next reader, or the next hand-over."""
    later_writes, stops = set(writes), set(readers)
    for write in writes:
        for op in write.following():
            if op in stops or _may_hand_over(op) or op.next is None:
                _fence(Builder.after(write), space)
                break
            if op in later_writes or fenced_space(op) == space:
                break


def _may_hand_over(op: Op) -> bool:
    return isinstance(op, CONTROL_FLOW) or bool(op.traits & traits.HANDS_OVER)


def _fence_refills(function: tt.Func, loads: list[Op], hazards: Hazards) -> None:
    """TMA must not overwrite bytes that threads have accessed without a fence since."""
    if loads:
        callers_accesses = [] if function.is_public else [Access(WRITE, SHARED)]
        conduct_of = cache(partial(_refill_conduct, hazards, loads))
        Walk(conduct_of, lambda op: _fence(Builder.before(op), SHARED)).function(function, callers_accesses)


def _refill_conduct(hazards: Hazards, loads: list[Op], op: Op) -> Conduct | None:
    if fenced_space(op) == SHARED:
        return SEPARATES
    if op.is_opaque or SIZE in op.attrs:
        accesses = hazards.of(op).leaves
        return Conduct(accesses if op in loads else (), accesses)
    if buffers := _refilled(op):
        return Conduct(hazards.shared(WRITE, buffers))
    if markers.RELEASE in op.attrs:  # It hands back one slot, and was made with the fence that this needs.
        return None
    if op.traits & traits.HANDS_OVER:  # It may let another partition start its copies.
        buffers = [buffer for load in loads if partition_of(load) is not partition_of(op) for buffer in _refilled(load)]
        return Conduct(_handed_back(hazards.shared(WRITE, buffers)))
    accesses = _by_threads(op, hazards, *DATA, RESET)
    reads = [access for access in accesses if access.kind == READ and access.memory == SHARED]
    if reads and not _is_consumed_before_hand_over(op):
        return Conduct((), [*accesses, *_handed_back(reads)])
    return Conduct((), accesses) if accesses else None


def _handed_back(accesses: list[Access]) -> list[Pending]:
    return [access._replace(memory=_HANDED_BACK) for access in accesses]


def _is_consumed_before_hand_over(load: Op) -> bool:
    """A read is certainly over once a dot has used its result."""
    dot = first_dot_after(load) if load.enclosing(ttg.WarpSpecialize) else None
    ends = (op for op in load.following() if op is dot or op.traits & traits.HANDS_OVER)
    return dot is not None and next(ends, None) is dot


def _fence(b: Builder, space: str) -> None:
    fence = b.create(ttng.FenceAsyncShared, cluster=False)
    if space == GLOBAL:
        fence.attrs[markers.GLOBAL_FENCE] = UNIT
