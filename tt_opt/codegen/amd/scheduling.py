"""The hints to the scheduler that Triton's own TTGIR has."""

from tt_opt.codegen.amd.emitter import AmdEmitter, amd_lowers
from tt_opt.dialects import rocdl


@amd_lowers(rocdl.SetPriority)
def _set_priority(e: AmdEmitter, op: rocdl.SetPriority) -> None:
    e.intrinsic("void", "s.setprio", ("i16", str(op.priority)))


@amd_lowers(rocdl.SchedBarrier)
def _scheduling_barrier(e: AmdEmitter, op: rocdl.SchedBarrier) -> None:
    e.intrinsic("void", "sched.barrier", ("i32", str(op.mask)))
