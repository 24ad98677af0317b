"""`--pack-programs`: run several small programs in one CTA.

    131,072 CTAs of 4 warps                         16,384 CTAs
    x = load(p + pid * 128 + arange(128))     =>    ids = cta * 8 + arange(8)
    store(q + pid, sum(x))                          x = load(p + ids[:, None] * 128 + arange(128), ids < grid)
                                                    store(q + ids, sum(x, axis=1), ids < grid)

A Hopper GPU starts about 1.6 CTAs in a nanosecond, so CTAs that move less than 3 KB each cannot keep its memory busy.
Programs may run in any order, so also in step, unless they take different paths, wait for each other or look at the
hardware. A program's place in its CTA does not change its arithmetic, so its bits do not depend on the grid.
"""

from tt_opt.analysis.integers.conditions import NotNegative
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.passes.guards.guards import Prelude
from tt_opt.passes.mapping import sizes
from tt_opt.passes.mapping.program_dimension import add_program_dimension, differing_values, obstacle
from tt_opt.passes.registry import PassOption, PipelineError, register_pass
from tt_opt.targets.options import Options

_ENOUGH_BYTES = 3 * 1024  # For a CTA to move.
_BLOCK_ELEMENTS = 1024  # Of all the programs of a CTA.
_MAX_PROGRAMS = 128
_ELEMENTS_PER_WARP = 8 * 32


@register_pass("pack-programs", target="nvidia", count=PassOption(int, "programs in a CTA; by default from their size"))
def run(module: Module, options: Options, count: int = 0) -> None:
    """Run several small programs in one CTA."""
    if count and not (1 < count <= 1024 and count.bit_count() == 1):
        raise PipelineError(f"--pack-programs takes a power of two from 2 to 1024, not {count}")
    kernel = sizes.only_kernel(module, options)
    if not kernel or markers.PROGRAMS_PER_CTA in kernel.attrs or options.launch_cooperative_grid:
        return
    count = count or _count_for(kernel)
    queries = kernel.find(tt.GetProgramId)
    if count == 1 or not any(query.axis == "x" for query in queries):
        return
    differing = differing_values(kernel)
    if found := obstacle(kernel, differing):
        found[0].remark(f"small programs do not share a CTA: {found[1]}")
        return
    # With several axes x may be short, and most of each CTA empty. The kernel as it is then does better.
    if any(query.axis != "x" for query in queries):
        if ordered := next(filter(sizes.rounds_in_some_order, kernel.walk()), None):
            ordered.remark("small programs do not share a CTA: the order of this sum would depend on the grid")
            return
        prelude = Prelude(kernel)
        prelude.require([NotNegative((prelude.grid("x") - count,))], last_resort=True)
    add_program_dimension(kernel, differing, count)
    warps = min(max(sizes.block_elements(kernel) // _ELEMENTS_PER_WARP, 1), 16)
    module.attrs[markers.CHOSEN_WARPS] = warps
    kernel.remark(f"{count} programs share a CTA of {32 * warps} threads")


def _count_for(kernel: tt.Func) -> int:
    if sizes.bytes_moved(kernel) >= _ENOUGH_BYTES or not sizes.is_one_of_many_short_programs(kernel):
        return 1
    count = min(max(_BLOCK_ELEMENTS // sizes.block_elements(kernel), 1), _MAX_PROGRAMS)
    # Where threads exchange elements, a further dimension costs conversions, which halving the CTAs does not repay.
    exchanges = bool(kernel.find(tt.Combining, tt.Join, tt.Split, tt.Trans))
    return 1 if exchanges and count == 2 else count
