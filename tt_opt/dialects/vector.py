"""The ops of MLIR's `vector` dialect that triton-cpu writes, or that MLIR's canonicaliser makes of those."""

from collections.abc import Sequence
from typing import ClassVar

from tt_opt.dialects import math
from tt_opt.dialects.affine import chosen_dimensions
from tt_opt.dialects.memref import INDEX, MEMREF, Access, integers, item_of, require_mixed, sizes_of
from tt_opt.ir.attributes import DYNAMIC, Opaque
from tt_opt.ir.constraints import (
    ANY,
    INT,
    SCALAR,
    Constraint,
    require_alike,
    require_axis,
    require_count,
    require_permutation,
    require_shape,
    require_type,
    require_types,
)
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import (
    Attr,
    IntsAttr,
    Operand,
    Operands,
    OptionalOperand,
    OptionsAttr,
    TaggedEnumAttr,
    keywords,
)
from tt_opt.ir.traits import GLOBAL, IMPORTED, PURE, SAME_TYPE
from tt_opt.ir.types import Shape, Type, i1
from tt_opt.ir.vector_types import VectorType

VECTOR = Constraint("a vector", lambda type: isinstance(type, VectorType))
MASK = Constraint("a vector of i1", lambda type: VECTOR.allows(type) and type.element is i1)
OFFSETS = Constraint("a vector of integers", lambda type: VECTOR.allows(type) and type.element.is_int)
INT_KINDS, FLOAT_KINDS = "add mul minui minsi maxui maxsi and or xor", "add mul minnumf maxnumf minimumf maximumf"
KINDS = keywords(f"{INT_KINDS} {FLOAT_KINDS}")
SUM = Opaque("#vector.kind<add>")


class Computation(Op):
    traits = IMPORTED | PURE
    gives: ClassVar[tuple[Constraint, ...] | None] = (VECTOR,)


# Making vectors.


class Step(Computation):
    """0, 1, 2, …"""

    name = "vector.step"
    syntax = "{attrs} : type($result)"
    gives = (OFFSETS,)

    def verify(self) -> None:
        require_shape(self, self.result.type, [self.result.type.size])


class ConstantMask(Computation):
    """True where each index is below its bound."""

    name = "vector.constant_mask"
    syntax = "$bounds {attrs} : type($result)"
    bounds = IntsAttr("mask_dim_sizes", bits=64)
    gives = (MASK,)

    def verify(self) -> None:
        require_count(self, "bounds", self.bounds, self.result.type.rank)


class CreateMask(Computation):
    """The same, for bounds that are known only at run time."""

    name = "vector.create_mask"
    syntax = "$bounds {attrs} : type($result)"
    bounds = Operands(INDEX)
    gives = (MASK,)

    def verify(self) -> None:
        require_count(self, "bounds", self.bounds, self.result.type.rank)


class FromElements(Computation):
    name = "vector.from_elements"
    syntax = "$elements {attrs} : type($result)"
    elements = Operands(SCALAR)

    def verify(self) -> None:
        require_count(self, "elements", self.elements, self.result.type.size)
        for element in self.elements:
            require_type(self, "elements", element, self.result.type.element)


class ToElements(Computation):
    name = "vector.to_elements"
    syntax = "$src {attrs} : type($src)"
    src = Operand(VECTOR)
    gives = None

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.element] * self.src.type.size


# Rearranging.


class Conversion(Computation):
    syntax = "$src {attrs} : type($src) to type($result)"
    src = Operand(VECTOR)


class Broadcast(Conversion):
    """Repeats a scalar or a vector along new leading dimensions, and along those of size 1."""

    name = "vector.broadcast"
    src = Operand()

    def verify(self) -> None:
        source, result = self.src.type, self.result.type
        require_alike(self, "element", source, result)
        pairs = zip(reversed(source.shape), reversed(result.shape))
        if source.rank > result.rank or any(have not in (1, want) for have, want in pairs):
            raise self.error(f"{source} cannot be broadcast to {result}")


