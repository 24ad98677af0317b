"""mbarriers, proxy fences and the cluster's barrier."""

from tt_opt.analysis.layouts import copying_ctas
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import arith, ttg, ttng
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value


def require_hopper(e: NvidiaEmitter, op: Op) -> None:
    if not e.gpu.has_tma:
        raise op.error(f"{op.name} needs sm_90 or later, not {e.gpu.arch}")


def address_of(e: NvidiaEmitter, buffer: Value) -> str:
    return e.add(*e[buffer])


def sharers(e: NvidiaEmitter, barrier: Value | None) -> int:
    """The bits of the rank in which the CTAs differ that use one mbarrier. It is in the first of them."""
    return copying_ctas(barrier.type) if barrier and markers.COOPERATING in e.module.attrs else 0


def is_first_of(e: NvidiaEmitter, bits: int) -> str:
    return e.has_no_bits(e.cta_rank(), bits) if bits else "true"


def signalled_at(e: NvidiaEmitter, barrier: Value) -> tuple[str, str]:
    """The address that arrivals go to, and its space."""
    if bits := sharers(e, barrier):
        return e.in_cta(address_of(e, barrier), e.binary("and", e.cta_rank(), ~bits)), "shared::cluster"
    return address_of(e, barrier), "shared::cta"


def cta_mask(e: NvidiaEmitter, *groups: int) -> str:
    """For a multicast: the CTAs whose ranks differ from this one's only in the bits of one of the groups."""
    mask = "0"
    for bits in groups:
        members = sum(1 << rank for rank in range(bits + 1) if not rank & ~bits)
        mask = e.binary("or", mask, e.binary("shl", members, e.binary("and", e.cta_rank(), ~bits)))
    return e.cast("trunc", "i32", mask, "i16")


@nvidia_lowers(ttng.InitBarrier, ttng.InvalBarrier)
def _set_up_or_take_down(e: NvidiaEmitter, op: ttng.InitBarrier | ttng.InvalBarrier) -> None:
    """The leader does a whole row of these in one branch. Under a predicate of its own, each takes ten instructions."""
    if not e.gpu.has_cp_async:
        raise op.error(f"{e.gpu.arch} has no mbarriers")
    asm, lines = e.state.setdefault(type(op), (Statement(e), []))
    at = asm.at(address_of(e, op.barrier))
    if isinstance(op, ttng.InitBarrier):
        count = op.count << (markers.PAIRED in op.attrs) + sharers(e, op.barrier).bit_count()
        lines.append(f"mbarrier.init.shared::cta.b64 {at}, {count};")
    else:
        lines.append(f"mbarrier.inval.shared::cta.b64 {at};")
    if type(next(later for later in op.following() if not _only_names_memory(later))) is type(op):
        return
    del e.state[type(op)]
    asm.emit("\n\t".join([f"{{ @!{asm.use('i1', e.leader())} bra over;", *lines, "over: }"]))
    if isinstance(op, ttng.InitBarrier):
        e.warp_barrier()  # ptxas has the whole warp do it, and without this racecheck warns of the leader's next use.


def _only_names_memory(op: Op) -> bool:
    is_empty_buffer = isinstance(op, ttg.LocalAlloc) and not op.operands
    return is_empty_buffer or isinstance(op, arith.Constant | ttg.MemDescView | ttg.LocalDealloc)


@nvidia_lowers(ttng.BarrierExpect)
def _expect(e: NvidiaEmitter, op: ttng.BarrierExpect) -> None:
    require_hopper(e, op)
    asm = Statement(e)
    guard, (address, space) = asm.guard(e.leader(e.scalar(op.pred))), signalled_at(e, op.barrier)
    asm.emit(f"{guard}mbarrier.arrive.expect_tx.{space}.b64 _, {asm.at(address)}, {op.size};")


@nvidia_lowers(ttng.ArriveBarrier)
def _arrive(e: NvidiaEmitter, op: ttng.ArriveBarrier) -> None:
    """If the count allows, each warp arrives for itself, and none has to wait for the others first."""
    share, rest = divmod(op.count, e.group.size)
    e.warp_barrier()
    acts, count = (e.leader(e.scalar(op.pred)), op.count) if rest else (e.both(e.scalar(op.pred), e.one_lane()), share)
    if markers.EACH_THREAD in op.attrs:
        acts, count = e.scalar(op.pred), 1
    if count > 1:
        require_hopper(e, op)
    asm = Statement(e)
    address, space = signalled_at(e, op.barrier)
    if markers.PAIRED in op.attrs:
        if rest:
            raise op.error(f"the count of a paired arrival must be a multiple of the {e.group.size} warps")
        acts = e.both(e.scalar(op.pred), e.compare("ult", e.lane(), 2))
        address, space = e.in_cta(address, e.binary("and", e.lane(), 1)), "shared::cluster"
    operands = f"_, {asm.at(address)}{f', {count}' if count > 1 else ''}"
    asm.emit(f"{asm.guard(acts)}mbarrier.arrive.{space}.b64 {operands};")


@nvidia_lowers(ttng.WaitBarrier)
def _wait(e: NvidiaEmitter, op: ttng.WaitBarrier) -> None:
    """An mbarrier can only be waited at in its own CTA, so the others that share it go on."""
    asm, enabled = Statement(e), e.both(e.scalar(op.pred), is_first_of(e, sharers(e, op.barrier)))
    test = f"mbarrier.{'try' if e.gpu.has_tma else 'test'}_wait.parity.shared::cta.b64"
    operands = f"{asm.at(address_of(e, op.barrier))}, {asm.use('i32', e.scalar(op.phase))}"
    loop = f"again: {test} done, {operands}; @!done bra again;"
    if enabled != "true":
        loop = f"@!{asm.use('i1', enabled)} bra.uni over; {loop} over:"
    asm.emit(f"{{ .reg .pred done; {loop} }}")


@nvidia_lowers(ttng.AsyncCopyMbarrierArrive)
def _arrive_after_copies(e: NvidiaEmitter, op: ttng.AsyncCopyMbarrierArrive) -> None:
    asm, counting = Statement(e), ".noinc" if op.no_increment else ""
    asm.emit(f"cp.async.mbarrier.arrive{counting}.shared.b64 {asm.at(address_of(e, op.barrier))};")


@nvidia_lowers(ttng.FenceAsyncShared)
def _proxy_fence(e: NvidiaEmitter, op: ttng.FenceAsyncShared) -> None:
    require_hopper(e, op)
    shared = "shared::cluster" if op.cluster else "shared::cta"
    e.ptx(f"fence.proxy.async.{'global' if markers.GLOBAL_FENCE in op.attrs else shared};")


@nvidia_lowers(ttng.ClusterArrive)
def _cluster_arrive(e: NvidiaEmitter, op: ttng.ClusterArrive) -> None:
    require_hopper(e, op)
    e.ptx(f"barrier.cluster.arrive{'.relaxed' if op.relaxed else ''}.aligned;")


@nvidia_lowers(ttng.ClusterWait)
def _cluster_wait(e: NvidiaEmitter, op: ttng.ClusterWait) -> None:
    require_hopper(e, op)
    e.ptx("barrier.cluster.wait.aligned;")
