"""Dots with few rows, as when a model decodes. Reading B is most of the work, so it is read once, where it lies.

    ttc.dot %acc rows %rows { a } { b }     =>     if %rows is small, and no mask cuts B:
                                                     for each 8 rows of memory that B lies in, and along them:
                                                       %b = a few vectors of B, converted
                                                       for %m below %rows:  %acc[%m] += A[%m] * %b
                                                   ttc.dot, for the steps that are left

Eight streams are what the hardware prefetches best. If they run along N they are short, and `--group-programs` lets the
neighbouring programs continue them. If they run along K, each lane sums its own part, and the lanes are added at the
end: a dot may add its products in any order. A last step that masks cut short is left to the other lowerings.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.nests import Linearizer, conjuncts, dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block, Value
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.ir.types import PointerType, i1, i32, i64
from tt_opt.passes.cpu import panel_keys
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.dot_fma import instruction_for, multiply_add
from tt_opt.passes.cpu.dot_gathers import pads_with_zeros
from tt_opt.passes.cpu.dot_operands import add_and_multiply, clear_accumulator, widened
from tt_opt.passes.cpu.interiors import assume_interior, mask_parts
from tt_opt.passes.cpu.lanes import Lanes, Vectoriser, shuffle, splat
from tt_opt.passes.cpu.scalars import Body, Int, Scalars, folded, is_number, needed_ops
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.licm import can_speculate
from tt_opt.targets.cpu import CACHE_LINE_BYTES, CpuTarget
from tt_opt.targets.options import Options

STREAMS = 8
_FEW_ROWS, _FEW_ROWS_FOR_SPECIAL_UNITS = 16, 4  # AMX, VNNI and AVX512-BF16 soon make up for packing B.
_CHUNK_DEPTH = 4096  # So much of A is converted at a time.
_STEP, _ROW, _COLUMN = range(3)  # The arguments of an operand.


@register_pass("thin-dots", target="cpu")
def run(module: Module, options: Options) -> None:
    """Multiply few rows with a matrix that is read once and not packed."""
    target = target_of(module, options)
    for dot in module.find(ttc.Dot):
        if markers.NOT_THIN not in dot.attrs and (kernel := _kernel_for(dot, target)):
            _peel(dot, kernel)
    erase_dead_ops(module)


def _streamed_loads(block: Block) -> list[tt.Load]:
    """Those from the caller's memory that move with both the row and the column."""
    sources = dependences(block)
    loads = [op for op in block if isinstance(op, tt.Load) and memory_of(op.ptr) is None]
    return [load for load in loads if sources.get(load.ptr, frozenset()) >= set(block.args[_ROW:])]


def _kernel_for(dot: ttc.Dot, target: CpuTarget) -> "_Kernel | None":
    (m, n, k), block = dot.shape, dot.b.block
    ops = [op for region in dot.regions for op in region.block.without_terminator()]
    if not all(op.traits & ELEMENTWISE or isinstance(op, tt.Load) or not op.operands for op in ops):
        return None
    along_k, along_n = (local_strides(block, index) for index in block.args[_ROW:])
    if not (loads := _streamed_loads(block)):
        return None
    lean = sum((along_k.get(op.ptr, 0) in (0, 1)) - (along_n.get(op.ptr, 0) in (0, 1)) for op in loads)
    kernel = _AlongK(dot, target) if lean > 0 else _AlongN(dot, target)
    # Without a mask, a single product of 16 rows is mostly one tile of many, whose programs share B.
    may_be_thin = dot.rows or m <= kernel.most_rows // (2 if is_number(dot.steps, 1) and not _row_bounds(dot) else 1)
    return kernel if may_be_thin and kernel.fits(n, k) else None


