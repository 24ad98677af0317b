"""`--add-warps`: more warps for a kernel whose data alone would fill the registers of those that it has.

    for …: dk += dot(…); dv += dot(…)  of 64 x 256 on 4 warps      =>      on 8 warps

With so few it is sure to spill, and allocating its registers takes seconds. The language does not say which thread
holds an element, so only code that looks at the hardware can tell.
"""

from collections import Counter

from tt_opt.analysis.float_flow import function_of
from tt_opt.analysis.registers import REGISTERS_PER_MULTIPROCESSOR, REGISTERS_PER_THREAD, peak_of
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Block, markers
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.layouts.to_ttgpuir import warps_so_far
from tt_opt.passes.mapping import sizes
from tt_opt.passes.registry import register_pass
from tt_opt.targets.amd import RDNA3
from tt_opt.targets.gpu import WARPS_PER_GROUP, GpuTarget
from tt_opt.targets.options import Settings

_ROOMIEST_THREADS = REGISTERS_PER_MULTIPROCESSOR // (REGISTERS_PER_THREAD + 1)  # More get fewer registers each.
_BYTES_FOR_SINE = 128  # Measured on AMD, where all of a thread's angles are reduced side by side, in f64.


@register_pass("add-warps", target="gpu")
def run(module: Module, options: Settings) -> None:
    """Raise the warps where a loop's sums, or tiles that are loaded together, would not fit in the registers."""
    kernel, before = sizes.only_kernel(module, options), warps_so_far(module, options)
    warps = _ROOMIEST_THREADS // options.gpu.warp_size
    if not kernel or before >= warps or options.launch_cooperative_grid:
        return
    if options.gpu.has_tcgen05 and before >= WARPS_PER_GROUP and has_dot(kernel):  # Its sums are in tensor memory.
        return
    needed = _bytes_held(kernel, options.gpu) // (4 * before * options.gpu.warp_size)
    if needed > REGISTERS_PER_THREAD and not sizes.may_notice_its_warps(kernel):
        module.attrs[markers.CHOSEN_WARPS] = warps
        kernel.remark(f"a CTA has {warps} warps in place of {before}, with which a thread would hold {needed} words")


def _bytes_held(kernel: tt.Func, gpu: GpuTarget) -> int:
    """At once. The tiles that dots read are in shared memory."""
    carried = [[value.type for value in loop.carried] for loop in kernel.find(scf.For)]
    sums = [sum(type.size_bytes for type in types if type.element.is_float) for types in carried]
    loaded = {} if has_dot(kernel) else {op.result: op.result.type.size_bytes for op in kernel.find(tt.Load)}
    in_blocks = Counter[Block]()
    for dot in kernel.find(tt.Dot) if gpu.matrix_cores is RDNA3 else []:
        if dot.a.type.element.bits <= 16:  # Both halves of a wave hold WMMA's operands. LLVM overlaps a block's dots.
            in_blocks[dot.block] += dot.c.type.size_bytes + 2 * (dot.a.type.size_bytes + dot.b.type.size_bytes)
    sines = [] if gpu.is_nvidia else [op for op in kernel.walk() if function_of(op) in ("sin", "cos", "tan")]
    angles = [op.result.type.size * _BYTES_FOR_SINE for op in sines]
    return max(0, *sums, *angles, *in_blocks.values(), peak_of(kernel.walk(), loaded))
