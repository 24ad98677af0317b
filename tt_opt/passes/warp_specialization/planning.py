"""Deciding whether a kernel gets a producer warp, and how it then shares out registers and shared memory.

    tt.func @matmul(…)     =>     tt.func @matmul(…) attributes {tt_opt.specialization = [1, 1, 248, 248, 35072, 6]}

The kernel itself does not change. `--make-persistent` and `--overlap-dots` pay only with a producer, so they look at
this decision, and `--hopper-warpspec` carries it out. The first two change what the kernel needs: a persistent kernel
can use a second team, and overlapped dots take more registers. So the pipeline has the plan revised after them.
With tensor memory `--warp-specialize` adds the producer, and a decision says only that persistence would pay.
"""

from contextlib import suppress
from typing import NamedTuple

from tt_opt.analysis.tensor_memory import COLUMNS, columns_of
from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.layouts.conversions import unconverted
from tt_opt.passes.layouts.shared_layouts import buffer_of
from tt_opt.passes.pipelining.fed_dots import fed_dots
from tt_opt.passes.pipelining.transport import target_of
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.tma.gathers import is_gathered
from tt_opt.passes.warp_specialization.channels import Channel, Declined, Plan, can_produce, least_plan, main_loops
from tt_opt.passes.warp_specialization.occupancy import Share, alone_on_tensor_memory, plan_that_pays, share_out
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

WHOLE_TILES = -1  # In place of the bytes for staging: stores do not leave in pieces.

_MAX_SLOTS = 12
_MAX_LARGE_GATHERED_SLOTS, _LARGE_STAGE_BYTES = 5, 32 << 10  # Measured: with more of these, experts are 5% slower.
_SMALL_PIECE_BYTES = 16384


class Decision(NamedTuple):
    """The numbers of `tt_opt.specialization`, in their order."""

    ctas: int  # On one multiprocessor.
    teams: int  # Of consumers.
    consumer_registers: int
    producer_registers: int
    staging_bytes: int  # For each team's stores.
    slots: tuple[int, ...]  # Of each channel's circular buffer.

    def record(self, kernel: tt.Func) -> None:
        kernel.attrs[markers.SPECIALIZATION] = (*self[:-1], *self.slots)

    @staticmethod
    def of(kernel: tt.Func) -> "Decision | None":
        if markers.SPECIALIZATION not in kernel.attrs:
            return None
        ctas, teams, consumer, producer, staging_bytes, *slots = kernel.attrs[markers.SPECIALIZATION]
        return Decision(ctas, teams, consumer, producer, staging_bytes, tuple(slots))


@register_pass(
    "plan-specialization",
    target="nvidia",
    teams=PassOption(bool, "leave room for the second team of --alternate-tiles, where that pays (the default)"),
    pieces=PassOption(bool, "count on --store-in-pieces, which needs less shared memory (the default)"),
)
def run(module: Module, options: Options, teams: bool = True, pieces: bool = True) -> None:
    """Decide which kernels get a producer warp, and with how many slots, registers and teams."""
    for function in module.functions:  # A fallback may have been copied from a kernel with a plan.
        function.attrs.pop(markers.SPECIALIZATION, None)
    for kernel in tma_kernels(module):
        loops = main_loops(kernel)
        if not any(map(fed_dots, loops)):
            continue
        if target_of(kernel).has_tcgen05:
            _plan_for_tensor_memory(kernel, options, pieces)
            continue
        try:
            plan = plan_that_pays(kernel, least_plan(kernel, options, pieces))
        except Declined as reason:
            loops[0].remark(f"this loop is not warp-specialised: {reason}")
            continue
        decide(plan, share_out(plan, module.num_warps // WARPS_PER_GROUP, teams), pieces).record(kernel)


def _plan_for_tensor_memory(kernel: tt.Func, options: Options, pieces: bool) -> None:
    """Persistence pays where a warp of its own can start the next tile's dots, into a second accumulator."""
    dots, loops = fed_dots(kernel), main_loops(kernel)
    if len(dots) > 1 or not isinstance(dot := dots[0], ttng.TcGen5Mma) or dot.block is not loops[0].body:
        return
    sources = [buffer_of(view).op for view in (dot.a, dot.b)]
    is_direct = all(
        isinstance(op, ttg.LocalAlloc) and op.src and op.src.op and can_produce(op.src.op) for op in sources
    )
    start = dot.d.op.operands if dot.d.op else []
    only_sums = any(unconverted(value) in loops[0].carried for value in start)
    if is_direct and only_sums and 2 * columns_of(dot.d.type) <= COLUMNS:
        with suppress(Declined):  # `--warp-specialize` says why.
            plan = least_plan(kernel, options, pieces)
            decide(plan, alone_on_tensor_memory(plan), pieces).record(kernel)


def decide(plan: Plan, share: Share, pieces: bool) -> Decision:
    channels = _deepened(plan, share)
    extra_bytes = sum(new.bytes - old.bytes for new, old in zip(channels, plan.channels))
    staging_bytes = plan.staging_bytes + (share.spare_bytes - extra_bytes) // share.teams if pieces else WHOLE_TILES
    slots = tuple(channel.depth for channel in channels)
    return Decision(share.ctas, share.teams, share.consumer_registers, share.producer_registers, staging_bytes, slots)


def _deepened(plan: Plan, share: Share) -> list[Channel]:
    """Memory that would lie idle hides more latency. The stages that were asked for are only the least.

    First a tile that stays for a whole program gets a slot for the next program's, and the stores a second small piece.
    """
    channels, spare_bytes = [], share.spare_bytes
    for channel in plan.channels:
        if channel.depth == 1 and channel.transfers[0].loads[0].enclosing(scf.For) and channel.bytes <= spare_bytes:
            spare_bytes -= channel.bytes
            channel = channel._replace(depth=2)
        channels.append(channel)
    in_loops = [channel for channel in plan.channels if channel.depth > 1]
    stage_bytes = sum(channel.bytes // channel.depth for channel in in_loops)
    if share.teams == 1 and plan.staging_bytes <= _SMALL_PIECE_BYTES:
        spare_bytes -= plan.staging_bytes
    gathers = any(is_gathered(load) for channel in in_loops for load in channel.transfers[0].loads)
    most = _MAX_LARGE_GATHERED_SLOTS if gathers and stage_bytes >= _LARGE_STAGE_BYTES else _MAX_SLOTS
    more = max(0, min(spare_bytes // stage_bytes, most - in_loops[0].depth))
    return [new._replace(depth=new.depth + more) if old.depth > 1 else new for new, old in zip(channels, plan.channels)]
