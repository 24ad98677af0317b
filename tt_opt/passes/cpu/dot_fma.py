"""Dots on vector multiply-adds: a block of the result stays in registers while a chunk of K goes by.

    ttc.dot %acc { a } { b }     =>     for each chunk of K:  pack A and B
                                          for each register block:
                                            %sums = 0
                                            for %k:  %sums[i, j] = math.fma splat(A[i, %k]), B[%k, j], %sums[i, j]
                                            ttc.store %acc, ttc.load %acc + %sums

A dot may add its products in any order, and need not round them first. Two instructions differ from it and are
corrected: VNNI takes an unsigned A, so 128 is added to A and its share subtracted from the sums; AVX512-BF16 flushes
subnormal numbers, so sums that may meet one take another path (see dot_subnormals.py).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tt_opt.analysis.cpu_target import target_of
from tt_opt.dialects import arith, math, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import Type, bf16, f32, i8, i16, i32, i64, pointee
from tt_opt.passes.cpu import dot_operands
from tt_opt.passes.cpu.dot_edges import claim_destinations, claim_zeros
from tt_opt.passes.cpu.dot_operands import Chunk, Packing
from tt_opt.passes.cpu.lanes import splat
from tt_opt.passes.cpu.scalars import Int, Scalars, folded
from tt_opt.passes.registry import register_pass
from tt_opt.targets.cpu import CACHE_LINE_BYTES, CpuTarget
from tt_opt.targets.options import Options

# Long chunks let the hardware prefetch the rows of A. With few rows, reading B is most of the work: a chunk of it
# should stay in the cache, and be short enough for the next one to be prefetched, though their rows share cache sets.
CHUNK_WORDS, _SKINNY_CHUNK_WORDS, _PREFETCHED_WORDS = 1024, 128, 32
_SKINNY_ROWS = 16
_FEW_SUMS = 12  # The loop of a larger block is long enough without unrolling.
_RESIDENT_WORDS = 1 << 16
_SHORT_ROW_WORDS = 768  # Longer rows of A are left to the hardware: fetched early, they would evict those in use.
_IN_WORDS = (*ttc.PRODUCTS, "pairs")
_BIAS_WORD = 0x80808080


class _Plan(NamedTuple):
    product: str  # A kind of ttc.dot_lanes, or else "fma", "mul", or "pairs" for bf16 widened to f32.
    vector: Type
    vectors: int  # In a row of the register block.
    rows: int


@register_pass("dot-to-fma", target="cpu", aliases=("triton-cpu-convert-dot-to-fma",))
def run(module: Module, options: Options) -> None:
    """Multiply in register blocks, with FMA, BF16, VNNI or NEON dot instructions."""
    target = target_of(module, options)
    for dot in module.find(ttc.Dot):
        (m, n, _), acc = dot.shape, dot.types[2]
        lanes = min(n, target.vector_bytes // acc.element_bytes)
        if lanes < 2:
            dot.remark("a result with one column leaves nothing to put in vector lanes")
            continue
        product, element, group = instruction_for(dot, target, is_whole=lanes == target.lanes)
        vectors = min(n // lanes, target.vector_registers // 8)
        rows = min(m, 8, (target.vector_registers - 2) // vectors - 1)
        plan, columns = _Plan(product, acc.with_shape((lanes,)), vectors, rows), vectors * lanes
        is_skinny = m <= _SKINNY_ROWS and n > m and not _follows_thin_kernel(dot)
        looks_ahead = is_skinny and dot_operands.streams_rows_of_b(dot)
        words = _SKINNY_CHUNK_WORDS if is_skinny else CHUNK_WORDS
        depth = group * (_PREFETCHED_WORDS if looks_ahead else words)
        packing = Packing(element, columns, depth, group, is_biased=product == "u8i8", looks_ahead=looks_ahead)
        packing = packing._replace(alignment=4) if group > 1 else packing._replace(takes_addresses=not looks_ahead)
        # In the inner loop of a wider block, or of other instructions, there is no room for more prefetches.
        has_room = product == "fma" and rows * vectors <= _FEW_SUMS and columns * acc.element_bytes == CACHE_LINE_BYTES
        packing = packing._replace(looks_beyond=has_room and m > _SKINNY_ROWS)
        dot.remark(f"multiplied as {element} in register blocks of {rows} x {columns}")
        if isinstance(steps := folded(dot.steps), int) and 0 < steps * dot.shape[2] <= depth:
            claim_zeros(dot)
        for_subnormals = widening_kernel(dot, columns) if product == "bf16" else None
        dot_operands.lower(dot, packing, partial(_multiply, dot, plan, claim_destinations(dot)), for_subnormals)
    erase_dead_ops(module)


def _follows_thin_kernel(dot: ttc.Dot) -> bool:
    """Then the sums must round as they do there: chunks of `CHUNK_WORDS`, and one multiply-add for each product."""
    return markers.NOT_THIN in dot.attrs and dot.types[2].is_float


def widening_kernel(dot: ttc.Dot, columns: int) -> dot_operands.Kernel:
    """Multiplies in f32 what was packed for AMX or AVX512-BF16, in panels of so many columns."""
    return partial(_multiply, dot, _Plan("pairs", f32.with_shape((columns,)), 1, min(dot.shape[0], 4)), [])


def instruction_for(dot: ttc.Dot, target: CpuTarget, is_whole: bool) -> tuple[str, Type, int]:
    """The instruction, the type that it reads, and how many of those go into one lane."""
    (a, b, acc), k = dot.types, dot.shape[2]
    if is_whole and k >= 4:
        are_bf16 = acc is f32 and all(x is bf16 or x.bits == 8 for x in (a, b))
        if are_bf16 and target.has("avx512bf16") and not _follows_thin_kernel(dot):
            return "bf16", bf16, 2
        if acc is i32 and a is b is i8:
            if target.has("avx512vnni") or (target.has("avxvnni") and target.vector_bytes == 32):
                return "u8i8", i8, 4
            if target.has("dotprod"):
                return "i8", i8, 4
            if target.is_x86:
                return "i16", i16, 2
    return "fma" if acc.is_float and target.has_fma else "mul", acc, 1


def _row_blocks(m: int, rows: int) -> list[tuple[int, int, int]]:
    """The first row, the end and the height of runs of blocks. What is left over still has four rows to work on."""
    end = m // rows * rows
    while (m - end) % min(m, 4):
        end -= rows
    return [run for run in ((0, end, rows), (end, m, min(m, 4))) if run[0] < run[1]]


def _multiply(dot: ttc.Dot, plan: _Plan, destinations: list[Value], b: Scalars, chunk: Chunk) -> None:
    (m, n, k), columns = dot.shape, plan.vector.size * plan.vectors
    group = 4 // pointee(chunk.a.type).element_bytes if plan.product in _IN_WORDS else 1
    a, stride = (
        (b.reinterpret(chunk.a, i32), _exactly(b, chunk.a_stride, group)) if group > 1 else (chunk.a, chunk.a_stride)
    )
    panels = b.div(b.add(dot.columns or n, columns - 1), columns)
    zeros, (add, _) = [b.value(0, plan.vector)] * plan.vectors, dot_operands.add_and_multiply(plan.vector)

    # If all panels fit the second-level cache, a few rows of A can stay in the first, and are fetched only once.
    words = chunk.panel_size // columns
    goes_by_rows = n * words <= _RESIDENT_WORDS and m > _SKINNY_ROWS and plan.product != "u8i8"
    is_spread = goes_by_rows and chunk.upcoming is not None and chunk.gathered_steps is None
    fetches_rows = is_spread and words <= _SHORT_ROW_WORDS and n >= 4 * columns

    # Prefetches want a longer loop. The other instructions need spare registers, and would spill in one.
    steps_of_fma = dot_operands.UNROLLED_WORDS if is_spread else 4
    unrolled = min(k // group, steps_of_fma if plan.product == "fma" else 2)

    def block_of(b: Scalars, number: Int) -> _Block:
        return _Block(plan, b.offset(chunk.b, b.mul(number, chunk.panel_size)), b.div(chunk.depth, group), unrolled)

    def multiply_block(b: Scalars, row: Int, rows: int, number: Int, excess: list[Value] | None) -> None:
        block = block_of(b, number)
        corner = b.offset(chunk.sums, b.dot((row, number), (n, columns)))
        cells = [b.offset(corner, i * n + j * plan.vector.size) for i in range(rows) for j in range(plan.vectors)]
        for i in range(0 if is_spread else rows):
            _fetch_destinations(b, destinations, b.add(row, i), b.mul(number, columns), columns)
        sums = zeros * rows
        if excess:
            sums = [b(arith.SubI, total, part) for total, part in zip(sums, excess * rows)]
        if chunk.gathered_steps is None:
            start = b.offset(a, b.mul(b.resize(row, i64), stride))
            fetches = [partial(_fetch, chunk, _Part(row, rows, m, b.mul(number, columns), columns, group))]
            if is_spread:  # All at once, they would hold up the loads of the operands.
                pairs = zip(*(_places(b, destinations, b.add(row, i), b.mul(number, columns)) for i in range(2)))
                fetches += [partial(_fetch_column, first, second, rows, words) for first, second in pairs]
            if fetches_rows:  # Those of the next block, of which each panel takes a few.
                share = -(-rows * columns // n)
                ahead = [b.add(b.min(b.add(b.mul(number, share), i), rows - 1), rows) for i in range(share)]
                fetches += [partial(_fetch_row, b.offset(start, b.mul(b.resize(i, i64), stride))) for i in ahead]
            sums = block.sum(b, [b.offset(start, b.mul(stride, i)) for i in range(rows)], sums, fetches)
        else:
            each = b.loop(0, chunk.gathered_steps, 1, sums)
            step, *sums = each.args
            entries = each.offset(a, each.dot((step, row), (m, 1)))
            part = block._replace(panel=each.offset(block.panel, each.mul(step, k * columns)), depth=k)
            sums = each.finish(part.sum(each, [each.load(each.offset(entries, i)) for i in range(rows)], sums))
        for cell, total in zip(cells, sums):
            b.create(ttc.Store, cell, total if dot.overwrites else b(add, b(ttc.Load, cell, type=plan.vector), total))

    def each_row_block(b: Scalars) -> Iterator[tuple[Scalars, Int, int]]:
        for first, end, rows in _row_blocks(m, plan.rows):
            if dot.rows or end - first > rows:
                body = b.loop(first, b.min(end, dot.rows or end), rows)
                yield body, body.args[0], rows
            else:
                yield b, first, rows

    if goes_by_rows:
        for outer, row, rows in each_row_block(b):
            body = outer.loop(0, panels)
            multiply_block(body, row, rows, body.args[0], None)
        return
    body = b.loop(0, panels)
    # The instruction takes an unsigned A. What the bias adds is the same in every row.
    excess = block_of(body, body.args[0]).sum(body, [None], zeros) if plan.product == "u8i8" else None
    for inner, row, rows in each_row_block(body):
        multiply_block(inner, row, rows, body.args[0], excess)


class _Part(NamedTuple):
    """A register block's place in the result."""

    row: Int
    rows: int
    all_rows: int
    column: Int
    columns: int
    group: int


