"""Multicast: two CTAs of a persistent kernel run neighbouring programs, and a tile that both need is read once.

    copy %d[%at]     =>     %same = %at == the partner's %at
                            copy %d[%at] if %same {tt_opt.multicast}
                            copy %d[%at] if not %same

Legal if all programs make the same sequence of loads, and there is an even number of them, which a guard checks. Each
producer also works out the coordinates of its partner's tiles, so any mapping of programs to tiles will do. A slot is
refilled only when the consumers of both CTAs have let go of it.
"""

from functools import reduce

from tt_opt.analysis.integers.conditions import Multiple
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, ValueMap
from tt_opt.ir.traits import PURE, TERMINATOR
from tt_opt.ir.types import i1
from tt_opt.passes.guards.guards import Prelude, can_guard, tma_kernels
from tt_opt.passes.layouts.shared_layouts import buffer_of
from tt_opt.passes.pipelining.dependences import in_order, readers_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.warp_specialization.persistence import programs_in
from tt_opt.passes.warp_specialization.tile_order import ancestors, program_axes
from tt_opt.targets.options import Options


@register_pass("multicast-loads", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Pair the CTAs of a persistent kernel, and read the tiles that both need once."""
    for kernel in tma_kernels(module):
        specials = kernel.find(ttg.WarpSpecialize)
        if markers.PERSISTENT not in kernel.attrs or markers.CTAS_PER_CLUSTER in kernel.attrs or len(specials) != 1:
            continue
        producer = specials[0].partitions[0].block
        programs = programs_in(producer)
        if programs is None:
            continue
        if reason := _obstacle(kernel, programs):
            programs.remark(f"tiles are not multicast: {reason}")
            continue
        prelude = Prelude(kernel)
        prelude.require([Multiple(prelude.grid("x") * prelude.grid("y") * prelude.grid("z"), 2)])
        kernel.attrs[markers.CTAS_PER_CLUSTER] = 2
        programs.remark("pairs of CTAs share the tiles that both need, by multicast")
        for copy in programs.find(ttng.AsyncTmaCopyGlobalToLocal):
            if copy.enclosing(scf.For) is not programs and not programs.contains(copy.desc):
                _share(copy, programs)
                _pair_barriers(copy, specials[0])


def _obstacle(kernel: tt.Func, programs: scf.For) -> str | None:
    if not can_guard(kernel):
        return "the kernel has no plain version for an odd number of programs"
    inner = programs.walk()[1:]
    holders = [op for op in inner if op.regions and op.find(ttng.AsyncTmaCopyGlobalToLocal)]
    control = [value for op in holders for value in op.operands[: 3 if isinstance(op, scf.For) else 1]]
    if program_axes(control):
        return "programs differ in how many tiles they load"
    if any(markers.EACH_THREAD in op.attrs for op in kernel.find(ttng.ArriveBarrier)):
        return "each thread releases the slots for itself"
    coords = [v for op in inner if isinstance(op, ttng.AsyncTmaCopyGlobalToLocal) for v in op.coords]
    sources = [op for op in ancestors(coords + control) if programs.contains(op)]
    if not all(op.traits & PURE or isinstance(op, scf.For | scf.If) for op in sources):
        return "where a tile lies is read from memory"
    return None


def _share(copy: ttng.AsyncTmaCopyGlobalToLocal, programs: scf.For) -> None:
    """The partner needs the same tiles if all that they depend on, from outside the copy's loop, is the same."""
    outer = copy.ancestor_in(programs.body)
    assert outer is not None
    sources = ancestors(copy.coords)
    earlier = in_order(programs.body, sources - {outer})
    if any(op.effects() for op in earlier):
        return
    b = Builder.before(outer)
    partner: ValueMap = {programs.induction: b(arith.XOrI, programs.induction, arith.constant(b, 1))}
    for op in earlier:
        if any(value in partner for value in op.free_values()):
            b.clone(op, partner)
    computing = [op for op in outer.walk() if op in sources or (op.traits & TERMINATOR and op.parent_op in sources)]
    inputs = dict.fromkeys([*copy.coords, *(value for op in computing for value in op.operands)])
    tests = [b(arith.CmpI, value, partner[value], predicate="eq") for value in inputs if value in partner]
    always = arith.constant(b, 1, i1)
    is_shared = reduce(lambda lhs, rhs: b(arith.AndI, lhs, rhs), tests, always)
    together = Builder.before(copy).clone(copy)
    together.attrs[markers.MULTICAST] = UNIT
    together.pred, copy.pred = is_shared, b(arith.XOrI, is_shared, always)


def _pair_barriers(copy: Op, special: ttg.WarpSpecialize) -> None:
    wait = next(op for op in copy.preceding() if isinstance(op, ttng.WaitBarrier))
    index = buffer_of(wait.operands[0]).index
    names = [special.captures[index], *(partition.block.args[index] for partition in special.partitions)]
    for op in [op for empty in names for op in readers_of(empty)]:
        if isinstance(op, ttng.InitBarrier | ttng.ArriveBarrier):
            op.attrs[markers.PAIRED] = UNIT
