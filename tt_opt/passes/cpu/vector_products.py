"""A matrix times a vector, written with `tl.sum` in a loop over tiles, is read eight rows of memory at a time.

    ttc.nest [64, 64] { ^(%k, %n):                    if no mask cuts the tile:
      ttc.accumulate %w[%k, %n] * %x[%k]      =>        for each 8 rows:  ttc.turn;  %parts[%k / 8, %n] = their sum
        along %k }                                      ttc.nest [1, 64] { the sum of the 8 %parts }
                                                      else the same, with masks

The rows of such a tile are short, so its masks are tested once and not in each row. If the sum runs across the rows,
neighbouring programs have the rest of them, and take turns with this one (see groups.py). If it runs along them, later
iterations have the rest, so the loop runs in bands (see bands.py), and the lanes of a band's rows are added together.
If the sum comes after the loop, the eight rows may be those of eight iterations (see iteration_rows.py).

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
from tt_opt.ir.core import Value, ValueMap
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.bands import run_in_bands
from tt_opt.passes.cpu.combiners import only_op
from tt_opt.passes.cpu.contraction import keep_unfused
from tt_opt.passes.cpu.dot_operands import add_and_multiply
from tt_opt.passes.cpu.interiors import assume_interior
from tt_opt.passes.cpu.iteration_rows import iterations_as_rows
from tt_opt.passes.cpu.row_streams import (
    STREAMS,
    address,
    is_packed,
    needs_prefetching,
    prefetch,
    rolled_loop,
    sum_lanes,
)
from tt_opt.passes.cpu.scalars import Body, Scalars, needed_ops
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_LONG_ROW_BYTES, _LONG_STREAMS = 4096, 4
_UNROLLED_VECTORS = 16


@register_pass("stream-vector-products", target="cpu")
def run(module: Module, options: Options) -> None:
    """Read the tiles of a matrix-vector product without masks, eight rows at a time."""
    lanes = target_of(module, options).lanes
    for nest in module.find(ttc.Nest):
        if not _factors(nest):
            continue
        loop = nest.parent_op
        if _has_long_rows(nest):
            _side_by_side(nest)
        elif isinstance(loop, scf.For) and _sums_rows(nest):
            _across_iterations(loop, nest)
        elif isinstance(loop, scf.For):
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
    if _sums_rows(nest) or rows < _LONG_STREAMS or any(total.axis != 1 for total in nest.find(ttc.Accumulate)):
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


def _across_iterations(loop: scf.For, nest: ttc.Nest) -> None:
    copies, (weight, factor) = dict[Value, Value](), _factors(nest)
    assert isinstance(weight.op, tt.Load)
    _keep_weights_unfused(nest, factor)
    if is_packed(weight.op):  # Rows that share a word must stay together.
        run_in_bands(loop, nest, STREAMS)
    elif rows := iterations_as_rows(loop, nest, copies):
        _across_rows(rows, copies[factor], copies[weight].defined_by(tt.Load))


def _keep_weights_unfused(nest: ttc.Nest, factor: Value) -> None:
    """A copy without masks may share a product among its rows, and LLVM would then fuse it in the other copy only."""
    keep_unfused([op for op in nest.body if factor not in op.operands])


def _stream(nest: ttc.Nest, lanes: int) -> None:
    b, copies, (weight, factor) = Scalars.ahead_of(nest), dict[Value, Value](), _factors(nest)
    sums_rows = _sums_rows(nest)
    nest.attrs[markers.STREAMED] = UNIT
    _keep_weights_unfused(nest, factor)
    plain = b.insert(nest.clone(copies))
    extents = dict(zip(plain.indices, nest.shape))
    inside, edge = b.branch(assume_interior(Scalars.ahead_of(plain), plain.body, extents, plain.indices[1]))
    edge.insert(nest.detach())
    inside.insert(plain.detach())
    nest.remark("this product of a matrix and a vector does without masks wherever one test for the tile allows it")
    totals, (rows, columns) = plain.find(ttc.Accumulate), nest.shape
    if sums_rows:
        fits = rows >= STREAMS and all(total.axis == 0 for total in totals)
    else:
        fits = rows <= STREAMS and columns >= lanes and all(_is_sum_of_a_row(total) for total in totals)
    if not fits:
        return
    is_converted = _is_converted(nest, factor)
    for version, own, load in ((plain, copies[factor], copies[weight].defined_by(tt.Load)), (nest, factor, None)):
        if is_converted:
            own = _convert_once(version, own, 0 if sums_rows else 1)
        if sums_rows:
            _across_rows(version, own, load)
        else:
            _along_rows(version, lanes, load)


def _is_sum_of_a_row(total: ttc.Accumulate) -> bool:
    return total.axis == 1 and isinstance(only_op(total.region), arith.AddF | arith.AddI)


def _across_rows(nest: ttc.Nest, factor: Value, weight: tt.Load | None) -> None:
    """The program lets others take a turn before each few rows of `weight`."""
    b, (rows, columns), totals = Scalars.ahead_of(nest), nest.shape, nest.find(ttc.Accumulate)
    shape = rows // STREAMS, columns
    parts = [[b.alloc(value.type, shape[0] * columns) for value in total.values] for total in totals]
    each = b.loop(0, shape[0])
    first = each.mul(each.args[0], STREAMS)
    if weight:
        each.create(ttc.Turn, address(each, weight, first, 0), size=columns * weight.result.type.element_bytes)
    known = [{nest.indices[0]: each.value(each.add(first, row))} for row in range(STREAMS)]
    for mapping in known:  # LLVM would not move these loads across a prefetch.
        each.inline(nest.body, mapping, [factor])
    # The prefetches are spread over blocks of columns.
    ahead = weight if weight and needs_prefetching(weight) else None
    count = max(min(columns // STREAMS, STREAMS), 1) if ahead else 1
    blocks = rolled_loop(each, range(count))
    if ahead:
        for row in [blocks.dot((blocks.args[0], x), (STREAMS // count, 1)) for x in range(STREAMS // count)]:
            prefetch(blocks, address(blocks, ahead, blocks.add(first, blocks.add(row, STREAMS)), 0), row, columns)
    body = _nest(blocks, [columns // count])
    column = body.value(body.dot((blocks.args[0], body.args[0]), (columns // count, 1)))
    for own, values in zip(parts, _run_at(body, nest, [mapping | {nest.indices[1]: column} for mapping in known])):
        for part, value in zip(own, values):
            body.store(body.cell(part, [each.args[0], column], shape), value)
    for total, own in zip(totals, parts):
        _sum_parts(b, nest, total, own, shape[0])
    nest.erase()


def _sum_parts(b: Scalars, nest: ttc.Nest, total: ttc.Accumulate, parts: list[Value], rows: int) -> None:
    """Up to eight of their rows at a time become one, until the totals are left."""
    count = min(rows, STREAMS)
    shape = rows // count, nest.shape[1]
    fewer = [b.alloc(value.type, shape[0] * shape[1]) for value in total.values if rows > count]
    body = _nest(b, shape)
    indices = [(body.add(body.mul(body.args[0], count), row), body.args[1]) for row in range(count)]
    terms = [[body.load(body.cell(part, index, shape)) for part in parts] for index in indices]
    cells = [body.cell(part, body.args, shape) for part in fewer]
    cells = cells or body.inline(nest.body, dict(zip(nest.indices, body.args)), total.cells)
    for cell, value in zip(cells, reduce_in_pairs(partial(_combine, body, total), terms)):
        body.store(cell, value)
    if fewer:
        _sum_parts(b, nest, total, fewer, shape[0])


def _is_converted(nest: ttc.Nest, factor: Value) -> bool:
    """Whether it is computed from a loaded vector. One that is made of indices alone may be rewritten with them."""
    sources, ops = dependences(nest.body), needed_ops(nest.body, [factor])
    return any(isinstance(op, tt.Load) and op is not factor.op and sources[op.result] for op in ops)


def _convert_once(nest: ttc.Nest, factor: Value, dim: int) -> Value:
    """In vectors, and not in each row. The factor goes by the index `dim`. Returns what stands for it now."""
    assert factor.op is not None
    b, index, size = Scalars.ahead_of(nest), nest.indices[dim], nest.shape[dim]
    factors, body, inner = b.alloc(factor.type, size), _nest(b, [size]), Scalars.behind(factor.op)
    (value,) = body.inline(nest.body, {index: body.args[0]}, [factor])
    body.store(body.offset(factors, body.args[0]), value)
    loaded = inner.load(inner.offset(factors, index))
    factor.replace_uses(loaded)
    return loaded


def _along_rows(nest: ttc.Nest, lanes: int, weight: tt.Load | None) -> None:
    b, (rows, columns), totals = Scalars.ahead_of(nest), nest.shape, nest.find(ttc.Accumulate)
    span = min(columns, _UNROLLED_VECTORS * lanes)
    shape = rows, columns // span, lanes
    parts = [b.alloc(total.values[0].type, rows * shape[1] * lanes) for total in totals]
    body = _nest(b, shape)
    row, first = body.args[0], body.dot(body.args[1:], (span, 1))
    if weight and needs_prefetching(weight):
        prefetch(body, address(body, weight, body.add(row, rows), body.mul(body.args[1], span)), row, span)
    indices = [(row, body.value(body.add(first, offset))) for offset in range(0, span, lanes)]
    for part, (value,) in zip(parts, _run_at(body, nest, [dict(zip(nest.indices, index)) for index in indices])):
        body.store(body.cell(part, body.args, shape), value)
    for total, part in zip(totals, parts):
        type, (add, _) = total.values[0].type.with_shape((lanes,)), add_and_multiply(total.values[0].type)
        starts = [[b.cell(part, (number, piece, 0), shape) for piece in range(shape[1])] for number in range(rows)]
        vectors = [reduce_in_pairs(partial(b, add), [b(ttc.Load, x, type=type) for x in own]) for own in starts]
        all_rows = sum_lanes(b, vectors)
        for number in range(rows):
            (cell,) = b.inline(nest.body, dict(zip(nest.indices, map(b.value, (number, 0)))), total.cells)
            b.store(cell, b.extract(all_rows, [number]))
    nest.erase()


def _nest(b: Scalars, shape: Sequence[int]) -> Body:
    body = b.nest(shape, arranged=True, independent=True)
    body.op.attrs.update({markers.STREAMED: UNIT, markers.PREFETCHED: UNIT})
    return body


def _run_at(b: Scalars, nest: ttc.Nest, mappings: list[ValueMap]) -> list[list[Value]]:
    """Run the nest's body at several indices. Returns, for each accumulation, its terms combined in a tree."""
    stores, totals = nest.find(tt.Store), nest.find(ttc.Accumulate)
    terms: list[list[list[Value]]] = [[] for _ in totals]
    for mapping in mappings:
        for total, found in zip(totals, terms):
            found.append(b.inline(nest.body, mapping, total.values))
        for store, operands in [(store, b.inline(nest.body, mapping, store.operands)) for store in stores]:
            b.copy(store, operands)
    return [reduce_in_pairs(partial(_combine, b, total), found) for total, found in zip(totals, terms)]


def _combine(b: Scalars, total: ttc.Accumulate, earlier: list[Value], later: list[Value]) -> list[Value]:
    return b.apply(total.region, [*earlier, *later])
