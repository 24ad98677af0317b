"""Ops on tensors with layouts, on shared memory, and on groups of warps."""

from collections.abc import Sequence

from tt_opt.dialects.encodings import DotOperand
from tt_opt.dialects.tt import (
    ATOMIC_KINDS,
    CACHE_MODIFIERS,
    EVICTION_POLICIES,
    SCALED_TYPES,
    accessed_type,
    require_access,
    require_product,
)
from tt_opt.ir.constraints import (
    A_TOKEN,
    BOOLS,
    FLOAT_TENSOR,
    I1,
    I32,
    IN_SHARED,
    INT,
    INT_TENSOR,
    MEMORY,
    NUMBER_TENSOR,
    POINTER,
    POINTER_TENSOR,
    TENSOR,
    TENSOR_OR_MEMORY,
    require_alike,
    require_axis,
    require_block,
    require_count,
    require_endings,
    require_mutable,
    require_permutation,
    require_shape,
    require_types,
)
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.fields import (
    BitsAttr,
    BoolAttr,
    EnumAttr,
    IntAttr,
    IntsAttr,
    Operand,
    Operands,
    OptionalOperand,
    RegionField,
    StrAttr,
)
from tt_opt.ir.traits import (
    ACQUIRE_RELEASE,
    ANYWHERE,
    BY_ELEMENT,
    COPY_GROUP,
    CTA_BARRIER,
    EXCHANGES,
    GLOBAL,
    ISOLATED,
    ON_CHIP,
    OUTSIDE,
    PURE,
    RECURSIVE_EFFECTS,
    SHARED,
    TERMINATOR,
    VIEW,
)
from tt_opt.ir.types import TOKEN, MemDescType, Type, i32

ADDRESS_SPACES = {
    "all": 31,
    "none": 0,
    "local": 1,
    "global_read": 2,
    "global_write": 4,
    "tensor_read": 8,
    "tensor_write": 16,
}


class ConvertLayout(Op):
    name = "ttg.convert_layout"
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE | EXCHANGES
    src = Operand(TENSOR)
    gives = (TENSOR,)

    def verify(self) -> None:
        require_alike(self, "shape element", self.src.type, self.result.type)


class Fp4ToFp(Op):
    """Unpacks two e2m1 numbers from each byte, the low half first, along `axis`."""

    name = "ttg.fp4_to_fp"
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE
    src = Operand(INT_TENSOR)
    axis = IntAttr()
    gives = (FLOAT_TENSOR,)

    def verify(self) -> None:
        require_axis(self, self.axis, self.src.type.rank)
        require_shape(self, self.result.type, [size << (d == self.axis) for d, size in enumerate(self.src.type.shape)])


class LocalAlloc(Op):
    name = "ttg.local_alloc"
    syntax = "$src {attrs} : signature"
    traits = BY_ELEMENT
    allocates = SHARED
    src = OptionalOperand(TENSOR)
    alignment = IntAttr(default=0)
    gives = (IN_SHARED,)

    def verify(self) -> None:
        require_allocation(self, self.src)


class LocalDealloc(Op):
    name = "ttg.local_dealloc"
    syntax = "$src {attrs} : type($src)"
    src = Operand(MEMORY, frees=ON_CHIP)


class LocalLoad(Op):
    name = "ttg.local_load"
    syntax = "$src (? token $token ?) {attrs} : type($src) -> type($result)"
    traits = BY_ELEMENT
    src = Operand(IN_SHARED, reads=SHARED)
    token = OptionalOperand(A_TOKEN)
    gives = (TENSOR,)

    def verify(self) -> None:
        require_alike(self, "shape element", self.src.type, self.result.type)


class LocalStore(Op):
    name = "ttg.local_store"
    syntax = "$src, $dst {attrs} : type($src) -> type($dst)"
    traits = BY_ELEMENT
    src = Operand(TENSOR)
    dst = Operand(IN_SHARED, writes=SHARED)

    def verify(self) -> None:
        require_alike(self, "shape element", self.src.type, self.dst.type)
        require_mutable(self, self.dst)


class LocalDot(Op):
    """a @ b + c by FMA, in a loop that takes `depth` of K at a time. Triton has no such op."""

    name = "ttg.local_dot"
    syntax = "$a, $b, $c {attrs} : type($a) * type($b) -> type($result)"
    a = Operand(TENSOR_OR_MEMORY, reads=ON_CHIP)
    b = Operand(IN_SHARED, reads=SHARED)
    c = Operand(NUMBER_TENSOR)
    depth = IntAttr()
    gives = (TENSOR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]

    def verify(self) -> None:
        require_types(self, "results", self.results, [self.c.type])
        require_product(self, self.a.type.shape, self.b.type.shape, self.c.type.shape)
        if self.depth < 1 or self.a.type.shape[-1] % self.depth:
            raise self.error(f"the depth of {self.name} must divide K")
        if len({operand.type.element.is_int for operand in self.operands}) > 1:
            raise self.error(f"{self.name} cannot mix integers and floats")


