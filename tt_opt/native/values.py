"""What native code has besides numbers: arrays, structs, and a few functions that the translation knows by name."""

import ctypes
from typing import Annotated, TypeVar

import numpy as np

# Any contiguous buffer, by the size of an element. It is indexed flat and with its bounds checked. Narrow elements are
# read as unsigned.
Bytes = Annotated[np.ndarray, 1]
Words = Annotated[np.ndarray, 4]
Longs = Annotated[np.ndarray, 8]
Units = Annotated[np.ndarray, 1, 2, 4, 8]

Int32 = Annotated[int, ctypes.c_int32]
StructT = TypeVar("StructT", bound="Struct")


class Struct(ctypes.Structure):
    """Python and the native code share its memory. To assign one to a field is to copy it."""


def laid_out(struct: type[StructT]) -> type[StructT]:
    """Make fields of a class's annotations: `int`, `Int32` or another struct."""
    numbers = {int: ctypes.c_int64, Int32: ctypes.c_int32}
    struct._fields_ = [(name, numbers.get(type) or type) for name, type in struct.__annotations__.items()]
    return struct


def item(struct: type[StructT], array: int, index: int) -> StructT:
    return struct.from_address(array + index * ctypes.sizeof(struct))


def call(function: int, *arguments: int) -> int:
    """The C function at this address."""
    return int(ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(arguments))(function)(*arguments))


def fma_f32(a: int, b: int, c: int) -> int:
    """On bit patterns, rounded to nearest."""
    raise TypeError("only native code can call this")


def fma_f64(a: int, b: int, c: int) -> int:
    raise TypeError("only native code can call this")
