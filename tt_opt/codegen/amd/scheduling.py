"""Hints to LLVM's instruction scheduler: our own, and those in Triton's TTGIR."""

from tt_opt.codegen.amd.emitter import AmdEmitter, amd_lowers
from tt_opt.codegen.gpu.emitter import lowers
from tt_opt.dialects import rocdl, scf, tt, ttg

_SCALAR_AND_MATRIX = 0b1100  # The classes of instruction that may cross a scheduling barrier.


@amd_lowers(ttg.LocalStore)
def _store_late(e: AmdEmitter, op: ttg.LocalStore) -> None:
    """LLVM would repack a prefetched tile early, and so wait for it before the dots that are to hide that wait."""
    if isinstance(op.src.op, tt.Load) and isinstance(op.parent_op, scf.For) and not isinstance(op.prev, ttg.LocalStore):
        e.intrinsic("void", "sched.barrier", ("i32", str(_SCALAR_AND_MATRIX)))
    store = lowers.find(ttg.LocalStore)
    assert store is not None
    store(e, op)


@amd_lowers(rocdl.SetPriority)
def _set_priority(e: AmdEmitter, op: rocdl.SetPriority) -> None:
    e.intrinsic("void", "s.setprio", ("i16", str(op.priority)))


@amd_lowers(rocdl.SchedBarrier)
def _scheduling_barrier(e: AmdEmitter, op: rocdl.SchedBarrier) -> None:
    e.intrinsic("void", "sched.barrier", ("i32", str(op.mask)))
