"""NVIDIA's asynchronous units: warp-group dots, mbarriers, TMA and tensor memory."""

from collections.abc import Iterable, Sequence

from tt_opt.dialects.tt import CACHE_MODIFIERS, DESCRIPTOR_REDUCTIONS, EVICTION_POLICIES, PRECISIONS, SCALED_TYPES
from tt_opt.ir.core import Op
from tt_opt.ir.fields import BoolAttr, EnumAttr, FlagAttr, IntAttr, Operand, Operands, OptionalOperand
from tt_opt.ir.traits import ALLOCATE, GLOBAL, PURE, READ, SHARED, TMEM, VIEW, WRITE, Effect
from tt_opt.ir.types import MemDescType, Type

# Attributes that say when and where an op runs, and leave what it computes as it is.
TURNS = "tt_opt.turns"  # On `ttg.warp_specialize`: its own two warp groups take turns, the first one first.
TAKE_TURN = "tt_opt.take_turn"  # On a dot: wait for this group's turn before it.
PASS_TURN = "tt_opt.pass_turn"  # On a dot: once it has started, it is the other group's turn.
MULTICAST = "tt_opt.multicast"  # On a TMA load that both CTAs of a pair make alike: the first makes it for both.
PAIRED = "tt_opt.paired"  # On the initialisation of an mbarrier, and on arrivals at it: both CTAs arrive at both.


class WarpGroupDot(Op):
    """a @ b + c by `wgmma`; a is in registers or shared memory. If `is_async`, a wait must precede any other use."""

    name = "ttng.warp_group_dot"
    syntax = "$a, $b, $c (?, $use_c ?) {attrs} : type($a) * type($b) -> type($result)"
    a = Operand()
    b = Operand()
    c = Operand()
    use_c = OptionalOperand()
    input_precision = EnumAttr(PRECISIONS, "inputPrecision", "ieee")
    max_num_imprecise_acc = IntAttr("maxNumImpreciseAcc", 0)
    is_async = BoolAttr("isAsync", False)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]

    def effects(self) -> Iterable[Effect]:
        return [Effect(READ, SHARED, value) for value in (self.a, self.b) if isinstance(value.type, MemDescType)]


class WarpGroupDotWait(Op):
    """Waits until at most `pendings` dots are in flight, and passes its operands on."""

    name = "ttng.warp_group_dot_wait"
    syntax = "$inputs {attrs} : type($inputs)"
    inputs = Operands()
    pendings = IntAttr()

    def infer_types(self) -> Sequence[Type]:
        return [value.type for value in self.inputs]


class FenceAsyncShared(Op):
    """Makes ordinary writes to shared memory visible to TMA and the tensor cores."""

    name = "ttng.fence_async_shared"
    syntax = "{attrs}"
    cluster = BoolAttr("bCluster", False).written()


class ClusterArrive(Op):
    name = "ttng.cluster_arrive"
    syntax = "{attrs}"
    relaxed = BoolAttr(default=False).written()


class ClusterWait(Op):
    name = "ttng.cluster_wait"
    syntax = "{attrs}"


class BarrierOp(Op):
    """An op on an mbarrier."""

    syntax = "$barrier {attrs} : type($barrier)"
    barrier = Operand(reads=SHARED, writes=SHARED)


class InitBarrier(BarrierOp):
    name = "ttng.init_barrier"
    syntax = "$barrier, $count {attrs} : type($barrier)"
    count = IntAttr()


class InvalBarrier(BarrierOp):
    name = "ttng.inval_barrier"


class BarrierExpect(BarrierOp):
    """One arrival, which also makes the phase wait for `size` bytes."""

    name = "ttng.barrier_expect"
    syntax = "$barrier, $size {attrs}, $pred : type($barrier)"
    pred = Operand()
    size = IntAttr()


