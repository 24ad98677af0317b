"""NVIDIA's asynchronous units: warp-group dots, mbarriers, TMA and tensor memory."""

from collections.abc import Sequence

from tt_opt.dialects.encodings import DotOperand, NvidiaMma
from tt_opt.dialects.gpu import Fence
from tt_opt.dialects.tt import (
    AXES,
    CACHE_MODIFIERS,
    DESCRIPTOR_REDUCTIONS,
    EVICTION_POLICIES,
    PRECISIONS,
    SCALED_TYPES,
    require_block_access,
    require_product,
)
from tt_opt.dialects.ttg import LocalDot, require_allocation
from tt_opt.ir.attributes import Opaque
from tt_opt.ir.constraints import (
    A_TOKEN,
    ANY_DESCRIPTOR,
    BOOLS,
    DESCRIPTOR,
    I1,
    I32,
    I64,
    IN_SHARED,
    IN_TMEM,
    INT,
    INT_TENSOR,
    MBARRIER,
    MEMORY,
    NUMBER_TENSOR,
    POINTER,
    POINTERS,
    TENSOR,
    TENSOR_OR_MEMORY,
    require_alike,
    require_count,
    require_mutable,
    require_type,
    require_types,
)
from tt_opt.ir.core import Op
from tt_opt.ir.fields import BoolAttr, EnumAttr, FlagAttr, IntAttr, Operand, Operands, OptionalOperand, keywords
from tt_opt.ir.traits import (
    ANYWHERE,
    ASYNC_PROXY,
    BY_ELEMENT,
    CTA_BARRIER,
    DOT_GROUP,
    GLOBAL,
    HANDS_OVER,
    MBARRIER_PHASE,
    ON_CHIP,
    ONE_THREAD,
    OUTSIDE,
    PROGRAM_BARRIER,
    PURE,
    RELEASE,
    SAME_SHAPE,
    SHARED,
    STORE_GROUP,
    TENSORMAP_PROXY,
    TMEM,
    VIEW,
)
from tt_opt.ir.types import TOKEN, Im2colDescType, Type, bf16, f32


class WarpGroupDot(Op):
    """a @ b + c by `wgmma`; a is in registers or shared memory. If `is_async`, a wait must precede any other use."""

    name = "ttng.warp_group_dot"
    syntax = "$a, $b, $c (?, $use_c ?) {attrs} : type($a) * type($b) -> type($result)"
    traits = ASYNC_PROXY
    completion = DOT_GROUP
    a = Operand(TENSOR_OR_MEMORY, reads=ON_CHIP)
    b = Operand(IN_SHARED, reads=SHARED)
    c = Operand(NUMBER_TENSOR)
    use_c = OptionalOperand(I1)
    input_precision = EnumAttr(PRECISIONS, "inputPrecision", "ieee")
    max_num_imprecise_acc = IntAttr("maxNumImpreciseAcc", 0)
    is_async = BoolAttr("isAsync", False)
    gives = (TENSOR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]

    def is_asynchronous(self) -> bool:
        return self.is_async

    def verify(self) -> None:
        require_type(self, "result", self.result, self.c.type)
        require_product(self, self.a.type.shape, self.b.type.shape, self.c.type.shape)
        encoding = self.c.type.encoding
        if not (isinstance(encoding, NvidiaMma) and encoding.version_major == 3):
            raise self.error("the result of ttng.warp_group_dot needs a #ttg.nvidia_mma encoding with versionMajor = 3")
        a = self.a.type
        if isinstance(a.encoding, DotOperand) and 0 < a.encoding.k_width * a.element.bits < 32:
            raise self.error(f"the kWidth of the first operand of {self.name} must fill a register of 32 bits")


