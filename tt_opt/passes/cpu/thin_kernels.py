"""The inner loops of `--thin-dots`. They read about eight rows of memory at a time, which the hardware likes best.

Each adds floats in one order, for any number of rows, and so does the code for the tiles that it cannot take:

- `AlongN` and `Turned` add a chunk's products one after another, as `--dot-to-fma` does.
- In `AlongK` each lane sums its own share of K, and then the lanes are added in pairs. That would slow down large
  products, so it serves only tiles that never have many rows, and it lowers their edges itself.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tt_opt.analysis.integers.nests import dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.ir.core import Block, Value
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.types import PointerType, bf16, f32, i1, i32, i64
from tt_opt.passes.cpu import dot_operands, panel_keys
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.dot_fma import CHUNK_WORDS, instruction_for, multiply_add
from tt_opt.passes.cpu.dot_operands import Packing, add_and_multiply
from tt_opt.passes.cpu.lanes import Lanes, Vectoriser, shuffle, splat
from tt_opt.passes.cpu.scalars import Body, Int, Scalars, is_number, needed_ops
from tt_opt.targets.cpu import CACHE_LINE_BYTES, CpuTarget

STREAMS = 8
STEP, ROW, COLUMN = range(3)  # The arguments of an operand.
_SUMS_IN_REGISTERS = 8  # Vectors. So many hide the latency of a multiply-add.
_HEIGHTS = (1, 2, 4)  # So many rows have code of their own.


class Chunk(NamedTuple):
    sums: Value  # A buffer that gets the product, row by row.
    first: Int
    steps: Int
    most_steps: int
    rows: Int


def streamed_loads(block: Block) -> list[tt.Load]:
    """Those from the caller's memory that move with both the row and the column."""
    sources = dependences(block)
    loads = [op for op in block if isinstance(op, tt.Load) and memory_of(op.ptr) is None]
    return [load for load in loads if sources.get(load.ptr, frozenset()) >= set(block.args[ROW:])]