def _peel(dot: ttc.Dot, kernel: "_Kernel") -> None:
    """Do the steps that the kernel can ahead of the dot."""
    b, (m, n, k) = Scalars.ahead_of(dot), dot.shape
    block = dot.a.block
    filled = None if dot.rows else Linearizer(b, block, {block.args[_ROW]: m}).false_from(_row_bounds(dot))
    rows = b.min(dot.rows or b.resize(m if filled is None else filled, i32), m)
    tests = [b.compare("sgt", rows, 0), b.compare("sle", rows, kernel.most_rows), b.compare("sgt", dot.steps, 0)]
    thin, thick = b.branch(b.all(tests), [i32])
    thick.finish([thick.value(0)])
    edge = _edge_steps(thin, dot)
    steps = thin.sub(dot.steps, edge)
    copy = kernel.dot = thin.clone(dot)
    ahead, conditions = Scalars.ahead_of(copy), [thin.compare("sgt", steps, 0)]
    for region, extents, lanes in zip(copy.regions, ((rows, k), (k, n)), (_COLUMN, kernel.lanes_of_b)):
        block, end = region.block, region.block.terminator
        end.set_operand(0, widened(Scalars.ahead_of(end), end.operands[0], kernel.element))
        box = dict(zip(block.args, (ahead.max(ahead.sub(dot.steps, edge), 1), *extents)))
        conditions.append(assume_interior(ahead, block, box, block.args[lanes]))
    inside, outside = thin.branch(thin.all(conditions), [i32])
    if filled is None:
        clear_accumulator(inside, dot, min(m, kernel.most_rows) * n)
        kernel.emit(inside, steps, rows)
    else:
        steps = _beside_rows_of_zeros(inside, dot, kernel, steps, rows)
    outside.finish([outside.value(0)])
    (done,) = thin.finish(inside.finish([inside.value(steps)]))
    copy.erase()
    dot.attrs[markers.NOT_THIN] = UNIT
    dot.remark(f"with up to {kernel.most_rows} rows, B is not packed but read once, along {kernel.direction}")
    if is_number(edge, 0):
        b.when(b.compare("eq", done, 0)).insert(dot.detach())
        return
    dot.steps = b.value(b.sub(dot.steps, done))
    for region in dot.regions:
        step = region.block.args[_STEP]
        users, inner = list(step.users), Scalars(region.block, region.block.first, dot)
        step.replace_uses(inner.value(inner.add(step, done)), users)


def _row_bounds(dot: ttc.Dot) -> list[Value]:
    """The tests, the same in all steps, beyond which the rows of A are loaded as zeros."""
    block, sources = dot.a.block, dependences(dot.a.block)
    load = block.terminator.operands[0].defined_by(tt.Load)
    if not load or not load.mask or not pads_with_zeros(load):
        return []
    parts = [part for part in conjuncts(load.mask) if sources.get(part) == {block.args[_ROW]}]
    return [part for part in parts if all(map(can_speculate, needed_ops(block, [part])))]


def _beside_rows_of_zeros(b: Scalars, dot: ttc.Dot, kernel: "_Kernel", steps: Int, rows: Int) -> Int:
    """The other rows of the result are needed, but get nothing if B is finite. Gives how many steps are done.

    A column of B that is not would show in each row's sums. Then they are dropped, and the dot does everything.
    """
    (m, n, _), (add, multiply) = dot.shape, add_and_multiply(kernel.sum)
    sums, vector = b.alloc(kernel.sum, m * n), kernel.sum.with_shape((min(n, kernel.lanes),))
    kernel.dot.acc, zeros = sums, b.value(0, vector)
    body = b.loop(0, b.mul(b.min(b.round_up(rows, 2), m), n), vector.size)
    body.create(ttc.Store, body.offset(sums, body.args[0]), zeros)
    kernel.emit(b, steps, rows)
    is_finite: Int = True
    if kernel.sum.is_float:
        body = b.loop(0, n, vector.size, [zeros])
        nothing = body(multiply, body(ttc.Load, body.offset(sums, body.args[0]), type=vector), zeros)
        (total,) = body.finish([body(add, body.args[1], nothing)])
        is_finite = b.compare("eq", b(ttc.AnyLane, b(arith.CmpF, total, total, predicate="uno")), False)
    taken = b.when(is_finite)
    clear_accumulator(taken, dot)
    body = taken.loop(0, taken.mul(rows, n), vector.size)
    cell, own = (body.offset(start, body.args[0]) for start in (dot.acc, sums))
    body.create(ttc.Store, cell, body(add, *(body(ttc.Load, place, type=vector) for place in (cell, own))))
    return b.select(is_finite, steps, 0)


