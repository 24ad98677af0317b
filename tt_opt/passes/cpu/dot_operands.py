"""What all lowerings of `ttc.dot` share: cutting K into chunks, and getting each chunk's operands into memory.

A is read where it lies if it can be, and else copied to dense rows. B is packed into panels of a few columns. Masks,
casts and transpositions happen on the way. A thread keeps what it has packed, for the other programs of the launch.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tt_opt.analysis.integers.nests import Linearizer, conjuncts, dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import arith, tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import IntType, PointerType, Type, i32, i64
from tt_opt.passes.cpu import buffers, panel_keys
from tt_opt.passes.cpu.dot_gathers import gathers_rows, pads_with_zeros, row_addresses
from tt_opt.passes.cpu.dot_prefetch import Upcoming, axis_of_b, later_chunk, later_chunk_or_program
from tt_opt.passes.cpu.dot_subnormals import (
    MIN_FP8_EXPONENT,
    least_of_columns,
    least_of_rows,
    min_exponent,
    stays_normal,
    take_where_flushed,
)
from tt_opt.passes.cpu.interiors import mask_parts
from tt_opt.passes.cpu.scalars import Int, Scalars, folded, is_number, needed_ops
from tt_opt.targets.cpu import CACHE_LINE_BYTES

UNROLLED_WORDS = 8  # A chunk that is cut short still holds a multiple of so many groups.
_ROWS_AT_ONCE = 8  # Of a large B: so many wait for memory together, and each panel is written in runs.


class Packing(NamedTuple):
    element: Type  # Of both operands, as the kernel reads them.
    columns: int  # In a panel of B.
    depth: int  # The part of K that a chunk aims for.
    group: int = 1  # So many neighbours along K share a 32-bit word of B.
    depth_multiple: int = 1  # Chunks are padded with zeros to a multiple of this.
    alignment: int = 1  # In bytes, of the rows of an A that is read in place.
    is_biased: bool = False  # A has 128 added.
    looks_ahead: bool = False  # The kernel prefetches the next chunk of B, for which `streams_rows_of_b` must hold.
    looks_beyond: bool = False  # It prefetches the B that is packed next, be that in the next program.
    has_dense_rows: bool = False  # The rows of A must follow each other, at a stride that fits an i32.
    takes_addresses: bool = False  # The kernel can find the rows of A in a table (see dot_gathers.py).


class Chunk(NamedTuple):
    sums: Value  # What its product is added to.
    a: Value
    a_stride: Int  # An i64, in elements.
    b: Value  # To words, if elements are grouped.
    panel_size: int
    depth: Int
    upcoming: Upcoming | None
    gathered_steps: Int | None = None  # If `a` is a table of addresses: for how many steps.


Kernel = Callable[[Scalars, Chunk], None]


def lower(dot: ttc.Dot, packing: Packing, kernel: Kernel, for_subnormals: Kernel | None = None) -> None:
    """Replace the dot by a loop that calls `kernel` to add each chunk's product to the accumulator.

    A kernel that flushes subnormal numbers names another for the sums that may have any.
    """
    b, k = Scalars.ahead_of(dot), dot.shape[2]
    steps, max_steps = folded(dot.steps), max(packing.depth // k, 1)
    first: Int = 0
    if isinstance(steps, int) and 0 < steps <= max_steps:
        count: Int = steps
        max_steps = steps
    else:
        # --thin-dots subtracts the steps that it has done. The buffers need no room for more than there were.
        if (rest := dot.steps.defined_by(arith.SubI)) and isinstance(most := folded(rest.lhs), int):
            max_steps = min(max_steps, max(most, 1))
        edge = edge_steps(b, dot)
        whole = b.sub(b.max(steps, 0), edge)
        b = b.loop(0, b.add(b.div(b.add(whole, max_steps - 1), max_steps), edge))
        b.op.attrs[markers.MAY_LAST] = UNIT
        first = b.min(b.mul(b.block.args[0], max_steps), whole)
        count = b.max(b.min(b.sub(whole, first), max_steps), 1)
    operands = _Operands(
        dot, packing, first, count, -(-max_steps * k // packing.depth_multiple) * packing.depth_multiple
    )
    load = _plain_load(dot, packing)
    is_gathered = packing.takes_addresses and load and gathers_rows(dot, load)
    a, a_stride = (
        (row_addresses(b, dot, load, first, count, max_steps), 0) if load and is_gathered else operands.rows(b)
    )
    depth = b.round_up(b.mul(count, k), packing.depth_multiple if k % packing.depth_multiple else 1)
    if not is_number(steps, 1):
        depth = _without_padding(b, dot, packing, first, count) or depth
    panels, upcoming = operands.panels(b)
    chunk = Chunk(dot.acc, a, a_stride, panels, operands.panel_size, depth, upcoming)
    chunk = chunk._replace(gathered_steps=count) if is_gathered else chunk
    if for_subnormals and not is_number(is_normal := stays_normal(b, dot, *operands.min_exponents(b, chunk)), 1):
        _with_subnormals(b, operands, chunk, b.compare("eq", is_normal, False), kernel, for_subnormals)
    else:
        kernel(b, chunk)
    if axis_of_b(dot):
        panel_keys.function_of(dot).attrs[markers.BANDED] = UNIT
    dot.erase()


def _with_subnormals(
    b: Scalars, operands: "_Operands", chunk: Chunk, is_needed: Int, kernel: Kernel, exact_kernel: Kernel
) -> None:
    """Both kernels run, since they round differently: one tiny number must not change the bits of other rows."""
    dot, (m, n, k) = operands.dot, operands.dot.shape
    before, exact = (b.alloc(dot.types[2], m * n) for _ in range(2))
    rarely = b.when(is_needed)
    body = rarely.nest([m * n], independent=True, cold=True)
    start = body.value(0, dot.types[2]) if dot.overwrites else body.load(body.offset(dot.acc, body.args[0]))
    for copy in (before, exact):
        body.store(body.offset(copy, body.args[0]), start)
    exact_kernel(rarely, chunk._replace(sums=exact, upcoming=None))
    kernel(b, chunk)
    rarely = b.when(is_needed)
    depth = rarely.mul(operands.count, k)
    rows = least_of_rows(rarely, chunk.a, m, chunk.a_stride, operands.count, k)
    columns = least_of_columns(rarely, chunk.b, n, operands.packing.columns, chunk.panel_size, depth)
    take_where_flushed(rarely, dot, rows, columns, before, exact)


def streams_rows_of_b(dot: ttc.Dot) -> bool:
    """Whether B comes, step after step, from one load of contiguous rows."""
    block = dot.b.block
    loads = [op for op in block if not op.traits & PURE]
    if len(loads) != 1 or not isinstance(load := loads[0], tt.Load) or is_number(dot.steps, 1):
        return False
    return buffers.memory_of(load.ptr) is None and local_strides(block, block.args[2]).get(load.ptr) == 1


def _plain_load(dot: ttc.Dot, packing: Packing) -> tt.Load | None:
    """The load that gives A, if its elements need no change."""
    load = dot.a.block.terminator.operands[0].defined_by(tt.Load)
    return load if load and load.result.type is packing.element and not packing.is_biased else None


def edge_steps(b: Scalars, dot: ttc.Dot) -> Int:
    """1 if a mask cuts the last step short, which then gets a chunk of its own: so the others need no masks.

    Chunks decide the order of a sum, so they must not depend on any one row or column.
    """
    if is_number(dot.steps, 1):
        return 0
    tests = [
        is_last_step_whole(b, x.block, position, dot.shape[2], dot.steps) for x, position in ((dot.a, 2), (dot.b, 1))
    ]
    return b.select(b.all(tests), 0, b.select(b.compare("sgt", dot.steps, 1), 1, 0))


def is_last_step_whole(b: Scalars, block: Block, position: int, extent: int, steps: Int) -> Int:
    """By the masks that depend on the step, which is the first argument, and else only on the one at `position`."""
    step, depth, sources = block.args[0], block.args[position], dependences(block)
    parts = [part for part in mask_parts(block) if sources.get(part, frozenset()) - {depth} == {step}]
    parts = [part for part in parts if all(op.traits & PURE for op in needed_ops(block, [part]))]
    linear = Linearizer(b, block, {step: 1, depth: extent}, {step: b.sub(steps, 1)})
    return linear.holds([], list(filter(None, map(linear.margin, parts))))


def _without_padding(b: Scalars, dot: ttc.Dot, packing: Packing, first: Int, count: Int) -> Int | None:
    """The depth of a chunk, less the end of its last step where masks make both operands zero."""
    k, multiple = dot.shape[2], max(packing.depth_multiple, UNROLLED_WORDS * packing.group)
    if k <= multiple:
        return None
    before = b.sub(count, 1)
    ends = [_zeros_from(b, region, position, b.add(first, before), k) for region, position in ((dot.a, 2), (dot.b, 1))]
    if ends[0] is None or ends[1] is None:
        return None
    return b.add(b.mul(before, k), b.round_up(b.max(b.resize(b.max(ends[0], ends[1]), i32), 1), multiple))


def _zeros_from(b: Scalars, region: Region, position: int, step: Int, extent: int) -> Int | None:
    """From where on, along the index at `position`, one step's operand is loaded as zero."""
    block, index = region.block, region.block.args[position]
    load = block.terminator.operands[0].defined_by(tt.Load)
    if not load or not load.mask or not pads_with_zeros(load):
        return None
    sources = dependences(block)
    parts = [part for part in conjuncts(load.mask) if sources.get(part, frozenset()) - {block.args[0]} == {index}]
    parts = [part for part in parts if all(op.traits & PURE for op in needed_ops(block, [part]))]
    return Linearizer(b, block, {index: extent}, fixed={block.args[0]: b.value(step)}).false_from(parts)