class MemDescView(Op):
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE | VIEW
    src = Operand(MEMORY)
    gives = (MEMORY,)


class MemDescIndex(MemDescView):
    """One slot along the first dimension."""

    name = "ttg.memdesc_index"
    syntax = "$src[$index] {attrs} : type($src) -> type($result)"
    index = Operand(I32)

    def infer_types(self) -> Sequence[Type]:
        slots = self.src.type
        assert isinstance(slots, MemDescType)
        return [slots.replace(shape=slots.shape[1:], alloc_shape=())]

    def verify(self) -> None:
        require_alike(self, "element", self.src.type, self.result.type)
        require_shape(self, self.result.type, self.src.type.shape[1:] or (1,))


class MemDescSubslice(MemDescView):
    name = "ttg.memdesc_subslice"
    syntax = "$src$offsets {attrs} : type($src) -> type($result)"
    offsets = IntsAttr()

    def verify(self) -> None:
        whole, part = self.src.type, self.result.type
        require_alike(self, "rank element", whole, part)
        require_count(self, "offsets", self.offsets, whole.rank)
        if not all(0 <= offset <= limit - size for offset, size, limit in zip(self.offsets, part.shape, whole.shape)):
            raise self.error(f"the slice at {list(self.offsets)} does not lie inside its source")


class MemDescTrans(MemDescView):
    name = "ttg.memdesc_trans"
    order = IntsAttr()

    def verify(self) -> None:
        require_alike(self, "element", self.src.type, self.result.type)
        require_permutation(self, self.order, self.src.type.rank)
        require_shape(self, self.result.type, [self.src.type.shape[dim] for dim in self.order])


class MemDescReshape(MemDescView):
    name = "ttg.memdesc_reshape"

    def verify(self) -> None:
        require_alike(self, "size element", self.src.type, self.result.type)


class MemDescReinterpret(MemDescView):
    name = "ttg.memdesc_reinterpret"


class TokenOp(Op):
    def infer_types(self) -> Sequence[Type]:
        return [TOKEN]


class AsyncCopyGlobalToLocal(TokenOp):
    name = "ttg.async_copy_global_to_local"
    syntax = (
        "$src, $dst (? mask $mask ?) (? other $other ?) (? cacheModifier = $cache ?) (? evictionPolicy = $evict ?)"
        " {attrs} : type($src) -> memdesc_type($dst)"
    )
    traits = BY_ELEMENT
    completion = COPY_GROUP
    src = Operand(POINTER_TENSOR, reads=GLOBAL)
    dst = Operand(IN_SHARED, writes=SHARED)
    mask = OptionalOperand(BOOLS)
    other = OptionalOperand()
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")
    is_volatile = BoolAttr("isVolatile", False)
    contiguity = IntAttr(default=1)

    def verify(self) -> None:
        require_access(self, self.src, self.mask, self.other)
        require_alike(self, "shape element", accessed_type(self.src.type), self.dst.type)
        require_mutable(self, self.dst)


class AsyncCommitGroup(TokenOp):
    name = "ttg.async_commit_group"
    syntax = "(? tokens $tokens ?) {attrs}"
    orders = OUTSIDE
    tokens = Operands(A_TOKEN)


class AsyncWait(TokenOp):
    """Waits until at most `num` committed groups of copies are still in flight."""

    name = "ttg.async_wait"
    syntax = "$tokens {attrs}"
    orders, awaits = SHARED, COPY_GROUP
    tokens = Operands(A_TOKEN)
    num = IntAttr()

    def groups_left_in_flight(self) -> int:
        return self.num


class LocalBarrier(Op):
    """The threads of a program, or of one partition, meet and see each other's shared-memory accesses."""

    name = "ttg.local_barrier"
    syntax = "{attrs}"
    traits = CTA_BARRIER
    orders = SHARED


class GlobalScratchAlloc(Op):
    name = "ttg.global_scratch_alloc"
    syntax = "{attrs} : type($result)"
    allocates = GLOBAL
    nbytes = IntAttr()
    alignment = IntAttr()
    gives = (POINTER,)


