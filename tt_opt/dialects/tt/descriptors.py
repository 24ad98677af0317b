"""Global memory through tensor descriptors."""

from collections.abc import Sequence

from tt_opt.dialects.tt.enums import CACHE_MODIFIERS, DESCRIPTOR_REDUCTIONS, EVICTION_POLICIES, PADDINGS
from tt_opt.dialects.tt.program import Func
from tt_opt.ir import markers
from tt_opt.ir.constraints import (
    ANY_DESCRIPTOR,
    DESCRIPTOR,
    I32,
    I64,
    INT_TENSOR,
    POINTER,
    TENSOR,
    require_count,
    require_shape,
)
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import EnumAttr, Operand, Operands
from tt_opt.ir.traits import GLOBAL, PURE
from tt_opt.ir.types import Im2colDescType, TensorDescType, Type


def host_padding(kernel: Func, index: int) -> str:
    """What loads through a descriptor parameter give outside its shape."""
    padding = kernel.param_attrs(index).get(markers.HOST_PADDING, "zero")
    if padding not in ("zero", "nan"):
        raise kernel.error(f'{markers.HOST_PADDING} of parameter {index} must be "zero" or "nan", not {padding}')
    if padding == "nan" and not kernel.params[index].type.element.is_float:
        raise kernel.error(f"parameter {index} describes integers, which cannot be padded with NaN")
    return str(padding)


class MakeTensorDescriptor(Op):
    name = "tt.make_tensor_descriptor"
    syntax = "$base, [$shape], [$strides] {attrs} : ptr_type($base), desc_type($result)"
    traits = PURE
    base = Operand(POINTER)
    shape = Operands(I32)
    strides = Operands(I64)
    padding = EnumAttr(PADDINGS, default="zero")
    gives = (DESCRIPTOR,)

    def verify(self) -> None:
        require_count(self, "sizes", self.shape, self.result.type.rank)
        require_count(self, "strides", self.strides, self.result.type.rank)


class DescriptorAccess(Op):
    """Its first operand is a descriptor. Where there is TMA, it becomes an asynchronous copy."""


class DescriptorLoad(DescriptorAccess):
    name = "tt.descriptor_load"
    syntax = (
        "$desc[$indices] (? cacheModifier = $cache ?) (? evictionPolicy = $evict ?) {attrs}"
        " : type($desc) -> type($result)"
    )
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL)
    indices = Operands(I32)
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")
    gives = (TENSOR,)

    def verify(self) -> None:
        require_block_access(self, self.desc, self.indices, self.result.type)


class DescriptorStore(DescriptorAccess):
    name = "tt.descriptor_store"
    syntax = "$desc[$indices], $src {attrs} : type($desc), type($src)"
    desc = Operand(ANY_DESCRIPTOR, writes=GLOBAL)
    src = Operand(TENSOR)
    indices = Operands(I32)

    def verify(self) -> None:
        require_block_access(self, self.desc, self.indices, self.src.type)


class DescriptorReduce(DescriptorAccess):
    name = "tt.descriptor_reduce"
    syntax = "$kind, $desc[$indices], $src {attrs} : type($desc), type($src)"
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL, writes=GLOBAL)
    src = Operand(TENSOR)
    indices = Operands(I32)
    kind = EnumAttr(DESCRIPTOR_REDUCTIONS)

    def verify(self) -> None:
        require_block_access(self, self.desc, self.indices, self.src.type)


class DescriptorGather(DescriptorAccess):
    name = "tt.descriptor_gather"
    syntax = "$desc[$x_offsets, $y_offset] {attrs} : signature"
    desc = Operand(DESCRIPTOR, reads=GLOBAL)
    x_offsets = Operand(INT_TENSOR)
    y_offset = Operand(I32)
    gives = (TENSOR,)

    def verify(self) -> None:
        require_row_access(self, self.desc, self.x_offsets, self.result.type)


class DescriptorScatter(DescriptorAccess):
    name = "tt.descriptor_scatter"
    syntax = "$desc[$x_offsets, $y_offset], $src {attrs} : type(operands)"
    desc = Operand(DESCRIPTOR, writes=GLOBAL)
    x_offsets = Operand(INT_TENSOR)
    y_offset = Operand(I32)
    src = Operand(TENSOR)

    def verify(self) -> None:
        require_row_access(self, self.desc, self.x_offsets, self.src.type)


def require_block_access(op: Op, descriptor: Value, indices: Sequence[Value], data: Type) -> None:
    """The data may leave out dimensions of size 1."""
    block = descriptor.type
    if isinstance(block, TensorDescType):
        if not isinstance(block, Im2colDescType):
            require_count(op, "indices", indices, block.rank)
        if data.size != block.size or data.element.bits != block.element.bits:
            raise op.error(f"{data} does not match the block of {block}")


def require_row_access(op: Op, descriptor: Value, rows: Value, data: Type) -> None:
    block = descriptor.type
    if block.rank != 2 or block.shape[0] != 1 or rows.type.rank != 1:
        raise op.error(f"{op.name} needs a descriptor of one row and a one-dimensional tensor of row numbers")
    require_shape(op, data, (rows.type.size, block.shape[1]))
    if data.element.bits != block.element.bits:
        raise op.error(f"the elements of {data} are not as wide as those of {block}")