def _edge_steps(b: Scalars, dot: ttc.Dot) -> Int:
    """1 if a mask cuts the last step short."""
    if dot.overwrites or is_number(dot.steps, 1):
        return 0
    (_, n, k), tests = dot.shape, []
    for region, extents in zip(dot.regions, ((1, k), (k, n))):
        block, sources = region.block, dependences(region.block)
        linear = Linearizer(b, block, dict(zip(block.args, (1, *extents))), {block.args[_STEP]: b.sub(dot.steps, 1)})
        margins = [linear.margin(part) for part in mask_parts(block) if block.args[_STEP] in sources.get(part, ())]
        tests.append(linear.holds([], list(filter(None, margins))))
    return b.select(b.all(tests), 0, 1)


class _Kernel:
    """It multiplies words: single numbers, or as many small integers as an instruction takes in one lane."""

    direction: str
    lanes_of_b: int

    def __init__(self, dot: ttc.Dot, target: CpuTarget) -> None:
        self.dot, self.sum = dot, dot.types[2]
        self.lanes = target.vector_bytes // self.sum.element_bytes
        plain = target._replace(features=target.features - {"avx512bf16", "avx512vnni", "avxvnni"})
        self.product, self.element, self.group = instruction_for(dot, plain, is_whole=True)
        is_special = instruction_for(dot, target, is_whole=True)[0] != self.product
        self.most_rows = _FEW_ROWS_FOR_SPECIAL_UNITS if is_special else _FEW_ROWS
        self.word = i32 if self.group > 1 else self.sum
        self.words, self.sums = (type.with_shape((self.lanes,)) for type in (self.word, self.sum))
        self.held = target.vector_registers // 4  # So many words along K, of two vectors each, stay in registers.
        block, load = dot.b.block, _streamed_loads(dot.b.block)[0]
        self.stored_bytes = load.result.type.element_bytes
        # An address beyond the tile may only be computed if that takes no load.
        self.may_look_ahead = not any(isinstance(op, tt.Load) for op in needed_ops(block, [load.ptr]))
        self.is_packed = any(local_strides(block, index).get(load.ptr, 0) == 0 for index in block.args[_ROW:])

    def fits(self, n: int, k: int) -> bool:
        raise NotImplementedError

    def emit(self, b: Scalars, steps: Int, rows: Int) -> None:
        raise NotImplementedError

    def elements(self, b: Scalars, operand: Block, index: list[Int], along: int, width: int) -> Value:
        """A vector of an operand, from `index` on."""
        vectors = Vectoriser(b, width, {})
        for argument, start in zip(operand.args, index):
            vectors.lanes[argument] = Lanes(b.value(start), tuple(range(width)) if argument.index == along else ())
        for op in operand.without_terminator():
            vectors.emit(op)
        return vectors.vector(operand.terminator.operands[0])

    def as_words(self, b: Scalars, elements: Value) -> Value:
        if self.group == 1:
            return elements
        cell = b.alloc(self.element, elements.type.size)  # So small a buffer becomes a register.
        b.create(ttc.Store, cell, elements)
        return b(ttc.Load, b.reinterpret(cell, self.word), type=self.words)

    def add_products(
        self, b: Scalars, totals: list[Value], factors: list[Value], held: list[list[Value]]
    ) -> list[Value]:
        """Each vector of sums has its own vector of `held` for each factor."""
        for factor, vectors in zip(factors, held):
            totals = [multiply_add(b, self.product, factor, vector, total) for vector, total in zip(vectors, totals)]
        return totals

    def update(self, b: Scalars, cells: list[Value], factors: list[Value], held: list[list[Value]]) -> None:
        """The same, for sums that are in memory."""
        totals = [b(ttc.Load, cell, type=self.sums) for cell in cells]
        for cell, total in zip(cells, self.add_products(b, totals, factors, held)):
            b.create(ttc.Store, cell, total)

    def kept(self, b: Scalars, size: int, first: Int, count: Int, rows: Int, *more: Value) -> tuple[Value, Scalars]:
        """A buffer for some steps of A, which programs share if they can, and the place for the code that fills it."""
        extents = dict(zip(self.dot.a.block.args, (count, rows, self.dot.shape[2])))
        keys = panel_keys.keys(b, self.dot, self.dot.a, extents, first)
        if keys is None:
            return b.alloc(self.element, size), b
        types = [PointerType(self.element), i1]
        buffer, is_new = b.create(ttc.Panel, [*keys, b.value(rows), *more], size=size, types=types).results
        return buffer, b.when(is_new)

    def address(self, b: Scalars, index: Sequence[Int]) -> Value:
        """Of the weight at an index of B."""
        operand = self.dot.b.block
        return b.inline(operand, dict(zip(operand.args, map(b.value, index))), [_streamed_loads(operand)[0].ptr])[0]

    def row_of_a(self, b: Scalars, step: Int, row: Int, rows: Int, first: Int, width: int) -> Value:
        """Rows go in pairs, and one that is left over is paired with itself."""
        return self.elements(b, self.dot.a.block, [step, b.min(row, b.sub(rows, 1)), first], _COLUMN, width)


