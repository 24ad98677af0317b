"""`--fill-warp-group`: give a chain of dots the four warps that `wgmma` needs.

    dot(dot(q, k) * g, v) of 64 x 64 on 2 warps, by mma.sync      =>      on 4 warps, by wgmma

With fewer, each thread holds so much of the products and their operands that few CTAs fit on a multiprocessor. The
language does not say which thread holds an element, so only code that looks at the hardware can tell.
"""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.passes.layouts.to_ttgpuir import warps_so_far
from tt_opt.passes.mapping import sizes
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tensor_cores.accelerate_matmul import WGMMA_ROWS
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options


@register_pass("fill-warp-group", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Raise the warps to four where several dots are large enough for wgmma."""
    kernel, before = sizes.only_kernel(module, options), warps_so_far(module, options)
    if not kernel or before >= WARPS_PER_GROUP:
        return
    large = [
        dot for dot in kernel.find(tt.Dot) if dot.result.type.rank == 2 and min(dot.result.type.shape) >= WGMMA_ROWS
    ]
    if len(large) > 1 and not sizes.may_notice_its_warps(kernel):
        module.attrs[markers.CHOSEN_WARPS] = WARPS_PER_GROUP
        kernel.remark(f"a CTA has {WARPS_PER_GROUP} warps in place of {before}, so that its dots can use wgmma")
