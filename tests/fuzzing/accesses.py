"""Random ways for a kernel to reach a tile of global memory."""

from contextlib import contextmanager
from functools import reduce
from math import prod
from operator import add, and_
from typing import NamedTuple

from kernel_builder import Expr, Kernel

from tt_opt.dialects import arith, scf, tt
from tt_opt.ir import Builder, types

MOST_ELEMENTS = 1 << 17


class Counter(NamedTuple):
    """A program id or a loop's variable. It goes through `count` values, `step` apart, from `first`."""

    value: Expr
    count: int
    first: int = 0
    step: int = 1
    loop: scf.For | None = None

    def times(self, size):
        offset = self.value - self.first if self.first else self.value
        if size % self.step:
            return offset // self.step * size
        return offset if size == self.step else offset * (size // self.step)


class RandomKernel(Kernel):
    """Gains parameters as they are needed."""

    def __init__(self, rng):
        super().__init__("")
        self.rng, self.counters, self._numbers = rng, [], {}

    def chance(self, probability):
        return self.rng.random() < probability

    def parameter(self, name, type, is_multiple_of_16):
        function = self.function
        value = function.body.add_arg(type)
        value.name = name
        function.function_type = types.FunctionType((*function.function_type.inputs, type))
        function.arg_attrs = (*function.arg_attrs, {"tt.divisibility": 16} if is_multiple_of_16 else {})
        return Expr(self, value)

    def number(self, value):
        """A constant, or a parameter that has this value."""
        if value == 1 or self.chance(0.25):
            return self.constant(value)
        if value not in self._numbers:
            self._numbers[value] = self.parameter(f"n_{value}", types.i32, value % 16 == 0 and self.chance(0.95))
        return self._numbers[value]

    def buffer(self, contents, count, element, is_aligned):
        name = f"{contents}_{count}_{len(self.function.params)}"
        return self.parameter(name, types.PointerType(element), is_aligned)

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

    @contextmanager
    def inserting(self, builder):
        outer, self.b = self.b, builder
        yield
        self.b = outer


class Window:
    """A tile of a new array that moves with the counters. For a store it moves with all, so that no two overlap."""

    def __init__(self, k, shape, element, contents, is_store=False, moves=None):
        self.k, self.shape, self.element, rng = k, shape, element, k.rng
        self.sizes = sizes = shape or (1,)
        self.rank = len(sizes)
        self.moves = moves or [[] for _ in sizes]
        for counter in k.counters:
            room = prod(sizes) * counter.count * prod(c.count for cs in self.moves for c in cs) <= MOST_ELEMENTS
            is_placed = any(counter is other for others in self.moves for other in others)
            if not is_placed and (is_store or (room and not moves and k.chance(0.9 if counter.loop else 0.6))):
                rng.choice(self.moves).append(counter)
        self.is_tidy = k.chance(0.7)  # Aligned as real programs mostly are.
        self.spans = [size * prod(counter.count for counter in moves) for size, moves in zip(sizes, self.moves)]
        self.extents = [span - self._shortfall(size) for span, size in zip(self.spans, sizes)]
        self.order = list(range(self.rank))[::-1]
        if k.chance(0.25):
            rng.shuffle(self.order)
        self.strides, pitch = [0] * self.rank, 1 if self.is_tidy or k.chance(0.7) else rng.randint(2, 3)
        for dim in self.order:
            self.strides[dim] = pitch
            pitch *= self.extents[dim]
            pitch += -pitch % 16 if self.is_tidy else rng.choice([0, 0, 1, 4, 16])
        count = 1 + sum((extent - 1) * stride for extent, stride in zip(self.extents, self.strides))
        self.base = k.buffer(contents, count, element, self.is_tidy or k.chance(0.5))
        self.shifts = {}  # Rows to skip, which are loaded, as the start of a packed sequence is.
        if self.rank > 1 and k.chance(0.12):
            with k.inserting(Builder.at_start(k.function.body)):
                self.shifts[self.order[-1]] = k.load(k.buffer("index5", 1, types.i32, True))

    def _shortfall(self, size):
        if size == 1 or self.k.chance(0.55):
            return 0
        return self.k.rng.randrange(0, size, 16) if self.is_tidy and self.k.chance(0.7) else self.k.rng.randrange(size)

    @property
    def ragged(self):
        return [dim for dim in range(self.rank) if self.extents[dim] < self.spans[dim] or dim in self.shifts]

    @property
    def suits_descriptor(self):
        is_dense = self.is_tidy and self.order[0] == self.rank - 1 and 2 <= self.rank <= 3
        return is_dense and self.sizes[-1] * self.element.bits >= 128 and max(self.sizes) <= 256

    def start(self, dim, without=None):
        """The first index along `dim`, and how far the counter `without` would move it each time."""
        terms, size, step = [self.shifts[dim]] if dim in self.shifts else [], self.sizes[dim], 0
        for counter in self.moves[dim]:
            terms += [] if counter is without else [counter.times(size)]
            step, size = size if counter is without else step, size * counter.count
        return reduce(add, terms) if terms else self.k.constant(0), step

    def index(self, dim, without=None):
        start = self.start(dim, without)[0]
        return self.k.along(self.k.arange(self.sizes[dim]) + start, dim, self.rank) if self.shape else start

    def mask(self, dims):
        k, tests = self.k, []
        for dim in dims:
            extent = k.number(self.extents[dim])
            if self.shape and k.chance(0.3):
                tests.append(k.along(k.arange(self.sizes[dim]), dim, self.rank) < extent - self.start(dim)[0])
            else:
                tests.append(self.index(dim) < extent)
        return reduce(and_, tests) if tests else None

    def pointers(self, wrapped=(), indirect=None, without=None):
        k, offsets, is_wide = self.k, [], self.k.chance(0.12)
        for dim in range(self.rank):
            index, stride = self.index(dim, without), k.number(self.strides[dim])
            if dim == indirect:
                rows = Window(k, (self.sizes[dim],), types.i32, f"index{self.extents[dim] - 1}").load(0)
                index = k.along(rows, dim, self.rank)
            elif dim in wrapped:
                index = index % k.number(self.extents[dim])
            if is_wide:
                index, stride = index.cast(arith.ExtSI, "i64"), stride.cast(arith.ExtSI, "i64")
            offsets.append(index if self.strides[dim] == 1 else index * stride)
        return reduce(add, [reduce(add, offsets)] if k.chance(0.5) else offsets, self.base).spread(self.shape)

    def _carried_pointers(self, counter, dim, wrapped):
        k, loop = self.k, counter.loop
        with k.inserting(Builder.before(loop)):
            first = self.pointers(wrapped, without=counter)
            distance = k.number(self.strides[dim]) * self.start(dim, counter)[1]
        now = Expr(k, loop.add_carried(first.value))
        loop.set_yielded(now.value.index - 1, (now + distance).value)
        return now

    def _geometry(self):
        k = self.k
        extents, strides = ([k.number(number) for number in numbers] for numbers in (self.extents, self.strides))
        return extents, [stride.cast(arith.ExtSI, "i64") for stride in strides]

    def _starts(self):
        return [self.start(dim)[0] for dim in range(self.rank)]

    def descriptor(self):
        with self.k.inserting(Builder.at_start(self.k.function.body) if self.k.chance(0.85) else self.k.b):
            type = types.TensorDescType(self.shape, self.element)
            return self.k.make(tt.MakeTensorDescriptor, self.base, *self._geometry(), type=type)

    def block_pointer(self):
        def geometry():
            extents, strides = self._geometry()
            return [extent.cast(arith.ExtSI, "i64") for extent in extents], strides

        type, order = types.PointerType(self.element.with_shape(self.shape)), tuple(self.order)
        k, loop = self.k, self.k.counters and self.k.counters[-1].loop
        if not loop or k.b.block is not loop.body or k.chance(0.3):
            return k.make(tt.MakeTensorPtr, self.base, *geometry(), self._starts(), type=type, order=order)
        with k.inserting(Builder.before(loop)):
            starts, steps = zip(*(self.start(dim, k.counters[-1]) for dim in range(self.rank)))
            first = k.make(tt.MakeTensorPtr, self.base, *geometry(), list(starts), type=type, order=order)
        now = Expr(k, loop.add_carried(first.value))
        loop.set_yielded(now.value.index - 1, k.make(tt.Advance, now, [k.constant(step) for step in steps]).value)
        return now

    def load(self, other, condition=None):
        """Elements outside the array, or where `condition` fails, are `other` or zero."""
        k, type = self.k, self.element.with_shape(self.shape)
        if not condition and self.suits_descriptor and k.chance(0.15):
            return k.make(tt.DescriptorLoad, self.descriptor(), self._starts(), type=type)
        if not condition and self.shape and k.chance(0.08):
            return k.make(tt.Load, self.block_pointer(), boundary_check=(*self.ragged,), padding="zero", type=type)
        wrapped = [dim for dim in self.ragged if k.chance(0.25)]
        indirect = k.rng.randrange(self.rank) if self.shape and other != 0 and k.chance(0.1) else None
        counter = k.counters[-1] if k.counters else None
        dims = [dim for dim in range(self.rank) if dim not in wrapped and any(c is counter for c in self.moves[dim])]
        if dims and counter.loop and k.b.block is counter.loop.body and indirect is None and k.chance(0.5):
            pointers = self._carried_pointers(counter, dims[0], wrapped)
        else:
            pointers = self.pointers(wrapped, indirect)
        mask = self._with(condition, [dim for dim in range(self.rank) if dim not in wrapped])
        return k.load(pointers, mask, other if mask else None)

    def _with(self, condition, dims):
        mask = self.mask([dim for dim in dims if dim in self.ragged or self.k.chance(0.15)])
        return mask & condition if mask and condition else mask or condition

    def store(self, value, condition=None):
        k = self.k
        ends_on_chunk = self.extents[-1] * self.element.bits % 128 == 0  # TMA stores 16 bytes at a time.
        if not condition and self.suits_descriptor and k.chance(0.15) and ends_on_chunk:
            k.make(tt.DescriptorStore, self.descriptor(), value, self._starts())
        elif not condition and self.shape and k.chance(0.08):
            k.make(tt.Store, self.block_pointer(), value, boundary_check=(*self.ragged,))
        else:
            k.store(self.pointers(), value, self._with(condition, range(self.rank)))

    def update(self, kind, value):
        """Returns what was there before, if it can."""
        ends_on_chunk = self.extents[-1] * self.element.bits % 128 == 0
        tma_adds = self.element in (types.i32, types.f16, types.bf16, types.f32)
        if kind in ("add", "fadd") and tma_adds and self.suits_descriptor and ends_on_chunk and self.k.chance(0.3):
            return self.k.make(tt.DescriptorReduce, self.descriptor(), value, self._starts(), kind="add")
        mask = self._with(None, range(self.rank))
        return self.k.op(tt.AtomicRMW, self.pointers(), value, mask, sem="relaxed", scope="gpu", kind=kind)
