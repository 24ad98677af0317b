"""The operands of dots as libraries load them: boxes, gathered rows, and weights packed into four bits."""

from copy import copy
from typing import NamedTuple

from support.kernel_builder import Expr

from fuzzing.accesses import Window
from fuzzing.building import all_of
from fuzzing.elementwise import convert
from tt_opt.dialects import arith, tt
from tt_opt.ir.types import f16, i8, i16, i32

FAR = 1 << 20  # A row that no array has.


class Box(Window):
    """A window that takes descriptors only if it is told to, so that most are left for promotion to TMA."""

    may_describe = False

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.shifts = self.shifts if self.k.chance(0.25) else {}

    def _shortfall(self, size):
        """Mostly such that the guards of TMA hold."""
        shortfall = super()._shortfall(size)
        return shortfall if self.k.chance(0.5 if self.k.oddness else 0.1) else shortfall // 16 * 16

    @property
    def _has_rows(self):
        return self.may_describe and super()._has_rows

    def moved(self, moves):
        """The same array, as a later loop with the same counts sees it."""
        other = copy(self)
        other.buffer, other.moves = self.buffer, moves
        return other


class Rows(NamedTuple):
    """The numbers of a tile's rows. Those that `mask` leaves out may be anything."""

    numbers: Expr
    mask: Expr | None
    is_fixed: bool = False  # They are known before the loop, which can then carry the pointers.


class Gathered(Box):
    """A window whose rows are `rows`, wherever the counters along its first dimension stand."""

    rows = None

    @property
    def ragged(self):
        return sorted({0, *super().ragged})

    def index(self, dim, without=None):
        return super().index(dim, without) if dim else self.rows.numbers[:, None]

    def mask(self, dims):
        tests = [super().mask([dim for dim in dims if dim]), self.rows.mask and self.rows.mask[:, None]]
        if self.extents[0] < self.spans[0]:
            tests.append(self.index(0) < self.k.number(self.extents[0]))
        return all_of(*tests)

    def load(self, other, condition=None):
        k, counter = self.k, self.moves[1][0] if self.moves[1] else None
        may_carry = self.rows.is_fixed and counter and counter.loop and k.b.block is counter.loop.body
        pointers = self._carried_pointers(counter, 1, ()) if may_carry and k.chance(0.6) else self.pointers()
        mask = self._with(condition, [0, 1])
        return k.load(pointers, mask, other if mask else None)

    def store(self, value, condition=None):
        self.k.store(self.pointers(), value, self._with(condition, [0, 1]))


def routed(k, size, counter):
    """Tokens in the order of their experts. No two are the same, but for the ids that pad a tile."""
    count = size * counter.count
    tokens = count - k.rng.choice([0, 1, count // 4, count // 2])
    ids = k.load(k.buffer(f"shuffled{tokens}", count, i32, True) + (k.arange(size) + counter.times(size)))
    is_token = ids < k.number(tokens)
    if k.chance(0.3):
        padding = k.rng.choice([-1, FAR])
        ids = k.op(arith.Select, is_token, ids, k.constant(padding))
        is_token = ids.compare("ne", padding)
    return Rows(ids, is_token if tokens < count or k.chance(0.5) else None, is_fixed=True)


def paged(k, size, counter, owner):
    """Each `owner` has a table of pages, which may be smaller or larger than a tile."""
    count = size * counter.count
    page = k.rng.choice([length for length in (1, 8, 16, 16, 32, 64, 128) if count % length == 0])
    pages, position = count // page, k.arange(size) + counter.times(size)
    table = k.buffer(f"index{pages - 1}", pages * owner.count, i32, True) + owner.times(pages)
    mask = position < k.loaded(f"just{count - k.rng.randrange(size)}") if k.chance(0.6) else None
    length = k.constant(page) if k.chance(0.7) else k.number(page)
    if page % size == 0 and k.chance(0.6):
        return Rows(k.load(table + counter.times(size) // length) * length + position % length, mask)
    numbers = k.load(table + position // length, mask, mask and k.rng.choice([0, 0, FAR // page]))
    return Rows(numbers * length + position % length, mask)


def convolved(k, size, counter, tap):
    """The pixels beside a tile's own, in an image that is padded with zeros."""
    pixels, width = k.arange(size) + counter.times(size), k.number(k.rng.choice([7, 14, 16]))
    column = pixels % width + (tap.times(1) % 3 - 1)
    numbers = pixels // width * width + column
    return Rows(numbers, (column >= 0) & (column < width) & (numbers < k.number(size * counter.count)))


def unpacked(g, load, shape, element):
    """Numbers of four bits, none larger than 15. `load(shape, element)` gives the words that hold them."""
    k, (rows, columns), style = g.k, shape, g.rng.choice(["halves", "pairs", "words"])
    if style == "words" and columns >= 32:  # Eight neighbours in each i32, as in AWQ.
        words = k.make(tt.ExpandDims, load((rows, columns // 8), i32), axis=2)
        nibbles = k.op(arith.ShRSI, words, k.along(k.arange(8) * 4, 2, 3)) & 15
        nibbles = k.make(tt.Reshape, nibbles, type=i32.with_shape(shape))
    else:
        along_rows = style == "halves" or columns < 32
        packed = load((rows // 2, columns) if along_rows else (rows, columns // 2), i8)
        pairs = k.make(tt.Join, packed & 15, k.op(arith.ShRUI, packed, 4))
        pairs = k.make(tt.Trans, pairs, order=(0, 2, 1)) if along_rows else pairs
        nibbles = k.make(tt.Reshape, pairs, type=i8.with_shape(shape))
    if g.chance(0.7):
        return convert(g, nibbles - 8, element) if g.chance(0.5) else convert(g, nibbles, element) - 8
    # As e2m1, doubled: its bits are those of a tiny f16.
    nibbles = convert(g, nibbles, i16)
    bits = k.op(arith.OrI, k.op(arith.ShLI, nibbles & 7, 9), k.op(arith.ShLI, nibbles & 8, 12))
    return convert(g, k.make(tt.Bitcast, bits, type=f16.with_shape(shape)) * 2.0**15, element)
