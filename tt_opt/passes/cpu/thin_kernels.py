"""The inner loops of `--thin-dots`.

Each adds floats in one order, for any number of rows, and so does the code for the tiles that it cannot take:

- `AlongN` and `Turned` add a chunk's products one after another, as `--dot-to-fma` does.
- In `AlongK` each lane sums its own share of K, and then the lanes are added in pairs. That would slow down large
  products, so it serves only tiles that never have many rows, and it lowers their edges itself.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tt_opt.analysis.integers.nests import dependences
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.ir.core import Block, Value
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.types import PointerType, bf16, f32, i1, i32, i64
from tt_opt.passes.cpu import dot_operands, panel_keys
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.dot_fma import CHUNK_WORDS, instruction_for, multiply_add
from tt_opt.passes.cpu.dot_operands import Packing, add_and_multiply
from tt_opt.passes.cpu.lanes import Lanes, Vectoriser, joined, shuffle, splat, transposed
from tt_opt.passes.cpu.row_streams import (
    STREAMS,
    address,
    is_packed,
    may_look_ahead,
    needs_prefetching,
    prefetch,
    rolled_loop,
    sum_lanes,
)
from tt_opt.passes.cpu.scalars import Body, Int, Scalars, is_number
from tt_opt.targets.cpu import CACHE_LINE_BYTES, CpuTarget

STEP, ROW, COLUMN = range(3)  # The arguments of an operand.
_SUMS_IN_REGISTERS = 8  # Vectors. So many hide the latency of a multiply-add.
_HEIGHTS = [1, 2, 4]  # Up to so many rows have code of their own, in which their sums stay in registers.


class Chunk(NamedTuple):
    sums: Value  # A buffer that gets the product, row by row.
    first: Int
    steps: Int
    most_steps: int
    rows: Int


class _Rows(NamedTuple):
    start: Value
    pitch: int

    def at(self, b: Scalars, row: Int) -> Value:
        return b.offset(self.start, b.mul(row, self.pitch))


class _Block(NamedTuple):
    """A few words along K of each row of A, to be multiplied with a few vectors of weights for each word."""

    factors: _Rows
    sums: _Rows
    vectors: int
    words: int
    weights: Callable[[Scalars, Int], list[Value]]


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
        self.lanes = target.vector_bytes // self.sum.element_bytes
        self.product, self.element, self.group = instruction_for(dot, target, is_whole=True)
        self.word = i32 if self.group > 1 else self.sum
        self.words, self.sums = (type.with_shape((self.lanes,)) for type in (self.word, self.sum))
        self.held = target.vector_registers // 4  # So many words along K, of two vectors each, stay in registers.
        self.columns = list(range(min(dot.shape[1], self.lanes)))  # Those of the first sums. The others repeat this.
        block, load = dot.b.block, self.load
        self.stored_bytes = load.result.type.element_bytes
        self.is_packed = is_packed(load)
        self.heights = _HEIGHTS[:-1] if self.is_packed else _HEIGHTS  # Unpacking needs registers too.
        if dot.shape[0] > most_rows:  # Such a tile seldom has few rows, and code takes time to compile.
            self.heights = [1]
        self.reads_bf16 = block.terminator.operands[0] is load.result and load.result.type is bf16 and self.sum is f32

    @property
    def load(self) -> tt.Load:
        return streamed_loads(self.dot.b.block)[0]

    def fits(self, n: int, k: int) -> bool:
        raise NotImplementedError

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        raise NotImplementedError

    def factor(self, b: Scalars, row: Value, word: Int) -> Value:
        """What a row of A gives to multiply with."""
        return splat(b, b.load(b.offset(b.reinterpret(row, self.word), word)), self.lanes)

    def lower_rest(self, dot: ttc.Dot) -> None:
        """Where the other passes would add its products in another order."""

    def add_to(self, b: Scalars, cell: Value, total: Value) -> None:
        add, _ = add_and_multiply(self.sum)
        b.create(ttc.Store, cell, total if self.dot.overwrites else b(add, b(ttc.Load, cell, type=total.type), total))

    def padded(self, b: Scalars, rows: Int) -> Int:
        """How many rows are multiplied. The extra ones repeat the last."""
        count = b.round_up(rows, 2)
        for height in reversed(self.heights):
            count = b.select(b.compare("sle", rows, height), height, count)
        return count

    def by_height(self, b: Scalars, rows: Int) -> Iterator[tuple[Scalars, int | None]]:
        """A branch for each of the `heights`, and one for any more rows."""
        most = rows if isinstance(rows, int) else min(self.dot.shape[0], self.most_rows)
        for height in self.heights:
            if most <= height:
                yield b, height
                return
            if not isinstance(rows, int):
                few, b = b.branch(b.compare("sle", rows, height))
                yield few, height
        yield b, None

    def looks_ahead(self, height: int | None) -> bool:
        return needs_prefetching(self.load) if height else may_look_ahead(self.load)

    def weights(self, b: Scalars, index: list[Int], width: int) -> Value:
        return _elements(b, self.dot.b.block, index, self.lanes_of_b, width)

    def even_and_odd(self, b: Scalars, index: list[Int]) -> list[Value]:
        """Two vectors of bf16 weights as f32. In this order they take no shuffles."""
        words = _as_words(b, _elements(b, self.dot.b.block, index, self.lanes_of_b, 2 * self.lanes, self.load.result))
        halves = [b(kind, words, b.value(x, words.type)) for kind, x in ((arith.ShLI, 16), (arith.AndI, -1 << 16))]
        return [b(arith.Bitcast, half, type=self.sums) for half in halves]

    def row_of_a(self, b: Scalars, step: Int, row: Int, rows: Int, first: Int, width: int) -> Value:
        return _elements(b, self.dot.a.block, [step, b.min(row, b.sub(rows, 1)), first], COLUMN, width)

    def kept(self, b: Scalars, size: int, first: Int, count: Int, rows: Int, *more: Int) -> tuple[Value, Scalars]:
        """A buffer for some steps of A, which programs share if they can, and the place for the code that fills it."""
        extents = dict(zip(self.dot.a.block.args, (count, rows, self.dot.shape[2])))
        keys = panel_keys.keys(b, self.dot, self.dot.a, extents, first)
        if keys is None:
            return b.alloc(self.element, size), b
        types = [PointerType(self.element), i1]
        buffer, is_new = b.create(ttc.Panel, [*keys, *map(b.value, (rows, *more))], size=size, types=types).results
        return buffer, b.when(is_new)

    def clear(self, b: Scalars, sums: Value, size: Int) -> None:
        each = b.loop(0, size, self.lanes)
        each.create(ttc.Store, each.offset(sums, each.args[0]), each.value(0, self.sums))

    def add_products(
        self, b: Scalars, totals: list[Value], rows: list[Value], word: Int, weights: list[Value]
    ) -> list[Value]:
        """Of each row's factor with each vector of weights."""
        pairs = [(factor, vector) for factor in [self.factor(b, row, word) for row in rows] for vector in weights]
        return [multiply_add(b, self.product, *pair, total) for pair, total in zip(pairs, totals)]

    def multiply_few(self, b: Scalars, block: _Block, height: int, is_rolled: bool) -> None:
        """The sums stay in registers, and the weights go by."""
        rows = [block.factors.at(b, row) for row in range(height)]
        cells = [cell for row in range(height) for cell in self._cells(b, block, row)]
        totals = [b(ttc.Load, cell, type=self.sums) for cell in cells]
        if is_rolled:
            body = rolled_loop(b, range(block.words), totals)
            word, *totals = body.args
            totals = body.finish(self.add_products(body, totals, rows, word, block.weights(body, word)))
        else:
            for number in range(block.words):
                totals = self.add_products(b, totals, rows, number, block.weights(b, number))
        _store(b, cells, totals)

    def multiply_many(self, b: Scalars, block: _Block, rows: Int) -> None:
        """Converted weights stay in registers, and pairs of rows go by."""
        # With an i64, the addresses need no extension in each iteration.
        bounds = [b.value(bound, i64) for bound in (0, b.round_up(b.resize(rows, i64), 2), 2)]
        for first in range(0, block.words, self.held):
            held = {word: block.weights(b, word) for word in range(first, min(first + self.held, block.words))}
            body = b.enter(b.create(scf.For, *bounds, []).region, [i64], scf.Yield)
            for row in (body.args[0], body.add(body.args[0], 1)):
                cells = self._cells(body, block, row)
                totals = [body(ttc.Load, cell, type=self.sums) for cell in cells]
                for word, weights in held.items():
                    totals = self.add_products(body, totals, [block.factors.at(body, row)], word, weights)
                _store(body, cells, totals)

    def _cells(self, b: Scalars, block: _Block, row: Int) -> list[Value]:
        return [b.offset(block.sums.at(b, row), vector * self.lanes) for vector in range(block.vectors)]


