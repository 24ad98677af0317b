"""Nests become loops over native vectors, and transpositions become shuffles.

    ttc.nest [1024] { ^(%i):                       scf.for %i = 0 to 1024 step 16
      tt.store %y + %i, -(tt.load %x + %i) }  =>     ttc.store %y + %i, -(ttc.load %x + %i : tensor<16xf32>)

After `--guard-overlaps` no iteration reads what another writes, so any number of them can run at once. A row that
`--optimize-masks` has split gets one loop for each part. An accumulation keeps the order of its terms unless its
combiner is a single op, such as a sum (see accumulators.py).
"""

from collections.abc import Sequence
from functools import partial, reduce

from tt_opt.analysis.cpu_target import has_tiles, target_of
from tt_opt.analysis.integers.affine import DIVISIONS
from tt_opt.analysis.integers.nests import dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.ir.types import i64, pointee
from tt_opt.passes.cpu.accumulators import Chain, accumulator_for
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.column_sums import accumulate_across_rows
from tt_opt.passes.cpu.contraction import settle_products
from tt_opt.passes.cpu.lanes import Lanes, Vectoriser, transposed
from tt_opt.passes.cpu.scalars import Int, Scalars, is_number
from tt_opt.passes.cpu.streams import LONG_ROW_BYTES
from tt_opt.passes.cpu.work import is_function, record_work, weight
from tt_opt.passes.registry import register_pass
from tt_opt.targets.cpu import CACHE_LINE_BYTES, CpuTarget
from tt_opt.targets.options import Options

GENERAL, INTERIOR, BEYOND = range(3)  # The operands of a ttc.version.

_SHORT_ROW = 256
_SMALL_STRIDES = (2, 3, 4)
_UNROLLING = ((24, 4), (90, 2))  # A body of up to so many instructions handles so many vectors at once.
_UNROLLING_OF_FUNCTIONS = ((80, 4), (120, 2))  # A polynomial is one long chain, and several hide each other's latency.


@register_pass("lower-vectors", target="cpu", aliases=("triton-cpu-lower-vectors",))
def run(module: Module, options: Options) -> None:
    """Turn nests into loops over native vectors."""
    if has_tiles(module, options):
        return
    target = target_of(module, options)
    for function in module.functions:
        record_work(function, target.lanes)
    for nest in module.find(ttc.Nest):
        settle_products(nest.body)
        accumulate_across_rows(nest)
    for op in module.walk():
        if isinstance(op, ttc.Nest):
            _Lowering(op, target).emit()
            op.erase()
        elif isinstance(op, ttc.Transpose):
            _transpose(op, target)
            op.erase()
    erase_dead_ops(module)