class Splat(Broadcast):
    name = "vector.splat"
    syntax = "$src {attrs} : type($result)"
    src = Operand(SCALAR)


class ShapeCast(Conversion):
    name = "vector.shape_cast"

    def verify(self) -> None:
        require_alike(self, "element size", self.src.type, self.result.type)


class BitCast(Conversion):
    """Each row keeps its bits. The first of several narrow elements is the low part of a wide one."""

    name = "vector.bitcast"

    def verify(self) -> None:
        source, result = self.src.type, self.result.type
        if source.shape[:-1] != result.shape[:-1] or len({t.size * t.element.bits for t in (source, result)}) > 1:
            raise self.error(f"the rows of {source} and of {result} differ in their number or their bits")


class Transpose(Conversion):
    name = "vector.transpose"
    syntax = "$src, $permutation {attrs} : type($src) to type($result)"
    permutation = IntsAttr(bits=64)

    def verify(self) -> None:
        source = self.src.type
        require_permutation(self, self.permutation, source.rank)
        shape = tuple(source.shape[dim] for dim in self.permutation)
        require_type(self, "result", self.result, source.with_shape(shape))


class Shuffle(Computation):
    """Chosen rows of two vectors, which are numbered through. For -1, any will do."""

    name = "vector.shuffle"
    syntax = "$lhs, $rhs $mask {attrs} : type(operands)"
    lhs = Operand(VECTOR)
    rhs = Operand(VECTOR)
    mask = IntsAttr(bits=64)

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type.with_shape((len(self.mask), *self.lhs.type.shape[1:]))]

    def verify(self) -> None:
        lhs, rhs = self.lhs.type, self.rhs.type
        require_type(self, "right operand", self.rhs, lhs.with_shape((rhs.shape[0], *lhs.shape[1:])))
        rows = lhs.shape[0] + rhs.shape[0]
        if not self.mask or not all(-1 <= row < rows for row in self.mask):
            raise self.error(f"{self.name} must choose among the rows from 0 to {rows - 1}")


def _doubled(type: Type) -> Type:
    return type.with_shape((*type.shape[:-1], 2 * type.shape[-1]))


class Interleave(Computation):
    name = "vector.interleave"
    syntax = "$lhs, $rhs {attrs} : type($lhs) -> type($result)"
    lhs = Operand(VECTOR)
    rhs = Operand(VECTOR)

    def verify(self) -> None:
        require_type(self, "right operand", self.rhs, self.lhs.type)
        require_type(self, "result", self.result, _doubled(self.lhs.type))


class Deinterleave(Computation):
    name = "vector.deinterleave"
    syntax = "$src {attrs} : type($src) -> type(halves)"
    src = Operand(VECTOR)
    gives = (VECTOR, VECTOR)

    def verify(self) -> None:
        require_type(self, "second result", self.results[1], self.result.type)
        require_type(self, "operand", self.src, _doubled(self.result.type))


# Parts.


def _require_part(op: Op, whole: Type, position: Sequence[int], part: Value) -> None:
    require_mixed(op, "place")
    inside = all(place == DYNAMIC or 0 <= place < size for place, size in zip(position, whole.shape))
    if len(position) > whole.rank or not inside:
        raise op.error(f"the position of {op.name} is outside {whole}")
    require_type(op, "part", part, whole.with_shape(whole.shape[len(position) :]))


class Extract(Computation):
    """An element or a smaller vector, by its leading indices."""

    name = "vector.extract"
    syntax = "$src[mixed($place)] {attrs} : type($result) from type($src)"
    src = Operand(VECTOR)
    place = Operands(INDEX)
    static_place = IntsAttr("static_position", bits=64)
    gives = (ANY,)

    def verify(self) -> None:
        _require_part(self, self.src.type, self.static_place, self.result)


