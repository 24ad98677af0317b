"""Inventing arguments for a function whose caller we do not know."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tt_opt.analysis.hints import promised_divisor
from tt_opt.dialects import arith, scf, tt
from tt_opt.interp import numbers
from tt_opt.ir import Type, Value, markers
from tt_opt.ir.types import PointerType, TensorDescType

Grid = tuple[int, int, int]


class Recipe(NamedTuple):
    seed: int
    size: int  # The first integer parameter.
    spread: int  # What each further one adds.
    iterations: int  # Of a loop whose upper bound is a parameter.
    signed: bool  # Whether data may be negative.
    programs: int  # Along x.
    unlocked: bool = False  # Whether buffers of integers start at zero, as locks and counters must.


# Equal sizes and strides make a consistent problem of several tiles; distinct ones tell parameters apart; small ones
# reach the loops that end before their pipeline is full.
RECIPES = (
    Recipe(0, 208, 0, 7, False, 3),
    Recipe(1, 67, 6, 3, True, 2),
    Recipe(2, 1, 1, 1, True, 1, unlocked=True),
    Recipe(3, 0, 0, 0, False, 1),
)
MAX_ITERATIONS = 5000  # Made-up inputs may make a loop endless.
_SCALE_EXPONENT = 120  # A byte near 127 is a scale near 1; others overflow.
BUFFER_SIZES = (1 << 16, 1 << 19, 1 << 22)  # Elements; the next is tried if the function reaches past the end.


def dtype_of(element: Type) -> np.dtype | None:
    try:
        return numbers.dtype_of(element) if element.is_int or element.is_float else None
    except numbers.NotRepresentable:
        return None


def stored_type(type: Type) -> Type:
    """The numbers that a parameter holds or points at."""
    return type.pointee.element if isinstance(type, PointerType) else type.element


def true_dtype(param: Value, given: np.ndarray) -> np.dtype:
    """A file holds bf16 and fp8 as integers."""
    dtype = dtype_of(stored_type(param.type))
    return dtype if dtype and dtype.itemsize == given.itemsize else given.dtype


def made_up_grid(function: tt.Func, recipe: Recipe) -> Grid:
    scope = function.parent_op or function  # A callee may be the one that asks.
    calls = any(isinstance(op, tt.Call) for op in function.walk())
    axes = {op.axis for op in (scope if calls else function).find(tt.GetProgramId)}
    x, y, z = (min(recipe.programs, most) if axis in axes else 1 for axis, most in zip(tt.AXES, (3, 2, 2)))
    return x, y, z


def launch_parameters(function: tt.Func) -> list[Value]:
    return [param for param in function.params if markers.GRID_SIZE not in function.param_attrs(param.index)]


def made_up_arguments(function: tt.Func, recipe: Recipe, buffer_size: int, given: Sequence[Any] = ()) -> list[Any]:
    """One value for each parameter. Entries of `given` that are not None stay."""
    random = np.random.default_rng(recipe.seed)
    params = launch_parameters(function)
    values = [*given, *[None] * (len(params) - len(given))]
    size, has_scales = recipe.size, bool(function.find(tt.DotScaled))
    for index, param in enumerate(params):
        if values[index] is not None:
            continue
        type, multiple = param.type, promised_divisor(function, index)
        dtype = dtype_of(stored_type(type))
        if dtype is None:
            raise function.error(f"no value can be made up for parameter {index}, of type {type}")
        if isinstance(type, TensorDescType):
            shape = tuple(2 * extent + 16 * (extent > 4) for extent in type.shape)
            values[index] = _data(random, dtype, shape, recipe)
            geometry = [*shape, *(math.prod(shape[axis + 1 :]) for axis in range(type.rank))]
            if [str(p.type) for p in params[index + 1 :][: len(geometry)]] == ["i32"] * type.rank + ["i64"] * type.rank:
                for place, number in enumerate(geometry, index + 1):
                    values[place] = number if values[place] is None else values[place]
        elif type.is_pointer:
            values[index] = data = _data(random, dtype, (buffer_size,), recipe)
            if dtype == np.int8 and has_scales:
                data += _SCALE_EXPONENT
            elif dtype.kind == "i" and recipe.unlocked:
                data[:] = 0
        elif type.shape:
            data = _data(random, dtype, type.shape, recipe)
            values[index] = data * dtype.type(multiple) if multiple > 1 else data
        elif type.is_float:
            values[index] = float(_data(random, dtype, (1,), recipe)[0])
        elif type.bits == 1:
            values[index] = (recipe.seed >> index % 2) % 2
        else:
            bound = _loop_bound(param, recipe)
            values[index] = -(-(size if bound is None else bound) // multiple) * multiple % (1 << (type.bits - 1))
            size += recipe.spread
    return values


def _loop_bound(param: Value, recipe: Recipe) -> int | None:
    for loop in param.users:
        if isinstance(loop, scf.For):
            if param is loop.step:
                return 1
            if param is loop.lower:
                return 0
            if param is loop.upper:
                step = arith.constant_value(loop.step) or 1
                return max(recipe.iterations * int(step) - int(step) // 2, 0)
    return None


def _data(random: np.random.Generator, dtype: np.dtype, shape: tuple[int, ...], recipe: Recipe) -> np.ndarray:
    """Integers are small and never zero, so that they can serve as indices, shifts and divisors."""
    if dtype.kind == "b":
        return random.integers(0, 2, shape, np.uint8).view(dtype)
    if dtype.kind in "iu":
        sizes = random.integers(1, 8, shape, np.int8)
        signs = random.integers(-1, 1, shape, np.int8) | 1 if recipe.signed else 1
        return (sizes * signs).astype(dtype)
    uniform = random.random(shape, np.float32)
    return (uniform * 4 - 2 if recipe.signed else uniform + 0.25).astype(dtype)
