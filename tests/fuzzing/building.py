"""A kernel under construction that gains parameters as they are needed, and the types that it works with."""

from contextlib import contextmanager
from functools import reduce
from math import inf
from operator import and_
from typing import NamedTuple

from support.kernel_builder import Expr, Kernel

from fuzzing import inline_ptx
from tt_opt.dialects import gpu, scf, tt
from tt_opt.ir import Builder, types
from tt_opt.ir.types import bf16, f8e4m3, f8e5m2, f16, f32, f64, i1, i8, i16, i32, i64

INTEGERS = [i8, i16, i32, i32, i32, i64]
FLOATS = [f16, f16, bf16, f32, f32, f32, f64]
FP8 = [f8e4m3, f8e5m2]
LARGEST_TILE = 1 << 13
INT_MIN, INT_MAX = -(2**31), 2**31 - 1


def exact_up_to(element):
    return 2 ** min(element.mantissa_bits + 1, 22) if element.is_float else inf


def computes(element):
    return element is not i1 and element not in FP8


def all_of(*masks):
    given = [mask for mask in masks if mask]
    return reduce(and_, given) if given else None


class Counter(NamedTuple):
    """A program id or a loop's variable. It goes through `count` values, `step` apart, from `first`."""

    value: Expr
    count: int
    first: int = 0
    step: int = 1
    loop: scf.For | None = None
    origin: Expr | None = None  # The steps from `first` at which the loop starts, if any.
    jump: Expr | None = None  # The steps to the next trip's value, if not one.

    def times(self, size):
        offset = self.value - self.first if self.first else self.value
        if size % self.step:
            return offset // self.step * size
        return offset if size == self.step else offset * (size // self.step)


class RandomKernel(Kernel):
    def __init__(self, rng):
        super().__init__("")
        self.rng, self.counters, self._numbers = rng, [], {}
        self.oddness = 1

    def chance(self, probability):
        return self.rng.random() < probability

    def is_odd(self, probability):
        """Whether to do something irregular, which the kernel as a whole may do more rarely."""
        return self.chance(probability * self.oddness)

    def parameter(self, name, type, is_multiple_of_16):
        function = self.function
        value = function.body.add_arg(type)
        value.name = name
        function.function_type = types.FunctionType((*function.function_type.inputs, type))
        function.arg_attrs = (*function.arg_attrs, {"tt.divisibility": 16} if is_multiple_of_16 else {})
        return Expr(self, value)

    def number(self, value, element=i32):
        """A constant, or a parameter that has this value."""
        return self.constant(value, element) if value == 1 or self.chance(0.25) else self.unknown(value, element)

    def unknown(self, value, element=i32):
        """A parameter that has this value."""
        name = (f"n_{value}" if value >= 0 else f"minus_{-value}") + ("" if element is i32 else f"_{element}")
        if name not in self._numbers:
            self._numbers[name] = self.parameter(name, element, value % 16 == 0 and self.chance(0.95))
        return self._numbers[name]

    def extreme(self, element=i32):
        """A number that is negative, or close to where its type wraps."""
        half = 1 << element.bits - 1
        near = self.rng.choice([0, 1, 5, 16, 32, 100])
        return self.number(
            self.rng.choice([-1 - near, -16, near - half, half - 1 - near, half - 16, half // 2]), element
        )

    def loaded(self, contents):
        """An i32 that the kernel loads when it starts."""
        with self.inserting(Builder.at_start(self.function.body)):
            return self.load(self.buffer(contents, 1, i32, True))

    def buffer(self, contents, count, element, is_aligned):
        name = f"{contents}_{count}_{len(self.function.params)}"
        return self.parameter(name, types.PointerType(element), is_aligned)

    def view(self, buffer, skipped):
        """Another parameter for the same array, from its element `skipped` on."""
        is_aligned = (
            bool(self.function.param_attrs(buffer.value.index)) and skipped * buffer.type.pointee.bits % 128 == 0
        )
        return self.parameter(f"{buffer.value.name}_from{skipped}_{len(self.function.params)}", buffer.type, is_aligned)

    def make(self, kind, /, *operands, **attrs):
        """Unlike `op`, this does not broadcast."""
        values = [[item.value for item in x] if isinstance(x, list) else x and x.value for x in operands]
        results = [Expr(self, result) for result in self.b.create(kind, *values, **attrs).results]
        return results[0] if len(results) == 1 else results

    def along(self, vector, dim, rank):
        for axis in range(rank):
            if axis != dim:
                vector = self.make(tt.ExpandDims, vector, axis=axis)
        return vector

    def barrier(self):
        self.b.create(gpu.Barrier)

    def id_from_ptx(self, counter):
        """The counter's value, read again by inline PTX if it is a program id."""
        query = counter.value.value.defined_by(tt.GetProgramId)
        if not query:
            return counter
        return counter._replace(value=inline_ptx.marked(self.program_id(query.axis)))

    @contextmanager
    def inserting(self, builder):
        outer, self.b = self.b, builder
        yield
        self.b = outer
