"""`--pipeline-recurrences`: give more stages to the loops that carry a state through dots, and store it as they go.

    for t in range(chunks), with 2 stages:          for t in range(chunks), with 4 stages:
        store(h + t, state)                   =>        …
        state = state * g + dot(k, v)

Each program walks a whole sequence, so there are too few of them to hide each other's waits for memory, and an
iteration is shorter than such a wait. This only sets `tt.num_stages`; `--guard-aliases` and the pipeliner do the rest.
"""

from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Value
from tt_opt.passes.layouts.to_ttgpuir import target_of
from tt_opt.passes.mapping.streams import bytes_loaded, moving_loads
from tt_opt.passes.pipelining.dependences import innermost_loops, producers
from tt_opt.passes.pipelining.latencies import NUM_STAGES, obstacle, stages_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.options import Options

_MIN_STAGES, _MAX_STAGES = 3, 4
_MIN_ITERATIONS = 8
_SMALL_STATE = 1024  # Elements. The smaller the part of the state that a program has, the more programs there are.
_OTHER_BYTES = 8 << 10  # Of shared memory, for conversions and computed operands.


@register_pass("pipeline-recurrences", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Give more stages to the loops that carry a state through dots and store in each iteration."""
    gpu = target_of(module, options)
    for loop in innermost_loops(module):
        tiles = [load for load in moving_loads(loop) if load.result.type.size > 1]
        stores = loop.find(tt.Store)
        states = _states(loop) if tiles and stores and NUM_STAGES not in loop.attrs else []
        if not states or not gpu.has_cp_async or (trip_count(loop) or _MIN_ITERATIONS) < _MIN_ITERATIONS:
            continue
        if any(obstacle(loop, load) for load in tiles):
            loop.remark("this recurrence gets no further stages: not all of its tiles could be loaded early")
            continue
        ctas = 4 if sum(state.type.size for state in states) <= _SMALL_STATE else 2
        alone, shared = ((gpu.shared_bytes // count - _OTHER_BYTES) // bytes_loaded(tiles) for count in (1, ctas))
        stages = min(max(shared, _MIN_STAGES), alone, _MAX_STAGES)
        if stages > stages_of(loop, options):
            loop.attrs[NUM_STAGES] = stages
            loop.remark(f"this loop is a recurrence, and gets {stages} stages")


def _states(loop: scf.For) -> list[Value]:
    """The carried tiles that pass through a dot in each iteration."""
    return [
        carried
        for carried, yielded in zip(loop.carried, loop.yielded)
        if any(isinstance(op, tt.Dot) for op in producers(loop, [yielded], across_iterations=False))
    ]