class AlongN(Kernel):
    """The rows of memory are short, and `--group-programs` lets the neighbouring programs continue them."""

    direction, lanes_of_b, depth = "N", COLUMN, CHUNK_WORDS

    def __init__(self, dot: ttc.Dot, target: CpuTarget, most_rows: int) -> None:
        super().__init__(dot, target, most_rows)
        # The sums keep the order in which the weights are the cheapest to unpack.
        self.is_split = self.reads_bf16 and dot.shape[1] > self.lanes
        if self.is_split:
            self.columns = sorted(range(2 * self.lanes), key=lambda column: column % 2)
        elif self.group == 2 and dot.shape[1] > self.lanes:
            self.columns = sorted(range(2 * self.lanes), key=lambda column: column // 4 % 2)

    def fits(self, n: int, k: int) -> bool:
        return n >= self.lanes and k >= STREAMS

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        _, n, k = self.dot.shape
        self.clear(b, chunk.sums, b.mul(self.padded(b, chunk.rows), n))
        b = b.loop(0, b.mul(chunk.steps, k), STREAMS)
        index = [b.add(chunk.first, b.div(b.block.args[0], k)), b.rem(b.block.args[0], k)]
        if not is_number(self.dot.steps, 1) or self.dot.enclosing(scf.For):
            b.create(ttc.Turn, address(b, self.load, *index, 0), size=n * self.stored_bytes)
        for side, height in self.by_height(b, chunk.rows):
            factors = _Rows(self._factors(side, index, chunk.rows, height), STREAMS)
            vectors = min(_SUMS_IN_REGISTERS // (height or _HEIGHTS[-1]), 2 if self.is_packed else 8, n // self.lanes)
            body = rolled_loop(side, range(0, n, vectors * self.lanes))
            sums = _Rows(body.offset(chunk.sums, body.args[0]), n)
            weights = partial(self._words, [*index, body.args[0]], vectors * self.lanes, self.looks_ahead(height))
            block = _Block(factors, sums, vectors, STREAMS // self.group, weights)
            if height:
                self.multiply_few(body, block, height, is_rolled=not self.is_packed)
            else:
                self.multiply_many(body, block, chunk.rows)

    def _factors(self, b: Scalars, index: list[Int], rows: Int, height: int | None) -> Value:
        """A buffer with eight elements of each row of A. A few rows take less time to convert than to look up."""
        step, first = index
        if height:
            factors = b.alloc(self.element, height * STREAMS)
        else:
            factors, fresh = self.kept(b, self.most_rows * STREAMS, step, 1, rows, first)
            b = fresh.loop(0, fresh.round_up(rows, 2))
        for row in range(height) if height else b.block.args:
            part = self.row_of_a(b, step, row, height if height in (1, 2) else rows, first, STREAMS)
            b.create(ttc.Store, b.offset(factors, b.mul(row, STREAMS)), part)
        return factors

    def _words(self, corner: list[Int], width: int, looks_ahead: bool, b: Scalars, word: Int) -> list[Value]:
        """Vectors for `width` columns. Neighbours along K share a word, so their rows are interleaved."""
        step, first, column = corner
        rows = [b.add(b.add(first, b.mul(word, self.group)), row) for row in range(self.group)]
        if looks_ahead and (not self.is_packed or is_number(word, 0)):
            for number, row in enumerate(rows):
                below = address(b, self.load, step, b.add(row, STREAMS), column)
                prefetch(b, b.offset(below, -number * CACHE_LINE_BYTES), word, width)
        vectors, unit = [], len(self.columns)
        for start in [b.add(column, offset) for offset in range(0, width, unit)]:
            if self.is_split:
                vectors += self.even_and_odd(b, [step, rows[0], start])
                continue
            weights = joined(b, [self.weights(b, [step, row, start], unit) for row in rows])
            for place in range(0, unit, self.lanes):
                order = [row * unit + x for x in self.columns[place : place + self.lanes] for row in range(self.group)]
                vectors.append(_as_words(b, shuffle(b, order, weights)))
        return vectors


class _ByColumns(Kernel):
    """The memory runs along K, so a few columns at a time are read from end to end."""

    direction, lanes_of_b = "K", ROW
    span: int  # So much of K is in the body of a loop.
    run = 1  # So many neighbouring words along K fall to one lane.

    def converted(self, b: Scalars, chunk: Chunk) -> Value:
        """The chunk of A, in the order in which it is read: span by span, and in each row by row."""
        k, height, width = self.dot.shape[2], self.padded(b, chunk.rows), self.lanes * self.group * self.run
        factors, b = self.kept(b, self.most_rows * chunk.most_steps * k, chunk.first, chunk.steps, chunk.rows)
        rows = b.loop(0, height)
        each = rows.loop(0, rows.mul(chunk.steps, k), width)
        row, at = rows.args[0], each.args[0]
        part = self.row_of_a(each, each.add(chunk.first, each.div(at, k)), row, chunk.rows, each.rem(at, k), width)
        order = sorted(range(width), key=lambda lane: lane % self.run)
        place = each.dot((each.bit_and(at, -self.span), row, each.rem(at, self.span)), (height, self.span, 1))
        each.create(ttc.Store, each.offset(factors, place), shuffle(each, order, part))
        return factors

    def each_span(
        self, b: Scalars, chunk: Chunk, factors: Value, height: Int, inits: list[Value]
    ) -> tuple[Body, Body, list[Int], _Rows]:
        """Two loops; the step and the index along K; and the factors there."""
        k = self.dot.shape[2]
        outer = b.loop(0, chunk.steps, 1, inits)
        inner = rolled_loop(outer, range(0, k, self.span), outer.args[1:])
        start = inner.offset(factors, inner.mul(inner.dot((outer.args[0], inner.args[0]), (k, 1)), height))
        return outer, inner, [inner.add(chunk.first, outer.args[0]), inner.args[0]], _Rows(start, self.span)


class Turned(_ByColumns):
    """Squares of weights are transposed in registers."""

    depth = CHUNK_WORDS

    def __init__(self, dot: ttc.Dot, target: CpuTarget, most_rows: int) -> None:
        super().__init__(dot, target, _HEIGHTS[-1])  # For more, packing is as fast.
        self.span, self.heights = self.lanes, [1, self.most_rows]

    def fits(self, n: int, k: int) -> bool:
        return min(n, k) >= self.lanes

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        factors, n = self.converted(b, chunk), self.dot.shape[1]
        bands = b.loop(0, n, self.lanes)
        sums = _Rows(bands.offset(chunk.sums, bands.args[0]), n)
        for side, height in self.by_height(bands, chunk.rows):
            assert height is not None
            outer, body, index, own = self.each_span(side, chunk, factors, height, [side.value(0, self.sums)] * height)
            square = [self.weights(body, [*index, body.add(bands.args[0], x)], self.lanes) for x in range(self.lanes)]
            rows, totals = [own.at(body, row) for row in range(height)], body.args[1:]
            for word, weights in enumerate(transposed(body, square)):
                totals = self.add_products(body, totals, rows, word, [weights])
            _store(side, [sums.at(side, row) for row in range(height)], outer.finish(body.finish(totals)))


class AlongK(_ByColumns):
    depth = 4096

    def __init__(self, dot: ttc.Dot, target: CpuTarget, most_rows: int) -> None:
        super().__init__(dot, target, most_rows)
        self.width = self.lanes * self.group  # The elements in a vector of words.
        self.run = 2 if self.reads_bf16 and dot.shape[2] > self.width else 1
        self.span = min(dot.shape[2], 8 * self.width)

    def fits(self, n: int, k: int) -> bool:
        return n >= STREAMS and k >= self.width

    def factor(self, b: Scalars, row: Value, word: Int) -> Value:
        return b(ttc.Load, b.offset(b.reinterpret(row, self.word), b.mul(word, self.lanes)), type=self.words)

    def sum_chunk(self, b: Scalars, chunk: Chunk) -> None:
        factors = self.converted(b, chunk)
        bands = b.loop(0, self.dot.shape[1], STREAMS)
        for side, height in self.by_height(bands, chunk.rows):
            if height and height < _HEIGHTS[-1]:
                self._in_registers(side, chunk, factors, bands.args[0], height)
            else:
                self._in_memory(side, chunk, factors, bands.args[0], height)

    def _words(self, index: list[Int], columns: list[Int], distance: int, b: Scalars, word: Int) -> list[Value]:
        """A vector of each column. Those that are `distance` further on are read next."""
        assert isinstance(word, int)
        step, first = index[0], b.add(index[1], (word - word % self.run) * self.width)
        if (
            distance
            and word * self.width % (self.span if self.is_packed else CACHE_LINE_BYTES // self.stored_bytes) == 0
        ):
            for number, column in enumerate(columns):
                prefetch(b, address(b, self.load, step, first, b.add(column, distance)), number, 1)
        if self.run == 2:
            return [self.even_and_odd(b, [step, first, column])[word % 2] for column in columns]
        return [_as_words(b, self.weights(b, [step, first, column], self.width)) for column in columns]

    def _in_registers(self, b: Scalars, chunk: Chunk, factors: Value, column: Value, height: int) -> None:
        # What takes long to convert needs registers for that.
        is_slow = self.is_packed or self.stored_bytes == self.group == 1
        streams = min(_SUMS_IN_REGISTERS // height, STREAMS // 2 if is_slow else STREAMS)
        b = b.loop(0, STREAMS, streams)
        column, zeros = b.value(b.add(column, b.block.args[0])), [b.value(0, self.sums)] * (streams * height)
        outer, body, index, own = self.each_span(b, chunk, factors, height, zeros)
        columns, totals = [body.add(column, stream) for stream in range(streams)], body.args[1:]
        for word in range(self.span // self.width):
            weights = self._words(index, columns, streams if self.looks_ahead(height) else 0, body, word)
            totals = self.add_products(body, totals, [own.at(body, row) for row in range(height)], word, weights)
        totals = outer.finish(body.finish(totals))
        for row in range(height):
            self._finish(b, chunk, row, column, totals[row * streams : (row + 1) * streams])

    def _in_memory(self, b: Scalars, chunk: Chunk, factors: Value, column: Value, height: int | None) -> None:
        """Two columns at a time take a span, so that its factors stay in the first cache."""
        rows, pitch = height or b.round_up(chunk.rows, 2), STREAMS * self.lanes
        sums = b.alloc(self.sum, self.most_rows * pitch)
        self.clear(b, sums, b.mul(rows, pitch))
        _, body, index, own = self.each_span(b, chunk, factors, rows, [])
        body = body.loop(0, STREAMS, 2)
        pair = [body.add(body.add(column, body.args[0]), which) for which in (0, 1)]
        corner = _Rows(body.offset(sums, body.mul(body.args[0], self.lanes)), pitch)
        weights = partial(self._words, index, pair, STREAMS if self.looks_ahead(height) else 0)
        block = _Block(own, corner, 2, self.span // self.width, weights)
        if height:
            self.multiply_few(body, block, height, is_rolled=False)
        else:
            self.multiply_many(body, block, rows)
        each = b.loop(0, chunk.rows)
        start = each.offset(sums, each.mul(each.args[0], pitch))
        totals = [each(ttc.Load, each.offset(start, at), type=self.sums) for at in range(0, pitch, self.lanes)]
        self._finish(each, chunk, each.args[0], column, totals)

    def _finish(self, b: Scalars, chunk: Chunk, row: Int, column: Value, vectors: list[Value]) -> None:
        b.create(ttc.Store, b.cell(chunk.sums, [row, column], self.dot.shape[:2]), sum_lanes(b, vectors))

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


def _elements(
    b: Scalars, operand: Block, index: list[Int], along: int, width: int, value: Value | None = None
) -> Value:
    """A vector of an operand, or of a `value` that goes into it, from `index` on."""
    vectors = Vectoriser(b, width, {})
    for argument, start in zip(operand.args, index):
        vectors.lanes[argument] = Lanes(b.value(start), tuple(range(width)) if argument.index == along else ())
    for op in operand.without_terminator():
        vectors.emit(op)
    return vectors.vector(value or operand.terminator.operands[0])


def _as_words(b: Scalars, elements: Value) -> Value:
    type = elements.type
    if type.element.bits >= 32:
        return elements
    cell = b.alloc(type.element, type.size)  # So small a buffer becomes a register.
    b.create(ttc.Store, cell, elements)
    return b(ttc.Load, b.reinterpret(cell, i32), type=i32.with_shape((type.size * type.element.bits // 32,)))


def _store(b: Scalars, cells: list[Value], vectors: list[Value]) -> None:
    for cell, vector in zip(cells, vectors):
        b.create(ttc.Store, cell, vector)