class Insert(Computation):
    name = "vector.insert"
    syntax = "$src, $dest [mixed($place)] {attrs} : type($src) into type($result)"
    src = Operand()
    dest = Operand(VECTOR)
    place = Operands(INDEX)
    static_place = IntsAttr("static_position", bits=64)

    def verify(self) -> None:
        require_type(self, "result", self.result, self.dest.type)
        _require_part(self, self.dest.type, self.static_place, self.src)


class ExtractElement(Computation):
    name = "vector.extractelement"
    syntax = "$src[$place : type($place)] {attrs} : type($src)"
    src = Operand(VECTOR)
    place = Operand(INT)
    gives = (SCALAR,)

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.element]

    def verify(self) -> None:
        require_shape(self, self.src.type, [self.src.type.size])


class InsertElement(Computation):
    name = "vector.insertelement"
    syntax = "$src, $dest[$place : type($place)] {attrs} : type($result)"
    src = Operand(SCALAR)
    dest = Operand(VECTOR)
    place = Operand(INT)

    def verify(self) -> None:
        type = self.result.type
        require_shape(self, type, [type.size])
        require_types(self, "operands", self.operands[:2], [type.element, type])


class Slicing(Computation):
    offsets = Attr[object]()
    strides = Attr[object]()

    @property
    def corner(self) -> list[int]:
        return integers(self, "offsets", self.offsets)

    def require_slice(self, whole: Type, part: Type) -> None:
        require_alike(self, "element", whole, part)
        ends = zip(self.corner, (1,) * (whole.rank - part.rank) + part.shape, whole.shape)
        inside = all(0 <= start <= limit - size for start, size, limit in ends)
        if max(part.rank, len(self.corner)) > whole.rank or not inside:
            raise self.error(f"the slice of {self.name} is outside {whole}")
        if set(integers(self, "strides", self.strides)) - {1}:
            raise self.error(f"the strides of {self.name} must be 1")


class ExtractStridedSlice(Slicing):
    name = "vector.extract_strided_slice"
    syntax = Conversion.syntax
    src = Operand(VECTOR)
    sizes = Attr[object]()

    def verify(self) -> None:
        sizes = integers(self, "sizes", self.sizes)
        require_count(self, "sizes", sizes, len(self.corner))
        require_shape(self, self.result.type, [*sizes, *self.src.type.shape[len(sizes) :]])
        self.require_slice(self.src.type, self.result.type)


class InsertStridedSlice(Slicing):
    name = "vector.insert_strided_slice"
    syntax = "$src, $dest {attrs} : type($src) into type($result)"
    src = Operand(VECTOR)
    dest = Operand(VECTOR)

    def verify(self) -> None:
        require_type(self, "result", self.result, self.dest.type)
        require_count(self, "offsets", self.corner, self.dest.type.rank)
        self.require_slice(self.dest.type, self.src.type)


# Arithmetic.


class Fma(Computation):
    name = "vector.fma"
    syntax = "$a, $b, $c {attrs} : type($result)"
    traits = IMPORTED | PURE | SAME_TYPE
    a = Operand(VECTOR)
    b = Operand(VECTOR)
    c = Operand(VECTOR)
    gives = math.Fma.gives


class Reducing(Computation):
    src = Operand(VECTOR)
    kind = TaggedEnumAttr(KINDS, "#vector.kind<{}>")
    gives = (ANY,)

    def require_reduction(self, dims: Sequence[int], acc: Value | None) -> None:
        source = self.src.type
        for dim in dims:
            require_axis(self, dim, source.rank)
        kept = tuple(size for dim, size in enumerate(source.shape) if dim not in dims)
        require_type(self, "result", self.result, source.with_shape(kept))
        require_type(self, "accumulator", acc, self.result.type)
        if self.kind not in (INT_KINDS if source.element.is_int else FLOAT_KINDS).split():
            raise self.error(f"'{self.kind}' cannot combine elements of {source.element}")


