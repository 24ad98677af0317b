"""Random ways for a kernel to reach a tile of global memory."""

from copy import copy
from functools import cached_property, reduce
from math import nan, prod
from operator import add, and_

from support.kernel_builder import Expr

from fuzzing.building import FP8, INT_MIN
from fuzzing.descriptors import descriptor
from tt_opt.dialects import arith, tt
from tt_opt.ir import Builder, types

MOST_ELEMENTS = 1 << 17


class Window:
    """A tile of a new array that moves with the counters. For a store it moves with all, so that no two overlap.

    A window that `is_whole` lies inside its array, and needs no mask.
    """

    def __init__(self, k, shape, element, contents, is_store=False, moves=None, is_whole=False):
        self.k, self.shape, self.element, self.contents, rng = k, shape, element, contents, k.rng
        self.sizes = sizes = shape or (1,)
        self.rank, self.is_store = len(sizes), is_store
        self.is_shared = False  # Whether several accesses must meet the same elements.
        self.skipped = 0  # Elements of the buffer before the array.
        self.moves = moves or [[] for _ in sizes]
        for counter in k.counters:
            room = prod(sizes) * counter.count * prod(c.count for cs in self.moves for c in cs) <= MOST_ELEMENTS
            is_placed = any(counter.value is other.value for others in self.moves for other in others)
            if not is_placed and (is_store or (room and not moves and k.chance(0.9 if counter.loop else 0.6))):
                rng.choice(self.moves).append(counter)
        self.reads_ctaid = k.is_odd(0.1 if is_store else 0.01)
        self.is_tidy = not k.is_odd(0.3)  # Aligned as real programs mostly are.
        self.is_aligned = self.is_tidy or k.chance(0.5)
        self.spans = [size * prod(counter.count for counter in moves) for size, moves in zip(sizes, self.moves)]
        self.extents = [span - (0 if is_whole else self._shortfall(size)) for span, size in zip(self.spans, sizes)]
        self.order = list(range(self.rank))[::-1]
        if k.chance(0.25):
            rng.shuffle(self.order)
        self.strides, pitch = [0] * self.rank, 1 if self.is_tidy or k.chance(0.7) else rng.randint(2, 3)
        for dim in self.order:
            self.strides[dim] = pitch
            pitch *= self.extents[dim]
            pitch += -pitch % 16 if self.is_tidy else rng.choice([0, 0, 1, 4, 16])
        self.count = 1 + sum((extent - 1) * stride for extent, stride in zip(self.extents, self.strides))
        self.shifts, self.starts_early = {}, None
        if not is_whole and self.rank > 1 and k.chance(0.12):  # Rows to skip, as at the start of a packed sequence.
            self.shifts[self.order[-1]] = k.loaded("index5")
        elif not is_whole and shape and k.is_odd(0.06):  # The first indices are negative, as in a padded convolution.
            self.starts_early = rng.choice([self.order[0], *self.order])
            self.shifts[self.starts_early] = k.unknown(-rng.choice([1, 3, 4, 5, 16]))

    @cached_property
    def buffer(self):
        return self.k.buffer(self.contents, self.count, self.element, self.is_aligned)

    @property
    def base(self):
        return self.buffer + self.k.number(self.skipped) if self.skipped else self.buffer

    def with_views(self, skipped):
        """Two windows like this: on an array that is `skipped` elements longer, and on a view that skips those."""
        first, second = copy(self), copy(self)
        first.buffer = self.k.buffer(self.contents, self.count + skipped, self.element, self.is_aligned)
        second.buffer = self.k.view(first.buffer, skipped)
        first.is_shared = second.is_shared = True
        return first, second

    def _shortfall(self, size):
        if size == 1 or self.k.chance(0.55):
            return 0
        return self.k.rng.randrange(0, size, 16) if self.is_tidy and self.k.chance(0.7) else self.k.rng.randrange(size)

    @property
    def ragged(self):
        return [dim for dim in range(self.rank) if self.extents[dim] < self.spans[dim] or dim in self.shifts]

    # Pointers and masks.

    def start(self, dim, without=None):
        """The first index along `dim`, and how far the counter `without` would move it each time."""
        terms, size, step = [self.shifts[dim]] if dim in self.shifts else [], self.sizes[dim], 0
        for counter in self.moves[dim]:
            if without and counter.value is without.value:
                step = size
                terms += [without.origin * size] if without.origin else []
            else:
                terms.append((self.k.id_from_ptx(counter) if self.reads_ctaid else counter).times(size))
            size *= counter.count
        return reduce(add, terms) if terms else self.k.constant(0), step

    def index(self, dim, without=None):
        start = self.start(dim, without)[0]
        return self.k.along(self.k.arange(self.sizes[dim]) + start, dim, self.rank) if self.shape else start

    def mask(self, dims):
        k, tests = self.k, []
        for dim in dims:
            extent = k.number(self.extents[dim])
            if dim == self.starts_early:
                index = self.index(dim)
                tests.append(index.compare("ult", extent) if k.chance(0.3) else (index >= 0) & (index < extent))
            elif self.shape and k.chance(0.3):
                tests.append(k.along(k.arange(self.sizes[dim]), dim, self.rank) < extent - self.start(dim)[0])
            else:
                tests.append(self.index(dim) < extent)
        return reduce(and_, tests) if tests else None

    def _with(self, condition, dims):
        mask = self.mask([dim for dim in dims if dim in self.ragged or self.k.chance(0.15)])
        return mask & condition if mask and condition else mask or condition

    def pointers(self, wrapped=(), indirect=None, without=None):
        k, offsets, is_wide = self.k, [], self.k.chance(0.12)
        for dim in range(self.rank):
            index, stride = self.index(dim, without), k.number(self.strides[dim])
            if dim == indirect:
                index = k.along(self._loaded_indices(dim), dim, self.rank)
            elif dim in wrapped:
                index = index % k.number(self.extents[dim])
            if is_wide:
                index, stride = index.cast(arith.ExtSI, "i64"), stride.cast(arith.ExtSI, "i64")
            elif k.is_odd(0.04):
                index = self._overflowing(index, self.strides[dim])
            offsets.append(index if self.strides[dim] == 1 else index * stride)
        if not is_wide and not without and k.is_odd(0.02 if self.starts_early is None else 0.5):
            # The offsets count from the least i32, so negative ones wrap. Those lanes are masked off.
            far = self.base + k.number(-INT_MIN, types.i64)
            return (far + reduce(add, offsets, k.number(INT_MIN))).spread(self.shape)
        return reduce(add, [reduce(add, offsets)] if k.chance(0.5) else offsets, self.base).spread(self.shape)

    def _loaded_indices(self, dim):
        """Where they fit, they may be unsigned numbers of 8 or 16 bits."""
        k, last = self.k, self.extents[dim] - 1
        element = k.rng.choice([type for type in (types.i8, types.i16, types.i32, types.i32) if last < 1 << type.bits])
        indices = Window(k, (self.sizes[dim],), element, f"index{last}").load(0)
        return indices if element is types.i32 else indices.cast(arith.ExtUI, "i32")

    def _overflowing(self, index, stride):
        """An index whose product with the stride is the same, but only because i32 wraps."""
        k, lap = self.k, 2**32 // (stride & -stride)
        if lap < 2**31 and k.chance(0.8):
            return index + (k.loaded(f"just{lap}") if k.chance(0.7) else k.number(lap))
        there = k.extreme()
        return index + there - (there if k.chance(0.3) else there + k.unknown(0))

    def _carried_pointers(self, counter, dim, wrapped):
        k, loop = self.k, counter.loop
        with k.inserting(Builder.before(loop)):
            first = self.pointers(wrapped, without=counter)
            distance = k.number(self.strides[dim]) * self.start(dim, counter)[1]
        now = Expr(k, loop.add_carried(first.value))
        distance = counter.jump * distance if counter.jump else distance
        loop.set_yielded(now.value.index - 1, (now + distance).value)
        return now

    # Descriptors and block pointers.

    @property
    def _has_rows(self):
        """Whether a descriptor can describe it, if its strides allow."""
        is_dense = self.is_aligned and self.strides[-1] == 1 and self.order[0] == self.rank - 1
        is_wide = self.sizes[-1] * self.element.bits >= 128
        return is_dense and is_wide and max(self.sizes) <= 256 and self.starts_early is None

    @property
    def suits_descriptor(self):
        return self.is_tidy and self._has_rows

    @property
    def _suits_gather(self):
        return self.rank == 2 and self.sizes[0] >= 8 and self.sizes[1] * self.element.bits >= 256

    def geometry(self):
        k = self.k
        extents, strides = ([k.number(number) for number in numbers] for numbers in (self.extents, self.strides))
        return extents, [stride.cast(arith.ExtSI, "i64") for stride in strides]

    def _starts(self):
        return [self.start(dim)[0] for dim in range(self.rank)]

    def _rows(self):
        """The numbers of the tile's rows, shuffled unless another access must find them."""
        rows = self.k.arange(self.sizes[0])
        return self.k.op(arith.XOrI, rows, 0 if self.is_shared else self.k.rng.randrange(8)) + self.start(0)[0]

    def block_pointer(self):
        def geometry():
            extents, strides = self.geometry()
            return [extent.cast(arith.ExtSI, "i64") for extent in extents], strides

        type, order = types.PointerType(self.element.with_shape(self.shape)), tuple(self.order)
        k, loop = self.k, self.k.counters and self.k.counters[-1].loop
        if not loop or k.b.block is not loop.body or k.chance(0.3):
            return k.make(tt.MakeTensorPtr, self.base, *geometry(), self._starts(), type=type, order=order)
        with k.inserting(Builder.before(loop)):
            starts, steps = zip(*(self.start(dim, k.counters[-1]) for dim in range(self.rank)))
            first = k.make(tt.MakeTensorPtr, self.base, *geometry(), list(starts), type=type, order=order)
        now = Expr(k, loop.add_carried(first.value))
        jump = k.counters[-1].jump
        steps = [jump * step if jump and step else k.constant(step) for step in steps]
        loop.set_yielded(now.value.index - 1, k.make(tt.Advance, now, steps).value)
        return now

    # The accesses.

    def load(self, other, condition=None):
        """Elements outside the array, or where `condition` fails, are `other` or zero."""
        k, type = self.k, self.element.with_shape(self.shape)
        if not condition and self.suits_descriptor and k.chance(0.4 if self.is_shared else 0.2):
            padding = "nan" if other is nan and self.element not in FP8 else "zero"
            if not self._suits_gather or k.chance(0.8):
                return k.make(tt.DescriptorLoad, descriptor(self, self.shape, padding), self._starts(), type=type)
            rows = self._rows() if self.is_store or k.chance(0.3) else self._rows_anywhere()
            return k.make(tt.DescriptorGather, descriptor(self, (1, self.shape[1])), rows, self.start(1)[0], type=type)
        if not condition and self.rank == 2 and self._has_rows and k.chance(0.03 if self.is_tidy else 0.25):
            return self._load_by_stride()
        if not condition and self.shape and k.chance(0.08):
            return k.make(tt.Load, self.block_pointer(), boundary_check=(*self.ragged,), padding="zero", type=type)
        may_stray = self.shape and not self.is_store and self.starts_early is None  # Into the tiles of others.
        wrapped = [dim for dim in self.ragged if may_stray and k.is_odd(0.25)]
        indirect = k.rng.randrange(self.rank) if may_stray and other != 0 and k.is_odd(0.1) else None
        counter = k.counters[-1] if k.counters else None
        moved = [dim for dim in range(self.rank) if counter and any(c.value is counter.value for c in self.moves[dim])]
        dims = [dim for dim in moved if dim not in wrapped]
        if dims and counter.loop and k.b.block is counter.loop.body and indirect is None and k.chance(0.5):
            pointers = self._carried_pointers(counter, dims[0], wrapped)
        else:
            pointers = self.pointers(wrapped, indirect)
        mask = self._with(condition, [dim for dim in range(self.rank) if dim not in wrapped])
        loaded = k.load(pointers, mask, other if mask else None)
        if k.is_odd(0.04):
            loaded.value.op.is_volatile = True
        return loaded

    def _rows_anywhere(self):
        return Window(self.k, self.shape[:1], types.i32, f"index{self.extents[0] + 2}").load(0)

    def _load_by_stride(self):
        """Through a descriptor only if the rows turn out to be aligned."""
        k, type = self.k, self.element.with_shape(self.shape)

        def by_descriptor():
            block = types.TensorDescType(self.shape, self.element)
            made = k.make(tt.MakeTensorDescriptor, self.base, *self.geometry(), type=block)
            return k.make(tt.DescriptorLoad, made, self._starts(), type=type)

        def by_pointers():
            mask = self.mask(self.ragged)
            return k.load(self.pointers(), mask, 0 if mask else None)

        is_aligned = (k.unknown(self.strides[0]) % (128 // self.element.bits)).compare("eq", 0)
        return k.branch(is_aligned, by_descriptor, by_pointers)[0]

    def store(self, value, condition=None):
        k = self.k
        if not condition and self.suits_descriptor and k.chance(0.5 if self.is_shared else 0.25):
            if self._suits_gather and k.chance(0.2):
                k.make(
                    tt.DescriptorScatter, descriptor(self, (1, self.shape[1])), self._rows(), self.start(1)[0], value
                )
            else:
                k.make(tt.DescriptorStore, descriptor(self, self.shape), value, self._starts())
        elif not condition and self.shape and k.chance(0.08):
            k.make(tt.Store, self.block_pointer(), value, boundary_check=(*self.ragged,))
        else:
            k.store(self.pointers(), value, self._with(condition, range(self.rank)))

    def update(self, kind, value):
        """Returns what was there before, if it can."""
        k, tma_adds = self.k, self.element in (types.i32, types.f16, types.bf16, types.f32)
        if kind in ("add", "fadd") and tma_adds and self.suits_descriptor and k.chance(0.3):
            return k.make(tt.DescriptorReduce, descriptor(self, self.shape), value, self._starts(), kind="add")
        mask, order = (
            self._with(None, range(self.rank)),
            k.rng.choice(["relaxed"] * 4 + ["acquire", "release", "acq_rel"]),
        )
        return k.op(tt.AtomicRMW, self.pointers(), value, mask, sem=order, scope="gpu", kind=kind)
