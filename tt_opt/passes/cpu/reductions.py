"""Reductions and scans become nests that accumulate into buffers; histograms become loops; a gather is an index.

    %sum = tt.reduce %x, axis 1     =>     %totals = ttc.alloc
                                           ttc.nest { ^(%i, %j): ttc.accumulate %x[%i, %j] into %totals[%i] along %j }
                                           %sum = read %totals

Triton takes a combiner to be associative, so its terms may be grouped in any way. A scan keeps them in their order.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.dialects import arith, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Value
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.types import bf16, f16, f32, i1, i32
from tt_opt.passes.cpu.combiners import call, is_straight, only_op, outline
from tt_opt.passes.cpu.cubes import flatten_cubes
from tt_opt.passes.cpu.early_reductions import reduce_early
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.cpu.siblings import gather_reductions, is_plain_reduction
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

T = TypeVar("T")

_MAX_UNROLLED_AXIS = 4


@register_pass("convert-reduction-op", target="cpu", aliases=("triton-cpu-convert-reduction",))
def run(module: Module, options: Options) -> None:
    """Turn reductions, scans, histograms and gathers into loops and index arithmetic."""
    if not has_tiles(module, options):
        return
    reduce_early(module)
    flatten_cubes(module)
    for assertion in module.find(tt.Assert):
        _test_rows_at_once(assertion)
    for op in module.walk():
        match op:
            case tt.Reduce() if op.parent is None:  # It has shared the nest of an earlier one.
                pass
            case tt.Reduce() if _is_plain(op):
                _reduce_together(Scalars.ahead_of(op), gather_reductions(op))
            case tt.Reduce():
                op.replace_with(*_reduce(Scalars.ahead_of(op), op))
            case tt.Scan():
                op.replace_with(*_scan(Scalars.ahead_of(op), op))
            case tt.Histogram():
                op.replace_with(*_histogram(Scalars.ahead_of(op), op))
            case tt.Gather():
                op.replace_with(*_gather(Scalars.ahead_of(op), op))


def _test_rows_at_once(op: tt.Assert) -> None:
    """The message names no element."""
    if op.condition.type.is_tensor:
        b = Scalars.ahead_of(op)
        every = b.create(tt.Reduce, [op.condition], axis=op.condition.type.rank - 1)
        combiner = b.enter(every.region, [i1, i1], tt.ReduceReturn)
        (op.condition,) = combiner.finish([combiner(arith.AndI, *combiner.args)])


def _without(items: Sequence[T], axis: int) -> list[T]:
    return [*items[:axis], *items[axis + 1 :]]


def _is_plain(op: tt.Reduce) -> bool:
    return is_plain_reduction(op) and op.sources[0].type.shape[op.axis] > _MAX_UNROLLED_AXIS


def _reduce_together(b: Scalars, ops: list[tt.Reduce]) -> None:
    widened = [_widened(b, op, op.sources) for op in ops]
    body, results = b.nest(widened[0][0].type.shape), []
    for op, sources in zip(ops, widened):
        values = [body.located_at(op).extract(source, body.args) for source in sources]
        buffers = _accumulate(body, op, values, op.axis)[1]
        types = [result.type.with_element(value.type) for result, value in zip(op.results, values)]
        results.append(_narrowed(b.located_at(op), op, list(map(b.read, buffers, types))))
    for op, totals in zip(ops, results):
        op.replace_with(*totals)


def _reduce(b: Scalars, op: tt.Reduce) -> list[Value]:
    sources, axis = op.sources, op.axis
    if not is_straight(op.region):
        return _serially(b, op)
    reshapes = [source.op for source in sources if isinstance(source.op, tt.Reshape)]
    if sources[0].type.rank == 1 and len(reshapes) == len(sources) and len({r.src.type.shape for r in reshapes}) == 1:
        sources = _widened(b, op, [reshape.src for reshape in reshapes])  # Rows keep their simple addresses and masks.
        while sources[0].type.rank > 1:
            sources = _reduce_axis(b, op, sources, 0)
    else:
        sources = _widened(b, op, sources)
    return _narrowed(b, op, _reduce_axis(b, op, sources, axis))


def _widened(b: Scalars, op: tt.Combining, sources: list[Value]) -> list[Value]:
    """A plain sum or product of 16-bit floats is made one in f32, which rounds far less and needs no casts between."""
    combiner = only_op(op.region)
    if not isinstance(combiner, arith.AddF | arith.MulF) or combiner.result.type not in (f16, bf16):
        return sources
    for value in (*op.region.block.args, combiner.result):
        value.type = f32
    return [b.cast(arith.ExtF, source, f32) for source in sources]


def _narrowed(b: Scalars, op: tt.Combining, totals: list[Value]) -> list[Value]:
    return [b.cast(arith.TruncF, total, result.type.element) for total, result in zip(totals, op.results)]


def _reduce_axis(b: Scalars, op: tt.Reduce, sources: list[Value], axis: int) -> list[Value]:
    shape = sources[0].type.shape
    types = [source.type.with_shape(tuple(_without(shape, axis))) for source in sources]
    if shape[axis] > _MAX_UNROLLED_AXIS:
        body = b.nest(shape)
        buffers = _accumulate(body, op, [body.extract(source, body.args) for source in sources], axis)[1]
        return [b.read(buffer, type) for buffer, type in zip(buffers, types)]

    def total(number: int) -> Callable[[Scalars, list[Value]], Value]:
        def formula(inner: Scalars, index: list[Value]) -> Value:
            places: list[list[Int]] = [[*index[:axis], step, *index[axis:]] for step in range(shape[axis])]
            parts = [[inner.extract(source, place) for source in sources] for place in places]
            return reduce_in_pairs(lambda first, second: inner.apply(op.region, [*first, *second]), parts)[number]

        return formula

    return [b.generate(type, total(number)) for number, type in enumerate(types)]


def _accumulate(body: Scalars, op: tt.Combining, values: list[Value], axis: int) -> tuple[list[Value], list[Value]]:
    """The running values, and the buffers that get the totals."""
    nest = body.block.parent_op
    assert isinstance(nest, ttc.Nest)
    kept, types = _without(nest.shape, axis), [value.type for value in values]
    buffers = [Scalars.ahead_of(nest).alloc(type, type.with_shape(tuple(kept)).size) for type in types]
    cells = [body.cell(buffer, _without(nest.indices, axis), kept) for buffer in buffers]
    accumulate = body.create(ttc.Accumulate, values, cells, nest.indices[axis])
    combiner = Scalars.ahead_of(accumulate).enter(accumulate.region, [*types, *types])
    return combiner.finish(combiner.apply(op.region, combiner.args)), buffers


def _scanned_index(b: Scalars, op: tt.Scan, index: Sequence[Int]) -> list[Int]:
    last = op.result.type.shape[op.axis] - 1
    return [b.sub(last, i) if op.reverse and dim == op.axis else i for dim, i in enumerate(index)]


def _scan(b: Scalars, op: tt.Scan) -> list[Value]:
    shape = op.result.type.shape
    if shape[op.axis] == 1:
        return op.sources
    if not is_straight(op.region):
        return _serially(b, op)
    sources = _widened(b, op, op.sources)
    outputs = [b.alloc(source.type.element, source.type.size) for source in sources]
    body = b.nest(shape)
    index = _scanned_index(body, op, body.args)
    running = _accumulate(body, op, [body.extract(source, index) for source in sources], op.axis)[0]
    for output, value in zip(outputs, running):
        body.store(body.cell(output, index, shape), value)
    return _narrowed(b, op, [b.read(output, source.type) for output, source in zip(outputs, sources)])


def _serially(b: Scalars, op: tt.Combining) -> list[Value]:
    """Brent and Kung's tree, in a copy of the sources: up to the totals, and for a scan down again to the rest."""
    op.remark("this combiner has control flow, so it runs on one element at a time; tl.where would let it use vectors")
    shape, axis = op.sources[0].type.shape, op.axis
    function, extras = outline(op)
    buffers = [b.alloc(source.type.element, source.type.size) for source in op.sources]
    b.write(buffers, op.sources)

    def cells(inner: Scalars, others: Sequence[Int], step: Int) -> list[Value]:
        index = [*others[:axis], step, *others[axis:]]
        index = _scanned_index(inner, op, index) if isinstance(op, tt.Scan) else index
        return [inner.cell(buffer, index, shape) for buffer in buffers]

    reaches = [1 << level for level in range(shape[axis].bit_length() - 1)]
    sweeps = [(2 * reach - 1, reach) for reach in reaches]
    if isinstance(op, tt.Scan):
        sweeps += [(3 * reach - 1, reach) for reach in reversed(reaches[:-1])]
    row, others = b.loops(_without(shape, axis))
    for first, reach in sweeps:
        body = row.loop(first, shape[axis], 2 * reach)
        earlier, later = (cells(body, others, body.sub(body.args[0], distance)) for distance in (reach, 0))
        for cell, value in zip(later, call(body, function, [*map(body.load, [*earlier, *later]), *extras])):
            body.store(cell, value)
    if isinstance(op, tt.Scan):
        return [b.read(buffer, result.type) for buffer, result in zip(buffers, op.results)]

    def total(result: Value) -> Value:
        return b.generate(result.type, lambda inner, at: inner.load(cells(inner, at, shape[axis] - 1)[result.index]))

    return [total(result) for result in op.results]


