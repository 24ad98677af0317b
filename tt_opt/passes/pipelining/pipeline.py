"""Software pipelining: loads become asynchronous copies that run iterations ahead of the dots that use them.

    for i:                                 copy tile 0 to slot 0; copy tile 1 to slot 1
        a = load(tile i)            =>     for i:
        acc = dot(a, …)                        wait for slot i % 3
                                               acc = dot(slot i % 3, …)
                                               if there is one, copy tile i + 2 to slot (i + 2) % 3

The schedule has only those loads early that nothing in the loop overwrites. A copy for an iteration that will not come
is masked off, and a slot is refilled only once its readers are done. `async_loads.py` makes the copies, `expander.py`
shifts the stages against each other, and `async_dots.py` and `async_mma.py` let the dots run on.
"""

from tt_opt.dialects import scf, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.pipelining.async_dots import make_dots_async
from tt_opt.passes.pipelining.async_loads import count_pending_groups, make_loads_async
from tt_opt.passes.pipelining.async_mma import make_mmas_async
from tt_opt.passes.pipelining.dependences import LOOPS, innermost_loops
from tt_opt.passes.pipelining.expander import expand
from tt_opt.passes.pipelining.latencies import assign_latencies, stages_of
from tt_opt.passes.pipelining.schedule import LAST_STAGE, STAGE, schedule_loops, unschedule
from tt_opt.passes.pipelining.transport import LOADS, measure_copies
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets.options import Options

_NOTHING_AHEAD = "no load that feeds a dot can run ahead; tl.range(…, num_stages=N) asks it of all loads"


@register_pass(
    "pipeline",
    target="gpu",
    aliases=("tritongpu-pipeline", "tritonamdgpu-pipeline"),
    num_stages=PassOption(int, "for loops that have no tt.num_stages of their own"),
)
def run(module: Module, options: Options, num_stages: int | None = None) -> None:
    """Turn scheduled loops into software pipelines, with asynchronous copies and dots.

    A loop that --schedule-loops has not seen is scheduled here.
    """
    loops = innermost_loops(module)
    for other in module.find(*LOOPS):
        if reason := _wrong_kind(other, loops):
            other.remark(f"this loop is not pipelined: {reason}")
    unseen = [loop for loop in loops if LAST_STAGE not in loop.attrs]
    assign_latencies(unseen, options, num_stages)
    schedule_loops(unseen)
    staged = [loop for loop in loops if stages_of(loop, options, num_stages) > 1 and loop.attrs[LAST_STAGE] > 0]
    measure_copies([op for loop in staged for op in loop.body if op.attrs.get(STAGE, 0) < loop.attrs[LAST_STAGE]])
    for loop in loops:
        spare = []
        if loop in staged:
            loop.remark(f"this loop is pipelined: its loads run up to {loop.attrs[LAST_STAGE]} iteration(s) ahead")
            spare = make_loads_async(loop)
            loop = expand(loop)
            count_pending_groups(loop)
        elif loop.find(*LOADS):
            has_stages = stages_of(loop, options, num_stages) > 1
            loop.remark(f"this loop is not pipelined: {_NOTHING_AHEAD if has_stages else 'it has one stage'}")
        for op in (loop, *loop.body):
            unschedule(op)
        make_dots_async(loop, spare)
        make_mmas_async(loop, spare)
    if staged:
        erase_dead_ops(module)


def _wrong_kind(loop: Op, innermost: list[scf.For]) -> str | None:
    """Why a loop is not even tried. Nothing is said of those that other passes made."""
    is_specialised = loop.enclosing(ttg.WarpSpecialize) is not None
    if markers.PROGRAM_LOOP in loop.attrs:
        return None
    if isinstance(loop, scf.While):
        return "only `for` loops are"
    if loop not in innermost:
        return "only the innermost of a nest is" + ("" if is_specialised else "; tl.range(…, flatten=True) joins them")
    return None if is_specialised or loop.find(*LOADS) else "it has no load to run ahead"
