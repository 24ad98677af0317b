"""Ops that order a CTA against its cluster, and a launch against other launches."""

from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.mbarriers import require_hopper
from tt_opt.dialects import tt, ttng


@nvidia_lowers(tt.GridDependencyWait, tt.GridDependencyLaunchDependents)
def _grid_dependency(e: NvidiaEmitter, op: tt.GridDependencyWait | tt.GridDependencyLaunchDependents) -> None:
    """Before Hopper, launches never overlap."""
    if e.gpu.has_tma:
        e.ptx(f"griddepcontrol.{op.name.removeprefix('tt.grid_dependency_')};")


@nvidia_lowers(ttng.ClusterBarrier)
def _cluster_barrier(e: NvidiaEmitter, op: ttng.ClusterBarrier) -> None:
    require_hopper(e, op)
    e.cluster_barrier()


@nvidia_lowers(ttng.FenceMbarrierInitReleaseCluster)
def _publish_mbarriers(e: NvidiaEmitter, op: ttng.FenceMbarrierInitReleaseCluster) -> None:
    require_hopper(e, op)
    e.ptx("fence.mbarrier_init.release.cluster;")