class WaitBarrier(BarrierOp):
    """Waits until the phase with this parity has completed."""

    name = "ttng.wait_barrier"
    syntax = "$barrier, $phase (?, $pred ?) (? deps $deps ?) {attrs} : type($barrier) (?, type($deps) ?)"
    phase = Operand()
    pred = OptionalOperand()
    deps = Operands(reads=SHARED, writes=SHARED)

    def effects(self) -> Iterable[Effect]:
        return [*super().effects(), Effect(WRITE, SHARED)]  # Whatever the barrier guards changes hands here.


class ArriveBarrier(BarrierOp):
    """`count` arrivals, once all threads have come this far."""

    name = "ttng.arrive_barrier"
    syntax = "$barrier, $count (?, $pred ?) {attrs} : type($barrier)"
    pred = OptionalOperand()
    count = IntAttr()

    def effects(self) -> Iterable[Effect]:
        return [*super().effects(), Effect(WRITE, SHARED)]


class AsyncCopyMbarrierArrive(BarrierOp):
    name = "ttng.async_copy_mbarrier_arrive"
    no_increment = FlagAttr("noIncrement")


class AsyncTmaCopyGlobalToLocal(Op):
    name = "ttng.async_tma_copy_global_to_local"
    syntax = (
        "$desc[$coords] $dst, $barrier, $pred (? cacheModifier = $cache ?) (? evictionPolicy = $evict ?) {attrs}"
        " : type($desc), type($barrier) -> type($dst)"
    )
    desc = Operand(reads=GLOBAL)
    coords = Operands()
    barrier = Operand(writes=SHARED)
    dst = Operand(writes=SHARED)
    pred = Operand()
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")
    is_volatile = BoolAttr("isVolatile", False)


class AsyncTmaCopyLocalToGlobal(Op):
    name = "ttng.async_tma_copy_local_to_global"
    syntax = "$desc[$coords] $src {attrs} : type($desc), type($src)"
    desc = Operand(writes=GLOBAL)
    coords = Operands()
    src = Operand(reads=SHARED)


class AsyncTmaReduce(Op):
    name = "ttng.async_tma_reduce"
    syntax = "$kind, $desc[$coords] $src {attrs} : type($desc), type($src)"
    desc = Operand(reads=GLOBAL, writes=GLOBAL)
    coords = Operands()
    src = Operand(reads=SHARED)
    kind = EnumAttr(DESCRIPTOR_REDUCTIONS)


class AsyncTmaGather(Op):
    name = "ttng.async_tma_gather"
    syntax = "$desc[$x_offsets, $y_offset] $dst, $barrier, $pred {attrs} : type(operands)"
    desc = Operand(reads=GLOBAL)
    x_offsets = Operand()
    y_offset = Operand()
    barrier = Operand(writes=SHARED)
    dst = Operand(writes=SHARED)
    pred = Operand()


class AsyncTmaScatter(Op):
    name = "ttng.async_tma_scatter"
    syntax = "$desc[$x_offsets, $y_offset] $src {attrs} : type(operands)"
    desc = Operand(writes=GLOBAL)
    x_offsets = Operand()
    y_offset = Operand()
    src = Operand(reads=SHARED)


class AsyncTmaStoreWait(Op):
    """Waits until at most `pendings` TMA stores still read shared memory."""

    name = "ttng.async_tma_store_wait"
    syntax = "{attrs}"
    pendings = IntAttr()


class TensormapCreate(Op):
    """Dimensions run from the innermost outward; strides are in bytes and leave out the innermost."""

    name = "ttng.tensormap_create"
    syntax = (
        "$desc_ptr, $global_address, [$box_dim], [$global_dim], [$global_stride], [$element_stride] {attrs} : signature"
    )
    desc_ptr = Operand(writes=GLOBAL)
    global_address = Operand()
    box_dim = Operands()
    global_dim = Operands()
    global_stride = Operands()
    element_stride = Operands()
    elem_type = IntAttr()
    interleave_layout = IntAttr()
    swizzle_mode = IntAttr()
    fill_mode = IntAttr()


