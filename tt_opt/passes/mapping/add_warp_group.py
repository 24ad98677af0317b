"""`--add-warp-group`: eight warps for a loop of dots whose results do not fit in the registers of four.

    for …: dot(softmax(dot(q, k)), v)  of 128 x 128 on 4 warps      =>      on 8 warps, 64 rows for each group

With four, ptxas would spill, or run each `wgmma` by itself. The language does not say which thread holds an element,
so only code that looks at the hardware can tell.
"""

from tt_opt.analysis.registers import MAX_REGISTERS, OVERHEAD_REGISTERS
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.types import Type
from tt_opt.passes.layouts.to_ttgpuir import warps_so_far
from tt_opt.passes.mapping import sizes
from tt_opt.passes.pipelining.dependences import innermost_loops, producers
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tensor_cores.accelerate_matmul import WGMMA_ROWS
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_BYTES_PER_REGISTER = 4 * 32 * WARPS_PER_GROUP  # Over all threads of a warp group.


@register_pass("add-warp-group", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Raise the warps from four to eight where a loop's dots would not fit in the registers."""
    kernel = sizes.only_kernel(module, options)
    if not kernel or warps_so_far(module, options) != WARPS_PER_GROUP or options.launch_cooperative_grid:
        return
    if sizes.may_notice_its_warps(kernel):
        return
    if (needed := max(map(_least_registers, innermost_loops(kernel)), default=0)) > MAX_REGISTERS:
        module.attrs[markers.CHOSEN_WARPS] = 2 * WARPS_PER_GROUP
        kernel.remark(f"a CTA has 8 warps in place of 4, with which each thread would need about {needed} registers")


def _least_registers(loop: scf.For) -> int:
    """Groups that share 64 rows each repeat the dots between, so then only the sums that are carried count."""
    dots = loop.find(tt.Dot)
    if not dots or any(dot.result.type.rank != 2 or dot.result.type.shape[0] < WGMMA_ROWS for dot in dots):
        return 0
    sums = sum(_registers_of(value.type) for value in loop.carried)
    if any(dot.result.type.shape[0] < 2 * WGMMA_ROWS for dot in dots):
        return sums
    computed = [dot.a for dot in dots if any(other in producers(loop, [dot.a]) for other in dots)]
    scores = [dot.result for dot in dots if dot.result not in loop.yielded and len(dots) > 1]
    return OVERHEAD_REGISTERS + sums + sum(_registers_of(value.type) for value in computed + scores)


def _registers_of(type: Type) -> int:
    """Tensors of pointers and indices are mostly gone by the time that registers are allocated."""
    return type.size_bytes // _BYTES_PER_REGISTER if type.element.is_float else 0