class WarpGroupDotWait(Op):
    """Waits until at most `pendings` dots are in flight, and passes its operands on."""

    name = "ttng.warp_group_dot_wait"
    syntax = "$inputs {attrs} : type($inputs)"
    orders, awaits = ANYWHERE, DOT_GROUP
    inputs = Operands(TENSOR_OR_MEMORY)
    pendings = IntAttr()

    def groups_left_in_flight(self) -> int:
        return self.pendings

    def infer_types(self) -> Sequence[Type]:
        return [value.type for value in self.inputs]


class FenceAsyncShared(Fence):
    """Makes ordinary writes to shared memory visible to TMA and the tensor cores."""

    name = "ttng.fence_async_shared"
    cluster = BoolAttr("bCluster", False).written()


class ClusterArrive(Fence):
    name = "ttng.cluster_arrive"
    relaxed = BoolAttr(default=False).written()

    def ordering(self) -> str:
        return RELEASE


class ClusterWait(Fence):
    name = "ttng.cluster_wait"


class BarrierOp(Op):
    """An op on an mbarrier."""

    syntax = "$barrier {attrs} : type($barrier)"
    barrier = Operand(MBARRIER, signals=SHARED)


class InitBarrier(BarrierOp):
    name = "ttng.init_barrier"
    syntax = "$barrier, $count {attrs} : type($barrier)"
    traits = ONE_THREAD
    barrier = Operand(MBARRIER, resets=SHARED)
    count = IntAttr()

    def verify(self) -> None:
        if self.count < 1:
            raise self.error(f"the count of {self.name} must be at least 1")


class InvalBarrier(BarrierOp):
    name = "ttng.inval_barrier"
    traits = ONE_THREAD
    barrier = Operand(MBARRIER, resets=SHARED)


class BarrierExpect(BarrierOp):
    """One arrival, which also makes the phase wait for `size` bytes."""

    name = "ttng.barrier_expect"
    syntax = "$barrier, $size {attrs}, $pred : type($barrier)"
    traits = ONE_THREAD
    pred = Operand(I1)
    size = IntAttr()


class WaitBarrier(BarrierOp):
    """Waits until the phase with this parity has completed."""

    name = "ttng.wait_barrier"
    syntax = "$barrier, $phase (?, $pred ?) (? deps $deps ?) {attrs} : type($barrier) (?, type($deps) ?)"
    orders, awaits = SHARED, MBARRIER_PHASE  # Whatever the barrier guards changes hands here.
    phase = Operand(I32)
    pred = OptionalOperand(I1)
    deps = Operands(MEMORY, orders=ON_CHIP)


class ArriveBarrier(BarrierOp):
    """`count` arrivals, once all threads have come this far."""

    name = "ttng.arrive_barrier"
    syntax = "$barrier, $count (?, $pred ?) {attrs} : type($barrier)"
    traits = HANDS_OVER
    orders = SHARED
    pred = OptionalOperand(I1)
    count = IntAttr()

    def verify(self) -> None:
        if self.count < 1:
            raise self.error(f"the count of {self.name} must be at least 1")


class AsyncCopyMbarrierArrive(BarrierOp):
    """Each thread arrives once its `cp.async` copies so far have landed."""

    name = "ttng.async_copy_mbarrier_arrive"
    no_increment = FlagAttr("noIncrement")


class AsyncTmaCopyGlobalToLocal(Op):
    name = "ttng.async_tma_copy_global_to_local"
    syntax = (
        "$desc[$coords] (? offsets = [$im2col_offsets] ?) $dst, $barrier, $pred (? cacheModifier = $cache ?)"
        " (? evictionPolicy = $evict ?) {attrs} : type($desc), type($barrier) -> type($dst)"
    )
    traits = ASYNC_PROXY | ONE_THREAD
    completion = MBARRIER_PHASE
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL)
    coords = Operands(I32)
    barrier = Operand(MBARRIER, signals=SHARED)
    dst = Operand(IN_SHARED, writes=SHARED)
    pred = Operand(I1)
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")
    is_volatile = BoolAttr("isVolatile", False)
    im2col_offsets = Operands(INT)

    def verify(self) -> None:
        require_block_access(self, self.desc, self.coords, self.dst.type)
        spatial_dims = len(self.coords) - 2 if isinstance(self.desc.type, Im2colDescType) else 0
        require_count(self, "offsets", self.im2col_offsets, spatial_dims)
        require_mutable(self, self.dst)


