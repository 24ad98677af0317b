"""A matrix times a vector, written with `tl.sum` in a loop over tiles, is read eight rows of memory at a time.

    ttc.nest [64, 64] { ^(%k, %n):                    if no mask cuts the tile:
      ttc.accumulate %w[%k, %n] * %x[%k]      =>        for each 8 rows:  ttc.turn;  %parts[%k / 8, %n] = their sum
        along %k }                                      ttc.nest [8, 64] { ttc.accumulate %parts[%i, %n] along %i }
                                                      else the same, with masks

The rows of such a tile are short, so its masks are tested once and not in each row. If the sum runs across the rows,
neighbouring programs have the rest of them, and take turns with this one (see groups.py). If it runs along them, later
iterations have the rest, so the loop runs in bands (see bands.py), and the lanes of a band's rows are added together.

Long rows are read four at a time instead. The terms still meet in a balanced tree, the same with masks as without. The
nest is `independent`, so it may be run in pieces.
"""

from collections.abc import Sequence
from functools import partial

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.nests import dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Value
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.bands import run_in_bands
from tt_opt.passes.cpu.combiners import only_op
from tt_opt.passes.cpu.contraction import keep_unfused
from tt_opt.passes.cpu.interiors import assume_interior
from tt_opt.passes.cpu.scalars import Body, Int, Scalars, needed_ops
from tt_opt.passes.cpu.thin_kernels import STREAMS, sum_lanes
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_LONG_ROW_BYTES, _LONG_STREAMS = 4096, 4
_UNROLLED_VECTORS = 16


@register_pass("stream-vector-products", target="cpu")
def run(module: Module, options: Options) -> None:
    """Read the tiles of a matrix-vector product without masks, eight rows at a time."""
    lanes = target_of(module, options).lanes
    for nest in module.find(ttc.Nest):
        if _factors(nest) and not _sums_rows(nest):
            if _has_long_rows(nest):
                _side_by_side(nest)
            elif isinstance(loop := nest.parent_op, scf.For):
                run_in_bands(loop, nest, STREAMS)
    for nest in module.find(ttc.Nest):
        if _factors(nest) and nest.enclosing(scf.For) and not _has_long_rows(nest):
            _stream(nest, lanes)
    erase_dead_ops(module)


def _factors(nest: ttc.Nest) -> tuple[Value, ...]:
    """If the nest is such a product: what is loaded of the matrix, and the element of the vector."""
    if len(nest.shape) != 2 or not nest.independent or nest.cold or markers.STREAMED in nest.attrs:
        return ()
    if None in buffers.writes(nest) or any(x.is_scan for x in nest.find(ttc.Accumulate)):
        return ()
    sources, strides = dependences(nest.body), local_strides(nest.body, nest.indices[1])
    for product in [op for op in nest.body if isinstance(op, arith.MulF | arith.MulI)][::-1]:
        vector, matrix = sorted(product.operands, key=lambda value: len(sources.get(value, ())))
        loads = [op for op in needed_ops(nest.body, [matrix]) if isinstance(op, tt.Load)]
        loads = [op for op in loads if buffers.memory_of(op.ptr) is None and len(sources.get(op.ptr, ())) == 2]
        if len(sources.get(vector, ())) == 1 and loads and strides.get(loads[0].ptr, 0) in (0, 1):
            return loads[0].result, vector
    return ()


def _sums_rows(nest: ttc.Nest) -> bool:
    """Whether the vector has an element for each row."""
    return nest.indices[0] in dependences(nest.body)[_factors(nest)[1]]


def _has_long_rows(nest: ttc.Nest) -> bool:
    return nest.shape[1] * _factors(nest)[0].type.element_bytes >= _LONG_ROW_BYTES


