"""Ops whose results each depend on many elements."""

from collections.abc import Sequence
from typing import ClassVar

from tt_opt.dialects.encodings import DotOperand, Open, Slice
from tt_opt.dialects.tt.enums import PRECISIONS, SCALED_TYPES
from tt_opt.ir.constraints import (
    BOOLS,
    FLOAT_TENSOR,
    INT_TENSOR,
    NUMBER_TENSOR,
    TENSOR,
    require_alike,
    require_axis,
    require_block,
    require_shape,
    require_type,
    require_types,
)
from tt_opt.ir.core import Block, Op
from tt_opt.ir.fields import BoolAttr, EnumAttr, FlagAttr, IntAttr, Operand, Operands, OptionalOperand, RegionField
from tt_opt.ir.traits import EXCHANGES, PURE, TERMINATOR
from tt_opt.ir.types import Type, i1

_SMALLEST_SCALED_GROUP = 16  # Elements under one scale, in NVIDIA's fp4. The other formats have 32.


class Dot(Op):
    """a @ b + c."""

    name = "tt.dot"
    syntax = "$a, $b, $c (?, inputPrecision = $input_precision ?) {attrs} : type($a) * type($b) -> type($result)"
    traits = PURE
    a = Operand(NUMBER_TENSOR)
    b = Operand(NUMBER_TENSOR)
    c = Operand(NUMBER_TENSOR)
    input_precision = EnumAttr(PRECISIONS, "inputPrecision", "ieee")
    max_num_imprecise_acc = IntAttr("maxNumImpreciseAcc", 0)
    gives = (TENSOR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]

    def verify(self) -> None:
        a, b, c = self.a.type, self.b.type, self.c.type
        require_type(self, "result", self.result, c)
        require_product(self, a.shape, b.shape, c.shape)
        if a.element.bits != b.element.bits or len({type.element.is_int for type in (a, b, c)}) > 1:
            raise self.error(f"tt.dot cannot multiply {a.element} by {b.element} into {c.element}")
        if (a.encoding is None) != (b.encoding is None) or (a.encoding is None) != (c.encoding is None):
            raise self.error("tt.dot needs an encoding on all operands or on none")
        for index, encoding in enumerate((a.encoding, b.encoding)):
            if isinstance(encoding, DotOperand) and (encoding.op_idx != index or encoding.parent is not c.encoding):
                raise self.error(
                    f"operand {index} of tt.dot needs opIdx = {index} and the result's encoding as its parent"
                )


