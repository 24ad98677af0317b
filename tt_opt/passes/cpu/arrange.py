"""Choosing the dimension of each nest that becomes vector lanes, and making its accesses contiguous along that one.

    ttc.nest [32, 8] { ^(%i, %j): tt.store %p + %i + 32 * %j }     =>     ttc.nest [8, 32] { ^(%j, %i): the same }

A nest stands for ops on tiles, whose elements have no order, and an accumulation still meets its terms in the order of
its own axis. A load that runs across the lanes is made ahead of the nest, into a buffer that is then transposed. It
reads the same there, because a nest loads everything before it stores anything.
"""

from math import prod

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.nests import Linearizer, dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import PURE, TERMINATOR
from tt_opt.passes.cpu.buffer_layouts import MIN_VECTOR_LENGTH, awkwardness, turn_buffers
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.overlaps import is_uniform, stage, stores_by_memory
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("arrange-loops", target="cpu", aliases=("triton-cpu-arrange-loops",))
def run(module: Module, options: Options) -> None:
    """Put the contiguous dimension of each nest last, and transpose the loads that run across it."""
    lanes = target_of(module, options).lanes
    for function in module.functions:
        turn_buffers(function)
    erase_dead_ops(module)
    for nest in module.find(ttc.Nest):
        if not nest.arranged:
            _separate_crossing_stores(nest)
    for nest in module.find(ttc.Nest):
        if not nest.arranged:
            arrange(nest, lanes)
    erase_dead_ops(module)


def _separate_crossing_stores(nest: ttc.Nest) -> None:
    """Stores that are contiguous along different dimensions cannot share the lanes. The first ones stay."""
    for stores in stores_by_memory(nest):
        tiles = [store for store in stores if not is_uniform(store)]
        strides = [local_strides(nest.body, index) for index in nest.indices] if len(tiles) > 1 else []
        for store in tiles:
            if any((along.get(store.ptr) == 1) != (along.get(tiles[0].ptr) == 1) for along in strides):
                stage(nest, stores[stores.index(store) :])
                break


def arrange(nest: ttc.Nest, lanes: int) -> None:
    axes = {op.axis for op in nest.find(ttc.Accumulate)}
    order = [dim for dim, extent in enumerate(nest.shape) if extent > 1 or dim in axes]
    if len(order) > 1:
        last = min(reversed(order), key=lambda dim: awkwardness(nest, dim))
        order = [*(dim for dim in order if dim != last), last]
    merged = order[-1:]
    if merged and nest.shape[merged[0]] < MIN_VECTOR_LENGTH and merged[0] not in axes:
        for dim in reversed(order[:-1]):
            if dim in axes or (prod(nest.shape[d] for d in merged) >= lanes and nest.shape[dim] > 2):
                break
            merged.insert(0, dim)
    outer, inner_shape = order[: len(order) - len(merged)], [nest.shape[dim] for dim in merged]
    lanes_shape = [prod(inner_shape)] if merged else []
    body = Scalars.ahead_of(nest).nest([*(nest.shape[dim] for dim in outer), *lanes_shape], arranged=True)
    inner = body.unflatten(body.args[-1], inner_shape) if len(merged) > 1 else body.args[len(outer) :]
    index: dict[int, Int] = dict(zip([*outer, *merged], [*body.args[: len(outer)], *inner]))
    old, nest = nest, body.adopt(nest, [index.get(dim, 0) for dim in range(len(nest.shape))])
    old.erase()
    if len(nest.shape) > 1 and nest.shape[-1] >= MIN_VECTOR_LENGTH:
        strides, sources = [local_strides(nest.body, index) for index in nest.indices], dependences(nest.body)
        for load in nest.find(tt.Load):
            _transpose_if_across(nest, load, [along.get(load.ptr, 0) for along in strides], sources[load.result])
    _hoist_invariants(nest)


def _hoist_invariants(nest: ttc.Nest) -> None:
    """Loads too: a nest runs at least once, and they come before its stores."""
    for op in nest.body:
        if op.traits & TERMINATOR or isinstance(op, tt.Store | ttc.Accumulate):
            continue
        if not any(value.block is nest.body for value in op.operands):
            op.move_before(nest)


def _transpose_if_across(nest: ttc.Nest, load: tt.Load, strides: list[int | None], used: frozenset[Value]) -> None:
    """A load that runs along an outer dimension goes to a buffer first, which is then transposed in registers."""
    extents, last = dict(zip(nest.indices, nest.shape)), nest.indices[-1]
    along = next((i for i in nest.indices[:-1] if strides[i.index] == 1 and extents[i] >= MIN_VECTOR_LENGTH), None)
    if along is None or strides[-1] in (-1, 0, 1):
        return
    b, element = Scalars.ahead_of(nest).located_at(load), load.result.type
    others = [index for index in nest.indices if index in used and index not in (along, last)]
    batch, shape = [extents[index] for index in others], (extents[last], extents[along])
    source, stride = _as_matrix(b, nest, load, last, along) if not others else (None, 0)
    if source is None:
        source, stride = b.alloc(element, prod(batch) * prod(shape)), shape[1]
        body = b.nest([*batch, *shape], arranged=True)
        mapping = dict(zip([*others, last, along], body.args))
        body.store(body.cell(source, body.args, [*batch, *shape]), body.inline(nest.body, mapping, load.results)[0])
        assert isinstance(body.op, ttc.Nest)
        _hoist_invariants(body.op)
    load.remark("this tile is read along another dimension than it is used, so it is transposed in registers")
    if store := _only_copies(nest, load):
        destination, pitch = _as_matrix(b, nest, store, along, last)
        if destination and memory_of(destination) is not memory_of(source):
            b.create(ttc.Transpose, source, destination, shape=shape, strides=(stride, pitch))
            store.erase()
            return
    turned = b.alloc(element, prod(batch) * prod(shape))
    each, (number,) = b.loops([prod(batch)])
    start = each.mul(number, prod(shape))
    corners = each.offset(source, start), each.offset(turned, start)
    each.create(ttc.Transpose, *corners, shape=shape, strides=(stride, shape[0]))
    inside = Scalars.ahead_of(load)
    load.replace_with(inside.load(inside.cell(turned, [*others, along, last], [*batch, *shape[::-1]])))


def _only_copies(nest: ttc.Nest, load: tt.Load) -> tt.Store | None:
    """The store, if the nest does nothing but store the matrix that it loads."""
    effects = [op for op in nest.body.without_terminator() if op is not load and not op.traits & PURE]
    store = effects[0] if len(effects) == 1 and len(nest.shape) == 2 else None
    return store if isinstance(store, tt.Store) and store.value is load.result else None


def _as_matrix(
    b: Scalars, nest: ttc.Nest, access: tt.Load | tt.Store, row: Value, column: Value
) -> tuple[Value | None, int]:
    """The first element and the stride of the rows, if the access goes straight to a buffer."""
    if access.mask is None and memory_of(access.ptr) is not None:
        linear = Linearizer(b, nest.body, {index: nest.shape[index.index] for index in (row, column)}, sees_wraps=False)
        form = linear.form(access.ptr)
        if form and isinstance(form.start, Value) and isinstance(form.strides[0], int) and form.strides[1] == 1:
            return form.start, form.strides[0]
    return None, 0