class WarpSpecialize(Op):
    """Runs the default region on the kernel's own warps and, at the same time, each partition on further warps."""

    name = "ttg.warp_specialize"
    traits = RECURSIVE_EFFECTS | CTA_BARRIER
    captures = Operands()
    partition_num_warps = IntsAttr("partitionNumWarps")
    warp_group_start_ids = IntsAttr("warpGroupStartIds", ())
    requested_registers = IntsAttr("requestedRegisters", ())
    actual_registers = IntsAttr("actualRegisters", ())
    default_region = RegionField()
    holder = RegionField()

    @property
    def partitions(self) -> list[Region]:
        """Each takes the captures as its block's arguments."""
        return self.holder.block.terminator.regions

    def add_partition(self) -> Block:
        """An empty partition, whose warps the caller adds to `partition_num_warps`."""
        self.partitions.append(Region(self.holder.block.terminator))
        return self.partitions[-1].add_block(value.type for value in self.captures)

    def verify(self) -> None:
        for last in self._endings(self.default_region, [], WarpYield):
            require_types(last, "values", last.operands, [result.type for result in self.results])
        require_block(self, self.holder, [], WarpSpecializePartitions)
        require_count(self, "partitions", self.partitions, len(self.partition_num_warps))
        if self.warp_group_start_ids:
            require_count(self, "entries in warpGroupStartIds", self.warp_group_start_ids, len(self.partitions))
        for region, warps in zip(self.partitions, self.partition_num_warps):
            if warps < 1 or warps & (warps - 1):
                raise self.error(f"a partition's number of warps must be a power of two, not {warps}")
            self._endings(region, [value.type for value in self.captures], WarpReturn)
        if self.enclosing(WarpSpecialize):
            raise self.error("ttg.warp_specialize cannot be nested")

    def _endings(self, region: Region, arguments: list[Type], ending: type[Op]) -> list[Op]:
        """A region has several blocks only after Triton's convert-scf-to-cf."""
        if not region.blocks:
            raise self.error(f"a region of {self.name} needs a block")
        require_types(self, "block arguments", region.block.args, arguments)
        return require_endings(self, region, ending)

    def refuse_branches(self) -> None:
        if any(len(region.blocks) > 1 for region in (self.default_region, *self.partitions)):
            raise self.error(
                "with branches in its regions, ttg.warp_specialize can only be printed and compared; "
                "give the kernel's .ttgir, or a section of the log from before convert-scf-to-cf"
            )


class WarpSpecializePartitions(Op):
    """The only op in `WarpSpecialize.holder`, with one region per partition."""

    name = "ttg.warp_specialize.partitions"
    traits = RECURSIVE_EFFECTS | ISOLATED | TERMINATOR
    has_any_regions = True
    captures = Operands()  # Always empty, but for the generic text of Triton 3.7 and later.
    gives = ()

    def verify(self) -> None:
        if not isinstance(self.parent_op, WarpSpecialize) or self.prev:
            raise self.error(f"{self.name} must stand alone in the second region of a ttg.warp_specialize")


class WarpYield(Op):
    name = "ttg.warp_yield"
    syntax = "$values {attrs} (? : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class WarpReturn(Op):
    name = "ttg.warp_return"
    syntax = "{attrs}"
    traits = PURE | TERMINATOR


class WarpId(Op):
    name = "ttg.warp_id"
    syntax = "{attrs}"
    traits = PURE

    def infer_types(self) -> Sequence[Type]:
        return [i32]


class Barrier(Op):
    """A barrier for some kinds of memory. `all` is read as `gpu.barrier`, and `local` as `ttg.local_barrier`."""

    name = "ttg.barrier"
    syntax = "bits($spaces) {attrs}"
    orders = ANYWHERE
    spaces = BitsAttr(ADDRESS_SPACES, "addrSpace")

    def ordering(self) -> str:
        return ACQUIRE_RELEASE


class MemDescSubview(MemDescView):
    """The view of Triton 3.4 and earlier. It is read as an index or a subslice wherever it is one."""

    name = "ttg.memdesc_subview"
    syntax = "$src[$offsets] {attrs} : type($src) -> type($result)"
    offsets = Operands(I32)

    def verify(self) -> None:
        require_alike(self, "element", self.src.type, self.result.type)
        require_count(self, "offsets", self.offsets, self.src.type.rank)


class LocalGather(Op):
    name = "ttg.local_gather"
    syntax = "$src[$indices] (? token $token ?) {attrs} : type($src), type($indices) -> type($result)"
    src = Operand(IN_SHARED, reads=SHARED)
    indices = Operand(INT_TENSOR)
    token = OptionalOperand(A_TOKEN)
    axis = IntAttr()
    gives = (TENSOR,)

    def verify(self) -> None:
        _require_indexed(self, self.src, self.indices, self.result, self.axis)