def _whole_tile(piece: Type, block: Type) -> Type:
    """A swizzled tile is stored in boxes as wide as the swizzle, so a store may move just some of its columns."""
    swizzle_bytes = getattr(piece.encoding, "swizzling_byte_width", 0)
    is_piece = block.shape and 0 < swizzle_bytes <= piece.shape[-1] * piece.element_bytes and piece.size < block.size
    return piece.replace(shape=(*piece.shape[:-1], block.shape[-1])) if is_piece else piece


class TmaBlockStore(Op):
    traits = ASYNC_PROXY
    completion = STORE_GROUP
    desc = Operand(ANY_DESCRIPTOR, writes=GLOBAL)
    coords = Operands(I32)
    src = Operand(IN_SHARED, reads=SHARED)

    def verify(self) -> None:
        require_block_access(self, self.desc, self.coords, _whole_tile(self.src.type, self.desc.type))


class AsyncTmaCopyLocalToGlobal(TmaBlockStore):
    name = "ttng.async_tma_copy_local_to_global"
    syntax = "$desc[$coords] $src {attrs} : type($desc), type($src)"


class AsyncTmaReduce(TmaBlockStore):
    name = "ttng.async_tma_reduce"
    syntax = "$kind, $desc[$coords] $src {attrs} : type($desc), type($src)"
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL, writes=GLOBAL)
    kind = EnumAttr(DESCRIPTOR_REDUCTIONS)


class AsyncTmaGather(Op):
    name = "ttng.async_tma_gather"
    syntax = "$desc[$x_offsets, $y_offset] $dst, $barrier, $pred {attrs} : type(operands)"
    traits = ASYNC_PROXY  # Each warp gathers its own rows.
    completion = MBARRIER_PHASE
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL)
    x_offsets = Operand(INT_TENSOR)
    y_offset = Operand(I32)
    barrier = Operand(MBARRIER, signals=SHARED)
    dst = Operand(IN_SHARED, writes=SHARED)
    pred = Operand(I1)

    def verify(self) -> None:
        require_mutable(self, self.dst)


class AsyncTmaScatter(Op):
    name = "ttng.async_tma_scatter"
    syntax = "$desc[$x_offsets, $y_offset] $src {attrs} : type(operands)"
    traits = ASYNC_PROXY
    completion = STORE_GROUP
    desc = Operand(ANY_DESCRIPTOR, writes=GLOBAL)
    x_offsets = Operand(INT_TENSOR)
    y_offset = Operand(I32)
    src = Operand(IN_SHARED, reads=SHARED)


TmaStore = TmaBlockStore | AsyncTmaScatter


class AsyncTmaStoreWait(Fence):
    """Waits until at most `pendings` TMA stores still read shared memory."""

    name = "ttng.async_tma_store_wait"
    awaits = STORE_GROUP
    pendings = IntAttr()

    def groups_left_in_flight(self) -> int:
        return self.pendings


class BoundedDescriptor(Op):
    """tt-opt's own: the same descriptor, with the tensor that it describes. Strides count elements.

    TMA writes whole chunks of 16 bytes. A store through the result writes nothing beyond a row that ends within one.
    """

    name = "ttng.bounded_descriptor"
    syntax = "$desc, $base, [$shape], [$strides] {attrs} : type($desc), type($base)"
    traits = PURE
    desc = Operand(DESCRIPTOR)
    base = Operand(POINTER)
    shape = Operands(I32)
    strides = Operands(I64)

    def infer_types(self) -> Sequence[Type]:
        return [self.desc.type]

    def verify(self) -> None:
        require_count(self, "sizes", self.shape, self.desc.type.rank)
        require_count(self, "strides", self.strides, self.desc.type.rank)


