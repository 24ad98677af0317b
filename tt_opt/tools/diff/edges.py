"""Inputs that ordinary data lacks: zeros and ties, large numbers, and the constants that a kernel compares with."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tt_opt.dialects import arith, scf, tt
from tt_opt.ir.core import Value
from tt_opt.ir.graphs import ends, reachable

_LARGE = 100  # Its exponential overflows in f32.
_HALVES = tuple(half / 2 for half in range(-4, 5))  # Their sums are exact, in any order.
_MAX_CONSTANT = 1 << 14  # Beyond it, a constant usually stands for infinity.


class Filling(NamedTuple):
    """What some arrays hold: a choice among `values`, or else any number of their type that is not huge."""

    description: str
    arrays: frozenset[int]  # By position.
    values: tuple[float, ...] = ()

    def data_like(self, array: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self.values:
            return np.array(self.values).astype(array.dtype)[random.integers(0, len(self.values), array.shape)]
        if array.dtype.kind in "iu":
            return random.integers(0, 256, array.nbytes, np.uint8).view(array.dtype).reshape(array.shape)
        return random.uniform(-_LARGE, _LARGE, array.shape).astype(array.dtype)


def fillings(functions: Sequence[tt.Func], arrays: dict[int, np.ndarray]) -> Iterator[Filling]:
    """Each array of integers has its own, as another may hold indices, which large values would make useless."""
    constants = sorted({constant for value, constant in _comparisons(functions) if _is_data(value)})
    if floats := frozenset(index for index, array in arrays.items() if array.dtype.kind not in "biu"):
        near = (constant for constant in constants if isinstance(constant, float))
        yield Filling("floats with zeros and ties", floats, (*_HALVES, *near))
        yield Filling(f"floats of up to {_LARGE}", floats)
    integers = (0, 1, 2, *(constant for constant in constants if isinstance(constant, int)))
    for index, array in arrays.items():
        if array.dtype.kind in "iu":
            yield Filling("integers with zeros and ties", frozenset([index]), integers)
            if not any(map(_needs_small_integers, functions)):
                yield Filling("integers of any size", frozenset([index]))


def thresholds(functions: Sequence[tt.Func]) -> list[tuple[int, int]]:
    """The position of each integer parameter that is compared with a constant, and that constant."""
    parameters = {param for function in functions for param in function.params if param.type.is_int}
    sources = ((ends(value, _unchanged_from)[0], constant) for value, constant in _comparisons(functions))
    return sorted({(source.index, int(constant)) for source, constant in sources if source in parameters})


def _comparisons(functions: Sequence[tt.Func]) -> Iterator[tuple[Value, float]]:
    for compare in (op for function in functions for op in function.find(arith.Compare)):
        for value, other in (compare.lhs, compare.rhs), (compare.rhs, compare.lhs):
            constant = arith.constant_value(ends(other, _unchanged_from)[0])
            if constant is not None and math.isfinite(constant) and abs(constant) <= _MAX_CONSTANT:
                yield value, constant


def _unchanged_from(value: Value) -> list[Value]:
    op = value.op
    return [op.operands[0]] if isinstance(op, arith.ExtSI | arith.ExtUI | arith.ExtF | tt.Rearrangement) else []


def _is_data(value: Value) -> bool:
    sources = reachable([value], lambda each: each.op.operands if each.op else ())
    return any(isinstance(each.op, tt.Load | tt.DescriptorLoad | tt.Atomic) for each in sources)


def _needs_small_integers(function: tt.Func) -> bool:
    """Large ones would make its loops endless, or its scales overflow."""
    bounds = (bound for loop in function.find(scf.For) for bound in (loop.lower, loop.upper, loop.step))
    return bool(function.find(scf.While) or function.find(tt.DotScaled)) or any(map(_is_data, bounds))