def _for_one_or_more(b: Scalars, rows: Int) -> list[tuple[Scalars, Int]]:
    """A single row gets code of its own, whose sums stay in registers."""
    return [(b, rows)] if isinstance(rows, int) else list(zip(b.branch(b.compare("eq", rows, 1)), (1, rows)))


def _pairs_of_rows(b: Scalars, rows: Int, *arrays: tuple[Value, int]) -> Iterator[tuple[Scalars, list[Value]]]:
    """A loop, and for each row of a pair where it starts in each array, whose rows are so many elements apart."""
    type = i64  # Then the addresses need no extension in each iteration.
    loop = b.create(scf.For, b.value(0, type), b.value(b.round_up(b.resize(rows, type), 2), type), b.value(2, type), [])
    body = b.enter(loop.region, [type], scf.Yield)
    for row in (body.args[0], body.add(body.args[0], 1)):
        yield body, [body.offset(start, body.mul(row, pitch)) for start, pitch in arrays]


def _lasting_loop(b: Scalars, end: Int, step: int = 1) -> Body:
    body = b.loop(0, end, step)
    body.op.attrs[markers.MAY_LAST] = UNIT
    return body


class _AlongN(_Kernel):
    direction, lanes_of_b = "N", _COLUMN

    def fits(self, n: int, k: int) -> bool:
        return n >= self.lanes and k >= STREAMS

    def emit(self, b: Scalars, steps: Int, rows: Int) -> None:
        _, n, k = self.dot.shape
        b = _lasting_loop(b, steps)
        step = b.block.args[0]
        b = b.loop(0, k, STREAMS)
        first = b.block.args[0]
        if not is_number(steps, 1) or self.dot.enclosing(scf.For):
            b.create(ttc.Turn, self.address(b, (step, first, 0)), size=n * self.stored_bytes)
        for side, count in _for_one_or_more(b, rows):
            if is_number(count, 1):
                self._one_row(side, step, first)
            else:
                self._rows(side, step, first, count)

    def _each_block(self, b: Scalars, vectors: int) -> tuple[Scalars, list[Int]]:
        n = self.dot.shape[1]
        body = b.loop(0, n, vectors * self.lanes)
        return body, [body.add(body.args[0], offset) for offset in range(0, min(n, vectors * self.lanes), self.lanes)]

    def _one_row(self, b: Scalars, step: Value, first: Value) -> None:
        factors = b.alloc(self.element, STREAMS)
        b.create(ttc.Store, factors, self.row_of_a(b, step, 0, 1, first, STREAMS))
        b, columns = self._each_block(b, 4 if self.is_packed else 8)
        # Bytes take too long to convert for the hardware to look far enough. Rows would share cache sets if not skewed.
        for row in range(STREAMS if self.stored_bytes == 1 and self.may_look_ahead else 0):
            below = self.address(b, (step, b.add(first, STREAMS + row), columns[0]))
            b.create(ttc.Prefetch, b.offset(below, -(row + 1) * CACHE_LINE_BYTES), level=1)
        totals, (add, _) = [b.value(0, self.sums)] * len(columns), add_and_multiply(self.sum)
        for word in range(STREAMS // self.group):
            held = self._words(b, step, b.add(first, word * self.group), columns)
            totals = self.add_products(b, totals, self._splats(b, factors, range(word, word + 1)), [held])
        for cell, total in zip([b.offset(self.dot.acc, column) for column in columns], totals):
            b.create(ttc.Store, cell, b(add, b(ttc.Load, cell, type=self.sums), total))

    def _rows(self, b: Scalars, step: Value, first: Value, rows: Int) -> None:
        factors, fresh = self.kept(b, self.most_rows * STREAMS, step, 1, rows, first)
        each = fresh.loop(0, fresh.round_up(rows, 2))
        part = self.row_of_a(each, step, each.args[0], rows, first, STREAMS)
        each.create(ttc.Store, each.offset(factors, each.mul(each.args[0], STREAMS)), part)
        b, columns = self._each_block(b, 2)
        depth, corner = STREAMS // self.group, b.offset(self.dot.acc, columns[0])
        for words in (range(start, min(start + self.held, depth)) for start in range(0, depth, self.held)):
            held = [self._words(b, step, b.add(first, word * self.group), columns) for word in words]
            for body, (own, sums) in _pairs_of_rows(b, rows, (factors, STREAMS), (corner, self.dot.shape[1])):
                cells = [body.offset(sums, vector * self.lanes) for vector in range(len(columns))]
                self.update(body, cells, self._splats(body, own, words), held)

    def _splats(self, b: Scalars, factors: Value, words: range) -> list[Value]:
        return [splat(b, b.load(b.offset(b.reinterpret(factors, self.word), word)), self.lanes) for word in words]

    def _words(self, b: Scalars, step: Value, first: Int, columns: list[Int]) -> list[Value]:
        """A vector at each of the columns. Neighbours along K share a word, so their rows are interleaved."""
        at_once, vectors = min(self.group, len(columns)), []
        width = at_once * self.lanes
        for column in columns[::at_once]:
            indices = [[step, b.add(first, row), column] for row in range(self.group)]
            rows = _joined(b, [self.elements(b, self.dot.b.block, index, _COLUMN, width) for index in indices])
            for start in range(0, width, self.lanes):
                order = [row * width + start + lane for lane in range(self.lanes) for row in range(self.group)]
                vectors.append(self.as_words(b, shuffle(b, order, rows)))
        return vectors


class _Chunk(NamedTuple):
    """Some steps of A, converted, in the order in which they are read: span by span, and in each row by row."""

    factors: Value
    first: Value
    steps: Int
    span: int


class _AlongK(_Kernel):
    direction, lanes_of_b = "K", _ROW

    def fits(self, n: int, k: int) -> bool:
        return n >= STREAMS and k >= self.lanes * self.group

    def emit(self, b: Scalars, steps: Int, rows: Int) -> None:
        (_, n, k), width = self.dot.shape, self.lanes * self.group
        most = max(_CHUNK_DEPTH // k, 1)
        most = min(most, known) if isinstance(known := folded(steps), int) else most
        span = min(k, self.held * width)
        b = _lasting_loop(b, steps, most)
        first = b.block.args[0]
        count = b.min(b.sub(steps, first), most)
        height = b.select(b.compare("eq", rows, 1), 1, b.round_up(rows, 2))
        factors, fresh = self.kept(b, self.most_rows * most * k, first, count, rows)
        chunk = _Chunk(factors, first, count, span)
        each_row = fresh.loop(0, height)
        each = each_row.loop(0, each_row.mul(count, k), width)
        row, at = each_row.args[0], each.args[0]
        step, depth = each.add(first, each.div(at, k)), each.rem(at, k)
        place = each.dot((each.bit_and(at, -span), row, each.rem(at, span)), (height, span, 1))
        each.create(ttc.Store, each.offset(factors, place), self.row_of_a(each, step, row, rows, depth, width))
        b = b.loop(0, n, STREAMS)
        for side, count in _for_one_or_more(b, rows):
            if is_number(count, 1):
                self._one_row(side, chunk, b.block.args[0])
            else:
                self._rows(side, chunk, b.block.args[0], count)

    def _each_span(self, b: Scalars, chunk: _Chunk, span: int, inits: list[Value]) -> tuple[Body, Body, list[Int], Int]:
        """Two loops; the step and the index along K; and how far into the chunk that is."""
        k = self.dot.shape[2]
        outer = b.loop(0, chunk.steps, 1, inits)
        inner = outer.loop(0, k, span, outer.args[1:])
        at = inner.dot((outer.args[0], inner.args[0]), (k, 1))
        return outer, inner, [inner.add(chunk.first, outer.args[0]), inner.args[0]], at

    def _words(self, b: Scalars, index: list[Int], offset: int, columns: list[Int]) -> list[Value]:
        indices = [[index[0], b.add(index[1], offset), column] for column in columns]
        width = self.lanes * self.group
        return [self.as_words(b, self.elements(b, self.dot.b.block, at, _ROW, width)) for at in indices]

    def _factor(self, b: Scalars, start: Value, offset: Int) -> Value:
        return b(ttc.Load, b.reinterpret(b.offset(start, offset), self.word), type=self.words)

    def _one_row(self, b: Scalars, chunk: _Chunk, column: Value) -> None:
        # What takes long to convert needs registers, and help with prefetching.
        is_slow = self.is_packed or self.stored_bytes == self.group == 1
        streams, span = (STREAMS // 2, chunk.span) if is_slow else (STREAMS, self.lanes * self.group)
        b = b.loop(0, STREAMS, streams)
        column = b.value(b.add(column, b.block.args[0]))
        outer, body, index, at = self._each_span(b, chunk, span, [b.value(0, self.sums)] * streams)
        columns, totals = [body.add(column, stream) for stream in range(streams)], body.args[1:]
        for below in [body.add(own, streams) for own in columns if is_slow and self.may_look_ahead]:
            body.create(ttc.Prefetch, self.address(body, (*index, below)), level=1)
        for offset in range(0, span, self.lanes * self.group):
            factor = self._factor(body, body.offset(chunk.factors, at), offset)
            totals = self.add_products(body, totals, [factor], [self._words(body, index, offset, columns)])
        self._finish(b, 0, column, outer.finish(body.finish(totals)))

    def _rows(self, b: Scalars, chunk: _Chunk, column: Value, rows: Int) -> None:
        height, pitch = b.round_up(rows, 2), STREAMS * self.lanes
        sums = b.alloc(self.sum, self.most_rows * pitch)
        each = b.loop(0, b.mul(height, pitch), self.lanes)
        each.create(ttc.Store, each.offset(sums, each.args[0]), each.value(0, self.sums))
        _, body, index, at = self._each_span(b, chunk, chunk.span, [])
        body = body.loop(0, STREAMS, 2)
        stream, offsets = body.args[0], range(0, chunk.span, self.lanes * self.group)
        pair = [body.add(body.add(column, stream), which) for which in (0, 1)]
        held = [self._words(body, index, offset, pair) for offset in offsets]
        start = body.offset(chunk.factors, body.mul(at, height))
        corner = body.offset(sums, body.mul(stream, self.lanes))
        for inner, (own, cell) in _pairs_of_rows(body, rows, (start, chunk.span), (corner, pitch)):
            factors = [self._factor(inner, own, offset) for offset in offsets]
            self.update(inner, [cell, inner.offset(cell, self.lanes)], factors, held)
        each = b.loop(0, rows)
        start = each.offset(sums, each.mul(each.args[0], pitch))
        totals = [each(ttc.Load, each.offset(start, at), type=self.sums) for at in range(0, pitch, self.lanes)]
        self._finish(each, each.args[0], column, totals)

    def _finish(self, b: Scalars, row: Int, column: Value, vectors: list[Value]) -> None:
        totals, place = sum_lanes(b, vectors, len(vectors)), b.cell(self.dot.acc, [row, column], self.dot.shape[:2])
        add, _ = add_and_multiply(self.sum)
        b.create(ttc.Store, place, b(add, b(ttc.Load, place, type=totals.type), totals))


def _joined(b: Scalars, vectors: list[Value]) -> Value:
    return reduce_in_pairs(lambda low, high: shuffle(b, range(2 * low.type.size), low, high), vectors)


def sum_lanes(b: Scalars, vectors: list[Value], count: int) -> Value:
    """All their lanes, in `count` runs that are each summed by adding neighbours."""
    joined, (add, _) = _joined(b, vectors), add_and_multiply(vectors[0].type)
    while (size := joined.type.size) > count:
        joined = b(add, *(shuffle(b, range(start, size, 2), joined) for start in (0, 1)))
    return joined
