"""`--add-warps`: more warps for a kernel whose data alone would fill the registers of those that it has.

    for …: dk += dot(…); dv += dot(…)  of 64 x 256 on 4 warps      =>      on 8 warps

With so few it is sure to spill, or its code is very long. Either takes seconds to assemble. The language does not
say which thread holds an element, so only code that looks at the hardware can tell.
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
from tt_opt.targets.gpu import MAX_THREADS, WARPS_PER_GROUP, GpuTarget
from tt_opt.targets.options import Settings

_ROOMIEST_THREADS = REGISTERS_PER_MULTIPROCESSOR // (REGISTERS_PER_THREAD + 1)  # More get fewer registers each.
_LONG_BLOCK = 1 << 15
_MAX_ELEMENTS = 128  # Of a thread.
_BYTES_FOR_SINE = 128  # Measured on AMD, where all of a thread's angles are reduced side by side, in f64.


@register_pass("add-warps", target="gpu")
def run(module: Module, options: Settings) -> None:
    """Raise the warps where a block is very long, or its sums or loaded tiles would not fit in the registers."""
    kernel, before, gpu = sizes.only_kernel(module, options), warps_so_far(module, options), options.gpu
    if not kernel or options.launch_cooperative_grid:
        return
    threads = before * gpu.warp_size
    wanted, held = _for_long_blocks(kernel, threads, gpu) or _for_registers(kernel, threads, gpu) or (0, "")
    if wanted > threads and not sizes.may_notice_its_warps(kernel):
        warps = module.attrs[markers.CHOSEN_WARPS] = wanted // gpu.warp_size
        kernel.remark(f"a CTA has {warps} warps in place of {before}, with which a thread would hold {held}")


def _for_long_blocks(kernel: tt.Func, threads: int, gpu: GpuTarget) -> tuple[int, str] | None:
    """Each element of a thread is written out in its code. Dots keep the threads that have the most registers."""
    if dots := kernel.find(tt.Dot):  # Narrow operands go packed.
        tiles = [tile for dot in dots for tile in ((dot.a, dot.b) if gpu.has_tcgen05 else dot.operands)]
        longest = max(tile.type.size_bytes // 4 for tile in tiles)
    else:
        longest = max((value.type.size for op in kernel.walk() for value in op.results), default=0)
    most = _MAX_ELEMENTS if gpu.is_nvidia else _MAX_ELEMENTS // 2  # LLVM takes far longer over spills than ptxas.
    if longest < _LONG_BLOCK or longest // threads <= most:
        return None
    wanted = _ROOMIEST_THREADS if has_dot(kernel) else MAX_THREADS
    return wanted, f"{longest // threads} elements"


def _for_registers(kernel: tt.Func, threads: int, gpu: GpuTarget) -> tuple[int, str] | None:
    """With `wgmma`, `--add-warp-group` and the passes for rows know better."""
    if gpu.has_wgmma or threads >= _ROOMIEST_THREADS:
        return None
    if gpu.has_tcgen05 and threads >= WARPS_PER_GROUP * gpu.warp_size and has_dot(kernel):
        return None  # Its sums are in tensor memory.
    needed = _bytes_held(kernel, gpu) // (4 * threads)
    return (_ROOMIEST_THREADS, f"{needed} words") if needed > REGISTERS_PER_THREAD else None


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
