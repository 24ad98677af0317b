"""Giving each op of a loop a stage, which is how late it runs, and a cluster, which is its turn within an iteration.

    q = addptr(p, i)                       q = addptr(p, i)     stage 0
    a = load(q) {tt.latency = 2}    =>     a = load(q)          stage 0
    acc = dot(a, …)                        acc = dot(a, …)      stage 2

Nothing moves yet: --pipeline carries the schedule out. It is a legal one because no op is earlier than those that it
depends on, and only loads without an `obstacle`, and their addresses, leave the last stage.
"""

from typing import NamedTuple

from tt_opt.dialects import scf
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, OpT
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.pipelining.dependences import innermost_loops, producers
from tt_opt.passes.pipelining.latencies import LATENCY, obstacle
from tt_opt.passes.pipelining.transport import LOADS, Transport, measure_copies, transport_of
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

STAGE, CLUSTER, LAST_STAGE = "loop.stage", "loop.cluster", "tt.scheduled_max_stage"

# The clusters. Copies for a dot come LATE, when the dot has freed their slot; other loads start EARLY, and the reads
# that make room for those come FIRST.
FIRST, EARLY, COMPUTE, LATE = range(4)


class Place(NamedTuple):
    stage: int
    cluster: int


def place_of(op: Op, last_stage: int) -> Place:
    return Place(op.attrs.get(STAGE, last_stage), op.attrs.get(CLUSTER, COMPUTE))


def put(op: Op, place: Place) -> None:
    op.attrs[STAGE], op.attrs[CLUSTER] = place


def unschedule(op: Op) -> None:
    for name in (STAGE, CLUSTER, LAST_STAGE, LATENCY, markers.COPY_WIDTH):
        op.attrs.pop(name, None)


class PlacingBuilder(Builder):
    """Builds ops before `anchor` that have a place in the schedule."""

    def __init__(self, anchor: Op, place: Place) -> None:
        super().__init__(anchor.block, anchor, anchor)
        self.place = place

    def insert(self, op: OpT) -> OpT:
        put(op, self.place)
        return super().insert(op)


@register_pass("schedule-loops", target="gpu", aliases=("tritongpu-schedule-loops",))
def run(module: Module, options: Options) -> None:
    """Give each op of a loop its stage, and its turn within an iteration."""
    schedule_loops(innermost_loops(module))


def schedule_loops(loops: list[scf.For]) -> None:
    measure_copies([op for loop in loops for op in loop.body if LATENCY in op.attrs])
    for loop in loops:
        _schedule(loop)


def _schedule(loop: scf.For) -> None:
    """Each load runs its latency before the earliest op that needs it, and everything else as late as it can."""
    for op in loop.body:
        if LATENCY in op.attrs and not (isinstance(op, LOADS) and op.attrs[LATENCY] > 0 and not obstacle(loop, op)):
            del op.attrs[LATENCY]
    addresses = {load: producers(loop, load.operands) for load in loop.body if LATENCY in load.attrs}

    def lead(load: Op) -> int:
        return load.attrs[LATENCY] + max((lead(other) for other in addresses if load in addresses[other]), default=0)

    last_stage = max(map(lead, addresses), default=0)
    has_dots = has_dot(loop)
    seeds = {}
    for load in addresses:
        is_copy = transport_of(load) in (Transport.TMA, Transport.CP_ASYNC)
        is_index = any(load in address for address in addresses.values())
        seeds[load] = Place(last_stage - lead(load), LATE if is_copy and has_dots and not is_index else EARLY)
    schedule_around(loop, seeds, last_stage)
    for load in addresses:
        del load.attrs[LATENCY]


def schedule_around(loop: scf.For, seeds: dict[Op, Place], last_stage: int) -> None:
    """Put `seeds` where they say, what they depend on no later than they are, and the rest in the last stage."""
    loop.attrs[LAST_STAGE] = last_stage
    if not last_stage:
        return
    places = dict.fromkeys(loop.body.without_terminator(), Place(last_stage, COMPUTE)) | seeds
    for seed, place in seeds.items():
        for op in producers(loop, seed.free_values()):
            places[op] = min(places[op], place)
    for op, place in places.items():
        put(op, place)