class _Lowering:
    def __init__(self, nest: ttc.Nest, target: CpuTarget) -> None:
        self.nest, self.target = nest, target
        self.accumulations = nest.find(ttc.Accumulate)
        self.accumulators: dict[ttc.Accumulate, Chain] = {}
        self.carried_counts: list[int] = []
        self.scalars: ValueMap = {}
        self.ops: list[Op] = []  # Those that run for each vector.

    def emit(self) -> None:
        nest = self.nest
        b, outer = Scalars.ahead_of(nest).loops(nest.shape[:-1])
        self.scalars.update(zip(nest.indices[:-1], map(b.value, outer)))
        self.length = nest.shape[-1] if nest.shape else 1
        self.width = min(self.target.lanes, self.length)
        varying = {value for value, sources in dependences(nest.body).items() if sources & {*nest.indices[-1:]}}
        split = None
        for op in nest.body.without_terminator():
            if isinstance(op, ttc.Split):
                split = op
            elif nest.shape and (isinstance(op, tt.Store | ttc.Version) or not varying.isdisjoint(op.operands)):
                varying.update(op.results)
                self.ops.append(op)
            else:
                self.scalars.update(zip(op.results, b.copy(op, [self.scalars.get(v, v) for v in op.operands])))
        if self.ops:
            self._emit_row(b.located_at(nest), split)

    def _emit_row(self, b: Scalars, split: ttc.Split | None) -> None:
        wide = self._unrolled_width(INTERIOR if split else GENERAL)
        self.accumulators = {op: accumulator_for(b, op, self.length, self.width, wide) for op in self.accumulations}
        starts = [accumulator.start(b) for accumulator in self.accumulators.values()]
        self.carried_counts = [len(start) for start in starts]
        totals = [value for start in starts for value in start]
        if split is None:
            totals = self._emit_part(b, GENERAL, 0, self.length, wide, totals)
        else:
            interior, end = (self.scalars.get(bound, bound) for bound in split.operands)
            has_beyond = not is_number(end, self.length)
            last = wide if self.accumulations and self.length > _SHORT_ROW else self.width
            unrolled_end, general_start = b.bit_and(interior, -wide), b.bit_and(interior, -self.width)
            totals = self._emit_part(b, INTERIOR, 0, unrolled_end, wide, totals)
            if wide > self.width and (markers.IN_SEGMENTS in self.nest.attrs or self._is_short_and_strided()):
                totals = self._emit_part(b, INTERIOR, unrolled_end, general_start, self.width, totals)
            else:
                general_start = unrolled_end
            general_end = b.max(b.round_up(end, last), general_start) if has_beyond else self.length
            totals = self._emit_part(b, GENERAL, general_start, general_end, self.width, totals)
            if has_beyond:
                totals = self._emit_part(b, BEYOND, general_end, self.length, last, totals)
        for op, carried in zip(self.accumulations, self._by_accumulation(totals)):
            for cell, vector in zip(op.cells, self.accumulators[op].finish(b.located_at(op), carried)):
                b.store(self.scalars.get(cell, cell), b.extract(vector, [0]))
        self.nest.remark(f"vectorised: {wide} elements at a time, in registers of {self.target.vector_bytes} bytes")

    def _is_short_and_strided(self) -> bool:
        """Then what the unrolled loop leaves is much of the row, and masks make each of its vectors dear."""
        strides = local_strides(self.nest.body, self.nest.indices[-1])
        addresses = [op.result for op in self.nest.find(tt.AddPtr)]
        return self.length < _SHORT_ROW and any(strides.get(address) in _SMALL_STRIDES for address in addresses)

    def _needed(self, version: int) -> list[Op]:
        wanted: set[Value] = set()
        ops = []
        for op in reversed(self.ops):
            if not op.results or isinstance(op, ttc.Accumulate) or op.result in wanted:
                wanted.update([_chosen(op, version)] if isinstance(op, ttc.Version) else op.operands)
                ops.append(op)
        return ops[::-1]

    def _unrolled_width(self, version: int) -> int:
        ops = self._needed(version)
        divides = any(isinstance(op, DIVISIONS) for op in ops)
        if self.nest.cold or divides or any(op.is_scan for op in self.accumulations):
            return self.width
        size = sum(map(weight, ops))
        unrolling = _UNROLLING_OF_FUNCTIONS if any(map(is_function, ops)) else _UNROLLING
        vectors = next((count for most, count in unrolling if size <= most), 1)
        if unrolling is _UNROLLING and not self.accumulations and any(map(self._takes_half_a_line, ops)):
            vectors = min(vectors, 2)  # LLVM shuffles an iteration's accesses, which would mislead the prefetchers.
        return min(self.length, self.width * vectors)

    def _takes_half_a_line(self, op: Op) -> bool:
        """Of the caller's memory, in one vector."""
        if not isinstance(op, tt.Load | tt.Store) or memory_of(op.ptr) is not None:
            return False
        return 2 * self.width * pointee(op.ptr.type).element_bytes == CACHE_LINE_BYTES

    def _by_accumulation(self, totals: Sequence[Value]) -> list[list[Value]]:
        rest = iter(totals)
        return [[next(rest) for _ in range(count)] for count in self.carried_counts]

    def _emit_part(
        self, b: Scalars, version: int, start: Int, end: Int, width: int, totals: list[Value]
    ) -> list[Value]:
        if is_number(start, 0) and is_number(end, width):
            return self._emit_body(b, version, b.value(0), width, totals)
        body = b.loop(start, end, width, totals)
        return body.finish(self._emit_body(body, version, body.args[0], width, body.args[1:]))

    def _emit_body(self, b: Scalars, version: int, column: Value, width: int, totals: list[Value]) -> list[Value]:
        vectors = Vectoriser(b, width, self.scalars)
        vectors.lanes[self.nest.indices[-1]] = Lanes(column, tuple(range(width)) if width > 1 else ())
        is_main = version == INTERIOR or not self.nest.find(ttc.Split)
        for store in self.nest.find(tt.Store):
            if is_main and markers.STREAMS_FROM in store.attrs and width * store.value.type.element_bytes >= 32:
                vectors.streams[store] = partial(self._streams, store, column)
        running = dict(zip(self.accumulations, self._by_accumulation(totals)))
        for op in self._needed(version):
            if isinstance(op, ttc.Version):
                vectors.lanes[op.result] = vectors[_chosen(op, version)]
            elif isinstance(op, ttc.Accumulate):
                values = [vectors.vector(value) for value in op.values]
                scanned, running[op] = self.accumulators[op].step(b.located_at(op), column, values, running[op])
                vectors.lanes.update({result: Lanes(value, (), True) for result, value in zip(op.results, scanned)})
            elif isinstance(op, ttc.Prefetch) and not is_main:
                continue
            elif op.traits & ELEMENTWISE or isinstance(op, tt.Load | tt.Store | ttc.Prefetch):
                vectors.emit(op)
            else:
                raise op.error(f"'{op.name}' cannot run on vectors, so it cannot be in a ttc.nest")
        return [total for op in self.accumulations for total in running[op]]

    def _streams(self, store: tt.Store, column: Value, b: Scalars, address: Value) -> Value:
        """Writing part of a line this way is slow, so a short row must start one."""
        sizes = [b.resize(b.emit(tt.GetNumPrograms, axis=axis), i64) for axis in "xyz"]
        is_large = b.compare("sge", reduce(b.mul, sizes), store.attrs[markers.STREAMS_FROM])
        size = store.value.type.element_bytes
        start = b.sub(b.emit(tt.PtrToInt, address, type=i64), b.mul(b.resize(column, i64), size))
        alignment = 16 if self.length * size >= LONG_ROW_BYTES else 64
        return b.value(b.all([is_large, b.compare("eq", b.rem(start, alignment), 0)]))


def _chosen(op: ttc.Version, version: int) -> Value:
    return op.operands[version] if version < len(op.operands) else op.general


def _transpose(op: ttc.Transpose, target: CpuTarget) -> None:
    """In square blocks."""
    element, (source_stride, stride) = pointee(op.src.type), op.strides
    size = min(*op.shape, target.vector_bytes // element.element_bytes, 16)
    b, (row, column) = Scalars.ahead_of(op).loops([extent // size for extent in op.shape])
    source = b.offset(op.src, b.dot((row, column), (size * source_stride, size)))
    destination = b.offset(op.dst, b.dot((column, row), (size * stride, size)))
    rows = [b(ttc.Load, b.offset(source, i * source_stride), type=element.with_shape((size,))) for i in range(size)]
    for i, vector in enumerate(transposed(b, rows)):
        b.create(ttc.Store, b.offset(destination, i * stride), vector)
