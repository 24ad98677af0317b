"""Ops on tensors with layouts, on shared memory, and on groups of warps."""

from collections.abc import Iterable, Sequence

from tt_opt.dialects.tt import CACHE_MODIFIERS, EVICTION_POLICIES
from tt_opt.ir.core import Op, Region
from tt_opt.ir.fields import BoolAttr, EnumAttr, IntAttr, IntsAttr, Operand, Operands, OptionalOperand, RegionField
from tt_opt.ir.traits import (
    ALLOCATE,
    GLOBAL,
    ISOLATED,
    OUTSIDE,
    PURE,
    RECURSIVE_EFFECTS,
    SHARED,
    TERMINATOR,
    VIEW,
    WRITE,
    Effect,
)
from tt_opt.ir.types import TOKEN, MemDescType, Type


class ConvertLayout(Op):
    name = "ttg.convert_layout"
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE
    src = Operand()


class Fp4ToFp(Op):
    """Unpacks two e2m1 numbers from each byte, the low half first, along `axis`."""

    name = "ttg.fp4_to_fp"
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE
    src = Operand()
    axis = IntAttr()


class LocalAlloc(Op):
    name = "ttg.local_alloc"
    syntax = "$src {attrs} : signature"
    src = OptionalOperand()
    alignment = IntAttr(default=0)

    def effects(self) -> Iterable[Effect]:
        return [Effect(ALLOCATE, SHARED, self.result)]


class LocalDealloc(Op):
    name = "ttg.local_dealloc"
    syntax = "$src {attrs} : type($src)"
    src = Operand(frees=SHARED)


class LocalLoad(Op):
    name = "ttg.local_load"
    syntax = "$src (? token $token ?) {attrs} : type($src) -> type($result)"
    src = Operand(reads=SHARED)
    token = OptionalOperand()


class LocalStore(Op):
    name = "ttg.local_store"
    syntax = "$src, $dst {attrs} : type($src) -> type($dst)"
    src = Operand()
    dst = Operand(writes=SHARED)


class MemDescView(Op):
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE | VIEW
    src = Operand()


class MemDescIndex(MemDescView):
    """One slot along the first dimension."""

    name = "ttg.memdesc_index"
    syntax = "$src[$index] {attrs} : type($src) -> type($result)"
    index = Operand()

    def infer_types(self) -> Sequence[Type]:
        ring = self.src.type
        assert isinstance(ring, MemDescType)
        return [ring.replace(shape=ring.shape[1:], alloc_shape=())]


class MemDescSubslice(MemDescView):
    name = "ttg.memdesc_subslice"
    syntax = "$src$offsets {attrs} : type($src) -> type($result)"
    offsets = IntsAttr()


class MemDescTrans(MemDescView):
    name = "ttg.memdesc_trans"
    order = IntsAttr()


class MemDescReshape(MemDescView):
    name = "ttg.memdesc_reshape"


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
    src = Operand(reads=GLOBAL)
    dst = Operand(writes=SHARED)
    mask = OptionalOperand()
    other = OptionalOperand()
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")
    is_volatile = BoolAttr("isVolatile", False)
    contiguity = IntAttr(default=1)


class AsyncCommitGroup(TokenOp):
    name = "ttg.async_commit_group"
    syntax = "(? tokens $tokens ?) {attrs}"
    tokens = Operands()

    def effects(self) -> Iterable[Effect]:
        return [Effect(WRITE, OUTSIDE)]


class AsyncWait(TokenOp):
    """Waits until at most `num` committed groups of copies are still in flight."""

    name = "ttg.async_wait"
    syntax = "$tokens {attrs}"
    tokens = Operands()
    num = IntAttr()

    def effects(self) -> Iterable[Effect]:
        return [Effect(WRITE, SHARED)]


class LocalBarrier(Op):
    """The threads of a program, or of one partition, meet and see each other's shared-memory accesses."""

    name = "ttg.local_barrier"
    syntax = "{attrs}"

    def effects(self) -> Iterable[Effect]:
        return [Effect(WRITE, SHARED)]


class GlobalScratchAlloc(Op):
    name = "ttg.global_scratch_alloc"
    syntax = "{attrs} : type($result)"
    nbytes = IntAttr()
    alignment = IntAttr()

    def effects(self) -> Iterable[Effect]:
        return [Effect(ALLOCATE, GLOBAL, self.result)]


class WarpSpecialize(Op):
    """Runs the default region on the kernel's own warps and, at the same time, each partition on further warps."""

    name = "ttg.warp_specialize"
    traits = RECURSIVE_EFFECTS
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


class WarpSpecializePartitions(Op):
    """The only op in `WarpSpecialize.holder`, with one region per partition."""

    name = "ttg.warp_specialize.partitions"
    traits = RECURSIVE_EFFECTS | ISOLATED | TERMINATOR


class WarpYield(Op):
    name = "ttg.warp_yield"
    syntax = "$values {attrs} (? : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class WarpReturn(Op):
    name = "ttg.warp_return"
    syntax = "{attrs}"
    traits = PURE | TERMINATOR
