"""Making tensors and rearranging their elements."""

from collections.abc import Sequence
from typing import ClassVar

from tt_opt.dialects.encodings import Blocked, Linear, Open, Slice
from tt_opt.ir.constraints import (
    ANY,
    SCALAR,
    TENSOR,
    Constraint,
    require_alike,
    require_axis,
    require_permutation,
    require_shape,
    require_type,
)
from tt_opt.ir.core import Op
from tt_opt.ir.fields import FlagAttr, IntAttr, IntsAttr, Operand
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import Type, i32


class MakeRange(Op):
    name = "tt.make_range"
    syntax = "{attrs} : type($result)"
    traits = PURE
    start = IntAttr()
    end = IntAttr()
    gives = (TENSOR,)

    def infer_types(self) -> Sequence[Type]:
        return [i32.with_shape((self.end - self.start,))]

    def verify(self) -> None:
        type = self.result.type
        if type.element is not i32 or type.shape != (self.end - self.start,):
            raise self.error(f"the range from {self.start} to {self.end} is not a {type}")


class Rearrangement(Op):
    """Moves or repeats the elements of one value without changing them."""

    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE
    src = Operand()
    takes: ClassVar[Constraint] = TENSOR
    gives = (TENSOR,)

    def verify(self) -> None:
        if not self.takes.allows(self.src.type):
            raise self.error(f"the operand 'src' of {self.name} must be {self.takes.description}, not {self.src.type}")
        require_alike(self, "element", self.src.type, self.result.type)


class Splat(Rearrangement):
    name = "tt.splat"
    takes = SCALAR


class Unsplat(Rearrangement):
    name = "tt.unsplat"
    syntax = "$src {attrs} : type($src)"
    gives = (SCALAR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.element]

    def verify(self) -> None:
        super().verify()
        require_alike(self, "size", self.src.type, self.result.type)


class ExpandDims(Rearrangement):
    name = "tt.expand_dims"
    axis = IntAttr()

    def infer_types(self) -> Sequence[Type]:
        source = self.src.type
        parent = source.encoding.parent if isinstance(source.encoding, Slice) else source.encoding
        return [source.with_shape((*source.shape[: self.axis], 1, *source.shape[self.axis :]), parent)]

    def verify(self) -> None:
        super().verify()
        source = self.src.type
        require_axis(self, self.axis, source.rank + 1)
        is_slice = isinstance(source.encoding, Slice) and source.encoding.dim == self.axis
        if not (is_slice or isinstance(source.encoding, Open | None)):
            raise self.error(f"the source of tt.expand_dims must have a #ttg.slice encoding with dim = {self.axis}")
        require_type(self, "result", self.result, self.infer_types()[0])


class Broadcast(Rearrangement):
    name = "tt.broadcast"

    def verify(self) -> None:
        super().verify()
        require_alike(self, "rank", self.src.type, self.result.type)
        if not _may_agree(self.src.type, self.result.type):
            require_alike(self, "encoding", self.src.type, self.result.type)
        for dim, (have, want) in enumerate(zip(self.src.type.shape, self.result.type.shape)):
            if have not in (1, want):
                raise self.error(f"dimension {dim} has size {have}, so it cannot be broadcast to {want}")


class Reshape(Rearrangement):
    name = "tt.reshape"
    syntax = "$src $allow_reorder $efficient_layout {attrs} : type($src) -> type($result)"
    allow_reorder = FlagAttr()
    efficient_layout = FlagAttr()

    def verify(self) -> None:
        super().verify()
        require_alike(self, "size", self.src.type, self.result.type)
        if (self.src.type.encoding is None) != (self.result.type.encoding is None):
            raise self.error("tt.reshape needs an encoding on both sides or on neither")


class Trans(Rearrangement):
    """Result dimension i is source dimension `order[i]`. The result's encoding is not inferred."""

    name = "tt.trans"
    order = IntsAttr()

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.with_shape(tuple(self.src.type.shape[dim] for dim in self.order))]

    def verify(self) -> None:
        super().verify()
        require_permutation(self, self.order, self.src.type.rank)
        require_shape(self, self.result.type, self.infer_types()[0].shape)


class Cat(Op):
    """Concatenates, in any order."""

    name = "tt.cat"
    syntax = "$lhs, $rhs {attrs} : type($lhs) -> type($result)"
    traits = PURE
    lhs = Operand(TENSOR)
    rhs = Operand()
    gives = (TENSOR,)

    def verify(self) -> None:
        require_type(self, "right operand", self.rhs, self.lhs.type)
        require_alike(self, "element", self.lhs.type, self.result.type)
        if self.result.type.size != 2 * self.lhs.type.size:
            raise self.error(f"tt.cat gives {2 * self.lhs.type.size} elements, not {self.result.type.size}")


class Join(Op):
    """Stacks two tensors along a new last dimension. The result's encoding is not inferred."""

    name = "tt.join"
    syntax = "$lhs, $rhs {attrs} : type($lhs) -> type($result)"
    traits = PURE
    lhs = Operand(TENSOR)
    rhs = Operand()
    gives = (TENSOR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type.with_shape((*self.lhs.type.shape, 2))]

    def verify(self) -> None:
        require_type(self, "right operand", self.rhs, self.lhs.type)
        require_alike(self, "element", self.lhs.type, self.result.type)
        require_shape(self, self.result.type, (*self.lhs.type.shape, 2))
        if self.lhs.type.encoding and not self.result.type.encoding:
            raise self.error("the result of tt.join needs a layout, since its operands have one")


class Split(Op):
    name = "tt.split"
    syntax = "$src {attrs} : type($src) -> type(halves)"
    traits = PURE
    src = Operand(TENSOR)
    gives = (ANY, ANY)

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.with_shape(self.src.type.shape[:-1])] * 2

    def verify(self) -> None:
        require_type(self, "second result", self.results[1], self.result.type)
        require_alike(self, "element", self.src.type, self.result.type)
        require_shape(self, self.src.type, (*self.result.type.shape, 2))


def _may_agree(source: Type, result: Type) -> bool:
    """Triton 3.9 broadcasts between encodings that differ, if they lay the source's elements out alike."""
    first, second = source.encoding, result.encoding
    while isinstance(first, Slice) and isinstance(second, Slice):
        first, second = first.parent, second.parent
    if first is source.encoding and isinstance(first, Blocked) and isinstance(second, Blocked):
        held = zip(source.shape, first.size_per_thread, second.size_per_thread)
        lanes = zip(source.shape, first.threads_per_warp, second.threads_per_warp)
        return all(min(size, a) == min(size, b) for size, a, b in (*held, *lanes))
    return bool(first and second) and (type(first) is type(second) or Linear in (type(first), type(second)))
