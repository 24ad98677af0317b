"""Reading `vector<…>`, `memref<…>` and AMX tiles. The grammar hands them over as text, as it does all foreign types."""

import re
from collections.abc import Callable
from math import prod

from tt_opt.ir.limits import MAX_RANK, MAX_TENSOR_ELEMENTS
from tt_opt.ir.types import Type
from tt_opt.ir.vector_types import AmxTileType, MemRefType, Number, VectorType
from tt_opt.syntax.numbers import read_integer

_NUMBER = r"(?:-?[0-9]+|\?)"
_VECTOR = re.compile(r"(?:vector|!((?:x86\.)?amx)\.tile)<((?:[0-9]+x)+)(\w+)>")
_LAYOUT = rf"strided<\[((?:{_NUMBER},?)*)\](?:,offset:({_NUMBER}))?>"
_MEMREF = re.compile(rf"memref<(\*x|(?>(?:[0-9]+|\?)x)*+)(\w+)(?:,{_LAYOUT})?>")


def read_vector_type(text: str, scalar: Callable[[str], object]) -> Type | None:
    """None for what stays text: scalable vectors, affine layouts, memory spaces and other dialects' types."""
    text = "".join(text.split())
    if (found := _VECTOR.fullmatch(text)) and isinstance(element := scalar(found[3]), Type):
        shape = tuple(map(read_integer, found[2].split("x")[:-1]))
        if len(shape) <= MAX_RANK and 0 < prod(shape) <= MAX_TENSOR_ELEMENTS:
            return AmxTileType(shape, element, None, found[1]) if found[1] else VectorType(shape, element)
    if (found := _MEMREF.fullmatch(text)) and isinstance(element := scalar(found[2]), Type):
        sizes = None if found[1] == "*x" else _numbers(found[1])
        if found[3] is None:
            return MemRefType(element, sizes)
        if sizes is not None and len(strides := _numbers(found[3])) == len(sizes):
            return MemRefType(element, sizes, strides, *_numbers(found[4] or "0"))
    return None


def _numbers(text: str) -> tuple[Number, ...]:
    return tuple(None if word == "?" else read_integer(word) for word in re.findall(_NUMBER, text))