class TensormapFenceproxyAcquire(Op):
    name = "ttng.tensormap_fenceproxy_acquire"
    syntax = "$desc_ptr {attrs} : type($desc_ptr)"
    desc_ptr = Operand(reads=GLOBAL, writes=GLOBAL)


class ReinterpretTensorDescriptor(Op):
    name = "ttng.reinterpret_tensor_descriptor"
    syntax = "$raw_desc {attrs} : type($raw_desc) to type($result)"
    traits = PURE
    raw_desc = Operand()


class TmemAlloc(Op):
    """Gives the buffer and, optionally, a token."""

    name = "ttng.tmem_alloc"
    syntax = "$src {attrs} : signature"
    src = OptionalOperand()

    def effects(self) -> Iterable[Effect]:
        return [Effect(ALLOCATE, TMEM, self.result)]


class TmemLoad(Op):
    """Gives the tensor and, if it has `dep`, a token."""

    name = "ttng.tmem_load"
    syntax = "$src token($dep) {attrs} : type($src) -> type($result)"
    src = Operand(reads=TMEM)
    dep = OptionalOperand()


class TmemStore(Op):
    name = "ttng.tmem_store"
    syntax = "$src, $dst token($dep), $pred {attrs} : type($src) -> type($dst)"
    dst = Operand(writes=TMEM)
    dep = OptionalOperand()
    src = Operand()
    pred = Operand()


class TmemSubslice(Op):
    name = "ttng.tmem_subslice"
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE | VIEW
    src = Operand()
    offset = IntAttr("N")


class TmemCopy(Op):
    name = "ttng.tmem_copy"
    syntax = "$src, $dst (?, $barrier ?) {attrs} : type(operands)"
    src = Operand(reads=SHARED)
    dst = Operand(writes=TMEM)
    barrier = OptionalOperand(writes=SHARED)


class TcGen5Mma(Op):
    """d = a @ b, plus d if `use_d`. When done it arrives at each barrier whose predicate holds."""

    name = "ttng.tc_gen5_mma"
    syntax = (
        "$a, $b, $d token($acc_dep), $use_d, $pred barriers($barriers) {attrs}"
        " : type($a), type($b), type($d) (?, type($barriers) ?)"
    )
    a = Operand(reads=SHARED)
    b = Operand(reads=SHARED)
    d = Operand(reads=TMEM, writes=TMEM)
    acc_dep = OptionalOperand()
    use_d = Operand()
    pred = Operand()
    barriers = Operands(writes=SHARED)
    barrier_preds = Operands()
    is_async = FlagAttr()
    two_ctas = FlagAttr()


class TcGen5MmaScaled(Op):
    name = "ttng.tc_gen5_mma_scaled"
    syntax = (
        "$a, $b, $d token($acc_dep), $a_scale, $b_scale, $use_d, $pred lhs = $a_type rhs = $b_type"
        " barriers($barriers) {attrs} : type($a), type($b), type($d), type($a_scale), type($b_scale) (?, type($barriers) ?)"
    )
    a = Operand(reads=SHARED)
    b = Operand(reads=SHARED)
    d = Operand(reads=TMEM, writes=TMEM)
    acc_dep = OptionalOperand()
    a_scale = Operand(reads=TMEM)
    b_scale = Operand(reads=TMEM)
    use_d = Operand()
    pred = Operand()
    barriers = Operands(writes=SHARED)
    barrier_preds = Operands()
    a_type = EnumAttr(SCALED_TYPES)
    b_type = EnumAttr(SCALED_TYPES)
    is_async = FlagAttr()


class TcGen5Commit(BarrierOp):
    name = "ttng.tc_gen5_commit"
    syntax = "$barrier (?, $pred ?) {attrs} : type($barrier)"
    pred = OptionalOperand()
    two_ctas = FlagAttr()