class Kernel:
    """It multiplies words: single numbers, or as many small integers as an instruction takes in one lane."""

    direction: str
    lanes_of_b: int
    depth: int  # Of a chunk.

    def __init__(self, dot: ttc.Dot, target: CpuTarget, most_rows: int) -> None:
        self.dot, self.sum, self.most_rows = dot, dot.types[2], most_rows
        self.lanes = self.unit = target.vector_bytes // self.sum.element_bytes
        self.product, self.element, self.group = instruction_for(dot, target, is_whole=True)
        self.word = i32 if self.group > 1 else self.sum
        self.words, self.sums = (type.with_shape((self.lanes,)) for type in (self.word, self.sum))
        self.held = target.vector_registers // 4  # So many words along K, of two vectors each, stay in registers.
        self.heights = _HEIGHTS if dot.shape[0] <= most_rows else _HEIGHTS[:1]
        block, load = dot.b.block, streamed_loads(dot.b.block)[0]
        self.stored_bytes = load.result.type.element_bytes
        # An address beyond the tile may only be computed if that takes no load.
        self.may_look_ahead = not any(isinstance(op, tt.Load) for op in needed_ops(block, [load.ptr]))
        self.is_packed = any(local_strides(block, index).get(load.ptr, 0) == 0 for index in block.args[ROW:])
        self.reads_bf16 = block.terminator.operands[0] is load.result and load.result.type is bf16 and self.sum is f32

    def fits(self, n: int, k: int) -> bool:
        raise NotImplementedError

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        raise NotImplementedError

    def lower_rest(self, dot: ttc.Dot) -> None:
        """If the other passes would add its products in another order."""

    def in_order(self, b: Scalars, sums: Value) -> list[tuple[int, Value]]:
        """The vectors of one `unit` of a row of sums, and their columns."""
        return [(0, b(ttc.Load, sums, type=self.sum.with_shape((min(self.dot.shape[1], self.lanes),))))]

    def add_to(self, b: Scalars, cell: Value, total: Value) -> None:
        add, _ = add_and_multiply(self.sum)
        b.create(ttc.Store, cell, total if self.dot.overwrites else b(add, b(ttc.Load, cell, type=total.type), total))

    @staticmethod
    def height(rows: int) -> int:
        """Rows go in pairs, and one that is left over is paired with itself."""
        return rows if rows == 1 else rows + rows % 2

    def padded(self, b: Scalars, rows: Int) -> Int:
        return b.select(b.compare("eq", rows, 1), 1, b.round_up(rows, 2))

    def by_height(self, b: Scalars, rows: Int) -> Iterator[tuple[Scalars, int | None]]:
        """A branch for each number of rows whose sums stay in registers, and one for any more."""
        most = rows if isinstance(rows, int) else self.dot.shape[0]
        for height in self.heights:
            if most <= height:
                yield b, height
                return
            if not isinstance(rows, int):
                few, b = b.branch(b.compare("sle", rows, height))
                yield few, height
        yield b, None

    def elements(
        self, b: Scalars, operand: Block, index: list[Int], along: int, width: int, value: Value | None = None
    ) -> Value:
        """A vector of an operand, or of a `value` that goes into it, from `index` on."""
        vectors = Vectoriser(b, width, {})
        for argument, start in zip(operand.args, index):
            vectors.lanes[argument] = Lanes(b.value(start), tuple(range(width)) if argument.index == along else ())
        for op in operand.without_terminator():
            vectors.emit(op)
        return vectors.vector(value or operand.terminator.operands[0])

    def even_and_odd(self, b: Scalars, index: list[Int]) -> list[Value]:
        """Two vectors of bf16 weights as f32. In this order they take no shuffles."""
        block = self.dot.b.block
        words = _as_words(
            b, self.elements(b, block, index, self.lanes_of_b, 2 * self.lanes, streamed_loads(block)[0].result)
        )
        halves = [b(kind, words, b.value(x, words.type)) for kind, x in ((arith.ShLI, 16), (arith.AndI, -1 << 16))]
        return [b(arith.Bitcast, half, type=self.sums) for half in halves]

    def add_products(self, b: Scalars, totals: list[Value], factors: list[Value], weights: list[Value]) -> list[Value]:
        """Of each factor with each vector of weights."""
        pairs = [(factor, vector) for factor in factors for vector in weights]
        return [multiply_add(b, self.product, *pair, total) for pair, total in zip(pairs, totals)]

    def update(self, b: Scalars, cells: list[Value], terms: Iterator[tuple[list[Value], list[Value]]]) -> None:
        """The same, for sums that are in memory, and for one word along K after another."""
        totals = [b(ttc.Load, cell, type=self.sums) for cell in cells]
        for factors, weights in terms:
            totals = self.add_products(b, totals, factors, weights)
        for cell, total in zip(cells, totals):
            b.create(ttc.Store, cell, total)

    def clear(self, b: Scalars, sums: Value, size: Int) -> None:
        each = b.loop(0, size, self.lanes)
        each.create(ttc.Store, each.offset(sums, each.args[0]), each.value(0, self.sums))

    def address(self, b: Scalars, index: Sequence[Int]) -> Value:
        """Of the weight at an index of B."""
        operand = self.dot.b.block
        return b.inline(operand, dict(zip(operand.args, map(b.value, index))), [streamed_loads(operand)[0].ptr])[0]

    def row_of_a(self, b: Scalars, step: Int, row: Int, rows: Int, first: Int, width: int) -> Value:
        return self.elements(b, self.dot.a.block, [step, b.min(row, b.sub(rows, 1)), first], COLUMN, width)


def _pairs_of_rows(b: Scalars, rows: Int, *arrays: tuple[Value, int]) -> Iterator[tuple[Scalars, list[Value]]]:
    """A loop, and for each row of a pair where it starts in each array, whose rows are so many elements apart."""
    type = i64  # Then the addresses need no extension in each iteration.
    loop = b.create(scf.For, b.value(0, type), b.value(b.round_up(b.resize(rows, type), 2), type), b.value(2, type), [])
    body = b.enter(loop.region, [type], scf.Yield)
    for row in (body.args[0], body.add(body.args[0], 1)):
        yield body, [body.offset(start, body.mul(row, pitch)) for start, pitch in arrays]


