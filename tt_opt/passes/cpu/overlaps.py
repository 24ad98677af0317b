"""A nest loads everything before it stores anything. This pass makes that hold when its loops run in order.

Where addresses are linear, a test at run time sends a store that overlaps a load to a buffer, which is copied out
afterwards. Otherwise the store always takes that way.
"""

from collections.abc import Sequence
from math import prod

from tt_opt.dialects import tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import i64, pointee
from tt_opt.passes.cpu.buffers import base_of, memory_of
from tt_opt.passes.cpu.linear import Linear, Linearizer
from tt_opt.passes.cpu.scalars import Int, Scalars, is_number, needed_ops, row_major_strides
from tt_opt.passes.cpu.target import target_of
from tt_opt.targets.options import Options


def run(module: Module, options: Options) -> None:
    target_of(module, options)
    for nest in module.find(ttc.Nest):
        if not nest.independent:
            for store in nest.find(tt.Store):
                _protect(nest, store)
            nest.independent = True
    erase_dead_ops(module)


def _protect(nest: ttc.Nest, store: tt.Store) -> None:
    memory = memory_of(store.ptr)
    rivals = [load for load in nest.find(tt.Load) if memory_of(load.ptr) is memory]
    loads = [load for load in rivals if load.ptr is not store.ptr]
    if not (rivals if memory is None else loads) or not nest.shape:
        return
    b = Scalars.ahead_of(nest).located_at(store)
    linear = Linearizer(b, nest.body, dict(zip(nest.indices, nest.shape)), sees_wraps=False)
    written, forms = linear.form(store.ptr), [form for load in loads if (form := linear.form(load.ptr))]
    is_known = written is not None and len(forms) == len(loads) and not any(is_number(s, 0) for s in written.slopes)
    if is_known and not loads:  # Each element is updated on its own.
        return
    place_reads = any(isinstance(op, tt.Load | ttc.Accumulate) for op in needed_ops(nest.body, _place(store)))
    own_slopes = {form.slopes for load, form in zip(loads, forms) if base_of(load.ptr) is base_of(store.ptr)}
    if written is None or not is_known or place_reads or not _is_contiguous(written) or own_slopes - {written.slopes}:
        _stage(nest, store)
    else:
        is_safe = b.all([linear.holds([written, *forms]), *(_is_harmless(linear, form, written) for form in forms)])
        if not is_number(is_safe, 1):
            _redirect(b, nest, store, written, is_safe)


def _place(store: tt.Store) -> list[Value]:
    return [store.ptr, store.mask] if store.mask else [store.ptr]


def _is_contiguous(form: Linear) -> bool:
    return not isinstance(form.slopes[-1], int) or form.slopes[-1] == 1


def _is_harmless(linear: Linearizer, read: Linear, written: Linear) -> Int:
    """Whether the two are apart, or are the same element at each index."""
    b = linear.b

    (low, high), (other_low, other_high) = linear.bytes(read), linear.bytes(written)
    starts = [b.value(form.start) for form in (read, written)]
    addresses = [b.emit(tt.PtrToInt, start, type=i64) for start in starts]
    pairs: list[Sequence[Int]] = [
        addresses,
        [pointee(start.type).element_bytes for start in starts],
        *zip(read.slopes, written.slopes),
    ]
    is_same = b.all([x is y or b.compare("eq", x, y) for x, y in pairs])
    return b.either(is_same, b.either(b.compare("sle", high, other_low), b.compare("sle", other_high, low)))


def _redirect(b: Scalars, nest: ttc.Nest, store: tt.Store, form: Linear, is_safe: Int) -> None:
    buffer = b.alloc(store.value.type, prod(nest.shape))
    start = b.value(b.select(is_safe, form.start, buffer))
    strides = [b.select(is_safe, slope, dense, i64) for slope, dense in zip(form.slopes, row_major_strides(nest.shape))]
    after = Scalars.behind(nest).located_at(store)
    body = after.when(after.compare("eq", is_safe, 0)).nest(nest.shape, arranged=True, independent=True, cold=True)
    pointer, *mask = body.inline(nest.body, dict(zip(nest.indices, body.args)), _place(store))
    body.store(pointer, body.load(body.cell(buffer, body.args, nest.shape)), *mask)
    inside = Scalars.ahead_of(store)
    store.ptr = start
    for index, stride in zip(nest.indices, strides):
        store.ptr = inside.offset(store.ptr, inside.mul(inside.resize(index, i64), stride))


def _stage(nest: ttc.Nest, store: tt.Store) -> None:
    """The value goes through a buffer, and so do the loads that the address and the mask depend on."""
    store.remark("this store may overlap a load that it is computed from, so the tile goes through a buffer")
    before, inside = Scalars.ahead_of(nest).located_at(store), Scalars.ahead_of(store)
    body = Scalars.behind(nest).located_at(store).nest(nest.shape, arranged=nest.arranged or None, independent=True)
    mapping = dict(zip(nest.indices, body.args))
    sources = [op for op in needed_ops(nest.body, _place(store)) if isinstance(op, tt.Load | ttc.Accumulate)]
    for value in dict.fromkeys([store.value, *(result for op in sources for result in op.results)]):
        buffer = before.alloc(value.type, prod(nest.shape))
        inside.store(inside.cell(buffer, nest.indices, nest.shape), value)
        mapping[value] = body.load(body.cell(buffer, body.args, nest.shape))
    body.store(*body.inline(nest.body, mapping, store.operands))
    store.erase()
