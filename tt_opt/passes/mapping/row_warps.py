"""`--choose-row-warps`: give a loop that writes a long row only as many warps as can each move whole vectors.

    tensor<1x2048xbf16> on 16 warps: 8 bytes for a thread      =>      on 8 warps: 16 bytes for a thread

A thread pays for its addresses and for the loop once in each iteration, and only copies of 16 bytes reach shared memory
without passing through L1. Loops that only load lose nothing with more warps, and keep them. The language does not say
which thread holds an element, so only code that looks at the hardware can tell.
"""

from tt_opt.analysis.shared_access import VECTOR_BYTES
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.layouts.to_ttgpuir import warps_so_far
from tt_opt.passes.mapping import row_loops, sizes
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Settings

_MIN_WARPS = 8  # A CTA that keeps its row may have a multiprocessor to itself.


@register_pass("choose-row-warps", target="nvidia")
def run(module: Module, options: Settings) -> None:
    """Take warps from a loop along a row whose threads would each store less than a vector."""
    kernel, before = sizes.only_kernel(module, options), warps_so_far(module, options)
    if not kernel or before <= _MIN_WARPS or not kernel.find(tt.GetProgramId):  # A single program needs all its warps.
        return
    if sizes.may_notice_its_warps(kernel) or has_dot(kernel):
        return
    loops = [loop for loop in kernel.find(scf.For) if row_loops.positions(loop)]
    tiles = [op.value.type for loop in loops for op in loop.find(tt.Store) if row_loops.is_tile(op.value, loop)]
    if not tiles or any(type.size < sizes.block_elements(kernel) for type in tiles):
        return
    vectors = max(type.size_bytes for type in tiles) // VECTOR_BYTES
    warps = max(vectors // options.gpu.warp_size, before // 2)
    if warps < before:
        module.attrs[markers.CHOSEN_WARPS] = warps
        kernel.remark(f"a CTA has {warps} warps in place of {before}, so that each thread stores more at a time")