class TensormapCreate(Op):
    """Dimensions run from the innermost outward; strides are in bytes and leave out the innermost."""

    name = "ttng.tensormap_create"
    syntax = (
        "$desc_ptr, $global_address, [$box_dim], [$global_dim], [$global_stride], [$element_stride] {attrs} : signature"
    )
    traits = TENSORMAP_PROXY
    desc_ptr = Operand(POINTER, writes=GLOBAL)
    global_address = Operand(POINTER)
    box_dim = Operands(I32)
    global_dim = Operands(I32)
    global_stride = Operands(I64)
    element_stride = Operands(I32)
    elem_type = IntAttr()
    interleave_layout = IntAttr()
    swizzle_mode = IntAttr()
    fill_mode = IntAttr()
    gives = ()

    def verify(self) -> None:
        rank = len(self.box_dim)
        require_count(self, "global dimensions", self.global_dim, rank)
        require_count(self, "global strides", self.global_stride, rank - 1)
        require_count(self, "element strides", self.element_stride, rank)


class TensormapFenceproxyAcquire(Op):
    name = "ttng.tensormap_fenceproxy_acquire"
    syntax = "$desc_ptr {attrs} : type($desc_ptr)"
    traits = TENSORMAP_PROXY
    desc_ptr = Operand(POINTER, reads=GLOBAL, writes=GLOBAL)


class ReinterpretTensorDescriptor(Op):
    name = "ttng.reinterpret_tensor_descriptor"
    syntax = "$raw_desc {attrs} : type($raw_desc) to type($result)"
    traits = PURE
    raw_desc = Operand(POINTER)
    gives = (DESCRIPTOR,)


class TmemAlloc(Op):
    """Gives the buffer and, optionally, a token."""

    name = "ttng.tmem_alloc"
    syntax = "$src {attrs} : signature"
    traits = BY_ELEMENT
    allocates = TMEM
    src = OptionalOperand(TENSOR)

    def verify(self) -> None:
        if not self.results or not IN_TMEM.allows(self.result.type):
            raise self.error(f"ttng.tmem_alloc must give {IN_TMEM.description}")
        _require_token(self, 1)
        require_allocation(self, self.src)


class TmemLoad(Op):
    """Gives the tensor; then a token, if it has `dep`; then a reduction, if it has `redOp`."""

    name = "ttng.tmem_load"
    syntax = "$src token($dep) {attrs} : type($src) -> type(data)"
    traits = BY_ELEMENT
    src = Operand(IN_TMEM, reads=TMEM)
    dep = OptionalOperand(A_TOKEN)

    @property
    def reduction(self) -> str | None:
        """`min` or `max`, of each row."""
        written = self.attrs.get("redOp")
        return written.text.rstrip(">").rpartition("<")[2] if isinstance(written, Opaque) else None

    def verify(self) -> None:
        if not self.results or not self.result.type.is_tensor:
            raise self.error("ttng.tmem_load must give a tensor")
        if self.reduction and (self.reduction not in ("min", "max") or self.results[-1].type.rank != 1):
            raise self.error("the reduction of ttng.tmem_load is min or max, and gives a number for each row")
        require_alike(self, "shape element", self.src.type, self.result.type)


class TmemStore(Op):
    name = "ttng.tmem_store"
    syntax = "$src, $dst token($dep), $pred {attrs} : type($src) -> type($dst)"
    traits = BY_ELEMENT
    dst = Operand(IN_TMEM, writes=TMEM)
    dep = OptionalOperand(A_TOKEN)
    src = Operand(TENSOR)
    pred = Operand(I1)

    def verify(self) -> None:
        _require_token(self, 0)
        require_alike(self, "shape element", self.src.type, self.dst.type)
        require_mutable(self, self.dst)