class DotScaled(Op):
    """A dot of microscaled operands: each scale is a power of two that multiplies 32 elements along K."""

    name = "tt.dot_scaled"
    syntax = (
        "$a (? scale $a_scale ?), $b (? scale $b_scale ?), $c lhs = $a_elem_type rhs = $b_elem_type {attrs}"
        " : type($a) (?, type($a_scale) ?) * type($b) (?, type($b_scale) ?) -> type($result)"
    )
    traits = PURE
    a = Operand(NUMBER_TENSOR)
    b = Operand(NUMBER_TENSOR)
    c = Operand(FLOAT_TENSOR)
    a_scale = OptionalOperand(NUMBER_TENSOR)
    b_scale = OptionalOperand(NUMBER_TENSOR)
    a_elem_type = EnumAttr(SCALED_TYPES)
    b_elem_type = EnumAttr(SCALED_TYPES)
    fast_math = BoolAttr("fastMath", False).written()
    lhs_k_pack = BoolAttr(default=True)
    rhs_k_pack = BoolAttr(default=True)
    gives = (TENSOR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]

    def verify(self) -> None:
        require_type(self, "result", self.result, self.c.type)
        a, b = list(self.a.type.shape), list(self.b.type.shape)
        if len(a) > 1 and self.a_elem_type == "e2m1":
            a[-1 if self.lhs_k_pack else -2] *= 2
        if len(b) > 1 and self.b_elem_type == "e2m1":
            b[-2 if self.rhs_k_pack else -1] *= 2
        require_product(self, a, b, self.c.type.shape)
        for scale in (self.a_scale, self.b_scale):
            if scale and scale.type.rank == len(a) and scale.type.shape[-1] > max(1, a[-1] // _SMALLEST_SCALED_GROUP):
                raise self.error(f"{scale.type} has too many scales for {a[-1]} elements along K")


class ReduceReturn(Op):
    name = "tt.reduce.return"
    syntax = "$values {attrs} : type($values)"
    traits = PURE | TERMINATOR
    values = Operands()


class ScanReturn(Op):
    name = "tt.scan.return"
    syntax = "$values {attrs} : type($values)"
    traits = PURE | TERMINATOR
    values = Operands()


class Combining(Op):
    """An op whose region combines two tuples of scalars, the earlier one first."""

    traits = PURE | EXCHANGES
    sources = Operands(TENSOR)
    axis = IntAttr()
    region = RegionField()
    ending: ClassVar[type[Op]]

    @property
    def combiner(self) -> Block:
        return self.region.block

    def verify(self) -> None:
        if not self.sources:
            raise self.error(f"{self.name} needs at least one operand")
        for source in self.sources:
            require_alike(self, "shape encoding", self.sources[0].type, source.type)
        require_axis(self, self.axis, self.sources[0].type.rank)
        require_types(self, "results", self.results, self.infer_types())
        elements = [source.type.element for source in self.sources]
        last = require_block(self, self.region, elements * 2, self.ending).terminator
        require_types(last, "values", last.operands, elements)


class Reduce(Combining):
    name = "tt.reduce"
    ending = ReduceReturn

    def infer_types(self) -> Sequence[Type]:
        first = self.sources[0].type
        shape = first.shape[: self.axis] + first.shape[self.axis + 1 :]
        encoding = first.encoding if isinstance(first.encoding, Open | None) else Slice(self.axis, first.encoding)
        return [source.type.with_shape(shape, encoding) for source in self.sources]


class Scan(Combining):
    name = "tt.scan"
    reverse = BoolAttr()
    ending = ScanReturn

    def infer_types(self) -> Sequence[Type]:
        return [source.type for source in self.sources]


class Histogram(Op):
    """How often each of 0, 1, … occurs. The values are unsigned, and those past the last bin are dropped."""

    name = "tt.histogram"
    syntax = "$src (?, $mask ?) {attrs} : type($src) -> type($result)"
    traits = PURE | EXCHANGES
    src = Operand(INT_TENSOR)
    mask = OptionalOperand(BOOLS)
    gives = (INT_TENSOR,)

    def verify(self) -> None:
        require_shape(self, self.result.type, [self.result.type.size])
        require_type(self, "mask", self.mask, self.src.type.with_element(i1))


class Gather(Op):
    """The elements of `src` at `indices` along one axis. The indices are unsigned."""

    name = "tt.gather"
    syntax = "$src[$indices] {attrs} : signature"
    traits = PURE | EXCHANGES
    src = Operand(TENSOR)
    indices = Operand(INT_TENSOR)
    axis = IntAttr()
    efficient_layout = FlagAttr()
    gives = (TENSOR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.indices.type.with_element(self.src.type.element)]

    def verify(self) -> None:
        source, indices = self.src.type, self.indices.type
        require_alike(self, "rank", source, indices)
        require_axis(self, self.axis, source.rank)
        require_shape(
            self, indices, [indices.shape[d] if d == self.axis else size for d, size in enumerate(source.shape)]
        )
        require_type(self, "result", self.result, self.infer_types()[0])


def require_product(op: Op, a: Sequence[int], b: Sequence[int], c: Sequence[int]) -> None:
    """That the shapes are those of c = a @ b."""
    if not (2 <= len(c) == len(a) == len(b) and (*a[:-1], b[-1]) == (*c,) and (*a[:-2], a[-1]) == (*b[:-1],)):
        first, second, result = ("x".join(map(str, shape)) for shape in (a, b, c))
        raise op.error(f"{op.name} cannot multiply {first} by {second} into {result}")
