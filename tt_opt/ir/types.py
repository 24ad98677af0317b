"""The types of values. Every type answers `shape`, `element` and `encoding`, so scalars need no special case."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from tt_opt.ir.interning import Interned

Shape = tuple[int, ...]
Speller = Callable[[Any], str]


class Encoding(Interned):
    """How a tensor is spread over threads, or laid out in on-chip memory."""

    name: ClassVar[str]

    def __str__(self) -> str:
        """For messages. The printer has the exact text of each release."""
        given = {name: value for name, value in self.fields().items() if value != self.field_defaults.get(name)}
        text = ", ".join(f"{parameter_name(name)} = {value}" for name, value in given.items())
        return f"#{self.name}<{{{text}}}>".replace(",)", ")").replace("(", "[").replace(")", "]")


def parameter_name(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join(word.upper() if word == "cta" else word.title() for word in rest)


class OpaqueEncoding(Encoding):
    """An encoding of another dialect, known only by its text."""

    name = "opaque"
    text: str

    def __str__(self) -> str:
        return self.text


class Type(Interned):
    is_int: ClassVar[bool] = False
    is_float: ClassVar[bool] = False
    is_pointer: ClassVar[bool] = False
    is_tensor: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...
        @property
        def element(self) -> Type: ...
        @property
        def encoding(self) -> Encoding | None: ...
        @property
        def bits(self) -> int: ...

    else:
        shape = ()
        encoding = None
        bits = 0
        element = cached_property(lambda self: self)

    @cached_property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @cached_property
    def element_bytes(self) -> int:
        """What one element takes in memory; an i1 takes a byte."""
        return (self.element.bits + 7) // 8

    @cached_property
    def bare(self) -> Type:
        """A tensor without its layout."""
        return self.with_encoding(None) if self.is_tensor else self

    @property
    def size_bytes(self) -> int:
        """What all elements take, in all CTAs together."""
        return self.size * self.element_bytes

    def with_element(self, element: Type) -> Type:
        return element

    def with_encoding(self, encoding: Encoding | None) -> Type:
        return self

    def with_shape(self, shape: Shape, encoding: Encoding | None = None) -> Type:
        """A tensor of this type's elements, or a scalar if `shape` is empty."""
        return TensorType(shape, self.element, encoding) if shape else self.element

    def spell(self, nested: Speller) -> str:
        """The type as text; `nested` spells its parts, so that a printer can put aliases there."""
        raise NotImplementedError

    def __str__(self) -> str:
        return self.spell(str)


class IntType(Type):
    """An integer. Only the elements of tensor descriptors carry a signedness ("s" or "u")."""

    is_int = True
    bits: int
    signedness: str = ""

    def wrap(self, value: int) -> int:
        """The canonical form of a constant: two's complement, signed, except that an i1 is 0 or 1."""
        if self.bits == 1:
            return value & 1
        half = 1 << (self.bits - 1)
        return (value + half) % (2 * half) - half

    def unsigned(self, value: int) -> int:
        return value & ((1 << self.bits) - 1)

    def spell(self, nested: Speller) -> str:
        return f"{self.signedness}i{self.bits}"


class IndexType(IntType):
    def spell(self, nested: Speller) -> str:
        return "index"


class FloatType(Type):
    """A binary float. `specials` is "ieee", "fn" (no infinity), "fnuz" (NaN in place of -0 too) or "none"."""

    is_float = True
    name: str
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: str = "ieee"

    @cached_property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @cached_property
    def largest_pattern(self) -> int:
        all_ones = (1 << (self.bits - 1)) - 1
        return all_ones - {"ieee": 1 << self.mantissa_bits, "fn": 1, "fnuz": 0, "none": 0}[self.specials]

    @cached_property
    def largest(self) -> float:
        return self.from_bits(self.largest_pattern)

    def from_bits(self, pattern: int) -> float:
        """The value of a bit pattern. An IEEE NaN keeps its payload."""
        sign, magnitude = divmod(pattern % (1 << self.bits), 1 << (self.bits - 1))
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        if magnitude > self.largest_pattern:
            double = sign << 63 | 0x7FF << 52 | mantissa << (52 - self.mantissa_bits)
            return float(struct.unpack("<d", struct.pack("<Q", double))[0])
        if self.specials == "fnuz" and sign and not magnitude:
            return math.nan
        significand = mantissa | bool(exponent) << self.mantissa_bits
        value = math.ldexp(significand, max(exponent, 1) - self.bias - self.mantissa_bits)
        return -value if sign else value

    def to_bits(self, value: float) -> int:
        """The nearest pattern, ties to even. Overflow gives infinity, or NaN where the type has none."""
        sign_bit = 1 << (self.bits - 1)
        sign = sign_bit if math.copysign(1, value) < 0 else 0
        magnitude = self.largest_pattern + 1
        if math.isfinite(value):
            exponent = max(math.frexp(value)[1] - 1 + self.bias, 1) if value else 1
            significand = round(math.ldexp(abs(value), self.mantissa_bits + self.bias - exponent))
            magnitude = min(magnitude, ((exponent - 1) << self.mantissa_bits) + significand)
        elif math.isnan(value) and self.specials == "ieee":
            payload = struct.unpack("<Q", struct.pack("<d", value))[0] % (1 << 52) >> (52 - self.mantissa_bits)
            magnitude |= payload or 1 << (self.mantissa_bits - 1)
        if self.specials == "fnuz" and magnitude in (0, sign_bit):
            return magnitude
        return sign | min(magnitude, sign_bit - 1)

    def round(self, value: float) -> float:
        return self.from_bits(self.to_bits(value))

    def spell(self, nested: Speller) -> str:
        return self.name


