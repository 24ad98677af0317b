"""Block pointers and tensor descriptors: boxes cut out of a strided tensor in global memory."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tt_opt.interp import arith
from tt_opt.interp.memory import Memory
from tt_opt.interp.numbers import Array, dtype_of, unsigned
from tt_opt.ir.types import IntType, Type

Ints = tuple[int, ...]


class Descriptor(NamedTuple):
    """Strides count elements."""

    base: int
    shape: Ints
    strides: Ints
    padding: str = "zero"

    def box(self, element: Type, coordinates: Sequence[Array], checked: Collection[int] | None = None) -> "Box":
        """The elements at all combinations of the coordinates along each dimension."""
        addresses: Array = np.int64(self.base)
        inside: Array = np.True_
        for dim, along in enumerate(np.ix_(*coordinates)):
            addresses = addresses + along.astype(np.int64) * np.int64(self.strides[dim] * element.element_bytes)
            if checked is None or dim in checked:
                inside = inside & (along >= 0) & (along < self.shape[dim])
        return Box(element, addresses, inside, self.padding)

    def block(self, type: Type, offsets: Sequence[Array], checked: Collection[int] | None = None) -> "Box":
        ranges = [int(offset) + np.arange(size) for offset, size in zip(offsets, type.shape, strict=True)]
        return self.box(type.element, ranges, checked)

    def rows(self, type: Type, rows: Array, first_column: Array) -> "Box":
        return self.box(type.element, [rows, int(first_column) + np.arange(type.shape[-1])])


class BlockPointer(NamedTuple):
    tensor: Descriptor
    offsets: Ints


class Box(NamedTuple):
    element: Type
    addresses: Array
    inside: Array
    padding: str

    def load(self, memory: Memory) -> Array:
        other = np.nan if self.padding == "nan" and self.element.is_float else None
        return memory.load(self.addresses, dtype_of(self.element), self.inside, other)

    def store(self, memory: Memory, values: Array) -> None:
        memory.store(self.addresses, values.reshape(self.addresses.shape), self.inside)

    def reduce(self, memory: Memory, kind: str, values: Array) -> None:
        if self.element.is_float:
            kind = {"add": "fadd", "min": "fmin", "max": "fmax"}.get(kind, kind)
        elif isinstance(self.element, IntType) and self.element.signedness == "u" and kind in ("min", "max"):
            kind = f"u{kind}"
        memory.update(self.addresses, self.inside, ATOMIC_UPDATES[kind], values.reshape(self.addresses.shape))


def compare_and_swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(unsigned(old) == unsigned(expected), new, old)


ATOMIC_UPDATES: dict[str, arith.Binary] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "add": np.add,
    "fadd": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "umax": arith.on_unsigned(np.maximum),
    "umin": arith.on_unsigned(np.minimum),
    "fmax": arith.maxnum,
    "fmin": arith.minnum,
    "exch": lambda old, new: new,
    "inc": lambda old, limit: np.where(unsigned(old) >= unsigned(limit), 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (unsigned(old) > unsigned(limit)), limit, old - 1),
}