def _fetch(chunk: Chunk, part: _Part, b: Scalars, k: Int, steps: int) -> None:
    """Prefetch this panel's share of what is packed next, spread evenly over the steps of all its register blocks."""
    if chunk.upcoming:
        (start, stride, is_turned), (row, rows, m, column, columns, group) = chunk.upcoming, part
        first = b.div(b.dot((row, k), (chunk.depth, group * rows)), m)
        for line in range(-(-steps * group * rows // m)):
            across, along = b.add(first, line), column
            if is_turned:  # The same squares of the panel, each column by column.
                across, along = b.add(column, b.rem(across, columns)), b.bit_and(across, -columns)
            source = b.offset(b.offset(start, along), b.mul(b.resize(across, i64), stride))
            for offset in range(0, columns, CACHE_LINE_BYTES // pointee(start.type).element_bytes):
                b.create(ttc.Prefetch, b.offset(source, offset), level=2)


def _fetch_row(row: Value, b: Scalars, k: Int, steps: int) -> None:
    b.create(ttc.Prefetch, b.offset(row, k), level=2)


def _fetch_column(first: Value, second: Value, rows: int, depth: int, b: Scalars, k: Int, steps: int) -> None:
    """One row after the other as `k` goes to `depth`. The first two tell where the rest probably are."""
    pitch = b.sub(*(b.emit(tt.PtrToInt, pointer, type=i64) for pointer in (second, first)))
    row = b.resize(b.quotient(b.mul(k, rows), depth), i64)
    b.create(ttc.Prefetch, b.offset(b.reinterpret(first, i8), b.mul(row, pitch)), level=2)


def _places(b: Scalars, pointers: list[Value], row: Int, column: Int) -> list[Value]:
    """The addresses, which are values of one nest, at these indices."""
    return [b.inline(x.block, dict(zip(x.block.args, (b.value(row), b.value(column)))), [x])[0] for x in pointers]


def _fetch_destinations(b: Scalars, pointers: list[Value], row: Int, column: Int, columns: int) -> None:
    for start in _places(b, pointers, row, column):
        for offset in range(0, columns, CACHE_LINE_BYTES // pointee(start.type).element_bytes):
            b.create(ttc.Prefetch, b.offset(start, offset), level=2)


def _exactly(b: Scalars, stride: Int, divisor: int) -> Int:
    return stride // divisor if isinstance(stride, int) else b(arith.DivSI, stride, b.value(divisor, i64))


class _Block(NamedTuple):
    plan: _Plan
    panel: Value
    depth: Int
    unrolled: int  # It divides the depth.

    def sum(
        self, b: Scalars, rows: list[Value | None], sums: list[Value], fetches: Sequence[Callable[..., None]] = ()
    ) -> list[Value]:
        """Add the products of `rows` with the panel. None stands for a row that holds only the bias."""
        plan, lanes = self.plan, self.plan.vector.size
        unrolled = self.unrolled if len(sums) <= _FEW_SUMS else 1
        body = b.loop(0, self.depth, unrolled, sums)
        k, *sums = body.args
        for fetch in fetches:
            fetch(body, k, unrolled)
        start = body.offset(self.panel, body.mul(k, plan.vectors * lanes))
        rows = [row and body.offset(row, k) for row in rows]
        word = plan.vector.with_element(i32) if plan.product in _IN_WORDS else plan.vector
        for step in range(unrolled):
            places = [body.offset(start, (step * plan.vectors + j) * lanes) for j in range(plan.vectors)]
            columns, totals, sums = [body(ttc.Load, place, type=word) for place in places], iter(sums), []
            for row in rows:
                factor = splat(body, body.load(body.offset(row, step)) if row else body.value(_BIAS_WORD), lanes)
                sums += [multiply_add(body, plan.product, factor, column, next(totals)) for column in columns]
        return body.finish(sums)


def multiply_add(b: Scalars, product: str, x: Value, y: Value, total: Value) -> Value:
    if product == "fma":
        return b(math.Fma, x, y, total)
    if product == "pairs":
        for kind, amount in ((arith.ShLI, 16), (arith.AndI, -1 << 16)):
            halves = (b.emit(kind, word, b.value(amount, word.type)) for word in (x, y))
            factors = [b.emit(arith.Bitcast, half, type=total.type) for half in halves]
            total = b(arith.AddF, total, b(arith.MulF, *factors))
        return total
    if product != "mul":
        return b(ttc.DotLanes, total, x, y, kind=product)
    add, multiply = dot_operands.add_and_multiply(total.type)
    return b(add, total, b(multiply, x, y))