class AlongN(Kernel):
    """The rows of memory are short, and `--group-programs` lets the neighbouring programs continue them."""

    direction, lanes_of_b, depth = "N", COLUMN, CHUNK_WORDS

    def __init__(self, dot: ttc.Dot, target: CpuTarget, most_rows: int) -> None:
        super().__init__(dot, target, most_rows)
        self.is_split = self.reads_bf16 and self.direction == "N" and dot.shape[1] > self.lanes
        self.unit *= 1 + self.is_split

    def fits(self, n: int, k: int) -> bool:
        return n >= self.lanes and k >= STREAMS

    def in_order(self, b: Scalars, sums: Value) -> list[tuple[int, Value]]:
        if not self.is_split:
            return super().in_order(b, sums)
        halves = [b(ttc.Load, b.offset(sums, start), type=self.sums) for start in (0, self.lanes)]
        order = [column // 2 + column % 2 * self.lanes for column in range(self.unit)]
        return [(0, shuffle(b, order, *halves))]

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        _, n, k = self.dot.shape
        self.clear(b, chunk.sums, b.mul(self.padded(b, chunk.rows), n))
        b = b.loop(0, b.mul(chunk.steps, k), STREAMS)
        step, first = b.add(chunk.first, b.div(b.block.args[0], k)), b.rem(b.block.args[0], k)
        if not is_number(self.dot.steps, 1) or self.dot.enclosing(scf.For):
            b.create(ttc.Turn, self.address(b, (step, first, 0)), size=n * self.stored_bytes)
        for side, height in self.by_height(b, chunk.rows):
            factors = self._factors(side, chunk, step, first, height)
            vectors = min(_SUMS_IN_REGISTERS // (height or 4), 4 if self.is_packed else 8)
            body = side.loop(0, n, vectors * self.lanes)
            columns = [body.add(body.args[0], offset) for offset in range(0, min(n, vectors * self.lanes), self.lanes)]
            self._look_ahead(body, step, first, columns)
            self._multiply(body, chunk, height, factors, columns[0], partial(self._words, body, step, first, columns))

    def _factors(self, b: Scalars, chunk: Chunk, step: Int, first: Int, height: int | None) -> Value:
        """A buffer with eight elements of each row of A."""
        factors = b.alloc(self.element, self.most_rows * STREAMS if height != 1 else STREAMS)
        each = b if height else b.loop(0, b.round_up(chunk.rows, 2))
        for row in range(height) if height else each.block.args:
            part = self.row_of_a(each, step, row, height if height in (1, 2) else chunk.rows, first, STREAMS)
            each.create(ttc.Store, each.offset(factors, each.mul(row, STREAMS)), part)
        return factors

    def _look_ahead(self, b: Scalars, step: Int, first: Int, columns: list[Int]) -> None:
        """Each block of columns fetches its share of the next eight rows. Skewed, they share no cache sets."""
        if not self.may_look_ahead:
            return
        size, line = len(columns) * self.lanes * self.stored_bytes, CACHE_LINE_BYTES // self.stored_bytes
        words = STREAMS // (8 if self.is_packed else 1)
        for row in range(0, STREAMS, STREAMS // words):
            below = self.address(b, (step, b.add(first, STREAMS + row), columns[0]))
            for offset in range(max(size // CACHE_LINE_BYTES, 1)):
                b.create(ttc.Prefetch, b.offset(below, (offset - (row + 1)) * line), level=1)

    def _multiply(
        self,
        b: Scalars,
        chunk: Chunk,
        height: int | None,
        factors: Value,
        column: Int,
        weights: Callable[[int], list[Value]],
    ) -> None:
        """Eight elements of each row of A, with the vectors that `weights` gives for each word along K."""
        n, depth, corner = self.dot.shape[1], STREAMS // self.group, b.offset(chunk.sums, column)
        first = weights(0)
        offsets = range(0, len(first) * self.lanes, self.lanes)
        if height:
            cells = [b.offset(corner, row * n + offset) for row in range(height) for offset in offsets]
            rows = [b.offset(factors, row * STREAMS) for row in range(height)]
            terms = (
                ([self._splat(b, row, word) for row in rows], weights(word) if word else first) for word in range(depth)
            )
            self.update(b, cells, terms)
            return
        for words in (range(start, min(start + self.held, depth)) for start in range(0, depth, self.held)):
            held = {word: weights(word) if word else first for word in words}
            for body, (row, sums) in _pairs_of_rows(b, chunk.rows, (factors, STREAMS), (corner, n)):
                cells = [body.offset(sums, offset) for offset in offsets]
                self.update(body, cells, (([self._splat(body, row, word)], held[word]) for word in words))

    def _splat(self, b: Scalars, factors: Value, word: int) -> Value:
        return splat(b, b.load(b.offset(b.reinterpret(factors, self.word), word)), self.lanes)

    def _words(self, b: Scalars, step: Int, first: Int, columns: list[Int], word: int) -> list[Value]:
        """A vector at each of the columns. Neighbours along K share a word, so their rows are interleaved."""
        first = b.add(first, word * self.group)
        if self.is_split:
            return [vector for column in columns[::2] for vector in self.even_and_odd(b, [step, first, column])]
        at_once, vectors = min(self.group, len(columns)), []
        width = at_once * self.lanes
        for column in columns[::at_once]:
            indices = [[step, b.add(first, row), column] for row in range(self.group)]
            rows = _joined(b, [self.elements(b, self.dot.b.block, index, COLUMN, width) for index in indices])
            for start in range(0, width, self.lanes):
                order = [row * width + start + lane for lane in range(self.lanes) for row in range(self.group)]
                vectors.append(_as_words(b, shuffle(b, order, rows)))
        return vectors


class Turned(AlongN):
    """Floats whose memory runs along K, transposed on the way."""

    direction, lanes_of_b = "K", ROW

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        _, n, k = self.dot.shape
        width = min(n, 2 * self.lanes)
        self.clear(b, chunk.sums, b.mul(self.padded(b, chunk.rows), n))
        blocks = b.loop(0, n, width)
        b = blocks.loop(0, blocks.mul(chunk.steps, k), STREAMS)
        step, first = b.add(chunk.first, b.div(b.block.args[0], k)), b.rem(b.block.args[0], k)
        read, turned = (b.alloc(self.sum, width * STREAMS) for _ in range(2))
        for column in range(width):
            index = [step, first, b.add(blocks.args[0], column)]
            b.create(
                ttc.Store, b.offset(read, column * STREAMS), self.elements(b, self.dot.b.block, index, ROW, STREAMS)
            )
        b.create(ttc.Transpose, read, turned, shape=(width, STREAMS), strides=(STREAMS, width))

        def weights(b: Scalars, word: int) -> list[Value]:
            starts = range(word * width, (word + 1) * width, self.lanes)
            return [b(ttc.Load, b.offset(turned, start), type=self.sums) for start in starts]

        for side, height in self.by_height(b, chunk.rows):
            factors = self._factors(side, chunk, step, first, height)
            self._multiply(side, chunk, height, factors, blocks.args[0], partial(weights, side))


class AlongK(Kernel):
    direction, lanes_of_b, depth = "K", ROW, 4096

    def __init__(self, dot: ttc.Dot, target: CpuTarget, most_rows: int) -> None:
        super().__init__(dot, target, most_rows)
        self.width = self.lanes * self.group  # The elements in a vector of words.
        self.run = 2 if self.reads_bf16 and dot.shape[2] > self.width else 1  # So many neighbours fall to one lane.
        self.span = min(dot.shape[2], 8 * self.width)

    def fits(self, n: int, k: int) -> bool:
        return n >= STREAMS and k >= self.width

    def lower_rest(self, dot: ttc.Dot) -> None:
        if self.sum.is_float:
            self.dot = dot
            packing = Packing(self.sum, STREAMS, self.depth, depth_multiple=self.lanes * self.run)
            dot_operands.lower(dot, packing, self._multiply_panels)

    def _multiply_panels(self, b: Scalars, chunk: dot_operands.Chunk) -> None:
        """Here the columns are in the lanes, and each share of K has a vector."""
        (m, n, _), vector = self.dot.shape, self.sum.with_shape((STREAMS,))
        columns = b.loop(0, self.dot.columns or n, STREAMS)
        panel = columns.offset(chunk.b, columns.mul(columns.div(columns.args[0], STREAMS), chunk.panel_size))
        rows = columns.loop(0, self.dot.rows or m)
        row = rows.offset(chunk.a, rows.mul(rows.resize(rows.args[0], i64), chunk.a_stride))
        body = rows.loop(0, chunk.depth, self.lanes * self.run, [rows.value(0, vector)] * self.lanes)
        first, *totals = body.args
        factors, weights = body.offset(row, first), body.offset(panel, body.mul(first, STREAMS))
        for at in range(self.lanes * self.run):
            x = splat(body, body.load(body.offset(factors, at)), STREAMS)
            y = body(ttc.Load, body.offset(weights, at * STREAMS), type=vector)
            totals[at // self.run] = multiply_add(body, self.product, x, y, totals[at // self.run])
        cell = rows.cell(chunk.sums, [rows.args[0], columns.args[0]], (m, n))
        self.add_to(rows, cell, reduce_in_pairs(partial(rows, arith.AddF), body.finish(totals)))

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        factors = self._factors(b, chunk)
        bands = b.loop(0, self.dot.shape[1], STREAMS)
        for side, height in self.by_height(bands, chunk.rows):
            if height in (1, 2):
                self._in_registers(side, chunk, factors, bands.args[0], height)
            else:
                self._in_memory(side, chunk, factors, bands.args[0], height)

    def _factors(self, b: Scalars, chunk: Chunk) -> Value:
        """A, converted, in the order in which it is read: span by span, and in each row by row.

        Programs share it if they can.
        """
        k, height = self.dot.shape[2], self.padded(b, chunk.rows)
        size, extents = self.most_rows * chunk.most_steps * k, (chunk.steps, chunk.rows, k)
        keys = panel_keys.keys(b, self.dot, self.dot.a, dict(zip(self.dot.a.block.args, extents)), chunk.first)
        if keys is None:
            factors = b.alloc(self.element, size)
        else:
            types = [PointerType(self.element), i1]
            factors, is_new = b.create(ttc.Panel, [*keys, b.value(chunk.rows)], size=size, types=types).results
            b = b.when(is_new)
        rows, width = b.loop(0, height), self.width * self.run
        each = rows.loop(0, rows.mul(chunk.steps, k), width)
        row, at = rows.args[0], each.args[0]
        part = self.row_of_a(each, each.add(chunk.first, each.div(at, k)), row, chunk.rows, each.rem(at, k), width)
        order = [place for start in range(self.run) for place in range(start, width, self.run)]
        place = each.dot((each.bit_and(at, -self.span), row, each.rem(at, self.span)), (height, self.span, 1))
        each.create(ttc.Store, each.offset(factors, place), shuffle(each, order, part))
        return factors

    def _each_span(self, b: Scalars, chunk: Chunk, span: int, inits: list[Value]) -> tuple[Body, Body, list[Int], Int]:
        """Two loops; the step and the index along K; and how far into the chunk that is."""
        k = self.dot.shape[2]
        outer = b.loop(0, chunk.steps, 1, inits)
        inner = outer.loop(0, k, span, outer.args[1:])
        at = inner.dot((outer.args[0], inner.args[0]), (k, 1))
        return outer, inner, [inner.add(chunk.first, outer.args[0]), inner.args[0]], at

    def _words(self, b: Scalars, index: list[Int], offset: int, columns: list[Int]) -> list[Value]:
        """A vector of each column, that goes with the factors at `offset` in the span."""
        step, first = index[0], b.add(index[1], offset - offset % (self.width * self.run))
        if self.run == 2:
            return [self.even_and_odd(b, [step, first, column])[offset // self.width % 2] for column in columns]
        vectors = [self.elements(b, self.dot.b.block, [step, first, column], ROW, self.width) for column in columns]
        return [_as_words(b, vector) for vector in vectors]

    def _factor(self, b: Scalars, start: Value, offset: Int) -> Value:
        return b(ttc.Load, b.reinterpret(b.offset(start, offset), self.word), type=self.words)

    def _look_ahead(self, b: Scalars, index: list[Int], columns: list[Int], distance: int) -> None:
        """The same span of the columns that come next."""
        if not self.may_look_ahead:
            return
        line = CACHE_LINE_BYTES // self.stored_bytes
        for number, column in enumerate(columns):
            below = self.address(b, (*index, b.add(column, distance)))
            for offset in range(0, 1 if self.is_packed else self.span, line):
                b.create(ttc.Prefetch, b.offset(below, offset - (number + 1) * line), level=1)

    def _in_registers(self, b: Scalars, chunk: Chunk, factors: Value, column: Value, height: int) -> None:
        # What takes long to convert needs registers for that.
        is_slow = self.is_packed or self.stored_bytes == self.group == 1
        streams = min(_SUMS_IN_REGISTERS // height, 4 if is_slow else STREAMS)
        b = b.loop(0, STREAMS, streams)
        column = b.value(b.add(column, b.block.args[0]))
        outer, body, index, at = self._each_span(b, chunk, self.span, [b.value(0, self.sums)] * (streams * height))
        columns, totals = [body.add(column, stream) for stream in range(streams)], body.args[1:]
        self._look_ahead(body, index, columns, streams)
        start = body.offset(factors, body.mul(at, height))
        for offset in range(0, self.span, self.width):
            own = [self._factor(body, start, row * self.span + offset) for row in range(height)]
            totals = self.add_products(body, totals, own, self._words(body, index, offset, columns))
        totals = outer.finish(body.finish(totals))
        for row in range(height):
            self._finish(b, chunk, row, column, totals[row * streams : (row + 1) * streams])

    def _in_memory(self, b: Scalars, chunk: Chunk, factors: Value, column: Value, height: int | None) -> None:
        """Two columns at a time take a span, so that its factors stay in the first cache."""
        rows, pitch = height or b.round_up(chunk.rows, 2), STREAMS * self.lanes
        sums = b.alloc(self.sum, self.most_rows * pitch)
        self.clear(b, sums, b.mul(rows, pitch))
        _, body, index, at = self._each_span(b, chunk, self.span, [])
        body = body.loop(0, STREAMS, 2)
        stream, offsets = body.args[0], range(0, self.span, self.width)
        pair = [body.add(body.add(column, stream), which) for which in (0, 1)]
        self._look_ahead(body, index, pair, STREAMS)
        start, corner = body.offset(factors, body.mul(at, rows)), body.offset(sums, body.mul(stream, self.lanes))
        if height:
            cells = [body.offset(corner, row * pitch + offset) for row in range(height) for offset in (0, self.lanes)]
            starts = [body.offset(start, row * self.span) for row in range(height)]
            terms = (
                ([self._factor(body, x, at) for x in starts], self._words(body, index, at, pair)) for at in offsets
            )
            self.update(body, cells, terms)
        for part in [] if height else [offsets[i : i + self.held] for i in range(0, len(offsets), self.held)]:
            held = {offset: self._words(body, index, offset, pair) for offset in part}
            for inner, (own, cell) in _pairs_of_rows(body, rows, (start, self.span), (corner, pitch)):
                terms = (([self._factor(inner, own, offset)], held[offset]) for offset in part)
                self.update(inner, [cell, inner.offset(cell, self.lanes)], terms)
        each = b.loop(0, chunk.rows)
        start = each.offset(sums, each.mul(each.args[0], pitch))
        totals = [each(ttc.Load, each.offset(start, at), type=self.sums) for at in range(0, pitch, self.lanes)]
        self._finish(each, chunk, each.args[0], column, totals)

    def _finish(self, b: Scalars, chunk: Chunk, row: Int, column: Value, vectors: list[Value]) -> None:
        place = b.cell(chunk.sums, [row, column], self.dot.shape[:2])
        b.create(ttc.Store, place, sum_lanes(b, vectors, len(vectors)))


def _as_words(b: Scalars, elements: Value) -> Value:
    type = elements.type
    if type.element.bits >= 32:
        return elements
    cell = b.alloc(type.element, type.size)  # So small a buffer becomes a register.
    b.create(ttc.Store, cell, elements)
    return b(ttc.Load, b.reinterpret(cell, i32), type=i32.with_shape((type.size * type.element.bits // 32,)))


def _joined(b: Scalars, vectors: list[Value]) -> Value:
    return reduce_in_pairs(lambda low, high: shuffle(b, range(2 * low.type.size), low, high), vectors)


def sum_lanes(b: Scalars, vectors: list[Value], count: int) -> Value:
    """All their lanes, in `count` runs that are each summed by adding neighbours."""
    joined, (add, _) = _joined(b, vectors), add_and_multiply(vectors[0].type)
    while (size := joined.type.size) > count:
        joined = b(add, *(shuffle(b, range(start, size, 2), joined) for start in (0, 1)))
    return joined
