"""`--fit-narrow-loops`: choose the stages and warps of loops whose dots have few rows, as in decoding.

    for k, with 1 stage, on 4 warps:                     for k, with 6 stages, on 2 warps:
        acc = dot(16 x 64, decode(64 x 32), acc)   =>        …

Such a dot is done long before the next tile has come from memory, so that tile must be on its way already. And each
warp repeats the loop's addresses, masks and barriers, which for a tiny tile take longer than its share of the dot.
The language does not say which thread holds an element, or how early it is loaded.
"""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.passes.layouts.dots import Loaded, behind_views, is_decoded
from tt_opt.passes.layouts.to_ttgpuir import target_of, warps_so_far
from tt_opt.passes.mapping import sizes
from tt_opt.passes.mapping.streams import bytes_loaded, likely_loops, moving_loads
from tt_opt.passes.pipelining.latencies import NUM_STAGES, obstacle, stages_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tensor_cores.accelerate_matmul import WGMMA_ROWS
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_MIN_STAGES = 3  # With two, the only slot is refilled after it was read, and nothing is in flight meanwhile.
_MAX_STAGES = 6
_BUFFER_BYTES_PER_WARP = 10 << 10  # Leaves room for twenty warps on a multiprocessor.
_OTHER_BYTES = 32 << 10  # Of shared memory, for the operands that stay and for conversions.
_MIN_ITERATIONS = 8
_WEIGHTS_PER_WARP = 1024  # Decoding so many takes about as long as the rest of an iteration.
_WEIGHTS_OF_A_LONE_WARP = 2048  # It needs no barriers.
_COLUMNS_PER_WARP = 16  # Each warp reads all of the other operand.
_SUMS_PER_WARP = 2048


@register_pass("fit-narrow-loops", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Give more stages to loops whose dots have few rows, and fewer warps to those that decode tiny tiles."""
    if any(op.observes_hardware() for op in module.walk()):
        return
    gpu, warps = target_of(module, options), warps_so_far(module, options)
    kernel = sizes.only_kernel(module, options)
    if kernel and (fewer := _warps_for_tiny_tiles(kernel)) < min(warps, WARPS_PER_GROUP):
        kernel.remark(f"a CTA has {32 * fewer} threads in place of {32 * warps}, since it decodes tiny tiles")
        module.attrs[markers.CHOSEN_WARPS] = warps = fewer
    loops = [loop for loop in likely_loops(module) if gpu.has_cp_async and _is_narrow(loop)]
    if not loops:
        return
    axis = AxisAnalysis(module)
    for loop in [loop for loop in loops if _may_be_long(loop, axis)]:
        tiles = [load for load in moving_loads(loop) if load.result.type.rank > 1]
        stages = _stages_for(loop, bytes_loaded(tiles), warps) if tiles else 1
        if stages <= stages_of(loop, options):
            continue
        if any(obstacle(loop, load) for load in tiles):
            loop.remark("this loop gets no further stages: not all of its tiles could be loaded early")
        elif (stages - 1) * bytes_loaded(tiles) + _OTHER_BYTES > gpu.shared_bytes:
            loop.remark("this loop gets no further stages: its tiles would not fit in shared memory")
        else:
            loop.attrs[NUM_STAGES] = stages
            loop.remark(f"this loop's dots have few rows, so it gets {stages} stages")


def _warps_for_tiny_tiles(kernel: tt.Func) -> int:
    """A whole warp group, unless the kernel is one product with decoded weights."""
    dots = [dot for dot in kernel.find(tt.Dot) if markers.LEFTOVER not in (dot.parent_op or dot).attrs]
    if len(dots) != 1 or not isinstance(dots[0].parent_op, scf.For) or not is_decoded(dots[0].b):
        return WARPS_PER_GROUP
    if any(op.observes_other_programs() for op in kernel.walk()):
        return WARPS_PER_GROUP
    weights = dots[0].b.type
    decoding = (
        1
        if weights.size <= _WEIGHTS_OF_A_LONE_WARP
        else min(weights.size // _WEIGHTS_PER_WARP, weights.shape[-1] // _COLUMNS_PER_WARP)
    )
    return max(decoding, dots[0].result.type.size // _SUMS_PER_WARP, 1)


def _dots_of(loop: scf.For) -> list[tt.Dot | tt.DotScaled]:
    return [op for op in loop.body if isinstance(op, tt.Dot | tt.DotScaled)]


def _is_narrow(loop: scf.For) -> bool:
    has_few_rows = [dot.result.type.rank == 2 and dot.result.type.shape[0] < WGMMA_ROWS for dot in _dots_of(loop)]
    return bool(has_few_rows) and all(has_few_rows) and loop.only_reads


def _may_be_long(loop: scf.For, axis: AxisAnalysis) -> bool:
    """A loop over the blocks of a small triangle would never fill its slots."""
    return axis[loop.upper].bounds.high - axis[loop.lower].bounds.low >= _MIN_ITERATIONS * axis[loop.step].bounds.low


def _stages_for(loop: scf.For, iteration_bytes: int, warps: int) -> int:
    """Only a plain product needs more: other iterations hide most of a wait, and lone warps hide each other's."""
    dot, *others = _dots_of(loop)
    if others or warps == 1 or not isinstance(behind_views(dot.a).op, Loaded):
        return _MIN_STAGES
    return min(max(1 + warps * _BUFFER_BYTES_PER_WARP // iteration_bytes, _MIN_STAGES), _MAX_STAGES)