ADDRESS_SPACES = {"descriptor": 0, "global": 1, "constant": 4}


class PointerType(Type):
    """A pointer to global memory. One whose pointee is a tensor is a block pointer."""

    is_pointer = True
    pointee: Type
    address_space: int = 1

    @property
    def bits(self) -> int:
        return 64

    def spell(self, nested: Speller) -> str:
        space = "" if self.address_space == 1 else f", {self.address_space}"
        return f"!tt.ptr<{nested(self.pointee)}{space}>"


class ShapedType(Type):
    shape: Shape
    element: Type
    encoding: Encoding | None = None

    def with_element(self, element: Type) -> Type:
        return self.replace(element=element)

    def with_encoding(self, encoding: Encoding | None) -> Type:
        return self.replace(encoding=encoding)

    def spell_body(self, nested: Speller) -> str:
        body = "".join(f"{size}x" for size in self.shape) + nested(self.element)
        return body if self.encoding is None else f"{body}, {nested(self.encoding)}"


class TensorType(ShapedType):
    is_tensor = True

    def with_element(self, element: Type) -> Type:
        return TensorType(self.shape, element, self.encoding)

    def with_encoding(self, encoding: Encoding | None) -> Type:
        return TensorType(self.shape, self.element, encoding)

    def spell(self, nested: Speller) -> str:
        return f"tensor<{self.spell_body(nested)}>"


class TensorDescType(ShapedType):
    """A tensor descriptor. Shape and encoding are those of the block that one access moves."""

    name: ClassVar[str] = "tt.tensordesc"

    def spell(self, nested: Speller) -> str:
        return f"!{self.name}<tensor<{self.spell_body(nested)}>>"


class Im2colDescType(TensorDescType):
    """Its block is pixels by channels, which a copy collects from a tensor of three to five dimensions."""

    name: ClassVar[str] = "ttng.tensordesc_im2col"


class MemorySpace(Interned):
    name: str

    def __str__(self) -> str:
        return f"#{self.name}"


SHARED_MEMORY = MemorySpace("ttg.shared_memory")
TENSOR_MEMORY = MemorySpace("ttng.tensor_memory")


class MemDescType(ShapedType):
    """A view of on-chip memory. `alloc_shape` is empty unless the view is a slice of something larger."""

    space: MemorySpace = SHARED_MEMORY
    mutable: bool = False
    alloc_shape: Shape = ()

    def spell_body(self, nested: Speller) -> str:
        parts = [super().spell_body(nested), nested(self.space)]
        if self.mutable:
            parts.append("mutable")
        if self.alloc_shape:
            parts.append("x".join(map(str, self.alloc_shape)))
        return ", ".join(parts)

    def spell(self, nested: Speller) -> str:
        return f"!ttg.memdesc<{self.spell_body(nested)}>"


class ArefType(Type):
    """The buffers of an `nvws.aref.create`."""

    buffers: tuple[Type, ...]

    def spell(self, nested: Speller) -> str:
        return f"!nvws.aref<[{', '.join(map(nested, self.buffers))}]>"


class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...] = ()

    def spell(self, nested: Speller) -> str:
        results = ", ".join(map(nested, self.results))
        return f"({', '.join(map(nested, self.inputs))}) -> {results if len(self.results) == 1 else f'({results})'}"


class OpaqueType(Type):
    """A type known only by its text."""

    text: str

    def spell(self, nested: Speller) -> str:
        return self.text


def pointee(pointer: Type) -> Type:
    """What a pointer, or each pointer of a tensor, points at."""
    element = pointer.element
    assert isinstance(element, PointerType), pointer
    return element.pointee


i1, i8, i16, i32, i64 = (IntType(bits) for bits in (1, 8, 16, 32, 64))
index = IndexType(64)
f16 = FloatType("f16", 5, 10, 15)
bf16 = FloatType("bf16", 8, 7, 127)
f32 = FloatType("f32", 8, 23, 127)
f64 = FloatType("f64", 11, 52, 1023)
f8e4m3 = FloatType("f8E4M3FN", 4, 3, 7, "fn")
f8e5m2 = FloatType("f8E5M2", 5, 2, 15)
f8e4m3fnuz = FloatType("f8E4M3FNUZ", 4, 3, 8, "fnuz")
f8e5m2fnuz = FloatType("f8E5M2FNUZ", 5, 2, 16, "fnuz")
f8e4m3b11fnuz = FloatType("f8E4M3B11FNUZ", 4, 3, 11, "fnuz")
f4e2m1 = FloatType("f4E2M1FN", 2, 1, 1, "none")
FLOAT_TYPES = {
    kind.name: kind for kind in (f16, bf16, f32, f64, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f8e4m3b11fnuz, f4e2m1)
}
TOKEN = OpaqueType("!ttg.async.token")
