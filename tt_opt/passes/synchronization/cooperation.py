"""`--synchronize-ctas`: make the CTAs of a Gluon program meet around their use of each other's memory.

    ttng.init_barrier %b                             ttng.init_barrier %b
    ttng.async_tma_copy… %b {multicast}     =>       ttng.fence_mbarrier_init_release_cluster;  ttng.cluster_barrier
                                                     ttng.async_tma_copy… %b {multicast}
    ttng.inval_barrier %b                            ttng.cluster_barrier;  ttng.inval_barrier %b

The author orders the accesses to a buffer, but cannot know when another CTA has set its mbarriers up, has stopped using
the buffer's bytes for something else, or has exited. So all meet before the first use, and again before an mbarrier is
taken down or the kernel ends. A barrier that all reach only takes away orders, so it is legal.
"""

from tt_opt.analysis.layouts import copying_ctas
from tt_opt.analysis.origins import roots_of
from tt_opt.dialects import gpu, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Op, markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block
from tt_opt.ir.traits import SHARED, SIGNAL
from tt_opt.passes.registry import register_pass
from tt_opt.passes.synchronization.hazards import is_shared
from tt_opt.targets.options import Options

_FIRST_RELEASE = (3, 7)  # Before it, each CTA had its own mbarrier whatever the layout said, and paired dots met.


@register_pass("synchronize-ctas", target="gpu")
def run(module: Module, options: Options) -> None:
    """Make the CTAs of a Gluon program meet around their use of each other's memory."""
    if markers.COOPERATING in module.attrs:
        return
    is_alone = module.num_ctas == 1
    for op in module.find(ttng.ClusterBarrier if is_alone else gpu.Barrier):  # In Gluon, the latter is for one CTA.
        Builder.before(op).create(ttg.LocalBarrier)
        op.erase()
    if is_alone or module.release < _FIRST_RELEASE:
        return
    module.attrs[markers.COOPERATING] = UNIT
    kernel = module.kernel()
    reaching = list(filter(_reaches_others, kernel.walk()))
    buffers = [value for op in reaching for value in op.operands if is_shared(value)]
    setups = {*kernel.find(ttng.InitBarrier), *(root.op for value in buffers for root in roots_of(value) if root.op)}
    for block in kernel.region.blocks if reaching else ():
        _add_meetings(block, setups, is_used=block is not kernel.body)
    for barrier in kernel.find(ttng.ClusterBarrier) if kernel.find(ttg.WarpSpecialize) else ():
        _call_in_idle_warps(barrier)


def _reaches_others(op: Op) -> bool:
    if isinstance(op, ttng.InitBarrier | ttng.InvalBarrier):
        return False
    is_common = any(copying_ctas(barrier.type) for barrier in op.accessed(SHARED, SIGNAL)) and not op.regions
    is_wide = any(op.attrs.get(name) for name in ("multicast", "two_ctas")) or getattr(op, "descs", None)
    return bool(is_common or is_wide) or isinstance(op, ttng.ClcTryCancel | ttng.AsyncSharedStore)


def _add_meetings(block: Block, setups: set[Op], is_used: bool) -> None:
    """`setups` make what other CTAs will use. `is_used` says whether one may have reached out since all met."""
    is_fresh = True  # Whether one of the `setups` may have run since then.
    for op in block:
        inside = op.walk()
        reaches = any(map(_reaches_others, inside))
        sets_up = not setups.isdisjoint(inside)
        ends = any(isinstance(each, ttng.InvalBarrier | tt.Return) for each in inside)
        if isinstance(op, ttg.WarpSpecialize):  # All meet at its start and at its end.
            is_fresh = is_used = False
            continue
        if (reaches and is_fresh) or (ends and is_used):
            Builder.before(op).create(ttng.FenceMbarrierInitReleaseCluster)
            Builder.before(op).create(ttng.ClusterBarrier)
            is_fresh = is_used = False
        for region in op.regions if reaches and (sets_up or ends) else ():
            for inner in region.blocks:
                _add_meetings(inner, setups, is_used=True)
        is_fresh |= sets_up
        is_used |= reaches


def _call_in_idle_warps(barrier: Op) -> None:
    """The hardware also waits for the warps that wait for a partition to run. So they are called, to run none."""
    if barrier.enclosing(ttg.WarpSpecialize):
        raise barrier.error("the CTAs of a program cannot meet inside ttg.warp_specialize; use an mbarrier")
    special = Builder.before(barrier).create(ttg.WarpSpecialize, partition_num_warps=())
    Builder.at_end(special.default_region.add_block()).create(ttg.WarpYield)
    Builder.at_end(special.holder.add_block()).create(ttg.WarpSpecializePartitions)
    barrier.erase()