def _unsigned(b: Scalars, number: Value) -> Value:
    """Bins and indices have no sign, at any width."""
    return number if number.type.bits >= 32 else b(arith.ExtUI, number, type=i32)


def _histogram(b: Scalars, op: tt.Histogram) -> list[Value]:
    type = op.result.type
    counts = b.alloc(type.element, type.size)
    b.write([counts], [b.generate(type, lambda inner, index: inner.value(0, type.element))])
    body, index = b.loops(op.src.type.shape)
    number = _unsigned(body, body.extract(op.src, index))
    in_range = body(arith.CmpI, number, body.value(type.size, number.type), predicate="ult")
    counted = body.when(body.all([in_range, body.extract(op.mask, index) if op.mask else True]))
    cell = counted.offset(counts, number)
    counted.store(cell, counted.value(counted.add(counted.load(cell), 1)))
    return [b.read(counts, type)]


def _gather(b: Scalars, op: tt.Gather) -> list[Value]:
    def element(inner: Scalars, index: list[Value]) -> Value:
        # An index outside the tile has no meaning, but must not reach beyond the tile's memory.
        number = inner.resize(_unsigned(inner, inner.extract(op.indices, index)), i32)
        chosen = inner.rem(number, op.src.type.shape[op.axis])
        return inner.extract(op.src, [*index[: op.axis], chosen, *index[op.axis + 1 :]])

    return [b.generate(op.result.type, element)]