class LocalScatter(Op):
    name = "ttg.local_scatter"
    syntax = "$dst[$indices], $values (? token $token ?) {attrs} : type($dst), type($indices), type($values)"
    dst = Operand(IN_SHARED, writes=SHARED)
    values = Operand(TENSOR)
    indices = Operand(INT_TENSOR)
    token = OptionalOperand(A_TOKEN)
    axis = IntAttr()

    def verify(self) -> None:
        _require_indexed(self, self.dst, self.indices, self.values, self.axis)


class LocalAtomicScatterRMW(Op):
    name = "ttg.local_atomic_scatter_rmw"
    syntax = "$kind, $dst[$indices], $values (?, $mask ?) {attrs} : signature"
    dst = Operand(IN_SHARED, reads=SHARED, writes=SHARED)
    values = Operand(TENSOR)
    indices = Operand(INT_TENSOR)
    mask = OptionalOperand(BOOLS)
    kind = EnumAttr(ATOMIC_KINDS, "atomic_rmw_op")
    axis = IntAttr()
    gives = (TENSOR,)

    def verify(self) -> None:
        _require_indexed(self, self.dst, self.indices, self.values, self.axis)


class InlineAsm(Op):
    name = "ttg.inline_asm"
    syntax = "$asm_string {attrs} $arguments : signature"
    arguments = Operands()
    asm_string = StrAttr()
    constraints = StrAttr()
    pure = BoolAttr()


class PredicateStage(Op):
    """Whether a stage of a pipelined loop is live in this iteration."""

    name = "ttg.predicate_stage"
    syntax = "$induction, $upper, $step maxStage $max_stage stage $stage {attrs} : type($induction) -> type($result)"
    traits = PURE
    induction = Operand(INT)
    upper = Operand(INT)
    step = Operand(INT)
    max_stage = IntAttr("maxStage")
    stage = IntAttr()
    gives = (I1,)


class MaskReturn(Op):
    name = "ttg.mask.return"
    syntax = "$values {attrs} : type($values)"
    traits = PURE | TERMINATOR
    values = Operands()


class Mask(Op):
    """Ops that Triton's pipeliner has yet to predicate."""

    name = "ttg.mask"
    traits = RECURSIVE_EFFECTS
    pred = Operand(I1)
    region = RegionField()

    def verify(self) -> None:
        last = require_block(self, self.region, [], MaskReturn).terminator
        require_types(last, "values", last.operands, [result.type for result in self.results])


class UpcastMxfp(Op):
    """An operand of a dot, widened and multiplied by its scales. These have K last, also for B."""

    name = "ttg.upcast_mxfp"
    syntax = "$src, $scale fp_type = $fp_type {attrs} : type($src), type($scale) -> type($result)"
    traits = PURE
    src = Operand(TENSOR)
    scale = Operand(TENSOR)
    fp_type = EnumAttr(SCALED_TYPES)
    gives = (FLOAT_TENSOR,)

    @property
    def k_dim(self) -> int:
        encoding = self.src.type.encoding
        return self.src.type.rank - 1 - (encoding.op_idx if isinstance(encoding, DotOperand) else 0)

    def verify(self) -> None:
        source, scale, k_dim = self.src.type, self.scale.type, self.k_dim
        if source.rank < 2:
            raise self.error(f"{self.name} needs a matrix, not {source}")
        shape = list(source.shape)
        shape[k_dim] *= 2 if self.fp_type == "e2m1" else 1
        require_shape(self, self.result.type, shape)
        k_size = shape.pop(k_dim)
        require_shape(self, scale, [*shape, max(1, k_size // 32)])


def partition_of(op: Op) -> Region | None:
    """The partition of a `ttg.warp_specialize` that holds an op. None if the kernel's own warps run it."""
    partitions = op.enclosing(WarpSpecializePartitions)
    return next(region for region in partitions.regions if op.ancestor_in(region.block)) if partitions else None


def _require_indexed(op: Op, memory: Value, indices: Value, data: Value, axis: int) -> None:
    require_axis(op, axis, memory.type.rank)
    require_alike(op, "rank element", memory.type, data.type)
    require_alike(op, "shape encoding", indices.type, data.type)


def require_allocation(op: Op, source: Value | None) -> None:
    memory = op.result.type
    if source:
        require_alike(op, "shape element", source.type, memory)
    elif isinstance(memory, MemDescType) and not memory.mutable:
        raise op.error(f"{op.name} without a value must give mutable memory")
