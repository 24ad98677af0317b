"""Ops that exist only between the passes of Triton's warp specialisation. They are read and printed, never compiled.

An aref is a ring of slots in one or more buffers, which a producer puts data into and consumers get it from.
"""

from tt_opt.dialects.tt import CACHE_MODIFIERS, EVICTION_POLICIES
from tt_opt.dialects.ttg import LocalDealloc
from tt_opt.ir.constraints import (
    A_TOKEN,
    ANY_DESCRIPTOR,
    I1,
    I32,
    IN_SHARED,
    INT_TENSOR,
    MEMORY,
    TENSOR,
    Constraint,
    require_alike,
    require_count,
    require_shape,
    require_types,
)
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Attr, EnumAttr, IntAttr, IntsAttr, Operand, Operands, OptionalOperand
from tt_opt.ir.traits import ANYWHERE, GLOBAL, ON_CHIP, PURE, RECURSIVE_EFFECTS, SHARED, TERMINATOR
from tt_opt.ir.types import TOKEN, ArefType, Type

AREF = Constraint("a !nvws.aref", lambda type: isinstance(type, ArefType))


def _rings(aref: Value) -> tuple[Type, ...]:
    assert isinstance(aref.type, ArefType)
    return aref.type.buffers


class ArefCreate(Op):
    name = "nvws.aref.create"
    syntax = "$buffers {attrs} : aref_type($result)"
    buffers = Operands(MEMORY, orders=ON_CHIP)
    gives = (AREF,)

    def verify(self) -> None:
        require_types(self, "buffers", self.buffers, _rings(self.result))
        if len({buffer.type.shape[0] for buffer in self.buffers}) > 1:
            raise self.error(f"the buffers of {self.name} must have the same number of slots")
        for user in (user for buffer in self.buffers for user in buffer.users):
            if not isinstance(user, ArefCreate | LocalDealloc):
                raise self.error(f"the buffers of {self.name} may be used only through it, but {user.name} uses one")


class ArefOp(Op):
    orders = ANYWHERE
    aref = Operand(AREF)


class ArefEnter(ArefOp):
    """Waits for a slot, and gives its part of each buffer, and then a token."""

    syntax = "$aref (?[$stage, $phase]?) {attrs} : aref_type($aref) -> type(results)"
    stage = OptionalOperand(I32)
    phase = OptionalOperand(I32)

    def verify(self) -> None:
        rings, slots = _rings(self.aref), self.results[:-1]
        require_types(self, "last results", self.results[-1:], [TOKEN])
        require_count(self, "slots among its results", slots, len(rings))
        for ring, slot in zip(rings, slots):
            require_alike(self, "element", ring, slot.type)
            if slot.type.shape != ring.shape:  # Scales in tensor memory have no dimension for the slots.
                require_shape(self, slot.type, ring.shape[1:])


class ArefPutEnter(ArefEnter):
    name = "nvws.aref.put.enter"


class ArefGetEnter(ArefEnter):
    name = "nvws.aref.get.enter"


class ArefExit(ArefOp):
    """Hands a slot on, once the asynchronous ops of these kinds are done with it."""

    syntax = "$aref (?[$stage]?), $token $async_ops {attrs} : aref_type($aref), type($token)"
    token = Operand(A_TOKEN)
    stage = OptionalOperand(I32)
    async_ops = Attr[tuple[object, ...]]()


class ArefPutExit(ArefExit):
    name = "nvws.aref.put.exit"


class ArefGetExit(ArefExit):
    name = "nvws.aref.get.exit"


class ArefBuffer(ArefOp):
    """The slot that a token holds."""

    name = "nvws.aref.buffer"
    syntax = "$aref (?[$stage]?), $token {attrs} : aref_type($aref), type($token) -> type(results)"
    token = Operand(A_TOKEN)
    stage = OptionalOperand(I32)


class DescriptorLoad(Op):
    name = "nvws.descriptor_load"
    syntax = (
        "$desc[$indices] $bytes $dst (? cacheModifier = $cache ?) (? evictionPolicy = $evict ?) {attrs}"
        " : type(operands)"
    )
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL)
    indices = Operands(I32)
    dst = Operand(IN_SHARED, writes=SHARED)
    bytes = IntAttr("txCount")
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")


class DescriptorGather(Op):
    name = "nvws.descriptor_gather"
    syntax = "$desc[$x_offsets, $y_offset] $bytes $dst {attrs} : type(operands)"
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL)
    x_offsets = Operand(INT_TENSOR)
    y_offset = Operand(I32)
    dst = Operand(IN_SHARED, writes=SHARED)
    bytes = IntAttr("txCount")


class WarpGroup(Op):
    """A `ttg.warp_specialize` before its captures are explicit. It has a region for each entry of `numWarps`."""

    name = "nvws.warp_group"
    traits = RECURSIVE_EFFECTS
    has_any_regions = True
    num_warps = IntsAttr("numWarps")

    def verify(self) -> None:
        require_count(self, "partitions", self.regions, len(self.num_warps))


class WarpGroupYield(Op):
    name = "nvws.warp_group.yield"
    syntax = "$values {attrs} (? : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class WarpGroupReturn(Op):
    name = "nvws.warp_group.return"
    syntax = "{attrs}"
    traits = PURE | TERMINATOR


class CreateToken(Op):
    """Hopper's passes have these tokens, one for each slot, in place of arefs."""

    name = "nvws.create_token"
    syntax = "{attrs} : type($result)"
    orders = ANYWHERE
    slots = IntAttr("numBuffers")
    load_type = IntAttr("loadType")
    gives = (TENSOR,)


class SlotSignal(Op):
    syntax = "$tokens, $slot {attrs} : type(operands)"
    orders = ANYWHERE
    tokens = Operand(TENSOR)
    slot = Operand(I32)


class SlotWait(SlotSignal):
    syntax = "$tokens, $slot, $phase {attrs} : type(operands)"
    phase = Operand(I1)


class ProducerAcquire(SlotWait):
    name = "nvws.producer_acquire"


class ProducerCommit(SlotSignal):
    name = "nvws.producer_commit"


class ConsumerWait(SlotWait):
    name = "nvws.consumer_wait"


class ConsumerRelease(SlotSignal):
    name = "nvws.consumer_release"