def clear_accumulator(b: Scalars, dot: ttc.Dot, size: int = 0) -> None:
    """For a kernel that can only add. `size` limits it to the first elements."""
    if dot.overwrites:
        body = b.nest([size or dot.shape[0] * dot.shape[1]])
        body.store(body.offset(dot.acc, body.args[0]), body.value(0, dot.types[2]))


def add_and_multiply(sums: Type) -> tuple[type[Op], type[Op]]:
    return (arith.AddF, arith.MulF) if sums.element.is_float else (arith.AddI, arith.MulI)


def widened(b: Scalars, value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    if isinstance(cast := value.op, arith.SIToFP | arith.UIToFP) and cast.src.type.bits <= 8 < value.type.bits:
        return b.emit(cast.__class__, cast.src, type=type)  # Every byte is exact as an f16 or a bf16.
    if type.is_int:
        return b.emit(arith.ExtUI if value.type.bits == 1 else arith.ExtSI, value, type=type)
    return b.emit(tt.FpToFp if value.type.bits == 8 else arith.ExtF, value, type=type)


class _Operands:
    def __init__(self, dot: ttc.Dot, packing: Packing, first: Int, count: Int, capacity: int) -> None:
        self.dot, self.packing, self.first, self.count, self.capacity = dot, packing, first, count, capacity
        self.word = i32 if packing.group > 1 else packing.element
        self.panel_size = capacity // packing.group * packing.columns
        self.is_turned = _runs_along_k(dot.b) and min(dot.shape[2] // packing.group, packing.columns) > 1
        line = CACHE_LINE_BYTES // packing.element.element_bytes
        self.row_size = capacity + (line if capacity >= 4 * line else 0)  # Rows must not share cache sets.

    def rows(self, b: Scalars) -> tuple[Value, Int]:
        start, stride, is_in_place = self._in_place(b)
        if start and is_number(is_in_place, 1):
            return start, stride
        size, element = self.dot.shape[0] * self.row_size, self.packing.element
        if not start or is_number(is_in_place, 0):
            return self._packed(b, self.dot.a, element, size, self._pack_rows), self.row_size
        buffer = b.alloc(element, size)
        direct, copied = b.branch(is_in_place, [PointerType(element), i64])
        direct.finish([start, direct.value(stride, i64)])
        packed = self._packed(copied, self.dot.a, element, size, self._pack_rows, buffer)
        pointer, row_size = copied.finish([packed, copied.value(self.row_size, i64)])
        return pointer, row_size

    def _in_place(self, b: Scalars) -> tuple[Value | None, Int, Int]:
        """Where the chunk of A starts, the stride of its rows, and whether it can be read there."""
        (m, _, k), packing, block = self.dot.shape, self.packing, self.dot.a.block
        if (load := _plain_load(self.dot, packing)) is None:
            return None, 0, False
        linear = Linearizer(b, block, dict(zip(block.args, (self.count, m, k))), {block.args[0]: self.first})
        form = linear.form(load.ptr)
        if form is None or not isinstance(form.start, Value):
            return None, 0, False
        step, stride, unit = form.strides
        tests = [k == 1 or b.compare("eq", unit, 1), b.either(b.compare("eq", self.count, 1), b.compare("eq", step, k))]
        if k % packing.depth_multiple:
            tests.append(b.compare("eq", b.rem(b.mul(self.count, k), packing.depth_multiple), 0))
        if buffers.memory_of(load.ptr) is None or load.mask or form.limits:
            tests += [linear.holds([form]), linear.is_true(load.mask)]
        if packing.has_dense_rows:
            depth = b.resize(b.mul(self.count, k), i64)
            tests += [b.compare("sge", stride, depth), b.compare("slt", stride, 1 << 20)]
        if packing.alignment > 1:
            is_aligned = isinstance(form.start.op, ttc.Alloc)
            address = 0 if is_aligned else b.emit(tt.PtrToInt, form.start, type=i64)
            row_bytes = b.mul(stride, packing.element.element_bytes)
            tests += [b.compare("eq", b.rem(x, packing.alignment), 0) for x in (address, row_bytes)]
        return form.start, stride, b.all(tests)

    def panels(self, b: Scalars) -> tuple[Value, Upcoming | None]:
        """Also what the kernel should prefetch."""
        dot, packing, end = self.dot, self.packing, b.add(self.first, self.count)
        upcoming = later_chunk(b, dot, end) if packing.looks_ahead else None
        if packing.looks_beyond:
            upcoming = later_chunk_or_program(b, dot, end, self.is_turned)
        pack = partial(self._pack_panels, is_prefetched=packing.looks_ahead or upcoming is not None)
        panels = self._packed(b, dot.b, self.word, self.panel_size * dot.shape[1] // packing.columns, pack)
        if upcoming and packing.looks_beyond and isinstance(kept := panels.op, ttc.Panel):
            # If these were kept, so were the next ones. Without a stride, next to nothing is fetched.
            upcoming = upcoming._replace(stride=b.select(kept.results[1], upcoming.stride, 0, i64))
        return panels, upcoming

    def min_exponents(self, b: Scalars, chunk: Chunk) -> list[Int]:
        """Of the chunks of A and of B, as bf16. A thread keeps them as it keeps the panels."""
        (m, n, k), packing = self.dot.shape, self.packing
        panels = b.reinterpret(chunk.b, packing.element)
        layouts = [
            (chunk.a, m, chunk.a_stride, self.count, k),
            (panels, n // packing.columns, self.panel_size * packing.group, self.count, k * packing.columns),
        ]
        found: list[Int] = []
        for region, type, layout in zip(self.dot.regions, self.dot.types, layouts):
            if type.bits == 8:
                found.append(MIN_FP8_EXPONENT)
                continue
            cell, fresh = self._kept(b, region, i32, 1)
            fresh.store(cell, min_exponent(fresh, *layout))
            found.append(b.load(cell))
        return found

    def _kept(
        self, b: Scalars, region: Region, element: Type, size: int, buffer: Value | None = None
    ) -> tuple[Value, Scalars]:
        """A buffer for something that this chunk of an operand decides, and the place for the code that fills it."""
        (m, n, k), arguments = self.dot.shape, region.block.args
        extents = dict(zip(arguments, (self.count, *((m, k) if region is self.dot.a else (k, n)))))
        keys = panel_keys.keys(b, self.dot, region, extents, self.first)
        if keys is None:
            return buffer or b.alloc(element, size), b
        buffer, is_new = b.create(ttc.Panel, keys, size=size, types=[PointerType(element), IntType(1)]).results
        return buffer, b.when(is_new)

    def _packed(
        self, b: Scalars, region: Region, element: Type, size: int, pack: "_Pack", buffer: Value | None = None
    ) -> Value:
        buffer, b = self._kept(b, region, element, size, buffer)
        # Columns that lie along K are packed panel by panel, so that each is read from end to end.
        b, (panel,) = b.loops(
            [self.dot.shape[1] // self.packing.columns if region is self.dot.b and self.is_turned else 1]
        )
        each = b if is_number(self.count, 1) else b.loop(0, self.count)
        step = 0 if each is b else each.block.args[0]
        at, type = each.add(self.first, step), self.packing.element

        def formula(inner: Scalars, row: Int, column: Int) -> Value:
            column = inner.add(inner.mul(panel, self.packing.columns), column)
            return widened(inner, inner.apply(region, [at, row, column])[0], type)

        pack(each, each.offset(buffer, each.mul(panel, self.panel_size)), step, formula)
        if (group := self.packing.depth_multiple // self.dot.shape[2]) > 1:
            start = b.offset(buffer, b.mul(panel, self.panel_size))
            padding = b.loop(self.count, b.round_up(self.count, group))
            pack(padding, start, padding.args[0], lambda inner, *index: inner.value(0, type))
        return buffer

    def _pack_rows(self, b: Scalars, buffer: Value, step: Int, element: Callable[..., Value]) -> None:
        m, _, k = self.dot.shape
        start = b.offset(buffer, b.mul(step, k))
        body = b.nest((m, k), independent=True)
        value = element(body, *body.args)
        if self.packing.is_biased:
            value = body(arith.XOrI, value, body.value(128, value.type))
        body.store(body.offset(start, body.dot(body.args, (self.row_size, 1))), value)

    def _pack_panels(
        self, b: Scalars, buffer: Value, step: Int, element: Callable[..., Value], is_prefetched: bool
    ) -> None:
        (_, n, k), group, columns = self.dot.shape, self.packing.group, self.packing.columns
        words = k // group
        start = b.offset(buffer, b.mul(step, words * columns))
        if self.is_turned:
            turned = b.alloc(self.packing.element, columns * k)
            body = b.nest((columns, k), independent=True)
            if not is_number(self.count, 1):
                body.op.attrs[markers.PREFETCHED] = UNIT  # By the hardware.
            body.store(body.cell(turned, body.args, (columns, k)), element(body, *body.args[::-1]))
            source = b.reinterpret(turned, self.word)
            b.create(ttc.Transpose, source, start, shape=(columns, words), strides=(words, columns))
            return
        row: Int
        column: Int
        place: tuple[Int, Int, Int]
        if is_prefetched and self.packing.looks_beyond and words > _ROWS_AT_ONCE:
            body = b.nest((words // _ROWS_AT_ONCE, n // columns, _ROWS_AT_ONCE, columns), independent=True)
            row, column = body.dot(body.args[::2], (_ROWS_AT_ONCE, 1)), body.dot(body.args[1::2], (columns, 1))
            place = body.args[1], row, body.args[3]
        else:
            body = b.nest((words, n), independent=True)
            row, column = body.args
            place = (body.div(column, columns), row, body.rem(column, columns)) if columns < n else (0, row, column)
        if is_prefetched:
            body.op.attrs[markers.PREFETCHED] = UNIT
        parts = [element(body, body.add(body.mul(row, group), part), column) for part in range(group)]
        body.store(body.offset(start, body.dot(place, (self.panel_size, columns, 1))), _word(body, parts))


_Pack = Callable[[Scalars, Value, Int, Callable[..., Value]], None]


def _word(b: Scalars, parts: list[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    bits = parts[0].type.bits
    numbers = [part if part.type.is_int else b(arith.Bitcast, part, type=IntType(bits)) for part in parts]
    word, *rest = (b(arith.ExtUI, number, type=i32) for number in numbers)
    for position, number in enumerate(rest, 1):
        word = b(arith.OrI, word, b(arith.ShLI, number, b.value(position * bits)))
    return word


def _runs_along_k(region: Region) -> bool:
    along_k, along_n = (local_strides(region.block, index) for index in region.block.args[1:])
    loads = [op for op in region.block if isinstance(op, tt.Load)]
    return sum((along_k.get(op.ptr) == 1) - (along_n.get(op.ptr) == 1) for op in loads) > 0