class Reduction(Reducing):
    name = "vector.reduction"
    syntax = "<$kind>, $src (?, $acc ?) $fastmath {attrs} : type($src) into type($result)"
    acc = OptionalOperand()
    fastmath = OptionsAttr("fastmath", "fastmath")
    dims = (0,)

    def verify(self) -> None:
        require_shape(self, self.src.type, [self.src.type.size])
        self.require_reduction(self.dims, self.acc)


class MultiReduction(Reducing):
    name = "vector.multi_reduction"
    syntax = "<$kind>, $src, $acc {attrs} $dims : type($src) to type($result)"
    acc = Operand()
    dims = IntsAttr("reduction_dims", bits=64)

    def verify(self) -> None:
        self.require_reduction(self.dims, self.acc)


class Contract(Computation):
    """Adds products to `acc`, as `einsum` does. The maps give the subscripts of the three operands."""

    name = "vector.contract"
    syntax = "{attrs} $lhs, $rhs, $acc : type($lhs), type($rhs) into type($result)"
    lhs = Operand(VECTOR)
    rhs = Operand(VECTOR)
    acc = Operand()
    indexing_maps = Attr[object]()
    iterator_types = Attr[object]()
    kind = Attr[object](default=SUM).written()
    gives = (ANY,)

    @property
    def subscripts(self) -> list[list[int]]:
        maps = self.indexing_maps if isinstance(self.indexing_maps, tuple) else ()
        require_count(self, "indexing_maps", maps, 3)
        return [[dim for dim in chosen_dimensions(self, map) if dim is not None] for map in maps]

    def verify(self) -> None:
        require_type(self, "result", self.result, self.acc.type)
        sizes: dict[int, int] = {}
        for operand, subscripts in zip(self.operands, self.subscripts):
            require_count(self, f"results in the map of {operand.type}", subscripts, operand.type.rank)
            require_shape(self, operand.type, [sizes.setdefault(*pair) for pair in zip(subscripts, operand.type.shape)])
        if any(sum(dim in subscripts for subscripts in self.subscripts) < 2 for dim in sizes):
            raise self.error(f"each dimension of {self.name} must be in two of its maps or more")


# Memory.


class VectorAccess(Access):
    def require_data(self, data: Type, mask: Value | None = None, other: Value | None = None) -> None:
        super().verify()
        if data.element is not item_of(self.base):
            raise self.error(f"{self.name} needs the same element type in {self.base.type} and {data}")
        require_type(self, "mask", mask, data.with_element(i1))
        require_type(self, "value for masked elements", other, data)


class Load(VectorAccess):
    name = "vector.load"
    syntax = "$base[$indices] {attrs} : type($base), type($result)"
    base = Operand(MEMREF, reads=GLOBAL)
    indices = Operands(INDEX)
    gives = (VECTOR,)

    def verify(self) -> None:
        self.require_data(self.result.type)


class Store(VectorAccess):
    name = "vector.store"
    syntax = "$value, $base[$indices] {attrs} : type($base), type($value)"
    value = Operand(VECTOR)
    base = Operand(MEMREF, writes=GLOBAL)
    indices = Operands(INDEX)

    def verify(self) -> None:
        self.require_data(self.value.type)


class MaskedLoad(VectorAccess):
    name = "vector.maskedload"
    syntax = "$base[$indices], $mask, $other {attrs} : type($base), type($mask), type($other) into type($result)"
    base = Operand(MEMREF, reads=GLOBAL)
    indices = Operands(INDEX)
    mask = Operand(MASK)
    other = Operand(VECTOR)
    gives = (VECTOR,)

    def verify(self) -> None:
        self.require_data(self.result.type, self.mask, self.other)


