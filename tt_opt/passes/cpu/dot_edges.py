"""Finding where a dot's result is stored: a tile on the edge skips the rest, and the place is fetched in time."""

from functools import reduce
from math import prod

from tt_opt.analysis.integers.nests import Linearizer, conjuncts, dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.analysis.pointer_base import base_of
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import MAY_TRAP, PURE
from tt_opt.ir.types import i32
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.scalars import Int, Scalars, needed_ops
from tt_opt.passes.simplify.licm import can_speculate

_ROWS_AHEAD = 4


def skip_masked_part(dot: ttc.Dot) -> None:
    if dot.rows or dot.columns or not isinstance(dot.acc.op, ttc.Alloc) or dot.acc.block is not dot.block:
        return
    later = [op for op in dot.block if dot.is_before(op)]
    late: set[Value] = set()
    for op in later:
        if op.traits & PURE and op.results and not op.traits & MAY_TRAP and late.isdisjoint(op.free_values()):
            op.move_before(dot)
        else:
            late.update(op.results)
    b = Scalars.ahead_of(dot)
    readers = [op for op in later if buffers.touches(op, dot.acc)]
    for dim, name in enumerate(("rows", "columns")):
        counts = [count for op in readers if (count := _stored(b, op, dot, dim, late)) is not None]
        if counts and len(counts) == len(readers):
            setattr(dot, name, b.value(b.resize(reduce(b.max, counts), i32)))
            dot.remark(f"{name} that the store masks off are not computed")


def _stored(b: Scalars, nest: Op, dot: ttc.Dot, dim: int, late: set[Value]) -> Int | None:
    """How far along `dim` the nest stores anything. `late` are the values that do not exist yet where `b` is."""
    if not isinstance(nest, ttc.Nest) or nest.shape != dot.shape[:2] or nest.find(ttc.Accumulate):
        return None
    index, sources = nest.indices[dim], dependences(nest.body)

    whole = Linearizer(b, nest.body, dict(zip(nest.indices, nest.shape)))
    for load in nest.find(tt.Load):
        if base_of(load.ptr) is dot.acc:
            form = whole.form(load.ptr) if _is_at_hand(nest, load.ptr, late) else None
            if form is None or form.limits or form.start is not dot.acc or form.strides != (nest.shape[1], 1):
                return None
    along, counts = Linearizer(b, nest.body, {index: nest.shape[dim]}), []
    for store in nest.find(tt.Store):
        tests = conjuncts(store.mask) if store.mask else []
        parts = [test for test in tests if sources.get(test) == {index} and _is_at_hand(nest, test, late)]
        if (end := along.false_from(parts)) is None:
            return None
        counts.append(end)
    return reduce(b.max, counts) if counts else None


def claim_destinations(dot: ttc.Dot) -> list[Value]:
    """Addresses for the dot to prefetch: where the nest that takes its result stores, or loads a residual."""
    outermost = dot.ancestor_in(dot.acc.block) or dot
    later = list(outermost.following())
    readers = [op for op in later if buffers.touches(op, dot.acc)]
    nest = readers[0] if len(readers) == 1 else None
    if (
        not isinstance(nest, ttc.Nest)
        or nest.shape != dot.shape[:2]
        or dot.enclosing(scf.For) is not nest.enclosing(scf.For)
    ):
        return []
    late = {value for op in (outermost, *later) for value in op.results}
    sources, strides = dependences(nest.body), local_strides(nest.body, nest.indices[1])
    pointers = [op.ptr for op in nest.body if isinstance(op, tt.Load | tt.Store) and buffers.memory_of(op.ptr) is None]
    pointers = [x for x in pointers if strides.get(x) == 1 and len(sources[x]) == 2 and _is_at_hand(nest, x, late)]
    pointers = list(dict.fromkeys(pointers))
    if pointers and nest.shape[0] > 4 * _ROWS_AHEAD:
        # Rows of a wide matrix share few sets of a cache, so by then most have moved on to the last one.
        b, (row, column) = Scalars.ahead_of(nest.body.terminator), nest.indices
        for later_row in b.inline(nest.body, {row: b.value(b.add(row, _ROWS_AHEAD)), column: column}, pointers):
            b.create(ttc.Prefetch, later_row, level=1)
    if pointers:
        nest.attrs[markers.PREFETCHED] = UNIT
    return pointers


def claim_zeros(dot: ttc.Dot) -> None:
    """For a dot that writes each sum once. If it would add them to zeros, it overwrites, and no zeros are stored."""
    earlier = [op for op in dot.block if op.is_before(dot) and buffers.touches(op, dot.acc)]
    if not earlier or not isinstance(fill := earlier[-1], ttc.Nest) or fill.shape != dot.shape[:2]:
        return
    effects = [op for op in fill.body.without_terminator() if not op.traits & PURE]
    is_whole = isinstance(dot.acc.op, ttc.Alloc) and dot.acc.op.size == prod(fill.shape)
    if not is_whole or len(effects) != 1 or not isinstance(store := effects[0], tt.Store):
        return
    if store.mask is None and arith.constant_value(store.value) == 0 and dot.acc not in buffers.reads(dot):
        dot.overwrites = True
        fill.erase()


def _is_at_hand(nest: ttc.Nest, value: Value, late: set[Value]) -> bool:
    ops = needed_ops(nest.body, [value])
    return all(can_speculate(op) and late.isdisjoint(op.operands) for op in ops)