class TmemSubslice(Op):
    name = "ttng.tmem_subslice"
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE | VIEW
    src = Operand(IN_TMEM)
    offset = IntAttr("N")
    dim = IntAttr(default=1)  # 0 for rows, 1 for columns.
    gives = (IN_TMEM,)

    def verify(self) -> None:
        require_alike(self, "rank element", self.src.type, self.result.type)


class TmemCopy(Op):
    name = "ttng.tmem_copy"
    syntax = "$src, $dst (?, $barrier ?) {attrs} : type(operands)"
    traits = ASYNC_PROXY | ONE_THREAD
    completion = MBARRIER_PHASE
    src = Operand(IN_SHARED, reads=SHARED)
    dst = Operand(IN_TMEM, writes=TMEM)
    barrier = OptionalOperand(MBARRIER, resets=SHARED)

    def verify(self) -> None:
        require_mutable(self, self.dst)


class TcGen5Product(Op):
    traits = ASYNC_PROXY | ONE_THREAD
    completion = MBARRIER_PHASE
    a = Operand(MEMORY, reads=ON_CHIP)
    b = Operand(IN_SHARED, reads=SHARED)
    d = Operand(IN_TMEM, reads=TMEM, writes=TMEM)
    acc_dep = OptionalOperand(A_TOKEN)


class TcGen5Mma(TcGen5Product):
    """d = a @ b, plus d if `use_d`. When done it arrives at each barrier whose predicate holds."""

    name = "ttng.tc_gen5_mma"
    syntax = (
        "$a, $b, $d token($acc_dep), $use_d, $pred barriers($barriers) {attrs}"
        " : type($a), type($b), type($d) (?, type($barriers) ?)"
    )
    use_d = Operand(I1)
    pred = Operand(I1)
    barriers = Operands(MBARRIER, resets=SHARED)
    barrier_preds = Operands(I1)
    is_async = FlagAttr()
    two_ctas = FlagAttr()

    def verify(self) -> None:
        _require_token(self, 0)
        require_count(self, "predicates for its barriers", self.barrier_preds, len(self.barriers))
        require_product(self, self.a.type.shape, self.b.type.shape, self.d.type.shape)
        if self.a.type.element is bf16 and self.d.type.element is not f32:
            raise self.error(f"{self.name} sums products of bf16 only in f32, not in {self.d.type.element}")


class TcGen5MmaScaled(TcGen5Product):
    name = "ttng.tc_gen5_mma_scaled"
    syntax = (
        "$a, $b, $d token($acc_dep), $a_scale, $b_scale, $use_d, $pred lhs = $a_type rhs = $b_type"
        " barriers($barriers) {attrs} : type($a), type($b), type($d), type($a_scale), type($b_scale)"
        " (?, type($barriers) ?)"
    )
    a_scale = Operand(MEMORY, reads=ON_CHIP)
    b_scale = Operand(MEMORY, reads=ON_CHIP)
    use_d = Operand(I1)
    pred = Operand(I1)
    barriers = Operands(MBARRIER, resets=SHARED)
    barrier_preds = Operands(I1)
    a_type = EnumAttr(SCALED_TYPES)
    b_type = EnumAttr(SCALED_TYPES)
    is_async = FlagAttr()

    def verify(self) -> None:
        _require_token(self, 0)
        require_count(self, "predicates for its barriers", self.barrier_preds, len(self.barriers))


class TcGen5Commit(BarrierOp):
    name = "ttng.tc_gen5_commit"
    syntax = "$barrier (?, $pred ?) (? descs $descs ?) {attrs} : type($barrier) (?, type($descs) ?)"
    traits = ONE_THREAD
    completion = MBARRIER_PHASE
    barrier = Operand(MBARRIER, resets=SHARED)
    pred = OptionalOperand(I1)
    two_ctas = FlagAttr()
    descs = Operands(MEMORY, reads=ON_CHIP)