class MaskedStore(VectorAccess):
    name = "vector.maskedstore"
    syntax = "$base[$indices], $mask, $value {attrs} : type($base), type($mask), type($value)"
    base = Operand(MEMREF, writes=GLOBAL)
    indices = Operands(INDEX)
    mask = Operand(MASK)
    value = Operand(VECTOR)

    def verify(self) -> None:
        self.require_data(self.value.type, self.mask)


class Gather(VectorAccess):
    name = "vector.gather"
    syntax = (
        "$base[$indices] [$offsets], $mask, $other {attrs}"
        " : type($base), type($offsets), type($mask), type($other) into type($result)"
    )
    base = Operand(MEMREF, reads=GLOBAL)
    indices = Operands(INDEX)
    offsets = Operand(OFFSETS)
    mask = Operand(MASK)
    other = Operand(VECTOR)
    gives = (VECTOR,)

    def verify(self) -> None:
        self.require_data(self.result.type, self.mask, self.other)
        require_alike(self, "shape", self.offsets.type, self.result.type)


class Scatter(VectorAccess):
    name = "vector.scatter"
    syntax = (
        "$base[$indices] [$offsets], $mask, $value {attrs} : type($base), type($offsets), type($mask), type($value)"
    )
    base = Operand(MEMREF, writes=GLOBAL)
    indices = Operands(INDEX)
    offsets = Operand(OFFSETS)
    mask = Operand(MASK)
    value = Operand(VECTOR)

    def verify(self) -> None:
        self.require_data(self.value.type, self.mask)
        require_alike(self, "shape", self.offsets.type, self.value.type)


class Transfer(VectorAccess):
    """A block of the memref, cut off at its ends along the dimensions that are not `in_bounds`."""

    in_bounds = Attr[object](default=())
    permutation_map = Attr[object](default=None)
    mask: OptionalOperand

    def dimensions(self, shape: Shape) -> list[int | None]:
        """For each of the vector's, the memref's. A vector is repeated along those that have none."""
        rank = len(sizes_of(self.base))
        if self.permutation_map is not None:
            return chosen_dimensions(self, self.permutation_map, rank)
        return list(range(max(rank - len(shape), 0), rank))

    def promises(self, shape: Shape) -> Sequence[bool]:
        promises = self.in_bounds or (False,) * len(shape)
        if not isinstance(promises, tuple) or [type(promise) for promise in promises] != [bool] * len(shape):
            raise self.error(f"in_bounds of {self.name} must say true or false for each dimension of the vector")
        return promises

    def require_block(self, data: Type) -> None:
        self.require_data(data)
        self.promises(data.shape)
        dims = self.dimensions(data.shape)
        require_count(self, "dimensions of the memref for its vector", dims, data.rank)
        if self.mask:  # Its dimensions are in the memref's order.
            sizes = sorted((dim, size) for dim, size in zip(dims, data.shape) if dim is not None)
            require_shape(self, self.mask.type, [size for _, size in sizes])


class TransferRead(Transfer):
    name = "vector.transfer_read"
    syntax = "$base[$indices], $padding (?, $mask ?) {attrs} : type($base), type($result)"
    base = Operand(MEMREF, reads=GLOBAL)
    indices = Operands(INDEX)
    padding = Operand(SCALAR)
    mask = OptionalOperand(MASK)
    gives = (VECTOR,)

    def verify(self) -> None:
        self.require_block(self.result.type)
        require_type(self, "padding", self.padding, self.result.type.element)


class TransferWrite(Transfer):
    name = "vector.transfer_write"
    syntax = "$value, $base[$indices] (?, $mask ?) {attrs} : type($value), type($base)"
    value = Operand(VECTOR)
    base = Operand(MEMREF, writes=GLOBAL)
    indices = Operands(INDEX)
    mask = OptionalOperand(MASK)

    def verify(self) -> None:
        self.require_block(self.value.type)
        if None in self.dimensions(self.value.type.shape):
            raise self.error(f"{self.name} cannot write several elements to one place")
