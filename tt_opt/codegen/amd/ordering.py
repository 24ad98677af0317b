"""Ops that order a program against other programs and other launches."""

from tt_opt.codegen.amd.emitter import SCOPES, AmdEmitter, amd_lowers
from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.memory import from_acting_threads, masks_of, meet_before_release
from tt_opt.codegen.gpu.words import GLOBAL_POINTER, bytes_of
from tt_opt.dialects import tt

_NANOSECONDS_PER_TICK = 10


@amd_lowers(tt.GridDependencyWait, tt.GridDependencyLaunchDependents)
def _grid_dependency(e: AmdEmitter, op: tt.GridDependencyWait | tt.GridDependencyLaunchDependents) -> None:
    """Launches in one stream never overlap."""


def _access(op: tt.Atomic, type: str, pointer: str, order: str) -> str:
    ordering = "monotonic" if op.sem == "relaxed" else order
    return f"{GLOBAL_POINTER} {pointer} {SCOPES[op.scope]}{ordering}, align {bytes_of(type)}"


def _read(e: AmdEmitter, op: tt.Atomic, type: str, pointer: str, condition: str) -> str:
    bits = f"i{8 * bytes_of(type)}"
    load = f"load atomic {bits}, {_access(op, type, pointer, 'acquire')}"
    return e.from_memory(type, *e.when(condition, [bits], lambda: [e.value(load)], ["0"]))


@amd_lowers(tt.AtomicLoad)
def _load(e: AmdEmitter, op: tt.AtomicLoad) -> Values:
    type, acts = e.spell(op.result.type), e.acts(e.layout(op.ptr.type))
    pairs = zip(e[op.ptr], masks_of(e, op.ptr, op.mask))
    return from_acting_threads(e, op, [_read(e, op, type, pointer, e.both(acts, mask)) for pointer, mask in pairs])


@amd_lowers(tt.AtomicStore)
def _store(e: AmdEmitter, op: tt.AtomicStore) -> None:
    type, acts = e.spell(op.value.type), e.acts(e.layout(op.ptr.type))
    meet_before_release(e, op)
    for pointer, value, mask in zip(e[op.ptr], e[op.value], masks_of(e, op.ptr, op.mask)):
        with e.only_if(e.both(acts, mask)):
            data = f"i{8 * bytes_of(type)} {e.to_memory(type, value)}"
            e.do(f"store atomic {data}, {_access(op, type, pointer, 'release')}")


@amd_lowers(tt.AtomicPoll)
def _poll(e: AmdEmitter, op: tt.AtomicPoll) -> Values:
    type, acts = e.spell(op.expected.type), e.acts(e.layout(op.ptr.type))

    def now() -> str:
        return e.pure(f"mul i64 {e.call('i64', '@llvm.readsteadycounter')}, {_NANOSECONDS_PER_TICK}")

    start, found = now() if op.timeout else "", []
    for pointer, expected in zip(e[op.ptr], e[op.expected]):
        again, after = e.label(), e.label()
        e.jump(again)
        e.start(again)
        found.append(e.pure(f"icmp eq {type} {_read(e, op, type, pointer, acts)}, {expected}"))
        goes_on = e.both(acts, e.negate(found[-1]))
        if op.timeout:
            waited = e.pure(f"sub i64 {now()}, {start}")
            goes_on = e.both(goes_on, e.pure(f"icmp ult i64 {waited}, {e.scalar(op.timeout)}"))
        e.branch(goes_on, e.edge(again), e.edge(after))
        e.start(after)
    e.barrier()  # The program goes on only when its polling threads do.
    return from_acting_threads(e, op, found)
