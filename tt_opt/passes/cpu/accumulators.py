"""`ttc.accumulate` along the lanes of a row: what is carried from vector to vector, and how it becomes the total.

An exact combiner keeps running totals. One that rounds works in a tree, because in a chain the error grows with the
length: added one by one in bf16, ones never get beyond 256.
"""

from collections.abc import Sequence

from tt_opt.dialects import ttc
from tt_opt.ir.core import Value
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.passes.cpu.combiners import identity_of, needs_tree, only_op
from tt_opt.passes.cpu.lanes import combine, shuffle, splat
from tt_opt.passes.cpu.partial_sums import PartialSums
from tt_opt.passes.cpu.scalars import Int, Scalars, is_number

Vectors = list[Value]  # One for each operand of the accumulation.

_PLAIN_FAN_IN, _FAN_IN = 32, 4  # So many stored vectors are combined in straight code.


def accumulator_for(b: Scalars, op: ttc.Accumulate, length: int, width: int, unrolled_width: int) -> "Chain":
    if not needs_tree(op):
        return Chain(op, width)
    if not op.is_scan:
        return Tree(b, op, length, width, unrolled_width)
    return TreeScan(b, op, length, width) if length > 2 * width else Chain(op, width)


class Chain:
    """Each lane has a running total. For a scan, all lanes have the total of the vectors before."""

    def __init__(self, op: ttc.Accumulate, width: int) -> None:
        self.op, self.width = op, width

    def start(self, b: Scalars) -> list[Value]:
        """What the row's loops carry."""
        identity = identity_of(self.op.region)
        return [splat(b, b.value(0 if identity is None else identity, x.type), self.width) for x in self.op.values]

    def step(self, b: Scalars, column: Value, values: Vectors, carried: list[Value]) -> tuple[Vectors, list[Value]]:
        """Take in the values from `column` on. Returns a scan's running values, and what to carry on."""
        if not self.op.is_scan:
            return [], self._after(b, column, carried, self._fold(b, values, self.width))
        running = self._after(b, column, carried, self._scan(b, values))
        return running, [shuffle(b, [self.width - 1] * self.width, vector) for vector in running]

    def finish(self, b: Scalars, carried: list[Value]) -> Vectors:
        """The totals, in lane 0."""
        return carried if self.op.is_scan else self._fold(b, carried, 1)

    def _after(self, b: Scalars, column: Value, totals: Vectors, values: Vectors) -> Vectors:
        if is_number(column, 0):
            return values
        combined = combine(b, self.op.region, totals, values)
        is_later = True if identity_of(self.op.region) is not None else b.compare("ne", column, 0)
        return [b.value(b.select(is_later, new, first)) for new, first in zip(combined, values)]

    def _fold(self, b: Scalars, vectors: Vectors, width: int) -> Vectors:
        while (size := vectors[0].type.size) > width:
            halves = [[shuffle(b, range(start, start + size // 2), v) for v in vectors] for start in (0, size // 2)]
            vectors = self._join(b, *halves)
        return vectors

    def _join(self, b: Scalars, earlier: Vectors, later: Vectors) -> Vectors:
        return combine(b, self.op.region, earlier, later)

    def _scan(self, b: Scalars, vectors: Vectors) -> Vectors:
        width, reach = self.width, 1
        while reach < width:
            earlier = [shuffle(b, [(lane - reach) % width for lane in range(width)], vector) for vector in vectors]
            blend = [lane if lane < reach else width + lane for lane in range(width)]
            combined = combine(b, self.op.region, earlier, vectors)
            vectors = [shuffle(b, blend, old, new) for old, new in zip(vectors, combined)]
            reach *= 2
        return vectors


class Tree(Chain):
    """Each stretch of `unrolled_width` elements leaves one vector in a buffer, which is summed in pairs at the end.

    A loop that takes one vector at a time carries those before it, so the last iteration of a stretch has all of them.
    Either loop makes the same tree, so a sum does not depend on where its row is split.
    """

    def __init__(self, b: Scalars, op: ttc.Accumulate, length: int, width: int, unrolled_width: int) -> None:
        super().__init__(op, width)
        self.stretch, self.slots = unrolled_width, length // unrolled_width
        self.buffers = [b.alloc(value.type, self.slots * width) for value in op.values]

    def start(self, b: Scalars) -> list[Value]:
        return super().start(b) * (self.stretch // self.width - 1)

    def step(self, b: Scalars, column: Value, values: Vectors, carried: list[Value]) -> tuple[Vectors, list[Value]]:
        if values[0].type.size == self.stretch:
            pieces = [range(start, start + self.width) for start in range(0, self.stretch, self.width)]
            total = self._in_pairs(b, [[shuffle(b, piece, vector) for vector in values] for piece in pieces])
        else:
            recent, count = [*carried, *values], len(values)
            total = self._in_pairs(b, [recent[start : start + count] for start in range(0, len(recent), count)])
            carried = recent[count:]
        self._store(b, b.div(column, self.stretch), total)
        return [], carried

    def finish(self, b: Scalars, carried: list[Value]) -> Vectors:
        count, fan_in = self.slots, _PLAIN_FAN_IN if only_op(self.op.region) else _FAN_IN
        while count > fan_in:
            count //= fan_in
            each = b.loop(0, count)
            self._store(each, each.args[0], self._sum_slots(each, each.mul(each.args[0], fan_in), fan_in))
        return self._fold(b, self._sum_slots(b, 0, count), 1)

    def _store(self, b: Scalars, slot: Int, vectors: Vectors) -> None:
        for buffer, vector in zip(self.buffers, vectors):
            b.create(ttc.Store, b.offset(buffer, b.mul(slot, self.width)), vector)

    def _sum_slots(self, b: Scalars, first: Int, count: int) -> Vectors:
        types = [value.type.with_shape((self.width,)) for value in self.op.values]
        places = [b.mul(b.add(first, slot), self.width) for slot in range(count)]
        parts = [[b(ttc.Load, b.offset(x, at), type=type) for x, type in zip(self.buffers, types)] for at in places]
        return self._in_pairs(b, parts)

    def _in_pairs(self, b: Scalars, parts: Sequence[Vectors]) -> Vectors:
        return reduce_in_pairs(lambda earlier, later: self._join(b, earlier, later), parts)

    def _join(self, b: Scalars, earlier: Vectors, later: Vectors) -> Vectors:
        """A plain sum or product goes lane by lane. Any other combiner meets neighbours, in their order."""
        if only_op(self.op.region) is None:
            size, pairs = 2 * earlier[0].type.size, list(zip(earlier, later))
            earlier, later = ([shuffle(b, range(start, size, 2), *pair) for pair in pairs] for start in (0, 1))
        return combine(b, self.op.region, earlier, later)


class TreeScan(Chain):
    """The total of the vectors before comes from partial sums, to which each vector adds its own total."""

    def __init__(self, b: Scalars, op: ttc.Accumulate, length: int, width: int) -> None:
        super().__init__(op, width)
        self.sums = PartialSums(b, op, length // width, 1)

    def step(self, b: Scalars, column: Value, values: Vectors, carried: list[Value]) -> tuple[Vectors, list[Value]]:
        own = self._scan(b, values)
        totals = [b.extract(vector, [self.width - 1]) for vector in own]
        so_far = self.sums.add_scalars(b, b.add(b.div(column, self.width), 1), totals)
        return self._after(b, column, carried, own), [splat(b, total, self.width) for total in so_far]
