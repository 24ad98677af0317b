"""`--spell-out-completion`: show Triton where the asynchronous accesses to a buffer end.

    %d = ttng.warp_group_dot %a, … {isAsync = true}       %d = ttng.warp_group_dot %a, … {isAsync = true}
    …                                                     …
    ttng.warp_group_dot_wait %d                    =>     ttng.warp_group_dot_wait %d
                                                          ttg.local_barrier
                                                          ttg.local_dealloc %a

Triton places its own barriers and buffers, but takes an access to be over once it is issued. Our schedules leave more
between an op and its wait than that allows for. So a buffer is freed only after the wait, and the warps meet between
their waits for a dot and whatever overwrites its operands. Neither changes a value, and neither is needed where
the wait follows at once.
"""

from collections.abc import Iterable
from functools import partial
from itertools import takewhile

from tt_opt.analysis.origins import roots_of
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import traits
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ALLOCATE, FREE, READ, SHARED, WRITE
from tt_opt.passes.registry import register_pass
from tt_opt.passes.shared_memory.buffers import Lifetimes
from tt_opt.passes.synchronization.hazards import Hazards
from tt_opt.passes.synchronization.pending import SEPARATES, Access, Conduct, Walk
from tt_opt.targets.options import Options


@register_pass("spell-out-completion", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Keep Triton from reusing shared memory that an asynchronous op may still read."""
    for function in module.definitions:
        if readers := [op for op in function.walk() if _reads_for_long(op)]:
            _free_after_waits(function, readers)
            Walk(partial(_conduct, Hazards(function), readers), _insert_barrier).function(function)


def _reads_for_long(op: Op) -> bool:
    if not (op.is_asynchronous() and op.completion in (traits.DOT_GROUP, traits.STORE_GROUP)):
        return False
    wait = next((later for later in op.following() if not _is_quiet(later)), None)
    return not (wait and wait.awaits == op.completion and not wait.groups_left_in_flight())


def _is_quiet(op: Op) -> bool:
    """Whether Triton gives it neither a barrier nor scratch."""
    is_arithmetic = op.traits & traits.PURE and not op.traits & traits.EXCHANGES
    return bool(is_arithmetic) or isinstance(op, ttng.WarpGroupDot)


def _buffers(ops: Iterable[Op]) -> list[Value]:
    return list(dict.fromkeys(root for op in ops for view in op.accessed(SHARED, READ) for root in roots_of(view)))


def _free_after_waits(function: tt.Func, readers: list[Op]) -> None:
    lifetimes = Lifetimes(function)
    freed = {root for op in function.find(ttg.LocalDealloc) for root in roots_of(op.src)}
    for buffer in _buffers(readers):
        if isinstance(buffer.op, ttg.LocalAlloc) and buffer not in freed:
            last = lifetimes.ops[lifetimes.of[buffer.op].last].ancestor_in(buffer.block)
            if last and last.next:  # Otherwise the buffer leaves its block as a value, which Triton follows.
                Builder.after(last).located_at(buffer.op).create(ttg.LocalDealloc, buffer)


def _conduct(hazards: Hazards, readers: list[Op], op: Op) -> Conduct | None:
    """Only what a wait for dots leaves is pending. Triton puts a barrier after the waits for copies."""
    if op.traits & traits.CTA_BARRIER or op.awaits in (traits.COPY_GROUP, traits.STORE_GROUP):
        return SEPARATES
    if op.awaits == traits.DOT_GROUP:
        known = _buffers(takewhile(_is_quiet, op.preceding()))  # To Triton, these reads are still pending.
        awaited = _buffers(dot for dot in readers if dot.completion == traits.DOT_GROUP)
        return Conduct((), hazards.shared(READ, [buffer for buffer in awaited if buffer not in known]))
    if op.traits & traits.HANDS_OVER:  # Other warps may then overwrite any buffer.
        return Conduct([Access(WRITE, SHARED)])
    return None if op.regions else Conduct(hazards.shared(WRITE, op.accessed(SHARED, WRITE, ALLOCATE, FREE)))


def _insert_barrier(op: Op) -> None:
    Builder.before(op).create(ttg.LocalBarrier)
