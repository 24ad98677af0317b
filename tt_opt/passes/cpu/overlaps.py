"""A nest loads everything before it stores anything. This pass makes that hold when its loops run in order.

    ttc.nest { tt.store %y + %i, tt.load %x + %i }   =>   %to = select (are apart or the same), %y, %spare
                                                          ttc.nest independent { tt.store %to + %i, tt.load %x + %i }
                                                          if %to is %spare:  copy %spare to %y

Where the store's addresses are linear and the loads' have bounds, a test at run time sends a store that overlaps a load
to a buffer, which is copied out afterwards. Otherwise the store always takes that way. An update in place
overlaps itself where two indices have one address, as in a view with a stride of 0. Several stores of one nest are also
tested against each other.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from math import prod

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.builder import IndexBuilder
from tt_opt.analysis.integers.nest_ranges import LIMITS, NestRanges
from tt_opt.analysis.integers.nests import Linear, Linearizer, conjuncts, dependences
from tt_opt.analysis.integers.ranges import Range
from tt_opt.dialects import tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import i64, pointee
from tt_opt.passes.cpu.buffers import Memory, base_of, memory_of
from tt_opt.passes.cpu.scalars import Int, Scalars, is_number, needed_ops, row_major_strides
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_MIN_ROW_TO_MEASURE = 32  # From here on, a look at each row's start costs little beside the row.


@register_pass("guard-overlaps", target="cpu", aliases=("triton-cpu-guard-overlaps",))
def run(module: Module, options: Options) -> None:
    """Keep a store from changing what its own nest has yet to load."""
    target_of(module, options)
    for nest in module.find(ttc.Nest):
        if not nest.independent:
            for stores in stores_by_memory(nest):
                _protect(nest, stores)
            nest.independent = True
    erase_dead_ops(module)


def stores_by_memory(nest: ttc.Nest) -> list[list[tt.Store]]:
    groups: dict[Memory, list[tt.Store]] = {}
    for store in nest.find(tt.Store):
        groups.setdefault(memory_of(store.ptr), []).append(store)
    return list(groups.values())


def _protect(nest: ttc.Nest, stores: list[tt.Store]) -> None:
    """They all take the same way, so that they keep their order."""
    memory = memory_of(stores[0].ptr)
    rivals = [load for load in nest.find(tt.Load) if memory_of(load.ptr) is memory]
    is_alone = len(stores) == 1
    is_in_place = is_alone and all(load.ptr is stores[0].ptr for load in rivals)
    if not nest.shape or (is_in_place and (memory is not None or not rivals)):
        return None
    b = Scalars.ahead_of(nest).located_at(stores[0])
    linear = Linearizer(b, nest.body, dict(zip(nest.indices, nest.shape)), sees_wraps=False)
    masks = {store.mask for store in stores if not is_uniform(store)}
    mask = masks.pop() if len(masks) == 1 else None
    forms: dict[tt.Store, Linear] = {}
    tests: list[Int] = []
    for store in stores:
        written = linear.form(store.ptr)
        if written and is_uniform(store):
            forms[store] = written
            continue
        if written is None or any(is_number(slope, 0) for slope in written.strides):
            return stage(nest, stores)
        is_one_to_one = memory is not None or _is_one_to_one(b, nest, mask, written)
        if is_in_place and is_number(is_one_to_one, 1):  # Each element is updated on its own.
            return None
        place_reads = any(isinstance(op, tt.Load | ttc.Accumulate) for op in needed_ops(nest.body, _place(store)))
        may_test = _is_contiguous(written) and not place_reads
        if not may_test or (test := _test(b, linear, store, written, rivals, is_one_to_one)) is None:
            return stage(nest, stores)
        tests += [test, *(_is_harmless(linear, earlier, written, is_one_to_one) for earlier in forms.values())]
        forms[store] = written
    is_safe = b.all(tests)
    for store in reversed(stores):
        if is_uniform(store):
            store.move_after(nest)
        elif not is_number(is_safe, 1):
            _redirect(b, nest, store, forms[store], is_safe)
    return None


def is_uniform(store: tt.Store) -> bool:
    """Every index stores the same in the same place, so once behind the nest is enough."""
    return all(value.block is not store.block for value in store.operands)


def _is_one_to_one(b: Scalars, nest: ttc.Nest, mask: Value | None, written: Linear) -> Int:
    """Whether, of any two dimensions, a step in one passes over all that is stored along the other."""
    steps = [b.max(slope, b.sub(0, slope)) for slope in written.strides]
    parts, sources = conjuncts(mask) if mask else [], dependences(nest.body)
    parts = [part for part in parts if all(op.traits & PURE for op in needed_ops(nest.body, [part]))]

    def passes_over(dim: int, other: int) -> Int:
        index, extent = nest.indices[other], nest.shape[other]
        if is_number(b.compare("sge", steps[dim], b.mul(steps[other], extent)), 1):
            return True
        bounds = [part for part in parts if sources.get(part) == {index}]
        end = Linearizer(b, nest.body, {index: extent}, sees_wraps=False).false_from(bounds)
        return b.compare("sge", steps[dim], b.mul(steps[other], extent if end is None else end))

    tests = [b.compare("sgt", step, 0) for step in steps]
    tests += [b.either(passes_over(i, j), passes_over(j, i)) for i, j in combinations(range(len(steps)), 2)]
    return b.all(tests)


def _test(
    b: Scalars, linear: Linearizer, store: tt.Store, written: Linear, loads: list[tt.Load], is_one_to_one: Int
) -> Int | None:
    """Whether the store changes nothing that is yet to be loaded. None if that cannot be told, or is unlikely."""
    ranges, tests = NestRanges(linear, partial(_measured, b)), [linear.holds([written])]
    for load in loads:
        form = linear.form(load.ptr)
        if base_of(load.ptr) is base_of(store.ptr) and (form is None or form.strides != written.strides):
            return None
        if form:
            tests += [linear.holds([form]), _is_harmless(linear, form, written, is_one_to_one)]
        elif span := ranges.bytes(load.ptr):
            tests.append(_are_apart(b, span, linear.bytes(written)))
        else:
            return None
    return b.all([*tests, *ranges.conditions])


def _measured(b: Scalars, value: Value) -> Range[Int] | None:
    """A number that is the same along each row of its nest, such as a loaded row index, is simply looked at."""
    nest = value.block.parent_op
    assert isinstance(nest, ttc.Nest)
    index, *others = dependences(nest.body)[value]
    if others or index is nest.indices[-1] or nest.shape[-1] < _MIN_ROW_TO_MEASURE:
        return None
    if any(isinstance(op, ttc.Accumulate) for op in needed_ops(nest.body, [value])):
        return None
    body = b.loop(0, nest.shape[index.index], 1, [b.value(end * LIMITS[i64], i64) for end in (1, -1)])
    row, low, high = body.args
    number = body.resize(body.inline(nest.body, {index: row}, [value])[0], i64)
    return Range(*body.finish([body.value(body.min(low, number)), body.value(body.max(high, number))]))


def _place(store: tt.Store) -> list[Value]:
    return [store.ptr, store.mask] if store.mask else [store.ptr]


def _is_contiguous(form: Linear) -> bool:
    return not isinstance(form.strides[-1], int) or form.strides[-1] == 1


def _is_harmless(linear: Linearizer, read: Linear, written: Linear, is_one_to_one: Int) -> Int:
    """Whether the two are apart, or at each index are the same element, which no other index has."""
    b = linear.b
    starts = [b.value(form.start) for form in (read, written)]
    addresses = [b.emit(tt.PtrToInt, start, type=i64) for start in starts]
    sizes = [pointee(start.type).element_bytes for start in starts]
    pairs: list[Sequence[Int]] = [addresses, sizes, *zip(read.strides, written.strides)]
    is_same = b.all([is_one_to_one, *(x is y or b.compare("eq", x, y) for x, y in pairs)])
    return b.either(is_same, _are_apart(b, linear.bytes(read), linear.bytes(written)))


def _are_apart(b: IndexBuilder, one: tuple[Int, Int], other: tuple[Int, Int]) -> Int:
    return b.either(b.compare("sle", one[1], other[0]), b.compare("sle", other[1], one[0]))


def _redirect(b: Scalars, nest: ttc.Nest, store: tt.Store, form: Linear, is_safe: Int) -> None:
    buffer = b.alloc(store.value.type, prod(nest.shape))
    start = b.value(b.select(is_safe, form.start, buffer))
    dense = row_major_strides(nest.shape)
    strides = [b.select(is_safe, own, spare, i64) for own, spare in zip(form.strides, dense)]
    after = Scalars.behind(nest).located_at(store)
    body = after.when(after.compare("eq", is_safe, 0)).nest(nest.shape, arranged=True, independent=True, cold=True)
    pointer, *mask = body.inline(nest.body, dict(zip(nest.indices, body.args)), _place(store))
    body.store(pointer, body.load(body.cell(buffer, body.args, nest.shape)), *mask)
    inside = Scalars.ahead_of(store)
    store.ptr = start
    for index, stride in zip(nest.indices, strides):
        store.ptr = inside.offset(store.ptr, inside.mul(inside.resize(index, i64), stride))


def stage(nest: ttc.Nest, stores: list[tt.Store]) -> None:
    """Each store gets a nest of its own, behind this one."""
    for store in reversed(stores):
        if is_uniform(store):
            store.move_after(nest)
        else:
            _stage(nest, store)


def _stage(nest: ttc.Nest, store: tt.Store) -> None:
    """The value goes through a buffer, and so do the loads that the address and the mask depend on."""
    store.remark("this store may overlap a load that it is computed from, so the tile goes through a buffer")
    before, inside = Scalars.ahead_of(nest).located_at(store), Scalars.ahead_of(store)
    body = Scalars.behind(nest).located_at(store).nest(nest.shape, arranged=nest.arranged, independent=True)
    mapping = dict(zip(nest.indices, body.args))
    sources = [op for op in needed_ops(nest.body, _place(store)) if isinstance(op, tt.Load | ttc.Accumulate)]
    for value in dict.fromkeys([store.value, *(result for op in sources for result in op.results)]):
        buffer = before.alloc(value.type, prod(nest.shape))
        inside.store(inside.cell(buffer, nest.indices, nest.shape), value)
        mapping[value] = body.load(body.cell(buffer, body.args, nest.shape))
    body.store(*body.inline(nest.body, mapping, store.operands))
    store.erase()
