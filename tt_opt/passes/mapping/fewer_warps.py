"""`--use-fewer-warps`: give a short program only as many warps as it can keep busy.

    tensor<512xbf16> on 8 warps: 4 bytes for a thread      =>      on 2 warps: 16 bytes for a thread

A multiprocessor holds 64 warps, whatever their CTAs, so the bytes in flight are those of one thread times a constant.
Each thread also repeats the program's scalar work, and each warp adds steps to a reduction. The language does not say
which thread holds an element, so only code that looks at the hardware can tell.

A long product of 64 x 64 gets one warp group: two would split its columns, and wait for shared memory.
"""

from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.layouts.to_ttgpuir import target_of, warps_so_far
from tt_opt.passes.mapping import sizes
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_ELEMENTS_PER_THREAD = 8
_ELEMENTS_PER_REDUCING_THREAD = 16
_MIN_WARPS = 2  # A multiprocessor holds 32 CTAs, so CTAs of one warp would leave half of it empty.
_LARGE_CTA_WARPS = 8  # Fewer, larger CTAs than these leave a multiprocessor idle while they wait at a barrier.
_SHORT_LOOP, _MIN_WARPS_OF_LOOP, _MANY_LOOPING_PROGRAMS = 8, 4, 512
_NARROW_TILE = (64, 64)
_LONG_SUM = 2048  # Terms. After a shorter one the epilogue weighs more, and that is faster on more warps.


@register_pass("use-fewer-warps", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Take warps from a short program whose threads would each move less than a vector."""
    kernel = sizes.only_kernel(module, options)
    if not kernel or sizes.may_notice_its_warps(kernel):
        return
    before = warps_so_far(module, options)
    if target_of(module, options).has_wgmma and before > WARPS_PER_GROUP and _is_narrow_product(kernel):
        module.attrs[markers.CHOSEN_WARPS] = WARPS_PER_GROUP
        kernel.remark(f"a CTA has {WARPS_PER_GROUP} warps, since more would each read all of A for a sliver of B")
    reductions = kernel.find(tt.Reduce)
    if sizes.is_one_of_many_short_programs(kernel):
        least, reduces_much = _MIN_WARPS, bool(reductions)
    elif _is_one_of_many_short_loops(kernel):
        # Beside the loop, a reduction weighs only if each of its steps divides, as Welford's does.
        least, reduces_much = _MIN_WARPS_OF_LOOP, any(op.find(arith.DivF) for op in reductions)
    else:
        return
    per_thread = _ELEMENTS_PER_REDUCING_THREAD if reduces_much else _ELEMENTS_PER_THREAD
    warps = max(sizes.block_elements(kernel) // (32 * per_thread), least)
    if warps == 2 * _LARGE_CTA_WARPS and reduces_much:
        warps = _LARGE_CTA_WARPS
    if warps < before:
        module.attrs[markers.CHOSEN_WARPS] = warps
        kernel.remark(f"a CTA has {warps} warps in place of {before}, so that each thread moves more at a time")


def _is_one_of_many_short_loops(kernel: tt.Func) -> bool:
    programs = sizes.programs_that_masks_allow(kernel)
    are_many = programs >= _MANY_LOOPING_PROGRAMS if programs else bool(kernel.find(tt.GetProgramId))
    return are_many and 0 < sizes.most_iterations(kernel) <= _SHORT_LOOP and not has_dot(kernel)


def _is_narrow_product(kernel: tt.Func) -> bool:
    def is_long_sum(dot: tt.Dot) -> bool:
        loop = dot.parent_op
        if not isinstance(loop, scf.For) or dot.c not in loop.carried or dot.result not in loop.yielded:
            return False
        return dot.a.type.element.bits <= 16 and (trip_count(loop) or 0) * dot.a.type.shape[1] >= _LONG_SUM

    dots = kernel.find(tt.Dot)
    return 0 < len(dots) <= 2 and all(dot.result.type.shape == _NARROW_TILE and is_long_sum(dot) for dot in dots)