class TmemWait(Op):
    name = "ttng.tmem_wait"
    syntax = "$kind {attrs}"
    orders = ANYWHERE
    kind = EnumAttr(keywords("load store"))


class TensorDescToTmaPtr(Op):
    name = "ttng.tensor_desc_to_tma_ptr"
    syntax = "$desc {attrs} : type($desc) to type($result)"
    traits = PURE
    desc = Operand(DESCRIPTOR)
    gives = (POINTER,)


class AsyncSharedStore(Op):
    name = "ttng.async_shared_store"
    syntax = "$src, $dst, $barrier {attrs} : type($src) -> type($dst), type($barrier)"
    completion = MBARRIER_PHASE
    src = Operand(TENSOR)
    dst = Operand(IN_SHARED, writes=SHARED)
    barrier = Operand(MBARRIER, signals=SHARED)


class ClusterBarrier(Fence):
    name = "ttng.cluster_barrier"
    traits = CTA_BARRIER | PROGRAM_BARRIER
    relaxed = BoolAttr(default=False)


class FenceMbarrierInitReleaseCluster(Fence):
    name = "ttng.fence_mbarrier_init_release_cluster"


class PackedArith(Op):
    name = "ttng.packed_arith"
    syntax = "$kind $values {attrs} : signature"
    traits = PURE
    values = Operands(TENSOR)
    kind = EnumAttr(keywords("add sub mul fma min max"), "op_kind")
    gives = (TENSOR,)


class ClcTryCancel(Op):
    """Cluster launch control: asks to take over a program that has not started."""

    name = "ttng.clc_try_cancel"
    syntax = "$response, $barrier {attrs} : type($response), type($barrier)"
    traits = ASYNC_PROXY | ONE_THREAD
    completion = MBARRIER_PHASE
    response = Operand(IN_SHARED, writes=SHARED)
    barrier = Operand(MBARRIER, signals=SHARED)


class ClcTryCancelSync(Op):
    name = "ttng.clc_try_cancel_sync"
    syntax = "{attrs} : type($result)"
    orders = ANYWHERE
    gives = (TENSOR,)


class ClcLoadResult(Op):
    name = "ttng.clc_load_result"
    syntax = "$response {attrs} : type($response) -> type($result)"
    response = Operand(IN_SHARED, reads=SHARED)
    gives = (INT,)


class ClcIsCanceled(Op):
    name = "ttng.clc_is_canceled"
    syntax = ClcLoadResult.syntax
    traits = PURE
    response = Operand(INT)
    gives = (I1,)


class ClcGetProgramId(Op):
    name = "ttng.clc_get_program_id"
    syntax = "$response, $axis {attrs} : type($response) -> type($result)"
    traits = PURE
    response = Operand(INT)
    axis = EnumAttr(AXES, "dim")
    gives = (I32,)


class Prefetch(Op):
    """Starts fetching into L2 where `mask` is true. No load can tell. Triton has no such op."""

    name = "ttng.prefetch"
    syntax = "$ptr, $mask {attrs} : type($ptr), type($mask)"
    traits = SAME_SHAPE
    orders = OUTSIDE
    ptr = Operand(POINTERS)
    mask = Operand(BOOLS)


class AnyInWarp(Op):
    """Whether the warp holds an element that is true, so warps may get different answers. Triton has no such op."""

    name = "ttng.any_in_warp"
    syntax = "$src {attrs} : type($src)"
    traits = PURE
    src = Operand(BOOLS)
    gives = (I1,)

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.element]


OWN_OPS = (BoundedDescriptor, Prefetch, AnyInWarp, LocalDot)  # No Triton has these.


def _require_token(op: Op, place: int) -> None:
    """That nothing but one token follows the first `place` results."""
    if op.results[place:]:
        require_types(op, "last results", op.results[place:], [TOKEN])
