"""`--pipeline-small-grids`: give stages to the loops that work through short rows, as kernels on small grids do.

    for t in range(n):                          for t in range(n), with 6 stages:
        state = state * load(g + t)     =>          …
        store(o + t, sum(state))

An iteration of such a loop is a chain of latencies, and its tiles are so small that several fit in shared memory
without crowding other CTAs out. This only sets `tt.num_stages`; `--guard-aliases` and the pipeliner do the rest. The
stages influence the layouts, and so the order of sums, which is why the choice must not depend on the grid.

Between dots such a loop has many programs and few iterations, so its rows wait in registers, which takes no barrier.
"""

from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.passes.layouts.accesses import Access, pattern_of
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.mapping.streams import bytes_loaded, moving_loads, streaming_loops, works_by_rows
from tt_opt.passes.pipelining.fuse_nests import FLATTEN
from tt_opt.passes.pipelining.latencies import NUM_STAGES, obstacle
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.options import Options

_MAX_STAGES = 6
_BUFFER_BYTES = 12 << 10
_MAX_ITERATION_BYTES = 4 << 10  # With more, --prefetch-rows does as well, and takes no shared memory.
_MIN_ITERATIONS = 8
_LARGER_STATE = 8


@register_pass("pipeline-small-grids", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Give stages to the loops without dots that work through short rows."""
    loops = [loop for loop in streaming_loops(module) if loop.attrs.get(NUM_STAGES, 1) == 1]
    loops = [loop for loop in loops if works_by_rows(loop) or _feeds_a_large_state(loop)]
    if not loops:
        return
    axis = AxisAnalysis(module)
    for loop in loops:
        if reason := _objection(loop, axis):
            loop.remark(f"this loop gets no stages: {reason}")
        elif has_dot(module):
            loop.attrs |= {NUM_STAGES: 2, markers.IN_REGISTERS: UNIT}
            loop.remark("this loop works through short rows, and loads each one an iteration early")
        else:
            loop.attrs[NUM_STAGES] = stages = min(1 + _BUFFER_BYTES // bytes_loaded(_tiles(loop)), _MAX_STAGES)
            loop.remark(f"this loop works through short rows, and gets {stages} stages")


def _tiles(loop: scf.For) -> list[tt.Load]:
    return [load for load in moving_loads(loop) if load.result.type.size > 1]


def _feeds_a_large_state(loop: scf.For) -> bool:
    """As a sum of outer products does. Many threads then want each element, which one copy can bring for all."""
    sizes = [load.result.type.size for load in _tiles(loop)]
    return bool(sizes) and any(value.type.size >= _LARGER_STATE * max(sizes) for value in loop.carried)


def _objection(loop: scf.For, axis: AxisAnalysis) -> str | None:
    tiles = _tiles(loop)
    if not tiles or any(obstacle(loop, load) for load in tiles):
        return "not all of its tiles could be loaded early"
    if bytes_loaded(tiles) > _MAX_ITERATION_BYTES:
        return f"it loads over {_MAX_ITERATION_BYTES} bytes in an iteration"
    if (trip_count(loop) or _MIN_ITERATIONS) < _MIN_ITERATIONS:
        return "it is too short"
    if (outer := loop.parent_op) and FLATTEN in outer.attrs:
        return "its nest is to be flattened"
    access = AccessAnalysis()
    if not all(access.over_loop(access.affine(op.ptr), loop) for op in loop.walk() if isinstance(op, Access)):
        return "not all of its addresses move by a fixed step"
    if not all(_is_copied_whole(load, axis) for load in tiles):
        return "a mask's bound is not known to be a multiple of 16, so its copies would be narrow"
    return None


def _is_copied_whole(load: tt.Load, axis: AxisAnalysis) -> bool:
    pattern = pattern_of(load, axis)
    return axis.vector_width(load.ptr, pattern.order[0], load.mask) >= pattern.vector
