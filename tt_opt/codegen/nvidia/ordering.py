"""Ops that order a program against other programs and other launches."""

from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.memory import from_acting_threads, masks_of, meet_before_release
from tt_opt.codegen.gpu.words import GLOBAL_POINTER, bytes_of
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.mbarriers import require_hopper
from tt_opt.codegen.nvidia.ptx import Statement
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


def _holder(e: NvidiaEmitter, op: tt.Atomic, type: str) -> tuple[str, str]:
    """The suffix of an atomic access to one element, and the type of its register."""
    return f"{op.scope}.global.u{8 * bytes_of(type)}", "i64" if bytes_of(type) == 8 else "i32"


def _read(e: NvidiaEmitter, op: tt.Atomic, type: str, pointer: str, condition: str) -> str:
    asm, (suffix, holder) = Statement(e), _holder(e, op, type)
    operands = f"{asm.result(holder, '0')}, [{asm.use(GLOBAL_POINTER, pointer)}]"
    (word,) = asm.emit(
        f"{asm.guard(condition)}ld.{'relaxed' if op.sem == 'relaxed' else 'acquire'}.{suffix} {operands};"
    )
    return e.from_integer(type, word) if holder == "i64" else e.unpack(type, [word], 1)[0]


@nvidia_lowers(tt.AtomicLoad)
def _load(e: NvidiaEmitter, op: tt.AtomicLoad) -> Values:
    type, acts = e.spell(op.result.type), e.acts(e.layout(op.ptr.type))
    pairs = zip(e[op.ptr], masks_of(e, op.ptr, op.mask))
    return from_acting_threads(e, op, [_read(e, op, type, pointer, e.both(acts, mask)) for pointer, mask in pairs])


@nvidia_lowers(tt.AtomicStore)
def _store(e: NvidiaEmitter, op: tt.AtomicStore) -> None:
    type, acts = e.spell(op.value.type), e.acts(e.layout(op.ptr.type))
    (suffix, holder), order = _holder(e, op, type), "relaxed" if op.sem == "relaxed" else "release"
    meet_before_release(e, op)
    for pointer, value, mask in zip(e[op.ptr], e[op.value], masks_of(e, op.ptr, op.mask)):
        asm, word = Statement(e), e.to_integer(type, value) if holder == "i64" else e.pack(type, [value])[0]
        operands = f"[{asm.use(GLOBAL_POINTER, pointer)}], {asm.use(holder, word)}"
        asm.emit(f"{asm.guard(e.both(acts, mask))}st.{order}.{suffix} {operands};")


@nvidia_lowers(tt.AtomicPoll)
def _poll(e: NvidiaEmitter, op: tt.AtomicPoll) -> Values:
    type, acts = e.spell(op.expected.type), e.acts(e.layout(op.ptr.type))

    def now() -> str:
        return e.call("i64", "@llvm.nvvm.read.ptx.sreg.globaltimer")

    start, found = now() if op.timeout else "", []
    for pointer, expected in zip(e[op.ptr], e[op.expected]):
        again, after = e.label(), e.label()
        e.jump(again)
        e.start(again)
        found.append(e.pure(f"icmp eq {type} {_read(e, op, type, pointer, acts)}, {expected}"))
        goes_on = e.both(acts, e.negate(found[-1]))
        if op.timeout:
            goes_on = e.both(
                goes_on, e.pure(f"icmp ult i64 {e.pure(f'sub i64 {now()}, {start}')}, {e.scalar(op.timeout)}")
            )
        e.branch(goes_on, e.edge(again), e.edge(after))
        e.start(after)
    e.barrier()  # The program goes on only when its polling threads do.
    return from_acting_threads(e, op, found)
