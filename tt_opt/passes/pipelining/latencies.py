"""Choosing the loads to run ahead, and by how many iterations.

    for, with 3 stages:                    for:
        a = load(p)                 =>         a = load(p) {tt.latency = 2}
        acc = dot(a, …)                        acc = dot(a, …)

A load may start early only if it then reads what it would have read in its own place: nothing in the loop may
overwrite it, and its address must be known by then. `obstacle` has the reasons why not.
"""

from tt_opt.analysis.assertions import may_guard_loads
from tt_opt.dialects import scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.traits import PURE, TERMINATOR
from tt_opt.passes.layouts.dots import DOTS
from tt_opt.passes.pipelining.chains import most_trips
from tt_opt.passes.pipelining.dependences import innermost_loops, may_overwrite, producers
from tt_opt.passes.pipelining.transport import (
    LOADS,
    Transport,
    fits_in_registers,
    is_too_small_for_slots,
    measure_copies,
    transport_of,
)
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets.options import DEFAULT_NUM_STAGES, Options

LATENCY = "tt.latency"
NUM_STAGES = "tt.num_stages"


@register_pass(
    "assign-latencies",
    target="gpu",
    aliases=("tritongpu-assign-latencies",),
    num_stages=PassOption(int, "for loops that have no tt.num_stages of their own"),
)
def run(module: Module, options: Options, num_stages: int | None = None) -> None:
    """Choose the loads that run ahead of their iteration, and by how many iterations."""
    assign_latencies(innermost_loops(module), options, num_stages)


def stages_of(loop: Op | None, options: Options, given: int | None = None) -> int:
    own = loop.attrs.get(NUM_STAGES) if loop else None
    return next(stages for stages in (own, given, options.num_stages, DEFAULT_NUM_STAGES) if stages is not None)


def assign_latencies(loops: list[scf.For], options: Options, num_stages: int | None) -> None:
    """Beside a dot, small loads and those that feed it run ahead; all do if the loop itself asks for stages.

    A tile that is copied to shared memory gets `stages - 1` iterations. What goes through registers gets one, since
    handing it to a second would wait for it: narrow loads, the indices of an indirect load, and tiles on AMD's chips.
    """
    stages = {loop: stages_of(loop, options, num_stages) for loop in loops}
    candidates = {loop: _candidates(loop) for loop in loops if stages[loop] > 1}
    measure_copies([load for loads in candidates.values() for load in loads])
    for loop, loads in candidates.items():
        _assign(loop, loads, stages[loop])


def _candidates(loop: scf.For) -> list[Op]:
    loads: list[Op] = [op for op in loop.body if isinstance(op, LOADS)]
    if any(LATENCY in op.attrs for op in loop.body):
        return []
    if NUM_STAGES in loop.attrs or not loads:
        return loads
    # A producer that gathers has no dot, but would wait for its row numbers as a dot does for its operands.
    ends = (*DOTS, ttg.AsyncCopyGlobalToLocal) if ttg.partition_of(loop) else DOTS
    dots = [op.ancestor_in(loop.body) or op for op in loop.walk() if isinstance(op, ends)]
    feeding = producers(loop, [value for dot in dots for value in dot.free_values()])
    return [load for load in loads if load in feeding or (dots and fits_in_registers(load.result.type))]


def _assign(loop: scf.For, loads: list[Op], stages: int) -> None:
    indices: dict[Op, None] = {}
    # A loop that has a slot for each of its iterations starts all copies before the first.
    trips = most_trips(loop) if loads else None
    lead = trips if trips and trips <= stages else stages - 1
    for load in loads:
        transport = transport_of(load)
        reason = obstacle(loop, load) or (_too_many_registers(load) if transport is Transport.REGISTERS else None)
        if reason:
            load.remark(f"this load is not pipelined: {reason}")
            continue
        load.attrs[LATENCY] = 1 if transport in (Transport.REGISTERS, Transport.STAGED) else lead
        indices |= {op: None for op in producers(loop, load.operands) if isinstance(op, LOADS)}
    for index in indices:
        index.attrs[LATENCY] = 1


def obstacle(loop: scf.For, load: Op) -> str | None:
    """Why a load, with all that its address comes from, cannot run before the rest of an earlier iteration."""
    if is_too_small_for_slots(load):
        return "its tile has under 128 bytes, the least distance between the slots that TMA can fill"
    if may_guard_loads(loop):
        return "the loop has an assertion, which may be what keeps it in bounds"
    address = producers(loop, load.operands)
    if load in address:
        return "its address depends on what it loaded in an earlier iteration"
    for op in [inner for outer in (load, *address) for inner in outer.walk()]:
        if isinstance(op, tt.MakeTensorDescriptor):
            return "its descriptor is made inside the loop; make it before"
        if markers.IN_ORDER in op.attrs:
            return "a store of the loop may overlap it, and their addresses are too irregular to compare"
        if isinstance(op, tt.Load) or op is load:
            if op is not load and op in producers(loop, op.operands):
                return "its address follows a chain of pointers"
            if any(may_overwrite(writer, op.operands[0]) for writer in loop.body):
                return "the loop has a barrier, or a store that may change what is loaded"
        elif isinstance(op, DOTS) or not (op.traits & (PURE | TERMINATOR) or isinstance(op, scf.If)):
            return f"its address depends on {op.name}"
    return None


def _too_many_registers(load: Op) -> str | None:
    if fits_in_registers(load.result.type):
        return None
    is_operand = any(isinstance(user, ttg.LocalAlloc) for user in load.result.users)
    hint = "; tell the compiler that its pointer, strides and bounds are multiples of 16" if is_operand else ""
    return f"it cannot be copied in aligned pieces of 4 bytes, and is too large to wait in registers{hint}"