def _side_by_side(nest: ttc.Nest) -> None:
    """The memory gives more to a few streams that lie apart than to one."""
    rows, columns = nest.shape
    if rows < _LONG_STREAMS or any(total.axis != 1 for total in nest.find(ttc.Accumulate)):
        return
    body = _nest(Scalars.ahead_of(nest), [rows // _LONG_STREAMS, columns])
    for first in range(0, rows, rows // _LONG_STREAMS):
        mapping = dict(zip(nest.indices, (body.value(body.add(body.args[0], first)), body.args[1])))
        for op in [op for op in nest.body if isinstance(op, tt.Store | ttc.Accumulate)]:
            body.inline(nest.body, mapping, op.free_values())
        for op in [op for op in nest.body if isinstance(op, tt.Store | ttc.Accumulate)]:
            body.clone(op, mapping)
    nest.remark(f"{_LONG_STREAMS} rows of the matrix are read side by side")
    nest.erase()


def _stream(nest: ttc.Nest, lanes: int) -> None:
    b, copies, (weight, factor) = Scalars.ahead_of(nest), dict[Value, Value](), _factors(nest)
    sums_rows = _sums_rows(nest)
    nest.attrs[markers.STREAMED] = UNIT
    keep_unfused([op for op in nest.body if isinstance(op, arith.MulF) and factor not in op.operands])
    plain = b.insert(nest.clone(copies))
    extents = dict(zip(plain.indices, nest.shape))
    inside, edge = b.branch(assume_interior(Scalars.ahead_of(plain), plain.body, extents, plain.indices[1]))
    edge.insert(nest.detach())
    inside.insert(plain.detach())
    nest.remark("this product of a matrix and a vector does without masks wherever one test for the tile allows it")
    totals, (rows, columns) = plain.find(ttc.Accumulate), nest.shape
    if sums_rows:
        if rows >= STREAMS and all(total.axis == 0 for total in totals):
            _across_rows(plain, next(op for op in plain.find(tt.Load) if op.result is copies[weight]))
            _across_rows(nest)
    elif rows <= STREAMS and columns >= lanes and all(_is_sum_of_a_row(total) for total in totals):
        if _is_converted(nest, factor):
            _convert_once(plain, copies[factor])
            _convert_once(nest, factor)
        _along_rows(plain, lanes)
        _along_rows(nest, lanes)


def _is_sum_of_a_row(total: ttc.Accumulate) -> bool:
    return total.axis == 1 and isinstance(only_op(total.region), arith.AddF | arith.AddI)


def _across_rows(nest: ttc.Nest, weight: tt.Load | None = None) -> None:
    """The program lets others take a turn before each few rows of `weight`."""
    b, (rows, columns), totals = Scalars.ahead_of(nest), nest.shape, nest.find(ttc.Accumulate)
    shape = rows // STREAMS, columns
    parts = [[b.alloc(value.type, shape[0] * columns) for value in total.values] for total in totals]
    each = b.loop(0, shape[0])
    first = each.value(each.mul(each.args[0], STREAMS))
    if weight:
        (start,) = each.inline(nest.body, dict(zip(nest.indices, (first, each.value(0)))), [weight.ptr])
        each.create(ttc.Turn, start, size=columns * weight.result.type.element_bytes)
    body = _nest(each, [columns])
    sums = _run_at(body, nest, [(body.add(first, row), body.args[0]) for row in range(STREAMS)])
    for own, values in zip(parts, sums):
        for part, value in zip(own, values):
            body.store(body.cell(part, [each.args[0], body.args[0]], shape), value)
    for total, own in zip(totals, parts):
        body = _nest(b, shape)
        values = [body.load(body.cell(part, body.args, shape)) for part in own]
        cells = body.inline(nest.body, dict(zip(nest.indices, body.args)), total.cells)
        body.rebuild(total, [*values, *cells, body.args[0]], total.infer_types())
    nest.erase()


def _is_converted(nest: ttc.Nest, factor: Value) -> bool:
    """Whether it is computed from a loaded vector. One that is made of indices alone may be rewritten with them."""
    sources, ops = dependences(nest.body), needed_ops(nest.body, [factor])
    return any(isinstance(op, tt.Load) and op is not factor.op and sources[op.result] for op in ops)


def _convert_once(nest: ttc.Nest, factor: Value) -> None:
    """And not in each row."""
    assert factor.op is not None
    b, column, columns = Scalars.ahead_of(nest), nest.indices[1], nest.shape[1]
    factors, body, inner = b.alloc(factor.type, columns), _nest(b, [columns]), Scalars.behind(factor.op)
    (value,) = body.inline(nest.body, {column: body.args[0]}, [factor])
    body.store(body.offset(factors, body.args[0]), value)
    factor.replace_uses(inner.load(inner.offset(factors, column)))


def _along_rows(nest: ttc.Nest, lanes: int) -> None:
    b, (rows, columns), totals = Scalars.ahead_of(nest), nest.shape, nest.find(ttc.Accumulate)
    span = min(columns, _UNROLLED_VECTORS * lanes)
    shape = rows, columns // span, lanes
    parts = [b.alloc(total.values[0].type, rows * shape[1] * lanes) for total in totals]
    body = _nest(b, shape)
    row, first = body.args[0], body.dot(body.args[1:], (span, 1))
    sums = _run_at(body, nest, [(row, body.add(first, offset)) for offset in range(0, span, lanes)])
    for part, (value,) in zip(parts, sums):
        body.store(body.cell(part, body.args, shape), value)
    for total, part in zip(totals, parts):
        type = total.values[0].type.with_shape((lanes,))
        vectors = [b(ttc.Load, b.offset(part, start), type=type) for start in range(0, rows * shape[1] * lanes, lanes)]
        all_rows = sum_lanes(b, vectors, rows)
        for number in range(rows):
            (cell,) = b.inline(nest.body, dict(zip(nest.indices, map(b.value, (number, 0)))), total.cells)
            b.store(cell, b.extract(all_rows, [number]))
    nest.erase()


def _nest(b: Scalars, shape: Sequence[int]) -> Body:
    body = b.nest(shape, arranged=True, independent=True)
    body.op.attrs.update({markers.STREAMED: UNIT, markers.PREFETCHED: UNIT})
    return body


def _run_at(b: Scalars, nest: ttc.Nest, indices: list[tuple[Int, Int]]) -> list[list[Value]]:
    """Run the nest's body at several indices. Returns, for each accumulation, its terms combined in a tree."""
    stores, totals = nest.find(tt.Store), nest.find(ttc.Accumulate)
    terms: list[list[list[Value]]] = [[] for _ in totals]
    for index in indices:
        mapping = dict(zip(nest.indices, map(b.value, index)))
        for total, found in zip(totals, terms):
            found.append(b.inline(nest.body, mapping, total.values))
        for store, operands in [(store, b.inline(nest.body, mapping, store.operands)) for store in stores]:
            b.copy(store, operands)
    return [reduce_in_pairs(partial(_combine, b, total), found) for total, found in zip(totals, terms)]


def _combine(b: Scalars, total: ttc.Accumulate, earlier: list[Value], later: list[Value]) -> list[Value]:
    return b.apply(total.region, [*earlier, *later])
